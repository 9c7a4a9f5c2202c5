"""Likelihoods of counts. Each is a mean over rows and features, in nats, and 0 at best."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln
from jax.typing import ArrayLike

from relae_jax.losses.operands import as_float, nonzero, paired_rows


def poisson_error(x: ArrayLike, log_mean: ArrayLike) -> Array:
    """−ln Poisson(x | μ) + ln Poisson(x | x) = μ − x + x ln (x / μ): half of the deviance.

    >>> float(poisson_error(jnp.zeros((1, 2)), jnp.zeros((1, 2))))
    1.0
    """
    x, log_mean = paired_rows(x, log_mean)
    return jnp.mean(jnp.exp(log_mean) - x + x * (jnp.log(nonzero(x)) - log_mean))


def negative_binomial_error(x: ArrayLike, log_mean: ArrayLike, log_shape: ArrayLike) -> Array:
    """−ln NB(x | μ, θ) + ln Poisson(x | x), where the variance is μ + μ² / θ. `log_shape` (d,) is ln θ.

    It tends to `poisson_error` as θ grows. ln θ is kept within ±8, past which float32 loses the difference.

    >>> round(float(negative_binomial_error(jnp.zeros((1, 2)), jnp.zeros((1, 2)), jnp.zeros(2))), 4)  # ln 2
    0.6931
    """
    x, log_mean = paired_rows(x, log_mean)
    log_shape = jnp.clip(as_float(log_shape), -8, 8).reshape(1, -1)
    shape, excess = jnp.exp(log_shape), jnp.logaddexp(0, log_mean - log_shape)  # ln (1 + μ / θ)
    ways = gammaln(x + shape) - gammaln(shape) - x * log_shape
    return jnp.mean((x + shape) * excess - ways - x + x * (jnp.log(nonzero(x)) - log_mean))
