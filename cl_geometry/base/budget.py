"""How much a solve may do, and a progress bar for when it takes long."""

import math
import sys
import time
from typing import Any

_QUIET_SECONDS = 2.0


def progress_bar(*arguments: Any, **options: Any) -> Any:
    """A bar on stderr that is erased at the end. It updates seldom where it goes to a log."""
    from tqdm import tqdm

    return tqdm(*arguments, leave=False, mininterval=0.1 if sys.stderr.isatty() else 5, **options)


class Budget:
    """Counts the iterations of one solve.

    Limits count iterations and never seconds, so that a result does not depend on the machine.
    """

    def __init__(
        self,
        max_iterations: int | None = None,
        progress: bool = False,
        useful_dim: int | None = None,
    ) -> None:
        self.max_iterations = max_iterations
        self.useful_dim = useful_dim  # a wider optimum serves only as a bound and a start
        self.needs_tight_bound = False  # whether that bound may be what certifies the answer
        self.spent = 0
        self._quiet_until = time.monotonic() + _QUIET_SECONDS if progress else math.inf
        self._bar: Any = None

    def allow(self, default: int) -> int:
        """The iterations for a stage that would take ``default`` if the user set no limit."""
        return default if self.max_iterations is None else self.max_iterations

    def step(self, stage: str, gap: float = math.nan) -> None:
        self.spent += 1
        if time.monotonic() < self._quiet_until:
            return
        if self._bar is None:
            self._bar = progress_bar(desc=stage, initial=self.spent - 1, unit=" steps", miniters=1)
        self._bar.set_description_str(stage, refresh=False)
        self._bar.set_postfix_str("" if math.isnan(gap) else f"gap {gap:.6g}", refresh=False)
        self._bar.update()

    def __enter__(self) -> "Budget":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
