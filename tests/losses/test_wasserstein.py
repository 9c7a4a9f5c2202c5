import gzip

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer

from relae_jax import losses
from relae_jax.errors import InputError
from relae_jax.losses import gaussian_wasserstein, gaussian_wasserstein_moments, sqrtm_psd

value_and_gradients = jax.jit(jax.value_and_grad(gaussian_wasserstein, (0, 1)))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def in_float64(x, x_hat):
    x, x_hat, root = np.float64(x), np.float64(x_hat), (len(x) - 1) ** 0.5
    a, b, shift = (x - x.mean(0)) / root, (x_hat - x_hat.mean(0)) / root, (x_hat - x).mean(0)
    u, singular_values, vt = np.linalg.svd(a @ b.T)
    value = shift @ shift + np.sum(a**2) + np.sum(b**2) - 2 * singular_values.sum()
    gaps = (a - u @ vt @ b, -shift), (b - (u @ vt).T @ a, shift)
    return value, [2 * (gap - gap.mean(0)) / root + 2 * move / len(x) for gap, move in gaps]


def relative_error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def nilpotent():
    rows = scipy.linalg.helmert(8)  # orthonormal, and each sums to zero
    a, b = np.zeros((2, 8, 30))
    a[:, :3], b[:, :3] = rows[:3].T, 2 * rows[1:4].T
    assert np.allclose(np.linalg.matrix_power(a @ b.T, 4), 0)
    return a, b


SIGNS = np.vstack([np.eye(4), -np.eye(4)])
HARD_CASES = {
    "8 x 30": (normal(8, 30), normal(8, 30, seed=1)),
    "129 x 128": (normal(129, 128), normal(129, 128, seed=1)),
    "constant reconstruction": (normal(8, 30), np.full((8, 30), 0.3)),
    "constant input": (np.full((128, 30), 0.3), normal(128, 30)),
    "collapsed decoder": (normal(8, 30), 1e-25 * normal(8, 30, seed=1)),
    "repeated eigenvalues": (SIGNS, 2 * SIGNS),
    "rank 3, square side": (normal(64, 3) @ normal(3, 100), normal(64, 100, seed=1)),
    "rank 3, tall": (normal(128, 3) @ normal(3, 30), normal(128, 30, seed=1)),
    "nilpotent product": nilpotent(),
    "huge values": (1e12 * normal(8, 30), 1e12 * normal(8, 30, seed=1)),
}


@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_cases_match_float64_both_ways_with_finite_gradients(name):
    x, x_hat = map(np.float32, HARD_CASES[name])
    for pair in (x, x_hat), (x_hat, x):
        value, gradients = value_and_gradients(*pair)
        assert value == pytest.approx(in_float64(*pair)[0], rel=1e-5)
        assert np.isfinite(gradients).all()


@pytest.mark.parametrize("shape", [(8, 30), (128, 30), (8, 4)])
def test_gradients_match_float64(shape):
    x, x_hat = normal(*shape), normal(*shape, seed=1) + 1
    for got, want in zip(value_and_gradients(x, x_hat)[1], in_float64(x, x_hat)[1], strict=True):
        assert relative_error(got, want) < 1e-4


@pytest.mark.parametrize("shape", [(64, 100), (128, 30)])
def test_nothing_cancels_near_a_good_reconstruction(shape):
    x = normal(*shape)
    value, gradients = value_and_gradients(x, x)
    assert 0 <= value < 1e-9 * x.var(0).sum()
    assert np.abs(gradients).max() < 1e-5
    x_hat = x + 1e-3 * normal(*shape, seed=1)
    assert value_and_gradients(x, x_hat)[0] == pytest.approx(in_float64(x, x_hat)[0], rel=1e-3)


def test_mnist_and_its_reconstructions_under_vmap(data_dir):
    with gzip.open(data_dir / "mnist" / "t10k-images-idx3-ubyte.gz") as file:
        images = np.frombuffer(file.read(16 + 500 * 784), np.uint8, offset=16).reshape(500, 784) / 255
    mean, x = images.mean(0), np.float32(images[:128])
    axes = np.linalg.svd(images - mean, full_matrices=False)[2]
    x_hats = np.float32([np.clip((x - mean) @ axes[:k].T @ axes[:k] + mean, 0, 1) for k in (2, 32, 200)])
    got = jax.vmap(gaussian_wasserstein, (None, 0))(x, x_hats)
    np.testing.assert_allclose(got, [in_float64(x, x_hat)[0] for x_hat in x_hats], rtol=1e-5)


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(
    seed=st.integers(0, 1000),
    shape=st.sampled_from([(8, 30), (128, 30), (8, 4)]),
    rank=st.integers(1, 30),
    exponent=st.integers(-8, 8),
)
def test_row_order_does_not_matter_at_any_rank_and_scale(seed, shape, rank, exponent):
    scale = np.float32(10.0**exponent)
    x = scale * normal(*shape, seed=seed)
    x_hat = scale * normal(shape[0], rank, seed=seed + 1) @ normal(rank, shape[1], seed=seed + 2)
    got = value_and_gradients(x, np.random.default_rng(seed).permutation(x_hat))[0]
    assert got == pytest.approx(in_float64(x, x_hat)[0], rel=3e-5, abs=0)


@pytest.mark.parametrize("shape", [(100_000, 4), (4, 100_000)])
def test_only_products_on_the_smaller_side(shape):
    x = jax.ShapeDtypeStruct(shape, jnp.float32)
    lowered = value_and_gradients.lower(x, x)
    assert "custom_call" not in lowered.as_text()  # which eigh, svd and cholesky all are
    assert lowered.compile().memory_analysis().temp_size_in_bytes < 20 * 4 * x.size


def test_value_and_gradient_match_ott_in_float64():
    from ott.geometry import costs

    def by_ott(x, x_hat):
        cost = costs.Bures(3, sqrtm_kw={"min_iterations": 30, "max_iterations": 30})
        return cost(*(costs.mean_and_cov_to_x(rows.mean(0), jnp.cov(rows.T), 3) for rows in (x, x_hat)))

    with jax.enable_x64():
        x, x_hat = np.float64(normal(20, 3)), np.float64(2 * normal(20, 3, seed=1))
        value, gradients = value_and_gradients(x, x_hat)
        want, want_gradient = jax.jit(jax.value_and_grad(by_ott, 1))(x, x_hat)
        assert value.dtype == np.float64
        np.testing.assert_allclose(value, want, rtol=1e-9)
        np.testing.assert_allclose(gradients[1], want_gradient, atol=1e-8)


def test_covariances_that_do_not_commute():
    a = np.array([0.0, 1]), np.array([[2, 1], [1, 1.0]])
    b = np.array([2.0, 0]), np.array([[1, 0], [0, 5.0]])
    root = scipy.linalg.sqrtm(a[1])
    cross = scipy.linalg.sqrtm(root @ b[1] @ root)
    assert gaussian_wasserstein_moments(*a, *b) == pytest.approx(
        5 + np.trace(a[1] + b[1] - 2 * cross), rel=1e-6
    )
    np.testing.assert_allclose(
        gaussian_wasserstein_moments(*b, *a), gaussian_wasserstein_moments(*a, *b), 1e-6
    )
    transport = root @ np.linalg.inv(cross) @ root
    np.testing.assert_allclose(
        jax.grad(gaussian_wasserstein_moments, 3)(*a, *b), np.eye(2) - transport, atol=1e-5
    )


def test_singular_moments_agree_with_their_samples():
    x, x_hat = normal(8, 30), normal(8, 30, seed=1)
    value = gaussian_wasserstein_moments(x.mean(0), np.cov(x.T), x_hat.mean(0), np.cov(x_hat.T))
    assert value == pytest.approx(in_float64(x, x_hat)[0], rel=1e-3)


root_and_slope = jax.jit(lambda a, direction: jax.jvp(sqrtm_psd, (a,), (direction,)))


@pytest.mark.parametrize("a", [np.cov(normal(6, 40)), 4 * np.eye(6), 1e-30 * np.cov(normal(6, 40))])
def test_the_root_matches_scipy_and_its_derivative_solves_sylvester(a):
    direction = a.max() * np.cov(normal(6, 9, seed=1))
    root, slope = map(np.float64, root_and_slope(a, direction))
    want = scipy.linalg.sqrtm(a)
    assert relative_error(root, want) < 2e-6
    assert relative_error(slope, scipy.linalg.solve_sylvester(want, want, direction)) < 1e-4


@pytest.mark.parametrize("a", [np.zeros((6, 6)), np.cov(normal(6, 3)), np.diag([1, 2, 0, 0, -1e-3, 0])])
def test_the_root_is_safe_on_singular_input(a):
    root, slope = root_and_slope(a, np.ones((6, 6)))
    values, vectors = np.linalg.eigh(a)
    np.testing.assert_allclose(root, vectors * np.maximum(values, 0) ** 0.5 @ vectors.T, atol=5e-4)
    assert np.isfinite(slope).all()


def test_bad_shapes_are_named():
    with pytest.raises(InputError, match="square"):
        sqrtm_psd(np.ones((2, 3)))
    with pytest.raises(InputError, match=r"\(3, 3\)"):
        gaussian_wasserstein_moments(np.ones(2), np.eye(2), np.ones(3), np.eye(3))


def test_columns_of_very_different_scales():
    rows = np.float32(load_breast_cancer().data)
    x, x_hat = rows[:128], rows[128:256]
    assert value_and_gradients(x, x_hat)[0] == pytest.approx(in_float64(x, x_hat)[0], rel=3e-5)


@pytest.mark.parametrize("narrow", [False, True])
def test_the_rough_form_points_the_same_way(narrow):
    random = np.random.default_rng(0)
    x = (random.normal(size=(64, 200)) * np.arange(1, 201) ** -0.5).astype("f")
    x_hat = np.where(np.arange(200) < 20, 0.8 * x + 0.05 * random.normal(size=x.shape), 0).astype("f")
    value, gradient = jax.value_and_grad(losses.rough_wasserstein, 1)(x, x_hat, narrow)
    exact, wanted = jax.value_and_grad(losses.gaussian_wasserstein, 1)(x, x_hat)
    assert float(value) == pytest.approx(float(exact), rel=0.1)
    assert np.vdot(gradient, wanted) > 0.9 * np.linalg.norm(gradient) * np.linalg.norm(wanted)
