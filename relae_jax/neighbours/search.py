"""Exact nearest neighbours on the device or the host, a tile of the distance matrix at a time."""

from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from relae_jax.errors import InputError, unknown
from relae_jax.host.device import policy

QUERY_TILE = 512
REFERENCE_TILE = 8192
HOST_VALUES = 1 << 22  # distances that the host holds at once
GROUP = 8  # columns that `largest` passes over with one comparison


def bucket(count: int) -> int:
    """`count` rounded up to one of a few sizes, so that similar inputs share a compiled program."""
    step = max(128, 1 << max(count.bit_length() - 4, 0))
    return max(1, -(-count // step)) * step


def pad_rows(x: Any, count: int, value: float = 0, axis: int = 0) -> Any:
    """A NumPy or JAX array, lengthened to `count` along `axis`."""
    widths = [(0, 0)] * x.ndim
    widths[axis] = (0, count - x.shape[axis])
    return x if x.shape[axis] == count else x.__array_namespace__().pad(x, widths, constant_values=value)


def unit_rows(x: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1, in float32. Zero rows stay zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", x, x, dtype=np.float64))
    return np.multiply(x, (1 / np.where(lengths > 0, lengths, 1)).astype(np.float32)[:, None], dtype="f4")


def largest(scores: Any, k: int) -> tuple[Any, Any]:
    """`lax.top_k` of a NumPy or JAX array (rows, columns), quicker on long rows.

    The k largest entries lie in the k groups of columns with the largest maxima, so only those are ranked.
    """
    xp, (rows, columns) = scores.__array_namespace__(), scores.shape
    groups = columns // GROUP
    if columns % GROUP or groups < 4 * k:
        return _top_k(scores, k)
    _, chosen = largest(scores.reshape(rows, GROUP, groups).max(axis=1), k)
    candidates = (chosen[:, :, None] + groups * xp.arange(GROUP)).reshape(rows, -1)
    values, places = _top_k(xp.take_along_axis(scores, candidates, axis=1), k)
    return values, xp.take_along_axis(candidates, places, axis=1)


def _top_k(scores: Any, k: int) -> tuple[Any, Any]:
    if not isinstance(scores, np.ndarray):
        return jax.lax.top_k(scores, k)
    places = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(scores, places, axis=1), places


def merge(
    best: tuple[jax.Array, jax.Array], scores: jax.Array, ids: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Fold a tile of scores (queries, references), whose columns are `ids`, into the running top k."""
    k = best[0].shape[1]
    values, columns = largest(scores, min(k, scores.shape[1]))
    values, places = jax.lax.top_k(jnp.concatenate([best[0], values], axis=1), k)
    return values, jnp.take_along_axis(jnp.concatenate([best[1], ids[columns]], axis=1), places, axis=1)


@partial(jax.jit, static_argnames="k")
def _search_tile(
    queries: jax.Array, own: jax.Array, references: jax.Array, offsets: jax.Array, k: int
) -> tuple[jax.Array, jax.Array]:
    """The k references with the largest q·r + offset, out of (tiles, rows, features); never row `own`."""

    def visit(best: tuple[jax.Array, jax.Array], tile: tuple[jax.Array, ...]) -> tuple[tuple, None]:
        rows, offset, ids = tile
        scores = jnp.matmul(queries, rows.T, precision="highest") + offset
        return merge(best, jnp.where(ids == own[:, None], -jnp.inf, scores), ids), None

    ids = jnp.arange(offsets.size, dtype=jnp.int32).reshape(offsets.shape)
    start = jnp.full((len(queries), k), -jnp.inf, jnp.float32), jnp.zeros((len(queries), k), jnp.int32)
    return jax.lax.scan(visit, start, (references, offsets, ids))[0]


def nearest(
    queries: np.ndarray,
    references: np.ndarray,
    k: int,
    *,
    metric: Literal["euclidean", "cosine"] = "euclidean",
    exclude_self: bool = False,
) -> np.ndarray:
    """For each query (m, features), the positions (m, k) of its nearest references (n, features), in order.

    With `exclude_self`, query i is reference i and is not its own neighbour. Memory is linear in m + n.
    """
    if not 0 < k <= len(references) - exclude_self:
        raise InputError(f"cannot find {k} neighbours among {len(references) - exclude_self} rows; lower k")
    queries, references = np.asarray(queries), np.asarray(references)
    if metric == "cosine":
        offsets = np.zeros(len(references), np.float32)
        return _search(unit_rows(queries), unit_rows(references), offsets, k, exclude_self)
    if metric != "euclidean":
        raise unknown("distance", metric, ["euclidean", "cosine"])
    return search(queries, references, k, exclude_self=exclude_self)


def search(queries: Any, references: Any, k: int, *, exclude_self: bool = False) -> Any:
    """Euclidean `nearest` with no checks, for NumPy arrays and for JAX arrays under `vmap`."""
    # −½‖q − r‖² = q·r − ½‖r‖² + a constant, which cancels badly in float32 away from the origin.
    centre = references.mean(axis=0)
    queries, references = ((x - centre).astype(np.float32, copy=False) for x in (queries, references))
    with jax.default_matmul_precision("highest"):
        offsets = -0.5 * references.__array_namespace__().einsum("ij,ij->i", references, references)
    return _search(queries, references, offsets, k, exclude_self)


def _search(queries: Any, references: Any, offsets: Any, k: int, exclude_self: bool) -> Any:
    """The k references with the largest q·r + offset. No result is waited for until all work is sent."""
    if isinstance(queries, np.ndarray) and policy().on_cpu and len(references) <= HOST_VALUES // 32:
        return _search_on_host(queries, references, offsets, k, exclude_self)
    tiles = -(-len(references) // REFERENCE_TILE)
    size = bucket(-(-len(references) // tiles))
    tiled = jax.device_put(pad_rows(references, tiles * size).reshape(tiles, size, -1))
    tiled_offsets = jax.device_put(pad_rows(offsets, tiles * size, -np.inf).reshape(tiles, size))
    step, found = min(QUERY_TILE, bucket(len(queries))), []
    for start in range(0, max(1, len(queries)), step):
        own = np.arange(start, start + step, dtype=np.int32) if exclude_self else np.full(step, -1, np.int32)
        tile = pad_rows(queries[start : start + step], step)
        found.append(_search_tile(tile, own, tiled, tiled_offsets, k)[1])
    return queries.__array_namespace__().concatenate(found)[: len(queries)]


def _search_on_host(
    queries: np.ndarray, references: np.ndarray, offsets: np.ndarray, k: int, exclude_self: bool
) -> np.ndarray:
    """On a CPU, BLAS is quicker at this than XLA, and needs no compiling. Offsets join the product."""
    count, size = len(references), bucket(len(references))
    extended = np.concatenate([references, offsets[:, None]], axis=1)
    queries = np.pad(queries, [(0, 0), (0, 1)], constant_values=1)
    step = max(1, min(len(queries), HOST_VALUES // size))
    found, scores = np.empty((len(queries), k), np.int32), np.full((step, size), -np.inf, np.float32)
    for start in range(0, len(queries), step):
        own = np.arange(start, min(start + step, len(queries)))
        np.matmul(queries[own], extended.T, out=scores[: len(own), :count])
        if exclude_self:
            scores[own - start, own] = -np.inf
        found[own] = largest(scores[: len(own)], k)[1]
    return found
