"""Notes say what a reader skipped or assumed. They come with its result, or with its error."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self, TypeVar

from cl_geometry.base.spelling import printable

Opened = TypeVar("Opened", bound=Any)


class Keyword(NamedTuple):
    """A setting that a message recommends. It prints as the Python argument ``name="value"``."""

    name: str
    value: str = ""
    in_python: str = ""
    """What a Python caller can do instead, if no function takes this argument."""

    def __str__(self) -> str:
        return self.in_python or f"{self.name}=" + (self.value and f'"{self.value}"')


class Message(str):
    """The text of a note or an error. It keeps its parts, so that a keyword can be respelled."""

    parts: tuple[object, ...]
    level: int
    """The level at which it is logged: a warning means that data may have been lost."""

    def __new__(cls, *parts: object, level: int = logging.INFO) -> Self:
        message = super().__new__(cls, "".join(p if isinstance(p, str) else str(p) for p in parts))
        message.parts, message.level = parts, level
        return message

    def __str__(self) -> str:
        return printable(super().__str__())


def worded(message: object, spell: Callable[[Keyword], str]) -> str:
    """Return the text of a message or an error, with each keyword as ``spell`` writes it."""
    if isinstance(message, Exception) and [*map(type, message.args)] == [Message]:
        message = message.args[0]
    if isinstance(message, Message):
        return "".join(worded(part, spell) for part in message.parts)
    return spell(message) if isinstance(message, Keyword) else str(message)


def notes_of(error: BaseException) -> list[str]:
    """Return the notes that were gathered before this error."""
    return getattr(error, "__notes__", [])


@contextlib.contextmanager
def carrying(notes: list[str]) -> Iterator[list[str]]:
    """Attach these notes to any error, as what was assumed of a file may be its cause."""
    try:
        yield notes
    except Exception as error:
        error.__notes__ = notes + notes_of(error)
        raise


@contextlib.contextmanager
def logging_notes(opener: contextlib.AbstractContextManager[Opened]) -> Iterator[Opened]:
    """Open a file for a Python caller, and log its notes whether it is read or refused."""
    notes: list[str] = []
    try:
        with opener as found:
            notes = found.notes
            yield found
    except Exception as error:
        notes = notes_of(error) or notes
        raise
    finally:
        log(notes)


def log(notes: list[str]) -> None:
    for note in notes:
        logging.getLogger("cl_geometry").log(getattr(note, "level", logging.INFO), note)
