"""How well codes keep the Euclidean neighbourhoods of their inputs."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from relae_jax.data.blocks import spans
from relae_jax.errors import InputError
from relae_jax.neighbours import nearest
from relae_jax.neighbours.search import bucket, pad_rows

NEIGHBOURS = 10
TRIPLETS = 20_000
RANKED_PAIRS = 1 << 22  # distances held at once


class Neighbourhoods(NamedTuple):
    """The metrics of this module for rows whose neighbours are already known. Too few rows give NaN."""

    x: np.ndarray
    codes: np.ndarray
    neighbours: Callable[[], tuple[np.ndarray, np.ndarray]]
    """Gives each row's (n, NEIGHBOURS), in x and in the codes."""

    def recall(self) -> float:
        return overlap(*self.neighbours()).mean() if len(self.x) > NEIGHBOURS + 1 else np.nan

    def trustworthiness(self) -> float:
        return rank_agreement(self.x, *self.neighbours()) if len(self.x) > 2 * NEIGHBOURS else np.nan

    def continuity(self) -> float:
        enough = len(self.x) > 2 * NEIGHBOURS
        return rank_agreement(self.codes, *self.neighbours()[::-1]) if enough else np.nan

    def triplets(self) -> float:
        return triplet_accuracy(self.x, self.codes) if len(self.x) > 2 else np.nan


def neighbours_of(x: np.ndarray, k: int) -> np.ndarray:
    """(n, k) each row's nearest other rows."""
    return nearest(x, x, k, exclude_self=True)


def overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, k) whether each neighbour in `first` is also one in `second`."""
    return (first[:, :, None] == second[:, None]).any(axis=2)


def recall_at_k(x: np.ndarray, codes: np.ndarray, k: int = 10) -> float:
    """The share of each row's k nearest neighbours in x (n, ...) that stay so in codes (n, latent)."""
    x, codes = _checked(x, codes, k, most=len(x) - 1)
    return float(overlap(neighbours_of(x, k), neighbours_of(codes, k)).mean())


def trustworthiness(x: np.ndarray, codes: np.ndarray, k: int = 10) -> float:
    """Whether neighbours in the code were neighbours in the input, from 0 to 1 (Venna and Kaski, 2001).

        1 − 2 / (n k (2n − 3k − 1)) Σᵢ Σⱼ max(0, rankᵢ(j) − k),

    over the k neighbours j of row i in the code, with ranks taken in x. It needs k < n / 2.
    """
    x, codes = _checked(x, codes, k, most=(len(x) - 1) // 2)
    return rank_agreement(x, neighbours_of(x, k), neighbours_of(codes, k))


def continuity(x: np.ndarray, codes: np.ndarray, k: int = 10) -> float:
    """Whether neighbours in the input stay neighbours in the code: `trustworthiness`, reversed."""
    return trustworthiness(codes, x, k)


def triplet_accuracy(x: np.ndarray, codes: np.ndarray, count: int = TRIPLETS) -> float:
    """The share of random triples (i, j, k) of distinct rows whose order of distances the codes keep.

    That is, j is nearer to i than k is in both x and the codes, or in neither. Triples that tie in x are
    left out, and a tie in the codes counts half. The triples are the same on every call.
    """
    x, codes = _checked(x, codes, 2, most=len(x) - 1)
    n, random = len(x), np.random.default_rng(0)
    i, to_j, to_k = (random.integers(low, high, count) for low, high in ((0, n), (1, n), (1, n - 1)))
    j, k = (i + to_j) % n, (i + to_k + (to_k >= to_j)) % n

    def order(points: np.ndarray) -> np.ndarray:
        def distances(to: np.ndarray, span: slice) -> np.ndarray:
            return np.square(points[i[span]] - points[to[span]].astype(np.float64)).sum(axis=1)

        blocks = spans(count, points.shape[1])
        return np.sign(np.concatenate([distances(j, span) - distances(k, span) for span in blocks]))

    before, after = order(x), order(codes)
    return float(np.mean((1 + before * after)[before != 0]) / 2) if before.any() else np.nan


def rank_agreement(x: np.ndarray, own: np.ndarray, other: np.ndarray) -> float:
    """`trustworthiness`, given x's `own` neighbours (n, k) and those from the `other` space."""
    n, k = own.shape
    size = bucket(n)
    step = min(size, max(1, RANKED_PAIRS // size))
    points = jax.device_put(pad_rows((x - x.mean(axis=0)).astype(np.float32), size))
    blocks = [
        _ranks(points, n, start, pad_rows(other[start : start + step], step)) for start in range(0, n, step)
    ]
    excess = np.maximum(np.concatenate(blocks)[:n] - k, 0)[~overlap(other, own)]
    return 1 - 2 * float(excess.sum(dtype=np.int64)) / (n * k * (2 * n - 3 * k - 1))


@jax.jit
def _ranks(points: jax.Array, n: int, start: int, neighbours: jax.Array) -> jax.Array:
    """The rank, from 1, of each of `neighbours` (m, k) for the m rows from `start`. Ties go by position."""
    rows, columns = start + jnp.arange(len(neighbours)), jnp.arange(len(points))
    distances = (points**2).sum(axis=1) - 2 * jnp.matmul(points[rows], points.T, precision="highest")
    distances = jnp.where((columns == rows[:, None]) | (columns >= n), jnp.inf, distances)

    def rank(ids: jax.Array) -> jax.Array:
        reach = jnp.take_along_axis(distances, ids[:, None], axis=1)
        return 1 + ((distances < reach) | (distances == reach) & (columns < ids[:, None])).sum(axis=1)

    return jax.lax.map(rank, neighbours.T).T


def _checked(x: np.ndarray, codes: np.ndarray, k: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    if len(x) != len(codes):
        raise InputError(f"there are {len(x)} rows but {len(codes)} codes; give one code for each row")
    if not 0 < k <= most:
        raise InputError(f"k = {k} does not suit {len(x)} rows; it must lie between 1 and {most}")
    if not (np.isfinite(x).all() and np.isfinite(codes).all()):
        raise InputError("rows and codes must be finite; remove or fill the missing values")
    return np.reshape(x, (len(x), -1)), np.reshape(codes, (len(x), -1))
