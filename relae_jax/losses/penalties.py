"""Penalties on the weights, the code and the encoder."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from relae_jax.errors import InputError
from relae_jax.losses.operands import as_float, as_rows, paired_rows, product

SMALLEST_RATE = 1e-6


def weight_decay(weights: Any) -> Array:
    """The sum of squares of every array in a pytree. Leave out the biases if they should go free.

    >>> round(float(weight_decay({"kernel": jnp.ones((2, 3))})), 3)
    6.0
    """
    return jnp.asarray(sum((jnp.sum(as_float(leaf) ** 2) for leaf in jax.tree.leaves(weights)), 0.0))


def activation_sparsity(activations: ArrayLike, target: ArrayLike) -> Array:
    """Σ over units of KL(Bernoulli(target) ‖ Bernoulli(mean activation)), for activations (n, k) in [0, 1].

    Both rates are clipped to [1e-6, 1 − 1e-6], so value and gradient are finite for any input.

    >>> round(float(activation_sparsity(jnp.full((4, 2), 0.5), 0.1)), 3)
    0.736
    """
    rate = jnp.clip(as_rows(activations).mean(0), SMALLEST_RATE, 1 - SMALLEST_RATE)
    goal = jnp.clip(jnp.asarray(target, rate.dtype), SMALLEST_RATE, 1 - SMALLEST_RATE)
    return jnp.sum(goal * jnp.log(goal / rate) + (1 - goal) * (jnp.log1p(-goal) - jnp.log1p(-rate)))


def gaussian_kl(mean: ArrayLike, log_variance: ArrayLike) -> Array:
    """KL(N(mean, variance) ‖ N(0, I)) in nats a row, for (n, k) diagonal Gaussians.

    >>> round(float(gaussian_kl(jnp.ones((4, 2)), jnp.zeros((4, 2)))), 3)
    1.0
    """
    mean, log_variance = paired_rows(mean, log_variance)
    return 0.5 * jnp.sum(mean**2 + (jnp.expm1(log_variance) - log_variance)) / len(mean)


def contraction(
    encode: Callable[[Array], Array],
    inputs: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    elementwise: bool = False,
) -> Array:
    """The mean over rows of ‖∂code / ∂x‖², the exact squared Frobenius norm of the encoder's Jacobian.

    Args:
        encode: maps a batch to its codes, each row on its own.
        inputs: (n, ...) the batch.
        weights: (m, d) those of a first dense layer. `inputs` are then its pre-activations x Wᵀ + b (n, m)
            and `encode` is the rest of the encoder, which saves forming an (n, latent, d) Jacobian.
        elementwise: `encode` is only an activation, so that the norm has a closed form.

    >>> round(float(contraction(lambda x: 3 * x, jnp.ones((4, 2)))), 3)
    18.0
    """
    inputs = as_float(inputs, widen=False)
    n, m = as_rows(inputs).shape
    if weights is not None:
        weights = as_float(weights)
        if weights.ndim != 2 or len(weights) != m:
            raise InputError(f"{m} pre-activations need weights shaped ({m}, d), but got {weights.shape}")
    if elementwise:
        slopes = as_rows(jax.jvp(encode, (inputs,), (jnp.ones_like(inputs),))[1])
        squares = jnp.mean(slopes**2, 0)
        return jnp.sum(squares if weights is None else squares * jnp.sum(weights**2, 1))

    codes, pull_back = jax.vjp(lambda batch: encode(batch).reshape(n, -1), inputs)
    # Rows are independent, so one pull-back gives a unit's gradient for every row.
    units = jnp.eye(codes.shape[1], dtype=codes.dtype)
    jacobian = jax.vmap(lambda unit: pull_back(jnp.broadcast_to(unit, codes.shape))[0])(units)
    jacobian = as_float(jacobian).reshape(-1, m)
    if weights is None:
        return jnp.sum(jacobian**2) / n
    if m > weights.shape[1]:  # the layer widens, so the full Jacobian is the smaller array
        return jnp.sum(product(jacobian, weights) ** 2) / n
    return jnp.sum(jacobian * product(jacobian, product(weights, weights.T))) / n
