"""The options of ``realize``, ``compare`` and ``loss-range``."""

from pathlib import Path

from cl_geometry.cli.options import FLAG, REPEATED, TABLE, Options, comma_separated

_FILE = {"type": Path, "metavar": "FILE"}
_ID: Options = {
    "id": ({"metavar": "COLUMN"}, "the column of ids (default: one with a usual name, such as id)"),
    "no-id": ({"action": "store_false", "dest": "id"}, "use no ids, and match rows by their order"),
}
_OBJECTIVE: Options = {
    "FILE": (Path, "labels, or a matrix of weights: CSV, TSV, xlsx, Parquet, .npy or .npz"),
    "label": (
        REPEATED | {"metavar": "COLUMN"},
        "a name, a position from 0, a list such as site,age, or a pattern such as 'e*'",
    ),
    "scheme": (
        REPEATED,
        "supcon, soft-supcon, y-aware, xclr or jaccard; one for each label multiplies them. "
        "With no labels: matrix (default) or log-matrix",
    ),
    "epsilon": (float, "Soft SupCon's weight between classes (default 0.01)"),
    "sigma": (
        comma_separated(float, "number", always_a_list=True),
        "y-Aware's kernel width in the label's units, or one for each column (default 1)",
    ),
    "kernel": (str, "y-Aware's: gaussian (default), exponential, cauchy or epanechnikov"),
    "label-temperature": (float, "X-CLR's (default 0.1)"),
    "label-embeddings": (_FILE, "X-CLR's vector for each class, by name or by row"),
    "drop-missing": (FLAG, "leave out the rows with no label, and say which"),
    "verbatim": (FLAG, "take classes as written: NA is one, and Cat and cat are two"),
    **TABLE,
    "metric": (str, "cosine (default) or euclidean"),
    "temperature": (float, "of the loss (default 0.1)"),
    "dim": (int, "of the embedding (default: the least in which the optimum fits)"),
    "seed": (int, "of the starting points (default 0)"),
}
_JSON: Options = {"json": (FLAG, "print the result as JSON")}
_REPORT: Options = {"report": (_FILE, "write a self-contained HTML page, with pictures")}

REALIZE: Options = {
    **_OBJECTIVE,
    "method": (str, "auto (default), cvxpy or landmarks"),
    "max-iterations": (int, "of each descent, in place of the default limit"),
    **_ID,
    **_JSON,
    "out": (_FILE, "save the geometry as .npz, for compare"),
    "prototypes": (_FILE, "write each label's mean point as CSV"),
    **_REPORT,
}
COMPARE: Options = {
    "EMBEDDINGS": (Path, "a row for each sample: a table, .npy, .npz, safetensors or .pt"),
    "GEOMETRY": (Path, "the .npz file that realize --out wrote"),
    "columns|key": (REPEATED, "the columns of the coordinates, or the name of their array"),
    **_ID,
    "ids": (_FILE, "the id of each row, if the embeddings' own file has none"),
    **TABLE,
    **_JSON,
    **_REPORT,
}
LOSS_RANGE: Options = {
    **_OBJECTIVE,
    "batch-size": ({"type": int, "required": True}, "the samples in a batch"),
    "views": (int, "of each sample (default 1)"),
    **_JSON,
}
