"""What would flatter a score: the label among the inputs, and related rows on both sides of a split."""

from dataclasses import replace

import numpy as np
import pandas as pd

from relae_jax.data.blocks import dense_rows, is_sparse, sample_positions
from relae_jax.data.dataset import Dataset
from relae_jax.data.tables.cells import holds_dates
from relae_jax.data.tables.roles import SUBJECT_NAME
from relae_jax.data.tables.table import Content
from relae_jax.errors import InputError

FEWEST_ROWS = 20  # in fewer, a column may match the label by chance
MOST_CLASSES, FEWEST_GROUPS = 30, 5


def renamings(dataset: Dataset) -> list[int]:
    """The inputs that name the classes anew, or that rank the rows exactly as a numeric target does."""
    x, y, rows = dataset.x, dataset.y, np.flatnonzero(dataset.labelled)
    if y is None or y.ndim > 1 or x.ndim > 2 or len(rows) < FEWEST_ROWS:
        return []
    # A few rows, in the order of their labels, rule out nearly every column.
    few = rows[sample_positions(len(rows), x.shape[1], rows=256, values=1 << 18)]
    few, is_target = few[np.argsort(y[few])], dataset.task == "regression"
    steps, is_tie = np.diff(dense_rows(x, few).astype(float), axis=0), y[few][1:] == y[few][:-1]
    rises, falls = (steps > 0).any(axis=0), (steps < 0).any(axis=0)
    follows = ~(np.abs(steps[is_tie]) > 0).any(axis=0) & ((rises ^ falls) if is_target else (rises | falls))
    if not len(found := np.flatnonzero(follows)) or len(found) == x.shape[1]:
        return []
    values = dense_rows(x[:, found], rows).astype(float)
    # Several columns may name the classes together, as one-hot ones do.
    if not is_target and _renames(np.unique(values, axis=0, return_inverse=True)[1].ravel(), y[rows]):
        return found.tolist()
    return [int(p) for p, own in zip(found, values.T, strict=True) if _renames(own, y[rows], is_target)]


def _renames(values: np.ndarray, y: np.ndarray, in_order: bool = False) -> bool:
    pairs = pd.DataFrame({"value": values, "y": y}).dropna()
    distinct = pairs.drop_duplicates().sort_values("y")
    if len(pairs) < FEWEST_ROWS or not 1 < len(distinct) == distinct.nunique().min():
        return False
    return np.ptp(np.sign(np.diff(distinct["value"]))) == 0 if in_order else 2 * len(distinct) <= len(pairs)


def refuse_likely_label(dataset: Dataset, content: Content, inputs: list[int]) -> None:
    """Stop at a few whole numbers beside measurements: in the last column, or without names in the first."""
    if (x := dataset.x).ndim > 2 or is_sparse(x) or len(dataset) < FEWEST_ROWS or x.shape[1] < 2:
        return
    some = np.linspace(0, x.shape[1] - 1, min(x.shape[1], 16), dtype=int)
    values = np.sort(x[sample_positions(len(x), rows=512)[:, None], some].astype(float), axis=0)
    distinct = 1 + (np.diff(values, axis=0) > 0).sum(axis=0)
    is_few = ~(values > np.floor(values)).any(axis=0) & (distinct <= min(MOST_CLASSES, len(values) // 4))
    for end in (-1,) if content.names else (-1, 0):
        is_number = not (dataset.columns and dataset.columns[end].categories)
        if is_number and is_few[end] and distinct[end] > 1 and 2 * (~is_few).sum() >= len(is_few) - 1:
            raise InputError(
                f"{content.source}: {content.name(inputs[end])} holds a few whole numbers beside "
                f"measurements, like a label; give --label {content.argument(inputs[end])}, or --label none"
            )


def with_subjects(data: Dataset) -> Dataset:
    """Group the rows by an ID that repeats: one named as a subject's, or else the one with most values."""
    found, y, rows = [], data.y if data.task == "classification" else None, data.labelled
    for name, ids in (data.ids or {}).items() if data.groups is None and data.time is None else ():
        codes, is_subject = np.where(ids == "", -1, pd.factorize(ids)[0]), SUBJECT_NAME.fullmatch(name)
        repeats = (2 if is_subject else FEWEST_GROUPS) <= len(set(codes.tolist()) - {-1}) < (codes >= 0).sum()
        is_other = name.casefold() in ("date", "timestamp") or (repeats and holds_dates(pd.Series(ids)))
        if repeats and not is_other and (y is None or not _renames(codes[rows], y[rows])):
            found.append((bool(is_subject), codes.max() + 1, name, codes))
    if not found:
        return data
    _, count, name, codes = max(found)
    note = f"{count:,} groups by {name}, whose values repeat (--group chooses another; --drop, none)"
    groups = np.where(codes < 0, count + np.arange(len(codes)), codes)  # a row with no ID stands alone
    return replace(data, groups=groups, notes=(*data.notes, note))
