"""What an Arrow file unpacks to is known before it is unpacked, whatever the file does."""

import io
import struct

import numpy as np
import pyarrow as pa
import pytest

from cl_geometry.base import limits
from cl_geometry.io.tables.arrow_files import read_arrow
from cl_geometry.io.tables.arrow_sizes import unpacked_bytes

ROWS = 2**17
TABLE = pa.table(
    {"z": np.zeros(ROWS), "kind": pa.array(["a", "b"] * (ROWS // 2)).dictionary_encode()}
)
WRITERS = pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream])


def written(writer, compression):
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with writer(file := io.BytesIO(), TABLE.schema, options=options) as out:
        out.write_table(TABLE, max_chunksize=ROWS // 2)
    return file.getvalue()


@WRITERS
@pytest.mark.parametrize("compression", [None, "zstd", "lz4"])
def test_the_size_is_that_of_the_table(writer, compression):
    assert unpacked_bytes(written(writer, compression)) == pytest.approx(TABLE.nbytes, abs=256)


@WRITERS
@pytest.mark.parametrize("start", [b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"])
@pytest.mark.parametrize("size", [limits.ARRAY_BYTES, 2**60])
def test_a_size_is_found_however_large_and_whatever_frame_follows(writer, start, size):
    sound = struct.pack("<q", 4 * ROWS) + b"\x28\xb5\x2f\xfd"
    content = written(writer, "zstd").replace(sound, struct.pack("<q", size) + start, 1)
    with pytest.raises(ValueError, match="past the limit of 4 GiB"):
        read_arrow(io.BytesIO(content), len(content))
