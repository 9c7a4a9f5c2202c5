from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relae_jax import losses
from relae_jax.errors import InputError
from relae_jax.losses import gram_loss, hard_threshold, relate

both_gradients = partial(jax.value_and_grad, argnums=(0, 1))


def batches(n, d, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((n, d), np.float32)
    return x, (x + noise * rng.normal(size=x.shape)).astype(np.float32)


def in_float64(x, x_hat, threshold=None):
    x, x_hat, cut = np.float64(x), np.float64(x_hat), -np.inf if threshold is None else threshold
    gram, gram_hat = x @ x.T, x_hat @ x_hat.T
    residual = gram_hat * (gram_hat >= cut) - gram * (gram >= cut)
    pull = 4 * residual / len(x) ** 2
    return np.mean(residual**2), (-pull * (gram >= cut) @ x, pull * (gram_hat >= cut) @ x_hat)


def clear_threshold(x, x_hat):
    """A cut near the median, in a gap wide enough that rounding moves no similarity across it."""
    values = np.sort(np.concatenate([np.ravel(np.float64(rows) @ rows.T) for rows in (x, x_hat)]))
    middle = values[len(values) // 4 : len(values) - len(values) // 4]
    return middle[np.diff(middle).argmax() :][:2].mean()


def assert_matches(got, want, value=1e-5, gradient=1e-4):
    assert got[0] == pytest.approx(want[0], rel=value)
    for ours, truth in zip(got[1], want[1], strict=True):
        assert np.linalg.norm(np.float64(ours) - truth) <= gradient * np.linalg.norm(truth)


@pytest.mark.parametrize("cut", [True, False])
@pytest.mark.parametrize(("n", "d", "block"), [(1, 5, None), (37, 50, 8), (96, 7, 4), (1031, 20, None)])
def test_value_and_both_gradients_match_float64(n, d, block, cut):
    x, x_hat = batches(n, d)
    threshold = clear_threshold(x, x_hat) if cut else None
    got = jax.jit(both_gradients(partial(gram_loss, block_size=block)))(x, x_hat, threshold)
    assert_matches(got, in_float64(x, x_hat, threshold))


@settings(derandomize=True, deadline=None, max_examples=6, database=None)
@given(n=st.integers(2, 70), block=st.integers(1, 40), cut=st.booleans())
def test_the_block_size_does_not_matter(n, block, cut):
    x, x_hat = batches(n, 3)
    threshold = clear_threshold(x, x_hat) if cut else None
    want = in_float64(x, x_hat, threshold)[0]
    assert gram_loss(x, x_hat, threshold, block_size=block) == pytest.approx(want, rel=1e-5)


def test_the_linear_form_does_not_cancel_near_a_good_reconstruction():
    x, x_hat = batches(701, 10, noise=1e-5)
    assert_matches(both_gradients(gram_loss)(x, x_hat, block_size=16), in_float64(x, x_hat))


def test_a_rotation_keeps_every_relation():
    x, _ = batches(701, 10)
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(10, 10)))[0]
    assert 0 <= gram_loss(x, x @ rotation) < 1e-5


def test_the_square_of_the_row_count_does_not_overflow():
    assert gram_loss(np.ones((70_001, 1)), np.full((70_001, 1), 2)) == pytest.approx(9, rel=1e-5)


def test_thresholds_and_reconstructions_can_be_mapped():
    x, x_hat = batches(21, 4)
    thresholds = np.array([-np.inf, clear_threshold(x, x_hat), np.inf])
    step = jax.vmap(both_gradients(partial(gram_loss, block_size=8)), (None, 0, 0))
    got = jax.jit(step)(x, np.stack([x_hat] * 3), thresholds)
    for run, threshold in enumerate(thresholds):
        assert_matches(jax.tree.map(lambda a, run=run: a[run], got), in_float64(x, x_hat, threshold))


def test_forward_mode_and_second_derivatives_match_autodiff():
    x, x_hat = batches(9, 3)
    t = clear_threshold(x, x_hat)

    def dense(y):
        return jnp.mean((hard_threshold(y @ y.T, t) - hard_threshold(x @ x.T, t)) ** 2)

    def curvature(loss):
        return jax.jit(lambda y: jax.jvp(jax.value_and_grad(loss), (y,), (x,))[1])(x_hat)

    for ours, truth in zip(
        curvature(lambda y: gram_loss(x, y, t, block_size=4)), curvature(dense), strict=True
    ):
        np.testing.assert_allclose(ours, truth, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    ("n", "d", "threshold"), [(60_000, 784, 29.0), (60_000, 784, None), (100_000, 4, 1.0)]
)
def test_temporaries_are_bounded(n, d, threshold):
    x = jax.ShapeDtypeStruct((n, d), jnp.float32)
    compiled = jax.jit(jax.value_and_grad(gram_loss, 1)).lower(x, x, threshold).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2**29


def test_an_unwanted_gradient_costs_no_product():
    def products(argnums):
        step = jax.vmap(jax.value_and_grad(gram_loss, argnums), (None, 0, None))
        return str(jax.make_jaxpr(step)(np.ones((8, 3)), np.ones((2, 8, 3)), 1.0)).count("dot_general")

    assert (products(1), products((0, 1))) == (3, 4)


def test_relations():
    x, x_hat = batches(12, 20)
    unit = [rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (x, x_hat)]
    centred = x - x.mean(0), x_hat - x.mean(0)
    assert gram_loss(x, x_hat, relation="cosine") == pytest.approx(in_float64(*unit)[0], rel=1e-4)
    assert gram_loss(x, x_hat, relation="centred") == pytest.approx(in_float64(*centred)[0], rel=1e-4)
    np.testing.assert_allclose(relate(x, "centred"), centred[0], atol=1e-6)


def test_cosine_is_safe_on_zero_tiny_and_huge_rows():
    x = jnp.array([[0, 0], [3e-30, 4e-30], [3e30, 4e30]])
    np.testing.assert_allclose(relate(x, "cosine"), [[0, 0], [0.6, 0.8], [0.6, 0.8]], rtol=1e-6)
    assert np.isfinite(jax.grad(lambda x: relate(x, "cosine").sum())(x)).all()


def test_the_cut_is_hard_and_hides_no_nan():
    np.testing.assert_array_equal(hard_threshold(np.array([1, 2, 3, np.nan]), 2), [0, 2, 3, np.nan])
    assert np.isnan(gram_loss(np.ones((2, 2)), np.full((2, 2), np.nan), 1.0))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_narrow_floats_are_summed_in_float32(dtype):
    x, x_hat = (jnp.asarray(30 * rows, dtype) for rows in batches(40, 300))  # similarities overflow float16
    threshold = clear_threshold(np.float64(x), np.float64(x_hat))
    got = both_gradients(gram_loss)(x, x_hat, threshold)
    assert (got[0].dtype, got[1][1].dtype) == (jnp.float32, dtype)
    assert_matches((got[0], ()), (in_float64(x, x_hat, threshold)[0], ()))
    if dtype == jnp.bfloat16:
        assert_matches(got, in_float64(x, x_hat, threshold), gradient=1e-2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"relation": "centered"}, "centred"),
        ({"threshold": np.ones(2)}, "one number"),
        ({"block_size": 0}, "block"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        gram_loss(np.eye(2), np.eye(2), **options)


@pytest.mark.parametrize(("threshold", "relation"), [(None, "dot"), (0.3, "cosine"), (0.1, "centred")])
def test_rows_can_be_related_to_narrower_codes(threshold, relation):
    x, codes = (np.random.default_rng(width).normal(size=(40, width)).astype("f") for width in (9, 3))

    def dense(x, codes):
        a, b = (losses.relate(side, relation) for side in (x, codes))
        return jnp.mean(
            (losses.hard_threshold(a @ a.T, threshold) - losses.hard_threshold(b @ b.T, threshold)) ** 2
        )

    def ours(x, codes):
        return losses.gram_loss(x, codes, threshold, relation=relation, block_size=16)

    got, wanted = (jax.tree.leaves(jax.jit(jax.value_and_grad(f, (0, 1)))(x, codes)) for f in (ours, dense))
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-5)
