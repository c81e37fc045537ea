"""The options of each ``cl-geometry train`` command."""

from pathlib import Path

from cl_geometry.cli.options import FLAG, METRIC, TABLE, Options, comma_separated

_NUMBERS, _INTEGERS = comma_separated(float, "number"), comma_separated(int, "integer")


def _column(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


_EVERY_RUN: Options = {
    "steps": (int, "The number of steps that the optimiser takes."),
    "batch-size": (int, "The size of a batch, over all processes together."),
    "learning-rate": (float, "The learning rate at the peak of its schedule."),
    "seed": (int, "The seed of the data's subset or split, the model and the batches (default 0)."),
    "device": (str, "The device to train on, such as cpu or cuda (default: a GPU, if any)."),
    "out": (Path, "The folder for results, where a stopped run resumes (default: under runs/)."),
}
_DATA_DIR: Options = {
    "data-dir": (Path, "The data folder (default: $CL_GEOMETRY_DATA, then the user's cache)."),
}
_REAL_DATA: Options = {"dim": (int, "The dimension of the embedding."), **_DATA_DIR, **_EVERY_RUN}
_IMAGES: Options = {
    **METRIC,
    "temperature": (float, "The loss's temperature τ (default 0.2 on MNIST, 0.1 on CIFAR-100)."),
    "epsilon": (float, "Soft SupCon's weight ε between classes (default 0.01)."),
    "sigma": (_NUMBERS, "y-Aware's kernel width σ. Give one, or one for each label, as in 1,2."),
    "imbalance": (float, "The ratio of the largest training class's size to the smallest's."),
    "imbalance-profile": (str, "How class sizes fall: long-tail (geometric; default) or step."),
    "sampler": (str, "With balanced, every class is drawn as often (default: uniform batches)."),
    "per-class": (int, "Draw classes uniformly, with this many samples of each in a batch."),
    "samples": (int, "Use at most this many images of each split."),
    "resume": (FLAG, "Go on from the checkpoint even if the run had other starting weights."),
    **_REAL_DATA,
}
MNIST: Options = {
    "objective": (str, "The objective to train with: supcon (default), soft-supcon or y-aware."),
    "label": (str, "The label of an image: digit, thickness, slant or thickness,slant."),
    "encoder": (str, "The network that embeds the images: mlp or cnn."),
    **_IMAGES,
}
CIFAR100: Options = {
    "objective": (str, "The training objective: xclr (default), supcon, soft-supcon or y-aware."),
    "label-temperature": (float, "X-CLR's temperature τ′ for the labels' cosines (default 0.1)."),
    "class-embeddings": (str, "The classes' vectors: a sentence-transformers model or a file."),
    "label-dim": (int, "The number of principal components in y-Aware's labels (default 8)."),
    "encoder": (str, "The network: cnn (default) or large-cnn. With --features it is head."),
    "features": (
        {"nargs": "?", "const": True, "metavar": "MODEL"},
        "Train a head on the features of this frozen model (default: facebook/dinov2-small).",
    ),
    "feature-cache": (Path, "The folder that keeps the features (default: in the user's cache)."),
    "full": (bool, "Use all the images, and not a subset."),
    "mixed-precision": (bool, "Train in bfloat16."),
    **_IMAGES,
}
OWN_FILE: Options = {
    "test": (Path, "A file of pairs to keep as the test set."),
    "layout": (str, "The layout of your file: table or adjacency (default: whichever it seems)."),
    **{
        role: (_column, f"The {role} column of your file. Give its name, or its position from 0.")
        for role in ("user", "item", "rating", "time")
    },
    "day-first": (bool, "Read 01/02/2024 as February (default: as the other dates show)."),
    **TABLE,
}
_MODELS = "lightgcn (default), ncl, protoau, protoau-authors, popularity, ease or optimum"
RECOMMEND: Options = {
    "data": (str, "The data: ml-100k (default), ml-1m, lastfm, gowalla, yelp2018, or your file."),
    "model": (str, f"The model: {_MODELS}."),
    **OWN_FILE,
    "min-rating": (float, "Keep only the pairs that have at least this rating."),
    "min-per-user": (int, "Drop the users who have fewer pairs than this."),
    "min-per-item": (int, "Drop the items that have fewer pairs than this."),
    "split": (str, "The split: random (default), or time to hold out each user's latest pairs."),
    "k": (_INTEGERS, "The lengths of the ranked lists that are scored, as in 20,50 (default 20)."),
    "layers": (int, "The number of layers of propagation over the graph."),
    "penalty": (float, "The weight of the penalty on the trainable embeddings' squared norms."),
    "patience": (int, "Stop after this many evaluations without a gain on validation."),
    "constant-rate": (bool, "Keep the learning rate constant, with no warm-up or decay."),
    "temperature": (float, "The temperature τ of NCL's, ProtoAU's or the optimum's contrast."),
    "prototypes": (int, "The number of prototypes for users. Items get as many."),
    "anchors": (int, "The most users, and the most items, that one step contrasts."),
    "prototype-weight": (float, "The weight of NCL's or ProtoAU's prototype term."),
    "structure-weight": (float, "The weight of NCL's structure term."),
    "warm-up": (int, "The number of epochs before NCL's prototype term starts."),
    "alignment-weight": (float, "The weight of ProtoAU's alignment term."),
    "uniformity-weight": (float, "The weight of ProtoAU's uniformity term."),
    "noise": (float, "The length of the noise that ProtoAU adds to an embedding."),
    "edge-dropout": (float, "The share of edges that ProtoAU's second view lacks."),
    "contrast": (str, "The contrast that ProtoAU uses: prototypes (default) or infonce."),
    "ridge": (float, "The weight of EASE's ridge penalty."),
    **_REAL_DATA,
}
_SCENARIOS = (
    "box-simple (default), box-complex, hollow-ball, cube-grid, discs, kitti-masks or 3dident"
)
IDENTIFY: Options = {
    "scenario": (str, f"The space in which the factors lie: {_SCENARIOS}."),
    "loss": (str, "The loss: ince (default), nce, scl, nwj, or the original spectral."),
    "factors": (int, "The number of hidden factors (default 4; pictures have their own)."),
    "beta": (float, "The power β in the distance of a pair, and in the loss (default 1)."),
    "sigma": (_NUMBERS, "The spread σ of a pair. Give one, or one for each factor (default 0.1)."),
    "max-gap": (int, "The most frames between the two of a pair in kitti-masks (default 5)."),
    "offsets": (bool, "Learn the offsets α and α̃ (default), or else only a constant."),
    "learn-scales": (bool, "Learn a scale for each column of the embedding."),
    "noise-ratio": (float, "The number of times that nce counts its negatives (default 100)."),
    "mixture": (float, "The m that keeps scl above -1 / m (default 0.01); 0 gives the plain loss."),
    "width": (int, "The width of the encoder's hidden layers."),
    **_DATA_DIR,
    **_EVERY_RUN,
}
