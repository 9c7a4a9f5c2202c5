"""Cheap inverses of the softmax probe's curvature, Σᵢ (diag pᵢ − pᵢpᵢᵀ) ⊗ xᵢxᵢᵀ + I.

Each takes rows x (rows, features) and probabilities p (classes, rows), and gives a function that multiplies
a gradient (classes, features). A floor under each row's weight, and counting the penalty twice, damp rare
features, whose curvature changes abruptly.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from relae_jax.data.blocks import spans

WIDEST = 4096
MOST_BLOCK_VALUES = 1 << 24
LEAST_DOUBT = 0.01  # a row with less p (1 − p) than this adds only the floor to a class's block

Preconditioner = Callable[[Any], Any]


def preconditioner_for(x: Any) -> Callable[[Any], Preconditioner]:
    """The function from probabilities to the best preconditioner that is worth its cost."""
    rows, features = x.shape
    if features > min(WIDEST, 2 * rows):
        return lambda probabilities: lambda gradient: gradient / rows
    if not isinstance(x, np.ndarray):
        return lambda probabilities: _kronecker(x, probabilities)
    scatter = x.T @ x

    def on_host(probabilities: np.ndarray) -> Preconditioner:
        if len(probabilities) * features**2 > MOST_BLOCK_VALUES:
            return _kronecker(x, probabilities)
        return _class_blocks(x, probabilities, scatter)

    return on_host


def _kronecker(x: Any, probabilities: Any) -> Preconditioner:
    """(A ⊗ B + 2I)⁻¹, where A is between the classes and B between the features."""
    xp = x.__array_namespace__()
    doubt = (probabilities * (1 - probabilities)).sum(axis=0)
    between = xp.diag(probabilities.sum(axis=1)) - probabilities @ probabilities.T
    a, left = xp.linalg.eigh(between / (doubt.sum() + 1e-12))
    b, right = xp.linalg.eigh(_scatter(x, doubt + 0.1 * doubt.mean()))
    scale = 1 / (xp.outer(xp.maximum(a, 0), xp.maximum(b, 0)) + 2)
    return lambda gradient: left @ (left.T @ gradient @ right * scale) @ right.T


def _class_blocks(x: np.ndarray, probabilities: np.ndarray, scatter: np.ndarray) -> Preconditioner:
    """Each class's own block, from the few rows that are in doubt about it. It halves the steps."""
    from scipy.linalg import lapack

    def factor(doubt: np.ndarray) -> np.ndarray:
        if doubt.min() == doubt.max():  # at the start
            block = doubt[0] * scatter
        else:
            block = _scatter(x, np.where(doubt > LEAST_DOUBT, doubt, 0)) + 0.05 * doubt.mean() * scatter
        # The second term outweighs float32's rounding, which could make collinear features look negative.
        block.flat[:: len(block) + 1] += 2 + 1e-6 * block.trace()
        return lapack.spotrf(block.T, overwrite_a=True)[0]

    factors = [factor(doubt) for doubt in probabilities * (1 - probabilities)]

    def multiply(gradient: np.ndarray) -> np.ndarray:
        solved = np.stack([lapack.spotrs(own, row)[0] for own, row in zip(factors, gradient, strict=True)])
        return solved - solved.mean(axis=0)  # adding one vector to every class changes no probability

    return multiply


def _scatter(x: Any, weights: Any) -> Any:
    """Σᵢ weightᵢ xᵢxᵢᵀ, in blocks so that x is not copied."""
    features = x.shape[1]
    if isinstance(x, np.ndarray):
        used, total = np.flatnonzero(weights), np.zeros((features, features), x.dtype)
        for span in spans(len(used), features, 4096):
            rows = x[used[span]] * np.sqrt(weights[used[span], None])
            total += rows.T @ rows
        return total

    def add(total: jax.Array, block: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        rows, weights = block
        return total + (rows.T * weights) @ rows, None

    count = math.gcd(len(x), 16)
    blocks = x.reshape(count, -1, features), weights.reshape(count, -1)
    return jax.lax.scan(add, jnp.zeros((features, features), x.dtype), blocks)[0]
