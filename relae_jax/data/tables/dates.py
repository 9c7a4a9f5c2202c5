"""Dates and times as seconds since 1970."""

import datetime
import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from relae_jax.data.tables.cells import spell
from relae_jax.data.tables.table import Table
from relae_jax.errors import InputError

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){{1,2}}"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:,?[ T]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)


def holds_dates(column: pd.Series) -> bool:
    if column.dtype.kind != "O" or column.dtype == "category":
        return column.dtype.kind == "M"
    cells = column.dropna().iloc[:100].tolist()
    return bool(cells) and all(isinstance(cell, datetime.date) or DATE.fullmatch(str(cell)) for cell in cells)


def read_dates(table: Table, position: int, date_format: str | None) -> np.ndarray:
    """(n,) seconds, NaN where missing. Stops where day and month could be either way round."""
    if (column := table[position]).dtype.kind == "M":
        return _seconds(column, None)
    cells, present = column.astype(object).map(spell, na_action="ignore"), column.notna().to_numpy()
    formats = [date_format or "ISO8601"]
    if not date_format and not re.match(r"\d{4}", first := next(iter(cells[present]), "1970")):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            formats += filter(None, (guess_datetime_format(first, dayfirst=way) for way in (True, False)))
    readings = [_seconds(cells, form) for form in formats]
    complete = [reading for reading in readings if not np.isnan(reading[present]).any()]
    if not complete:
        row = min((present & np.isnan(reading) for reading in readings), key=np.sum).argmax()
        why = "cannot be read; mend it, or give the form, as in --date-format %d/%m/%Y"
    elif (differs := present & (complete[0] != complete[-1])).any():
        row, why = differs.argmax(), f"is ambiguous; give --date-format {formats[-2]!r} or {formats[-1]!r}"
    else:
        return complete[0]
    raise InputError(f"{table.place(row, position)}: the date {cells.iloc[row]!r} {why}")


def _seconds(cells: pd.Series, form: str | None) -> np.ndarray:
    times = pd.to_datetime(cells, format=form, errors="coerce", utc=True)
    return (times - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy(np.float64)
