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
    column = table[position]
    if column.dtype.kind == "M":
        return _seconds(pd.to_datetime(column, utc=True))
    present = column.notna().to_numpy()
    cells = column.astype(object).map(spell, na_action="ignore")
    formats = [date_format] if date_format else _likely_formats(cells[present])
    readings = [_seconds(pd.to_datetime(cells, format=form, errors="coerce", utc=True)) for form in formats]
    failures = [present & np.isnan(reading) for reading in readings]
    complete = [reading for reading, failed in zip(readings, failures, strict=True) if not failed.any()]
    if not complete:
        row = int(min(failures, key=np.sum).argmax())
        raise InputError(
            f"{table.place(row, position)}: cannot read {cells.iloc[row]!r} as a date; "
            "mend it, or give the form, as in --date-format %d/%m/%Y"
        )
    if (differs := present & (complete[0] != complete[-1])).any():
        row = int(differs.argmax())
        raise InputError(
            f"{table.place(row, position)}: the date {cells.iloc[row]!r} is ambiguous; "
            f"give --date-format {formats[-2]!r} or {formats[-1]!r}"
        )
    return complete[0]


def _likely_formats(cells: pd.Series) -> list[str]:
    if cells.empty or re.match(r"\d{4}", cells.iloc[0]):
        return ["ISO8601"]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guesses = [guess_datetime_format(cells.iloc[0], dayfirst=first) for first in (True, False)]
    return ["ISO8601", *dict.fromkeys(guess for guess in guesses if guess)]


def _seconds(times: pd.Series) -> np.ndarray:
    return (times - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy(np.float64)
