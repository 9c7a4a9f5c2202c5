"""Hashes of the rows that a model has seen, by which a later study can tell that it would score on them."""

import numpy as np

from relae_jax.data.blocks import is_sparse, row_width, spans, stored_width
from relae_jax.data.dataset import Matrix
from relae_jax.data.folds import Fold

MOST_ROWS, MOST_VALUES = 1 << 16, 1 << 26


def row_hashes(x: Matrix, rows: np.ndarray) -> np.ndarray:
    """(len(rows),) uint64. Zeros add nothing to a hash, so sparse and dense copies of a row agree."""
    width = row_width(x)
    factors = np.random.PCG64(0).random_raw(width) | np.uint64(1)
    hashes = np.zeros(len(rows), np.uint64)
    for span in spans(len(rows), stored_width(x)):
        block = x[rows[span]]
        if is_sparse(x):
            totals = np.cumsum(np.append(np.uint64(0), _bits(block.data) * factors[block.indices]))
            hashes[span] = np.diff(totals[block.indptr])
        else:
            hashes[span] = _bits(np.asarray(block).reshape(-1, width)) @ factors
    return hashes


def sampled_hashes(
    fold: Fold, inherited: np.ndarray | None = None, with_validation: bool = True
) -> np.ndarray:
    """Those of the fold's training and validation rows, or of a sample, and any of an earlier model's."""
    x, rows = fold.train.dataset.x, fold.train.indices
    if with_validation:
        rows = np.concatenate([rows, fold.validation.indices])
    most = MOST_ROWS if is_sparse(x) else min(MOST_ROWS, max(256, MOST_VALUES // row_width(x)))
    hashes = row_hashes(x, np.sort(np.random.default_rng(0).permutation(rows)[:most]))
    return np.unique(hashes) if inherited is None else np.union1d(hashes, inherited)


def _bits(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32) + np.float32(0)  # −0 becomes 0
    bits = np.where(np.isnan(narrow), np.uint32(1), narrow.view(np.uint32))
    return (bits ^ bits >> 16).astype(np.uint64)
