import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.decomposition import PCA

from relae_jax import InputError, autoencoder
from relae_jax.networks.architecture import Architecture
from relae_jax.networks.pca_start import frozen_arrays
from relae_jax.networks.principal import NO_WALL, principal_components

KEY = jax.random.key(0)


def rows(n, d, seed=0):
    """Far from the origin, with a spectrum that falls."""
    random = np.random.default_rng(seed)
    signal = random.normal(size=(n, 8)) * 0.7 ** np.arange(8) @ random.normal(size=(8, d))
    return (50 + signal + 0.05 * random.normal(size=(n, d))).astype(np.float32)


def fit(x, latent):
    return principal_components(lambda: np.array_split(x, 3), {"latent": latent})


@pytest.mark.parametrize("columns", [20, 1500])
def test_the_components_are_scikit_learns_with_or_without_a_covariance(columns):
    x = rows(300, columns)
    fitted, pca = fit(x, 5), PCA(5, svd_solver="full").fit(x.astype(float))
    np.testing.assert_allclose(fitted["pca_axes"][:, :5], pca.components_.T, atol=1e-3)  # signs too
    np.testing.assert_allclose(fitted["pca_variances"][:5], pca.explained_variance_ * 299 / 300, rtol=1e-3)
    assert fitted["pca_unexplained"] == pytest.approx(1 - pca.explained_variance_ratio_.sum(), rel=1e-2)


def test_axes_past_the_rank_are_zero():
    fitted = fit(rows(3, 4) - 50, 6)
    assert np.linalg.norm(fitted["pca_axes"], axis=0) == pytest.approx([1, 1, 0, 0, 0, 0], abs=1e-5)


def test_only_an_end_that_many_rows_sit_on_is_a_wall():
    x = rows(300, 2)
    x[:, 0] = x[:, 0].clip(min=50)
    assert fit(x, 1)["pca_walls"].tolist() == [[50, -NO_WALL], [NO_WALL, NO_WALL]]


@pytest.mark.parametrize(("model", "settings"), [("bae", {}), ("bae+quiet", {"quiet_units": 2})])
def test_it_starts_as_pca(model, settings):
    x, algorithm = rows(100, 12), autoencoder(model, network="pca", hidden=(8,), latent=4, **settings)
    state, pca = jax.jit(algorithm.init)(KEY, x), PCA(4, svd_solver="full").fit(x.astype(float))
    code = algorithm.encode(state, x)
    np.testing.assert_allclose(code, pca.transform(x), atol=2e-3)
    np.testing.assert_allclose(algorithm.decode(state, code), pca.inverse_transform(code), atol=2e-3)


@pytest.mark.parametrize("network", ["pca", "dense"])
def test_the_parts_train_with_any_model_and_leave_the_axes_alone(network):
    x, sizes = rows(64, 12) - 50, {"hidden": (8,), "latent": 4, "quiet_units": 1, "tower": (8,)}
    algorithm = autoencoder("rvae+denoising+affinity+quiet+layout", network=network, noise=0.1, **sizes)
    start = algorithm.init(KEY, x)
    train = lambda state, key: algorithm.step(state, key, x, learning_rate=0.01)  # noqa: E731
    end, info = jax.lax.scan(train, start, jax.random.split(KEY, 150))
    assert info.loss[-10:].mean() < info.loss[:10].mean() and jnp.isfinite(info.loss).all()
    assert info.terms["quiet_contrast"][-10:].mean() < 0.8 * info.terms["quiet_contrast"][0]
    assert jax.tree.all(jax.tree.map(np.array_equal, end.buffers, start.buffers))


def test_the_units_of_the_rows_do_not_matter():
    sizes = {"hidden": (8,), "latent": 4, "quiet_units": 1, "tower": (8,)}
    algorithm = autoencoder("bae+affinity+quiet", network="pca", learning_rate=0.01, **sizes)
    step, codes = jax.jit(algorithm.step), []
    for unit in (1, 1 / 1024):
        x = unit * (rows(64, 12) - 50)
        state = algorithm.init(KEY, x)
        for _ in range(5):
            state, _ = step(state, KEY, x)
        codes.append(algorithm.encode(state, x) / unit)
    np.testing.assert_allclose(*codes, atol=0.02)


@pytest.mark.parametrize("settings", [{"loss": "poisson"}, {"code_activation": "relu"}, {"tied": True}])
def test_what_pca_is_not_is_refused(settings):
    with pytest.raises(InputError, match="pca"):
        autoencoder("bae", network="pca", **settings)


def test_building_the_network_leaves_the_fit_as_it_was():
    fitted = fit(rows(16, 6), 2)
    before = fitted["pca_variances"].copy()
    frozen_arrays(Architecture("pca", (6,), (), 2), fitted)
    np.testing.assert_array_equal(fitted["pca_variances"], before)
