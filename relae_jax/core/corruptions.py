"""What a denoising model does to its inputs. A strength of 0 leaves them as they are."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
from jax import Array

GEOMETRIC = ("warp", "shift", "crop", "flip")
FOR_IMAGES = (*GEOMETRIC, "colour")
CORRUPTIONS = (*FOR_IMAGES, "swap", "mask", "noise")
POOL_MARGIN = 8192
"""The number of places at which a row's window of random draws can start."""


def corrupt(
    key: Array, x: Array, shape: tuple[int, ...], strengths: Mapping[str, Array], std: Array
) -> Array:
    """Apply the named corruptions to flat rows `x` (n, features) whose standard deviation is `std`.

    Random draws do not depend on the strengths, so under `vmap` one draw serves every run.
    """
    keys = dict(zip(CORRUPTIONS, jax.random.split(key, len(CORRUPTIONS)), strict=True))
    images = x.reshape(len(x), *shape)
    if strengths.keys() & GEOMETRIC:
        images = move(keys["warp"], images, *(strengths.get(name, 0.0) for name in GEOMETRIC))
    if "colour" in strengths:
        images = recolour(keys["colour"], images, strengths["colour"])
    x = images.reshape(x.shape)
    if "swap" in strengths:
        choose, donate = jax.random.split(keys["swap"])
        others = 1 + _below(len(x) - 1, cell_draws(jax.random.uniform, donate, x.shape))
        rows = jnp.arange(len(x))[:, None] + others
        rows = jnp.where(rows < len(x), rows, rows - len(x))
        donors = jnp.take_along_axis(x, rows, axis=0, mode="promise_in_bounds")
        x = jnp.where(cell_draws(jax.random.uniform, choose, x.shape) < strengths["swap"], donors, x)
    if "mask" in strengths:
        x = jnp.where(cell_draws(jax.random.uniform, keys["mask"], x.shape) < strengths["mask"], 0, x)
    if "noise" in strengths:
        x += strengths["noise"] * std * cell_draws(jax.random.normal, keys["noise"], x.shape)
    return x


def cell_draws(
    sample: Callable[[Array, tuple[int, ...]], Array], key: Array, shape: tuple[int, ...]
) -> Array:
    """Random values (n, features), of which each row is a window at a random place in one fresh pool.

    A row's cells are independent, as with a draw for every cell, which would cost more than the step itself.
    """
    n, features = shape
    if n * features <= features + POOL_MARGIN:
        return sample(key, shape)
    fill, place = jax.random.split(key)
    # Without the barrier, XLA computes the pool's values again for every cell that reads them.
    pool = jax.lax.optimization_barrier(sample(fill, (features + POOL_MARGIN,)))
    starts = _below(POOL_MARGIN, jax.random.uniform(place, (n,)))
    return jax.vmap(lambda start: jax.lax.dynamic_slice(pool, (start,), (features,)))(starts)


def _below(count: int, uniform: Array) -> Array:
    """Whole numbers in [0, count), at a fifth of the cost of `randint`."""
    return (uniform * count).astype(jnp.int32)


def move(
    key: Array,
    images: Array,
    warp: Array | float,
    shift: Array | float,
    crop: Array | float,
    flip: Array | float,
) -> Array:
    """Resample each of `images` (n, h, w, c) through its own random affine map, bilinearly."""
    n, height, width, channels = images.shape
    draws = jax.random.uniform(key, (6, n, 2, 1), minval=-1, maxval=1)
    half = jnp.array([[height - 1], [width - 1]]) / 2
    kept = 1 - crop * jnp.abs(draws[0, :, :1])  # (n, 1, 1): the share of each side that stays in view
    mirror = jnp.where((jnp.abs(draws[1]) < flip) & jnp.array([[False], [True]]), -1, 1)
    rows, columns = jnp.indices((height, width)).reshape(2, -1) - half
    source = jnp.stack([rows, columns]) + warp * (draws[2] * rows + draws[3] * columns)
    source = half + kept * mirror * source + (1 - kept) * half * draws[4] + shift * draws[5]  # (n, 2, h·w)

    def sample(plane: Array, at: Array) -> Array:
        return jax.scipy.ndimage.map_coordinates(plane, list(at), order=1, mode="nearest")

    each_channel = jax.vmap(sample, (2, None), 1)
    return jax.vmap(each_channel)(images, source).reshape(n, height, width, channels)


def recolour(key: Array, images: Array, strength: Array) -> Array:
    """Scale each image's saturation, contrast, brightness and channels by factors within 1 ± strength."""
    n, _, _, channels = images.shape
    draws = strength * jax.random.uniform(key, (4, n, 1, 1, channels), minval=-1, maxval=1)
    saturation, contrast, brightness = draws[:3, ..., :1]
    images += saturation * (images - images.mean(axis=3, keepdims=True))
    images += contrast * (images - images.mean(axis=(1, 2, 3), keepdims=True))
    return images * (1 + brightness) * (1 + draws[3] / 4)
