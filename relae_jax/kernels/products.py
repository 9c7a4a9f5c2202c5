"""Matrix products with narrow operands and float32 sums, in the backward pass too."""

from contextlib import AbstractContextManager

import jax
import jax.numpy as jnp
from jax import Array

from relae_jax.host.device import policy

CPU_LANES = 16
"""A CPU takes twice as long over a narrow product whose width is not a multiple of this, so it is padded."""
CPU_ROUNDED_BY_BITS = 1 << 14
"""Smaller operands keep XLA's own cast, which stops it from computing them anew for each of their uses."""


def einsum(subscripts: str, a: Array, b: Array, precision: str) -> Array:
    """A product summed in float32. Its operands are "bfloat16", "float32" (TF32 on a GPU) or "highest"."""
    operands, output = subscripts.split("->")
    axis = operands.partition(",")[2].index(output[-1])
    width = b.shape[axis]
    if policy().on_cpu and width % CPU_LANES and 4 < width < 8 * CPU_LANES:
        b = jnp.pad(b, [(0, -width % CPU_LANES if each == axis else 0) for each in range(b.ndim)])
    exactness = "highest" if _is_exact(precision) else "default"
    narrow = _cast(a, precision), _cast(b, precision)
    padded = jnp.einsum(subscripts, *narrow, precision=exactness, preferred_element_type=jnp.float32)
    return padded[..., :width]


def default_precision(precision: str) -> AbstractContextManager[object]:
    """Within it, products that state no precision, as in users' networks, act like `einsum`'s."""
    chosen = "highest" if _is_exact(precision) else "BF16_BF16_F32" if precision == "bfloat16" else None
    return jax.default_matmul_precision(chosen)


def _is_exact(precision: str) -> bool:
    # Left to itself, a TPU would round float32 operands to bfloat16.
    return precision == "highest" or (precision == "float32" and policy().platform == "tpu")


def _cast(operand: Array, precision: str) -> Array:
    if precision != "bfloat16":
        return operand.astype(jnp.float32)
    is_large = operand.dtype == jnp.float32 and operand.size >= CPU_ROUNDED_BY_BITS
    return _round_by_bits(operand) if is_large and policy().on_cpu else operand.astype(jnp.bfloat16)


@jax.custom_jvp
def _round_by_bits(x: Array) -> Array:
    """`astype(bfloat16)`, with ties to even, in 40% of the time: it does not look for unusual NaNs."""
    bits = jax.lax.bitcast_convert_type(x, jnp.uint32)
    upper = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return jax.lax.bitcast_convert_type(upper.astype(jnp.uint16), jnp.bfloat16)


_round_by_bits.defjvps(lambda tangent, rounded, x: tangent.astype(jnp.bfloat16))


def dense(x: Array, kernel: Array, precision: str = "float32", transposed: bool = False) -> Array:
    """x W for `x` (n, inputs) and `kernel` (inputs, outputs), or (outputs, inputs) if `transposed`."""
    return _dense(x, kernel, precision, "oi" if transposed else "io")


def _product(x: Array, kernel: Array, precision: str, layout: str) -> Array:
    if layout == "oi" and policy().on_cpu and x.shape[1] > len(x):
        # Under `vmap` XLA would transpose the kernels. The result is smaller.
        return _transposed(einsum("oi,ni->on", kernel, x, precision))
    return einsum(f"ni,{layout}->no", x, kernel, precision)


def _forward(x: Array, kernel: Array, precision: str, layout: str) -> tuple[Array, tuple[Array, Array]]:
    operands = _cast(x, precision), _cast(kernel, precision)
    return _product(*operands, precision, layout), operands


def _backward(precision: str, layout: str, operands: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    x, kernel = operands
    dx = einsum(f"no,{layout}->ni", dy, kernel, precision)
    if layout == "oi":
        return dx, einsum("on,ni->oi", _transposed(dy), x, precision)
    return dx, einsum("in,no->io", _transposed(x), dy, precision)


def _transposed(matrix: Array) -> Array:
    """The transpose, as a left operand or on its way to one.

    On a CPU it is a copy. XLA would fold it into the product, which then misses the fast kernels and is
    widened to float32; only a flat float32 array behind a barrier stops that.
    """
    if not policy().on_cpu:
        return matrix.T
    return jax.lax.optimization_barrier(matrix.T.astype(jnp.float32).ravel()).reshape(matrix.T.shape)


# Autodiff would multiply a float32 cotangent by a narrow operand, which runs at float32 speed.
_dense = jax.custom_vjp(_product, nondiff_argnums=(2, 3))
_dense.defvjp(_forward, _backward)
