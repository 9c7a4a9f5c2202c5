"""Labels, IDs, groups, time and test files."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest

from relae_jax.data.dataset import Dataset
from relae_jax.data.loading import load_data
from relae_jax.data.options import DataOptions


def names(data):
    return [column.name for column in data.columns]


@pytest.mark.parametrize("label", ["kind", "KIND", 1, "1", -2, "-2", "1:2"])
def test_label_by_name_or_position(label, write):
    data = load_data(write("a,kind,b\n0.5,3,7\n1.5,4,8\n2.5,3,9\n"), label=label)
    assert (data.y.tolist(), data.task, names(data)) == ([3, 4, 3], "classification", ["a", "b"])


def test_a_label_that_is_not_there(write, refused):
    path = write("a,kind\n0.5,3\n1.5,4\n")
    refused(lambda: load_data(path, label="knid"), "did you mean 'kind'")
    refused(lambda: load_data(path, label=2), "0 to 1")
    refused(lambda: load_data(path, label="1:5"), "0 to 1")
    refused(lambda: load_data(path, label=":"), "no columns left")
    refused(lambda: load_data(write("0.5,3\n1.5,4\n"), label="kind"), "no column names")


@pytest.mark.parametrize(
    ("header", "row", "label"),
    [
        ("a,Target,b", "1.5,0,2", True),
        ("a,b,species", "1.5,2,cat", True),
        ("a,colour,size", "1.5,red,big", False),
    ],
)
def test_a_plain_label_is_taken_unless_switched_off(header, row, label, write):
    path = write(f"{header}\n{row}\n{row}\n")
    data = load_data(path)
    assert (data.y is not None, data.x.shape[1]) == (label, 3 - label)
    assert label == any("assumed; --label" in note for note in data.notes)
    plain = load_data(path, label="none")
    assert (plain.y, plain.task, plain.x.shape[1]) == (None, None, 3)


def test_two_plain_labels_are_ambiguous(write, refused):
    refused(lambda: load_data(write("a,class,target\n1.5,0,1\n2.5,1,0\n")), "class, target", "--label")


def test_one_hot_labels(write, refused):
    data = load_data(write("a,cat,dog\n0.5,0,1\n1.5,1,0\n2.5,0,0\n"), label="1:")
    assert (data.y[:2].tolist(), data.labelled.tolist()) == (["dog", "cat"], [True, True, False])
    refused(lambda: load_data(write("a,cat,dog\n0.5,0,1\n1.5,1,1\n"), label="1:"), "row 3", "one-hot")


def test_numeric_targets():
    frame = pd.DataFrame({"a": np.linspace(0, 1, 60), "price": np.arange(60) * 37, "grade": [1, 2, 3] * 20})
    assert load_data(frame, "a").task == load_data(frame, "price").task == "regression"
    assert load_data(frame, "grade").task == "classification"
    assert load_data(frame, "grade", task="regression").y.dtype == np.float64
    assert load_data(frame, "price", task="classification").task == "classification"
    both = load_data(frame, "price,grade")
    assert (both.task, both.y.shape, names(both)) == ("regression", (60, 2), ["a"])


def test_a_stray_word_among_numeric_labels(write, refused):
    path = write("a,y\n0.5,1\n1.5,2\n2.5,unsure\n3.5,1\n")
    refused(lambda: load_data(path, "y"), "row 4", "'unsure'")
    assert load_data(path, "y", task="classification").y.tolist() == ["1", "2", "unsure", "1"]


def test_rows_without_a_label_are_kept_and_counted(write):
    data = load_data(write("id,g,a,label\np,u,0.5,x\nq,u,1.5,?\nr,v,2.5,y\n"), group="g")
    assert (data.x.tolist(), data.y[data.labelled].tolist()) == ([[0.5], [1.5], [2.5]], ["x", "y"])
    assert (data.ids["id"].tolist(), data.groups.tolist()) == (list("pqr"), list("uuv"))
    assert any("1 row with no label" in note for note in data.notes)
    assert load_data(data, group="id").labelled.tolist() == [True, False, True]


def test_a_class_has_one_spelling(write):
    path = write("a,label\n0.5,Cat\n1.5,cat\n2.5,dog\n3.5,cat\n")
    data = load_data(path, test=write("a,label\n0.5,DOG\n", "t.csv"))
    assert (data.y.tolist(), data.test.y.tolist()) == (["cat", "cat", "dog", "cat"], ["dog"])
    assert len(set(load_data(path, categorical="label").y)) == 3


@pytest.mark.parametrize("save", ["to_csv", "to_parquet", "to_excel"])
def test_na_is_a_class_among_codes_and_missing_among_words(save, tmp_path):
    path = tmp_path / f"x.{save[3:].replace('excel', 'xlsx')}"
    frame = pd.DataFrame({"a": [0.5, 1.5] * 3, "from": ["EU", "NA"] * 3, "label": ["NA", "EU", "APAC"] * 2})
    getattr(frame.assign(pet=["cat", "NA", "dog"] * 2), save)(path, index=False)
    data = load_data(path)
    assert (data.y.tolist(), data.columns[1].categories) == (frame.label.tolist(), ("EU", "NA"))
    assert load_data(path, "pet").labelled.tolist() == [True, False, True] * 2
    assert load_data(path, missing="NA").labelled.tolist() == [False, True, True] * 2


@pytest.mark.parametrize(
    "text",
    [
        "head and neck\nlung\nhead and neck\n",
        "site\nhead and neck\nlung\nhead and neck\n",
        "id,site\nr,head and neck\nq,lung\np,head and neck\n",
        "id,site\nq,lung\nr,head and neck\np,head and neck\n",
    ],
)
def test_labels_from_a_second_file(text, write):
    data = load_data(write("id,a\np,0.5\nq,1.5\nr,2.5\n"), labels=write(text, "labels.txt"))
    assert data.y.tolist() == ["head and neck", "lung", "head and neck"]


def test_a_second_file_must_fit(write, refused):
    path = write("id,a\np,0.5\nq,1.5\nr,2.5\n")
    refused(lambda: load_data(path, labels=write("1\n0\n", "y.txt")), "y.txt has 2 rows", "has 3")
    refused(lambda: load_data(path, labels=write("id,y\np,1\nq,0\nz,1\n", "y.csv")), "IDs", "differ")
    several = write("u,v\n5,4\n7,4\n5,3\n", "y.csv")
    refused(lambda: load_data(path, labels=several), "u, v", "--label")
    assert load_data(path, "v", several).y.tolist() == [4, 4, 3]


def test_labels_from_elsewhere_do_not_stay_among_the_inputs():
    y = np.arange(30) % 3
    frame = pd.DataFrame({"a": np.linspace(0, 1, 30), "code": y, "kind": np.array(["x", "y", "z"])[y]})
    assert names(load_data(frame, labels=y)) == ["a"]
    assert names(load_data(frame[["a", "kind"]], labels=frame.kind)) == ["a"]


def test_ids_are_found_and_can_be_chosen(write):
    frame = pd.DataFrame({"n": np.random.default_rng(0).permutation(40), "PatientID": 5, "acid": 0.5})
    frame = frame.assign(name=[f"p{i}" for i in range(40)], seen="2024-01-31", **{"mass index": 20})
    path = write(frame.to_csv(index=False))
    assert list(load_data(path).ids) == ["n", "PatientID", "name", "seen"]
    assert names(load_data(path, ids="name", drop=["seen", -1])) == ["n", "PatientID", "acid"]
    assert load_data(path, ids=(), label="none").x.shape == (40, 6)


def test_ids_stay_as_written(write):
    assert load_data(write("sample,a\n007,0.5\n012,1.5\n")).ids["sample"].tolist() == ["007", "012"]
    assert load_data(write("id,a\nNA,0.5\n1.50,1.5\nx,2\n")).ids["id"].tolist() == ["NA", "1.50", "x"]


def test_numbers_as_categories(write):
    data = load_data(write("a,zip\n0.5,02134\n1.5,10001\n2.5,\n"), categorical="zip")
    assert data.columns[1].categories == ("02134", "10001")
    np.testing.assert_array_equal(data.x[:, 1], [0, 1, np.nan])


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-02-01", "2024-01-31"),
        ("01/02/2024", "31/01/2024"),
        ("2/1/2024", "1/31/2024"),
        ("01.02.2024 10:30", "31.01.2024 10:30"),
        ("1 Feb 2024", "31 Jan 2024"),
        ("86401", "1"),
    ],
)
def test_time(dates, write):
    data = load_data(write("when,a\n{},0.5\n{},1.5\n".format(*dates)), time="when")
    assert (data.time[0] - data.time[1], names(data)) == (86_400, ["a"])


def test_bad_time_and_groups(write, refused):
    path = write("when,g,a\n01/02/2024,x,0.5\n02/01/2024,,1.5\n")
    refused(lambda: load_data(path, time="when"), "'01/02/2024'", "ambiguous", "--date-format")
    assert np.diff(load_data(path, time="when", date_format="%m/%d/%Y").time) > 0
    refused(lambda: load_data(path, group="g"), "row 3", "--group")


def test_a_test_file_is_read_with_the_training_columns(people, people_x, write):
    test = people.iloc[:2, ::-1].assign(city=["Köln", "Oslo"])
    data = load_data(
        write(people.to_csv(index=False)), test=write(test.to_csv(index=False, sep=";"), "t.csv")
    )
    np.testing.assert_allclose(data.test.x, np.column_stack([[0, -1], people_x[:2, 1:]]))
    assert (data.test.y.tolist(), data.test.columns) == (["yes", "no"], data.columns)
    assert data.columns[0].categories == ("Köln", "New York", "Zürich")


def test_test_labels(write, refused):
    path, bare = write("0.5,7,a\n1.5,8,1\n2.5,9,b\n3.5,9,b\n"), write("4.5,1\n5.5,2\n", "bare.csv")
    assert load_data(path, test=write("4.5,1,1\n", "t.csv")).test.y.tolist() == ["1"]
    assert load_data(path, test=bare, test_labels=["b", "a"]).test.y.tolist() == ["b", "a"]
    refused(lambda: load_data(path, -1, test=bare), "--test-labels")
    refused(lambda: load_data(path, test=bare, test_labels=["b"]), "1 row", "has 2")
    refused(lambda: load_data(path, test=bare, test_labels=["b.", "a."]), "unlike")
    refused(lambda: load_data(path, test_labels=["b"]), "--test")


def test_a_dataset_passes_through_or_takes_options():
    x = np.random.default_rng(0).random((4, 3))
    data = Dataset(x, np.array([0.0, 1, 0, 1]), "regression", ids={"site": np.array(list("uuvv"))})
    assert load_data(data) is data
    grouped = load_data(data, group="site")
    assert (grouped.groups.tolist(), grouped.task, grouped.x is x) == (list("uuvv"), "regression", True)
    assert load_data(data, "none").y is None


def test_options_survive_json_and_another_working_directory(tmp_path, monkeypatch, write):
    path, _ = write("0.5,7,1\n1.5,8,1\n"), write("3\n4\n", "y.txt")
    monkeypatch.chdir(tmp_path)
    options = DataOptions(labels="y.txt", drop=(2,)).anchored()
    stored = json.loads(json.dumps(dataclasses.asdict(options)))
    monkeypatch.chdir(tmp_path.parent)
    assert DataOptions(**stored) == options
    assert load_data(path, **stored).y.tolist() == [3, 4]
