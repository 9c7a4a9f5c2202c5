"""New data for a trained model."""

import datetime

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from relae_jax.data.dataset import Column
from relae_jax.data.loading import load_data, load_like
from relae_jax.data.matching import conform
from relae_jax.estimator import from_frame


def like(path, training, **options):
    return load_like(path, training.columns, training.x.shape[1:], **options)


@pytest.mark.parametrize("rows", [1, 2, 12])
@pytest.mark.parametrize(
    "change",
    [
        lambda f: f,
        lambda f: f.iloc[:, ::-1],
        lambda f: f.drop(columns="label"),
        lambda f: f.assign(label=np.nan, extra=1.5),
        lambda f: f.rename(columns=lambda name: name if name == "id" else name.upper()),
    ],
)
def test_columns_are_matched_by_name(change, rows, people, people_x, write):
    training = load_data(write(people.to_csv(index=False)))
    new = like(write(change(people[:rows]).to_csv(index=False), "new.csv"), training)
    np.testing.assert_allclose(new.x, people_x[:rows])
    assert {name: ids.tolist() for name, ids in new.ids.items()} == {"id": people.id[:rows].tolist()}


@pytest.mark.parametrize("rows", [1, 12])
@pytest.mark.parametrize("kept", [slice(None), slice(0, -1), slice(1, -1)])
@pytest.mark.parametrize("options", [{}, {"label": -1}])
def test_columns_are_matched_by_position(options, kept, rows, people, people_x, write):
    people["label"] = [0, 1] * 6
    training = load_data(write(people.to_csv(index=False, header=False)), label=-1)
    new = like(
        write(people.iloc[:rows, kept].to_csv(index=False, header=False), "new.csv"), training, **options
    )
    np.testing.assert_allclose(new.x, people_x[:rows])
    assert [ids.tolist() for ids in (new.ids or {}).values()] == [people.id[:rows].tolist()] * (
        kept.start != 1
    )


def test_a_missing_last_input_does_not_shift_the_others(write):
    training = load_data(write("1,0.5,7\n0,1.5,8\n1,2.5,9\n"), label=0)
    np.testing.assert_array_equal(like(write("1,3.5,\n", "new.csv"), training).x, [[3.5, np.nan]])


def test_headerless_rows_of_words_are_all_kept(write):
    training = load_data(write("red,big\nblue,small\nred,small\nblue,big\n"), label="none")
    assert like(write("red,big\nblue,small\n", "new.csv"), training).x.tolist() == [[1, 0], [0, 1]]


def test_categories_that_look_like_numbers(write):
    training = load_data(write("size,a\n01,1\nS,2\nM,3\nL,4\n2,5\nS,6\n"))
    assert training.columns[0].categories == ("01", "2", "L", "M", "S")
    new = like(write("size,a\n2,1\n01,1\n2.0,1\n7,1\n,1\n", "new.csv"), training)
    np.testing.assert_array_equal(new.x[:, 0], [1, 0, 1, -1, np.nan])


def test_files_that_do_not_fit(write, refused):
    training = load_data(write("a,b,c\n0.5,1,2\n1.5,3,4\n"))
    refused(lambda: like(write("a,c\n0.5,1\n", "new.csv"), training), "lacks 'b'", "2 columns", "on 3")
    refused(lambda: like(write("0.5,1\n", "new.csv"), training), "2 columns", "on 3")
    refused(lambda: like(write("0.5,1,2,3\n", "new.csv"), training), "4 columns", "on 3", "--drop")
    refused(lambda: like(write("a,b,c\n0.5,high,2\n", "new.csv"), training), "row 2", "'high'")
    refused(lambda: like(write("a,b,c\n", "new.csv"), training), "no rows")
    assert like(write("0.5,1,2,3\n", "new.csv"), training, drop=1).x.tolist() == [[0.5, 2, 3]]


def test_from_frame_takes_every_column_as_typed():
    frame = pd.DataFrame(
        {
            "id": [1, 2, 3],
            "zip": ["007", "10", None],
            "grade": pd.Categorical([2, 10, 2]),
            "seen": pd.to_datetime(["1970-01-02", None, "1970-01-01"]),
            "day": [datetime.date(1970, 1, 2)] * 3,
            "count": pd.array([1, None, 3], "Int64"),
            "ok": [True, None, False],
            "label": ["NA", "b", "b"],
        }
    )
    data, nan = from_frame(frame), np.nan
    expected = [
        [1, 0, 1, 86400, 86400, 1, 1, 0],
        [2, 1, 0, nan, 86400, nan, nan, 1],
        [3, nan, 1, 0, 86400, 3, 0, 1],
    ]
    np.testing.assert_array_equal(data.x, expected)
    assert (data.y, data.ids, data.columns[1]) == (None, None, Column("zip", ("007", "10")))
    np.testing.assert_array_equal(conform(frame.iloc[1:, ::-1], data.columns, (8,)), expected[1:])
    np.testing.assert_array_equal(conform(data.x, data.columns, (8,)), expected)


def test_conform_recodes_a_dataset(people, people_x):
    training = load_data(people)
    other = load_data(people.iloc[:2, ::-1])
    np.testing.assert_allclose(conform(other, training.columns, (4,)), people_x[:2])


def test_conform_arrays(refused):
    x = np.ones((3, 4), np.float32)
    assert conform(x, None, (4,)) is x
    assert conform(x, None, (2, 2)).shape == (3, 2, 2)
    assert conform(x.reshape(3, 2, 2), None, (2, 2, 1)).shape == (3, 2, 2, 1)
    assert conform(scipy.sparse.coo_matrix(x), None, (4,)).format == "csr"
    assert conform(pd.DataFrame(x), None, (4,)).dtype == np.float32
    assert conform([[1, None, 3, 4]], None, (4,)).shape == (1, 4)
    for narrow in (x, pd.DataFrame(x), scipy.sparse.csr_array(x)):
        refused(lambda narrow=narrow: conform(narrow, None, (5,)), "4 columns", "on 5")
    refused(lambda: conform(np.ones((3, 2, 6)), None, (3, 4)), "(2, 6)", "(3, 4)")
    refused(lambda: conform(x * np.inf, None, (4,)), "infinite")
    refused(lambda: conform(x[0], None, (4,)), "shape (4,)")
    refused(lambda: conform(x[:, :1] * 9, (Column("c", ("a", "b")),), (1,)), "categorical")
