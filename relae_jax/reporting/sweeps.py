"""A score against one swept setting, or two."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from relae_jax.errors import InputError, unknown
from relae_jax.reporting import canvas, scales, wording
from relae_jax.reporting.scores import Evaluated, Scores, scores_of
from relae_jax.results.selection import FINISHED, REPEAT

SCORE, PLACE = " score", " place"
MOST_LINES, MOST_PRINTED_CELLS = 10, 64
REFERENCE_DASHES = {"pca": (5, 2), "raw": (1, 1.5), "majority": (6, 2, 1, 2)}


def plot_sweep(
    results: Evaluated | Scores,
    metric: str | None = None,
    axis: str | None = None,
    *,
    data: str | None = None,
    where: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean of `metric` along `axis`, in a band of one standard deviation over seeds and folds.

    Each model has a line, and so has each value of the other axes while that makes at most ten lines;
    past that, they are averaged. `where` pins them instead. Baselines, and models that ignore `axis`,
    are level lines. A hollow point includes runs that stopped early; a cross marks diverged runs.
    """
    part = scores_of(results, data, where)
    metric, axis = part.metric(metric), _axis(part, axis)
    ax = canvas.prepare(ax)
    others = [name for name in part.axes if name != axis]
    averaged = others if len(part.runs[["model", *others]].drop_duplicates()) > MOST_LINES else []
    keys = ["model", *(name for name in others if name not in averaged)]
    rows = part.rows.assign(**{SCORE: canvas.shown(metric, part.rows[metric].astype(float))})
    follows = rows[axis].notna().groupby(rows["model"]).transform("any")
    rows[PLACE] = scales.places(ax, rows.loc[follows, axis])

    names = part.rows.assign(**dict.fromkeys([axis, *averaged]))
    guess, colours = None, iter(range(len(rows)))
    for _, line in rows.groupby(keys, sort=False, dropna=False):
        model, is_baseline = line["model"].iloc[0], line["run"].isna().all()
        label = part.labels(names.loc[line.index[:1]])[0]
        label = canvas.plain(label) + wording.marks(line[["uses_labels", "our_reading"]].any())
        if is_baseline and line[SCORE].isna().all():
            continue
        if is_baseline and model in REFERENCE_DASHES and len(line) == (rows["model"] == model).sum():
            style = {"color": canvas.GREY, "dashes": REFERENCE_DASHES[model], "linewidth": 1.1}
        else:
            style = canvas.line_style(next(colours))
        if follows[line.index[0]]:
            _draw_line(ax, line, label, style)
        elif is_baseline and model == "majority":
            guess = line[SCORE].mean(), label, style
        elif line[SCORE].notna().any():
            dashes = style.get("dashes", (3, 1.5))
            ax.axhline(line[SCORE].mean(), label=label, color=style["color"], dashes=dashes, linewidth=1.2)

    scale = [y for drawn in ax.lines if drawn.get_marker() != "x" for y in np.ravel(drawn.get_ydata())]
    if guess:
        _draw_guess(ax, *guess, np.array(scale, float))
    if not part.higher_is_better(metric) and canvas.suits_log(scale):
        canvas.use_log(ax, "y")
    ax.set_xlabel(canvas.axis_label(axis, averaged))
    ax.set_ylabel(wording.heading(metric))
    ax.grid(axis="y", alpha=0.25)
    canvas.legend(ax)
    return ax


def plot_heat_map(
    results: Evaluated | Scores,
    metric: str | None = None,
    x: str | None = None,
    y: str | None = None,
    *,
    data: str | None = None,
    where: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean of `metric` over two axes, either of which may be "model". Brighter is better.

    Other axes, and models, are averaged unless `where` pins them. A cell with no score is grey.
    """
    part = scores_of(results, data, where)
    metric, x = part.metric(metric), _axis(part, x, y, with_model=True)
    y = _axis(part, y, x, with_model=True)
    ax = canvas.prepare(ax, 6.0, 4.2)
    runs = part.runs
    for name in {x, y} - {"model"}:  # a model that ignores an axis has no place on it
        runs = runs[runs[name].notna().groupby(runs["model"]).transform("any")]
    (columns, x_names), (rows, y_names) = scales.levels(runs[x]), scales.levels(runs[y])
    means = runs[metric].astype(float).groupby([rows, columns]).mean()
    cells = np.full((len(y_names), len(x_names)), np.nan)
    cells[means.index.get_level_values(0), means.index.get_level_values(1)] = means

    values = np.ma.masked_invalid(canvas.shown(metric, cells))
    higher = part.higher_is_better(metric)
    norm = LogNorm() if not higher and canvas.suits_log(cells) else Normalize()
    ax.set_facecolor("#dddddd")
    edges = np.arange(len(x_names) + 1) - 0.5, np.arange(len(y_names) + 1) - 0.5
    mesh = ax.pcolormesh(*edges, values, cmap="viridis" if higher else "viridis_r", norm=norm)
    mesh.set_rasterized(cells.size > MOST_PRINTED_CELLS)
    bar = ax.figure.colorbar(mesh, ax=ax, label=wording.heading(metric))
    bar.ax.tick_params(labelsize=canvas.SMALL)
    if isinstance(norm, LogNorm):
        canvas.use_log(bar.ax, "y")
    if cells.size <= MOST_PRINTED_CELLS and len(x_names) <= 8:
        for row, column in np.argwhere(np.isfinite(cells)):
            bright = (norm(values[row, column]) > 0.5) == higher
            text, colour = wording.number(metric, cells[row, column]), "black" if bright else "white"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=7.5)
    scales.name_ticks(ax, "x", x_names)
    scales.name_ticks(ax, "y", y_names)
    averaged = [name for name in ("model", *part.axes) if name not in (x, y) and runs[name].nunique() > 1]
    ax.set(xlabel=canvas.axis_label(x, averaged), ylabel=y)
    return ax


def _axis(part: Scores, name: str | None, taken: str | None = None, with_model: bool = False) -> str:
    """The named axis, or else the free one with the most values."""
    axes = part.axes_by_size()
    if with_model and part.runs["model"].nunique() > 1:
        axes.append("model")
    name, taken = (axis and part.renamed.get(axis, axis) for axis in (name, taken))
    free = [axis for axis in axes if axis != taken]
    if not free:
        raise InputError("too few settings were swept for this plot; plot_models compares models")
    if name is not None and name not in free:
        raise unknown("sweep axis", name, free)
    return name or free[0]


def _draw_line(ax: Axes, line: pd.DataFrame, label: str, style: dict[str, Any]) -> None:
    repeats = line.groupby([PLACE, *REPEAT])[SCORE].mean().groupby(PLACE)
    mean, deviation, colour = repeats.mean(), repeats.std(), style["color"]
    marker = "o" if len(mean) <= 26 and colour != canvas.GREY else ""
    ax.plot(mean.index, mean, marker=marker, markersize=4, label=label, **style)
    if deviation.notna().any() and colour != canvas.GREY:
        low, high = mean - deviation, mean + deviation
        low = low.where((low > 0) | (repeats.min() < 0), repeats.min())  # no band below an error of zero
        ax.fill_between(mean.index, low, high, color=colour, alpha=0.15, linewidth=0)
    early = line.loc[~line["status"].isin([*FINISHED, "diverged"]), PLACE].unique()
    diverged = line.loc[line["status"] == "diverged", PLACE].unique()
    if len(early):
        ax.plot(early, mean[early], "o", markersize=5, color=colour, markerfacecolor="white")
    if len(diverged):
        top = np.full(len(diverged), 0.97)
        ax.plot(diverged, top, "x", color=colour, transform=ax.get_xaxis_transform(), scaley=False)


def _draw_guess(ax: Axes, level: float, label: str, style: dict[str, Any], others: np.ndarray) -> None:
    """The majority baseline: a line if it is near the others, else a remark, so as not to flatten them."""
    others = others[np.isfinite(others)]
    if not len(others) or abs(level - np.clip(level, others.min(), others.max())) <= np.ptp(others):
        ax.axhline(level, label=label, **style)
    else:
        remark = f"{label}: {level:.3g}, off the scale"
        ax.set_title(remark, loc="right", fontsize=canvas.SMALL, color=canvas.GREY)
