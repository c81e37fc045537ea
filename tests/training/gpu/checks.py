"""What the tests on a CUDA device share."""

import contextlib

import pytest
import torch

expected_warnings = [
    pytest.mark.filterwarnings("ignore:Synchronization debug mode"),
    # torch's own compiler imports and calls parts of torch that are deprecated.
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
    # mode="reduce-overhead" first captures an empty graph, which keeps its pool of memory alive.
    pytest.mark.filterwarnings("ignore:The CUDA Graph is empty"),
]


@contextlib.contextmanager
def never_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def assert_close_in_float32(ours, expected):
    """Compare a loss and its gradients with those of float64."""
    assert ours[0].item() == pytest.approx(expected[0].item(), rel=1e-5)
    for found, exact in zip(ours[1:], expected[1:], strict=True):
        assert (found.cpu() - exact.cpu()).norm() < 1e-4 * exact.norm().item()
