import numpy as np
import pytest

from relae_jax.data import statistics as weighting
from relae_jax.data.dataset import Dataset
from relae_jax.data.preprocessing import fit_preprocessor


def table(noise_columns, n=400):
    """Six noisy copies of one signal, then columns of pure noise."""
    random = np.random.default_rng(0)
    signal = random.random((n, 1)) + 0.2 * random.random((n, 6))
    return 3 + 10 * np.hstack([signal, random.random((n, noise_columns))])


def fit(x):
    return fit_preprocessor(Dataset(x), np.arange(len(x)), "weighted")


@pytest.mark.parametrize("noise_columns", [10, 600])
def test_features_are_centred_with_a_mean_variance_of_one_and_can_be_undone(noise_columns):
    x = table(noise_columns)
    p = fit(x)
    features = p.transform(x)
    np.testing.assert_allclose(features.mean(axis=0), 0, atol=1e-4)
    assert features.var(axis=0).mean() == pytest.approx(1, rel=1e-4)
    np.testing.assert_allclose(p.inverse(features), x, atol=1e-4)


def test_a_narrow_table_keeps_equal_weights():
    assert np.ptp(fit(table(44)).gain) == 0


@pytest.mark.parametrize("partners", [weighting.PARTNERS, 300])
def test_a_wide_tables_unrelated_columns_lose_weight(partners, monkeypatch):
    monkeypatch.setattr(weighting, "PARTNERS", partners)
    x = table(600)
    x[:, :6] = x[:, :6] > 9  # these now vary most, so they are among the partners
    gain = fit(x).gain
    assert gain[:6].min() > 6 * np.median(gain[6:])


@pytest.mark.parametrize("shape", [(1, 80), (30, 80), (30, 3)])
def test_constant_tables_stay_finite(shape):
    x = np.full(shape, 7.0)
    np.testing.assert_array_equal(fit(x).transform(x), 0)
