"""Losses that compare the distances between a batch's rows with those between their codes."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from relae_jax.errors import InputError
from relae_jax.losses.operands import as_rows, product


@jax.jit
def affinity_divergence(x: ArrayLike, code: ArrayLike, temperature: ArrayLike) -> Array:
    """How differently rows (n, d) and their codes (n, k) would pick a neighbour, in nats.

        mean over i of KL(Pᵢ ‖ Qᵢ),    Pᵢⱼ = softmax over j ≠ i of −‖xᵢ − xⱼ‖² / temperature

    Q is the same on the codes. This is the loss of stochastic neighbour embedding (Hinton and Roweis, 2002).

    >>> float(affinity_divergence(jnp.eye(3), jnp.eye(3), 1.0))
    0.0
    """
    between_rows, between_codes = _squared_distances(x, code)
    own = 1e30 * jnp.eye(len(between_rows))
    log_p, log_q = (jax.nn.log_softmax(-d / temperature - own) for d in (between_rows, between_codes))
    return jnp.sum(jnp.exp(log_p) * (log_p - log_q)) / len(own)


@jax.jit
def layout_error(x: ArrayLike, code: ArrayLike) -> Array:
    """1 − the correlation between the distances of rows (n, d) and of their codes (n, k).

    Each row's distances are centred first, so it asks that far things stay far, at any scale.

    >>> float(layout_error(jnp.eye(3), 5 * jnp.eye(3))) < 1e-3
    True
    """
    distances = (jnp.sqrt(d / (d.mean() + 1e-30) + 1e-4) for d in _squared_distances(x, code))
    a, b = (d - d.mean(axis=1, keepdims=True) for d in distances)
    return 1 - jnp.sum(a * b) * jax.lax.rsqrt(jnp.sum(a * a) * jnp.sum(b * b) + 1e-12)


def _squared_distances(x: ArrayLike, code: ArrayLike) -> tuple[Array, Array]:
    def within(rows: Array) -> Array:
        rows -= jax.lax.stop_gradient(rows.mean(axis=0))  # dot products cancel far from the origin
        lengths = jnp.sum(rows**2, axis=1)
        return jnp.maximum(lengths[:, None] + lengths - 2 * product(rows, rows.T), 0)

    x, code = as_rows(x), as_rows(code)
    if len(x) != len(code):
        raise InputError(f"there are {len(x)} rows but {len(code)} codes")
    return within(x), within(code)
