"""Keep a loss's digits under the settings that trade them for speed in an encoder."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch


def has_float64(device: torch.device) -> bool:
    return device.type != "mps"


def without_autocast(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """Turn autocast off, because half precision cannot hold cos / τ."""
    if torch.amp.autocast_mode.is_autocast_available(device.type):
        return torch.autocast(device.type, enabled=False)
    return contextlib.nullcontext()


_setting = threading.RLock()  # The setting is the process's, and DataParallel runs in threads.


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """Give float32 matrix products all their digits, and then restore the user's setting.

    TF32 rounds a product's inputs to 11 bits. Near the optimum, that error outweighs the gradient.
    """
    with _setting:
        overall, backends = _overall_precision(), _backends()
        precisions = [backend.fp32_precision for backend in backends]
        if overall == "highest" and set(precisions) <= {"none", "ieee"}:
            yield
            return
        torch.set_float32_matmul_precision("highest")
        try:
            yield
        finally:
            torch.set_float32_matmul_precision(overall)
            for backend, precision in zip(backends, precisions, strict=True):
                backend.fp32_precision = "none"  # It may have been following torch.backends.
                if backend.fp32_precision != precision:
                    backend.fp32_precision = precision


def _overall_precision() -> str:
    try:
        return torch.get_float32_matmul_precision()
    except RuntimeError:  # torch refuses to answer once a backend has a setting of its own
        return "highest"


def _backends() -> list[Any]:
    """Return the backends that have a setting of their own, as they do from torch 2.9 on."""
    if not hasattr(torch.backends, "fp32_precision"):
        return []
    return [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]
