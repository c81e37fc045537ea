"""Each module with labels for it, and the dense formula under autograd to check it against."""

import contextlib
from unittest import mock

import numpy as np
import pytest
import torch
from torch.nn.functional import logsigmoid

import cl_geometry as clg
from cl_geometry import training
from cl_geometry.training.losses import memory, tiles

PAIRS, PAIR_LABELS, PAIRS_LOSS = torch.eye(3)[[0, 0, 1, 1]], [0, 0, 1, 1], 0.551445
SCHEMES = ["supcon", "soft_supcon", "ntxent", "gaussian", "exponential", "cauchy"]
SCHEMES += ["epanechnikov", "wide", "xclr", "sharp xclr"]
TOWERS = [
    direction + ids
    for direction in ("rows", "columns", "both")
    for ids in ("", ", ids", ", masked ids")
] + ["siglip", "siglip, ids"]

# torch's own compiler imports and calls parts of torch that are deprecated.
compiles = pytest.mark.filterwarnings("ignore::DeprecationWarning")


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


def dense_loss(z, W, metric, temperature, anchors=None):
    """For (n, d) rows and a dense matrix, with none of the package's code.

    Only the first ``anchors`` rows are scored, if that is given.
    """
    W = torch.as_tensor(np.array(W), dtype=z.dtype).fill_diagonal_(0)
    if metric == "cosine":
        logits = cosines(z, z) / temperature
    else:
        logits = -(z[:, None] - z).square().sum(dim=2) / temperature
    return _cross_entropy(logits[:anchors], W[:anchors], torch.eye(len(z)).bool()[:anchors])


def dense_towers(u, v, W, temperature, direction="both", bias=None, left_out=None):
    """The same for two towers and an m × n matrix. ``left_out`` masks pairs."""
    W, logits = torch.tensor(np.asarray(W), dtype=u.dtype), cosines(u, v) / temperature
    if bias is not None:
        match, mismatch = logsigmoid(logits + bias), logsigmoid(-logits - bias)
        return -(W * match + (1 - W) * mismatch).sum() / len(u)
    left_out = torch.zeros_like(W).bool() if left_out is None else left_out
    rows, columns = _cross_entropy(logits, W, left_out), _cross_entropy(logits.T, W.T, left_out.T)
    return {"rows": rows, "columns": columns, "both": (rows + columns) / 2}[direction]


def cosines(u, v):
    return (u / u.norm(dim=1, keepdim=True)) @ (v / v.norm(dim=1, keepdim=True)).T


def _cross_entropy(logits, W, left_out):
    log_sums, anchors = logits.masked_fill(left_out, -torch.inf).logsumexp(1), W.sum(dim=1) > 0
    p = W[anchors] / W[anchors].sum(dim=1, keepdim=True)
    return (p * (log_sums[:, None] - logits)[anchors]).sum(dim=1).mean()


def tower_case(name, pairs, rng, **settings):
    """One of ``TOWERS`` as a module, and the ids of its pairs, if it takes any."""
    ids = torch.tensor(rng.integers(pairs // 2 + 1, size=pairs)) if "ids" in name else None
    if name.startswith("siglip"):
        return training.SigLIPLoss(bias=-2.0, **settings), ids
    direction, duplicates = name.split(",")[0], "mask" if "masked" in name else "positive"
    return training.CLIPLoss(direction=direction, duplicates=duplicates, **settings), ids


def dense_pairs(name, u, v, ids, temperature, bias=-2.0):
    """The loss of a ``tower_case``. Rows of v beyond those of u are hard negatives."""
    partners = torch.eye(len(u), len(v)).bool()
    same = partners.clone()
    if ids is not None:
        same[:, : len(u)] = ids[:, None] == ids
    if name.startswith("siglip"):
        return dense_towers(u, v, same, temperature, bias=bias)
    W, left_out = (partners, same & ~partners) if "masked" in name else (same, None)
    return dense_towers(u, v, W, temperature, name.split(",")[0], left_out=left_out)


def value_and_gradients(loss, *inputs):
    inputs = [each.detach().requires_grad_() for each in inputs]
    value = loss(*inputs)
    return value.detach(), *torch.autograd.grad(value, inputs)


def value_and_gradient(loss, z):
    return value_and_gradients(loss, z)


@contextlib.contextmanager
def small_tiles(edge, cache_bytes=200):
    """So that a dozen rows reach mirrored, ragged, kept and rebuilt tiles."""
    with (
        mock.patch.object(tiles, "tile_edge", return_value=edge),
        mock.patch.object(memory, "_CACHE_BYTES", cache_bytes),
    ):
        yield


@contextlib.contextmanager
def tf32_allowed(allow=lambda: torch.set_float32_matmul_precision("high")):
    allow()
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")
        for backend in torch.backends, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul:
            backend.fp32_precision = "none"


def ages_near_the_optimum(samples):
    """y-Aware under euclidean, whose optimum is so long a line that logits lose their digits."""
    rng = np.random.default_rng(0)
    ages = torch.tensor(rng.uniform(18, 88, samples), dtype=torch.float32)
    noise = torch.tensor(rng.normal(scale=0.1, size=(samples, 2)), dtype=torch.float32)
    z = (ages - 53)[:, None] * torch.tensor([0.6, 0.8]) / 2**0.5 + noise
    return training.YAwareLoss(temperature=1, metric="euclidean"), z, ages
