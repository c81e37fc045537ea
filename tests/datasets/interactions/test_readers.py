import gzip

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cl_geometry.base import limits
from cl_geometry.datasets import load_interactions, split_interactions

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
        CLEAN.replace("user,item,rating", "user_id:token,item_id:token,rating:float"),
        CLEAN.replace("\n", ",,\n").replace("2,,", "2,,checked"),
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
    ],
)
def test_a_malformed_table_is_named(source, message):
    with pytest.raises((ValueError, TypeError), match=message):
        load_interactions(source)


@pytest.mark.parametrize(
    ("role", "cells", "message"),
    [
        ("rating", "4 stars;1", "line 2 has '4 stars'"),
        ("rating", "1,234;1", "line 2 has '1,234'"),
        ("time", "1;01/02/2024", "line 2 has '01/02/2024', but its day and month could be swapped"),
        ("time", "1;31/02/2024", "line 2 .* must be a date"),
        ("time", "1;", "line 2 has no time"),
    ],
)
def test_a_bad_rating_or_time_is_an_error_only_once_it_is_used(role, cells, message, read):
    data = read(content := f"user;item;rating;time\n1;2;{cells}\n")
    assert len(data) == 1
    with pytest.raises(ValueError, match=rf"needs {role}s, but in .*log\.csv, {message}"):
        split_interactions(data.filtered(min_rating=0), "time")
    with pytest.raises(ValueError, match=message):
        read(content, **{role: role})


def test_a_pair_with_no_rating_is_kept_and_meets_no_least_rating(read):
    in_memory = load_interactions({"user": [1, 1], "item": [2, 3], "rating": [None, 4]})
    for data in in_memory, read("user,item,rating\n1,2,\n1,3,4\n"):
        assert (len(data), events(data.filtered(min_rating=0))) == (2, [(1, 3, 4)])


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (("8/13/2024", "9/1/2024 17:05"), {}),
        (("8/13/24 12:00 AM", "9/1/24 5:05:00 PM"), {}),
        (("13.08.2024", "01.09.2024 17:05:00"), {}),
        (("13/08/2024", "1/9/2024 17:05"), {"day_first": True}),
        (("2024/8/13", "2024/09/01 17:05"), {}),
        (("13-Aug-24", "Sep 1, 2024 17:05"), {}),
    ],
)
def test_dates_are_read_in_the_order_that_they_show(cells, options, read):
    data = read("user\titem\tdate\n1\t1\t{}\n1\t2\t{}\n".format(*cells), **options)
    expected = np.array(["2024-08-13", "2024-09-01T17:05"], "M8[s]").astype(int)
    assert data.times.tolist() == expected.tolist()


def test_the_order_of_day_and_month_can_be_given(read):
    content = "user,item,date\n1,1,01/02/1970\n"
    days = [read(content, day_first=first).times[0] / 86_400 for first in (False, True)]
    assert days == [1, 31]


@pytest.mark.parametrize(("name", "no", "yes"), [("label", 0, 1), ("is_click", False, True)])
def test_a_row_whose_label_is_zero_is_no_pair(name, no, yes, read, caplog):
    frame = pd.DataFrame({"user": [1, 1, 2], "item": [7, 8, 7], name: [yes, no, yes]})
    for load in lambda **k: read(frame.to_csv(), **k), lambda **k: load_interactions(frame, **k):
        caplog.clear()
        assert events(load()) == [(1, 7), (2, 7)]
        assert f"left out 1 row whose {name} is" in caplog.text
        assert load(rating=name).filtered(min_rating=-1).ratings.tolist() == [1, 0, 1]
    assert len(read("user,item,label\n1,7,0\n1,8,2\n")) == 2


@pytest.mark.parametrize("no", [0, -1])
def test_a_rating_that_means_no_is_no_pair_unless_a_least_rating_asks_for_it(no, read):
    frame = pd.DataFrame({"user": [1, 1, 2, 3], "item": [7, 8, 7, 9], "rating": [1, no, 5, no]})
    for data in read(frame.to_csv()), load_interactions(frame), load_interactions(frame.to_numpy()):
        assert events(data) == events(data.filtered()) == [(1, 7, 1), (2, 7, 5)]
        assert data.user_ids.tolist() == [1, 2]
        assert len(data.filtered(min_rating=no)) == 4
    assert events(read(frame.assign(score=0.5).to_csv())) == [(1, 7, 1), (2, 7, 5)]
    for other, cause in [
        (frame.assign(rating=[1, no, "good", 1]), "must be a finite number"),
        (frame.rename(columns={"rating": "stars"}).assign(score=1), "rating column is ambiguous"),
    ]:
        with pytest.raises(ValueError, match=cause):
            read(other.to_csv())


def test_the_only_column_that_is_left_is_the_item(read):
    assert events(read(",user_id,venue,rating\n0,1,7,5\n1,2,8,4\n")) == [(1, 7, 5), (2, 8, 4)]
    with pytest.raises(ValueError, match="the item column is not found"):
        read("user_id,venue,city,rating\n1,7,3,5\n")


def test_each_guess_about_a_column_is_noted(read, caplog):
    caplog.set_level("INFO")
    read("B0,A0,5.0\nB1,A0,5.0\n")
    read("userId,movieId,date,time\n1,2,3,4\n")
    read("0 1 2\n1 2\n")
    assert caplog.messages == [
        "found no header, and took column 0 as the user, column 1 as the item, column 2 as the "
        "rating; to change that, give user=, item=, rating=",
        "took none of 'date', 'time' as the time; time= chooses one",
        "took 'movieId' as the item; to change that, give item=",
        'took each line as a user and then their items; if it is one pair, give layout="table"',
    ]


def test_rows_are_selected_by_their_values(read):
    frame = pd.DataFrame({"user": 1, "item": [7, 8, 9], "split": [*"aab"], "fold": [1.0, 2, 2]})
    for where, items in (
        ({"split": "a"}, [7, 8]),
        ({"split": ["a", "b"], "fold": 2}, [8, 9]),
        (["split != b", "fold=1,2"], [7, 8]),
    ):
        for data in read(frame.to_csv(), where=where), load_interactions(frame, where=where):
            assert data.item_ids.tolist() == items
    for where, message in ("split=c", "never 'c'; it has 'a', 'b'"), ("split", "split=train"):
        with pytest.raises(ValueError, match=message):
            load_interactions(frame, where=where)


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


def test_ids_that_are_spelled_nearly_alike_stay_apart_with_a_warning(read, caplog):
    assert read("user,item\nann,1\nAnn,2\n").user_ids.tolist() == ["Ann", "ann"]
    assert "user has 'ann' in line 2 and 'Ann' in line 3" in caplog.text
    assert len(read("user,item\n1,tea\n1,tea.\n").item_ids) == 2
    assert "item has 'tea' in line 2 and 'tea.' in line 3" in caplog.text


def test_a_spreadsheets_error_is_no_id(read):
    with pytest.raises(ValueError, match=r"line 3 has no item \(it is '#REF!'\)"):
        read("user,item\nann,1\nbo,#REF!\n")
