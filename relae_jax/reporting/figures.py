"""Which figures a report holds, and their captions."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from relae_jax.evaluation.labels import labelled_positions, learnable_task
from relae_jax.metrics import BUILT_IN
from relae_jax.reporting import canvas, codes, findings, learning, ranks, reconstructions, sweeps, wording
from relae_jax.reporting.scores import Scores, unseen_rows
from relae_jax.reporting.tables import MOST_COMPARED

MOST_AXES, MOST_HEAT_MAPS, MOST_TERMS, MOST_OWN_METRICS = 3, 2, 9, 3
PROBE_ROWS = 5000
"""The ROC curves' probes are fitted anew, on at most this many training rows."""


class Illustration(NamedTuple):
    name: str
    title: str
    caption: str
    ax: Axes


def score_figures(part: Scores) -> Iterator[Illustration]:
    """Those that are drawn from the results table."""
    if part.headline is None or part.runs[part.headline].isna().all():
        return
    prefix = "val_" if part.headline.startswith("val_") else ""
    others = ["balanced_accuracy", "mse"] if findings.imbalance(part) else ["mse", "recall_at_10"]
    wanted = dict.fromkeys([part.headline, *(prefix + name for name in others)])
    metrics = [name for name in wanted if name in part.metrics]
    metrics += [name for name in part.metrics if name.removeprefix("val_") not in BUILT_IN][:MOST_OWN_METRICS]
    axes = part.axes_by_size()
    repeated = len(part.runs[["seed", "fold"]].drop_duplicates()) > 1

    caption = "Level lines are baselines, or models that ignore this setting."
    if repeated:
        caption += " Bands are one standard deviation over seeds and folds."
    if (part.runs["status"] == "diverged").any():
        caption += " A cross marks diverged runs."
    if part.runs["status"].isin(["dropped", "unfinished"]).any():
        caption += " A hollow point includes runs that stopped early."
    for axis in axes[:MOST_AXES]:
        ax = _side_by_side(partial(sweeps.plot_sweep, part, axis=axis), metrics)
        yield Illustration(f"sweep-{axis}", f"Scores against {axis}", caption, ax)

    if len(axes) > 1:
        models = part.runs.groupby("model", sort=False)[axes[:2]].nunique(dropna=False).min(axis=1)
        for number, model in enumerate(models.index[models > 1][:MOST_HEAT_MAPS]):
            plot = partial(sweeps.plot_heat_map, part, x=axes[0], y=axes[1], where={"model": model})
            yield Illustration(
                f"heat-map-{number + 1}",
                f"{model} over {axes[0]} and {axes[1]}",
                "Brighter is better; a grey cell has no score.",
                _side_by_side(plot, metrics[:2], 5.2, 3.6),
            )

    methods = part.contenders["method"].nunique()
    if methods <= MOST_COMPARED and (not axes or (part.can_choose and part.runs["model"].nunique() > 1)):
        ax = _side_by_side(partial(ranks.plot_models, part), metrics, height=0.8 + 0.26 * methods)
        for other in ax.figure.axes[1:]:
            other.tick_params(labelleft=False)
        caption = "Grey is a baseline."
        if repeated:
            caption = f"Diamonds are means, and dots are single seeds and folds. {caption}"
        yield Illustration("models", "Models and baselines", caption, ax)


def run_figures(part: Scores) -> Iterator[Illustration]:
    """Those that look inside a few runs of one fold."""
    if not (runs := part.examples(learning.RUNS)):
        return
    curves = part.results.curves
    terms = curves.loc[curves["run"].isin(runs), "term"].unique().tolist()
    terms = terms[:1] if len(terms) == 2 else terms[:MOST_TERMS]  # a lone term is the loss
    ax = _side_by_side(partial(learning.plot_learning_curves, part), terms, 3.5 if len(terms) > 1 else 6.5)
    caption = f"{_which(runs)}, on the training rows. Each term is shown before its weight is applied."
    if "val_value" in curves and curves.loc[curves["run"].isin(runs), "val_value"].notna().any():
        caption += " A dotted line is the same run on its validation rows."
    yield Illustration("learning-curves", "Learning curves", caption, ax)

    fold = part.results.fold(next(iter(runs)))
    rows, kind = unseen_rows(fold)
    caption = f"{_which(part.examples(reconstructions.RUNS))}, on {kind} rows."
    if not rows.dataset.is_images:
        caption += (
            " 1 is a perfect reconstruction, 0 is no better than the column's mean, and below 0 is worse."
        )
    ax = reconstructions.plot_reconstructions(part)
    yield Illustration("reconstructions", "Reconstructions", caption, ax)

    which = _which(part.examples(codes.RUNS))
    caption = f"{which}: codes of {kind} rows on their first two principal axes; raw stands for the inputs."
    yield Illustration("projections", "The codes in two dimensions", caption, codes.plot_projections(part))

    labelled = labelled_positions(fold.held_out)
    if (
        "auc" in part.metrics
        and learnable_task(fold.train)
        and len(np.unique(np.asarray(fold.held_out.y)[labelled])) > 1
    ):
        caption = f"{which}, on held-out rows: the mean of each class against the rest."
        if len(labelled_positions(fold.train)) > PROBE_ROWS:
            caption += (
                f" These probes saw {PROBE_ROWS:,} training rows, so the areas differ from the table's."
            )
        yield Illustration("roc", "ROC curves", caption, codes.plot_roc(part, training_rows=PROBE_ROWS))


def _which(runs: dict[int, str]) -> str:
    return f"{'Runs' if len(runs) > 1 else 'Run'} {wording.listed(runs)}"


def _side_by_side(
    plot: Callable[..., Axes], subjects: Sequence[Any], width: float = 3.5, height: float = 3.0
) -> Axes:
    """A panel for each subject, under one legend."""
    columns = 4 if len(subjects) in (4, 7, 8) else 3  # so that no panel has a row to itself
    panels = canvas.panels(len(subjects), width * 3 / columns, height, columns)
    handles: dict[str, Any] = {}
    for subject, ax in zip(subjects, panels, strict=True):
        if legend := plot(subject, ax=ax).get_legend():
            legend.remove()
            handles |= {str(handle.get_label()): handle for handle in ax.get_legend_handles_labels()[0]}
    if handles:
        figure: Any = panels[0].figure
        across = max(1, int(figure.get_figwidth() / (0.65 + 0.075 * max(map(len, handles)))))
        figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(handles) // across))
        options = {"loc": "outside lower center", "ncols": across, "frameon": False, "fontsize": canvas.SMALL}
        figure.legend(handles.values(), handles.keys(), **options)
    return panels[0]
