"""The table of what a denoising model can do to its inputs. A strength of 0 leaves them as they are."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from relae_jax.core.calling import call, is_off, stream_of
from relae_jax.errors import InputError
from relae_jax.settings import declare

POOL_MARGIN = 8192
"""The number of places at which a row's window of random draws can start."""


@dataclass(frozen=True)
class Corruption:
    apply: Callable[..., Array]
    """`apply(key, x, *strengths)`. Further parameters may name statistics, such as `std`."""
    strengths: tuple[str, ...]
    """The settings that control it."""
    stream: int
    """Tells its random draws from the others'. They are applied in the order of these numbers."""
    images: bool = False
    """It takes (n, height, width, channels), where the others take (n, features)."""


def active_corruptions(strengths: Collection[str], values: Mapping[str, Any]) -> tuple[Corruption, ...]:
    """Those that one of the named `strengths` may switch on, in the order in which they apply."""
    on = {name for name in strengths if not is_off(values[name])}
    return tuple(sorted((c for c in CORRUPTIONS.values() if on & set(c.strengths)), key=lambda c: c.stream))


def corrupt(
    key: Array, x: Array, shape: tuple[int, ...], strengths: Collection[str], values: Mapping[str, Any]
) -> Array:
    """Corrupt flat rows `x` (n, features), each of this `shape`, by the named settings of `values`.

    Random draws do not depend on the strengths, so under `vmap` one draw serves every run.
    """
    for corruption in active_corruptions(strengths, values):
        own = [values[name] if name in strengths else 0.0 for name in corruption.strengths]
        rows = as_images(x, shape, " or ".join(corruption.strengths)) if corruption.images else x
        own_key = jax.random.fold_in(key, corruption.stream)
        x = call(corruption.apply, own_key, rows, *own, offered=values).reshape(x.shape)
    return x


def as_images(x: Array, shape: tuple[int, ...], setting: str) -> Array:
    """Flat rows (n, features) as (n, height, width, channels), for a `setting` that needs them so."""
    if len(shape) != 3:
        raise InputError(f"{setting} needs images, but a row has the shape {shape}")
    return x.reshape(len(x), *shape)


def register_corruption(
    name: str, apply: Callable[[Array, Array, Array], Array], images: bool = False
) -> None:
    """Make `name` a setting of denoising models, 0 by default: the strength in `apply(key, x, strength)`.

    `x` is (n, features), or (n, height, width, channels) with `images`. At 0 the rows stay as they are.

    >>> import jax, jax.numpy as jnp, relae_jax
    >>> def salt(key, x, strength):
    ...     return jnp.where(jax.random.uniform(key, x.shape) < strength, 1, x)
    >>> relae_jax.register_corruption("salt", salt)
    >>> study = relae_jax.Study(model="dae", noise=0, sweep={"salt": [0, 0.1, 0.3]})
    """
    declare({name: 0.0})

    def guarded(key: Array, x: Array, strength: Array) -> Array:
        corrupted = apply(key, x, strength)
        if jnp.shape(corrupted) != x.shape:
            raise InputError(
                f"corruption {name!r} turned rows of shape {x.shape} into {jnp.shape(corrupted)}"
            )
        return jnp.where(strength == 0, x, corrupted)  # as where it is 0 in every run, and is left out

    CORRUPTIONS[name] = Corruption(guarded, (name,), stream_of(name), images)


def swap(key: Array, x: Array, share: Array) -> Array:
    """Take this share of the cells from the same column of other rows."""
    choose, donate = jax.random.split(key)
    others = 1 + _below(len(x) - 1, cell_draws(jax.random.uniform, donate, x.shape))
    rows = jnp.arange(len(x))[:, None] + others
    rows = jnp.where(rows < len(x), rows, rows - len(x))
    donors = jnp.take_along_axis(x, rows, axis=0, mode="promise_in_bounds")
    return jnp.where(cell_draws(jax.random.uniform, choose, x.shape) < share, donors, x)


def mask(key: Array, x: Array, share: Array) -> Array:
    return jnp.where(cell_draws(jax.random.uniform, key, x.shape) < share, 0, x)


def add_noise(key: Array, x: Array, strength: Array, std: Array) -> Array:
    return x + strength * std * cell_draws(jax.random.normal, key, x.shape)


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


CORRUPTIONS = {
    "warp": Corruption(move, ("warp", "shift", "crop", "flip"), stream=0, images=True),
    "colour": Corruption(recolour, ("colour",), stream=4, images=True),
    "swap": Corruption(swap, ("swap",), stream=5),
    "mask": Corruption(mask, ("mask",), stream=6),
    "noise": Corruption(add_noise, ("noise",), stream=7),
}
