"""Each module with labels for it, and the dense formula under autograd to check it against."""

import contextlib
from unittest import mock

import numpy as np
import torch

import cl_geometry as clg
from cl_geometry import training
from cl_geometry.training.losses import tiles

PAIRS, PAIR_LABELS, PAIRS_LOSS = torch.eye(3)[[0, 0, 1, 1]], [0, 0, 1, 1], 0.551445
SCHEMES = ["supcon", "soft_supcon", "ntxent", "gaussian", "exponential", "cauchy"]
SCHEMES += ["epanechnikov", "wide", "xclr", "sharp xclr"]


def case(scheme, samples, rng, **settings):
    """A module, its arguments after z, and the core's weights for one view of each sample."""
    labels = np.append([0, 0], rng.integers(samples // 2 + 1, size=samples - 2))
    y = np.append([[0, 0], [0.1, 0.1]], rng.normal(size=(samples - 2, 2)), axis=0)
    if scheme == "supcon":
        return training.SupConLoss(**settings), [torch.tensor(labels)], clg.weights.supcon(labels)
    if scheme == "soft_supcon":
        W = clg.weights.soft_supcon(labels, 0.05)
        return training.SoftSupConLoss(0.05, **settings), [torch.tensor(labels)], W
    if scheme == "ntxent":
        return training.NTXentLoss(**settings), [], clg.weights.supcon(range(samples))
    if scheme.endswith("xclr"):
        tau = 0.5 if scheme == "xclr" else 0.003
        W = clg.weights.xclr(y + 1, tau, labels=np.arange(samples)) if samples > 3 else None
        return training.XCLRLoss(tau, **settings), [torch.tensor(y + 1)], W
    if scheme == "wide":
        y, sigma, kernel = rng.normal(size=(samples, 11)), rng.uniform(1, 3, 11), "gaussian"
    else:
        sigma, kernel = [0.7, 1.3], scheme
    W = clg.weights.y_aware(y, sigma, kernel)
    return training.YAwareLoss(sigma, kernel, **settings), [torch.tensor(y)], W


def dense_loss(z, W, metric, temperature):
    """For (n, d) rows and a dense matrix, with none of the package's code."""
    W = torch.as_tensor(np.array(W), dtype=z.dtype).fill_diagonal_(0)
    if metric == "cosine":
        unit = z / z.norm(dim=1, keepdim=True)
        logits = unit @ unit.T / temperature
    else:
        logits = -(z[:, None] - z).square().sum(dim=2) / temperature
    log_sums = logits.masked_fill(torch.eye(len(z), dtype=torch.bool), -torch.inf).logsumexp(1)
    anchors = W.sum(dim=1) > 0
    p = W[anchors] / W[anchors].sum(dim=1, keepdim=True)
    return (p * (log_sums[:, None] - logits)[anchors]).sum(dim=1).mean()


def value_and_gradient(loss, z):
    z = z.detach().requires_grad_()
    value = loss(z)
    return value.detach(), torch.autograd.grad(value, z)[0]


@contextlib.contextmanager
def small_tiles(edge, cache_bytes=200):
    """So that a dozen rows reach mirrored, ragged, kept and rebuilt tiles."""
    with (
        mock.patch.object(tiles, "tile_edge", return_value=edge),
        mock.patch.object(tiles, "_CACHE_BYTES", cache_bytes),
    ):
        yield
