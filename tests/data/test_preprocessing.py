import subprocess
import sys
import tracemalloc

import jax
import numpy as np
import pytest
import safetensors.numpy
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from relae_jax.data import blocks
from relae_jax.data.dataset import Column, Dataset
from relae_jax.data.preprocessing import SCALINGS, Preprocessor, fit_preprocessor, is_pixels
from relae_jax.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
COLUMNS = (Column("signed"), Column("colour", ("blue", "green", "red")), Column("income"), Column("same"))


def fit(x, scaling="auto", columns=None):
    return fit_preprocessor(Dataset(x, columns=columns), np.arange(x.shape[0]), scaling)


def mixed_table():
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(-5, 3, 300), rng.choice([0, 2, 2], 300), rng.lognormal(0, 3, 300), np.full(300, 7)]
    x[rng.random(x.shape) < 0.1] = np.nan
    return x


@pytest.mark.parametrize(("scaling", "scaler"), [("minmax", MinMaxScaler), ("standard", StandardScaler)])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_named_scalings_match_scikit_learn(scaling, scaler, layout, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 100)
    x, rows = mixed_table(), np.arange(0, 300, 2)
    imputed = SimpleImputer().fit(x[rows]).transform(x)
    p = fit_preprocessor(Dataset(layout(x)), rows, scaling)
    np.testing.assert_allclose(p.transform(x), scaler().fit(imputed[rows]).transform(imputed), 1e-5, 1e-6)


def test_one_hot_knows_only_the_training_categories():
    p = fit(mixed_table(), columns=COLUMNS)
    new = np.array([[0, code, 1, 7] for code in (0, 1, 2, -1, np.nan)])
    assert p.width == 5
    np.testing.assert_array_equal(p.transform(new)[:, 1:3], [[1, 0], [0, 0], [0, 1], [0, 0], [0, 1]])


@pytest.mark.parametrize("scaling", SCALINGS)
def test_inverse_gives_raw_units_and_jax_agrees_with_numpy(scaling):
    x = mixed_table()
    p, known = fit(x, scaling, COLUMNS), ~np.isnan(x)
    features = p.transform(x)
    assert features.dtype == np.float32
    np.testing.assert_allclose(p.inverse(features)[known], x[known], rtol=1e-5, atol=1e-4)
    np.testing.assert_allclose(jax.jit(Preprocessor.transform)(p, x), features, rtol=1e-5, atol=1e-6)


def test_folds_stack_and_vmap():
    x = mixed_table()
    fits = [fit_preprocessor(Dataset(x, columns=COLUMNS), np.arange(i, 300, 2)) for i in range(2)]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *fits)
    features = jax.jit(jax.vmap(Preprocessor.transform, (0, None)))(stacked, x)
    assert stacked.width == 5
    np.testing.assert_allclose(features, [p.transform(x) for p in fits], atol=1e-6)


def test_survives_safetensors():
    x = mixed_table()
    p = fit(x, columns=COLUMNS)
    stored = safetensors.numpy.save({name: a for name, a in p._asdict().items() if a is not None})
    np.testing.assert_array_equal(Preprocessor(**safetensors.numpy.load(stored)).transform(x), p.transform(x))


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_only_heavy_tails_are_squashed(layout):
    rng, n = np.random.default_rng(0), 5000
    rare = rng.random(n) < 0.05
    light = [rng.normal(size=n), rng.exponential(size=n), rng.poisson(0.2, n), rare, rare * rng.random(n)]
    light.append((rng.random(n) < 0.3) + rng.normal(0, 1e-4, n))
    heavy = [rng.lognormal(0, 2, n), rng.standard_cauchy(n), rare * rng.lognormal(0, 3, n), rng.zipf(2, n)]
    x = np.column_stack(light + heavy)
    p = fit(layout(x))
    assert (p.knee > 0).tolist() == [False] * len(light) + [True] * len(heavy)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("rows", "wild"), [(30, 1), (256, 8), (5000, 1)])
def test_wild_cells_cost_the_other_rows_nothing(rows, wild, layout):
    x = np.random.default_rng(0).normal(size=(rows, 4))
    x[-1, 0] = np.nan
    dirty = x.copy()
    dirty[:wild, :2], x[:wild, :2] = [9999, -1e12], np.nan
    features = fit(layout(dirty)).transform(dirty)
    np.testing.assert_allclose(features[wild:], fit(x).transform(x)[wild:], atol=1e-6)
    assert 1.1 < features[0, 0] < 1.5 and -1 < features[0, 1] < -0.1


def test_far_rows_stay_distinct_unless_version_1_clipped_them():
    p, far = fit(np.arange(11.0)[:, None]), np.array([[-1e6], [-100], [30], [100], [200], [1e9]])
    assert (np.diff(p.transform(far)[:, 0]) > 0.05).all()
    old = p._replace(bounds=np.array([-4.0, 5.0]), softness=None)
    assert old.transform(far)[:, 0].tolist() == [-4, -4, 3, 5, 5, 5]


def one_scale_data():
    rng = np.random.default_rng(0)
    skewed = rng.lognormal(0, np.linspace(0.1, 1.5, 8), (300, 8))
    yield rng.normal(size=(300, 128)) * np.r_[1e-30, 8, rng.uniform(0.5, 2, 126)]
    yield StandardScaler().fit_transform(skewed)
    yield MinMaxScaler().fit_transform(skewed)
    yield scipy.sparse.csr_array(rng.poisson(rng.lognormal(-2, 1.5, 60), (300, 60)))


@pytest.mark.parametrize("x", list(one_scale_data()))
def test_geometry_keeps_the_distances_of_data_on_one_scale(x):
    dense = x.toarray() if scipy.sparse.issparse(x) else x
    centred = dense - dense.mean(axis=0)
    expected = centred / np.sqrt(centred.var(axis=0).mean())
    np.testing.assert_allclose(fit(x, "geometry").transform(dense), expected, atol=1e-4)


def test_geometry_scales_mixed_units_apart_and_leaves_pixels():
    x, pixels = mixed_table(), np.random.default_rng(0).random((6, 4, 4))
    p = fit(x, "geometry")
    np.testing.assert_array_equal(p._replace(centre=None, gain=None).transform(x), fit(x).transform(x))
    assert np.ptp(p.gain) == 0 and p.transform(x).var(axis=0).mean() == pytest.approx(1, 1e-4)
    assert fit(pixels, "geometry").arrays().keys() == fit(pixels).arrays().keys()


def test_unscaled_counts_stay_counts():
    counts = np.random.default_rng(0).poisson([0.2, 2.8, 300], (50, 3)).astype(np.uint16)
    p = fit(scipy.sparse.csr_array(counts), "none")
    np.testing.assert_array_equal(p.transform(counts), counts)
    np.testing.assert_array_equal(p.transform(np.full(3, np.nan)), counts.mean(axis=0).round())


def test_degenerate_columns_are_harmless():
    x = np.c_[np.full(9, 3.0), np.full(9, np.nan), np.r_[np.zeros(8), 1e-12], np.full(9, 0.3)]
    x[0, 3] = 0.1 + 0.2
    p = fit(x)
    assert np.abs(p.transform(x)[:, [0, 1, 3]]).max() < 1e-12
    assert np.abs(p.transform(np.array([[1e9, -1e9, 1.0, np.nan]]))).max() <= 9


def test_large_offsets_and_magnitudes_keep_their_signal():
    assert fit(mixed_table()).fits_float32
    for x in (
        1.7e9 + np.arange(11.0),
        1_700_000_000 + np.arange(11),
        1e60 * np.arange(11),
        1e-60 * np.arange(11),
    ):
        p = fit(x[:, None])
        assert not p.fits_float32
        np.testing.assert_allclose(p.transform(x[:, None])[:, 0], np.linspace(0, 1, 11), atol=1e-6)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    arrays(
        np.float64,
        array_shapes(min_dims=2, max_dims=2, max_side=25),
        elements=st.floats(-(2.0**100), 2.0**100, width=32) | st.just(np.nan),
    )
)
def test_training_rows_land_in_the_unit_range_but_for_a_few_wild_cells(x):
    distance = np.abs(fit(x).transform(x) - 0.5)
    assert distance.max() < 5 and (distance > 0.5 + 1e-6).mean(axis=0).max() <= 0.1


def test_pixels_get_one_scale():
    raw = np.random.default_rng(0).integers(0, 200, (6, 4, 4), dtype=np.uint8)
    unit, rows = raw / np.float32(255), np.arange(6)
    flat_raw, flat_unit = raw.reshape(6, 16), unit.reshape(6, 16)
    assert is_pixels(Dataset(raw), rows) and is_pixels(Dataset(unit), rows)
    assert not is_pixels(Dataset(flat_unit), rows) and not is_pixels(Dataset(unit - 0.5), rows)
    np.testing.assert_array_equal(fit(raw).transform(flat_raw), flat_unit)
    np.testing.assert_array_equal(fit(unit).transform(flat_raw), flat_unit)
    np.testing.assert_allclose(fit(raw).inverse(flat_unit), flat_raw, rtol=1e-6)
    traced = jax.make_jaxpr(Preprocessor.transform)(fit(unit), flat_unit).jaxpr
    assert traced.outvars == traced.invars[-1:]  # a training step does no work on pixels


def test_other_images_get_one_min_max():
    x = np.random.default_rng(0).uniform(3, 13, (6, 4, 4))
    np.testing.assert_allclose(
        fit(x).transform(x.reshape(6, 16)).ravel(), (x.ravel() - x.min()) / np.ptp(x), 1e-6
    )


def test_held_out_images_do_not_decide_what_pixels_are():
    x = np.random.default_rng(0).random((6, 2, 2), np.float32)
    x[5] = [[9, np.nan], [0, 0]]
    p = fit_preprocessor(Dataset(x), np.arange(5))
    assert is_pixels(Dataset(x), np.arange(5)) and not is_pixels(Dataset(x), np.arange(6))
    np.testing.assert_array_equal(p.transform(x[5].ravel()), [9, 0, 0, 0])


def test_memory_maps_and_sparse_input_are_read_in_blocks(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (100_000, 200))  # 80 MB
    mapped[::100] = 1
    for x in (mapped, scipy.sparse.eye_array(20_000, 3_000, format="csr")):  # 480 MB if dense
        tracemalloc.start()
        p = fit(x)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 50e6
        assert p.fill[0] == pytest.approx(x[:, [0]].mean())


def test_bad_requests_name_their_cause():
    with pytest.raises(InputError, match="did you mean 'minmax'"):
        fit(np.ones((2, 2)), "min-max")
    with pytest.raises(InputError, match="infinite"):
        fit(np.array([[1.0], [np.inf]]))


def test_training_on_all_rows_imports_nothing_heavy():
    code = (
        "import sys, numpy; from relae_jax.data.folds import Dataset, make_folds;"
        "make_folds(Dataset(numpy.eye(3)), folds=None, validation=0, seed=0, scaling='auto', all_rows=True);"
        "assert not {'jax', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
