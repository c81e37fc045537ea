"""Small files that declare huge contents, read by a process that has too little memory for them."""

import io
import json
import os
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from pyarrow import parquet

from tests.io.tables.cases import FILES

pytestmark = [
    pytest.mark.slow,  # the cap takes a new process for each file
    pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's"),
]

GEOMETRY = Path(__file__).parents[1] / "core/storage/format_1_with_ids/geometry.npz"
SPARE_BYTES = 2**28  # half of the smallest limit
CAPPED = f"""
import re, resource, sys
import openpyxl, pyarrow.parquet, safetensors, scipy.sparse
import cl_geometry.cli.analysis
from cl_geometry.cli.main import main
used = 1024 * int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1])
resource.setrlimit(resource.RLIMIT_AS, (used + {SPARE_BYTES},) * 2)
sys.exit(main(sys.argv[1:]))
"""


def npy_header(shape, descr="<f8"):
    file = io.BytesIO()
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def replaced(content, path, name, change):
    source = zipfile.ZipFile(io.BytesIO(content))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for own in source.namelist():
            archive.writestr(
                own, change(source.read(own)) if own.endswith(name) else source.read(own)
            )


def resized(content, path, name, size):
    """With the directory's record of one member's size forged."""
    at = content.rindex(b"PK\1\2", 0, content.rindex(name.encode()))
    path.write_bytes(content[: at + 24] + struct.pack("<I", size) + content[at + 28 :])


def hollow(path, start, size):
    path.write_bytes(start)
    os.truncate(path, size)


def gzip_bomb(path):
    packer = zlib.compressobj(1, wbits=31)
    member = packer.compress(b"1,2\n" * 2**22) + packer.flush()
    path.write_bytes(member * 40)


def parquet_bomb(path):
    table = pa.table({"z": pa.nulls(2**24, pa.int8())})
    with parquet.ParquetWriter(path, table.schema) as writer:
        for _ in range(33):
            writer.write_table(table, 2**24)


def safetensors_bomb(path):
    size = 2**33
    header = json.dumps({"z": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    hollow(path, struct.pack("<Q", len(header)) + header, 8 + len(header) + size)


def far_row(sheet):
    return sheet.replace(b'<row r="5"', b'<row r="999999999999"')


BOMBS = {
    "text": lambda path: hollow(path, b"id,y\n" * 9, 2**30),
    "gzip": gzip_bomb,
    "npy": lambda path: path.write_bytes(npy_header((10**6, 10**6))),
    "npy, whole": lambda path: hollow(path, npy_header((2**20, 2**10)), 2**33 + 128),
    "npy, of no columns": lambda path: path.write_bytes(npy_header((10**12, 0))),
    "npy, of long text": lambda path: path.write_bytes(npy_header((100,), "<U100000000")),
    "npz": lambda path: replaced(FILES["npz"], path, "z.npy", lambda _: npy_header((10**10, 3))),
    "xlsx": lambda path: resized(FILES["xlsx"], path, "xl/worksheets/sheet1.xml", 2**31),
    "xlsx, of one far row": lambda path: replaced(FILES["xlsx"], path, "sheet1.xml", far_row),
    "parquet": parquet_bomb,
    "safetensors": safetensors_bomb,
    "pt": lambda path: torch.save(torch.ones(1, 1).expand(10**6, 10**6), path),
}


def run_capped(*line):
    command = [sys.executable, "-c", CAPPED, *map(str, line)]
    settings = os.environ | {"OMP_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    return subprocess.run(command, capture_output=True, text=True, env=settings)


def assert_refused(done):
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert "past the limit of" in done.stderr


@pytest.mark.parametrize("kind", BOMBS)
def test_a_declared_size_past_the_limit_is_refused_before_it_is_read(kind, tmp_path):
    BOMBS[kind](path := tmp_path / "bomb")
    assert_refused(run_capped("compare", path, GEOMETRY))
    path.unlink()


def test_a_sparse_matrix_and_a_geometry_are_refused_too(tmp_path):
    np.savez(tmp_path / "w.npz", format="coo", shape=(10**11,) * 2, data=[1], row=[0], col=[1])
    assert_refused(run_capped("realize", tmp_path / "w.npz"))
    forged = tmp_path / "g.npz"
    replaced(GEOMETRY.read_bytes(), forged, "centres.npy", lambda _: npy_header((10**10, 3)))
    assert_refused(run_capped("compare", tmp_path / "w.npz", forged))


def test_a_geometry_with_a_huge_index_is_refused_without_counting_up_to_it(tmp_path):
    with np.load(GEOMETRY) as arrays:
        np.savez(tmp_path / "g.npz", **{**arrays, "class_index": [0, 0, 1, 10**10]})
    done = run_capped("compare", tmp_path / "g.npz", tmp_path / "g.npz")
    assert "its labels do not match its samples" in done.stderr


@pytest.mark.parametrize(("kind", "name"), [("pt", "data/0"), ("xlsx", "xl/workbook.xml")])
def test_a_member_that_understates_its_size_is_not_unpacked_past_it(kind, name, tmp_path):
    replaced(FILES[kind], path := tmp_path / "bomb", name, lambda _: bytes(2 * SPARE_BYTES))
    resized(path.read_bytes(), path, name, 96)
    assert "Bad CRC" in run_capped("compare", path, GEOMETRY).stderr


def test_a_sound_file_is_read_under_the_same_cap(tmp_path):
    (tmp_path / "z.npy").write_bytes(FILES["npy"])
    done = run_capped("compare", tmp_path / "z.npy", GEOMETRY)
    assert (done.returncode, done.stdout[:5]) == (0, "z.npy"), done.stderr
