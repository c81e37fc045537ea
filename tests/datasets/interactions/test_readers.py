import gzip

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cl_geometry.base import limits
from cl_geometry.datasets import load_interactions

CLEAN = "user,item,rating,time\nZoë,500,4.5,3\nZoë,7,2,1\nAl,500,1,2\n"
EVENTS = [("Al", 500, 1, 2), ("Zoë", 7, 2, 1), ("Zoë", 500, 4.5, 3)]


def events(data):
    columns = data.user_ids[data.pairs[:, 0]], data.item_ids[data.pairs[:, 1]]
    columns += tuple(column for column in (data.ratings, data.times) if column is not None)
    return list(zip(*(column.tolist() for column in columns), strict=True))


@pytest.fixture
def read(tmp_path):
    def load(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_interactions(tmp_path / name, **options)

    return load


def test_raw_ids_make_two_users_and_two_items():
    data = load_interactions([(10, 500), (10, 7), (42, 500)])
    assert (data.user_ids.tolist(), data.item_ids.tolist()) == ([10, 42], [7, 500])
    assert events(data) == [(10, 7), (10, 500), (42, 500)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", "::"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("Al", '"Al"'),
        CLEAN.replace("user,item", "User ID,movieId"),
        CLEAN.split("\n", 1)[1],
        "Ratings of May\n\n" + CLEAN,
        ",time,item,user,rating\n0,3,500,Zoë,4.5\n1,1,7,Zoë,2\n2,2,500,Al,1\n",
    ],
)
def test_files_as_people_save_them_read_as_the_clean_one(content, read):
    assert events(read(content)) == EVENTS


def test_a_packed_file_is_read(read):
    assert events(read(gzip.compress(CLEAN.encode()), "log.csv.gz")) == EVENTS


def test_tables_in_memory_read_as_the_file():
    frame = pd.DataFrame(EVENTS, columns=["user_id", "item_id", "rating", "timestamp"])
    for source in frame, frame.to_dict("list"), EVENTS, frame.astype({"user_id": "category"}):
        assert events(load_interactions(source)) == EVENTS
    for source in np.array([[3, 2**60 + 1]]), torch.tensor([[3, 2**60 + 1]]):
        assert events(load_interactions(source)) == [(3, 2**60 + 1)]


def test_columns_are_chosen_by_name_or_position(read):
    assert events(read("what,who\na,b\n", user="Who", item=0)) == [("b", "a")]


def test_workbooks_parquet_and_arrays_read_as_the_text(tmp_path):
    frame = pd.DataFrame(EVENTS, columns=["user", "item", "rating", "time"])
    frame.to_excel(tmp_path / "log.xlsx", sheet_name="May")
    frame.assign(time=pd.to_datetime(frame.time, unit="s")).to_parquet(tmp_path / "log.parquet")
    np.save(tmp_path / "log.npy", [[10, 500], [10, 7]])
    assert events(load_interactions(tmp_path / "log.xlsx", sheet="may")) == EVENTS
    assert events(load_interactions(tmp_path / "log.parquet")) == EVENTS
    assert events(load_interactions(tmp_path / "log.npy")) == [(10, 7), (10, 500)]


def test_a_value_that_is_also_a_name_is_no_header(read):
    assert events(read("1,hat\n2,book\n3,pen\n")) == [(1, "hat"), (2, "book"), (3, "pen")]


def test_the_decimal_mark_can_be_given(read):
    assert read("user;item;plays\n1;2;1,234\n", decimal=".").ratings.tolist() == [1234]


def test_ids_are_never_retyped(read):
    assert read("user,item\n007,1e3\n7,1000\n").user_ids.tolist() == ["007", "7"]


def test_dates_order_the_pairs(read):
    data = read("user,item,date\n1,1,1970-01-02\n1,2,1970-01-01T01:00:00+01:00\n")
    frame = pd.DataFrame({"user": 1, "item": [1, 2], "date": pd.to_datetime([86_400, 0], unit="s")})
    assert data.times.tolist() == load_interactions(frame).times.tolist() == [86_400, 0]


def test_a_repeated_pair_keeps_its_first_time_and_its_last_rating():
    data = load_interactions([(1, 1, 5, 30), (1, 1, 2, 10), (1, 2, 3, 0), (1, 1, 4, 20)])
    assert (events(data), data.duplicates) == ([(1, 1, 5, 10), (1, 2, 3, 0)], 2)


def test_a_folder_of_adjacency_lists_keeps_its_test_set(tmp_path):
    (tmp_path / "train.txt").write_text("0 5 6 7\n1 5 \n2\n")
    (tmp_path / "test.txt").write_text("0 8 5\n1\n")
    data = load_interactions(tmp_path)
    assert events(data) == [(0, 5), (0, 6), (0, 7), (0, 8), (1, 5)]
    assert data.in_test.tolist() == [False, False, False, True, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("user,item\n", "no rows"),
        ("user,item\n1,2\n\n3\n", "line 4 has 1 field,"),
        ("user,item\n1,2\n3,4,5\n", "line 3 has 3 fields"),
        ("user,item\n1,2\nn/a,4\n", "line 3 has no user"),
        ("user,item,rating\n1,2,4 stars\n", "line 2 has '4 stars'"),
        ("user;item;plays\n1;2;1,234\n", "line 2 has '1,234'"),
        ("user,item,date\n1,2,01/02/2024\n", "line 2 .* must be a date"),
        ('user,item\n1,"2\n', "malformed"),
        ("a,b\n1,2\n", "give user="),
        ("user,item,movie\n1,2,3\n", "item column is ambiguous"),
        ("0 1 2\n1 x\n", "line 2 has 'x'"),
        (bytes(99), "not text"),
    ],
)
def test_a_malformed_file_is_named_with_its_line(content, message, read):
    with pytest.raises(ValueError, match=f"log.csv: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([(1, 2), (3,)], "rows of equal length"),
        ([(1, 2), (None, 2)], "user column"),
        ([(1, 2), ("a", 2)], "user column"),
        ({"user": [1, 2], "item": [1]}, "one length"),
        ({"user": [], "item": [], "time": []}, "empty"),
        ({"user": [1], "item": [1], "rating": [np.nan]}, "rating column"),
    ],
)
def test_a_malformed_table_is_named(source, message):
    with pytest.raises((ValueError, TypeError), match=message):
        load_interactions(source)


def test_a_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_BYTES", 1_000)
    with pytest.raises(ValueError, match="past the limit"):
        read(gzip.compress(b"1,2\n" * 251), "log.gz")


@given(st.integers(0, len(CLEAN)), st.integers(0, 30), st.binary(max_size=4))
def test_a_mangled_file_gives_pairs_or_a_clear_error(tmp_path_factory, at, cut, inserted):
    path = tmp_path_factory.getbasetemp() / "mangled.csv"
    path.write_bytes(CLEAN.encode()[:at] + inserted + CLEAN.encode()[at + cut :])
    try:
        outcome = repr(load_interactions(path))
    except ValueError as error:
        outcome = str(error)
    assert "mangled.csv: " in outcome
