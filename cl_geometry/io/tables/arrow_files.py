"""Read Arrow's own files, which Feather and Hugging Face's datasets write, and JSON Lines."""

import itertools
import json
import re
from typing import IO, Any

from cl_geometry.base import limits
from cl_geometry.io.refusal import Refusal, parsing, require_bytes
from cl_geometry.io.tables.arrow_columns import table_of
from cl_geometry.io.tables.arrow_sizes import unpacked_bytes
from cl_geometry.io.tables.grid import HEAD_ROWS
from cl_geometry.io.tables.lists import RECORD_ID
from cl_geometry.io.tables.table import Table

ARROW_STARTS = (b"ARROW1\0\0", b"\xff\xff\xff\xff")
JSON_LINES_START = re.compile(rb'\s*\{\s*"[^\n]*"\s*:[^\n]*\n')
_ARROW, _JSON_LINES = "Arrow file", "JSON Lines file"
_TEXT_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\\n]++|\\.)*+"?)|NaN|-?Infinity')
_OF_ANOTHER_TYPE = re.compile(r"changed from|Failed to convert")


def read_arrow(file: IO[bytes], size: int) -> Table:
    from pyarrow import ipc

    require_bytes(size, limits.ARRAY_BYTES)
    content = file.read(size)
    with parsing(_ARROW):
        require_bytes(unpacked_bytes(content), limits.ARRAY_BYTES, "unpacked, it")
        opener = ipc.open_file if content.startswith(ARROW_STARTS[0]) else ipc.open_stream
        table = opener(content).read_all()
        names = table.column_names

    def load(name: str) -> Any:
        require_bytes(8 * table.num_rows, limits.ARRAY_BYTES, "each of its columns")
        return table.column(name)

    return table_of(names, table.num_rows, load, _ARROW, table.schema)


def read_json_lines(content: bytes) -> Table:
    """The keys of the first lines are the columns.

    Each is parsed alone, and as a given type. Otherwise one key of mixed types would block the
    whole file, and Arrow would turn text that looks like a date into a time.
    """
    import pyarrow as pa
    from pyarrow.json import ParseOptions, ReadOptions, read_json

    if b"NaN" in content or b"Infinity" in content:  # Python writes them, but they are no JSON
        content = _TEXT_OR_NOT_FINITE.sub(lambda found: found[1] or b"null", content)
    values = [pa.string(), pa.int64(), pa.uint64(), pa.float64(), pa.bool_()]
    records = [pa.struct({RECORD_ID: kind}) for kind in values[:2]]
    lists = [pa.list_(kind) for kind in (*values, pa.list_(pa.float64()), *records)]
    lines = itertools.islice(re.finditer(rb"\S[^\n]*", content), HEAD_ROWS)
    names = [*dict.fromkeys(key for line in lines for key in _keys(line))]

    def load(name: str) -> Any:
        for kind in values + lists:
            only = ParseOptions(pa.schema({name: kind}), unexpected_field_behavior="ignore")
            try:
                found = read_json(pa.BufferReader(content), ReadOptions(False, len(content)), only)
            except pa.ArrowInvalid as error:
                if not _OF_ANOTHER_TYPE.search(str(error)):
                    raise
            else:
                return found.column(0)
        raise Refusal(f'{name} holds records, or values of several types such as 1 and "1"')

    return table_of(names, len(names), load, _JSON_LINES)


def _keys(line: re.Match[bytes]) -> Any:
    try:
        return json.loads(line[0]).keys()
    except (ValueError, AttributeError, RecursionError) as error:
        number = line.string.count(b"\n", 0, line.start()) + 1
        raise Refusal(f"line {number} is no whole JSON object, as each line must be") from error
