"""What would flatter a score: the label among the inputs, and related rows on both sides of a split."""

from dataclasses import replace

import numpy as np
import pandas as pd

from relae_jax.data.blocks import dense_rows, is_sparse, sample_positions
from relae_jax.data.dataset import Dataset
from relae_jax.data.tables.dates import holds_dates
from relae_jax.data.tables.roles import SUBJECT_NAME
from relae_jax.data.tables.table import Content
from relae_jax.errors import InputError

FEWEST_ROWS = 20  # in fewer, a column may match the label by chance
MOST_CLASSES = 30
FEWEST_GROUPS = 5


def renamings(dataset: Dataset) -> list[int]:
    """The inputs that name the classes anew, or that rank the rows exactly as a numeric target does."""
    x, y, rows = dataset.x, dataset.y, np.flatnonzero(dataset.labelled)
    if y is None or y.ndim > 1 or x.ndim > 2 or len(rows) < FEWEST_ROWS:
        return []
    # A few rows, in the order of their labels, rule out nearly every column.
    few = rows[sample_positions(len(rows), 40 * x.shape[1])[:: 1 + min(len(rows), 2048) // 256]]
    few = few[np.argsort(y[few])]
    steps, is_tie = np.diff(dense_rows(x, few).astype(float), axis=0), y[few][1:] == y[few][:-1]
    is_possible = ~(np.abs(steps[is_tie]) > 0).any(axis=0) & (steps[~is_tie] != 0).all(axis=0)
    if dataset.task == "regression":
        is_possible &= ~((steps > 0).any(axis=0) & (steps < 0).any(axis=0))
    found = [
        p
        for p in np.flatnonzero(is_possible)
        if _renames(dense_rows(x[:, [p]], rows)[:, 0], y[rows], dataset.task == "regression")
    ]
    return found if len(found) < x.shape[1] else []


def _renames(values: np.ndarray, y: np.ndarray, in_order: bool = False) -> bool:
    pairs = pd.DataFrame({"value": values, "y": y}).dropna()
    distinct = pairs.drop_duplicates().sort_values("y")
    if (
        len(pairs) < FEWEST_ROWS
        or len(distinct) < 2
        or not all(distinct[name].is_unique for name in distinct)
    ):
        return False
    is_sorted = distinct["value"].is_monotonic_increasing or distinct["value"].is_monotonic_decreasing
    return is_sorted if in_order else 2 * len(distinct) <= len(pairs)


def refuse_likely_label(dataset: Dataset, content: Content, inputs: list[int]) -> None:
    """Stop at a few whole numbers beside measurements: in the last column, or without names in the first."""
    x = dataset.x
    if x.ndim > 2 or is_sparse(x) or len(dataset) < FEWEST_ROWS or x.shape[1] < 2:
        return
    rows, spread = (
        sample_positions(len(x))[:, None],
        np.linspace(0, x.shape[1] - 1, min(x.shape[1], 32), dtype=int),
    )
    values = np.sort(x[rows, spread].astype(float), axis=0)
    distinct, is_whole = 1 + (np.diff(values, axis=0) > 0).sum(axis=0), ~(values % 1 > 0).any(axis=0)
    is_few = is_whole & (distinct <= min(MOST_CLASSES, len(values) // 4))
    for end in (-1,) if content.names else (-1, 0):
        is_number = not (dataset.columns and dataset.columns[end].categories)
        if is_number and is_few[end] and distinct[end] > 1 and 2 * (~is_few).sum() >= len(is_few) - 1:
            raise InputError(
                f"{content.source}: {content.name(inputs[end])} holds {distinct[end]} whole numbers beside "
                f"measurements, like a label; give --label {content.argument(inputs[end])}, or --label none"
            )


def with_subjects(dataset: Dataset) -> Dataset:
    """Group the rows by an ID that repeats, unless groups or times were given."""
    if dataset.groups is not None or dataset.time is not None:
        return dataset
    ranked = sorted(
        (dataset.ids or {}).items(),
        key=lambda item: (not SUBJECT_NAME.fullmatch(item[0]), -len(set(item[1]))),
    )
    for name, ids in ranked:
        codes = pd.factorize(np.where(ids == "", None, ids))[0]
        count, labelled = codes.max() + 1, dataset.labelled
        if not (2 if SUBJECT_NAME.fullmatch(name) else FEWEST_GROUPS) <= count < (codes >= 0).sum():
            continue
        is_label = (
            dataset.y is not None
            and dataset.task == "classification"
            and _renames(codes[labelled], dataset.y[labelled])
        )
        if not is_label and not holds_dates(pd.Series(ids)) and name.casefold() not in ("date", "timestamp"):
            groups = np.where(codes < 0, count + np.arange(len(codes)), codes)
            note = f"{count:,} groups by {name}, whose values repeat (--group chooses another; --drop, none)"
            return replace(dataset, groups=groups, notes=(*dataset.notes, note))
    return dataset
