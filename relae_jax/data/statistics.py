"""What preprocessing needs to know about the training rows, gathered a block at a time."""

from typing import NamedTuple

import numpy as np

from relae_jax.data.blocks import dense_rows, is_sparse, row_width, spans
from relae_jax.data.dataset import Matrix

SAMPLE_ROWS = 2048
TAIL_RATIO = 10  # a million normal values reach about 3, and a million exponential ones about 8
FEWEST_VALUES = 10  # fewer say nothing about a tail


class Summary(NamedTuple):
    """Each (columns,), in float64, over the cells that are not missing; 0 for a column with none."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray


def summarize(x: Matrix, rows: np.ndarray) -> Summary:
    width = row_width(x)
    low, high = np.full(width, np.nan), np.full(width, np.nan)
    total, count = np.zeros(width), np.zeros(width)
    stored_per_row = x.nnz // x.shape[0] if is_sparse(x) else width
    for span in spans(len(rows), stored_per_row):
        part = _sparse_totals(x[rows[span]]) if is_sparse(x) else _dense_totals(dense_rows(x, rows[span]))
        low, high = np.fmin(low, part[0]), np.fmax(high, part[1])
        total, count = total + part[2], count + part[3]
    low[count == 0] = high[count == 0] = 0
    return Summary(low, high, np.clip(total / np.maximum(count, 1), low, high))


def _dense_totals(block: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each column's minimum, maximum, sum and number of cells."""
    low, high = np.fmin.reduce(block), np.fmax.reduce(block)
    total, count = block.sum(axis=0, dtype=np.float64), np.full(block.shape[1], len(block))
    if np.isnan(total).any():
        missing = np.isnan(block)
        total, count = np.where(missing, 0, block).sum(axis=0, dtype=np.float64), count - missing.sum(axis=0)
    return low, high, total, count


def _sparse_totals(block: Matrix) -> tuple[np.ndarray, ...]:
    """The same for a CSR block, from its stored cells alone."""
    block.sum_duplicates()
    rows, width = block.shape
    present = ~np.isnan(block.data)
    columns, values = block.indices[present], block.data[present].astype(np.float64)
    zeros = rows - np.bincount(block.indices, minlength=width)
    low, high = np.where(zeros, 0, np.inf), np.where(zeros, 0, -np.inf)
    np.minimum.at(low, columns, values)
    np.maximum.at(high, columns, values)
    return low, high, np.bincount(columns, values, width), zeros + np.bincount(columns, minlength=width)


def category_counts(x: Matrix, rows: np.ndarray, sizes: dict[int, int]) -> dict[int, np.ndarray]:
    """How often each category occurs, for the columns in `sizes` (column -> number of categories)."""
    counts = {column: np.zeros(size, np.int64) for column, size in sizes.items()}
    for span in spans(len(rows) if sizes else 0, row_width(x)):
        block = dense_rows(x, rows[span])
        for column, size in sizes.items():
            codes = block[:, column]
            counts[column] += np.bincount(codes[codes >= 0].astype(np.intp), minlength=size)
    return counts


def heavy_tails(x: Matrix, rows: np.ndarray, summary: Summary) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median and typical distance from it; that distance is 0 unless the tail is heavy.

    A tail is heavy when the farthest value lies `TAIL_RATIO` times as far from the median as the 90th
    percentile of distances. Cells equal to the median are not counted, so a column that is mostly zeros is
    judged by its other values. The percentiles come from a fixed sample of the rows.
    """
    if len(rows) > SAMPLE_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, SAMPLE_ROWS, replace=False))
    median, typical, usual = np.zeros((3, row_width(x)))
    sample = x[rows].tocsc() if is_sparse(x) else None
    for span in spans(row_width(x), len(rows)):
        block = x[rows, span] if sample is None else sample[:, span].toarray()
        values = np.array(block.T, np.result_type(block.dtype, np.float32), order="C")
        values.sort()  # missing cells go last
        count = len(rows) - np.isnan(values).sum(axis=1) if np.isnan(values[:, -1]).any() else len(rows)
        middle = _quantile(values, 0, count, 0.5)
        distances = np.abs(values - middle[:, None])
        distances.sort()
        ties = (distances > 0).argmax(axis=1)
        median[span] = np.nan_to_num(middle)
        typical[span], usual[span] = (_quantile(distances, ties, count, share) for share in (0.5, 0.9))
        typical[span] *= count - ties >= FEWEST_VALUES
    farthest = np.maximum(summary.high - median, median - summary.low)
    return median, np.where(farthest > TAIL_RATIO * usual, typical, 0)


def _quantile(
    ordered: np.ndarray, start: np.ndarray | int, stop: np.ndarray | int, share: float
) -> np.ndarray:
    """The lower quantile of ordered[i, start[i]:stop[i]] for each i."""
    return ordered[np.arange(len(ordered)), np.intp(start + share * (stop - start - 1))]
