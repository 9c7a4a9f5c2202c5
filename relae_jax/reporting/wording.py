"""How metrics, settings and numbers are written for people."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from relae_jax.metrics import METRICS, Metric

USES_LABELS, OUR_READING = "†", "‡"
MARKS = {
    USES_LABELS: "uses labels, to fit its codes or to choose its settings or epoch",
    OUR_READING: "our reading of a method whose equations were not available",
}


def about(column: str) -> Metric:
    """How to write a metric. A user's is written alike whether or not it is registered."""
    name = column.removeprefix("val_")
    return METRICS.get(name) or Metric(name, "")


def in_percent(column: str) -> bool:
    return about(column).style == "percent"


def title(column: str) -> str:
    return ("validation " if column.startswith("val_") else "") + about(column).title


def heading(column: str) -> str:
    return title(column) + (" %" if in_percent(column) else "")


def number(column: str, value: float, like: float | None = None, sign: str = "") -> str:
    """A score, in percent where that is the custom; else with the decimals that give `like` three digits."""
    if not math.isfinite(value):
        return ""
    if in_percent(column):
        return f"{100 * value:{sign}z.2f}"
    size = abs(value if like is None or not math.isfinite(like) else like) or 1
    if size < 1e-5 or abs(value) >= 1e6:
        return f"{value:{sign}z.2e}"
    decimals = 3 if about(column).style == "fraction" else max(0, 2 - math.floor(math.log10(size)))
    return f"{value:{sign}z.{decimals}f}"


def score(column: str, value: float) -> str:
    return number(column, value) + ("%" if in_percent(column) else "")


def p_text(p_value: float) -> str:
    return "" if math.isnan(p_value) else "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def value_text(value: Any) -> str:
    return "" if pd.isna(value) else f"{value:.6g}" if isinstance(value, float) else str(value)


def setting_text(value: Any) -> str:
    return ("x".join(map(str, value)) or "none") if isinstance(value, list) else value_text(value)


def settings_text(row: Mapping[str, Any], names: Iterable[str]) -> str:
    return ", ".join(f"{name} {value_text(row[name])}" for name in names if not pd.isna(row[name]))


def marks(row: Mapping[str, Any]) -> str:
    return (USES_LABELS if row["uses_labels"] else "") + (OUR_READING if row["our_reading"] else "")


def listed(items: Iterable[Any], most: int = 8) -> str:
    names = [value_text(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def printable(text: Any, most: int = 60) -> str:
    """One short line with no control characters, for a terminal or a figure."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return line if len(line) <= most else f"{line[: most - 3]}..."
