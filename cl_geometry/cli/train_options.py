"""The options of each ``cl-geometry train`` command."""

from pathlib import Path

from cl_geometry.cli.options import TABLE, Options, comma_separated


def _column(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


_EVERY_RUN: Options = {
    "steps": (int, "of the optimiser"),
    "batch-size": (int, "of all processes together"),
    "learning-rate": (float, "at its peak"),
    "seed": (int, "of the data's subset or split, the model and the batches (default 0)"),
    "device": (str, "such as cpu or cuda (default: a GPU if there is one)"),
    "out": (Path, "the folder for results, where a stopped run resumes (default: under runs/)"),
}
_REAL_DATA: Options = {
    "dim": (int, "of the embedding"),
    "data-dir": (Path, "the data folder (default: $CL_GEOMETRY_DATA, then the user's cache)"),
    **_EVERY_RUN,
}
_IMAGES: Options = {
    "metric": (str, "cosine (default) or euclidean"),
    "temperature": (float, "of the loss (default 0.2 on MNIST, and 0.1 on CIFAR-100)"),
    "epsilon": (float, "Soft SupCon's weight between classes (default 0.01)"),
    "sigma": (
        comma_separated(float, "number"),
        "y-Aware's kernel width, or one for each label, as in 1,2",
    ),
    "imbalance": (float, "the largest training class over the smallest"),
    "imbalance-profile": (str, "long-tail (default), which falls geometrically, or step"),
    "samples": (int, "use at most this many images of each split"),
    **_REAL_DATA,
}
MNIST: Options = {
    "objective": (str, "supcon (default), soft-supcon or y-aware"),
    "label": (str, "digit, thickness, slant or thickness,slant"),
    "encoder": (str, "mlp or cnn"),
    **_IMAGES,
}
CIFAR100: Options = {
    "objective": (str, "xclr (default), supcon, soft-supcon or y-aware"),
    "label-temperature": (float, "X-CLR's (default 0.1)"),
    "class-embeddings": (str, "a sentence-transformers model, or a file with 100 rows"),
    "label-dim": (int, "the principal components that are y-Aware's labels (default 8)"),
    "encoder": (str, "cnn (default) or large-cnn"),
    "full": (bool, "use all images, not a subset"),
    "mixed-precision": (bool, "train in bfloat16"),
    **_IMAGES,
}
OWN_FILE: Options = {
    "test": (Path, "a file of pairs to keep as the test set"),
    "layout": (str, "of your file: table or adjacency (default: as it looks)"),
    **{
        role: (_column, f"your file's {role} column: its name, or its position from 0")
        for role in ("user", "item", "rating", "time")
    },
    **TABLE,
}
RECOMMEND: Options = {
    "data": (str, "ml-100k (default), ml-1m, lastfm, gowalla, yelp2018, or your own file"),
    "model": (str, "lightgcn (default), ncl, protoau, popularity, ease or optimum"),
    **OWN_FILE,
    "min-rating": (float, "keep the pairs rated this or more"),
    "min-per-user": (int, "drop the users with fewer pairs"),
    "min-per-item": (int, "drop the items with fewer pairs"),
    "split": (str, "random (default), or time to hold out each user's latest pairs"),
    "k": (
        comma_separated(int, "integer"),
        "the lengths of list to score, as in 20,50 (default 20)",
    ),
    "layers": (int, "of propagation"),
    "penalty": (float, "on the squared norms of the trainable embeddings"),
    "patience": (int, "stop after this many evaluations without a gain on validation"),
    "temperature": (float, "of NCL's, ProtoAU's or the optimum's contrast"),
    "prototypes": (int, "for users, and as many for items"),
    "anchors": (int, "the most users, and items, that a step contrasts"),
    "prototype-weight": (float, "of NCL's or ProtoAU's prototype term"),
    "structure-weight": (float, "of NCL's structure term"),
    "warm-up": (int, "the epochs before NCL's prototype term starts"),
    "alignment-weight": (float, "of ProtoAU's alignment term"),
    "uniformity-weight": (float, "of ProtoAU's uniformity term"),
    "noise": (float, "the length of ProtoAU's embedding noise"),
    "edge-dropout": (float, "the share of edges that ProtoAU's second view lacks"),
    "contrast": (str, "ProtoAU's: prototypes (default) or infonce"),
    "ridge": (float, "EASE's penalty"),
    **_REAL_DATA,
}
IDENTIFY: Options = {
    "scenario": (str, "box-simple (default), box-complex, hollow-ball, cube-grid or discs"),
    "loss": (str, "ince (default), nce, scl, nwj, or spectral for the original spectral loss"),
    "factors": (int, "how many are hidden (default 4; discs have 3)"),
    "beta": (float, "the power in the distance of a pair, and of the loss (default 1)"),
    "sigma": (
        comma_separated(float, "number"),
        "a pair's spread, or one for each factor (default 0.1)",
    ),
    "offsets": (bool, "learn α and α̃ (default), or only a constant"),
    "learn-scales": (bool, "learn a scale for each column"),
    "noise-ratio": (float, "how many times nce counts its negatives (default 100)"),
    "mixture": (float, "bounds scl below by -1 / mixture (default 0.01); 0 is the plain loss"),
    "width": (int, "of the encoder's hidden layers"),
    **_EVERY_RUN,
}
