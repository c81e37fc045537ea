"""Does ``explained`` order retrievers as NDCG does? Two families of models on Cranfield."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import spearmanr

import cl_geometry as clg
from benchmarks.measure import Row
from cl_geometry.datasets import load_cranfield

MODELS = {  # Each has the prefixes of its queries and of its documents.
    "sentence-transformers/all-MiniLM-L6-v2": ("", ""),
    "intfloat/e5-small-v2": ("query: ", "passage: "),
}
DIMS, PRECISIONS = (192, 96, 48), ("int8", "binary")


def run() -> Iterator[Row]:
    from sentence_transformers import SentenceTransformer

    cranfield, models = load_cranfield(), {}
    for name, prefixes in MODELS.items():
        model, texts = SentenceTransformer(name), (cranfield.queries, cranfield.documents)
        models[name.partition("/")[2]] = tuple(
            model.encode([prefix + text for text in own])
            for prefix, own in zip(prefixes, texts, strict=True)
        )
    W = clg.weights.two_tower(cranfield.relevance, "rows")
    boards = [
        clg.leaderboard(models, W, dims=DIMS, precisions=PRECISIONS, temperature=tau)
        for tau in (None, 0.05)
    ]
    ndcg = [row.score for row in boards[0].rows]
    best, fixed = (
        spearmanr(ndcg, [one[name].explained for name in boards[0]]).statistic for one in boards
    )
    yield (
        f"{len(ndcg)} variants of two models, with an NDCG@10 from {np.min(ndcg):.3f} to "
        f"{np.max(ndcg):.3f}",
        f"`explained` has a rank correlation of {best:.3f} with it, and of {fixed:.2f} at τ = 0.05",
    )
