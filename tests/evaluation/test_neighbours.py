import numpy as np
import pytest
from scipy.spatial.distance import cdist

from relae_jax.data.dataset import Dataset
from relae_jax.data.folds import make_folds
from relae_jax.errors import InputError
from relae_jax.host.device import Policy
from relae_jax.neighbours import graph, nearest, neighbour_graph, search


def rows_of(x):
    return make_folds(Dataset(x), folds=None, validation=0, seed=0, scaling="none", all_rows=True)[0].train


def exact(x, k):
    distances = cdist(x, x, "cosine")
    np.fill_diagonal(distances, np.inf)
    return np.argsort(distances, axis=1)[:, :k]


def assert_valid(found):
    assert found.min() >= 0 and found.max() < len(found)
    assert (found != np.arange(len(found))[:, None]).all()
    assert (np.diff(np.sort(found, axis=1)) > 0).all()


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@pytest.mark.parametrize(("metric", "offset"), [("euclidean", 1e4), ("cosine", 0)])
def test_search_is_exact_across_tiles(metric, offset, platform, monkeypatch):
    monkeypatch.setattr(search, "policy", lambda: Policy(platform))
    monkeypatch.setattr(search, "HOST_VALUES", 1 << 20)
    monkeypatch.setattr(search, "REFERENCE_TILE", 2048)
    random = np.random.default_rng(0)
    queries, references = random.normal(offset, size=(530, 6)), random.normal(offset, size=(4001, 6))
    distances = cdist(queries, references, metric)
    found = np.take_along_axis(distances, nearest(queries, references, 5, metric=metric), axis=1)
    np.testing.assert_allclose(found, np.sort(distances, axis=1)[:, :5], atol=1e-5)


def test_too_many_neighbours_are_refused():
    with pytest.raises(InputError, match="4 neighbours among 3 rows"):
        nearest(np.eye(4), np.eye(4), 4, exclude_self=True)


def test_small_graph_is_exact(digits):
    np.testing.assert_array_equal(neighbour_graph(rows_of(digits[0]), 5, 0), exact(digits[0], 5))


def test_few_rows_repeat_their_neighbours():
    x = np.array([[1, 0], [1, 0.1], [0, 1.0]])
    assert neighbour_graph(rows_of(x), 5, 0).tolist() == [[1, 2, 1, 2, 1], [0, 2, 0, 2, 0], [1, 0, 1, 0, 1]]
    assert neighbour_graph(rows_of(x[:1]), 2, 0).tolist() == [[0, 0]]


@pytest.mark.parametrize(("setting", "value", "least"), [("EXACT_ROWS", 0, 0.97), ("PART_ROWS", 150, 0.6)])
def test_large_graphs_find_most_neighbours(setting, value, least, digits, monkeypatch, tmp_path):
    monkeypatch.setattr(graph, setting, value)
    monkeypatch.setattr(graph, "CELL_ROWS", 12)
    np.save(tmp_path / "x.npy", digits[0])
    rows = rows_of(np.load(tmp_path / "x.npy", mmap_mode="r"))
    found = neighbour_graph(rows, 5, 0)
    assert_valid(found)
    assert (found[:, :, None] == exact(digits[0], 5)[:, None]).any(axis=2).mean() > least
    np.testing.assert_array_equal(found, neighbour_graph(rows, 5, 0))


@pytest.mark.parametrize("setting", [None, "EXACT_ROWS", "PART_ROWS"])
def test_duplicate_and_zero_rows(setting, monkeypatch):
    if setting:
        monkeypatch.setattr(graph, setting, 150)
    x = np.zeros((600, 64))
    x[:200, 0] = x[200:400, 1] = 1
    found = neighbour_graph(rows_of(x), 5, 0)
    assert_valid(found)
    assert (x[found[:400]] == x[:400, None]).all()
