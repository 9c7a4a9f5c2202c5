"""What a cell holds: nothing, a number or a date as people write them, or a word."""

import datetime
import re
import unicodedata
import warnings
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from relae_jax.data.options import DataOptions
from relae_jax.data.tables.table import Table
from relae_jax.errors import InputError

MISSING = ("", "?", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "null", "NULL", "#N/A", "<NA>", "NaT", "\\N")
# Among words these may be categories, so they count as missing only among numbers.
MISSING_NUMBER = frozenset({"-", "--", "–", "—", ".", "none", "na", "n.a.", "nan", "null"})
TRUTH = {"true": 1.0, "false": 0.0}
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){{1,2}}"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:,?[ T]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    gap = f"[{thousands} \u00a0\u202f\u2009'’]"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{2,3}})*{gap}[0-9]{{3}}"
    return re.compile(
        rf"(?P<sign>[-+−]?)(?:[$€£¥]\s?)?(?P<inner_sign>[-−]?)(?=[{decimal}]?[0-9])"
        rf"(?P<whole>{whole})?(?:[{decimal}](?P<fraction>[0-9]*))?(?P<exponent>[eE][-+]?[0-9]{{1,4}})?"
        r"\s?(?:[$€£¥]|(?P<percent>%))?"
    )


NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_EITHER = re.sub(r"\?P<\w+>", "?:", "|".join(pattern.pattern for pattern in NUMBER.values()))
ANY_NUMBER = re.compile(rf"{_EITHER}|\((?:{_EITHER})\)|(?i:[-+]?inf(inity)?)")


def parse_number(cell: str, decimal: str) -> float | None:
    """1,234.5, $12, 12% (0.12), −3 and an accountant's (3) are numbers; None for a word."""
    if cell[:1] == "(" and cell[-1] == ")":
        cell = f"-{cell[1:-1]}"
    if not (match := NUMBER[decimal].fullmatch(cell)):
        return float(cell) if cell.casefold() in ("inf", "-inf", "+inf", "infinity", "-infinity") else None
    whole = re.sub(r"\D", "", match["whole"] or "0")
    exponent = int((match["exponent"] or "e0")[1:]) - (2 if match["percent"] else 0)
    value = float(f"{whole}.{match['fraction'] or 0}e{exponent}")
    return -value if match["inner_sign"] or match["sign"] in ("-", "−") else value


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return bool(ANY_NUMBER.fullmatch(cell))


def vote_on_decimal(cells: Iterable[str]) -> tuple[str | None, list[str]]:
    """The mark that most cells can only be read with, and the cells, such as 1,234, that read both ways."""
    votes, doubtful = {".": 0, ",": 0}, []
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in votes if NUMBER[mark].fullmatch(cell)]
            if len(marks) == 1:
                votes[marks[0]] += 1
            elif marks:
                doubtful.append(cell)
    return (max(votes, key=votes.__getitem__) if any(votes.values()) else None), doubtful


def find_decimal(frame: pd.DataFrame, source: str, suspects: str = ",") -> str:
    """The decimal mark of a frame's text. Stops where one of `suspects` may as well separate thousands."""
    positions = text_positions(frame)
    cells = (cell for p in positions for cell in frame[p].unique().tolist() if isinstance(cell, str))
    mark, doubtful = vote_on_decimal(cells)
    doubtful = [cell for cell in doubtful if any(suspect in cell for suspect in suspects)]
    if mark is None and doubtful:
        cell, row = doubtful[0], frame[positions].isin(doubtful[:1]).any(axis=1).idxmax()
        ways = " and ".join(f"{parse_number(cell, mark):g} with --decimal {mark}" for mark in NUMBER)
        raise InputError(f"{source}, row {row}: {cell!r} is ambiguous; it is {ways}")
    return mark or "."


def text_positions(frame: pd.DataFrame) -> list[int]:
    """The columns of strings or mixed objects."""
    return [p for p, dtype in frame.dtypes.items() if dtype.kind in "OSU" and dtype != "category"]


def plain(cell: str) -> str:
    """Without padding, and with accents stored in one way."""
    return unicodedata.normalize("NFC", cell.strip())


def tidy(frame: pd.DataFrame, options: DataOptions, missing: Iterable[str] = MISSING) -> pd.DataFrame:
    """Strip the padding from text, and put NaN in the cells that mean "missing"."""
    absent = {*missing, *options.missing}
    numbers = {parse_number(cell, options.decimal or ".") for cell in options.missing} - {None}

    frame = frame.copy(deep=False)
    for position in text_positions(frame):
        codes, distinct = pd.factorize(frame[position])
        cells = [plain(cell) if isinstance(cell, str) else cell for cell in distinct.tolist()]
        # --missing -999 also means -999.0, and -999,0
        absent.update(c for m in NUMBER if numbers for c in cells if parse_number(str(c), m) in numbers)
        tidied = np.array([*(np.nan if cell in absent else cell for cell in cells), np.nan], object)
        frame[position] = pd.Series(tidied[codes], frame.index, dtype=object).infer_objects()
    return frame.mask(frame.isin([*options.missing, *numbers])) if options.missing else frame


def as_text_file(table: Table, options: DataOptions) -> Table:
    """A table of stored cells, with its strings read as a text file's would be."""
    frame = tidy(table.values, options)
    decimal = options.decimal or find_decimal(frame, table.source)
    return replace(table, values=frame, decimal=decimal, typed=False, written=table.values.__getitem__)


def spell(value: object) -> str:
    """A value as text; a whole number has no decimals, whatever its type."""
    if isinstance(value, (float, np.floating)) and float(value).is_integer():
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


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
