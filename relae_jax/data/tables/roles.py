"""Which columns are plainly IDs or the label, where no flag says."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from relae_jax.data.tables import cells
from relae_jax.data.tables.columns import read_text
from relae_jax.data.tables.dates import holds_dates
from relae_jax.data.tables.table import Table, listed
from relae_jax.errors import InputError

LABEL_NAMES = frozenset({"label", "labels", "class", "target"})
ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid|guid)|id[ _.-].*|index|idx|row[ _.]?(names?|number)|no\.?|#|date|timestamp"
    r"|unnamed: 0(\.\d+)?)|.*[a-z]I[dD]|__index_level_\d+__"
)


def find_ids(table: Table, candidates: Sequence[int]) -> list[int]:
    """Columns named as IDs, a row number in front, dates, and text that few rows share."""
    dtypes, names = table.frame.dtypes.tolist(), table.names

    def is_id(position: int) -> bool:
        named = names is not None and bool(
            ID_NAME.fullmatch(names[position]) or (position == 0 and not names[0])
        )
        if not cells.is_numeric(dtypes[position]):
            column = table.frame[position]
            if named or holds_dates(column) or _names_rows(table, position):
                return True
            if isinstance(column.dtype, pd.CategoricalDtype):
                return False
        if not named and position > 0:
            return False
        values = pd.to_numeric(table.frame[position], errors="coerce").to_numpy(np.float64, na_value=np.nan)
        if named:
            return bool((np.isnan(values) | (values == np.round(values))).all())
        return _numbers_rows(table, values)

    return list(filter(is_id, candidates))


def _numbers_rows(table: Table, first: np.ndarray) -> bool:
    """1, 2, 3 or 007, 012; in a longer table, also shuffled or with some rows gone."""
    if not (np.isfinite(first) & (first == np.round(first))).all() or len(np.unique(first)) < len(first):
        return False
    if len(first) >= 30 and (np.ptp(first) < 3 * len(first) or (np.diff(first) > 0).all()):
        return True
    if len(first) > 3 and first[0] in (0, 1) and (np.diff(first) == 1).all():
        return True
    return any(re.fullmatch(r"0\d+", cell) for cell in read_text(table, [0])[0])


def _names_rows(table: Table, position: int) -> bool:
    column = table.frame[position].dropna()
    if isinstance(column.dtype, pd.CategoricalDtype) or not holds_words(table, position):
        return False
    distinct = column.nunique()
    nearly_all = distinct > 0.9 * len(column) and len(column) > (1 if position == 0 else 5)
    return nearly_all or distinct > max(50, len(column) / 10)


def holds_words(table: Table, position: int) -> bool:
    """Whether the column is categories, or text that mostly does not spell numbers."""
    column = table.frame[position]
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return column.dtype.kind == "O"
    sample = column.dropna().iloc[:200].tolist()
    words = [c for c in sample if isinstance(c, str) and (table.typed or not cells.is_number(c))]
    return 2 * sum(word.casefold() not in cells.TRUTH for word in words) > len(sample)


def named_as_label(table: Table, candidates: Sequence[int]) -> list[int]:
    return [position for position in candidates if table.name(position).strip().casefold() in LABEL_NAMES]


def find_label(table: Table, candidates: Sequence[int]) -> list[int]:
    """A column named as the label, the one that the format marks, or the only text column if it is last."""
    named, marked = named_as_label(table, candidates), [p for p in table.label if p in candidates]
    if len(candidates) < 2:
        return []
    if marked and (not named or set(named) & set(marked)):
        return marked
    if len(named) > 1:
        raise InputError(
            f"{table.source}: any of {listed(map(table.name, named))} may be the label; "
            "choose one with --label and --drop the others, or give --label none"
        )
    dtypes = table.frame.dtypes.tolist()
    words = [p for p in candidates if not cells.is_numeric(dtypes[p]) and holds_words(table, p)]
    return named or (words if words == [candidates[-1]] else [])
