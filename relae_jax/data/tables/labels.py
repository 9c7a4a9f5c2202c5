"""From label columns to `y`: classes, one-hot classes or numeric targets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from relae_jax.data.dataset import Task
from relae_jax.data.options import DataOptions
from relae_jax.data.tables import cells
from relae_jax.data.tables.columns import read_numbers, read_text
from relae_jax.data.tables.dates import holds_dates, read_dates
from relae_jax.data.tables.roles import find_ids, find_label, holds_words, named_as_label
from relae_jax.data.tables.table import Table, counted, listed
from relae_jax.errors import InputError, check_limit

RARE = 5  # a class with fewer rows is named in the notes


@dataclass(frozen=True)
class Picked:
    """Some columns of a table: the data's own, another sheet's or a second file's."""

    table: Table
    positions: list[int]

    def __str__(self) -> str:
        return listed(map(self.table.name, self.positions), 3)


@dataclass(frozen=True)
class Labels:
    y: np.ndarray
    """Only of the rows that have a label."""
    present: np.ndarray
    """(n,) which rows those are."""
    task: Task


def label_columns(table: Table) -> Picked:
    """The labels in a file or sheet that is there to hold them, perhaps beside IDs or dates."""
    everything = list(range(table.width))
    if table.width == 1 or (table.typed and not table.names):
        return Picked(table, everything)
    ids = find_ids(table, everything)
    rest = [position for position in everything if position not in ids]
    if len(rest) == 1 or (rest and _is_one_hot(table.frame[rest])):
        return Picked(table, rest)
    if found := named_as_label(table, rest)[:1] or (table.label and find_label(table, rest)):
        return Picked(table, found)
    raise InputError(
        f"{table.source} has {table.width} columns ({listed(map(table.name, everything))}); "
        "say which hold the labels with --label"
    )


def read_labels(picked: Picked, task: Task | None, as_text: bool = False) -> Labels:
    """`as_text` reads a test file's classes as text because the training file's are."""
    table, positions = picked.table, picked.positions
    if len(positions) > 1:
        return _read_several(picked, task)
    position = positions[0]
    numbers = None
    if not as_text:
        try:
            fix = "" if task else ", or give --task classification"
            numbers = read_numbers(table, position, fix, required=task == "regression")
        except InputError:
            if task != "classification":
                raise
    if numbers is None:
        column = table.frame[position]
        has_numbers = (
            isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind == "i"
        )
        text = read_text(table, [position])[position]
        present = text.notna().to_numpy()
        y = text[present].to_numpy(str)
        return _classes(picked, y.astype(np.int64) if has_numbers and not as_text else y, present)
    _refuse_infinite(picked, numbers[:, None])
    present = ~np.isnan(numbers)
    y = numbers[present]
    is_whole = bool((y == np.round(y)).all())
    if task == "regression" or (task is None and not (is_whole and _are_codes(y))):
        return Labels(y, present, "regression")
    if table.frame[position].dtype.kind in "iu":  # float64 would merge large codes
        return _classes(picked, table.frame[position][present].to_numpy(np.int64), present)
    return _classes(picked, y.astype(np.int64) if is_whole else y, present)


def _are_codes(y: np.ndarray) -> bool:
    """Whole numbers are classes if they are few, or if they count up from 0 or 1 and repeat."""
    distinct = np.unique(y)
    if len(distinct) <= 20:
        return 2 * len(distinct) <= len(y) or not len(y) or np.ptp(distinct) < 30
    return distinct[0] in (0, 1) and distinct[-1] <= 1.25 * len(distinct) and 2 * len(distinct) <= len(y)


def _classes(picked: Picked, y: np.ndarray, present: np.ndarray) -> Labels:
    check_limit("categories in a column", len(pd.unique(y)), f"is {picked} the label?")
    return Labels(y, present, "classification")


def _is_one_hot(frame: pd.DataFrame) -> bool:
    if not all(map(cells.is_numeric, frame.dtypes)):
        return False
    values = frame.dropna().to_numpy(np.float64)
    return bool(np.isin(values, (0, 1)).all() and (values.sum(axis=1) <= 1).all())


def _read_several(picked: Picked, task: Task | None) -> Labels:
    table, positions = picked.table, picked.positions
    values = np.stack([read_numbers(table, p, "", required=True) for p in positions], axis=1)  # type: ignore[misc]
    _refuse_infinite(picked, values)
    present = ~np.isnan(values).any(axis=1)
    is_binary = np.isin(values[present], (0, 1)).all()
    if task == "regression" or (task is None and not is_binary):
        return Labels(values[present], present, "regression")
    wrong = present & (~np.isin(values, (0, 1)).all(axis=1) | (values.sum(axis=1) > 1))
    if wrong.any():
        raise InputError(
            f"{table.source}, row {table.frame.index[wrong.argmax()]}: the labels {picked} are not one-hot; "
            "check the range, or give --task regression"
        )
    present &= values.sum(axis=1) == 1
    codes = values[present].argmax(axis=1)
    return _classes(
        picked, np.array([table.name(p) for p in positions])[codes] if table.names else codes, present
    )


def _refuse_infinite(picked: Picked, values: np.ndarray) -> None:
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(f"{picked.table.place(row, picked.positions[column])}: the label is infinite")


def read_groups(picked: Picked) -> np.ndarray:
    """(n,) text; several columns make one group of each combination."""
    _refuse_missing(picked, "--group")
    text = read_text(picked.table, picked.positions).values()
    return np.array([", ".join(row) for row in zip(*text, strict=True)])


def read_time(picked: Picked, options: DataOptions) -> np.ndarray:
    """(n,) numbers; dates are seconds since 1970."""
    if len(picked.positions) > 1:
        raise InputError(f"--time takes one column, not {picked}")
    _refuse_missing(picked, "--time")
    table, position = picked.table, picked.positions[0]
    if options.date_format or holds_dates(table.frame[position]) or holds_words(table, position):
        return read_dates(table, position, options.date_format)
    time = read_numbers(table, position, "", required=True)
    assert time is not None
    if not np.isfinite(time).all():
        raise InputError(
            f"{table.place(int(np.isfinite(time).argmin()), position)}: --time needs a finite value"
        )
    return time


def _refuse_missing(picked: Picked, flag: str) -> None:
    for position in picked.positions:
        if (missing := picked.table.frame[position].isna().to_numpy()).any():
            raise InputError(
                f"{picked.table.place(int(missing.argmax()), position)}: {flag} needs a value in every row"
            )


def describe_labels(y: np.ndarray, task: Task) -> str:
    if task == "regression":
        return f"regression (--task) on {counted(y[0].size, 'target')} from {y.min():g} to {y.max():g}"
    classes, counts = np.unique(y, return_counts=True)
    line = f"classification (--task), {len(classes):,} classes: "
    line += listed(f"{name} ({count:,})" for name, count in zip(classes, counts, strict=True))
    if 0 < (counts < RARE).sum() < len(classes):
        line += f"; rare, with under {RARE} rows: {listed(classes[counts < RARE], 10)}"
    spellings = pd.Series(classes.astype(str)).str.casefold().str.rstrip(".")
    if (alike := spellings.duplicated(keep=False).to_numpy()).any():
        line += f"; kept apart, though spelt nearly alike: {listed(classes[alike])}"
    return line
