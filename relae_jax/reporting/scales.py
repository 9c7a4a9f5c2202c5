"""Where the values of a swept setting go along an axis."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from relae_jax.reporting import canvas, wording

MOST_TICKS, FEW = 12, 8


def levels(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each value's position among the distinct ones, and their names. Numbers are sorted."""
    positions, distinct = pd.factorize(values, pd.api.types.is_numeric_dtype(values), use_na_sentinel=False)
    return positions, [wording.value_text(value) or "unset" for value in distinct]


def name_ticks(ax: Axes, which: str, names: list[str], at: Any = None) -> None:
    step = -(-len(names) // MOST_TICKS)
    at = np.arange(len(names)) if at is None else at
    labels = [canvas.plain(name, 20) for name in names[::step]]
    crowded = which == "x" and len(labels) * max(map(len, labels)) > 36
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    getattr(ax, f"set_{which}ticks")(at[::step], labels, **slant)


def places(ax: Axes, values: pd.Series) -> pd.Series:
    """Each value's x: on a linear or a log scale, whichever parts them better; or else in turn, as names."""
    numeric = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
    if numeric and not values.hasnans and _scale_numbers(ax, np.unique(values.to_numpy(float))):
        return values.astype(float)
    positions, names = levels(values)
    name_ticks(ax, "x", names)
    ax.set_xlim(-0.4, len(names) - 0.6)
    return pd.Series(positions, values.index, float)


def _scale_numbers(ax: Axes, numbers: np.ndarray) -> bool:
    """Set the scale for these sorted numbers. False if they are few, and crowd each other on either scale."""
    positive = numbers[numbers > 0]
    wide = numbers[0] >= 0 and len(positive) > 2 and canvas.suits_log(positive, ratio=4)
    log = wide and _narrowest_gap(np.log(positive)) > 1.1 * _narrowest_gap(positive)
    if len(numbers) <= FEW and _narrowest_gap(np.log(positive) if log else numbers) < 0.04:
        return False
    if log:
        with_zero: dict[str, Any] = {"value": "symlog", "linthresh": positive[0], "linscale": 0.7}
        ax.set_xscale(**with_zero if numbers[0] == 0 else {"value": "log"})
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ax.xaxis.set_minor_formatter(NullFormatter())
    if len(numbers) <= FEW and _narrowest_gap(ax.xaxis.get_transform().transform(numbers)) > 0.07:
        name_ticks(ax, "x", [f"{number:.4g}" for number in numbers], numbers)
        ax.set_xticks([], minor=True)
    ax.update_datalim(np.c_[numbers, numbers], updatey=False)  # so that diverged settings stay in view
    return True


def _narrowest_gap(points: np.ndarray) -> float:
    """As a share of their range."""
    return np.diff(points).min() / np.ptp(points) if len(points) > 1 else 1.0
