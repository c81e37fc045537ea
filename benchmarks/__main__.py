"""``python -m benchmarks [name ...]`` prints a Markdown table of measured figures."""

import importlib
import sys

NAMES = ["imports", "supcon", "general_solver", "dense", "million", "ages", "landmarks", "species"]
NAMES += ["width", "scale", "two_towers", "diagnose", "command_line", "losses", "recommenders"]
NAMES += ["everyday", "batches", "retrieval", "evaluation", "intervals", "causes"]
NAMES += ["retrievers", "no_labels", "heads", "head_tasks", "head_scale", "head_predicts"]
NAMES += ["audits", "left_out", "mined_negatives", "scanner", "pictures"]

if __name__ == "__main__":
    unknown = set(sys.argv[1:]) - set(NAMES)
    if unknown:
        sys.exit(f"unknown benchmark {', '.join(unknown)}: choose from {', '.join(NAMES)}")
    print("| work | measured |\n|---|---|")
    for name in sys.argv[1:] or NAMES:
        for work, measured in importlib.import_module(f"benchmarks.{name}").run():
            print(f"| {work} | {measured} |", flush=True)
