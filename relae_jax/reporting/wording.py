"""How metrics, settings and numbers are written for people."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from relae_jax.metrics import HIGHER_IS_BETTER


class Metric(NamedTuple):
    title: str
    meaning: str
    percent: bool = False


METRICS = {
    "error": Metric("error", "Share of rows that a linear probe on the codes gets wrong.", True),
    "balanced_accuracy": Metric("balanced acc.", "The probe's recall, averaged over the classes.", True),
    "auc": Metric("AUC", "Area under the probe's ROC curve, each class against the rest; 0.5 is chance."),
    "r2": Metric("R²", "Share of the target's variance that a linear probe on the codes explains."),
    "rmse": Metric("RMSE", "That probe's root mean squared error, in the target's units."),
    "mse": Metric("MSE", "Squared reconstruction error for each feature, in scaled units."),
    "recall_at_10": Metric("recall@10", "Share of a row's 10 nearest neighbours that its code keeps."),
    "margin": Metric("margin", "How much nearer a code is to its class's centre than to the next; -1 to 1."),
    "knn_accuracy": Metric("5-NN acc.", "Accuracy of a vote among the 5 nearest training codes.", True),
    "trustworthiness": Metric("trustworthiness", "Whether neighbouring codes come from neighbouring rows."),
    "continuity": Metric("continuity", "Whether neighbouring rows get neighbouring codes."),
    "gram_error": Metric("Gram error", "Mean squared error of the reconstructions' dot products."),
    "wasserstein": Metric("W2²", "Squared Gaussian Wasserstein distance from rows to reconstructions."),
}
USES_LABELS, OUR_READING = "†", "‡"
MARKS = {
    USES_LABELS: "uses labels, to fit its codes or to choose its settings or epoch",
    OUR_READING: "our reading of a method whose equations were not available",
}


def about(column: str) -> Metric:
    return METRICS[column.removeprefix("val_")]


def higher_is_better(column: str) -> bool:
    return column.removeprefix("val_") in HIGHER_IS_BETTER


def title(column: str) -> str:
    return ("validation " if column.startswith("val_") else "") + about(column).title


def heading(column: str) -> str:
    return title(column) + (" %" if about(column).percent else "")


def number(column: str, value: float, like: float | None = None, sign: str = "") -> str:
    """A score, in percent where that is the custom; else with the decimals that give `like` three digits."""
    if not math.isfinite(value):
        return ""
    if about(column).percent:
        return f"{100 * value:{sign}.2f}"
    size = abs(value if like is None or not math.isfinite(like) else like) or 1
    if size < 1e-5 or abs(value) >= 1e6:
        return f"{value:{sign}.2e}"
    bounded = column.removeprefix("val_") in HIGHER_IS_BETTER  # these lie within 1 of zero
    return f"{value:{sign}.{3 if bounded else max(0, 2 - math.floor(math.log10(size)))}f}"


def score(column: str, value: float) -> str:
    return number(column, value) + ("%" if about(column).percent else "")


def p_text(p_value: float) -> str:
    return "" if math.isnan(p_value) else "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def value_text(value: Any) -> str:
    return "" if pd.isna(value) else f"{value:.6g}" if isinstance(value, float) else str(value)


def setting_text(value: Any) -> str:
    return ("x".join(map(str, value)) or "none") if isinstance(value, list) else value_text(value)


def settings_text(row: Mapping[str, Any], names: Iterable[str]) -> str:
    return ", ".join(f"{name} {value_text(row[name])}" for name in names if not pd.isna(row[name]))


def marks(row: Mapping[str, Any]) -> str:
    return USES_LABELS * bool(row["uses_labels"]) + OUR_READING * bool(row["our_reading"])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[Any], most: int = 8) -> str:
    names = [value_text(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def printable(text: Any, most: int = 60) -> str:
    """One short line with no control characters, for a terminal or a figure."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return line if len(line) <= most else f"{line[: most - 3]}..."
