"""The squared 2-Wasserstein distance between Gaussians, from matrix products alone."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from relae_jax.errors import InputError
from relae_jax.losses.gradients import ValueAndGradients, Wanted, hand_derived
from relae_jax.losses.operands import as_float, as_square, covariance_factor, paired_rows, product
from relae_jax.losses.roots import normalize, polar_factor, resolution, sqrtm_psd

ROUGH_FLOOR, ROUGH_TOLERANCE = 3e-4, 2e-3


@jax.jit
def gaussian_wasserstein(x: ArrayLike, x_hat: ArrayLike) -> Array:
    """W2² between the Gaussians fitted to two (n, ...) batches, with covariances over n − 1.

        ‖μ − μ′‖² + tr Σ + tr Σ′ − 2 tr (Σ^½ Σ′ Σ^½)^½

    It is never negative, and costs O(n d min(n, d)). Under `vmap`, the work on an unmapped x is shared.

    >>> round(float(gaussian_wasserstein(jnp.eye(3), jnp.eye(3) + 2)), 4)
    12.0
    """
    x, x_hat = paired_rows(x, x_hat)
    return jnp.sum(jnp.mean(x_hat - x, 0) ** 2) + _bures(covariance_factor(x), covariance_factor(x_hat))


@jax.jit
def gaussian_wasserstein_moments(
    mean_a: ArrayLike, cov_a: ArrayLike, mean_b: ArrayLike, cov_b: ArrayLike
) -> Array:
    """W2² between two Gaussians, from means (d,) and covariances (d, d).

    Given samples, prefer `gaussian_wasserstein`: forming a singular covariance loses half the digits.

    >>> round(float(gaussian_wasserstein_moments(jnp.zeros(2), jnp.eye(2), jnp.ones(2), jnp.eye(2))), 3)
    2.0
    """
    mean_a, mean_b, cov_a, cov_b = as_float(mean_a), as_float(mean_b), as_square(cov_a), as_square(cov_b)
    if not mean_a.shape == mean_b.shape == cov_a.shape[:1] == cov_b.shape[:1]:
        shapes = ", ".join(str(part.shape) for part in (mean_a, cov_a, mean_b, cov_b))
        raise InputError(f"the means must be (d,) and the covariances (d, d), but the shapes are {shapes}")
    return jnp.sum((mean_a - mean_b) ** 2) + _bures(*paired_rows(sqrtm_psd(cov_a), sqrtm_psd(cov_b)))


@partial(jax.jit, static_argnames="narrow")
def rough_wasserstein(x: ArrayLike, x_hat: ArrayLike, narrow: bool = False) -> Array:
    """`gaussian_wasserstein` for training: to within a few percent, and differentiable in `x_hat` alone.

    Directions that hold under `ROUGH_FLOOR` of the batches' cross product are left partly unrotated, which
    saves over a third of the steps. `narrow` rounds the products' operands to bfloat16.

    >>> round(float(rough_wasserstein(jnp.eye(3), jnp.eye(3) + 2)), 2)
    12.0
    """
    x, x_hat = paired_rows(jax.lax.stop_gradient(x), x_hat)
    a, b = covariance_factor(x), covariance_factor(x_hat)
    bures = _bures if len(a) > a.shape[1] else hand_derived(partial(_rough_bures, narrow))
    return jnp.sum(jnp.mean(x_hat - x, 0) ** 2) + bures(a, b)


def _rough_bures(narrow: bool, wanted: Wanted, a: Array, b: Array) -> ValueAndGradients:
    """`_bures` for no more rows than features."""

    kind = jnp.bfloat16 if narrow else a.dtype

    def dot(first: Array, second: Array) -> Array:
        return product(first.astype(kind), second.astype(kind), None)

    cross = normalize(dot(b, a.T))[0] + ROUGH_FLOOR * jnp.eye(len(a), dtype=a.dtype)
    gap = b - dot(polar_factor(cross, ROUGH_FLOOR, ROUGH_TOLERANCE, dot), a)
    return jnp.sum(gap**2), [None, 2 * gap]


@hand_derived
def _bures(wanted: Wanted, a: Array, b: Array) -> ValueAndGradients:
    """The covariances' share of W2², for Σ = AᵀA and Σ′ = BᵀB: the least ‖B − QᵀA‖² over rotations Q.

    The best Q is the polar factor of ABᵀ, and can be held constant for the gradient.
    """
    (n, d), floor = a.shape, resolution(a)
    if n > d:  # write A = UᵀF with F (d, d), and rotate F instead
        basis = polar_factor(normalize(a.T)[0], floor)
        factor = product(basis, a)
        floor /= 40  # four more steps, cheap on this side, for the many weak directions of large samples
    else:
        basis, factor = jnp.eye(n, dtype=a.dtype), a
    # Directions too weak to resolve are left unrotated, which is right for a good reconstruction.
    rotation = polar_factor(normalize(product(factor, b.T))[0] + floor * basis, floor)
    gap = b - product(rotation.T, factor)
    value = jnp.sum(jnp.sum(gap**2, 1)) + _lost_variance(rotation, factor)
    if not wanted[0]:
        return value, [None, 2 * gap]
    return value, [2 * (a - product(basis.T, product(rotation, b))), 2 * gap]


def _lost_variance(rotation: Array, factor: Array) -> Array:
    """‖F‖² − ‖QᵀF‖². Where ABᵀ loses rank, Q drops directions, and their variance belongs to the distance."""
    gram = product(factor, factor.T)
    dropped = jnp.eye(len(gram), dtype=gram.dtype) - product(rotation, rotation.T)
    lost = jnp.sum(dropped * gram)
    # Mere rounding error would swamp the distance of a good reconstruction.
    return jnp.where(lost > resolution(gram) / 2 * jnp.trace(gram), lost, 0)
