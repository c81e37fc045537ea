import argparse
import bz2
import collections
import datetime
import decimal
import lzma
import pickle
import uuid
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import safetensors.torch
import scipy.io
import torch
from pyarrow import feather, ipc, parquet

from cl_geometry.base import limits
from tests.io.tables.cases import FILES, PEOPLE, Z, columns_of, packed, written

DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.int8]
VIEWS = [lambda t: t, lambda t: t.T, lambda t: t[1:, ::2], lambda t: t[:1].expand(5, 3)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("view", VIEWS)
def test_a_tensor_is_read_as_torch_reads_it(dtype, view, saved):
    tensor = view((torch.tensor(Z) * -1.37).to(dtype))
    for content in (
        written(lambda file: torch.save(tensor, file)),
        safetensors.torch.save({"z": tensor.contiguous()}),
    ):
        assert np.array_equal(columns_of(saved(content))[0].values, tensor.double().numpy())


def test_a_checkpoint_gives_its_tensors_by_their_dotted_keys(saved):
    layer = torch.nn.Linear(3, 4)
    state = {"model": layer.state_dict(), "raw": [layer.weight], 7: collections.OrderedDict(a=None)}
    path = saved(written(lambda file: torch.save(state, file)))
    for column in columns_of(path, "model.weight", "raw.0"):
        assert np.array_equal(column.values, layer.weight.detach())


class Trap:
    """Unpickling it would create a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


TRAPS = {
    "pickle": lambda trap, file: pickle.dump(trap, file),
    "pandas": lambda trap, file: pd.to_pickle(trap, file),
    "npy": lambda trap, file: np.save(file, np.array([trap])),
    "npz": lambda trap, file: np.savez(file, z=np.array([trap])),
    "pt": lambda trap, file: torch.save({"z": torch.ones(3, 2), "extra": trap}, file),
    "old pt": lambda trap, file: torch.save(trap, file, _use_new_zipfile_serialization=False),
}


@pytest.mark.parametrize("kind", TRAPS)
def test_nothing_in_a_file_is_unpickled(kind, saved, tmp_path):
    path = saved(written(lambda file: TRAPS[kind](Trap(tmp_path / "ran"), file)))
    with pytest.raises(
        ValueError, match=r"never loaded|only unpickling could|only arrays are read"
    ):
        columns_of(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "value", [torch.nn.Linear(2, 2), torch.eye(3).to_sparse(), torch.ones(2, 2) * 1j, {"a": 1}]
)
def test_a_pytorch_file_with_no_plain_tensor_is_refused(value, saved):
    with pytest.raises(ValueError, match=r"are read|is not read|holds no array"):
        columns_of(saved(written(lambda file: torch.save(value, file))))


def test_what_else_a_pytorch_file_holds_blocks_nothing_and_is_not_run(saved, tmp_path):
    state = {
        "z": torch.tensor(Z),
        "labels": np.array([3, 1, 2, 1]),
        "names": np.array(list(PEOPLE.site)),
        "objects": np.array(list(PEOPLE.id), object),
        "scalars": list(np.arange(4)),
        "options": argparse.Namespace(path=tmp_path, seen={1, 2}, queue=collections.deque([1])),
        "model": torch.nn.Linear(2, 2),
        (1, 2): collections.defaultdict(list, a=[datetime.date.max]),
        "trap": Trap(tmp_path / "ran"),
    }
    path = saved(written(lambda file: torch.save(state, file)))
    for name in "z", "labels", "names", "objects", "scalars":
        assert np.array_equal(columns_of(path, name)[0].values, state[name])
    assert not (tmp_path / "ran").exists()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return written(book.save)


def test_the_sheet_with_the_column_is_read_unless_another_is_named(saved, caplog):
    caplog.set_level("INFO")
    first = [["Cohort"], [], [None, "id", "Age"], [None, "007", 31.5], [None, 8, "40,5", "checked"]]
    path = saved(workbook(About=[["See next"]], First=first, Second=[["age"], [1]]))
    ids, ages = columns_of(path, "id,age")
    assert (ids.labels().tolist(), ages.numbers().tolist()) == (["007", "8"], [31.5, 40.5])
    assert ages.places.numbers.tolist() == [4, 5]
    assert "read the sheet 'First' of 'About', 'First', 'Second'" in caplog.text
    assert columns_of(path, "age", sheet="second")[0].numbers().tolist() == [1]
    with pytest.raises(ValueError, match="no sheet 'Third'; its sheets are 'About'"):
        columns_of(path, "age", sheet="Third")


def test_a_merged_cell_labels_each_of_its_rows(saved, caplog):
    caplog.set_level("INFO")
    book = openpyxl.Workbook()
    for row in ["Trees"], ["id", "kind"], [1, "ash"], [2], [3], [4, "elm"], [5], [6]:
        book.active.append(row)
    for cells in "A1:B1", "B3:B5", "B6:B7":
        book.active.merge_cells(cells)
    (kind,) = columns_of(saved(written(book.save)), "kind")
    assert kind.values.tolist() == ["ash", "ash", "ash", "elm", "elm", ""]
    assert "all of its rows: 'B3:B5', 'B6:B7'" in caplog.text


def test_a_date_or_a_formula_in_a_sheet_is_no_number(saved):
    for value, message in (datetime.date(2024, 5, 3), "row 3 has '2024-05-03"), ("=1+1", "no age"):
        with pytest.raises(ValueError, match=message):
            columns_of(saved(workbook(S=[["id", "age"], [1, 2], [2, value]])), "age")[0].numbers()


def test_parquet_keeps_its_values_and_shows_its_nulls(saved):
    table = pa.table(
        {
            "big": [2**60 + 1, None],
            "money": [decimal.Decimal("1.50"), decimal.Decimal("2.25")],
            "flag": [True, False],
            "none": [None, None],
            "vector": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
            "ragged": [[1.0, 2.0], [3.0]],
            "record": [{"a": 1}, {"a": 2}],
        }
    )
    path = saved(written(lambda file: parquet.write_table(table, file, row_group_size=1)))
    big, money, flag, none, vector = columns_of(path, "big,money,flag,none,vector")
    assert (big.values[0], big.missing().tolist()) == (str(2**60 + 1), [False, True])
    assert (money.numbers().tolist(), flag.labels().tolist()) == ([1.5, 2.25], ["True", "False"])
    assert none.missing().all()
    assert vector.numbers().tolist() == [[1, 2], [3, 4]]
    for name, message in ("ragged", "but not in row 1"), ("record", "not values or lists"):
        with pytest.raises(ValueError, match=message):
            columns_of(path, name)


def stream(table, file):
    with ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, 1)


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="Arrow has this type from its release 18")
@pytest.mark.parametrize("write", [parquet.write_table, feather.write_feather, stream])
def test_the_column_types_of_arrow_are_read(write, saved):
    ids = [uuid.UUID(int=7), uuid.UUID(int=2**127)]
    table = pa.table(
        {
            "uuid": pa.array([one.bytes for one in ids], pa.uuid()),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(Z[:2]),
            "batched": [[[1.0, 2.0]], [[3.0, 4.0]]],
            "view": pa.array(["é", None], pa.string_view()),
            "tags": [["a", "é"], []],
            "picture": pa.FixedShapeTensorArray.from_numpy_ndarray(Z.reshape(2, 2, 3)),
        }
    )
    path = saved(written(lambda file: write(table, file)))
    assert [c.values.tolist() for c in columns_of(path, *table.column_names[:-1])] == [
        [*map(str, ids)],
        Z[:2].tolist(),
        [[1, 2], [3, 4]],
        ["é", ""],
        ['["a", "é"]', "[]"],
    ]
    with pytest.raises(ValueError, match=r"tensors of shape \(2, 3\)"):
        columns_of(path, "picture")


def test_an_arrow_file_is_refused_by_the_size_that_it_would_unpack_to(saved, monkeypatch):
    monkeypatch.setattr(limits, "ARRAY_BYTES", 2**20)
    table = pa.table({"z": np.zeros(2**18)})
    for compression in "lz4", "zstd":
        content = written(partial(feather.write_feather, table, compression=compression))
        with pytest.raises(ValueError, match="unpacked, it declares 2 MiB"):
            columns_of(saved(content))


def test_json_lines_keep_their_values_whatever_the_other_keys_hold(saved):
    lines = (
        '{"day": "2024-01-31", "n": 1, "big": 18446744073709551615, "z": [1, 2], "odd": 1}\r\n\r\n'
        '{"day": "2024-02-01", "n": 2.5, "big": 1, "z": [3, 4.5], "odd": {"a": 1}, "late": true}'
    )
    for content in lines, packed(lines.encode("utf-16")):
        assert [c.values.tolist() for c in columns_of(saved(content), "day,n,big,z,late")] == [
            ["2024-01-31", "2024-02-01"],
            [1, 2.5],
            [2**64 - 1, 1],
            [[1, 2], [3, 4.5]],
            ["", "True"],
        ]
    name, age = columns_of(saved('{"name": "\\" NaN", "age": NaN, "x": -Infinity}'), "name,age")
    assert (name.values.tolist(), age.missing().tolist()) == (['" NaN'], [True])
    for content, message in (lines, "odd holds records, or"), (lines[:-1], "line 3 is no whole"):
        with pytest.raises(ValueError, match=message):
            columns_of(saved(content), "odd")


def test_other_formats_are_named(saved):
    for content, message in (
        (b"\xd0\xcf\x11\xe0" + bytes(99), "an .xls or password-protected workbook"),
        (written(lambda file: PEOPLE.to_csv(file, compression="zip")), "unpack or convert it"),
        (b"\x89PNG\r\n\x1a\n" + bytes(99), "not text"),
        (b"\x89HDF\r\n\x1a\n" + bytes(99), "an HDF5 file"),
        (written(lambda file: scipy.io.savemat(file, {"z": Z})), "a MATLAB file"),
        (bz2.compress(b"a,b"), "compressed with bzip2"),
        (lzma.compress(b"a,b"), "compressed with xz"),
        (packed(FILES["npy"]), "inside gzip"),
        (PEOPLE.to_json(orient="records"), "one JSON document"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
    ):
        with pytest.raises(ValueError, match=message):
            columns_of(saved(content))


def test_no_byte_of_a_parquet_footer_can_abort_the_process(saved):
    content, causes = written(PEOPLE.to_parquet), set()
    for at in range(4, content.index(b"pandas")):  # what follows is text that pandas keeps
        try:
            columns_of(saved(content[:at] + bytes([content[at] ^ 2]) + content[at + 1 :]))
        except ValueError as error:
            causes.add(str(error))
    assert any("damaged or no Parquet file" in cause for cause in causes)
