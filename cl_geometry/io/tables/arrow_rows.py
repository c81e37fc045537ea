"""Parse the long, regular part of a text file with Arrow, which is far faster than ``csv``."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cl_geometry.base.arrays import Indices, Labels
from cl_geometry.io.tables.column import Mask

_SAMPLED = 1_000


@dataclass(frozen=True, eq=False)
class ArrowRows:
    """These rows have one width. Each is on a line of its own, and has a first cell."""

    columns: list[Any]
    lines: Indices
    """The line on which each row stands, counted from 0."""

    @classmethod
    def parse(cls, text: str, delimiter: str) -> "ArrowRows | None":
        """Return None for irregular rows, and for quotes that ``csv`` could read otherwise."""
        from pyarrow import ArrowInvalid, BufferReader, csv

        if '"' in text and (' "' in text or text.count('"') % 2):
            return None
        content, most = text.encode(), text.count(delimiter, 0, text.find("\n", _SAMPLED)) + 1
        try:
            table = csv.read_csv(
                BufferReader(content),
                csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
                csv.ParseOptions(delimiter=delimiter),
                csv.ConvertOptions(column_types={f"f{k}": "string" for k in range(most)}),
            )
        except ArrowInvalid:
            return None
        rows = cls(table.columns, _filled_lines(content))
        is_text = rows.width <= most  # otherwise Arrow guessed the types of the further columns
        is_regular = is_text and len(rows) == table.num_rows and not rows.has(0, "").any()
        return rows if is_regular else None

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def width(self) -> int:
        return len(self.columns)

    def row(self, index: int) -> list[str]:
        return [column[int(index)].as_py() for column in self.columns]

    def column(self, place: int) -> Labels:
        if place >= self.width:
            return np.full(len(self), "", object)
        cells = self.columns[place]
        if len(cells[:_SAMPLED].unique()) == _SAMPLED:
            return _stripped(cells)
        coded = cells.combine_chunks().dictionary_encode()  # each label becomes one string
        return _stripped(coded.dictionary).take(np.asarray(np.from_dlpack(coded.indices), np.intp))

    def has(self, place: int, text: str) -> Mask:
        from pyarrow import compute

        if place >= self.width:
            return np.full(len(self), not text)
        cells = compute.utf8_trim_whitespace(self.columns[place])
        # This avoids equal(), as making an Arrow scalar of the text would import pandas.
        starts = np.from_dlpack(compute.starts_with(cells, text).cast("uint8").combine_chunks())
        lengths = np.from_dlpack(compute.utf8_length(cells).combine_chunks())
        return np.asarray((starts == 1) & (lengths == len(text)))


def _filled_lines(content: bytes) -> Indices:
    codes = np.frombuffer(content, np.uint8)
    starts = np.append(0, np.flatnonzero(codes[:-1] == ord("\n")) + 1)
    return np.flatnonzero((codes[starts] != ord("\n")) & (codes[starts] != ord("\r")))


def _stripped(cells: Any) -> Labels:
    return np.fromiter(map(str.strip, cells.to_pylist()), object, len(cells))
