"""What surrounds a table's cells: totals and notes beneath them, and empty columns beside them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from relae_jax.data.options import DataOptions
from relae_jax.data.tables import cells
from relae_jax.data.tables.layout import Row
from relae_jax.data.tables.table import counted

TOTAL = re.compile(r"(grand |sub)?totals?:?|sum", re.IGNORECASE)


def without_footer(frame: pd.DataFrame, options: DataOptions) -> tuple[pd.DataFrame, str]:
    """Leave out a last row of totals, and lines of words that stand beneath the table."""
    count = options.skip_footer
    if count is None:
        count = 0
        while count < min(len(frame) - 1, 20) and _is_footer(frame.iloc[: len(frame) - count]):
            count += 1
    if not count:
        return frame, ""
    return frame.iloc[:-count], f", {counted(count, 'row')} beneath the table skipped (--skip-footer)"


def _is_footer(frame: pd.DataFrame) -> bool:
    """Whether the last row is one."""
    words = [p for p in cells.text_positions(frame) if isinstance(frame[p].iloc[-1], str)]
    if not words:
        return False
    column, last = frame[words[0]], frame.iloc[-1].dropna()
    cell = column.iloc[-1]
    if last.index[0] != words[0] or cells.is_number(cell) or (column == cell).sum() > 1:
        return False
    is_sentence = len(last) == 1 and frame.shape[1] > 2 and len(cell.split()) > 1
    if cell.casefold() in ("mean", "average"):  # or else a category, so the numbers must bear it out
        numbers = frame.select_dtypes("number")
        close = np.isclose(numbers.iloc[:-1].mean(), numbers.iloc[-1], rtol=0.01)
        return len(frame) > 2 and 2 * close.sum() > len(close)
    return is_sentence or bool(TOTAL.fullmatch(cell))


def find_margins(frame: pd.DataFrame, names: Sequence[str] | None, rows: Sequence[Row]) -> tuple[int, int]:
    """How many columns at each side have no name and only blank cells. `rows` are the first of the data."""

    def count(positions: Sequence[int]) -> int:
        for number, p in enumerate(positions):
            if (names and names[p]) or any(row[p] for row in rows if p < len(row)) or frame[p].notna().any():
                return number
        return 0

    return count(range(frame.shape[1])), count(range(frame.shape[1])[::-1])
