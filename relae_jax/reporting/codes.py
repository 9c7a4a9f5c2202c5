"""Views of the codes: projected onto a plane, and through the probe's ROC curve."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from relae_jax.core.stack import Stack
from relae_jax.data.folds import Fold, Rows
from relae_jax.errors import InputError
from relae_jax.evaluation.baselines import BASELINES, fit_baseline
from relae_jax.evaluation.baselines.classical import principal_axes
from relae_jax.evaluation.encoders import Embedding, Features, as_encoder, encode_rows, sample
from relae_jax.evaluation.labels import labelled_positions
from relae_jax.evaluation.predictions import roc_curve
from relae_jax.evaluation.scoring import probe_scores
from relae_jax.metrics import as_names
from relae_jax.reporting import canvas, wording
from relae_jax.reporting.scores import Evaluated, Scores, scores_of, unseen_rows

RUNS, POINTS, POINT_VALUES, ROW_OF_PANELS = 3, 1000, 4_000_000, 4
Method = tuple[str, Fold, Stack | Embedding]


def plot_projections(
    results: Evaluated | Scores,
    runs: Sequence[int] | None = None,
    *,
    baselines: Sequence[str] = ("raw",),
    data: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Side by side, each method's held-out codes on their first two principal axes, coloured by label.

    `runs` are run numbers; by default three from one fold. `baselines` are fitted on the first one's fold.
    Where only some rows have a label, only those are drawn. The panels are the returned axis's `child_axes`.
    """
    methods = _methods(scores_of(results, data), runs, baselines)
    across = min(len(methods), ROW_OF_PANELS)
    down = -(-len(methods) // across)
    titles = [canvas.folded(name, 28) for name, *_ in methods]
    height = 2.4 + 0.16 * max(title.count("\n") for title in titles)
    ax = canvas.prepare(ax, 1.3 + 2.2 * across, height * down)
    ax.set(xticks=[], yticks=[], frame_on=False)
    first = _labelled_part(unseen_rows(methods[0][1])[0])
    classes = _commonest_classes(first)
    for place, (_, fold, method) in enumerate(methods):
        rows, _ = unseen_rows(fold)
        rows = _labelled_part(rows)
        positions = sample(len(rows), min(POINTS, max(2, POINT_VALUES // rows.preprocessor.width)))
        positions = np.random.default_rng(0).permutation(positions)  # so that no class is drawn on top
        codes = np.asarray(encode_rows(as_encoder(method), Features(rows, positions))[0])
        row, column = divmod(place, across)
        panel = ax.inset_axes((column / across, (down - 1 - row) / down, 0.96 / across, 2.1 / height / down))
        x, y = _project(codes).T
        size = np.clip(4000 / len(codes), 5, 22)
        colours = _colours(rows, positions, classes)
        points = panel.scatter(x, y, size, linewidths=0, alpha=0.8, rasterized=True, **colours)
        panel.set(xticks=[], yticks=[])
        panel.set_title(titles[place], fontsize=9)
        panel.spines[:].set_color("#bbbbbb")
    if classes:
        handles = [_swatch(label, colour) for label, colour in zip(classes, canvas.COLOURS, strict=False)]
        if len(classes) > len(handles):
            handles.append(_swatch("other classes", "#cccccc"))
        canvas.legend(ax, handles, loc="center left", bbox_to_anchor=(1, 0.45), handletextpad=0)
    elif len(labelled_positions(first)):
        ax.figure.colorbar(points, ax=ax, label="target", shrink=0.8, pad=0.01)
    return ax


def plot_roc(
    results: Evaluated | Scores,
    runs: Sequence[int] | None = None,
    *,
    baselines: Sequence[str] = ("pca",),
    training_rows: int | None = None,
    data: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The probe's ROC curve on held-out rows: the mean over classes, each against the rest.

    `runs` and `baselines` are as for `plot_projections`. The areas are the table's `auc`, unless
    `training_rows` saves time by fitting the probes and baselines on a sample.
    """
    methods = _methods(scores_of(results, data), runs, baselines, training_rows)
    ax, areas, lowest = canvas.prepare(ax, 6.6, 3.6), [], 1.0
    for number, (name, fold, method) in enumerate(methods):
        false, true = roc_curve(*probe_scores(method, fold)[:2])
        areas.append(np.trapezoid(true, false))
        lowest = min(lowest, float(np.interp(0.001, false, true)))
        label = f"{name} (AUC {areas[-1]:.3f})"
        ax.plot(false, true, label=label, linewidth=1.3, **canvas.line_style(number))
    ax.set(xlabel="false positive rate", ylabel="true positive rate", xlim=(-0.01, 1), ylim=(0, 1.02))
    # Good curves differ only in the corner, which a log scale opens out if there are rows enough.
    if min(areas) > 0.95 and len(methods[0][1].held_out) >= 300:
        ax.set(xlim=(0.001, 1), ylim=(max(0, lowest - 0.05), 1.005))
        canvas.use_log(ax, "x")
    else:
        ax.plot([0, 1], [0, 1], color=canvas.GREY, dashes=(1, 2), linewidth=1, label="chance")
    ax.grid(alpha=0.25)
    canvas.legend(ax)
    return ax


def _methods(
    part: Scores, runs: Sequence[int] | None, baselines: Sequence[str], training_rows: int | None = None
) -> list[Method]:
    if training_rows is not None and training_rows < 2:
        raise InputError(f"training_rows must be at least 2, not {training_rows}")

    def fold_of(run: int) -> Fold:
        fold = part.results.fold(run)
        if training_rows is None or len(fold.train) <= training_rows:
            return fold
        train = _labelled_part(fold.train)
        return replace(fold, train=replace(train, indices=train.indices[sample(len(train), training_rows)]))

    names = part.required_examples(RUNS, runs)
    methods: list[Method] = [
        (canvas.plain(names[run]), fold_of(run), part.results.stack(run)) for run in names
    ]
    _, fold, stack = methods[0]
    for name in as_names(baselines):
        embedding = fit_baseline(name, fold, stack.latent)
        methods.append((name + wording.marks(vars(BASELINES[name])), fold, embedding))
    return methods


def _labelled_part(rows: Rows) -> Rows:
    """All rows, if none has a label."""
    positions = labelled_positions(rows)
    return replace(rows, indices=rows.indices[positions]) if len(positions) else rows


def _project(codes: np.ndarray) -> np.ndarray:
    """(n, 2). Codes of one unit, or with no spread, lie on a line."""
    centred = np.nan_to_num(codes - codes.mean(axis=0, dtype=np.float64), posinf=0, neginf=0)
    varies = np.ptp(centred, axis=0).any()
    points = centred @ principal_axes(centred.copy(), 2, 0) if varies else centred[:, :1]
    return np.pad(points, [(0, 0), (0, 2 - points.shape[1])])


def _commonest_classes(rows: Rows) -> list[Any]:
    """All classes, led by those that get a colour: the commonest, in their own order."""
    if not len(labelled_positions(rows)) or rows.dataset.task != "classification":
        return []
    labels, counts = np.unique(np.asarray(rows.y), return_counts=True)
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    return labels[np.argsort(rank >= len(canvas.COLOURS), kind="stable")].tolist()


def _colours(rows: Rows, positions: np.ndarray, classes: list[Any]) -> dict[str, Any]:
    if rows.y is None or not len(labelled_positions(rows)):
        return {"color": canvas.COLOURS[0]}
    if classes:
        palette = dict(zip(classes, canvas.COLOURS, strict=False))
        return {"color": [palette.get(label, "#cccccc") for label in rows.y[positions].tolist()]}
    target = rows.y[positions].reshape(len(positions), -1)[:, 0].astype(float)
    return {"c": target, "cmap": "viridis"}


def _swatch(label: Any, colour: str) -> Line2D:
    return Line2D([], [], marker="o", linestyle="", markersize=5, color=colour, label=canvas.plain(label, 30))
