import dataclasses

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedKFold

from relae_jax.data.dataset import Column, Dataset
from relae_jax.data.folds import make_folds, rare_classes, restore_fold
from relae_jax.data.origin import fingerprint
from relae_jax.data.preprocessing import SCALINGS
from relae_jax.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


def table(n=100, **fields):
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=n), rng.lognormal(0, 3, n), rng.integers(0, 2, n)]
    columns = (Column("a"), Column("b"), Column("c", ("p", "q", "r")))
    y = rng.permutation(np.resize(["z", "z", "z", "a", "m"], n))
    return dataclasses.replace(Dataset(x, y, "classification", columns), **fields)


def split(dataset, folds=None, validation=0.0, seed=0, scaling="auto", **more):
    return make_folds(dataset, folds=folds, validation=validation, seed=seed, scaling=scaling, **more)


def parts(fold):
    return fold.train.indices, fold.validation.indices, fold.held_out.indices


def test_folds_are_scikit_learns():
    data = table()
    expected = StratifiedKFold(5, shuffle=True, random_state=3).split(data.x, data.y)
    for fold, (train, held_out) in zip(split(data, 5, seed=3), expected, strict=True):
        np.testing.assert_array_equal(fold.train.indices, train)
        np.testing.assert_array_equal(fold.held_out.indices, held_out)


def test_a_stratified_fifth_is_held_out_and_the_seed_chooses_it():
    (fold,), (again,), (other,) = (split(table(), validation=0.25, seed=seed) for seed in (0, 0, 1))
    for rows in (fold.held_out, fold.validation):
        assert np.unique(rows.y, return_counts=True)[1].tolist() == [4, 4, 12]
    assert set(fold.held_out.indices) == set(again.held_out.indices) != set(other.held_out.indices)


def test_own_test_split_and_all_rows():
    data = table(test=table(7))
    for (fold,) in (split(data), split(data, 5, all_rows=True)):
        assert fold.held_out.dataset is data.test and (len(fold.train), len(fold.held_out)) == (100, 7)
    assert all(fold.held_out.dataset is data for fold in split(data, 2))
    (fold,) = split(table(), all_rows=True)
    np.testing.assert_array_equal(fold.train.indices, np.arange(100))
    assert fold.held_out.features().shape == (0, 4) == fold.validation.features().shape


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("folds", [None, 3])
def test_rows_set_aside_change_no_fitted_array(scaling, folds):
    data = table()
    before = split(data, folds, 0.2, scaling=scaling)[0]
    data.x[before.held_out.indices] = [1e12, np.nan, 2]
    data.x[before.validation.indices] = [np.nan, -1e9, 2]
    after = split(data, folds, 0.2, scaling=scaling)[0]
    np.testing.assert_equal(after.preprocessor._asdict(), before.preprocessor._asdict())
    data.x[before.train.indices[0], 0] = 50
    assert split(data, folds, 0.2, scaling=scaling)[0].preprocessor.fill[0] != before.preprocessor.fill[0]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    labels=st.lists(st.integers(0, 6), min_size=5, max_size=40),
    task=st.sampled_from([None, "classification", "regression"]),
    folds=st.sampled_from([None, 2, 5]),
    validation=st.sampled_from([0, 0.01, 0.5, 0.99]),
)
def test_any_labels_give_a_partition(labels, task, folds, validation):
    n = len(labels)
    made = split(table(n, y=np.array(labels) if task else None, task=task), folds, validation)
    for fold in made:
        assert sorted(np.concatenate(parts(fold))) == list(range(n))
        assert len(fold.train) and len(fold.held_out) and bool(len(fold.validation)) == bool(validation)
    if folds:
        assert sorted(np.concatenate([fold.held_out.indices for fold in made])) == list(range(n))


def test_a_class_of_one_row_stays_in_training_and_is_named():
    data = table(y=np.array(["common"] * 96 + ["few"] * 3 + ["one"]))
    assert rare_classes(data, 5) == ["few", "one"] and rare_classes(data, None) == ["one"]
    assert all({"few", "one"} <= set(split(data, validation=0.5, seed=s)[0].train.y) for s in range(10))


@pytest.mark.parametrize("folds", [None, 5])
def test_groups_stay_whole_and_classes_even(folds):
    groups = np.random.default_rng(0).permutation(np.arange(100) // 4)
    data = table(groups=groups.astype(str), y=groups < 5)
    for fold in split(data, folds, 0.25):
        assert sum(len(set(groups[rows])) for rows in parts(fold)) == 25
        assert (len(fold.held_out), fold.held_out.y.sum(), fold.validation.y.sum()) == (20, 4, 4)


@pytest.mark.parametrize("folds", [None, 4])
@pytest.mark.parametrize(
    "time", [np.arange(100.0)[::-1] // 3, np.r_[np.arange(30), np.full(60, 30), np.arange(31, 41)]]
)
def test_time_runs_forward_and_ties_stay_together(folds, time):
    for fold in split(table(time=time), folds, 0.2):
        train, validation, held_out = (time[rows] for rows in parts(fold))
        assert train.max() < validation.min() and validation.max() < held_out.min()


def test_a_group_that_spans_the_cut_in_time_leaves_training():
    (fold,) = split(table(time=np.arange(100), groups=np.arange(100) // 7))
    assert (fold.train.indices.max(), fold.held_out.indices.min()) == (76, 80)


@pytest.mark.parametrize(
    ("data", "request_", "message"),
    [
        (table(3), {"folds": 5}, "5 rows"),
        (table(1), {}, "2 rows"),
        (table(groups=np.arange(100) % 3), {"folds": 5}, "5 groups"),
        (table(time=np.zeros(100)), {}, "distinct times"),
        (table(time=np.r_[np.arange(99), np.nan]), {}, "no time"),
        (table(time=np.arange(100), groups=np.arange(100) % 2), {}, "not both"),
    ],
)
def test_impossible_requests(data, request_, message):
    with pytest.raises(InputError, match=message):
        split(data, **request_)


@pytest.mark.parametrize("test", [None, table(7)])
def test_a_fold_is_rebuilt_from_its_indices(test):
    data = table(test=test)
    (fold,) = split(data, validation=0.2)
    rebuilt = restore_fold(data, fold.seed, fold.index, fold.indices(), fold.preprocessor)
    for name in ("train", "validation", "held_out"):
        np.testing.assert_array_equal(getattr(rebuilt, name).features(), getattr(fold, name).features())


def test_rows_read_sparse_input_by_position():
    data = table()
    dense, sparse = (split(table(x=x))[0].train for x in (data.x, scipy.sparse.csr_array(data.x)))
    expected = dense.preprocessor.transform(data.x[dense.indices])
    np.testing.assert_allclose(sparse.features(), expected, atol=1e-6)
    np.testing.assert_array_equal(dense.features(np.array([5, 0, 5])), expected[[5, 0, 5]])


def test_fingerprint_follows_the_content_and_not_the_layout():
    data = table()
    assert fingerprint(data) == fingerprint(table(x=np.asfortranarray(data.x), y=data.y.astype(object)))
    changes = [{}, {"x": data.x[::-1]}, {"x": data.x.reshape(50, 6)}, {"y": data.y[::-1]}, {"y": None}]
    changes += [{"groups": np.arange(100)}, {"time": np.arange(100)}, {"test": table(5)}, {"test": table(6)}]
    changes += [{"x": scipy.sparse.eye_array(100, k=k, format="csr")} for k in (1, -1)]
    assert len({fingerprint(table(**change)) for change in changes}) == len(changes)
