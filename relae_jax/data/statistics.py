"""What preprocessing needs to know about the training rows, gathered a block at a time."""

from typing import NamedTuple

import numpy as np

from relae_jax.data.blocks import (
    as_dense,
    dense_rows,
    is_sparse,
    row_width,
    sample_positions,
    spans,
    stored_width,
)
from relae_jax.data.dataset import Matrix
from relae_jax.host.blas import threads_for

TAIL_RATIO = 10  # a million normal values reach about 3, and a million exponential ones about 8
FEWEST_VALUES = 10  # fewer say nothing about a tail
WILD_GAP, WILD_SHARE = 5, 0.05
WIDE = 100  # so many columns of about one size are of one kind, as an embedding's are
PARTNERS = 2048
"""Each feature is compared with at most this many others: those that vary most."""
NARROW = 50
"""Up to this many features, all have the same weight."""
CHANCE = 10
"""Unrelated features seldom have a squared correlation above this over the number of rows."""
HALF_WEIGHT, SMALLEST_SHARE = 0.3, 0.01


class Summary(NamedTuple):
    """Each (columns,), in float64, over the cells that are not missing; 0 for a column with none."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray


class Tails(NamedTuple):
    """Each (columns,): the median, and distances from it. Cells that equal it are not counted."""

    median: np.ndarray
    typical: np.ndarray  # the median distance; 0 where there are too few values to tell
    usual: np.ndarray  # the 90th percentile
    fence: np.ndarray  # a cell beyond this is wild: one of a few that a wide gap parts from the rest


def summarize(x: Matrix, rows: np.ndarray, tails: Tails | None = None) -> Summary:
    """With `tails`, wild cells count as missing."""
    width = row_width(x)
    low, high = np.full(width, np.nan), np.full(width, np.nan)
    total, count = np.zeros(width), np.zeros(width)
    for span in spans(len(rows), stored_width(x)):
        block = x[rows[span]] if is_sparse(x) else dense_rows(x, rows[span])
        part = (_sparse_totals if is_sparse(x) else _dense_totals)(block, tails)
        low, high = np.fmin(low, part[0]), np.fmax(high, part[1])
        total, count = total + part[2], count + part[3]
    low[count == 0] = high[count == 0] = 0
    return Summary(low, high, np.clip(total / np.maximum(count, 1), low, high))


def _dense_totals(block: np.ndarray, tails: Tails | None) -> tuple[np.ndarray, ...]:
    """Each column's minimum, maximum, sum and number of cells."""
    if tails:
        block = np.where(np.abs(block - tails.median) > tails.fence, np.nan, block)
    low, high = np.fmin.reduce(block), np.fmax.reduce(block)
    total, count = block.sum(axis=0, dtype=np.float64), np.full(block.shape[1], len(block))
    if np.isnan(total).any():
        missing = np.isnan(block)
        total, count = np.where(missing, 0, block).sum(axis=0, dtype=np.float64), count - missing.sum(axis=0)
    return low, high, total, count


def _sparse_totals(block: Matrix, tails: Tails | None) -> tuple[np.ndarray, ...]:
    """The same for a CSR block, from its stored cells alone."""
    block.sum_duplicates()
    rows, width = block.shape
    present = ~np.isnan(block.data)
    if tails:
        present &= np.abs(block.data - tails.median[block.indices]) <= tails.fence[block.indices]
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


def find_tails(x: Matrix, rows: np.ndarray) -> Tails:
    """From a fixed sample of the rows."""
    rows = rows[sample_positions(len(rows), row_width(x) if x.ndim > 2 else 1)]
    sample = x[rows].tocsc() if is_sparse(x) else dense_rows(x, rows) if x.ndim > 2 else None
    median, typical, usual, reach = np.zeros((4, row_width(x)))
    for span in spans(row_width(x), len(rows)):
        block: Matrix = x[rows, span] if sample is None else sample[:, span]
        values = np.array(as_dense(block).T, np.result_type(block.dtype, np.float32), order="C")
        values.sort()  # missing cells go last
        count = len(rows) - np.isnan(values).sum(axis=1)
        middle = _quantile(values, 0, count, 0.5)
        distances = np.sort(np.abs(values - middle[:, None]))
        ties = (distances > 0).argmax(axis=1)
        median[span] = np.nan_to_num(middle)
        typical[span], usual[span] = (_quantile(distances, ties, count, share) for share in (0.5, 0.9))
        typical[span] *= count - ties >= FEWEST_VALUES
        # From the inner edge of the outermost cells, walk outwards until a gap.
        edge = _quantile(distances, ties, count, 1 - WILD_SHARE)
        for further in distances[:, int((1 - WILD_SHARE) * count.min()) :].T:
            edge = np.where(further <= WILD_GAP * edge, np.fmax(further, edge), edge)
        reach[span] = edge
    fence = np.where(typical > 0, np.maximum(WILD_GAP * reach, TAIL_RATIO * usual), np.inf)
    return Tails(median, np.nan_to_num(typical), usual, fence)


def _quantile(ordered: np.ndarray, start: np.ndarray | int, stop: np.ndarray, share: float) -> np.ndarray:
    """The lower quantile of ordered[i, start[i]:stop[i]] for each i."""
    return ordered[np.arange(len(ordered)), np.intp(start + share * (stop - start - 1))]


def is_one_scale(x: Matrix, rows: np.ndarray, summary: Summary) -> bool:
    """Whether the columns share a unit: they are sparse counts, or have one range, or vary about alike."""
    sample = dense_rows(x, rows[sample_positions(len(rows), row_width(x))])
    sample = np.clip(np.where(np.isnan(sample), summary.mean, sample), summary.low, summary.high)
    spread = sample.std(axis=0)
    ranges, spread = (summary.high - summary.low)[spread > 0], spread[spread > 0]
    if not len(spread) or np.median(ranges) == ranges.max():
        return True
    is_wide = len(spread) >= WIDE
    if sample.min() == 0 and np.mean(sample == 0) > 0.5 and (is_wide or is_sparse(x)):
        return True
    return bool(spread.max() <= (20 if is_wide else 3) * np.quantile(spread, 0.05, method="lower"))


def feature_gains(centred: np.ndarray, alike: bool = False) -> np.ndarray:
    """Factors (features,) for a sample (n, features), after which its mean variance is 1.

    With eⱼ the sum of feature j's squared correlations beyond chance, its variance is multiplied by
    f + (1 − f) eⱼ / (eⱼ + 0.3). The floor f is 1 for a narrow table, and falls to 0.01 for a wide one.
    With `alike`, every feature gets the same factor.
    """
    variances = np.square(centred).mean(axis=0, dtype=np.float64)
    shares = np.ones(len(variances))
    if len(variances) > NARROW and not alike:
        floor, shared = max((NARROW / len(variances)) ** 2, SMALLEST_SHARE), _shared(centred, variances)
        shares = floor + (1 - floor) * shared / (shared + HALF_WEIGHT)
    total = np.mean(shares * variances)
    return np.sqrt(shares / total) if total > 1e-12 else np.ones(len(variances))


def _shared(centred: np.ndarray, variances: np.ndarray) -> np.ndarray:
    n, width = centred.shape
    unit = centred / np.sqrt(np.where(variances > 1e-20, n * variances, np.inf)).astype(np.float32)
    chosen = np.argsort(-variances, kind="stable")[:PARTNERS]
    partners = unit[:, chosen]
    blocks = (np.square(unit[:, span].T @ partners) for span in spans(width, len(chosen)))
    with threads_for(width):
        shared = np.concatenate([np.maximum(block - CHANCE / n, 0).sum(axis=1) for block in blocks])
    shared[chosen] -= max(1 - CHANCE / n, 0)  # each with itself
    return np.maximum(shared, 0)
