"""The body of the fused kernel, in Mosaic GPU. `hopper.py` pads its operands and launches it.

The reconstruction never reaches device memory. It is formed 64 features at a time, laid out features × rows:
once to build the Gram matrix, and once more for the gradients. Tile 0 is always the block's own.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, __version_info__, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from relae_jax.kernels.hopper_plan import CHUNK, Plan

Ref = Any
f32, bf16 = jnp.float32, jnp.bfloat16
MATRIX = plgpu.Layout.WGMMA
COLUMN = MATRIX.reduce(1)
"""How the threads' registers hold a product's result, and a vector with one entry for each of its rows."""


class Operands(NamedTuple):
    """The references in device memory, inputs first. All shapes are padded."""

    h: Ref  # (rows, width)
    w: Ref  # (width, features)
    b: Ref  # (features,)
    x: Ref  # (features, rows)
    scalars: Ref  # threshold, error weight, Gram weight, and 1 to revive or else 0
    errors: Ref  # (tiles, CHUNK) partial sums
    db: Ref  # (tiles, features)
    target: Ref = None  # (rows, rows) similarities
    gram_errors: Ref = None  # (rows,) partial sums
    dh: Ref = None  # (rows, width)
    dw: Ref = None  # (width, features)
    dz: Ref = None  # (features, rows), in place of dh and dw


def product(a: Ref, b: Ref) -> Array:
    """a @ b on the tensor cores. b is in shared memory; a may be in registers."""

    def multiply(accumulator: Ref) -> Array:
        plgpu.wgmma(accumulator, a, b)
        return accumulator[...]

    return pl.run_scoped(multiply, plgpu.ACC((a.shape[0], b.shape[1]), f32))


def add_product(total: Array, a: Ref, b: Ref) -> Array:
    """total + a @ b, in the registers of `total`."""
    return pl.run_state(lambda accumulator: plgpu.wgmma(accumulator, a, b))(plgpu.ACC.init(total))


def _zeros(*shape: int) -> Array:
    return plgpu.layout_cast(jnp.zeros(shape, f32), MATRIX if len(shape) == 2 else COLUMN)


def _transposed(matrix: Ref) -> Ref:
    return matrix.transpose((1, 0))


def _features(chunk: Array | int) -> Any:
    return pl.ds(chunk * CHUNK, CHUNK)


def _load(source: Ref, layout: Any) -> Array:
    """Read from device memory straight into registers."""
    index = ((),) if __version_info__ < (0, 11) else ()  # required before JAX 0.11, and deprecated since
    return plgpu.load(source, *index, layout=layout, optimized=False)


def _share(buffer: Ref, value: Array) -> None:
    """Write to shared memory, where the tensor cores and asynchronous copies can read it."""
    buffer[...] = value.astype(bf16)
    plgpu.commit_smem()


def run_block(plan: Plan, names: Sequence[str], *references: Ref, **shared: Ref) -> None:
    """The kernel's entry point. `names` are the fields of `Operands` that `references` fill."""
    block = _Block(plan, Operands(**dict(zip(names, references, strict=True))), shared)
    block.start()
    if plan.gram:
        block.compare_similarities()
    block.take_gradients()


class _Block:
    """One thread block's work. A step is one chunk of features; steps count on through both passes."""

    def __init__(self, plan: Plan, device: Operands, shared: dict[str, Ref]) -> None:
        self.plan, self.device, self.shared = plan, device, shared
        self.chunks = device.w.shape[1] // CHUNK
        self.steps = self.chunks * (2 if plan.gram else 1)
        self.index = lax.axis_index("tile") if plan.tiles > 1 else 0
        self.threshold, self.error_weight, self.gram_weight = (device.scalars[i] for i in range(3))
        # The cut for a target that revives its pair: the threshold, or one that nothing passes.
        self.reviving_cut = jnp.where(device.scalars[3] > 0, self.threshold, jnp.inf)

    def first_row(self, tile: int) -> Array | int:
        return 0 if self.plan.tiles == 1 else lax.rem(self.index + tile, self.plan.tiles) * self.plan.tile

    def rows(self, tile: int) -> Any:
        return pl.ds(self.first_row(tile), self.plan.tile)

    def slot(self, name: str, step: Array) -> Ref:
        return self.shared[name].at[lax.rem(step, self.plan.stages)]

    def fetch_w(self, step: Array) -> None:
        @pl.when(step < self.steps)
        def _() -> None:
            source = self.device.w.at[:, _features(lax.rem(step, self.chunks))]
            plgpu.copy_gmem_to_smem(source, self.slot("w", step), self.slot("w_ready", step))

    def fetch_x(self, chunk: Array | int) -> None:
        source = self.device.x.at[_features(chunk), self.rows(0)]
        plgpu.copy_gmem_to_smem(source, self.shared["x"], self.shared["x_ready"])

    def start(self) -> None:
        for tile in range(self.plan.tiles_seen):
            source = self.device.h.at[self.rows(tile)]
            plgpu.copy_gmem_to_smem(source, self.shared["h"].at[tile], self.shared["h_ready"])
        for step in range(self.plan.stages):
            self.fetch_w(jnp.int32(step))
        self.fetch_x(0)
        plgpu.barrier_wait(self.shared["h_ready"])

    def await_layer(self, step: Array) -> Array:
        """Wait for this step's weights, and return its biases."""
        chunk = _features(lax.rem(step, self.chunks))
        bias = _load(self.device.b.at[chunk], COLUMN)
        plgpu.barrier_wait(self.slot("w_ready", step))
        return bias

    def logits(self, step: Array, bias: Array, tile: int) -> Array:
        z = product(_transposed(self.slot("w", step)), _transposed(self.shared["h"].at[tile]))
        z += lax.broadcast_in_dim(bias, z.shape, [0])
        if self.plan.batch % self.plan.tile == 0:
            return z
        row = plgpu.broadcasted_iota(jnp.int32, z.shape, 1, layout=MATRIX)
        return jnp.where(row < self.plan.batch - self.first_row(tile), z, self.plan.silent_logit)

    def output(self, z: Array) -> Array:
        return 0.5 * jnp.tanh(0.5 * z) + 0.5 if self.plan.sigmoid else z

    def compare_similarities(self) -> None:
        """Build this block's strip of the Gram matrix. Leave in `pull` the M for which dL/dy = M y."""
        plan, shared = self.plan, self.shared

        def add_chunk(step: Array, grams: list[Array]) -> list[Array]:
            bias, grams = self.await_layer(step), list(grams)
            for tile in range(plan.tiles):
                y = shared["other" if tile else "own"]
                _share(y, self.output(self.logits(step, bias, tile)))
                if tile == plan.tiles - 1:
                    self.fetch_w(step + plan.stages)
                grams[tile] = add_product(grams[tile], _transposed(y), shared["own"])
            return grams

        grams = lax.fori_loop(0, self.chunks, add_chunk, [_zeros(plan.tile, plan.tile)] * plan.tiles)
        errors = _zeros(plan.tile)
        for tile, gram in enumerate(grams):
            uncut = _load(self.device.target.at[self.rows(tile), self.rows(0)], MATRIX)
            target, kept = jnp.where(uncut >= self.threshold, uncut, 0.0), gram >= self.threshold
            residual = jnp.where(kept, gram, 0.0) - target
            errors += (residual * residual).sum(1)
            pull = jnp.where(kept, residual, jnp.where(uncut >= self.reviving_cut, gram - target, 0.0))
            _share(shared[f"pull{tile}"], pull * (4 * self.gram_weight))
        self.device.gram_errors[self.rows(0)] = errors

    def logit_gradient(self, step: Array) -> tuple[Array, Array]:
        """dL/dz for this step's features and the block's own rows, and each feature's summed error."""
        plan, bias = self.plan, self.await_layer(step)
        z = self.logits(step, bias, 0)
        y = self.output(z)
        plgpu.barrier_wait(self.shared["x_ready"])
        x = self.shared["x"][...].astype(f32)
        gap = y - x
        # What must outlive the products below is kept in 16 bits, to spare registers.
        slope = (y - y * y).astype(bf16) if plan.sigmoid else None
        if plan.cross_entropy:
            errors = (jnp.maximum(z, 0.0) + jnp.log(1 + jnp.exp(-jnp.abs(z))) - x * z).sum(1)
            direct = gap * self.error_weight
            if not plan.gram:
                return direct, errors
            direct, dy = direct.astype(bf16), _zeros(*z.shape)
        else:
            errors, dy = (gap * gap).sum(1), gap * (2 * self.error_weight)
        for tile in range(plan.tiles if plan.gram else 0):
            rows = self.output(self.logits(step, bias, tile)) if tile else y
            dy = add_product(dy, rows.astype(bf16), self.shared[f"pull{tile}"])
        dz = dy if slope is None else dy * slope.astype(f32)
        return (dz + direct.astype(f32) if plan.cross_entropy else dz), errors

    def take_gradients(self) -> None:
        plan, device, shared = self.plan, self.device, self.shared
        h, dz_shared = shared["h"].at[0], shared["own"]

        def add_chunk(chunk: Array, totals: tuple[Array, Any]) -> tuple[Array, Any]:
            step, (errors, dh) = chunk + self.steps - self.chunks, totals
            dz, chunk_errors = self.logit_gradient(step)
            device.db[self.index, _features(chunk)] = dz.sum(1)
            if not plan.finishes_gradients:
                plgpu.wait_smem_to_gmem(0, wait_read_only=True)
            _share(dz_shared, dz)
            pl.when(chunk + 1 < self.chunks)(partial(self.fetch_x, chunk + 1))
            if plan.finishes_gradients:
                dw = product(_transposed(h), _transposed(dz_shared))
                plgpu.wait_smem_to_gmem(0, wait_read_only=True)
                _share(shared["dw"], dw)
                plgpu.copy_smem_to_gmem(shared["dw"], device.dw.at[:, _features(chunk)])
                dh = add_product(dh, _transposed(dz_shared), _transposed(self.slot("w", step)))
            else:
                plgpu.copy_smem_to_gmem(dz_shared, device.dz.at[_features(chunk), self.rows(0)])
            self.fetch_w(step + plan.stages)
            return errors + chunk_errors, dh

        dh = _zeros(plan.tile, plan.width) if plan.finishes_gradients else None
        errors, dh = lax.fori_loop(0, self.chunks, add_chunk, (_zeros(CHUNK), dh))
        device.errors[self.index] = errors
        if plan.finishes_gradients:
            _share(h, dh)
            plgpu.copy_smem_to_gmem(h, device.dh)
        plgpu.wait_smem_to_gmem(0)
