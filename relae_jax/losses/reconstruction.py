"""Errors between rows and their reconstructions. Each is a mean over rows and features."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from relae_jax.errors import InputError
from relae_jax.losses.operands import as_float, as_rows, as_square, nonzero, paired_rows, product


def squared_error(x: ArrayLike, x_hat: ArrayLike) -> Array:
    """The mean of (x − x′)², for two (n, ...) batches.

    >>> round(float(squared_error(jnp.zeros((4, 2)), jnp.full((4, 2), 3))), 3)
    9.0
    """
    x, x_hat = paired_rows(x, x_hat)
    return jnp.mean((x_hat - x) ** 2)


def cross_entropy(x: ArrayLike, logits: ArrayLike) -> Array:
    """The mean of −x ln x′ − (1 − x) ln (1 − x′), for x in [0, 1] and x′ = sigmoid(logits).

    >>> round(float(cross_entropy(jnp.ones((4, 2)), jnp.zeros((4, 2)))), 3)
    0.693
    """
    x, logits = paired_rows(x, logits)
    return jnp.mean(jax.nn.softplus(logits) - x * logits)


def weighted_error(neighbours: ArrayLike, weights: ArrayLike, x_hat: ArrayLike) -> Array:
    """The generalized autoencoder's error, Σᵢⱼ sᵢⱼ ‖xᵢⱼ − x′ᵢ‖² / (d Σᵢⱼ sᵢⱼ).

    Row i of `x_hat` (n, ...) stands for its `neighbours` (n, k, ...), each with its entry of `weights`
    (n, k). The sum is expanded about each row's centroid, so the work that depends on `x_hat` is O(n d).

    >>> round(float(weighted_error(jnp.array([[[0.0], [2.0]]]), jnp.ones((1, 2)), jnp.zeros((1, 1)))), 3)
    2.0
    """
    neighbours, weights, x_hat = as_float(neighbours), as_float(weights), as_rows(x_hat)
    n, d = x_hat.shape
    if (
        weights.shape != neighbours.shape[:2]
        or weights.shape[:1] != (n,)
        or neighbours.size != weights.size * d
    ):
        shapes = f"{neighbours.shape}, {weights.shape} and {x_hat.shape}"
        raise InputError(
            f"neighbours, weights and x_hat must be (n, k, d), (n, k) and (n, d), but are {shapes}"
        )
    neighbours, weights = neighbours.reshape(n, -1, d), weights[:, None]
    centroids = product(jnp.abs(weights), neighbours) / nonzero(jnp.abs(weights).sum(2, keepdims=True))
    offsets, gap = neighbours - centroids, x_hat - centroids[:, 0]
    lean = product(weights, offsets)[:, 0]  # zero unless some weights are negative
    spread = jnp.sum(weights[:, 0] * jnp.sum(offsets**2, 2))
    total = spread + jnp.sum(gap * (weights.sum(2) * gap - 2 * lean))
    return total / (d * nonzero(weights.sum()))


def shrunk_whitener(covariance: ArrayLike, shrinkage: ArrayLike) -> Array:
    """((1 − s) Σ + s (tr Σ / d) I)^−½ for a (d, d) covariance Σ and a shrinkage s in [0, 1].

    Compute it once, outside the training step. It is finite even for a singular Σ with no shrinkage, as
    variances are floored at the rounding error of the largest.

    >>> shrunk_whitener(4 * jnp.eye(2), 0.1).tolist()
    [[0.5, 0.0], [0.0, 0.5]]
    """
    variances, directions = jnp.linalg.eigh(as_square(covariance))
    variances = jnp.maximum(variances, 0)
    variances += shrinkage * (variances.mean() - variances)
    variances = nonzero(jnp.maximum(variances, jnp.finfo(variances.dtype).eps * variances.max()))
    return product(directions * variances[None, :] ** -0.5, directions.T)


def mahalanobis(x: ArrayLike, x_hat: ArrayLike, whitener: ArrayLike) -> Array:
    """The mean of ((x − x′) W)², for two (n, ...) batches and a (d, d) `shrunk_whitener` W.

    >>> round(float(mahalanobis(jnp.zeros((4, 2)), jnp.ones((4, 2)), 2 * jnp.eye(2))), 3)
    4.0
    """
    (x, x_hat), whitener = paired_rows(x, x_hat), as_square(whitener)
    if len(whitener) != x.shape[1]:
        raise InputError(f"the whitener is for {len(whitener)} features, but the rows have {x.shape[1]}")
    return jnp.mean(product(x_hat - x, whitener) ** 2)
