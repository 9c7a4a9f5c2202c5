"""Gives JAX gradients other than those that it would derive."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

Wanted = tuple[bool, bool]
ValueAndGradients = tuple[Array, list[Array | None]]


@jax.custom_vjp
def attach_gradient(value: Array, inputs: Any, gradient: Any) -> Array:
    """`value`, whose gradient in the tree `inputs` is `gradient`. For training, which always needs it."""
    return value


attach_gradient.defvjp(
    lambda value, inputs, gradient: (value, gradient),
    lambda gradient, scale: (None, jax.tree.map(lambda g: scale * g, gradient), None),
)


def clip_passing_gradient(x: Array, low: Array | float, high: Array | float) -> Array:
    """`jnp.clip` with a gradient of 1 everywhere, so that a value that has crossed a bound can come back."""
    fixed = jax.lax.stop_gradient(x)
    return jax.lax.stop_gradient(jnp.clip(fixed, low, high)) + (x - fixed)


def hand_derived(evaluate: Callable[..., ValueAndGradients]) -> Callable[..., Array]:
    """Make `loss(a, b, *constants)` from `evaluate(wanted, a, b, *constants) -> (value, [da, db])`.

    `wanted` says which of a and b are being differentiated; the other's gradient may be None, so it costs
    nothing. The rule is a JVP, which serves forward and reverse mode alike.
    """

    @jax.custom_jvp
    def loss(*arguments: Any) -> Array:
        return evaluate((False, False), *arguments)[0]

    def derivative(arguments: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
        wanted = tuple(not isinstance(tangent, SymbolicZero) for tangent in tangents[:2])
        value, gradients = evaluate(wanted, *arguments)
        changes = [jnp.sum(gradients[i] * tangents[i].astype(value.dtype)) for i in (0, 1) if wanted[i]]
        return value, sum(changes[1:], changes[0]) if changes else jnp.zeros_like(value)

    loss.defjvp(derivative, symbolic_zeros=True)
    return loss
