"""Learning curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from relae_jax.errors import unknown
from relae_jax.reporting import canvas
from relae_jax.reporting.scores import Evaluated, Scores, scores_of

RUNS = 6


def plot_learning_curves(
    results: Evaluated | Scores,
    term: str = "loss",
    runs: Sequence[int] | None = None,
    *,
    data: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One unweighted term on the training rows, epoch by epoch; "loss" is the weighted total.

    A dotted line of the same colour is the term on the run's validation rows, if it has any.
    `runs` are run numbers. By default they are six from one fold, spread over the sweep.
    """
    part = scores_of(results, data)
    names = part.examples(RUNS, runs) or part.examples(RUNS, part.runs["run"].head(RUNS))  # all diverged
    curves = part.results.curves[part.results.curves["run"].isin(names)]
    if not (curves["term"] == term).any():
        raise unknown("term", term, curves["term"].unique())
    curves = curves[(curves["term"] == term) & np.isfinite(curves["value"])]
    curves = curves.assign(val_value=curves.get("val_value", np.nan))
    ax = canvas.prepare(ax)
    for number, (run, name) in enumerate(names.items()):  # a run keeps its colour from term to term
        if len(curve := curves[curves["run"] == run]):
            style = canvas.line_style(number)
            style["marker"] = "o" if len(curve) < 4 else ""
            ax.plot(curve["epoch"], curve["value"], label=canvas.plain(name), linewidth=1.3, **style)
            if len(checked := curve[np.isfinite(curve["val_value"])]):
                dotted: dict[str, Any] = style | {"linestyle": ":", "markerfacecolor": "none"}
                ax.plot(checked["epoch"], checked["val_value"], linewidth=1.3, **dotted)
    if np.isfinite(curves["val_value"]).any():
        ax.plot([], [], ":", color=canvas.GREY, label="validation rows")
    if canvas.suits_log(curves[["value", "val_value"]]):
        canvas.use_log(ax, "y")
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    ax.set(xlabel="epoch", ylabel="weighted loss" if term == "loss" else canvas.plain(term))
    ax.grid(axis="y", alpha=0.25)
    canvas.legend(ax)
    return ax
