"""The values that other libraries return, and each difference that docs/migrating.md states.

peer_values.json has small float64 inputs, with view 1 of all samples first. ``expected`` is from
plain NumPy loops, and ``peers`` holds what each library returned, by name and version.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import cl_geometry as clg
from cl_geometry.training import NTXentLoss, SupConLoss, YAwareLoss
from tests import oracle

CASES = json.loads(Path(__file__).with_name("peer_values.json").read_text("utf-8"))


def weights_of(case):
    labels = case["labels"] or list(range(len(case["embeddings"]) // case["views"]))
    rows = labels * case["views"]
    by_distance = case["loss"] == "y_aware"
    return clg.weights.y_aware(rows, case["sigma"]) if by_distance else clg.weights.supcon(rows)


def module_of(case):
    rows, tau = torch.tensor(case["embeddings"], dtype=torch.float64), case["temperature"]
    views = rows.chunk(case["views"])
    if case["loss"] == "ntxent":
        module = NTXentLoss(tau)
        module(*views)
    else:
        supcon = case["loss"] == "supcon"
        module = SupConLoss(tau) if supcon else YAwareLoss(case["sigma"], temperature=tau)
        module(torch.stack(views, dim=1), case["labels"])
    return module


def explained(peer, case):
    """A peer's value, from ours and the rule by which it differs."""
    report, W = module_of(case).last_batch, np.asarray(weights_of(case))
    s = oracle.logits(case["embeddings"], "cosine", case["temperature"])
    others = ~np.eye(len(W), dtype=bool)
    negatives = others & (W == 0)
    if peer.startswith("pytorch-metric-learning") and not negatives.any():
        return 0
    if peer.startswith("pytorch-metric-learning.NTXentLoss"):
        pairs = np.argwhere(W > 0)
        return np.mean([np.log1p(np.exp(s[i, negatives[i]] - s[i, j]).sum()) for i, j in pairs])
    if peer.startswith("pytorch-metric-learning.SupConLoss "):
        nonzero = np.count_nonzero(list(oracle.cross_entropies(s, W).values()))
        return report.loss * report.anchors / nonzero
    if peer.startswith("nidl") and case["labels"]:
        log_q = s - np.log((np.exp(s) * others).sum(axis=1, keepdims=True))
        return -2 * (W / W.sum(axis=0) * log_q).sum() / len(W)
    return report.loss * report.anchors / len(W)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_loss_is_the_checked_value(case):
    assert module_of(case).last_batch.loss == pytest.approx(case["expected"], rel=1e-12)


@pytest.mark.parametrize(
    ("case", "peer"),
    [pytest.param(c, peer, id=f"{c['name']}, {peer}") for c in CASES for peer in c["peers"]],
)
def test_each_peer_differs_only_as_documented(case, peer):
    assert explained(peer, case) == pytest.approx(case["peers"][peer], rel=1e-11)
