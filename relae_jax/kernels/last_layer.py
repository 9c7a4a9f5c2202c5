"""The decoder's last layer with the reconstruction and Gram errors, and their hand-derived gradient.

For y = output(h W + b), G = y yᵀ and the cut τ at threshold t,

    loss = error_weight · Σ error(x, y) + gram_weight · Σ (τ(G) − τ(x xᵀ))²
    ∂loss/∂y = error_weight · ∂error/∂y + 4 gram_weight · M y,    with M from `gram_pull`.

M is symmetric, so one product does the work of the two that autodiff makes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from relae_jax.errors import InputError
from relae_jax.host.device import policy
from relae_jax.kernels.products import einsum
from relae_jax.kernels.sigmoid import sigmoid
from relae_jax.losses import cross_entropy, hard_threshold, relate
from relae_jax.losses.gradients import attach_gradient
from relae_jax.losses.relations import gram_pull

Errors = tuple[Array, Array]
"""The reconstruction error summed over rows and features, and the Gram error summed over pairs."""


@dataclass(frozen=True)
class Form:
    """The static choices. `relation` is None where there is no Gram term; `revive` is `gram_loss`'s."""

    output: str = "sigmoid"
    loss: str = "squared"
    relation: str | None = "dot"
    precision: str = "float32"
    revive: bool = False


class Target(NamedTuple):
    """The clean batch `x` (n, d), the errors' weights, and the centre (d,) of the centred relation."""

    x: Array
    error_weight: Array | float = 1.0
    gram_weight: Array | float = 0.0
    threshold: Array | float = 0.0
    centre: Array | None = None


def output_loss(logits: Array, target: Target, form: Form) -> tuple[Array, Errors]:
    """The loss, differentiable in the last layer's `logits` (n, d), and its two errors."""
    return _with_gradient(lambda logits, target: _plain(logits, target, form))(logits, target)


def fused_loss(h: Array, w: Array, b: Array, target: Target, form: Form) -> tuple[Array, Errors]:
    """The same from the layer's input `h` (n, m), `w` (m, d) and `b` (d,), by the kernel for Hopper GPUs."""
    from relae_jax.kernels import hopper

    def fused(layer: tuple[Array, Array, Array], target: Target) -> tuple[Errors, Any]:
        similarities = _similarities(target.x, form) if form.relation else None
        numbers = target.threshold, target.error_weight, target.gram_weight
        options = {"output": form.output, "loss": form.loss, "revive": form.revive}
        return hopper.loss_and_gradients(*layer, target.x, similarities, *numbers, **options)  # type: ignore[arg-type]

    return _with_gradient(fused)((h, w, b), target)


def check_fused(form: Form | None, batch: int, width: int | None) -> None:
    """Refuse what the kernel cannot do. `width` is the last hidden width; None if that layer is not dense."""
    if not policy().is_hopper:
        raise InputError(f"the fused kernel needs a Hopper GPU, not {jax.local_devices()[0].device_kind}")
    from relae_jax.kernels import hopper

    if form is None or form.precision != "bfloat16" or form.relation not in (None, "dot") or width is None:
        raise InputError(
            "the fused kernel needs --precision bfloat16, --relation dot, a dense network, "
            "and the squared error or the cross-entropy"
        )
    if not hopper.serves(batch, width, gram=form.relation is not None):
        raise InputError(f"the fused kernel does not serve batch {batch} with a last hidden width of {width}")


def _similarities(rows: Array, form: Form) -> Array:
    return einsum("id,jd->ij", rows, rows, form.precision)


def _sum_of_squares(values: Array) -> Array:
    """A CPU would store all `values` (n, m) before it summed them. Eight parts are added as they are made."""
    if not policy().on_cpu:
        return jnp.sum(values**2)
    parts = math.gcd(len(values), 8)
    size = len(values) // parts
    partial_sums = sum(values[i * size : (i + 1) * size] ** 2 for i in range(parts))
    return jnp.sum(jax.lax.optimization_barrier(partial_sums))


def _plain(logits: Array, target: Target, form: Form) -> tuple[Errors, Array]:
    """Both errors, and the weighted loss's gradient in the logits."""
    x, t = target.x, target.threshold
    y = sigmoid(logits) if form.output == "sigmoid" else logits
    slope = y * (1 - y) if form.output == "sigmoid" else 1.0
    if form.loss == "squared":
        error, gradient = _sum_of_squares(x - y), 2 * target.error_weight * (y - x) * slope
    else:
        error, gradient = cross_entropy(x, logits) * float(x.size), target.error_weight * (y - x)
    if (relation := form.relation) is None:
        return (error, jnp.zeros_like(error)), gradient

    rows, to_y = jax.vjp(lambda y: relate(y, relation, target.centre), y)
    gram = _similarities(rows, form)
    wanted = _similarities(relate(x, relation, target.centre), form)
    residual = hard_threshold(gram, t) - hard_threshold(wanted, t)
    pull = 4 * target.gram_weight * gram_pull(gram, wanted, t, form.revive)
    (gram_gradient,) = to_y(einsum("ij,jd->id", pull, rows, form.precision))
    return (error, _sum_of_squares(residual)), gradient + gram_gradient * slope


def _with_gradient(
    errors_and_gradient: Callable[[Any, Target], tuple[Errors, Any]],
) -> Callable[[Any, Target], tuple[Array, Errors]]:
    """The weighted loss as a differentiable function, from one that builds its gradient in the same pass."""

    def loss(inputs: Any, target: Target) -> tuple[Array, Errors]:
        errors, gradient = errors_and_gradient(*jax.lax.stop_gradient((inputs, target)))
        total = target.error_weight * errors[0] + target.gram_weight * errors[1]
        return attach_gradient(total, inputs, gradient), errors

    return loss
