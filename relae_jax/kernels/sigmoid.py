"""The sigmoid, and the activations made from it, at half the cost of XLA's own on a CPU."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from relae_jax.host.device import policy

_ROUNDER, _ROUNDER_BITS = 1.5 * 2**23, 0x4B400000
"""Added to a float32, it leaves a whole number in the low bits."""
_POWER_OF_TWO = (0.9999993, 0.6931218, 0.24024745, 0.05591786, 0.0095701)  # 2ᶠ on [−½, ½], lowest power first


def sigmoid(z: Array) -> Array:
    """1 / (1 + e⁻ᶻ), within 1e-6."""
    return _by_bits(z) if policy().on_cpu and z.dtype == jnp.float32 else jax.nn.sigmoid(z)


def silu(z: Array) -> Array:
    return z * sigmoid(z)


def gelu(z: Array) -> Array:
    """The tanh form, as `jax.nn.gelu` has it."""
    return z * sigmoid(z * (1.5957691 + 0.07135482 * z * z))


@jax.custom_jvp
def _by_bits(z: Array) -> Array:
    """e⁻ᶻ = 2ᶠ · 2ʷ for a whole w: a polynomial in f, with w added to the bits of its exponent."""
    power = jnp.clip(z * -1.442695, -60, 60)
    bits = lax.bitcast_convert_type(power + _ROUNDER, jnp.int32)
    fraction = power - (bits - _ROUNDER_BITS).astype(jnp.float32)
    near_one = jnp.full_like(z, _POWER_OF_TWO[-1])
    for coefficient in _POWER_OF_TWO[-2::-1]:
        near_one = near_one * fraction + coefficient
    scaled = lax.bitcast_convert_type(near_one, jnp.int32) + (bits << 23)
    return 1 / (1 + lax.bitcast_convert_type(scaled, jnp.float32))


_by_bits.defjvps(lambda tangent, y, z: tangent * (y * (1 - y)))
