"""What all plots share: their look, their scales, and axes that need no pyplot."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from relae_jax.reporting import wording

COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#6a3d9a",
    "#8c564b",
    "#9aa400",
    "#222222",
)
"""The first six are Okabe and Ito's, which colour-blind readers can tell apart."""
GREY = "#666666"
SMALL = 8.5
LOG_RATIO = 8
"""Positive scores whose ends differ by this factor call for a log scale."""


class Panel(Axes):
    """Axes that show their figure when they are a notebook cell's value."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.figure.savefig(image, format="png", dpi=110)  # type: ignore[union-attr]
        return image.getvalue()


def panels(count: int, width: float, height: float, columns: int = 3) -> list[Axes]:
    """`count` axes on a new figure, each about `width` by `height` inches."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((width * columns, height * rows), layout=ConstrainedLayoutEngine(wspace=0.05))
    return [figure.add_subplot(rows, columns, place + 1, axes_class=Panel) for place in range(count)]


def prepare(ax: Axes | None, width: float = 7.0, height: float = 3.8) -> Axes:
    """The given axis or a new one, with little ink spent on the frame."""
    ax = panels(1, width, height)[0] if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=SMALL)
    ax.set_axisbelow(True)
    return ax


def plain(text: Any, most: int = 90) -> str:
    """Text that matplotlib draws as it stands, and never as mathematics."""
    return wording.printable(text, most).replace("$", r"\$")


def folded(label: str, width: int) -> str:
    """A run's label, broken after commas into lines of about `width` letters."""
    lines: list[str] = []
    for part in label.split(", "):
        if lines and len(lines[-1]) + len(part) + 2 <= width:
            lines[-1] += f", {part}"
        else:
            lines.append(part)
    return ",\n".join(lines)


def line_style(number: int) -> dict[str, Any]:
    dashes = ("-", "--", ":", "-.")
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": dashes[number // len(COLOURS) % 4]}


def legend(ax: Axes, handles: Sequence[Any] | None = None, **options: Any) -> None:
    """To the right of the axis, where it hides nothing."""
    handles = ax.get_legend_handles_labels()[0] if handles is None else handles
    if handles:
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "borderaxespad": 0}
        labels = [folded(str(handle.get_label()), 36) for handle in handles]
        ax.legend(handles, labels, frameon=False, fontsize=SMALL, **place | options)


def axis_label(name: str, averaged: Sequence[str]) -> str:
    return plain(name) + (f"\n(mean over {folded(plain(', '.join(averaged)), 26)})" if averaged else "")


def suits_log(values: Any, ratio: float = LOG_RATIO) -> bool:
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    return bool(len(values) and values.min() > 0 and values.max() >= ratio * values.min())


def use_log(ax: Axes, which: str) -> None:
    """A log scale on "x" or "y", labelled with plain numbers."""
    axis: Axis = getattr(ax, f"{which}axis")
    ax.set(**{f"{which}scale": "log"})
    low, high = axis.get_data_interval()
    low = max(low, axis.get_minpos())
    if high < 300 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def shown(metric: str, values: Any) -> Any:
    """Scores in the units of `wording.heading`."""
    return values * 100 if wording.in_percent(metric) else values
