"""The relational loss: how far the similarities between rows move under reconstruction."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from relae_jax.errors import InputError
from relae_jax.host.device import policy
from relae_jax.losses.gradients import ValueAndGradients, Wanted, hand_derived
from relae_jax.losses.operands import HIGHEST, as_float, as_rows, product
from relae_jax.losses.relations import gram_pull, hard_threshold, relate

CPU_BLOCK, ACCELERATOR_BLOCK = 1024, 4096
State = tuple[Array, list]  # the loss by block of rows, and the two gradients so far


@partial(jax.jit, static_argnames=("relation", "block_size", "precision", "revive"))
def gram_loss(
    x: ArrayLike,
    x_hat: ArrayLike,
    threshold: ArrayLike | None = None,
    *,
    relation: str = "dot",
    block_size: int | None = None,
    precision: lax.PrecisionLike = HIGHEST,
    revive: bool = False,
) -> Array:
    """‖τ(X′X′ᵀ) − τ(XXᵀ)‖² / n², diagonal included, in memory that is linear in n.

    Args:
        x, x_hat: (n, ...) rows, and their reconstruction or codes of any width. Both can be differentiated.
        threshold: τ keeps similarities of at least this, and zeroes the rest. It may be traced.
        relation: "dot", "cosine" or "centred": minus the mean of x, or each its own if the widths differ.
        block_size: the most rows in a block; by default 1,024 on a CPU and 4,096 elsewhere.
        precision: of the products. "default" allows TF32 on a GPU. 16-bit input is multiplied in 16 bits.
        revive: in place of the exact gradient, use one that brings back a similarity of `x_hat` that has
            fallen under the threshold: see `gram_pull`. The value is the same.

    >>> float(gram_loss(jnp.eye(2), 2 * jnp.eye(2)))
    4.5
    """
    x, x_hat = as_rows(x, widen=False), as_rows(x_hat, widen=False)
    if len(x) != len(x_hat):
        raise InputError(f"the two batches must have as many rows, but have {len(x)} and {len(x_hat)}")
    n, d = len(x), max(x.shape[1], x_hat.shape[1])
    dtype = jnp.promote_types(x.dtype, x_hat.dtype)
    if threshold is not None and jnp.ndim(threshold):
        raise InputError("the threshold must be one number; use jax.vmap for several")
    if block_size is None:
        block_size = CPU_BLOCK if policy().on_cpu else ACCELERATOR_BLOCK
    if block_size < 1:
        raise InputError(f"block_size must be at least 1, but is {block_size}")
    centre = as_float(x).mean(0) if relation == "centred" and x.shape == x_hat.shape else None
    x, x_hat = (relate(side.astype(dtype), relation, centre) for side in (x, x_hat))
    if threshold is None and n > d:
        x, x_hat = (jnp.pad(side, ((0, 0), (0, d - side.shape[1]))) for side in (x, x_hat))
        blocks = _Blocks.cover(n, 8 * block_size)  # these blocks are never squared, so can be taller
        return hand_derived(partial(_by_moments, blocks, precision))(x, x_hat)
    by_triangle = partial(_by_triangle, _Blocks.cover(n, block_size), precision, revive)
    return hand_derived(by_triangle)(x, x_hat, threshold)


class _Blocks(NamedTuple):
    """Equal blocks of rows. The last steps back to fit, so that no padded copy of the data is needed."""

    rows: int
    size: int
    number: int

    @classmethod
    def cover(cls, rows: int, limit: int) -> "_Blocks":
        size = math.ceil(rows / math.ceil(rows / limit))
        size = min(size + -size % 16, limit, rows)  # matrix units want multiples of 16
        return cls(rows, size, math.ceil(rows / size))

    def start(self, index: Array) -> Array:
        return jnp.minimum(index * self.size, self.rows - self.size)

    def read(self, array: Array, index: Array) -> Array:
        """A block, with zeros for the rows that the one before it holds. Those add nothing to the loss."""
        block = lax.dynamic_slice_in_dim(array, self.start(index), self.size)
        if self.rows % self.size == 0:
            return block
        fresh = self.start(index) + jnp.arange(self.size) >= index * self.size
        return jnp.where(fresh[:, None], block, 0)

    def add(self, array: Array, index: Array, block: Array) -> Array:
        block += lax.dynamic_slice_in_dim(array, self.start(index), self.size)
        return lax.dynamic_update_slice_in_dim(array, block, self.start(index), 0)


def _by_triangle(
    blocks: _Blocks,
    precision: lax.PrecisionLike,
    revive: bool,
    wanted: Wanted,
    x: Array,
    x_hat: Array,
    threshold: Array | None,
) -> ValueAndGradients:
    """Visit each pair of blocks once. A side's gradient is 4 M X / n², with M from `gram_pull`."""
    dot = partial(product, precision=precision)
    dtype, scale = jnp.promote_types(x.dtype, jnp.float32), float(blocks.rows) ** -2

    def visit(state: State, i: Array, j: Array, mirrored: bool) -> State:
        totals, gradients = state[0], list(state[1])
        sides = [(blocks.read(side, i), blocks.read(side, j)) for side in (x, x_hat)]
        grams = [dot(rows, columns.T) for rows, columns in sides]
        residual = hard_threshold(grams[1], threshold) - hard_threshold(grams[0], threshold)
        totals = totals.at[i].add((1 + mirrored) * scale * jnp.sum(jnp.sum(residual**2, 1)))
        for side in (0, 1):
            if wanted[side]:
                rows, columns = sides[side]
                passed = gram_pull(grams[side], grams[1 - side], threshold, revive and side == 1)
                if x.dtype == jnp.bfloat16:  # float16 stays wide, as a residual can overflow it
                    passed = passed.astype(x.dtype)
                gradients[side] = blocks.add(gradients[side], i, 4 * scale * dot(passed, columns))
                if mirrored:
                    gradients[side] = blocks.add(gradients[side], j, 4 * scale * dot(passed.T, rows))
        return totals, gradients

    def on_diagonal(i: Array, state: State) -> State:
        return visit(state, i, i, mirrored=False)

    def above_diagonal(step: Array, state: State) -> State:
        # Pairing each block with those 1, 2, ... places on, cyclically, meets every pair once.
        distance, i = jnp.divmod(step, blocks.number)
        return visit(state, i, (i + distance + 1) % blocks.number, mirrored=True)

    starts = [jnp.zeros(side.shape, dtype) if w else None for side, w in zip((x, x_hat), wanted, strict=True)]
    state = jnp.zeros(blocks.number, dtype), starts
    if blocks.number == 1:
        state = on_diagonal(jnp.asarray(0), state)
    else:
        state = lax.fori_loop(0, blocks.number, on_diagonal, state)
        state = lax.fori_loop(0, math.comb(blocks.number, 2), above_diagonal, state)
    return state[0].sum(), state[1]


def _by_moments(
    blocks: _Blocks, precision: lax.PrecisionLike, wanted: Wanted, x: Array, x_hat: Array
) -> ValueAndGradients:
    """With no threshold, D = X′ − X and S = X′ + X, the residual is ½ (DSᵀ + SDᵀ), so d × d moments suffice.

    The loss is ½ [⟨DᵀD, SᵀS⟩ + tr (SᵀD)²] / n². Unlike the expansion into three norms, this does not cancel
    near a good reconstruction.
    """
    dot = partial(product, precision=precision)
    dtype, (n, width) = jnp.promote_types(x.dtype, jnp.float32), x.shape

    def difference_and_sum(i: Array) -> tuple[Array, Array]:
        rows, rows_hat = as_float(blocks.read(x, i)), as_float(blocks.read(x_hat, i))
        return rows_hat - rows, rows_hat + rows

    def add_moments(i: Array, moments: tuple[Array, ...]) -> tuple[Array, ...]:
        d, s = difference_and_sum(i)
        return moments[0] + dot(d.T, d) / n, moments[1] + dot(s.T, s) / n, moments[2] + dot(s.T, d) / n

    dd, ss, sd = lax.fori_loop(0, blocks.number, add_moments, (jnp.zeros((width, width), dtype),) * 3)

    def gradient(sign: int) -> Array:
        def add_block(i: Array, total: Array) -> Array:
            d, s = difference_and_sum(i)
            return blocks.add(total, i, (dot(d, sd + sign * ss) + dot(s, dd + sign * sd.T)) / n)

        return lax.fori_loop(0, blocks.number, add_block, jnp.zeros(x.shape, dtype))

    value = jnp.maximum(0.5 * jnp.sum(jnp.sum(dd * ss + sd * sd.T, 1)), 0)
    return value, [gradient(sign) if w else None for sign, w in zip((-1, 1), wanted, strict=True)]
