"""Tell whether a folder's run is the experiment at hand, where the settings cannot.

Two lambdas have one name, and two encoders may have the same layers but another dropout. So a
seeded batch is passed through the augmentation and the encoder, and each checkpoint keeps a
sketch of what came out. The run's settings keep a digest of the weights that it started from.
"""

import contextlib
import copy
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cl_geometry.base.wording import listed
from cl_geometry.io.notes import Keyword, Message
from cl_geometry.training import processes
from cl_geometry.training.checkpoint import Checkpoint
from cl_geometry.training.headers import require_same
from cl_geometry.training.loop import seeded
from cl_geometry.training.run import RunFolder, stored_settings
from cl_geometry.training.split import digest_of, in_mode

STARTING_WEIGHTS = "starting_weights"
_RESUME = Keyword("resume", in_python="resume=True")
_EMBEDDED_ROWS = 64
_SKETCH_LENGTH, _SKETCHED_AT_ONCE = 16, 2**20
_HALF_PRECISION = (torch.float16, torch.bfloat16)
# Sketches are alike within this share of their length. Other threads move the last digits of a
# processor's result, and a GPU may convolve with 11 bits.
_ALIKE_ON_A_PROCESSOR, _ALIKE_ELSEWHERE = 1e-4, 1e-2

_INTERRUPTED: weakref.WeakKeyDictionary[nn.Module, tuple[str, str]] = weakref.WeakKeyDictionary()
"""For each encoder whose run was interrupted, the digests of its first and its last weights."""


def weights_digest(state: Mapping[str, Tensor]) -> str:
    """Return a digest of a ``state_dict``, whatever the order of its names and their device."""
    tensors = (state[name].detach().cpu().flatten().contiguous() for name in sorted(state))
    return digest_of(*(tensor.view(torch.uint8).numpy() for tensor in tensors if len(tensor)))


class Probe:
    """What an experiment does to one seeded batch. The encoder is left as it was."""

    def __init__(
        self,
        encoder: nn.Module,
        augment: Callable[[Tensor], Tensor] | None,
        inputs: Tensor,
        batches: str | None,
    ) -> None:
        """``batches`` is a digest of the batches, if they were read from an iterable."""
        self.encoder, self.device = encoder, inputs.device
        self._augment, self._inputs, self._batches = augment, inputs, batches
        augmented = self._augment_once()
        self._augmented = _sketch([augmented])
        self._embedded = augmented[:_EMBEDDED_ROWS] if isinstance(augmented, Tensor) else augmented

    def __call__(self, weights: Mapping[str, Tensor] | None = None) -> dict[str, Any]:
        """Describe the experiment with the encoder's own weights, or with these in their place."""
        encoder = self.encoder
        with _restoring(encoder), in_mode(encoder, training=True), seeded(self.device, 0):
            if weights is not None:
                encoder.load_state_dict(weights)
            z = encoder(copy.deepcopy(self._embedded))
            statistics = [buffer for buffer in encoder.buffers() if buffer.is_floating_point()]
            return {
                "frozen": [name for name, p in encoder.named_parameters() if not p.requires_grad],
                "batches": self._batches,
                "device": self.device.type,
                "augmented": self._augmented,
                "embedded": _sketch([z]),
                "statistics": _sketch(statistics),
            }

    def difference(
        self, stored: Mapping[str, Any], weights: Mapping[str, Tensor]
    ) -> tuple[str, bool] | None:
        """Say how the stored experiment differs, and whether it is certain to be another one."""
        # Both runs come first, so that every rank calls the encoder as often, whatever it finds.
        own, again = self(weights), self(weights)
        if changed := sorted({*stored["frozen"]} ^ {*own["frozen"]}):
            return f"{listed(changed)} must be frozen in both or in neither", True
        if not self._alike(stored["augmented"], own["augmented"]):
            if not self._alike(own["augmented"], _sketch([self._augment_once()])):
                return "augment draws from a generator of its own, and gives another batch", False
            cause = "augment changes a batch in another way"
        elif not all(self._alike(stored[key], own[key]) for key in ("embedded", "statistics")):
            if not self._alike(own["embedded"], again["embedded"]):
                return "the encoder has a state or a generator beyond its weights", False
            cause = "with the same weights the encoder acts otherwise, as under another dropout"
        elif stored["batches"] != own["batches"]:
            return "the sampler gives other batches", False
        else:
            return None
        if stored["device"] != own["device"]:
            return f"it ran on {stored['device']}, which draws other random numbers", False
        return cause, True

    def _augment_once(self) -> Any:
        with torch.no_grad(), seeded(self.device, 0):
            return self._augment(self._inputs.clone()) if self._augment else self._inputs

    def _alike(self, stored: list[float], own: list[float]) -> bool:
        is_precise = self.device.type == "cpu" and self._inputs.dtype not in _HALF_PRECISION
        share = _ALIKE_ON_A_PROCESSOR if is_precise else _ALIKE_ELSEWHERE
        return bool(np.linalg.norm(np.subtract(stored, own)) <= share * np.linalg.norm(own))


def claimed(folder: RunFolder, probe: Probe, resume: bool) -> RunFolder:
    """Return the folder for this experiment, or refuse it if it holds another.

    ``resume`` vouches for what cannot be told: other starting weights, and chance that no seed
    governs. It does not vouch for what is known to differ.
    """
    folder = replace(folder, probe=probe)
    assert folder.path is not None
    if (stored := stored_settings(folder.path)) is None:
        return folder
    own, start = folder.settings[STARTING_WEIGHTS], stored.get(STARTING_WEIGHTS)
    require_same(folder.path, stored, settings := folder.settings | {STARTING_WEIGHTS: start})
    folder = replace(folder, settings=settings)
    assert folder.checkpoint is not None
    fault = _fault(folder.checkpoint, probe, own, start, resume)
    if fault := processes.of_first(fault, probe.device):
        raise ValueError(fault)
    return folder


def _fault(
    checkpoint: Checkpoint, probe: Probe, own: str, start: str | None, resume: bool
) -> str | None:
    """Say why the run may not go on. A run of format 1 has no ``start`` and no probe to check."""
    folder, header = checkpoint.path.parent, checkpoint.header()
    if header is None:
        return start and (
            f"{folder} holds a finished run, but no checkpoint from which to set the encoder; "
            "read it with load_run, or choose another out"
        )
    weights = checkpoint.weights_for(probe.encoder)
    cause, is_certain = (header.probe and probe.difference(header.probe, weights)) or ("", False)
    if is_certain:
        remedy = "repeat that experiment to resume it, or choose another out to start anew"
        return f"{folder} holds another experiment: {cause}; {remedy}"
    is_known = start in (None, own) or _INTERRUPTED.get(probe.encoder) == (start, own)
    if not (cause or is_known or own == weights_digest(weights)):
        cause = "the encoder has neither its starting weights nor those of its checkpoint"
    if resume or not cause:
        return None
    return Message(
        f"{folder} may hold another experiment: {cause}. Seed your script alike each time, as "
        "with torch.manual_seed(0) before the encoder is built; or pass ",
        _RESUME,
        " to go on from its checkpoint; or choose another out to start anew",
    )


@contextlib.contextmanager
def remembering_interruption(encoder: nn.Module, start: str) -> Iterator[None]:
    """Let an encoder that is stopped between two checkpoints resume its own run, as it is."""
    try:
        yield
    except BaseException:
        _INTERRUPTED[encoder] = start, weights_digest(encoder.state_dict())
        raise


@contextlib.contextmanager
def _restoring(model: nn.Module) -> Iterator[None]:
    state = {name: value.to("cpu", copy=True) for name, value in model.state_dict().items()}
    try:
        yield
    finally:
        model.load_state_dict(state)


def _sketch(tensors: Iterable[Any]) -> list[float]:
    """Sum the entries into a few numbers, with erratic signs so that changes do not cancel."""
    total = np.zeros(_SKETCH_LENGTH)
    for tensor in filter(torch.is_tensor, tensors):
        values = tensor.detach().cpu().flatten()
        for start in range(0, len(values), _SKETCHED_AT_ONCE):
            block = np.nan_to_num(values[start : start + _SKETCHED_AT_ONCE].float().numpy())
            places = start + np.arange(len(block))
            signs = np.cos(places.astype(np.float64) ** 2)
            total += np.bincount(places % _SKETCH_LENGTH, block * signs, _SKETCH_LENGTH)
    return [*total.tolist()]
