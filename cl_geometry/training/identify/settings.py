"""The loss and the sizes of a run. docs/identifiability.md gives the reasons for the defaults."""

from typing import Any

from torch import nn

from cl_geometry.base.arguments import as_choice, as_integer, as_real
from cl_geometry.training.losses import pair_modules

_DELTA_LOSSES: dict[str, type[pair_modules.DeltaLoss]] = {
    "nce": pair_modules.DeltaNCELoss,
    "ince": pair_modules.DeltaINCELoss,
    "scl": pair_modules.DeltaSCLLoss,
    "nwj": pair_modules.DeltaNWJLoss,
}
_NOISE_RATIO, _MIXTURE = 100.0, 0.01


def loss_options(
    loss: str, offsets: bool, learn_scales: bool, noise_ratio: float | None, mixture: float | None
) -> dict[str, Any]:
    as_choice(loss, "loss", [*_DELTA_LOSSES, "spectral"])
    options: dict[str, Any] = {"offsets": bool(offsets), "learn_scales": bool(learn_scales)}
    own = {"nce": ("noise_ratio", noise_ratio, _NOISE_RATIO), "scl": ("mixture", mixture, _MIXTURE)}
    for owner, (name, value, usual) in own.items():
        if owner == loss:
            options[name] = usual if value is None else as_real(value, name)
        elif value is not None:
            raise ValueError(f"{name} belongs to the loss {owner!r}, and the loss is {loss!r}")
    if loss == "spectral" and learn_scales:
        raise ValueError("the spectral loss has no scales to learn")
    return {} if loss == "spectral" else options


def new_loss(loss: str, dim: int, beta: float, options: dict[str, Any]) -> nn.Module:
    if loss == "spectral":
        return pair_modules.SpectralLoss(gather_distributed=True)
    return _DELTA_LOSSES[loss](dim, beta, gather_distributed=True, **options)


def sizes_for(
    factors: int, loss: str, width: int | None, steps: int | None, batch_size: int | None
) -> tuple[int, int, int]:
    """Return the width, steps and batch size, which grow with the factors unless they are given."""
    usual_steps = min(max(2_000, 70 * factors**2), 20_000)
    usual_batch = 512 if loss == "nwj" and factors > 6 else 256
    return (
        as_integer(max(64, 13 * factors) if width is None else width, "width"),
        as_integer(usual_steps if steps is None else steps, "steps"),
        as_integer(usual_batch if batch_size is None else batch_size, "batch_size", least=2),
    )
