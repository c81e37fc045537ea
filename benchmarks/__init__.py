"""Speed and accuracy against peers, in one run with the same threads: ``make benchmarks``."""
