"""Word the readers' notes and Python's warnings for the command line, and print them."""

import contextlib
import functools
import logging
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from cl_geometry.io.notes import Keyword, notes_of, worded


def as_flag(keyword: Keyword) -> str:
    return f"--{keyword.name.replace('_', '-')} {keyword.value}".rstrip()


def texts(notes: Iterable[Any]) -> list[str]:
    """Word each note or recorded warning, and drop the repeats."""
    return [*dict.fromkeys(worded(getattr(note, "message", note), as_flag) for note in notes)]


@contextlib.contextmanager
def recording_warnings() -> Iterator[list[Any]]:
    """Yield a list that gains each warning. A command adds its readers' notes to the same list.

    A refusal's message ends with the notes so far, since one of them may be its cause.
    """
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as notes:
        try:
            yield notes
        except ValueError as error:
            if not (so_far := "; ".join(texts([*notes, *notes_of(error)]))):
                raise
            raise ValueError(f"{worded(error, as_flag)} (note: {so_far})") from error


@contextlib.contextmanager
def printing_notes() -> Iterator[None]:
    """Print each note and warning once, as it comes, during long work."""
    show = functools.cache(lambda text: print(f"note: {text}", file=sys.stderr))

    class Printer(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            show(worded(record.msg, as_flag))

    logger = logging.getLogger("cl_geometry")
    with contextlib.ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings(action="always", category=UserWarning))
        warnings.showwarning = lambda message, *_, **__: show(str(message))
        undo.callback(logger.setLevel, logger.level)
        undo.callback(logger.removeHandler, printer := Printer())
        logger.setLevel(logging.INFO)
        logger.addHandler(printer)
        yield
