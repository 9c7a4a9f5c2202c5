"""Which rows go where: stratified by class, by whole groups, or forward in time."""

import warnings

import numpy as np

from relae_jax.data.dataset import Dataset
from relae_jax.data.repeats import tied_rows
from relae_jax.errors import InputError

Split = tuple[np.ndarray, np.ndarray]  # the rows kept for training, and the rows set aside


def k_folds(dataset: Dataset, count: int, seed: int) -> list[Split]:
    """`count` splits of all the rows. In time order, fold i trains on periods 0..i and holds out i + 1."""
    rows = np.arange(len(dataset))
    if dataset.time is not None:
        _require(count + 1, len(np.unique(dataset.time)), "distinct times", f"--folds {count}")
        return _forward(dataset, rows, np.arange(1, count + 1) / (count + 1))

    from sklearn.model_selection import KFold, StratifiedKFold

    unit, stratum = _units(dataset, rows, f"--folds {count}", at_least=count)
    kind = StratifiedKFold if np.bincount(stratum).max() >= count else KFold
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # `rare_classes` reports those
        parts = [part for _, part in kind(count, shuffle=True, random_state=seed).split(stratum, stratum)]
    masks = (np.isin(unit, part, kind="table") for part in parts)
    return [(rows[~aside], rows[aside]) for aside in masks]


def set_aside(dataset: Dataset, rows: np.ndarray, share: float, seed: list[int], purpose: str) -> Split:
    """Split about `share` off `rows`, leaving neither side empty. Each class keeps a row if it can."""
    if dataset.time is not None:
        _require(2, len(np.unique(dataset.time[rows])), "distinct times", purpose)
        return _forward(dataset, rows, np.array([1 - share]))[0]
    unit, stratum = _units(dataset, rows, purpose, at_least=2)
    order = np.random.default_rng(seed).permutation(len(stratum))

    # The k-th unit of a class of m stands at (k + ½) / m, so every prefix of the queue is stratified.
    sizes, shuffled = np.bincount(stratum), stratum[order]
    rank = np.argsort(shuffled, kind="stable").argsort() - (sizes.cumsum() - sizes)[shuffled]
    is_last = rank == sizes[shuffled] - 1
    queue = order[np.argsort((rank + 0.5) / sizes[shuffled] + is_last, kind="stable")]

    rows_taken = np.bincount(unit)[queue[:-1]].cumsum()
    aside = np.isin(unit, queue[: np.abs(rows_taken - share * len(rows)).argmin() + 1], kind="table")
    return rows[~aside], rows[aside]


def _units(dataset: Dataset, rows: np.ndarray, purpose: str, at_least: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's unit (its group, or else itself), and each unit's stratum (the rarest class in it)."""
    classes = np.zeros(len(rows), np.intp)
    if dataset.task == "classification" and dataset.y is not None:
        classes = np.unique(dataset.y[rows], return_inverse=True)[1]
    classes[~dataset.labelled[rows]] = 0 if dataset.y is None else classes.max(initial=0) + 1
    if (tied := tied_rows(dataset)) is None:
        _require(at_least, len(rows), "rows", purpose)
        return np.arange(len(rows)), classes
    names, unit = np.unique(tied[rows], return_inverse=True)
    _require(at_least, len(names), "groups (--group, or repeated IDs or rows)", purpose)
    commonness = np.bincount(classes).argsort(kind="stable").argsort()
    stratum = np.full(len(names), len(commonness))
    np.minimum.at(stratum, unit, commonness[classes])
    return unit, stratum


def _forward(dataset: Dataset, rows: np.ndarray, shares: np.ndarray) -> list[Split]:
    """Cut time near each share of the rows; each split holds out the period after its cut."""
    assert dataset.time is not None
    if np.isnan(dataset.time[rows]).any():
        raise InputError("some rows have no time; fill the time column, or remove those rows")
    _, moment, sizes = np.unique(dataset.time[rows], return_inverse=True, return_counts=True)
    rows_before, cuts = sizes.cumsum(), [0]
    for index, share in enumerate(shares):
        nearest = int(np.abs(rows_before - share * len(rows)).argmin()) + 1
        cuts.append(min(max(nearest, cuts[-1] + 1), len(sizes) - len(shares) + index))
    splits = []
    for start, stop in zip(cuts[1:], [*cuts[2:], len(sizes)], strict=True):
        kept, aside = rows[moment < start], rows[(start <= moment) & (moment < stop)]
        if (tied := tied_rows(dataset)) is not None:
            kept = kept[~np.isin(tied[kept], tied[aside])]
        if not len(kept):
            raise InputError("every group spans the cut in time; split by --group or by --time, not both")
        splits.append((kept, aside))
    return splits


def _require(needed: int, found: int, what: str, purpose: str) -> None:
    if found < needed:
        raise InputError(f"{purpose} needs at least {needed} {what}, but the data gives it {found}")
