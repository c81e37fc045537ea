"""What the readers skipped or assumed, and any warning, as notes for the user."""

import contextlib
import logging
import sys
import warnings
from collections.abc import Iterator


class _Collector(logging.Handler):
    def __init__(self, at_once: bool) -> None:
        super().__init__()
        self.at_once = at_once
        self.notes: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.add(record.getMessage())

    def add(self, message: object, *_: object) -> None:
        if str(message) not in self.notes:
            self.notes.append(str(message))
            if self.at_once:
                print_notes([str(message)])


@contextlib.contextmanager
def collecting(at_once: bool = False) -> Iterator[list[str]]:
    """The notes so far. ``at_once`` prints each as it comes, for work that takes long."""
    logger, collector = logging.getLogger("cl_geometry"), _Collector(at_once)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(collector)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("always", category=UserWarning)
            warnings.showwarning = collector.add  # type: ignore[assignment]
            yield collector.notes
    except ValueError as error:  # what was assumed of a file may be the cause
        if at_once or not collector.notes:
            raise
        raise ValueError(f"{error} (note: {'; '.join(collector.notes)})") from error
    finally:
        logger.removeHandler(collector)
        logger.setLevel(level)


def print_notes(notes: list[str]) -> None:
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
