"""Similarities between rows, and the cut that drops the weak ones."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from relae_jax.errors import InputError, unknown
from relae_jax.losses.operands import as_float, as_rows, nonzero

RELATIONS = ("dot", "centred", "cosine")


def hard_threshold(similarities: ArrayLike, threshold: ArrayLike | None) -> Array:
    """τ(r) = r where r ≥ threshold, else 0. None keeps everything, and NaN stays NaN.

    >>> hard_threshold(jnp.array([1.0, 2.0, 3.0]), 2).tolist()
    [0.0, 2.0, 3.0]
    """
    similarities = jnp.asarray(similarities)
    return similarities if threshold is None else jnp.where(similarities < threshold, 0, similarities)


def gram_pull(gram: Array, target: Array, threshold: ArrayLike | None, revive: bool = False) -> Array:
    """M, for which the gradient of Σ (τ(G) − τ(T))² in the rows Y behind G = Y Yᵀ is 4 M Y.

    The exact M is G − τ(T) where G passes the cut, and 0 elsewhere. So a similarity that has fallen under
    the cut stays there. With `revive`, M is G − T there too, if the target passes.
    """
    pull = gram - hard_threshold(target, threshold)
    if threshold is None:
        return pull
    return jnp.where((jnp.maximum(gram, target) if revive else gram) < threshold, 0, pull)


def relate(x: ArrayLike, relation: str, centre: ArrayLike | None = None) -> Array:
    """Rows (n, d) whose dot products are the chosen similarity of the rows of x.

    "dot" is x itself. "centred" subtracts `centre` (d,), by default the mean row. "cosine" scales each row
    to length 1; a row of zeros stays as it is, with a finite gradient.

    >>> relate(jnp.array([[1.0], [3.0]]), "centred").tolist()
    [[-1.0], [1.0]]
    """
    if relation not in RELATIONS:
        raise unknown("relation", relation, RELATIONS)
    rows = as_rows(x, widen=False)
    if relation == "dot":
        return rows
    wide = as_float(rows)
    if relation == "centred":
        centre = wide.mean(0) if centre is None else as_float(centre)
        if centre.size != rows.shape[1]:
            raise InputError(f"the centre has {centre.size} values, but the rows have {rows.shape[1]}")
        return (wide - centre.reshape(1, -1)).astype(rows.dtype)
    # Dividing by the largest entry first keeps the squares from overflowing or vanishing.
    largest = lax.stop_gradient(jnp.abs(wide).max(1, keepdims=True))
    wide = wide * (1 / nonzero(largest))
    return (wide * lax.rsqrt(nonzero(jnp.sum(wide**2, 1, keepdims=True)))).astype(rows.dtype)
