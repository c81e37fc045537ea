"""``cached_backward``: the gradient of a large batch, with the activations of one chunk.

The method is that of Gao, Zhang, Han and Callan (2021).
"""

import contextlib
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cl_geometry.base.arguments import as_integer
from cl_geometry.training.losses.precision import without_autocast

_REPLAY_ERROR = 0.05  # Half precision and a fused kernel change an output by less than this share.

Encoder = Callable[[Any], Tensor]


def cached_backward(
    encoders: Encoder | Sequence[Encoder],
    inputs: Any,
    loss: Callable[..., Tensor],
    chunk_size: int,
) -> Tensor:
    """Add the gradient of a whole batch's loss to the parameters, while holding one chunk's graph.

    It does what ``loss(*embeddings).backward()`` does. The chunks are embedded once with no graph,
    and once more to take their part of the gradient, with the same random numbers. So dropout is
    replayed, and a step costs one further forward pass. Batch normalisation must be in evaluation
    mode, as its statistics would be those of a chunk.

    Args:
        encoders: A function or module for each of the inputs, or one for all of them. It is called
            with a chunk of its input, and returns a tensor with a row for each sample.
        inputs: A list or tuple of inputs, such as ``(queries, documents)``, or one input alone.
            An input is a tensor, an array, a list of texts, or a dict of those. They may differ
            in length.
        loss: A function from the embeddings of all the inputs, in their order, to a scalar. Its
            own parameters, such as a learned temperature, get their gradients too.
        chunk_size: The most samples that an encoder is given at once.

    Returns:
        The loss, with no graph.

    Examples:
        >>> import torch
        >>> from cl_geometry.training import CLIPLoss, cached_backward
        >>> encoder, x = torch.nn.Linear(8, 4), torch.randn(2, 64, 8)
        >>> value = cached_backward(encoder, (x[0], x[1]), CLIPLoss(), chunk_size=16)
        >>> torch.allclose(value, CLIPLoss()(encoder(x[0]), encoder(x[1])), atol=1e-5)
        True
    """
    size = as_integer(chunk_size, "chunk_size")
    if not torch.is_grad_enabled():
        raise RuntimeError("cached_backward finds gradients, but they are turned off")
    feeds = [_Feed(*pair, size, number) for number, pair in enumerate(_paired(encoders, inputs))]
    with torch.no_grad():
        embeddings = [feed.embed() for feed in feeds]
    torch.clear_autocast_cache()  # It holds copies of the weights that have no graph.
    value = loss(*[z.requires_grad_() for z in embeddings])
    if not isinstance(value, Tensor) or value.numel() != 1:
        found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        raise TypeError(f"loss must return a tensor of one number, got {found}")
    with without_autocast(value.device):
        value.backward()  # type: ignore[no-untyped-call]

    used = [(feed, z) for feed, z in zip(feeds, embeddings, strict=True) if z.grad is not None]
    after = _RandomState.now()
    try:
        errors = [
            feed.replay(z, {module for later, _ in used[k + 1 :] for module in later.parallel})
            for k, (feed, z) in enumerate(used)
        ]
    finally:
        after.restore()
    for (feed, z), error in zip(used, errors, strict=True):
        if not z.is_meta and error > _REPLAY_ERROR**2 * z.detach().float().square().sum():
            raise RuntimeError(
                f"the encoder of input {feed.number} gave other embeddings when it was run again, "
                "so the gradients are wrong; it must keep no state, and draw only from the global "
                "random generators"
            )
    return value.detach()


def _paired(encoders: Any, inputs: Any) -> list[tuple[Encoder, Any]]:
    is_list = isinstance(inputs, list | tuple) and len(inputs) > 0
    several = list(inputs) if is_list and not isinstance(inputs[0], str) else [inputs]
    if not isinstance(encoders, list | tuple | nn.ModuleList):
        return [(encoders, own) for own in several]
    if len(encoders) != len(several):
        raise ValueError(
            f"encoders has {len(encoders)} entries, but inputs has {len(several)}; give one "
            "encoder for each input, or one for all"
        )
    return list(zip(encoders, several, strict=True))


class _RandomState(NamedTuple):
    """The states of the global generators, each with the function that sets it."""

    states: list[tuple[Callable[[Any], None], Any]]

    @classmethod
    def now(cls) -> "_RandomState":
        states: list[tuple[Callable[[Any], None], Any]] = [
            (torch.set_rng_state, torch.get_rng_state()),
            (np.random.set_state, np.random.get_state()),  # noqa: NPY002
            (random.setstate, random.getstate()),
        ]
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            states.append((torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all()))
        if torch.backends.mps.is_available():
            states.append((torch.mps.set_rng_state, torch.mps.get_rng_state()))
        return cls(states)

    def restore(self) -> None:
        for set_state, state in self.states:
            set_state(state)


class _Feed:
    """One input with its encoder, cut into chunks."""

    def __init__(self, encoder: Encoder, samples: Any, size: int, number: int) -> None:
        self.encoder, self.samples, self.number = encoder, samples, number
        self.length = _length(samples, number)
        # A rank with no samples still runs its encoder, so that the others do not wait for it.
        self.chunks = [slice(start, start + size) for start in range(0, self.length or 1, size)]
        self.states: list[_RandomState] = []
        self.parallel: set[nn.Module] = set()
        """The modules that average their gradients over the ranks in a backward pass."""

    def embed(self) -> Tensor:
        rows: list[Tensor] = []
        for chunk in self.chunks:
            self.states.append(_RandomState.now())
            with contextlib.nullcontext() if rows else self._inspecting():
                rows.append(self._encoded(chunk))
        return torch.cat(rows)

    def replay(self, z: Tensor, used_later: set[nn.Module]) -> Tensor:
        """Backpropagate each chunk's part of ``z.grad``. Return the squared change in z."""
        assert z.grad is not None
        error = z.new_zeros((), dtype=torch.float32)
        for chunk, state in zip(self.chunks, self.states, strict=True):
            state.restore()
            waiting = self.parallel & used_later if chunk is self.chunks[-1] else self.parallel
            with contextlib.ExitStack() as contexts:
                for module in waiting:  # The ranks average once, however many chunks each has.
                    contexts.enter_context(module.no_sync())  # type: ignore[operator]
                rows = self._encoded(chunk)
                if not rows.requires_grad:  # The encoder is frozen.
                    break
                with without_autocast(rows.device):
                    rows.backward(z.grad[chunk])  # type: ignore[no-untyped-call]
            error += (rows.detach() - z.detach()[chunk]).float().square().sum()
        return error

    def _encoded(self, chunk: slice) -> Tensor:
        rows, count = self.encoder(_part(self.samples, chunk)), len(range(self.length)[chunk])
        if not isinstance(rows, Tensor) or rows.shape[:1] != (count,):
            found = (
                f"shape {tuple(rows.shape)}" if isinstance(rows, Tensor) else type(rows).__name__
            )
            raise TypeError(
                f"the encoder of input {self.number} must return a tensor with a row for each of "
                f"its {count} samples, got {found}; wrap it in a function that picks the embeddings"
            )
        return rows

    @contextlib.contextmanager
    def _inspecting(self) -> Iterator[None]:
        """Look at the encoder's modules. Those of a function show only when it calls them."""
        if isinstance(self.encoder, nn.Module):
            for module in self.encoder.modules():
                self._inspect(module)
            yield
        else:
            with nn.modules.module.register_module_forward_pre_hook(self._inspect):
                yield

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _inspect(self, module: nn.Module, *_: Any) -> None:
        if isinstance(module, nn.parallel.DistributedDataParallel):
            self.parallel.add(module)
        is_batch_norm = isinstance(module, nn.modules.batchnorm._BatchNorm)
        if is_batch_norm and (module.training or module.running_mean is None):
            raise ValueError(
                f"the encoder of input {self.number} has a {type(module).__name__} that normalises "
                "by its batch, so chunks cannot give the whole batch's gradient; call .eval() on "
                "that layer, or use LayerNorm or GroupNorm"
            )


def _has_rows(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _length(samples: Any, number: int) -> int:
    values = samples.values() if isinstance(samples, Mapping) else [samples]
    lengths = {len(value) for value in values if _has_rows(value)}
    if len(lengths) != 1:
        found = f"the lengths {sorted(lengths)}" if lengths else f"a {type(samples).__name__}"
        raise ValueError(
            f"input {number} must be a tensor, an array or a list, or a dict of those with one "
            f"length, got {found}"
        )
    return lengths.pop()


def _part(samples: Any, chunk: slice) -> Any:
    """An encoder may write into its input, so each call gets a copy."""
    if isinstance(samples, Mapping):
        return {name: _part(value, chunk) for name, value in samples.items()}
    part = samples[chunk] if _has_rows(samples) else samples
    return part.clone() if isinstance(part, Tensor) else part
