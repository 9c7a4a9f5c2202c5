"""The conventions that all losses share: shapes, number types and the precision of products."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from relae_jax.errors import InputError

HIGHEST = lax.Precision.HIGHEST


def as_float(x: ArrayLike, *, widen: bool = True) -> Array:
    """Integers and booleans as float32; 16-bit floats too, unless `widen` is off."""
    x = jnp.asarray(x)
    if not widen and jnp.issubdtype(x.dtype, jnp.floating):
        return x
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def as_rows(x: ArrayLike, *, widen: bool = True) -> Array:
    """(n, ...) as floats shaped (n, d)."""
    x = as_float(x, widen=widen)
    if x.ndim == 0 or x.size == 0:
        raise InputError(f"a loss needs at least one row and one feature, but got shape {x.shape}")
    return x.reshape(len(x), -1)


def paired_rows(a: ArrayLike, b: ArrayLike, *, widen: bool = True) -> tuple[Array, Array]:
    """Two batches as (n, d) floats of one type. One may be images and the other the same images, flat."""
    a, b = jnp.asarray(a), jnp.asarray(b)
    rows_a, rows_b = as_rows(a, widen=widen), as_rows(b, widen=widen)
    if rows_a.shape != rows_b.shape or (a.ndim == b.ndim and a.shape != b.shape):
        raise InputError(f"the two batches must have the same shape, but have {a.shape} and {b.shape}")
    dtype = jnp.promote_types(rows_a.dtype, rows_b.dtype)
    return rows_a.astype(dtype), rows_b.astype(dtype)


def as_square(matrix: ArrayLike) -> Array:
    """A (d, d) matrix as floats."""
    matrix = as_float(matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.size == 0:
        raise InputError(
            f"expected one square matrix, but got shape {matrix.shape}; use jax.vmap for a stack"
        )
    return matrix


def product(a: Array, b: Array, precision: lax.PrecisionLike = HIGHEST) -> Array:
    """`a @ b`, summed in at least float32. Left to itself, a GPU would round float32 operands to TF32."""
    dtype = jnp.result_type(a, b, jnp.float32)
    return jnp.matmul(a, b, precision=precision, preferred_element_type=dtype)


def covariance_factor(x: Array) -> Array:
    """The (n, d) matrix A for which AᵀA is the covariance of the rows of x, over n − 1."""
    shifted = x - x[:1]  # makes a constant column exactly zero
    return (shifted - shifted.mean(0, keepdims=True)) * max(len(x) - 1, 1) ** -0.5


def nonzero(divisor: Array) -> Array:
    """The divisor, with 1 in place of 0."""
    return jnp.where(divisor == 0, 1, divisor)
