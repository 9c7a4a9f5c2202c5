"""The smaller losses against their definitions, and the conventions that all losses share."""

import doctest
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit, rel_entr
from sklearn.datasets import load_digits

from relae_jax import losses
from relae_jax.errors import InputError


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


PAIRED = {
    "gram": partial(losses.gram_loss, threshold=1.0),
    "wasserstein": losses.gaussian_wasserstein,
    "squared": losses.squared_error,
    "cross-entropy": losses.cross_entropy,
    "bhattacharyya": partial(losses.bhattacharyya, ridge=0.1),
    "mahalanobis": partial(losses.mahalanobis, whitener=np.eye(4)),
    "contrast": losses.neighbour_contrast,
    "cosine contrast": losses.cosine_contrast,
}


@pytest.mark.parametrize("name", PAIRED)
def test_bytes_and_images_are_taken_as_flat_floats(name):
    x, x_hat = np.random.default_rng(0).integers(0, 256, (2, 3, 2, 2), np.uint8)

    def both(x, x_hat):
        return PAIRED[name](x, x_hat), PAIRED[name](*(jnp.float32(a).reshape(3, 4) for a in (x, x_hat)))

    got, want = jax.jit(both)(x, x_hat)
    assert (got.shape, got.dtype) == ((), np.float32)
    assert got == pytest.approx(float(want), rel=1e-5)


@pytest.mark.parametrize("name", PAIRED)
def test_shapes_are_checked_and_never_broadcast(name):
    with pytest.raises(InputError, match=r"3.* and .*1"):
        PAIRED[name](np.ones((3, 4)), np.ones((1, 4) if name == "gram" else (3, 1)))  # it takes two widths
    with pytest.raises(InputError, match="at least one row"):
        PAIRED[name](np.ones((0, 4)), np.ones((0, 4)))


@pytest.mark.parametrize("name", PAIRED)
def test_a_sweep_lowers_for_a_gpu_with_full_precision_products(name):
    step = jax.jit(jax.vmap(jax.value_and_grad(PAIRED[name], 1), (None, 0)))
    with jax.numpy_rank_promotion("raise"):
        traced = step.trace(np.ones((9, 4)), np.ones((2, 9, 4)))
    lines = traced.lower(lowering_platforms=("cuda",)).as_text().splitlines()
    assert all("HIGHEST" in line for line in lines if "stablehlo.dot_general" in line)


@pytest.mark.parametrize("module", [losses.gram, losses.wasserstein])
def test_docstring_examples(module):
    result = doctest.testmod(module)
    assert result.attempted and not result.failed


def test_squared_error_and_cross_entropy():
    x, logits = expit(normal(5, 3)), 3 * normal(5, 3, seed=1)
    y = expit(logits)
    assert losses.squared_error(x, y) == pytest.approx(np.mean((x - y) ** 2), rel=1e-5)
    want = -np.mean(x * np.log(y) + (1 - x) * np.log(1 - y))
    assert losses.cross_entropy(x, logits) == pytest.approx(want, rel=1e-5)
    value, gradient = jax.jit(jax.value_and_grad(losses.cross_entropy, 1))(np.ones(2), np.array([-1e4, 0]))
    assert value == pytest.approx((1e4 + np.log(2)) / 2)
    np.testing.assert_allclose(gradient, [-0.5, -0.25])


@pytest.mark.parametrize("lowest", [0, -0.3])
def test_weighted_error_equals_the_double_sum(lowest):
    neighbours, x_hat = normal(6, 3, 4), normal(6, 4, seed=1)
    weights = np.random.default_rng(0).uniform(lowest, 1, (6, 3))
    weights[0] = 0
    gaps, total = x_hat[:, None] - neighbours, 4 * weights.sum()
    value, gradient = jax.jit(jax.value_and_grad(losses.weighted_error, 2))(neighbours, weights, x_hat)
    assert value == pytest.approx(np.sum(weights[..., None] * gaps**2) / total, rel=1e-5)
    np.testing.assert_allclose(gradient, 2 * np.sum(weights[..., None] * gaps, 1) / total, atol=1e-6)


def test_weighted_error_shares_the_neighbours_between_runs():
    step = jax.vmap(jax.grad(losses.weighted_error, 2), (None, None, 0))
    program = str(jax.make_jaxpr(step)(np.ones((6, 3, 4)), np.ones((6, 3)), np.ones((7, 6, 4))))
    assert "[7,6,4]" in program and "[7,6,3" not in program
    with pytest.raises(InputError, match=r"\(n, k, d\)"):
        losses.weighted_error(np.ones((6, 3, 4)), np.ones((6, 2)), np.ones((6, 4)))


def test_weight_decay_and_gaussian_kl():
    assert losses.weight_decay({"a": np.array([1, 2]), "b": [np.full((2, 2), 0.5)]}) == 6
    mean, log_variance = normal(5, 3), normal(5, 3, seed=1)
    want = 0.5 * np.sum(mean**2 + np.exp(log_variance) - log_variance - 1) / 5
    assert losses.gaussian_kl(mean, log_variance) == pytest.approx(want, rel=1e-5)


def test_activation_sparsity():
    step = jax.jit(jax.value_and_grad(losses.activation_sparsity, (0, 1)))
    activations = expit(normal(2, 4))
    rate = activations.mean(0)
    assert step(activations, 0.1)[0] == pytest.approx(
        np.sum(rel_entr(0.1, rate) + rel_entr(0.9, 1 - rate)), 1e-5
    )
    for target in 0.0, 0.1, 1.0:
        extreme = step(np.array([[0, 1, -3, 1e30]] * 2), target)
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(extreme))


@pytest.mark.parametrize(("width", "deep"), [(4, True), (9, True), (4, False)])
def test_every_form_of_contraction_equals_the_jacobians_norm(width, deep):
    x, second = normal(5, 6), normal(width, 3, seed=1)

    def rest(z):
        return jnp.tanh(jnp.tanh(z) @ second) if deep else jnp.tanh(z)

    forms = [
        lambda w: jnp.sum(jax.vmap(jax.jacobian(lambda row: rest(w @ row)))(x) ** 2) / len(x),
        lambda w: losses.contraction(lambda rows: rest(rows @ w.T), x),
        lambda w: losses.contraction(rest, x @ w.T, w, elementwise=not deep),
    ]
    want, *results = jax.jit(lambda w: [jax.value_and_grad(form)(w) for form in forms])(
        normal(width, 6, seed=2)
    )
    for value, gradient in results:
        assert value == pytest.approx(float(want[0]), rel=1e-5)
        np.testing.assert_allclose(gradient, want[1], rtol=1e-3, atol=1e-4)


def test_mahalanobis_uses_the_shrunk_covariance():
    x = load_digits().data[:100]
    x_hat, covariance = x + normal(100, 64), np.cov(x.T)
    distance = jax.jit(
        lambda shrinkage: losses.mahalanobis(x, x_hat, losses.shrunk_whitener(covariance, shrinkage))
    )
    shrunk = 0.9 * covariance + 0.1 * np.trace(covariance) / 64 * np.eye(64)
    assert distance(0.1) == pytest.approx(
        np.mean((x - x_hat) @ np.linalg.inv(shrunk) * (x - x_hat)), rel=1e-4
    )
    assert np.isfinite(distance(0.0))  # some columns are constant
    np.testing.assert_array_equal(jax.jit(losses.shrunk_whitener)(np.zeros((2, 2)), 0.5), np.eye(2))


@pytest.mark.parametrize("n", [10, 40, 100])  # the three orders of n, 2n and d = 64
def test_bhattacharyya_on_constant_columns(n):
    x = load_digits().data[:n] / 16
    x_hat = 0.8 * x + 0.05 * normal(n, 64)
    a, b = (np.cov(rows.T) + 0.01 * np.eye(64) for rows in (x, x_hat))
    shift, log_dets = (x - x_hat).mean(0), np.linalg.slogdet([(a + b) / 2, a, b])[1]
    want = shift @ np.linalg.solve((a + b) / 2, shift) / 8 + log_dets @ [0.5, -0.25, -0.25]
    step = jax.jit(jax.value_and_grad(losses.bhattacharyya, 1))
    assert step(x, x_hat, 0.01)[0] == pytest.approx(want, rel=1e-4)
    for case in (x, x, 1e-9), (1e4 * x, 1e4 * x_hat, 1e-6), (x, 0 * x, 1e-3):
        value, gradient = step(*case)
        assert 0 <= value < np.inf and np.isfinite(gradient).all()


def test_bhattacharyya_on_wide_rows_forms_no_covariance_and_needs_a_ridge():
    x = np.ones((8, 5000))
    assert "5000,5000" not in str(jax.make_jaxpr(jax.grad(losses.bhattacharyya, 1))(x, x, 0.1))
    with pytest.raises(InputError, match="ridge"):
        losses.bhattacharyya(x, x, 0)


def test_cosine_contrast_is_infonce_by_angle():
    a, b = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in normal(2, 7, 3))
    kernel = np.exp(a @ b.T / 1.01 / 0.3)
    want = -np.mean([np.log(np.diag(kernel) / kernel.sum(axis)) for axis in (0, 1)])
    assert losses.cosine_contrast(50 * a, 50 * b, 0.3) == pytest.approx(want, rel=1e-5)
    assert np.isfinite(jax.jit(jax.grad(losses.cosine_contrast))(0 * a, 0 * b)).all()


def test_neighbour_contrast_is_infonce():
    def definition(a, b):
        codes = jnp.concatenate([a, b])
        logits = -2 * jnp.log1p(jnp.sum((codes[:, None] - codes) ** 2, -1))
        scores = jax.nn.log_softmax(jnp.where(jnp.eye(14), -jnp.inf, logits))
        return -scores[jnp.arange(14), (jnp.arange(14) + 7) % 14].mean()

    a, b = normal(7, 3) + 100, normal(7, 3, seed=1) + 100
    got, want = (
        jax.jit(jax.value_and_grad(f, (0, 1)))(a, b) for f in (losses.neighbour_contrast, definition)
    )
    assert got[0] == pytest.approx(float(want[0]), rel=1e-5)
    np.testing.assert_allclose(got[1], want[1], atol=1e-5)
