"""Rows that come more than once."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np
import xxhash

from relae_jax.data.blocks import dense_rows, is_sparse, row_width, spans, stored_width
from relae_jax.data.dataset import Dataset, Matrix

NARROW = 64  # only in so few columns do rows repeat by chance
_FOUND: WeakKeyDictionary[Dataset, np.ndarray | None] = WeakKeyDictionary()


def _rows(x: Matrix) -> Iterator[np.ndarray]:
    for span in spans(x.shape[0], stored_width(x)):
        block: Matrix = x[span].sorted_indices() if is_sparse(x) else np.ascontiguousarray(x[span])
        yield from np.split(np.c_[block.indices, block.data], block.indptr[1:-1]) if is_sparse(x) else block


def _hashes(x: Matrix) -> np.ndarray:
    """(n,) of the rows' exact bytes. `storage.row_hashes` rounds to float32, which would merge close rows."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, _rows(x)), np.uint64, x.shape[0])


def first_copies(dataset: Dataset) -> np.ndarray | None:
    """(n,) the first row that equals each row, where it repeats beyond chance; None if no row does.

    With unrelated columns, a row's copies are Poisson with mean n Πⱼ pⱼ, where pⱼ is the share of other rows
    with its value in column j. If many rows have too many, all copies count, up to a tenth of the data.
    """
    if dataset not in _FOUND:
        x, n = dataset.x, len(dataset)
        _, first, kind, count = np.unique_all(_hashes(x))
        is_copied = (count > 1) & (count <= max(2, n / 10)) & (row_width(x) > 1)
        if is_copied.any() and x.ndim == 2 and x.shape[1] <= NARROW:
            from scipy.special import gammainc

            mean = np.full(len(first), float(n))
            for column in dense_rows(x, first).T:
                value = np.unique(column, return_inverse=True)[1]
                mean *= (np.bincount(value, count)[value] - count) / np.maximum(n - count, 1)
            chance = np.where(count > 1, gammainc(count - 1, mean), 1)
            is_copied &= (chance < 0.01 / len(first)) | (np.mean(chance < 0.05) > 0.2)
        _FOUND[dataset] = np.where(is_copied[kind], first[kind], np.arange(n)) if is_copied.any() else None
    return _FOUND[dataset]


def tied_rows(dataset: Dataset) -> np.ndarray | None:
    """(n,) one value for the rows that must stay together: those of a group, and the copies of a row."""
    if (copies := first_copies(dataset)) is None or dataset.groups is None:
        return dataset.groups if copies is None else copies
    from scipy.sparse import coo_array, csgraph

    group = np.unique(dataset.groups, return_inverse=True)[1]
    links = coo_array((np.ones(len(group)), (group, group[copies])), (group.max() + 1,) * 2)
    return csgraph.connected_components(links, directed=False)[1][group]


def describe_repeats(dataset: Dataset) -> Iterator[str]:
    if (copies := first_copies(dataset)) is not None:
        count = (copies != np.arange(len(copies))).sum()
        yield f"rows that repeat an earlier one, and stay on its side of every split: {count:,}"
    if dataset.test is not None:
        test = dataset.test.x.astype(dataset.x.dtype, copy=False)
        if count := np.isin(_hashes(test), _hashes(dataset.x)).sum():
            yield f"test rows that repeat a training row, and may flatter the scores: {count:,}"
