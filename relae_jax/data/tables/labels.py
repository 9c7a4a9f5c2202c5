"""From chosen columns to `y` (classes, one-hot classes or numeric targets), groups and times."""

from dataclasses import replace

import numpy as np

from relae_jax.data.dataset import Dataset, Task
from relae_jax.data.options import DataOptions
from relae_jax.data.tables import roles
from relae_jax.data.tables.cells import holds_dates, read_dates
from relae_jax.data.tables.columns import read_classes, read_numbers, read_text
from relae_jax.data.tables.table import Table, counted, listed, match_names, without
from relae_jax.errors import InputError, check_limit

RARE = 5  # a class with fewer rows is named in the notes
Found = tuple[np.ndarray, np.ndarray, Task]  # the labels of the rows that have one, which those are, the task


def label_columns(table: Table) -> Table:
    """The labels in a file or sheet that is there to hold them, perhaps beside IDs or dates."""
    if table.width == 1 or (table.typed and not table.names):
        return table
    rest = without(range(table.width), roles.find_ids(table, range(table.width)))
    values = table.select(rest).values.dropna()
    if len(rest) == 1 or (rest and values.isin((0, 1)).all(axis=None) and values.sum(axis=1).max() <= 1):
        return table.select(rest)
    if found := roles.named_as_label(table, rest)[:1] or table.label:
        return table.select(list(found))
    names = listed(map(table.name, rest or range(table.width)))
    raise InputError(f"{table.source} has several columns ({names}); say which hold the labels with --label")


def with_labels(dataset: Dataset, table: Table, options: DataOptions, like: Dataset | None = None) -> Dataset:
    """Add the labels that `table` holds. A test split's are read `like` those of its training rows."""
    task = like.task if like else options.task
    known = np.unique(like.y) if like and like.y is not None and like.y.dtype.kind == "U" else None
    found = _read_several(table, task) if table.width > 1 else _read_one(table, task, options, known)
    y, present, task = found
    if not present.any():
        raise InputError(f"no row of {table.source} has a label; choose another --label, or --label none")
    if like and like.y is not None:
        is_unseen = task == "classification" and not set(y.tolist()) & set(like.y.tolist())
        if is_unseen or y.shape[1:] != like.y.shape[1:]:
            theirs, ours = (listed(np.unique(own), 3) for own in (y, like.y))
            raise InputError(f"the labels of {table.source} ({theirs}) are unlike training's ({ours})")
    if task == "regression":
        notes = [f"regression (--task) on {counted(y[0].size, 'target')} from {y.min():g} to {y.max():g}"]
    else:
        classes, counts = np.unique(y, return_counts=True)
        check_limit("categories in a column", len(classes), f"is {table.name(0)} the label?")
        sizes = listed(f"{name} ({count:,})" for name, count in zip(classes, counts, strict=True))
        notes = [f"classification (--task), {len(classes):,} classes: {sizes}"]
        if 0 < (counts < RARE).sum() < len(classes):
            notes[0] += f"; rare, with under {RARE} rows: {listed(classes[counts < RARE], 10)}"
    if not present.all():
        notes.insert(0, f"{counted(int((~present).sum()), 'row')} with no label: trained on, but not probed")
    y = y[np.where(present, present.cumsum() - 1, 0)]  # the first label is the placeholder
    unlabelled = None if present.all() else ~present
    return replace(dataset, y=y, task=task, unlabelled=unlabelled, notes=(*dataset.notes, *notes))


def _read_one(table: Table, task: Task | None, options: DataOptions, known: np.ndarray | None) -> Found:
    column, numbers = table[0], None
    try:
        if known is None:
            fix = "" if task else ", or give --task classification"
            numbers = read_numbers(table, 0, fix, required=task == "regression")
    except InputError:
        if task != "classification":
            raise
    if numbers is None:
        is_exact = options.is_version_1 or 0 in match_names(options.categorical, [table.name(0)])
        kept = [] if options.is_version_1 else ["NA"]
        text = read_text(table, [0], kept)[0] if is_exact else read_classes(table, 0, known)
        has_numbers = known is None and column.dtype == "category" and column.cat.categories.dtype.kind == "i"
        y = text.dropna().to_numpy(str)
        return y.astype(np.int64) if has_numbers else y, text.notna().to_numpy(), "classification"
    _refuse(table, np.isinf(numbers[:, None]), "the label is infinite")
    present = ~np.isnan(numbers)
    y = numbers[present]
    is_whole = bool((y == np.round(y)).all())
    if task == "regression" or (task is None and not (is_whole and _are_codes(y))):
        return y, present, "regression"
    exact = column[present].to_numpy() if column.dtype.kind in "iu" else y  # float64 would merge large codes
    return exact.astype(np.int64) if is_whole else y, present, "classification"


def _are_codes(y: np.ndarray) -> bool:
    """Whole numbers are classes if they are few, or if they count up from 0 or 1 and repeat."""
    distinct = np.unique(y)
    if len(distinct) <= 20:
        return 2 * len(distinct) <= len(y) or not len(y) or np.ptp(distinct) < 30
    return distinct[0] in (0, 1) and distinct[-1] <= 1.25 * len(distinct) and 2 * len(distinct) <= len(y)


def _read_several(table: Table, task: Task | None) -> Found:
    values = np.stack([read_numbers(table, position) for position in range(table.width)], axis=1)
    _refuse(table, np.isinf(values), "the label is infinite")
    present, is_bit = ~np.isnan(values).any(axis=1), np.isin(values, (0, 1))
    if task == "regression" or (task is None and not is_bit[present].all()):
        return values[present], present, "regression"
    wrong = present[:, None] & (~is_bit | (values.cumsum(axis=1) > 1))
    _refuse(table, wrong, "the labels are not one-hot; check the range, or give --task regression")
    present &= values.sum(axis=1) == 1
    codes = values[present].argmax(axis=1)
    return np.array(table.names)[codes] if table.names else codes, present, "classification"


def read_groups(table: Table) -> np.ndarray:
    """(n,) text; several columns make one group of each combination."""
    text = read_text(table, range(table.width), ["NA"])
    _refuse(table, np.column_stack([column.isna() for column in text]), "--group needs a value in every row")
    return np.array([", ".join(row) for row in zip(*text, strict=True)])


def read_time(table: Table, options: DataOptions) -> np.ndarray:
    """(n,) numbers; dates are seconds since 1970."""
    if table.width > 1:
        raise InputError(f"--time takes one column, not {table.width}")
    is_date = options.date_format or holds_dates(table[0]) or roles.holds_words(table, 0)
    time = read_dates(table, 0, options.date_format) if is_date else read_numbers(table, 0)
    _refuse(table, ~np.isfinite(time[:, None]), "--time needs a finite value in every row")
    return time


def _refuse(table: Table, wrong: np.ndarray, why: str) -> None:
    if wrong.any():
        raise InputError(f"{table.place(*np.argwhere(wrong)[0])}: {why}")
