"""Keep a loss's digits under the settings that trade them for speed in an encoder."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor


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
        if not _allows_tf32():
            yield
            return
        overall, backends = _overall_precision(), _backends()
        precisions = [backend.fp32_precision for backend in backends]
        torch.set_float32_matmul_precision("highest")
        try:
            yield
        finally:
            torch.set_float32_matmul_precision(overall)
            for backend, precision in zip(backends, precisions, strict=True):
                backend.fp32_precision = "none"  # It may have been following torch.backends.
                if backend.fp32_precision != precision:
                    backend.fp32_precision = precision


def row_products(a: Tensor, b: Tensor) -> Tensor:
    """Return a @ b.T, with all the digits of float32 in it and in its gradients.

    A backward pass runs after the caller's ``without_tf32`` has ended, so it needs its own.
    """
    if not torch.compiler.is_compiling() and not _allows_tf32():
        return a @ b.T
    products: Tensor = _exact_products(a, b)
    return products


@torch.library.custom_op("cl_geometry::row_products", mutates_args=())
def _exact_products(a: Tensor, b: Tensor) -> Tensor:
    with without_tf32(), without_autocast(a.device):
        return a @ b.T


def _gradients(context: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
    a, b = context.saved_tensors
    return _exact_products(upstream, b.T), _exact_products(upstream.T, a.T)


def _keep_factors(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


_exact_products.register_fake(lambda a, b: a.new_empty(a.shape[0], b.shape[0]))
_exact_products.register_autograd(_gradients, setup_context=_keep_factors)


def _allows_tf32() -> bool:
    precisions = {backend.fp32_precision for backend in _backends()}
    return _overall_precision() != "highest" or not precisions <= {"none", "ieee"}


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
