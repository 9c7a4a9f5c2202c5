"""Tables written for people: `results.csv`, and any other CSV that holds users' text."""

from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from relae_jax.host.atomic import replacing

RESULTS = "results.csv"
_FORMULA = r"^(?![+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$)(?=\s*[=+\-@]|[\t\r])"
"""Where a spreadsheet would start a formula: a leading = + - or @, unless the cell is a plain number."""


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before each cell or column name that a spreadsheet would take for a formula."""
    frame = frame.copy(deep=False)
    for name in frame.select_dtypes(exclude=["number", "bool", "datetime"]):
        frame[name] = _escaped(frame[name])
    return frame.set_axis(_escaped(frame.columns), axis=1)


def _escaped(cells: Any) -> Any:
    return cells.astype("string[python]").str.replace(_FORMULA, "'", regex=True)  # pyarrow has no lookahead


def append_csv(frame: pd.DataFrame, file: TextIO, **options: Any) -> None:
    """Only with CRLF line ends is a cell quoted for holding either character, and so kept in one piece."""
    as_text(frame).to_csv(file, index=False, lineterminator="\r\n", **options)


def write_csv(frame: pd.DataFrame, path: Path, **options: Any) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        append_csv(frame, file, **options)
