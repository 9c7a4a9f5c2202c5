"""The Bhattacharyya distance between the Gaussians fitted to two batches."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve
from jax.typing import ArrayLike

from relae_jax.errors import InputError
from relae_jax.losses.operands import covariance_factor, paired_rows, product


def bhattacharyya(x: ArrayLike, x_hat: ArrayLike, ridge: ArrayLike) -> Array:
    """⅛ δᵀ Σ⁻¹ δ + ½ ln det Σ − ¼ ln det Σ₁ − ¼ ln det Σ₂, for two (n, ...) batches.

    δ is the difference of the means, Σ₁ and Σ₂ are the covariances (over n − 1) plus `ridge` × I, and Σ is
    their average. The ridge must be positive, and may be traced. The cost is O(n d min(n, d)).

    >>> round(float(bhattacharyya(jnp.zeros((4, 2)), jnp.full((4, 2), 2), ridge=1.0)), 3)
    1.0
    """
    if isinstance(ridge, int | float) and not ridge > 0:
        raise InputError(f"the ridge must be positive, but is {ridge}")
    x, x_hat = paired_rows(x, x_hat)
    return _distance(x, x_hat, jnp.asarray(ridge, x.dtype))


@jax.jit
def _distance(x: Array, x_hat: Array, ridge: Array) -> Array:
    # In units of √ridge, each covariance is I + AᵀA.
    a, b = (covariance_factor(side) * ridge**-0.5 for side in (x, x_hat))
    shift = jnp.mean(x_hat - x, 0) * ridge**-0.5
    n, d = a.shape
    gram_a, gram_b = (product(side, side.T) if n < d else product(side.T, side) for side in (a, b))
    if 2 * n < d:
        cross = product(a, b.T)
        pooled = _cholesky_plus_identity(jnp.block([[gram_a, cross], [cross.T, gram_b]]) / 2)
        # δᵀ (I + MᵀM)⁻¹ δ is the least ‖δ − Mᵀw‖² + ‖w‖², a form that does not cancel.
        rows = jnp.concatenate([a, b]) * 0.5**0.5
        w = cho_solve((pooled, True), product(rows, shift))
        separation = jnp.sum((shift - product(w, rows)) ** 2) + jnp.sum(w**2)
    else:
        total = product(a.T, a) + product(b.T, b) if n < d else gram_a + gram_b
        pooled = _cholesky_plus_identity(total / 2)
        separation = jnp.sum(shift * cho_solve((pooled, True), shift))
    apart = sum(_half_log_det(_cholesky_plus_identity(gram)) for gram in (gram_a, gram_b))
    return separation / 8 + jnp.maximum(_half_log_det(pooled) - apart / 2, 0)


def _cholesky_plus_identity(gram: Array) -> Array:
    """The Cholesky factor of I + G. Where G's rounding error exceeds 1, that much is added instead."""
    rounding = 4 * len(gram) ** 0.5 * jnp.finfo(gram.dtype).eps * jnp.diag(gram)
    return jnp.linalg.cholesky(gram + jnp.diag(jnp.maximum(rounding, 1)))


def _half_log_det(cholesky: Array) -> Array:
    return jnp.sum(jnp.log(jnp.diag(cholesky)))
