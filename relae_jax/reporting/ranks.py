"""Models and baselines against each other: on one data set, and ranked across several."""

import numpy as np
from matplotlib.axes import Axes

from relae_jax.errors import InputError
from relae_jax.evaluation.statistics import Ranking
from relae_jax.reporting import canvas, findings, tables, wording
from relae_jax.reporting.scores import Evaluated, Scores, all_contenders, by_data_set, scores_of


def plot_models(
    results: Evaluated | Scores, metric: str | None = None, *, data: str | None = None, ax: Axes | None = None
) -> Axes:
    """Each model's and baseline's mean `metric`, with a faint dot for each seed and fold.

    A model's settings are those chosen on validation rows; without such rows every setting is shown.
    """
    part = scores_of(results, data)
    metric, marks = part.metric(metric), tables.method_marks(part.contenders)
    ax = canvas.prepare(ax, 5.5, 0.9 + 0.28 * len(marks))
    for place, (_, rows) in enumerate(part.contenders.groupby("method", sort=False)):
        values = canvas.shown(metric, rows[metric].astype(float)).dropna()
        colour = canvas.GREY if rows["run"].isna().all() else canvas.COLOURS[0]
        if len(values) > 1:
            ax.plot(values, np.full(len(values), place), "o", color=colour, alpha=0.25, markersize=3)
        if len(values):
            ax.plot(values.mean(), place, "D", color=colour, markersize=5)
    ax.set_yticks(range(len(marks)), [canvas.plain(method) + mark for method, mark in marks.items()])
    ax.set(ylim=(len(marks) - 0.5, -0.5), xlabel=wording.heading(metric))
    if not part.higher_is_better(metric) and canvas.suits_log(part.contenders[metric]):
        canvas.use_log(ax, "x")
    ax.grid(alpha=0.25)
    return ax


def plot_critical_difference(
    results: Evaluated | Ranking, metric: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Demšar's diagram of mean ranks across data sets. A bar joins methods that Nemenyi's test cannot part.

    It takes a study, whose models are chosen as for `plot_models`, or a `statistics.friedman` ranking.
    """
    ranking, marks = (results, {}) if isinstance(results, Ranking) else _rank(results, metric)
    ranks, count, reach = ranking.ranks.to_numpy(), len(ranking.ranks), ranking.critical_difference
    ends = np.searchsorted(ranks, ranks + reach, side="right") - 1
    bars = [(i, end) for i, end in enumerate(ends) if end > i and (i == 0 or end > ends[i - 1])]
    left, first_name = (count + 1) // 2, 0.9 + 0.45 * len(bars)
    depth = first_name + left
    ax = canvas.prepare(ax, 8.0, 1.0 + 0.24 * depth)

    margin = 0.04 * (count - 1)
    for place, (method, rank) in enumerate(ranking.ranks.items()):
        on_left = place < left
        level = first_name + (place if on_left else count - 1 - place)
        edge = 1 - margin if on_left else count + margin
        ax.plot([rank, rank, edge], [0, level, level], color=canvas.GREY, linewidth=0.9, clip_on=False)
        name = f"{canvas.plain(method)}{marks.get(method, '')} ({rank:.2f})"
        edge += -margin / 4 if on_left else margin / 4
        ax.text(edge, level, name, ha="right" if on_left else "left", va="center", fontsize=9)
    for number, (first, last) in enumerate(bars):
        span, height = [ranks[first], ranks[last]], [0.5 + 0.45 * number] * 2
        ax.plot(span, height, color=canvas.COLOURS[0], linewidth=3.5, solid_capstyle="round", clip_on=False)

    ax.set(xlim=(1, count), ylim=(depth - 0.5, 0), xticks=range(1, count + 1), yticks=[])
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.spines["top"].set_visible(True)
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    ax.set_xlabel(
        f"mean rank on {ranking.data_sets} data sets; critical difference {reach:.2f} at {ranking.level:.0%}",
        fontsize=9,
    )
    return ax


def _rank(results: Evaluated, metric: str | None) -> tuple[Ranking, dict[str, str]]:
    parts = by_data_set(results)
    rows = all_contenders(parts)
    ranking = findings.ranking(rows, parts[0].metric(metric or tables.shared_metric(parts)))
    if ranking is None:
        raise InputError(f"this diagram needs 3 to {tables.MOST_COMPARED} methods with scores on 2 data sets")
    return ranking, tables.method_marks(rows)
