"""What the decoder gives back: images side by side, and for tables how much of each column survives."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from relae_jax.data.folds import Rows
from relae_jax.data.tables.table import POSITIONAL_NAME
from relae_jax.evaluation.encoders import Features, Networks, encode_rows, sample
from relae_jax.reporting import canvas
from relae_jax.reporting.scores import Evaluated, Scores, scores_of, unseen_rows

RUNS, IMAGES, TABLE_ROWS, TABLE_VALUES, NAMED_COLUMNS = 4, 12, 1000, 4_000_000, 30


def plot_reconstructions(
    results: Evaluated | Scores,
    runs: Sequence[int] | None = None,
    *,
    data: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Held-out images above each run's reconstructions; for a table, each column's share of variance kept.

    `runs` are run numbers. By default they are four from one fold, spread over the sweep.
    """
    part = scores_of(results, data)
    names = part.required_examples(RUNS, runs)
    rows, _ = unseen_rows(part.results.fold(next(iter(names))))
    if rows.dataset.is_images:
        return _images(part.results, names, rows, ax)
    return _columns(part.results, names, ax)


def _reconstruct(results: Evaluated, run: int, rows: Rows, positions: np.ndarray) -> np.ndarray:
    """(len(positions), features), in the scaled units of `rows`."""
    networks = Networks(results.stack(run))
    return networks.decode(encode_rows(networks, Features(rows, positions)), rows.features(positions))[0]


def _images(results: Evaluated, names: dict[int, str], rows: Rows, ax: Axes | None) -> Axes:
    positions = sample(len(rows), IMAGES)
    strips = [rows.preprocessor.inverse(rows.features(positions))]
    for run in names:  # runs of other folds see the same images, through their own scaling
        own = Rows(rows.dataset, rows.indices, results.fold(run).preprocessor)
        strips.append(own.preprocessor.inverse(_reconstruct(results, run, own, positions)))
    height, width = rows.dataset.x.shape[1:3]
    tiles = np.stack(strips).reshape(len(strips), len(positions), height, width, -1)
    low, high = tiles[0].min(), tiles[0].max()
    tiles = np.clip((np.nan_to_num(tiles) - low) / (high - low or 1), 0, 1)
    tiles = tiles if tiles.shape[-1] == 3 else tiles.mean(axis=-1, keepdims=True).repeat(3, axis=-1)
    gap = max(1, width // 14)
    tiles = np.pad(tiles, [(0, 0), (0, 0), (0, gap), (0, gap), (0, 0)], constant_values=1)
    mosaic = np.concatenate([np.concatenate(strip, axis=1) for strip in tiles])[:-gap, :-gap]

    ax = canvas.prepare(ax, 9.0, 0.2 + min(7.5 * mosaic.shape[0] / mosaic.shape[1], 1.0 * len(strips)))
    ax.imshow(mosaic, interpolation="nearest" if width <= 64 else "auto")
    centres = np.arange(len(strips)) * (height + gap) + (height - 1) / 2
    ax.set_yticks(centres, ["input", *(canvas.folded(canvas.plain(name), 20) for name in names.values())])
    ax.set_xticks([])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def _columns(results: Evaluated, names: dict[int, str], ax: Axes | None) -> Axes:
    kept = {run: _variance_kept(results, run) for run in names}
    first = next(iter(kept))
    dataset = results.fold(first).train.dataset
    varying = np.flatnonzero(np.isfinite(kept[first]))
    if len(varying) > NAMED_COLUMNS:
        ax = canvas.prepare(ax, 7.0, 3.4)
        for number, (run, name) in enumerate(names.items()):
            shares = -np.sort(-kept[run][np.isfinite(kept[run])])
            ax.plot(np.arange(len(shares)) + 1, shares, label=canvas.plain(name), **canvas.line_style(number))
        ax.set(xlabel="columns, from best kept to worst", ylabel="share of variance kept")
        _scale_shares(ax, "y", kept.values())
    else:
        order = varying[np.argsort(-kept[first][varying], kind="stable")]
        ax = canvas.prepare(ax, 7.0, max(1.8, 0.8 + 0.2 * len(order)))
        for number, (run, name) in enumerate(names.items()):
            style = {"color": canvas.line_style(number)["color"], "markersize": 5, "alpha": 0.8}
            marker = "osD^"[number % 4]
            ax.plot(kept[run][order], range(len(order)), marker, label=canvas.plain(name), **style)
        labels = [dataset.columns[i].name if dataset.columns else f"column {i}" for i in order]
        labels = [POSITIONAL_NAME.sub(r"column \1", label) for label in labels]
        ax.set_yticks(range(len(order)), [canvas.plain(label, 30) for label in labels])
        ax.set(xlabel="share of variance kept", ylim=(max(len(order), 1) - 0.4, -0.6))
        _scale_shares(ax, "x", kept.values())
    ax.grid(alpha=0.25)
    canvas.legend(ax)
    return ax


def _scale_shares(ax: Axes, which: str, shares: Iterable[np.ndarray]) -> None:
    """Show 0 to 1, and whatever lies below. Far below, the scale turns logarithmic."""
    values = np.concatenate(list(shares))
    lowest = values[np.isfinite(values)].min(initial=0)
    if lowest < -2:
        getattr(ax, f"set_{which}scale")("symlog", linthresh=1, linscale=1 + np.log10(-lowest) / 2)
        getattr(ax, f"{which}axis").set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.set(**{f"{which}lim": (1.15 * lowest - 0.03, 1.03)})


def _variance_kept(results: Evaluated, run: int) -> np.ndarray:
    """(columns,) 1 − error / variance over each column's features; NaN if it is constant."""
    rows, _ = unseen_rows(results.fold(run))
    positions = sample(len(rows), min(TABLE_ROWS, max(2, TABLE_VALUES // rows.preprocessor.width)))
    x = rows.features(positions).astype(np.float64)
    errors = np.mean((_reconstruct(results, run, rows, positions) - x) ** 2, axis=0)
    source, columns = rows.preprocessor.source, rows.dataset.x.shape[1]
    error, variance = (np.bincount(source, values, columns) for values in (errors, x.var(axis=0)))
    return 1 - error / np.where(variance > 1e-12, variance, np.nan)
