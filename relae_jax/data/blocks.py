"""Reading chosen rows of an array, a memory map or a sparse matrix in bounded memory."""

import math
from collections.abc import Iterator

import numpy as np

from relae_jax.data.dataset import Matrix

BLOCK_VALUES = 1 << 20


def is_sparse(x: Matrix) -> bool:
    return hasattr(x, "toarray")


def as_dense(x: Matrix) -> np.ndarray:
    return x.toarray() if is_sparse(x) else np.asarray(x)


def row_width(x: Matrix) -> int:
    return math.prod(x.shape[1:])


def stored_width(x: Matrix) -> int:
    """The values that an average row takes up in memory."""
    return x.nnz // x.shape[0] if is_sparse(x) else row_width(x)


def spans(count: int, width: int, size: int | None = None) -> Iterator[slice]:
    """Cover `count` rows with slices of `size` rows, or else of about `BLOCK_VALUES` values."""
    size = size or max(1, BLOCK_VALUES // max(1, width))
    return (slice(start, start + size) for start in range(0, count, size))


def sample_positions(count: int, width: int = 1, rows: int = 2048, values: int = 1 << 23) -> np.ndarray:
    """A fixed sample of at most so many `rows` and `values`, drawn at random, as files may be periodic."""
    size = min(count, rows, max(16, values // width))
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))


def dense_rows(x: Matrix, rows: np.ndarray) -> np.ndarray:
    """A flat, dense copy of these rows: (len(rows), columns)."""
    return as_dense(x[rows]).reshape(len(rows), row_width(x))


def empty_rows(x: Matrix) -> np.ndarray:
    """(n,) bool: the rows whose cells are all missing."""
    gaps = ((x[span] != x[span]).reshape(-1, row_width(x)) for span in spans(x.shape[0], row_width(x)))
    return np.concatenate([own.sum(axis=1) for own in gaps]) == row_width(x)
