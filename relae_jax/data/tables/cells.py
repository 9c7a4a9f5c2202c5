"""What one cell is: missing, a number as people write them, or a word."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from relae_jax.data.options import DataOptions
from relae_jax.data.tables.table import Table
from relae_jax.errors import InputError

MISSING = ("", "?", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "null", "NULL", "#N/A", "<NA>", "NaT", "\\N")
# Among words these may be categories, so they count as missing only among numbers.
MISSING_NUMBER = frozenset({"-", "--", "–", "—", ".", "none", "na", "n.a.", "nan", "null"})
TRUTH = {"true": 1.0, "false": 0.0}


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    gap = f"[{thousands} \u00a0\u202f\u2009'’]"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{2,3}})*{gap}[0-9]{{3}}"
    return re.compile(
        rf"(?P<sign>[-+−]?)(?:[$€£¥]\s?)?(?P<inner_sign>[-−]?)(?=[{decimal}]?[0-9])"
        rf"(?P<whole>{whole})?(?:[{decimal}](?P<fraction>[0-9]*))?(?P<exponent>[eE][-+]?[0-9]{{1,4}})?"
        r"\s?(?:[$€£¥]|(?P<percent>%))?"
    )


NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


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
    return parse_number(cell, ".") is not None or parse_number(cell, ",") is not None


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
    cells = (cell for position in positions for cell in frame[position].unique() if isinstance(cell, str))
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

    def is_absent(cell: Any) -> bool:  # --missing -999 also means -999.0, and -999,0
        spelt = numbers and isinstance(cell, str) and {parse_number(cell, mark) for mark in NUMBER} - {None}
        return cell in absent or bool(spelt and spelt <= numbers)

    frame = frame.copy(deep=False)
    for position in text_positions(frame):
        codes, cells = pd.factorize(frame[position])
        stripped = (plain(cell) if isinstance(cell, str) else cell for cell in cells.tolist())
        tidied = np.array([*(np.nan if is_absent(cell) else cell for cell in stripped), np.nan], dtype=object)
        frame[position] = pd.Series(tidied[codes], frame.index, dtype=object).infer_objects()
    return frame.mask(frame.isin([*options.missing, *numbers])) if options.missing else frame


def as_text_file(table: Table, options: DataOptions) -> Table:
    """A table of stored cells, with its strings read as a text file's would be."""
    frame = tidy(table.values, options)
    decimal = options.decimal or find_decimal(frame, table.source)
    return replace(table, values=frame, decimal=decimal, typed=False, written=table.values.__getitem__)


def spell(value: object) -> str:
    """A value as text; a whole number has no decimals, whatever its type."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
