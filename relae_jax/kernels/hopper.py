"""The decoder's last layer, both errors and their gradients, as one kernel for Hopper GPUs (H100, H200).

Products take bfloat16 operands and are summed in float32. Outputs and the threshold are in float32.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.typing import ArrayLike

from relae_jax.errors import InputError
from relae_jax.kernels.hopper_kernel import bf16, f32, run_block
from relae_jax.kernels.hopper_plan import CHUNK, MAX_BATCH, MAX_WIDTH, SHARED_BYTES, Plan, make_plan

FORMS = (("sigmoid", "squared"), ("sigmoid", "cross-entropy"), ("linear", "squared"))


def serves(batch: int, width: int, gram: bool) -> bool:
    """Whether the kernel takes this batch size and last hidden width, for any number of features."""
    if not (CHUNK <= batch <= MAX_BATCH and 1 <= width <= MAX_WIDTH):
        return False
    largest = make_plan(batch, width, gram=gram, sigmoid=False, cross_entropy=False)
    return largest.shared_bytes <= SHARED_BYTES


def loss_and_gradients(
    h: Array,
    w: Array,
    b: Array,
    x: Array,
    similarities: Array | None,
    threshold: ArrayLike | None,
    error_weight: ArrayLike,
    gram_weight: ArrayLike,
    *,
    output: str,
    loss: str,
    revive: bool = False,
) -> tuple[tuple[Array, Array], tuple[Array, Array, Array]]:
    """Both errors of y = output(h w + b), and the gradients of their weighted sum.

    Args:
        h, w, b, x: (n, m) last hidden layer, (m, d) weights, (d,) biases and (n, d) targets.
        similarities: (n, n) x xᵀ before thresholding, or None for no Gram term.
        output, loss: "sigmoid" with "squared" or "cross-entropy", or "linear" with "squared".
        revive: as in `losses.gram_loss`.

    Returns:
        `(error_sum, gram_sum), (dh, dw, db)` in float32. `error_sum` is summed over rows and features, and
        `gram_sum` is Σ (τ(y yᵀ) − τ(similarities))². The gradients are those of
        `error_weight * error_sum + gram_weight * gram_sum`.
    """
    (n, m), d, gram = h.shape, w.shape[1], similarities is not None
    if (output, loss) not in FORMS:
        raise InputError(f"the fused kernel has no {loss} loss on a {output} output; use the plain form")
    if not serves(n, m, gram):
        raise InputError(
            f"the fused kernel takes batches of {CHUNK} to {MAX_BATCH} and widths up to {MAX_WIDTH}, "
            f"not batch {n} and width {m}; use the plain form"
        )
    plan = make_plan(n, m, gram=gram, sigmoid=output == "sigmoid", cross_entropy=loss == "cross-entropy")
    rows, features = plan.tiles * plan.tile, d + -d % CHUNK
    h, w = h.astype(bf16), w.astype(bf16)
    scalars = -jnp.inf if threshold is None else threshold, error_weight, gram_weight, float(revive)
    inputs = {
        "h": _pad(h, rows, plan.width),
        "w": _pad(w, plan.width, features),
        "b": _pad(b.astype(f32), features, value=plan.silent_logit),
        "x": _pad(x.T.astype(bf16 if plan.sigmoid else f32), features, rows),
        "scalars": jnp.stack([jnp.asarray(scalar, f32) for scalar in scalars]),
    }
    if similarities is not None:
        inputs["target"] = _pad(similarities.astype(f32), rows, rows)
    out = _launch(plan, inputs)
    if plan.finishes_gradients:
        dh, dw = out["dh"][:n, :m].astype(f32), out["dw"][:m, :d].astype(f32)
    else:
        dz = out["dz"][:d, :n].T
        dh, dw = (
            jnp.matmul(dz, w.T, preferred_element_type=f32),
            jnp.matmul(h.T, dz, preferred_element_type=f32),
        )
    gram_sum = out["gram_errors"].sum() if gram else jnp.zeros((), f32)
    return (out["errors"].sum(), gram_sum), (dh, dw, out["db"].sum(0)[:d])


def _pad(array: Array, *shape: int, value: float = 0.0) -> Array:
    widths = [(0, size - present) for size, present in zip(shape, array.shape, strict=True)]
    return jnp.pad(array, widths, constant_values=value)


def _launch(plan: Plan, inputs: dict[str, Array]) -> dict[str, Array]:
    """Run one thread block for each tile. Inputs and outputs are named as in `hopper_kernel.Operands`."""
    (features, rows), array = inputs["x"].shape, jax.ShapeDtypeStruct
    outputs = {"errors": array((plan.tiles, CHUNK), f32), "db": array((plan.tiles, features), f32)}
    if plan.gram:
        outputs["gram_errors"] = array((rows,), f32)
    if plan.finishes_gradients:
        outputs |= {"dh": array((rows, plan.width), bf16), "dw": array((plan.width, features), bf16)}
    else:
        outputs["dz"] = array((features, rows), bf16)
    buffers = {
        name: plgpu.SMEM(
            shape,
            bf16 if size == 2 else f32,
            transforms=(plgpu.TilingTransform((8, 128 // size)), plgpu.SwizzleTransform(128)),  # type: ignore[abstract]
        )
        for name, (shape, size) in plan.buffers.items()
    }
    barriers = {
        "h_ready": plgpu.Barrier(num_arrivals=plan.tiles_seen),
        "w_ready": plgpu.Barrier(num_barriers=plan.stages),
        "x_ready": plgpu.Barrier(),
    }
    results = plgpu.kernel(
        partial(run_block, plan, [*inputs, *outputs]),
        out_type=list(outputs.values()),
        scratch_types={**buffers, **barriers},
        grid=(plan.tiles,),
        grid_names=("tile",),
        kernel_name="fused_last_layer",
        compiler_params=plgpu.CompilerParams(approx_math=True),
    )(*inputs.values())
    return dict(zip(outputs, results, strict=True))
