"""Does it help a retriever to be told which of its negatives are relevant? This is on Cranfield.

A linear map of all-MiniLM-L6-v2's embeddings is trained with a mined negative for each pair.
"""

import itertools
from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from sklearn.model_selection import KFold

import cl_geometry as clg
from benchmarks.features import SEEDS, cranfield
from benchmarks.measure import Row, spread
from cl_geometry.training import CLIPLoss

BATCH, TEMPERATURE, DEPTH, FOLDS = 64, 0.05, 20, 3
RATES, EPOCHS = (1e-4, 3e-4, 1e-3), 12
ARMS = {
    "no ids": ("mask", ()),
    "the documents' ids, masked": ("mask", ("ids",)),
    "all three ids, masked": ("mask", ("ids", "query_ids", "negative_ids")),
    "all three ids, as positives": ("positive", ("ids", "query_ids", "negative_ids")),
    "a mask of all the judgements": ("mask", ("exclude",)),
}


def triplets(queries: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each relevant pair one of its query's nearest documents that are not relevant to it."""
    U, V, W = cranfield()
    relevant = np.asarray(W[queries, :]) > 0
    mined = np.argsort(np.where(relevant, np.inf, -U[queries] @ V.T), axis=1)[:, :DEPTH]
    rows, documents = np.nonzero(relevant)
    drawn = mined[rows, rng.integers(DEPTH, size=len(rows))]
    return rng.permutation(np.column_stack([queries[rows], documents, drawn]))


@cache
def relevance() -> torch.Tensor:
    return torch.tensor(np.asarray(cranfield()[2]) > 0)


def relevant_in(batch: torch.Tensor) -> torch.Tensor:
    """Mark each query's relevant columns, other than its own."""
    return relevance()[batch[:, 0]][:, batch[:, 1:].T.flatten()].fill_diagonal_(False)


def keywords(arm: str, batch: torch.Tensor) -> dict[str, torch.Tensor]:
    known = dict(zip(("query_ids", "ids", "negative_ids"), batch.T, strict=True))
    return {name: known[name] if name in known else relevant_in(batch) for name in ARMS[arm][1]}


def maps(arm: str, queries: np.ndarray, rate: float, seed: int) -> Iterator[np.ndarray]:
    """Yield the map after each epoch. It starts as the identity, and serves both towers."""
    (duplicates, _), rng = ARMS[arm], np.random.default_rng(seed)
    U, V = (torch.tensor(tower, dtype=torch.float32) for tower in cranfield()[:2])
    A, loss = torch.eye(U.shape[1], requires_grad=True), CLIPLoss(TEMPERATURE, "rows", duplicates)
    optimiser = torch.optim.Adam([A], rate)
    for _ in range(EPOCHS):
        for batch in torch.tensor(triplets(queries, rng)).split(BATCH):
            u, v, hard = (tower[rows] @ A for tower, rows in zip((U, V, V), batch.T, strict=True))
            optimiser.zero_grad()
            loss(u, v, negatives=hard, **keywords(arm, batch)).backward()
            optimiser.step()
        yield A.detach().numpy().copy()


def ndcg(A: np.ndarray, queries: np.ndarray) -> float:
    U, V, W = cranfield()
    return clg.evaluate((U[queries] @ A, V @ A), W[queries, :], temperature=1).scores["ndcg@10"]


def held_out(arm: str, train: np.ndarray, test: np.ndarray, seed: int) -> float:
    """The rate and the number of epochs are chosen on a quarter of the training queries."""
    validation, rest = np.split(np.random.default_rng(seed).permutation(train), [len(train) // 4])
    tried = {
        (rate, epoch): ndcg(A, validation)
        for rate in RATES
        for epoch, A in enumerate(maps(arm, rest, rate, seed))
    }
    rate, epoch = max(tried, key=tried.__getitem__)
    return ndcg(next(itertools.islice(maps(arm, train, rate, seed), epoch, None)), test)


def false_negatives(arm: str) -> float:
    """The share of the anchors that have a document as a negative although it is relevant."""
    found, every = [], triplets(np.arange(len(relevance())), np.random.default_rng(0))
    for batch in torch.tensor(every).split(BATCH)[:-1]:
        given = keywords(arm, batch)
        known = given.pop("exclude", False)
        known |= torch.tensor(
            np.asarray(clg.weights.clip(given.pop("ids", BATCH), "rows", 1, **given)) > 0
        )
        found.append((relevant_in(batch) & ~known).any(dim=1))
    return torch.cat(found).double().mean().item()


def run() -> Iterator[Row]:
    (U, _, _), results = cranfield(), {}
    yield "no training", f"NDCG@10 {ndcg(np.eye(U.shape[1]), np.arange(len(U))):.3f}"
    for arm in ARMS:
        results[arm] = np.array(
            [
                np.mean(
                    [
                        held_out(arm, *fold, seed)
                        for fold in KFold(FOLDS, shuffle=True, random_state=seed).split(U)
                    ]
                )
                for seed in SEEDS
            ]
        )
        gain, share = spread(results[arm] - results["no ids"]), false_negatives(arm)
        yield arm, f"NDCG@10 {spread(results[arm])}; gain {gain}; false negatives for {share:.0%}"
