import csv
import io
import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cl_geometry.io.tables.delimited import split_cells
from tests.io.tables.cases import columns_of

ROWS = [["Zoë’s", 31.5], ["Al; Bo", 1.234], ["Zoë’s", -0.25]]


@given(
    delimiter=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    titles=st.sampled_from([[], [["Age"]], [["Cohort, of 2024"], [], ["Exported by", "us"]]]),
    header=st.sampled_from([["site", "age"], ["SITE", " Age "]]),
    blank=st.sampled_from([None, [], ["", ""], [" "]]),
    index=st.booleans(),
    padding=st.sampled_from(["", "  "]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_mix_of_habits_reads_as_the_clean_file(
    saved, delimiter, decimal, encoding, end, titles, header, blank, index, padding, quoting
):
    rows = [
        header,
        *([name + padding, padding + str(age).replace(".", decimal)] for name, age in ROWS),
    ]
    rows = [[k or "", *row] for k, row in enumerate(rows)] if index else rows
    rows[2:2] = [] if blank is None else [blank]
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, lineterminator=end, quoting=quoting).writerows(
        titles + rows
    )
    site, age = columns_of(saved(file.getvalue().encode(encoding)), "site", "age")
    assert [*map(list, zip(site.labels(), age.numbers(), strict=True))] == ROWS


@given(st.lists(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1), min_size=1))
def test_any_label_in_utf_8_comes_back_as_it_was(saved, labels):
    file = io.StringIO()
    csv.writer(file).writerows([["row", "the label"], *enumerate(labels)])
    assert columns_of(saved(file.getvalue()), "the label")[0].values.tolist() == labels


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("labels", ["€£€£", "é", "µ±", "Øß", "½×–", "’“”"])
@pytest.mark.parametrize("title", ["", "# coding: latin-1\n"])
def test_a_short_file_is_read_in_its_own_encoding(encoding, labels, title, saved):
    content = (title + "\n".join(["c", *labels])).encode(encoding)
    assert columns_of(saved(content), "c")[0].values.tolist() == [*labels]


@pytest.mark.parametrize(
    ("content", "ages"),
    [
        ("age\n23,5\n4\n", [23.5, 4]),
        ("PAR1,age\n0,23\n", [23]),
        ("Age, in years\nage\n23\n4\n", [23, 4]),
        ('"age" , "x"\n"23" , "a"\n', [23]),
        ("sep=;\nage;x\n1.234,5;a\n1 234;b\n−2;c\n", [1234.5, 1234, -2]),
        ('age,x\n"1,234.5",a\n1.234,b\n', [1234.5, 1.234]),
        ("age;height\n1,234;1,8\n", [1.234]),
        ('"age" "x"\n"1" 30 5\n"2" 40 5\n', [30, 40]),
        ('note,age\n"two\nlines",3\n', [3]),
        ("Age, years;x\n30;1\n", [30]),
    ],
)
def test_numbers_are_read_where_the_file_settles_them(content, ages, saved):
    name = "Age, years" if "Age, years" in content else "age"
    assert columns_of(saved(content), name)[0].numbers().tolist() == ages


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("age;x\n2,5;a\n1.234;b\n", "line 3 has '1.234', but its '.' could mark decimals"),
        ("age;x\n−1,234;a\n", "line 2 has '−1,234', but its ',' could mark decimals"),
        ("id,age\na,23,5\nb,40,1\n", "line 2 has 3 fields, not 2"),
        ("Title\n\nid,age\na,1\nb\n", "line 5 has 1 field, not 2"),
        ("id,age\na,1\nid,age\nb,2\n", "line 3 repeats the header"),
        ('id,age\n"a,1\nb,2\n', "line 2 is malformed"),
        ('id,age\n"a,1\nb,2\n"c,3\n', "line 2 is malformed"),
        ("age,age\n1,2\n", "several columns named 'age'"),
        ('age\n1\n""\n2\n', "line 3 has no age"),
        ("age\n1\n12,34,5\n", "line 3 has '12,34,5'"),
    ],
)
def test_an_ambiguous_file_is_named_with_its_line(content, message, saved):
    with pytest.raises(ValueError, match=message):
        columns_of(saved(content), "age")[0].numbers()


@pytest.mark.parametrize(("encoding", "label"), [("cp1251", "Москва"), ("shift_jis", "東京")])
def test_another_encoding_can_be_named(encoding, label, saved):
    path = saved(f"city\r\n{label}\r\n".encode(encoding))
    assert columns_of(path, "city", encoding=encoding)[0].values.tolist() == [label]
    for wrong, message in ("utf-8", "not text in utf-8"), ("hex", "unknown encoding 'hex'"):
        with pytest.raises(ValueError, match=message):
            columns_of(path, "city", encoding=wrong)


def test_an_unknown_encoding_is_refused_even_where_the_text_is_unicode(saved):
    with pytest.raises(ValueError, match="unknown encoding 'cp125'"):
        columns_of(saved("city\nМосква\n".encode()), "city", encoding="cp125")


def test_stray_cells_under_an_empty_name_block_nothing(saved, caplog):
    caplog.set_level(logging.INFO)
    assert columns_of(saved("id,age,,,\na,1,,,\nb,2,,3.9,\n"), "age")[0].numbers().tolist() == [
        1,
        2,
    ]
    assert "unnamed, with cells in line 3" in caplog.text
    with pytest.raises(ValueError, match="line 2 has 5 fields"):  # a decimal comma, unquoted
        columns_of(saved("id,age,,\na,23,5,,\n"), "age")


def test_what_is_skipped_is_noted(saved, caplog):
    caplog.set_level(logging.INFO)
    columns_of(saved('Cohort\nMay\nid,age\n"a\nb",1\n'), "age")
    assert caplog.messages == [
        "a quoted cell runs from line 4 to line 5",
        "skipped lines 1, 2, above the table",
    ]
    caplog.clear()
    columns_of(saved("site\nZoë\n\nAl\n".encode("cp1252")), "site")
    assert caplog.messages == [
        "the text is not UTF-8, so it is read as Windows-1252; encoding= names another encoding",
        "skipped the blank line 3; in one column, a blank may be a missing value",
    ]


def test_a_last_row_of_totals_is_a_question(saved):
    with pytest.raises(ValueError, match=r"line 3 starts with 'Total'.*delete that row"):
        columns_of(saved("id,age\na,1\nTotal,1\n"), "age")
    for rows in "Total,1\na,1\n", "total,1\ntotal,1\n":
        assert len(columns_of(saved(f"kind,age\n{rows}"), "age")[0]) == 2


def test_many_cells_of_several_lines_get_one_note(saved, caplog):
    caplog.set_level(logging.INFO)
    columns_of(saved("note,age\n" + '"a\nb",1\n' * 9), "age")
    assert caplog.messages == [
        "a quoted cell runs from line 2 to line 3; so do those from 4, 6, 8, 10, 12 and 3 more"
    ]


CELLS = st.sampled_from(
    ["a", "b", "1", " é ", "2.5", "", '","', '" \n "', '"q,r"', '"s""t"', ' "u"', '"v\nw"', "y"]
)


@given(
    st.lists(st.lists(CELLS, max_size=4), max_size=6),
    st.sampled_from(["\n", "\r\n", "\r", ",\n", "\n\n", "\r\n\r\n", "\n\r"]),
    st.sampled_from(["", "\n\n", "a", "a,b,c\n"]),
)
def test_rows_of_any_length_are_split_as_the_csv_module_splits_them(rows, end, last):
    content = "".join(",".join(row) + end for row in [["x", "y"], *rows]) + last
    reader = csv.reader(io.StringIO(content, newline=None), skipinitialspace=True)
    expected, line = [], 1
    for row in reader:
        expected += [(line, tuple(map(str.strip, row)))] * any(map(str.strip, row))
        line = reader.line_num + 1
    grid = split_cells(
        bytearray(f"{io.StringIO(content, newline=None).read()}\n", "utf-8"), ",", []
    )
    assert [*zip(grid.places.numbers, map(grid.row, range(len(grid))), strict=True)] == expected


def test_a_file_of_several_blocks_keeps_its_lines(saved):
    lines = [f'{row},"c,{row % 7}\n{"x" * 50}",{row / 4}' for row in range(40_000)]
    lines[30_000] += "\n"
    lines[39_000] += " kg"
    content = "Title\n\nid,y,mass\n" + "\n".join(lines)
    ids, classes, mass = columns_of(saved(content), "id,y,mass")
    assert np.array_equal(ids.labels(), np.arange(40_000))
    assert classes.values.tolist() == [f"c,{row % 7}\n{'x' * 50}" for row in range(40_000)]
    with pytest.raises(ValueError, match=r"line 78005 has '9750\.0 kg'"):
        mass.numbers()


@pytest.mark.parametrize(
    ("cell", "message"),
    [('"b', "line 3 is malformed"), ("b" * 2**22, "line 3 .* past the limit")],
    ids=["unclosed", "long"],
)
def test_no_row_is_lost_to_a_cell_that_does_not_end(cell, message, saved):
    with pytest.raises(ValueError, match=message):
        columns_of(saved(f"id,age\na,1\n{cell},2\n" + "c,3\n" * 2**20), "age")


@pytest.mark.parametrize("width", [126, 127, 128, 256])
def test_a_row_may_be_wider_than_a_byte_counts(width, saved):
    """R leaves the row names out of the header, so the reader adds 1 to that row's width."""
    rows = [[f"r{row}", *map(str, range(width))] for row in range(3)]
    text = "\n".join(map("\t".join, [[f"c{k}" for k in range(width)], *rows]))
    assert columns_of(saved(text), f"c{width - 1}")[0].numbers().tolist() == [width - 1] * 3


def test_a_long_column_of_short_cells_takes_a_byte_for_each_row_and_keeps_its_lines(saved):
    (column,) = columns_of(saved("y\n" + "1\n2\n\n" * 200_000 + "x\n"), "y")
    assert column.coded[1].nbytes == len(column) == 400_001
    with pytest.raises(ValueError, match="line 600002 has 'x'"):
        column.numbers()
