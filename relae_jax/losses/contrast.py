"""The contrastive loss that keeps neighbours together in the code."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from relae_jax.losses.gradients import ValueAndGradients, Wanted, hand_derived
from relae_jax.losses.operands import paired_rows, product


@jax.jit
def neighbour_contrast(codes_a: ArrayLike, codes_b: ArrayLike) -> Array:
    """InfoNCE over the 2n codes of two (n, k) batches. Row i of one is paired with row i of the other.

        mean over i of −ln (K(i, partner of i) / Σ_{j ≠ i} K(i, j)),    K(i, j) = (1 + ‖zᵢ − zⱼ‖²)⁻²

    The heavy-tailed kernel is kin to that of t-SNE and parametric UMAP.
    """
    a, b = paired_rows(codes_a, codes_b)
    return 2 * jnp.mean(jnp.log1p(jnp.sum((a - b) ** 2, 1))) + _repulsion(a, b)


@hand_derived
def _repulsion(wanted: Wanted, a: Array, b: Array) -> ValueAndGradients:
    """The mean over i of ln Σ_{j ≠ i} K(i, j). The kernel's symmetry makes the gradient one product."""
    codes = jnp.concatenate([a, b])
    codes -= codes.mean(0, keepdims=True)  # distances from dot products cancel far from the origin
    lengths = jnp.sum(codes**2, 1)
    distances = jnp.maximum(lengths[:, None] + lengths[None, :] - 2 * product(codes, codes.T), 0)
    closeness = jnp.where(jnp.eye(len(codes), dtype=bool), 0, 1 / (1 + distances))
    totals = jnp.sum(closeness**2, 1)
    value = jnp.mean(jnp.log(totals))
    if not any(wanted):
        return value, [None, None]
    shares = 1 / totals
    forces = closeness**3 * (shares[:, None] + shares[None, :])
    gradient = 4 / len(codes) * (product(forces, codes) - forces.sum(1, keepdims=True) * codes)
    return value, [gradient[: len(a)], gradient[len(a) :]]
