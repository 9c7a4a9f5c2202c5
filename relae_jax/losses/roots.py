"""The polar factor and the matrix square root, from matrix products alone.

Both use scaled Newton–Schulz steps (Chen and Chow, 2014). A step sends each singular value s in [0, 1]
to t (3 − t²) / 2 with t = stretch × s: small ones grow 2.5-fold, and all end at 1.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from relae_jax.losses.operands import as_square, nonzero, product

MAX_STRETCH = 1.6977  # sends 1 to 0.1; any nearer to 0, and rounding would blur the largest directions
GRAM_STEPS = 4  # steps taken on a wide matrix's small Gram matrix before its rounding errors are cleared


def resolution(matrix: Array) -> float:
    """The share of a matrix's norm below which its singular values are mostly rounding error."""
    return 8 * float(jnp.finfo(matrix.dtype).eps)


def normalize(matrix: Array) -> tuple[Array, Array]:
    """The matrix over its Frobenius norm, and that norm, free of overflow and underflow. Zero stays zero."""
    constant = lax.stop_gradient(matrix)
    largest = jnp.abs(constant).max()
    norm = largest * jnp.linalg.norm(constant / nonzero(largest))
    return matrix / nonzero(norm), norm


def _schedule(smallest: float, tolerance: float, multiple: int = 1) -> np.ndarray:
    """(steps, 2) coefficients of s ← s (a − b s²) that bring [smallest, 1] within the tolerance of 1."""
    steps: list[tuple[float, float]] = []
    while 1 - smallest > tolerance or len(steps) % multiple:
        stretch = min(math.sqrt(3 / (1 + smallest + smallest**2)), MAX_STRETCH)
        a, b = 1.5 * stretch, 0.5 * stretch**3
        steps.append((a, b))
        smallest = min(smallest * (a - b * smallest**2), a - b)
    return np.array(steps)


def polar_factor(
    matrix: Array,
    floor: float,
    tolerance: float | None = None,
    dot: Callable[[Array, Array], Array] = product,
) -> Array:
    """UVᵀ for a (k, n) matrix USVᵀ with k ≤ n and norm at most 1.

    Directions whose singular value is under the `floor` come out shorter than 1. The others come
    within the `tolerance` of 1, by default that of rounding. `dot` makes the products.
    """
    k, n = matrix.shape
    identity = jnp.eye(k, dtype=matrix.dtype)
    group = GRAM_STEPS if n > 1.5 * k and k > 16 else 1

    def advance(q: Array, steps: Array) -> tuple[Array, None]:
        gram = dot(q, q.T)  # only right operands are transposed, which a CPU does faster
        factor = total = steps[0, 0] * identity - steps[0, 1] * gram
        for a, b in steps[1:]:
            gram = dot(dot(factor, gram), factor.T)
            factor = a * identity - b * gram
            total = dot(factor, total)
        return dot(total, q), None

    schedule = _schedule(0.9 * floor, tolerance or resolution(matrix) / 16, group)
    return lax.scan(advance, matrix, jnp.asarray(schedule.reshape(-1, group, 2), matrix.dtype))[0]


@jax.jit
def sqrtm_psd(a: ArrayLike) -> Array:
    """The symmetric square root of a positive semi-definite (d, d) matrix.

    Negative eigenvalues, which rounding leaves in a singular covariance, count as zero. The true derivative
    is infinite at a zero eigenvalue. Here the root is smoothed for eigenvalues under about 1e-6 of the
    norm (2e-15 in float64), so the derivative is finite on any input, and exact at repeated eigenvalues.

    >>> round(float(sqrtm_psd(9 * jnp.eye(2))[0, 0]), 3)
    3.0
    """
    a = as_square(a)
    unit, norm = normalize((a + a.T) / 2)
    identity, ridge = jnp.eye(len(a), dtype=a.dtype), resolution(a)
    constant = lax.stop_gradient(unit)
    negative = (identity - polar_factor(constant, ridge)) / 2  # projects on the negative eigenvalues
    unit -= product(negative.T, product(constant, negative))

    def advance(pair: tuple[Array, Array], step: Array) -> tuple[tuple[Array, Array], None]:
        root, inverse = pair
        factor = step[0] * identity - step[1] * product(inverse, root)
        return (product(root, factor), product(factor, inverse)), None

    schedule = jnp.asarray(_schedule(0.5 * math.sqrt(ridge), ridge / 16), a.dtype)
    (root, inverse), _ = lax.scan(advance, (unit + ridge * identity, identity), schedule)
    # Undo the ridge r: √λ ≈ √(λ + r) (1 − u/2 − u²/2) with u = r / (λ + r), which is exact at λ = 0.
    root -= ridge / 2 * product(inverse, identity + ridge * product(inverse, inverse))
    return jnp.sqrt(norm) * (root + root.T) / 2
