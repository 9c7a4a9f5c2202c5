"""Delimited text, as people and programs save it."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relae_jax import errors
from relae_jax.data.loading import load_data
from relae_jax.data.tables.cells import parse_number


def as_csv(frame, **keywords):
    return frame.to_csv(**{"index": False, **keywords})


def grouped(frame, thousands, decimal):
    marks = str.maketrans({",": thousands, ".": decimal})
    spelt = {
        name: frame[name].map("{:,}".format).str.translate(marks) for name in ("height", "income", "visits")
    }
    return frame.assign(**spelt)


def with_line(text, number, line):
    lines = text.split("\n")
    return "\n".join([*lines[:number], line, *lines[number:]])


SAVED = {
    "clean": as_csv,
    "semicolons": lambda f: as_csv(f, sep=";"),
    "tabs": lambda f: as_csv(f, sep="\t"),
    "bars": lambda f: as_csv(f, sep="|"),
    "spaces": lambda f: as_csv(f, sep=" "),
    "decimal commas": lambda f: as_csv(f, sep=";", decimal=","),
    "decimal commas and tabs": lambda f: as_csv(f, sep="\t", decimal=","),
    "decimal commas in quotes": lambda f: as_csv(f, decimal=","),
    "thousands commas": lambda f: as_csv(grouped(f, ",", ".")),
    "thousands points": lambda f: as_csv(grouped(f, ".", ","), sep=";"),
    "thousands spaces": lambda f: as_csv(grouped(f, "\u00a0", ","), sep=";"),
    "thousands apostrophes": lambda f: as_csv(grouped(f, "'", "."), sep=";"),
    "byte-order mark": lambda f: as_csv(f).encode("utf-8-sig"),
    "utf-16": lambda f: as_csv(f, sep="\t").encode("utf-16"),
    "windows-1252": lambda f: as_csv(f).encode("cp1252"),
    "separate accents": lambda f: as_csv(f).replace("ü", "u\u0308", 1),
    "crlf": lambda f: as_csv(f, lineterminator="\r\n"),
    "cr": lambda f: as_csv(f, lineterminator="\r"),
    "quoted": lambda f: as_csv(f, quoting=csv.QUOTE_ALL),
    "padded": lambda f: as_csv(f).replace(",", " ,  "),
    "trailing delimiter": lambda f: as_csv(f).replace("\n", ",\n"),
    "trailing delimiter on rows only": lambda f: as_csv(f).replace("\n", ",\n").replace(",\n", "\n", 1),
    "title": lambda f: "Survey of 2024, first wave\n\n" + as_csv(f),
    "padded title": lambda f: "Survey;;;;;\n;;;;;\n" + as_csv(f, sep=";", decimal=","),
    "title above spaces": lambda f: "Survey of the first wave in the year 2024\n" + as_csv(f, sep=" "),
    "export details": lambda f: "# Exported: 2024-02-24\nRows:,12\nsep=,\n" + as_csv(f),
    "group names": lambda f: "Who,,Measures,,,\n" + as_csv(f),
    "units": lambda f: with_line(as_csv(f), 1, ",,m,EUR,-,"),
    "blank rows": lambda f: with_line(with_line(as_csv(f), 4, ",,,,,"), 1, "  ") + "\n\n",
    "totals": lambda f: as_csv(f) + "Total,,18.2,500000,9000,\n",
    "note beneath": lambda f: as_csv(f) + "\nSource: the survey office\n",
    "pandas index": lambda f: as_csv(f.set_axis(f.index[::-1] * 7), index=True),
    "R row names": lambda f: as_csv(f, index=True, index_label=False, sep=" ", quoting=csv.QUOTE_NONNUMERIC),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_data(way, people, people_x, write):
    data = load_data(write(SAVED[way](people)))
    np.testing.assert_allclose(data.x, people_x, rtol=1e-14)
    assert data.x.dtype == np.float64
    assert [column.name for column in data.columns] == ["city", "height", "income", "visits"]
    assert data.columns[0].categories == ("Köln", "New York", "Zürich")
    assert data.y.tolist() == people.label.tolist()
    assert data.ids["id"].tolist() == people.id.tolist()


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    seed=st.integers(0, 1000),
    shape=st.tuples(st.integers(2, 40), st.integers(2, 12)),
    dialect=st.sampled_from(
        [(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), (" ", "."), (" ", ",")]
    ),
    header=st.booleans(),
    title=st.booleans(),
)
def test_numbers_survive_any_dialect(tmp_path_factory, seed, shape, dialect, header, title):
    x = np.random.default_rng(seed).normal(0, 50, shape).round(2)
    text = as_csv(pd.DataFrame(x).add_prefix("c"), sep=dialect[0], decimal=dialect[1], header=header)
    path = tmp_path_factory.mktemp("dialect") / "x.txt"
    path.write_text("Results\n" * title + text)
    np.testing.assert_allclose(load_data(path).x, x, rtol=1e-14)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("0,1,2\n0.5,0.1,0.9\n0.3,0.7,0.2\n", ["0", "1", "2"], 2),
        ("country,2019,2020\nChad,5,4\nChad,3,9\n", ["country", "2019", "2020"], 2),
        ("# a b\n1.5 2.5\n3.5 0.5\n", ["a", "b"], 2),
        ("a,a,b\n5,2,3\n4,5,6\n", ["a", "a.1", "b"], 2),
        ("left,,right,\nx,y,x,y\n5,2,3,4\n4,5,6,1\n", ["left x", "left y", "right x", "right y"], 2),
        ("colour,size\nred,big\nred,small\n", ["colour", "size"], 2),
        ("red,big\nred,small\nred,big\n", None, 3),
        ("0,1,2\n51,35,14\n49,30,17\n", ["0", "1", "2"], 2),
        ("1,2,3\n5.1,3.5,1.4\n4.9,3.0,1.7\n", ["1", "2", "3"], 2),
        ("x,,,\ny,1,2,3\nx,3,4,4\ny,1,2,3\n", None, 4),
        ("1,2,3\n4,5,6\n", None, 2),
        ("0,1,2\n1,0,2\n", None, 2),
        ("?,?,3.5\n4,5,6\n4,1,2\n", None, 3),
        ("5.5,,,,\n1,4,3,2,5\n1,4,3,2,5\n", None, 3),
        ("1.5\n2.5\n0.5\n", None, 3),
    ],
)
def test_header(text, names, rows, write):
    data = load_data(write(text), label="none")
    assert len(data) == rows
    assert ("no header" in data.notes[0]) == (names is None)
    assert names is None or [column.name for column in data.columns] == names


def test_wavelengths_are_names_but_sorted_rows_are_data(write):
    x = np.random.default_rng(0).random((5, 10)).round(4)
    assert len(load_data(write(as_csv(pd.DataFrame(x, columns=np.arange(400, 450, 5)))))) == 5
    assert len(load_data(write(as_csv(pd.DataFrame(np.sort(x)), header=False)))) == 5


def test_flags_override_what_is_found(write):
    path = write("made by hand\n10:20\n1.500:7\n2.250:-9\n3.750:7\n".encode("utf-16-be"))
    options = {"encoding": "utf-16-be", "delimiter": ":", "decimal": ",", "missing": "-9"}
    data = load_data(path, skip_rows=1, header_rows=1, skip_footer=1, **options)
    np.testing.assert_array_equal(data.x, [[1500, 7], [2250, np.nan]])
    assert [column.name for column in data.columns] == ["10", "20"]


def test_notes_name_each_assumption_with_its_flag(people, write):
    people.loc[3, "height"] = np.nan
    notes = load_data(write("Survey\n" + as_csv(people, sep=";", decimal=","))).notes
    assert len(notes) <= 8
    said = "\n".join(notes)
    for words in ("';' (--delimiter)", "comma (--decimal)", "1 header row", "(--skip-rows)"):
        assert words in said
    for words in (
        "(--ids): id",
        "(--categorical): city",
        "1 missing cell",
        "label: label",
        "no (6), yes (6)",
    ):
        assert words in said


def test_gzip_and_capital_endings(people, people_x, write):
    data = load_data(write(gzip.compress(as_csv(people).encode()), "DATA.CSV.GZ"), label="LABEL")
    np.testing.assert_allclose(data.x, people_x)


def test_what_shows_only_late_in_a_file(write):
    rows = "5;7;x\n6;1;y\n5;1;y\n" * 30_000
    data = load_data(write(f"a;b;c\n{rows}2,5;1;é\n".encode("cp1252")))
    assert data.x[-1].tolist() == [2.5, 1] and data.y[-1] == "é"


def test_a_stray_word_late_in_a_long_file(write, refused):
    refused(lambda: load_data(write("a,b\n" + "5,7\n" * 300_000 + "5,oops\n")), "row 300002", "'oops'")


def test_a_last_row_called_average_is_a_footer_only_if_it_holds_the_means(write):
    rows = "size,a,b\nsmall,1,10\nlarge,3,20\n"
    assert len(load_data(write(rows + "average,2,15\n"))) == 2
    assert len(load_data(write(rows + "average,2.5,12\n"))) == 3


def test_a_numeric_missing_marker_matches_by_value_in_a_column_read_as_text(write):
    text = "0.5|-999.0|red\n0.7|2.5|blue\n0.1|3.5|red\nchecked|on|Monday\n"
    data = load_data(write(text), header_rows=0, skip_footer=1, missing="-999")
    np.testing.assert_array_equal(data.x[:, 1], [np.nan, 2.5, 3.5])


def test_a_row_of_missing_cells_is_a_row(write):
    np.testing.assert_array_equal(load_data(write("5 2\nNaN NaN\n\n3 4\n")).x, [[5, 2], [np.nan] * 2, [3, 4]])


def test_none_is_a_category_among_words_and_missing_among_numbers(write):
    data = load_data(write("pet,age\nNone,3\ncat,None\ncat,-\ncat,5\n"))
    assert data.columns[0].categories == ("None", "cat")
    np.testing.assert_array_equal(data.x[:, 1], [3, np.nan, np.nan, 5])


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,234.5", 1234.5),
        ("−3", -3),
        ("(2.5)", -2.5),
        ("$1,200", 1200),
        ("12%", 0.12),
        ("1,2", None),
        ("e5", None),
    ],
)
def test_numbers_as_people_write_them(cell, value):
    assert parse_number(cell, ".") == value


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a,b\n1,2\n\n3,oops\n5,6\n", ["row 4", "'b'", "'oops'", "--missing"]),
        ("a,b,c\n1,oops,x\n3,4,y\n5,6,x\n", ["row 2", "'oops'"]),
        ("1.5,oops,3\n3.5,4,5\n5.5,6,7\n", ["row 1", "'oops'"]),
        ("a,b\n1,2\n3,inf\n", ["row 3", "infinite"]),
        ("a,b,c\n1,2,3\n4,5,6\n7,8,9\n7,8", ["row 5", "2 cells"]),
        ("a,b\n1,2\n4,5,6\n7,8\n7,8\n", ["row 3", "3 cells"]),
        ("a,b\n" + "1,2\n" * 200 + "4,5,6\n", ["row 202", "3 cells"]),
        ("a,b\n1,5,2,5\n3,5,4,5\n1,5,2,5\n", ["header", "2 cells", "4"]),
        ("a;b\n1.234;5\n2.345;6\n", ["'1.234'", "ambiguous", "--decimal"]),
        ("a\tb\n1.234\t5\n987\t6\n", ["'1.234'", "ambiguous"]),
        ('a,b\n"1,234",5\n"2,345",6\n', ["'1,234'", "ambiguous"]),
        ("a;b\n1,5;2\n2,5;3\n3.25;4\n", ["row 4", "'3.25'", "decimal mark"]),
        ("a,b\n" + "1,2\n" * 200 + '3,"4\n5,6\n', ["row 202", '"4']),
        ("a,b,c\n", ["no rows"]),
        ("", ["empty"]),
        ("\n\n", ["no rows"]),
        (bytes(range(256)) * 4, ["text"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_bad_files_are_refused_with_the_cause(content, words, write, refused):
    refused(lambda: load_data(write(content)), *words)


def test_missing_truncated_and_pickled_files(tmp_path, write, refused):
    refused(lambda: load_data(tmp_path / "absent.csv"), "absent.csv", "does not exist")
    refused(
        lambda: load_data(write(gzip.compress(b"1,2\n" * 999)[:-12], "x.csv.gz")), "x.csv.gz", "truncated"
    )
    refused(lambda: load_data(write(b"\x80\x04K\x01.", "x.pkl")), ".pkl files are not read")
    refused(lambda: load_data(write("1,2\n"), delimeter=","), "did you mean 'delimiter'")


def test_limits(monkeypatch, write, refused):
    monkeypatch.setitem(errors.LIMITS, "categories in a column", 2)
    refused(lambda: load_data(write("c,n\n" + "a,1\nb,2\nd,3\n" * 3)), "3 categories", "--drop")
    monkeypatch.setitem(errors.LIMITS, "rows", 2)
    refused(lambda: load_data(write("5,2\n" * 3)), "3 rows")
    monkeypatch.setitem(errors.LIMITS, "columns", 2)
    refused(lambda: load_data(write("5,2,3\n")), "3 columns")
