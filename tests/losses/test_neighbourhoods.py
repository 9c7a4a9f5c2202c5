import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import entropy, pearsonr

from relae_jax import InputError, losses
from relae_jax.terms import fit_temperature

RANDOM = np.random.default_rng(0)
X, CODE = RANDOM.normal(100, 1, (64, 6)).astype("f"), RANDOM.normal(size=(64, 2)).astype("f")


def affinities(rows, temperature):
    return softmax(-cdist(rows, rows, "sqeuclidean") / temperature - np.diag([np.inf] * len(rows)), axis=1)


def test_affinity_divergence_is_the_mean_kl():
    expected = entropy(affinities(X, 2), affinities(CODE, 2), axis=1).mean()
    assert losses.affinity_divergence(X, CODE, 2.0) == pytest.approx(expected, rel=1e-4)
    assert losses.affinity_divergence(X, 5 - X, 2.0) == pytest.approx(0, abs=1e-5)
    assert losses.affinity_divergence(X[:1], CODE[:1], 2.0) == 0
    with pytest.raises(InputError, match="64 rows but 3 codes"):
        losses.affinity_divergence(X, CODE[:3], 2.0)


@pytest.mark.parametrize("perplexity", [3, 15])
def test_the_temperature_gives_the_perplexity(perplexity):
    temperature = fit_temperature(X, {"perplexity": perplexity, "batch_size": 128})["affinity_temperature"]
    assert np.exp(entropy(affinities(X, temperature), axis=1).mean()) == pytest.approx(perplexity, rel=0.03)


def test_layout_error_is_one_minus_a_correlation():
    a, b = (d - d.mean(axis=1, keepdims=True) for d in (cdist(X, X), cdist(CODE, CODE)))
    assert losses.layout_error(X, CODE) == pytest.approx(1 - pearsonr(a.ravel(), b.ravel())[0], abs=0.01)
    assert losses.layout_error(X, 1e-3 * X) == pytest.approx(0, abs=1e-4)


def test_the_contrasts_gradient_holds_for_any_power():
    def plain(a, b):
        both = jnp.concatenate([a, b])
        log_kernel = -1.25 * jnp.log1p(jnp.sum((both[:, None] - both) ** 2, axis=2))
        rivals = jax.nn.logsumexp(log_kernel, axis=1, where=~np.eye(len(both), dtype=bool))
        return rivals.mean() - 3 * jnp.diagonal(log_kernel, len(a)).mean()

    ours = jax.value_and_grad(losses.neighbour_contrast)(CODE[:32], CODE[32:], 1.25, 3.0)
    for found, expected in zip(ours, jax.jit(jax.value_and_grad(plain))(CODE[:32], CODE[32:]), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-6)
