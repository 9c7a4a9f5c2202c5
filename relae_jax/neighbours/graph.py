"""The cosine neighbour graph of a fold's rows, in time about linear in their number.

Few rows are searched exactly. More are clustered into cells, and a row is compared, in all its features,
with the rows that lie near its cell. Rows beyond one part's memory are first cut into compact parts.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from relae_jax.errors import InputError
from relae_jax.neighbours.search import merge, nearest, pad_rows, unit_rows

if TYPE_CHECKING:
    from relae_jax.data.folds import Rows

EXACT_ROWS = 12_000
PART_ROWS = 100_000
PART_VALUES = 160_000_000
CELL_ROWS = 256
NEAR_CELLS = 10  # a row is a candidate for the members of this many cells
MOST_CANDIDATES = 16_384  # bounds the work when duplicates crowd one cell
QUERY_TILE, CANDIDATE_TILE = 128, 1024
READ_VALUES = 1 << 21


def neighbour_graph(rows: "Rows", k: int, seed: int = 0) -> np.ndarray:
    """Each row's k cosine neighbours, nearest first, as positions (n, k) in `rows`.

    A row is not its own neighbour unless it is the only one. With k rows or fewer, neighbours repeat.
    """
    if k < 1:
        raise InputError(f"the number of neighbours must be at least 1, not {k}")
    random = np.random.default_rng(seed)
    graph = np.zeros((len(rows), k), np.int32)
    if len(rows) < 2:
        return graph
    for part in _parts(rows, k, random):
        count = min(k, len(part) - 1)
        x = _read_unit_rows(rows, part)
        if len(part) <= EXACT_ROWS:
            found = nearest(x, x, count, metric="cosine", exclude_self=True)
        else:
            found = _search_cells(x, count, random)
        graph[part] = part[found[:, np.arange(k) % count]]
    return graph


def _unit_blocks(rows: "Rows", positions: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    step = max(1, READ_VALUES // rows.preprocessor.width)
    for start in range(0, len(positions), step):
        place = slice(start, start + step)
        yield place, unit_rows(rows.features(positions[place]))


def _read_unit_rows(rows: "Rows", positions: np.ndarray) -> np.ndarray:
    x = np.empty((len(positions), rows.preprocessor.width), np.float32)
    for place, block in _unit_blocks(rows, positions):
        x[place] = block
    return x


def _parts(rows: "Rows", k: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Sorted positions of parts that fit in memory: halves, over and over, along the widest direction."""
    everything = np.arange(len(rows))
    limit = max(min(PART_ROWS, PART_VALUES // rows.preprocessor.width), 2 * k + 2)
    if len(rows) <= limit:
        yield everything
        return
    sample = _read_unit_rows(rows, np.sort(random.choice(len(rows), min(limit, 4096), replace=False)))
    sample -= sample.mean(axis=0)
    directions = sample[:16].T
    for _ in range(3):  # subspace iteration towards the principal directions
        directions = np.linalg.qr(sample.T @ (sample @ directions))[0]
    sketch = np.concatenate([block @ directions for _, block in _unit_blocks(rows, everything)])
    pending = [everything]
    while pending:
        part = pending.pop()
        if len(part) <= limit:
            yield np.sort(part)
            continue
        points = sketch[part]
        widest = np.linalg.eigh(np.atleast_2d(np.cov(points[:: 1 + len(part) // 50_000].T)))[1][:, -1]
        pending += np.array_split(part[np.argpartition(points @ widest, len(part) // 2)], 2)


def _cell_centres(x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A few rounds of spherical k-means on a sample."""
    cells = max(NEAR_CELLS, len(x) // CELL_ROWS)
    sample = x[random.permutation(len(x))[: 48 * cells]]
    centres = sample[:cells]
    for _ in range(4):
        cell = (sample @ centres.T).argmax(axis=1)
        members = scipy.sparse.csr_array(
            (np.ones(len(sample), np.float32), (cell, np.arange(len(sample)))), shape=(cells, len(sample))
        )
        centres = unit_rows(members @ sample)
    return centres


@jax.jit
def _near_cells(x: jax.Array, centres: jax.Array) -> jax.Array:
    return jax.lax.top_k(jnp.matmul(x, centres.T, precision="highest"), NEAR_CELLS)[1]


@jax.jit
def _gather(x: jax.Array, ids: jax.Array) -> jax.Array:
    return x[ids]


@jax.jit
def _visit(
    best: tuple[jax.Array, jax.Array], x: jax.Array, queries: jax.Array, rows: jax.Array, ids: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Compare the rows `queries` of x with candidate `rows`, whose positions are `ids` (−1 for padding)."""
    scores = jnp.matmul(x[queries], rows.T, precision="highest")
    return merge(best, jnp.where((ids < 0) | (ids == queries[:, None]), -jnp.inf, scores), ids)


def _tiles(ids: np.ndarray, size: int) -> np.ndarray:
    return pad_rows(ids.astype(np.int32), -(-len(ids) // size) * size, -1).reshape(-1, size)


def _search_cells(x: np.ndarray, k: int, random: np.random.Generator) -> np.ndarray:
    """Approximate neighbours (n, k) of unit rows."""
    n, centres = len(x), _cell_centres(x, random)
    on_device = jax.device_put(x)
    # Entry r·n + i is row i's r-th nearest cell, so a stable sort lists each cell's own members first.
    near = np.asarray(_near_cells(on_device, centres)).T.ravel()
    entries = np.split(np.argsort(near, kind="stable"), np.cumsum(np.bincount(near))[:-1])
    empty = np.full((QUERY_TILE, k), -np.inf, np.float32), np.zeros((QUERY_TILE, k), np.int32)
    found = np.empty((n, k), np.int32)
    for cell in entries:
        members, candidates = cell[cell < n], cell[: max(MOST_CANDIDATES, k + 1)] % n
        if not len(members):
            continue
        if len(candidates) <= k:
            candidates = np.union1d(candidates, random.choice(n, k + 1, replace=False))
        tiles = [(_gather(on_device, ids), ids) for ids in _tiles(candidates, CANDIDATE_TILE)]
        results = []
        for queries in _tiles(members, QUERY_TILE):
            best = empty
            for tile in tiles:
                best = _visit(best, on_device, queries, *tile)
            results.append(best[1])
        found[members] = np.concatenate(results)[: len(members)]
    return found
