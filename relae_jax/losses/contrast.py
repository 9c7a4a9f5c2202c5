"""The contrastive losses that keep neighbours together in the code."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from relae_jax.losses.gradients import ValueAndGradients, Wanted, hand_derived
from relae_jax.losses.operands import nonzero, paired_rows, product


@jax.jit
def neighbour_contrast(
    codes_a: ArrayLike, codes_b: ArrayLike, power: ArrayLike | None = None, attraction: ArrayLike = 1.0
) -> Array:
    """InfoNCE over the 2n codes of two (n, k) batches. Row i of one is paired with row i of the other.

        mean over i of −ln (K(i, partner of i) / Σ_{j ≠ i} K(i, j)),    K(i, j) = (1 + ‖zᵢ − zⱼ‖²)⁻²

    The heavy-tailed kernel is kin to that of t-SNE and parametric UMAP. `power` replaces its 2, and a lower
    one spreads the clusters less. `attraction` multiplies the partners' own part, −ln K(i, partner of i).

    >>> round(float(neighbour_contrast(jnp.zeros((2, 1)), jnp.zeros((2, 1)))), 3)
    1.099
    """
    a, b = paired_rows(codes_a, codes_b)
    apart = attraction * jnp.mean(jnp.log1p(jnp.sum((a - b) ** 2, 1)))
    if power is None:  # a square needs no logarithm
        return 2 * apart + _repulsion(a, b)
    return power * apart + _repulsion(a, b, power)


@jax.jit
def cosine_contrast(codes_a: ArrayLike, codes_b: ArrayLike, temperature: ArrayLike = 0.12) -> Array:
    """InfoNCE between two (n, k) batches by angle: each row must pick its partner from the other batch.

        mean over i, and over both directions, of −ln softmax_j (uᵢ · vⱼ / temperature) at j = i

    u = z / √(‖z‖² + mean ‖z‖² / 100) is nearly a unit vector, yet smooth at 0 and for a code of one unit.
    This is the loss of nearest-neighbour contrastive learning (Dwibedi et al., 2021).

    >>> round(float(cosine_contrast(jnp.ones((2, 1)), jnp.ones((2, 1)))), 3)
    0.693
    """
    codes = jnp.stack(paired_rows(codes_a, codes_b))
    lengths = jnp.sum(codes**2, 2, keepdims=True)
    u, v = codes * jax.lax.rsqrt(nonzero(lengths + lengths.mean() / 100))
    logits = product(u / temperature, v.T)
    rivals = jax.nn.logsumexp(logits, 0) + jax.nn.logsumexp(logits, 1)
    return jnp.mean(rivals / 2 - jnp.sum(u * v, 1) / temperature)


@hand_derived
def _repulsion(wanted: Wanted, a: Array, b: Array, power: Any = 2) -> ValueAndGradients:
    """The mean over i of ln Σ_{j ≠ i} K(i, j). The kernel's symmetry makes the gradient one product."""
    codes = jnp.concatenate([a, b])
    codes -= codes.mean(0, keepdims=True)  # distances from dot products cancel far from the origin
    lengths = jnp.sum(codes**2, 1)
    distances = jnp.maximum(lengths[:, None] + lengths[None, :] - 2 * product(codes, codes.T), 0)
    closeness = jnp.where(jnp.eye(len(codes), dtype=bool), 0, 1 / (1 + distances))
    kernel = closeness**power if isinstance(power, int) else jnp.exp(power * jnp.log(closeness))
    totals = jnp.sum(kernel, 1)
    value = jnp.mean(jnp.log(totals))
    if not any(wanted):
        return value, [None, None]
    shares = 1 / totals
    forces = kernel * closeness * (shares[:, None] + shares[None, :])
    gradient = 2 * power / len(codes) * (product(forces, codes) - forces.sum(1, keepdims=True) * codes)
    return value, [gradient[: len(a)], gradient[len(a) :]]
