"""The options of every command that analyses, as opposed to those that train.

They are built with the parser, so that every registered scheme and setting is among them.
"""

from functools import partial
from pathlib import Path

from cl_geometry.cli.inputs.label_options import scheme_settings
from cl_geometry.cli.inputs.retrieval.layouts import LAYOUTS
from cl_geometry.cli.inputs.schemes import setting_text
from cl_geometry.cli.options import (
    FLAG,
    METRIC,
    OVERWRITE,
    REPEATED,
    TABLE,
    Options,
    comma_separated,
)
from cl_geometry.core.scoring.checking import BYTE_MEANINGS
from cl_geometry.core.weights.scheme import named_schemes
from cl_geometry.core.weights.towers.pair_ids import DUPLICATES

_FILE, _COLUMN = {"type": Path, "metavar": "FILE"}, {"metavar": "COLUMN"}
_ID: Options = {
    "id": (_COLUMN, "The column that holds the ids (default: one with a usual name, such as id)."),
    "no-id": ({"action": "store_false", "dest": "id"}, "Use no ids, and match rows by order."),
}
_LABEL_CELLS: Options = {
    "drop-missing": (
        FLAG,
        "Leave out the rows that have no label, or whose document is missing, and say which.",
    ),
    "verbatim": (
        FLAG,
        "Take labels as written, so that NA and -1 are labels, and Cat and cat are two.",
    ),
    "ignore-label": (
        REPEATED | {"metavar": "VALUE"},
        "Leave out the rows with this label, such as the -1 that stands for unlabelled.",
    ),
}
_LAYOUT: Options = {
    "layout": (
        {"choices": LAYOUTS, "metavar": "NAME"},
        f"The layout of a file of queries and documents: one of {', '.join(LAYOUTS)}. By default "
        "it is recognised by the file's header or its cells.",
    ),
    "scores": (
        {"choices": ["weights", "logits"]},
        "Whether the scores of judgements are weights (default), or logits for a softmax.",
    ),
}
_TOWERS: Options = {
    "direction": (str, "The softmax of two towers runs along rows, columns or both (default)."),
    "hard-negatives": (
        int,
        "The number of further documents for each pair of clip (default: the file's own).",
    ),
    "duplicates": (
        {"choices": DUPLICATES},
        "Under clip, a query's other relevant documents in a batch are positives too (positive, "
        "the default), or are left out of its loss (mask).",
    ),
    "bias": (float, "The sigmoid loss's bias (default -10). Under two-tower it selects that loss."),
    "documents": (_FILE, "The file with the id of every document, if some were never judged."),
    "exclude": (_FILE, "The file of the pairs that two-tower leaves out of the loss."),
    "candidates": (_FILE, "The file of the only pairs that count under two-tower, such as a run."),
    **_LAYOUT,
}
_EMBEDDINGS: Options = {
    "columns|key": (REPEATED, "The columns that hold the coordinates, or their array's name."),
    "bytes": (
        {"choices": BYTE_MEANINGS},
        "What embeddings that are bytes stand for: bits if each packs eight signs, centred if "
        "they are coordinates around 128, or values to take them as they are.",
    ),
    **_ID,
    "ids": (
        REPEATED | _FILE,
        "The file that has each row's id, if the embeddings' own file has none. For two "
        "towers give it twice, and likewise --columns if their arrays have different names.",
    ),
}
_TEXTS: Options = {
    "texts": (
        REPEATED | _FILE,
        "A table of ids and texts to show. For two towers, give that of the queries, and then "
        "that of the documents.",
    )
}
_SAMPLER: Options = {
    "sampler": (
        str,
        "How rows are drawn, with replacement: balanced draws every class as often, and a file "
        "with one column gives a weight for each row of the labels (default: uniform batches).",
    ),
    "per-class": (int, "Draw classes uniformly, with this many samples of each in a batch."),
}
_LABELLED_SET = {"type": Path, "nargs": 2, "metavar": ("EMBEDDINGS", "LABELS")}
_JSON: Options = {"json": (FLAG, "Print the result as JSON.")}
_REPORT: Options = {
    "report": (_FILE, "Write a self-contained HTML page, with pictures."),
    **OVERWRITE,
}


def _objective_options() -> Options:
    settings: Options = {}
    for name, (setting, default) in scheme_settings().items():
        kind, text = type(default), f"{setting.meaning} (default {setting_text(default)})."
        if name == "epsilon":
            text += " Under jaccard alone it is that of rows with no tag in common (default 0)."
        if setting.per_column:
            kind = comma_separated(float, "number", always_a_list=True)
            text += " Give one value, or one for each column, as in 1,2."
        settings[name.replace("_", "-")] = kind, text.replace("%", "%%")  # argparse formats help
    return {
        "FILE": (Path, "The labels, or a weight matrix, as a table, JSON Lines, .npy or .npz."),
        "label|pairs": (
            REPEATED | _COLUMN,
            "The columns that hold the labels. Give a name, a position from 0, a list such as "
            "sex,age, or a pattern such as 'e*'. For two towers, name the query and the document, "
            "and then any score or hard negatives.",
        ),
        "scheme": (
            REPEATED,
            f"The scheme that turns labels into weights: one of {', '.join(named_schemes())}. With "
            "one for each label, their weights multiply. A file with no labels holds the weights "
            "themselves: matrix (default) or log-matrix. For two towers, clip and siglip read a "
            "row for each pair, and two-tower reads relevance judgements or an m × n array.",
        ),
        **settings,
        "label-embeddings": (_FILE, "The file that has each class's vector, by name or by row."),
        "within": (_COLUMN, "The column of groups, such as sites, within which samples compete."),
        **_TOWERS,
        "soften": (
            {"type": float, "metavar": "EPSILON"},
            "Make the weights symmetric, and give every pair at least this share of a row's peak.",
        ),
        **_LABEL_CELLS,
        **TABLE,
        **METRIC,
        "temperature": (float, "The temperature τ that divides the similarities (default 0.1)."),
        "dim": (int, "The embedding's dimension (default: the least in which the optimum fits)."),
        "seed": (int, "The seed of the solver's starting points (default 0)."),
    }


def realize_options() -> Options:
    return _objective_options() | {
        "method": (str, "The method that finds the optimum: auto (default), cvxpy or landmarks."),
        "max-iterations": (int, "The most iterations of each descent, in place of its own limit."),
        **_ID,
        **_JSON,
        "out": (_FILE, "Save the geometry as an .npz file, which the compare command reads."),
        "prototypes": (_FILE, "Write each label's mean point to a CSV file."),
        **_REPORT,
    }


def compare_options() -> Options:
    return {
        "EMBEDDINGS": (
            {"type": Path, "nargs": "+"},
            "The embeddings, one a row: a table, .npy, .npz, safetensors or .pt, or a folder of "
            "numbered shards. Two towers take their queries and then their documents.",
        ),
        "GEOMETRY": (Path, "The .npz file that realize --out wrote."),
        **_EMBEDDINGS,
        "labels": (_FILE, "The labels of the embeddings, if those are not the geometry's samples."),
        "held-out": (
            _LABELLED_SET,
            "A second set to score beside the first, as for validation. One file may be both. Two "
            "towers take queries and judgements, and views take the word none for their labels.",
        ),
        "held-out-documents": (_FILE, "The documents of those queries, if they are other ones."),
        **_SAMPLER,
        "batch-size": (int, "The number of samples in those batches (default 256)."),
        **_TEXTS,
        "label": (
            REPEATED | _COLUMN,
            "The columns of those files of labels (default: the ones that the geometry came from).",
        ),
        **_LAYOUT,
        **_LABEL_CELLS,
    } | (TABLE | _JSON | _REPORT)


def loss_range_options() -> Options:
    return _objective_options() | {
        "batch-size": ({"type": int, "required": True}, "The number of samples in a batch."),
        "views": (int, "The number of views of each sample (default 1)."),
        **_SAMPLER,
        "queue": (int, "The number of further rows that serve only as candidates (default 0)."),
        "positives": (
            float,
            "First find the σ, label temperature or ε that gives an anchor this many positives.",
        ),
        "setting": (str, "Which one --positives finds: sigma, label_temperature or epsilon."),
        **_JSON,
    }


def evaluate_options() -> Options:
    left_out = "FILE", "dim", "seed"
    return {
        "FILES": (
            {"type": Path, "nargs": "+"},
            "The embeddings, and then the labels or judgements. Two towers take their queries and "
            "then their documents. An array of shape (samples, views, columns) needs no labels.",
        ),
        **{name: own for name, own in _objective_options().items() if name not in left_out},
        "metric": (str, "The similarity of two points: cosine (default), euclidean or dot."),
        "temperature": (float, "The temperature τ of the loss (default: the best one)."),
        "k": (int, "The length of the lists for NDCG, recall and MRR (default 10)."),
        "gallery": (
            _LABELLED_SET,
            "The training samples, which supply neighbours and class means.",
        ),
        "groups": (
            _COLUMN,
            "The column of the labels that has each row's group, such as its site.",
        ),
        **_EMBEDDINGS,
        **_TEXTS,
    } | (_JSON | _REPORT)


def leaderboard_options() -> Options:
    words = partial(comma_separated, str, always_a_list=True)
    return evaluate_options() | {
        "FILES": (
            {"type": Path, "nargs": "+"},
            "The embeddings of each model in turn, and then the labels or judgements. Views with "
            "no labels take --scheme ntxent in their place.",
        ),
        "gallery": (REPEATED | _LABELLED_SET, "The training samples, once for each model in turn."),
        "names": (words("name"), "The models' names, as in before,after (default: their files')."),
        "by": (str, "The score to rank by (default: the main one)."),
        "dims": (
            comma_separated(int, "width", always_a_list=True),
            "Also score the leading columns of each model at these widths, as in 128,64.",
        ),
        "precisions": (words("precision"), "Also score each model as float16, int8 or binary."),
    }


def head_options() -> Options:
    left_out = "FILE", "seed"
    return {
        "FILES": (
            {"type": Path, "nargs": "+"},
            "The features, and then the labels or judgements, as for evaluate. With --apply, only "
            "the features.",
        ),
        **{name: own for name, own in _objective_options().items() if name not in left_out},
        "temperature": (float, "The temperature τ of the loss (default: the one that suits)."),
        "dim": (int, "The width of the head's output (default: as many columns as it can use)."),
        "penalty": (float, "How strongly descent is held near its start (default: the best)."),
        "cv": (int, "The number of folds (default 3)."),
        "groups": (_COLUMN, "The column of the labels whose groups each stay in one fold."),
        **_EMBEDDINGS,
        "apply": (_FILE, "Apply this saved head to the features, in place of fitting one."),
        "tower": ({"choices": ["rows", "columns"]}, "With --apply, columns maps documents."),
        "out": (_FILE, "Save the head as an .npz file, or with --apply its output as .npy."),
    } | (_JSON | _REPORT)


def audit_options() -> Options:
    left_out = "FILE", "temperature", "dim", "seed", "within"
    return {
        "FILES": (
            {"type": Path, "nargs": "+"},
            "The features, and then the labels or judgements, as for evaluate. A saved geometry "
            "may stand for its labels.",
        ),
        **{name: own for name, own in _objective_options().items() if name not in left_out},
        "groups": (
            _COLUMN,
            "The column of the labels that has each row's group, such as its split.",
        ),
        "duplicates": (
            bool,
            "Look for duplicates and hubs, in a pass over all pairs (default: yes).",
        ),
        **_EMBEDDINGS,
        **_TEXTS,
        "out": (_FILE, "Write the whole table to a CSV file, with the most doubtful first."),
    } | (_JSON | _REPORT)
