"""Labels that hide among the inputs, rows that belong together, and real columns that look like IDs."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from relae_jax.data.dataset import Dataset
from relae_jax.data.folds import make_folds
from relae_jax.data.loading import load_data
from relae_jax.data.repeats import describe_repeats, first_copies

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(300, 3)).round(4), columns=list("abc"))
Y = RANDOM.integers(0, 3, 300)


def names(data):
    return [column.name for column in data.columns]


def assert_kept_together(data, unit):
    for folds in (None, 4):
        for fold in make_folds(data, folds=folds, validation=0.2, seed=0, scaling="none"):
            parts = [set(unit[rows]) for rows in fold.indices().values()]
            assert sum(map(len, parts)) == len(set(unit))


@pytest.mark.parametrize("copy", [np.array(["u", "w", "v"])[Y], 7 - 2.5 * Y, np.where(X.a > 1, np.nan, Y)])
def test_a_renaming_of_the_label_is_left_out(copy):
    nearly = np.r_[(Y[0] + 1) % 3, Y[1:]]
    data = load_data(X.assign(copy=copy, nearly=nearly, target=Y))
    assert names(data) == [*"abc", "nearly"] and "left out as a copy of the label: copy" in data.notes


def test_copies_of_a_target_and_copies_in_arrays():
    assert names(load_data(X.assign(price=np.exp(X.a)), "price")) == ["b", "c"]
    for x in (np.c_[X, Y], np.c_[X, np.eye(3)[Y]], scipy.sparse.csr_array(np.c_[X, Y])):
        assert load_data(x, labels=Y).x.shape == (300, 3)


@pytest.mark.parametrize("name", ["Outcome", "y", "DIAGNOSIS", "class_label"])
def test_a_likely_name_is_the_label(name):
    assert load_data(X.assign(**{name: Y}).iloc[:, ::-1]).y.tolist() == Y.tolist()


def test_a_possible_label_stops_the_reader(write, refused):
    for source in (X.assign(grade=Y), X.assign(y=X.a**2), np.c_[X, Y], np.c_[Y, X]):
        refused(lambda source=source: load_data(source), "--label none")
        assert load_data(source, "none").x.shape == (300, 4)
    refused(lambda: load_data(X.assign(outcome=Y, city=["u", "v"] * 150)), "outcome, city")
    assert load_data(X.set_axis(list("xyz"), axis=1)).y is None
    assert load_data(RANDOM.integers(1, 6, (300, 8))).y is None  # answers on a scale


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array, lambda x: x.reshape(-1, 1, 3)])
def test_copies_of_a_row_stay_on_one_side(layout):
    unit = RANDOM.integers(0, 100, 300)
    assert_kept_together(Dataset(layout(X.to_numpy()[unit]), Y[unit], "classification"), unit)


def test_copies_join_groups_and_a_given_test_split_stays():
    x = np.r_[X[:150], X[:150]]
    assert_kept_together(Dataset(x, groups=np.arange(300) // 3), np.arange(300) % 150 // 3)
    data = Dataset(x, test=Dataset(X[140:].to_numpy()))
    assert [note.rpartition(": ")[2] for note in describe_repeats(data)] == ["150", "10"]
    assert len(make_folds(data, folds=None, validation=0, seed=0, scaling="none")[0].held_out) == 160


@pytest.mark.parametrize("shape", [(300, 3), (300, 6), (3000, 12), (300, 1)])
def test_rows_that_repeat_by_chance_are_split_freely(shape):
    assert first_copies(Dataset(RANDOM.integers(0, 2, shape))) is None


@pytest.mark.parametrize("name", ["subject_id", "Patient", "participantID", "mouse_id"])
@pytest.mark.parametrize("form", [int, "P{}".format])
def test_a_subjects_rows_stay_on_one_side(name, form):
    unit = np.arange(300) // 10
    frame = X.assign(id=range(300), visit_id=np.arange(300) % 10, **{name: list(map(form, unit))}, label=Y)
    data = load_data(frame)
    assert names(data) == list("abc") and load_data(frame, drop=[name, "visit_id"]).groups is None
    assert_kept_together(data, unit)


def test_dates_and_an_id_of_the_class_are_not_subjects():
    frame = X.assign(day=[f"2024-01-{1 + i % 28:02}" for i in range(300)], kind_id=np.arange(300) % 6)
    assert load_data(frame.assign(label=frame.kind_id)).groups is None


def test_unlabelled_rows_are_shared_out_like_a_class():
    data = load_data(X.assign(label=np.where(np.arange(300) < 40, Y % 2, np.nan)))
    for fold in make_folds(data, folds=4, validation=0, seed=0, scaling="none"):
        assert (len(fold.train), fold.held_out.labelled.sum()) == (225, 10)


@pytest.mark.parametrize(
    "column",
    [
        {"NO": RANDOM.permutation(3000)[:300]},
        {"index": RANDOM.integers(0, 9, 300)},
        {"price": np.sort(RANDOM.permutation(90_000)[:300])},
        {"country": [f"Land of {chr(65 + i % 20)}{'aeo'[i % 3]}" for i in range(300)]},
    ],
    ids=lambda column: min(column),
)
def test_real_columns_are_not_ids(column, write):
    path = write(pd.DataFrame(column).join(X).to_csv(index=False))
    assert names(load_data(path)) == [*column, *"abc"]


@pytest.mark.parametrize(
    "cells",
    [
        [f"{70 + i / 10} kg" for i in range(300)],
        [f"{i % 15}mg" for i in range(300)],
        ["<0.5", "<0.5", "0.7"] * 100,
        ["<0.5", "0.8", "0.7"] * 100,
        ["none found"] * 200 + list(map(str, range(100))),
    ],
    ids=lambda cells: cells[0],
)
def test_unclear_columns_are_named(cells, write, refused):
    path = write(pd.DataFrame({"dose": cells}).join(X).to_csv(index=False))
    refused(lambda: load_data(path), "dose", "--drop")
    assert load_data(path, categorical="dose").x.shape == (300, 4)
