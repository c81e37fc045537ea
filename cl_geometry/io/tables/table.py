"""A table gives columns by name or position, in any format. Each is read when asked for."""

import fnmatch
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from cl_geometry.base.wording import counted, listed
from cl_geometry.io.tables.column import Column

_LISTED_NAMES = 30


class Condition(str):
    """A rule for rows, written as ``split=train``, ``split=train,val`` or ``split!=test``."""

    def __init__(self, text: str) -> None:
        column, sign, values = text.partition("=")
        if not (sign and column.strip("! ")):
            raise ValueError(f"a condition is written as in split=train, not {text!r}")
        self.column, self.negated = column.removesuffix("!").strip(), column.endswith("!")
        found = re.findall(r'(?:^|,)\s*(?:"([^"]*)"|([^,]*))', values.removeprefix("="))
        self.values = ["".join(own).strip() for own in found]  # quotes keep a comma in a value


@dataclass(frozen=True)
class ReadOptions:
    """These options hold what the caller knows of a file, and what its user said."""

    is_name: Callable[[str], bool] = lambda cell: False
    """Whether a cell names a column that is wanted. A row with one is the header."""
    least_columns: int = 1
    """The fewest columns that the table can have."""
    guess_header: bool = True
    """Whether a first row of text that never comes again is a header too."""
    is_trec: Callable[[str], bool] = lambda start: False
    """Whether text that starts so has TREC's form: fields between any spaces, and # comments."""
    free_text: bool = False
    """Whether cells between tabs may be prose that was written with no quoting."""
    member: str | None = None
    """The text file to read in a zip archive."""
    sheet: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    """Whether the first row of the table is a header, if the user said so."""
    where: Sequence[Condition] = ()
    """The conditions that a row must meet."""

    def of_other_files(self) -> "ReadOptions":
        """Return the options that hold for every file of a command, and not for one table."""
        return ReadOptions(decimal=self.decimal, encoding=self.encoding)

    def names_a_column(self, cell: str) -> bool:
        return self.is_name(cell) or any(matches([cell], own.column) for own in self.where)


@dataclass(frozen=True, eq=False)
class Table:
    names: tuple[str, ...] | None
    """The names of the columns, or None if there is no header."""
    width: int
    read: Callable[[int], Column]
    of_arrays: bool = False
    """Whether the columns are arrays that share a file, and perhaps not their length."""
    holds_vectors: bool = False
    """Whether a column can have a vector in each row."""
    is_list: bool = False
    """Whether the arrays came in a list, so that their names are only their positions."""
    index: Sequence[int] = ()
    """The column that the file itself says to be the index of a pandas table, if any."""
    header_is_guessed: bool = False
    """Whether it was only from its looks that the first row was taken as a header or as data."""
    first_cells: Callable[[int], Sequence[str]] | None = None
    """A function that gives a column's first cells, if that is quicker than reading it."""
    sparse: Callable[[], Any] | None = None
    """A function that reads the SciPy sparse matrix that the arrays form, if they do."""
    notes: list[str] = field(default_factory=list)
    """What was skipped or assumed so far. Code that goes on to read the columns adds to it."""

    @classmethod
    def of_array(cls, array: NDArray[Any]) -> "Table":
        """Make a column of each field of records, or else one column that may hold vectors."""
        if fields := array.dtype.names:
            return cls(fields, len(fields), lambda k: Column.of_array(fields[k], array[fields[k]]))
        whole = Column.of_array("the array", array)
        return cls(None, 1, lambda _: whole, of_arrays=True, holds_vectors=True)

    def unstacked(self) -> "Table":
        """Split a file that is one matrix into its columns. Any other table stays as it is."""
        if self.names is not None or not self.of_arrays or (whole := self.read(0)).ndim != 2:
            return self

        def read(place: int) -> Column:
            return Column(f"column {place}", whole.values[:, place], whole.places)

        return Table(None, whole.shape[1], read, notes=self.notes)

    def readable(self, place: int) -> Column | None:
        """Read a column that is only being tried, so that it cannot block the rest of the file."""
        try:
            return self.read(place)
        except ValueError:
            return None

    def first_texts(self, place: int) -> Sequence[str]:
        """Return a column's first cells if it holds text, and else nothing."""
        if self.first_cells:
            return self.first_cells(place)
        column = self.readable(place)
        return column.first_texts() if column else ()

    def with_header(self, names: tuple[str, ...]) -> "Table":
        """Drop the first row, which turned out to be a header, and use these names."""
        read = self.read
        return replace(self, names=names, read=lambda k: replace(read(k)[1:], name=title(names, k)))

    def find(self, name: str) -> int:
        """Find the one column with this name, or else at this position from 0."""
        found = matches(self.names or (), name)
        if not found and re.fullmatch(r"[0-9]{1,9}", name) and int(name) < self.width:
            return int(name)
        if len(found) != 1:
            count = "several columns" if found else "no column"
            raise ValueError(f"it has {count} named {name!r}; {self.contents}")
        return found[0]

    def select(self, names: Sequence[str]) -> list[int]:
        """Find columns by names, lists such as ``site,age``, and patterns such as ``emb_*``."""
        places = []
        for name in names:
            for part in [name] if matches(self.names or (), name) else parts(name):
                fitting = [k for k, own in enumerate(self.names or ()) if _fits(own, part)]
                is_pattern = fitting and part not in (self.names or ())
                places += fitting if is_pattern else [self.find(part)]
        if len(set(places)) < len(places):
            raise ValueError(f"a column is given twice in {listed(names)}")
        return places

    @property
    def contents(self) -> str:
        if self.names is None:
            return f"it has no header, and {counted(self.width, 'column')}, numbered from 0"
        kind = "arrays" if self.of_arrays else "columns"
        return f"its {kind} are {listed(self.names, _LISTED_NAMES)}"


def title(names: Sequence[str] | None, place: int) -> str:
    """Return the name by which messages call a column."""
    name = " ".join(names[place].split()) if names else ""
    if name.isdecimal():
        return f"column {name}"
    return name if name and name.isprintable() else f"column {place}"


def matches(names: Sequence[object], wanted: str) -> list[int]:
    """Find the names that equal ``wanted``, or else do so but for case, spaces and punctuation."""
    exact = [place for place, name in enumerate(names) if name == wanted]
    key = "*" not in wanted and plain(wanted)
    return exact or [place for place, name in enumerate(names) if key and plain(name) == key]


def parts(names: str) -> list[str]:
    return [part.strip() for part in names.split(",")]


def name_matcher(names: Sequence[str]) -> Callable[[str], bool]:
    """Make a test for cells that ``select`` would take as names. Positions do not count."""
    given = (part for name in names for part in (name, *parts(name)))
    wanted = [name for name in given if name and not name.isdecimal()]
    return lambda cell: any(matches([cell], name) or _fits(cell, name) for name in wanted)


def _fits(name: str, pattern: str) -> bool:
    return "*" in pattern and fnmatch.fnmatchcase(name.casefold(), pattern.casefold())


def plain(name: object) -> str:
    """Reduce a name to its letters and digits, in lower case. RecBole's types are dropped."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", str(name)).casefold()
