"""A small log with structure to find, and the ranking metrics in plain loops."""

import math

import numpy as np
import torch

from cl_geometry.datasets import load_interactions, split_interactions
from cl_geometry.training.recommend.fitting import new_model
from cl_geometry.training.recommend.triples import Triples


def communities():
    """Three groups of 12 users, each of whom has seen 9 to 12 of their group's 14 items."""
    rng = np.random.default_rng(0)
    pairs = [
        (f"user {user}", 100 * (1 + user % 3) + int(item))
        for user in range(36)
        for item in rng.permutation(14)[: 9 + user % 4]
    ]
    return load_interactions(pairs)


SPLIT = split_interactions(communities())
TRIPLES = torch.from_numpy(Triples(SPLIT.train, SPLIT.shape, 64, seed=0).at(0))


def model_with(settings):
    return new_model(SPLIT.train, SPLIT.shape, settings, seed=0).double()


def dense_graph(pairs=SPLIT.train, shape=SPLIT.shape):
    graph = torch.zeros(sum(shape), sum(shape), dtype=torch.float64)
    for user, item in pairs:
        graph[user, shape[0] + item] = graph[shape[0] + item, user] = 1
    scale = graph.sum(dim=1).clamp(min=1) ** -0.5
    return scale[:, None] * graph * scale


def ranking_metrics(scores, seen, held_out, k):
    recalls, ndcgs = [], []
    for user, row in enumerate(scores):
        wanted = {item for who, item in held_out if who == user}
        masked = {item for who, item in seen if who == user}
        ranked = sorted(set(range(len(row))) - masked, key=lambda item: -row[item])[:k]
        if wanted:
            ranks = [rank for rank, item in enumerate(ranked, start=1) if item in wanted]
            ideal = sum(1 / math.log2(rank + 1) for rank in range(1, min(k, len(wanted)) + 1))
            recalls.append(len(ranks) / len(wanted))
            ndcgs.append(sum(1 / math.log2(rank + 1) for rank in ranks) / ideal)
    return {f"recall@{k}": np.mean(recalls), f"ndcg@{k}": np.mean(ndcgs)}
