"""Imputation, one-hot coding and scaling, fitted on training rows alone."""

from typing import Any, NamedTuple

import numpy as np

from relae_jax.data import statistics
from relae_jax.data.blocks import dense_rows, row_width, sample_positions, spans
from relae_jax.data.dataset import Dataset, Matrix
from relae_jax.data.statistics import Summary, summarize
from relae_jax.errors import InputError, unknown

SCALINGS = ("auto", "geometry", "weighted", "minmax", "standard", "none")
# The bounds of a scaled feature, and the softness past them. Values are followed four training ranges past
# either end, unless the training rows hold wild cells, which would then swamp the loss.
LIMITS, WILD_LIMITS = np.array([[-4], [5], [0.1]]), np.array([[-0.1], [1.1], [0.02]])


class Preprocessor(NamedTuple):
    """Raw columns -> features, by the steps below in order. A step whose arrays are None is skipped."""

    source: np.ndarray
    """(features,) the column that each feature comes from."""
    needs_float64: np.ndarray
    """(1,) whether float32 is too coarse or too small for the raw values."""
    white: np.ndarray | None = None
    """(1,) 255, for a fit on pixels in [0, 1]: uint8 input is divided by it."""
    fill: np.ndarray | None = None
    """(columns,) what a missing cell becomes: the mean, or the commonest category."""
    category: np.ndarray | None = None
    """(features,) the category that each one-hot feature stands for; -1 for a numeric feature."""
    median: np.ndarray | None = None
    knee: np.ndarray | None = None
    """(features,) x -> squash((x − median) / knee) where knee > 0."""
    offset: np.ndarray | None = None
    spread: np.ndarray | None = None
    """(features,) or (1,) x -> (x − offset) / spread."""
    bounds: np.ndarray | None = None
    softness: np.ndarray | None = None
    """(2, features) and (features,): an excess e past a bound becomes softness × squash(e / softness).
    Format version 1 has (2,) bounds and no softness, and cuts the excess off."""
    centre: np.ndarray | None = None
    gain: np.ndarray | None = None
    """(features,) x -> (x − centre) × gain."""

    @property
    def width(self) -> int:
        return self.source.shape[-1]

    @property
    def fits_float32(self) -> bool:
        """False when casting raw values to float32 before scaling would lose signal or overflow."""
        return not np.any(self.needs_float64)

    def arrays(self) -> dict[str, np.ndarray]:
        """The fitted arrays by name, for storing; `Preprocessor(**arrays)` rebuilds it."""
        return {name: array for name, array in self._asdict().items() if array is not None}

    def transform(self, raw: Any) -> Any:
        """(..., columns) raw rows -> (..., features) float32, for NumPy and for traced JAX arrays."""
        xp = raw.__array_namespace__()
        dtype = xp.float32
        if xp is np:
            dtype = np.result_type(raw.dtype, np.float32 if self.fits_float32 else np.float64)
        p = Preprocessor._make(a if a is None or a is self.source else xp.asarray(a, dtype) for a in self)
        x = xp.asarray(raw, dtype)
        if p.white is not None and raw.dtype == np.uint8:
            x = x / p.white
        if p.fill is not None:
            x = xp.where(xp.isnan(x), p.fill, x)
        elif xp is np and np.isnan(x.max(initial=0)):
            x = np.nan_to_num(x)  # no training image lacked a pixel, so there is no mean: take black
        if p.category is not None:
            x = xp.take(x, p.source, axis=-1, mode="clip")
            x = xp.where(p.category < 0, x, (x == p.category).astype(dtype))
        if p.knee is not None:
            x = xp.where(p.knee > 0, _squash((x - p.median) / xp.where(p.knee > 0, p.knee, 1)), x)
        if p.offset is not None:
            x = x - p.offset
        if p.spread is not None:
            x = x / p.spread
        if p.bounds is not None:
            inside = xp.clip(x, p.bounds[0], p.bounds[1])
            is_cut = p.softness is None or (xp is np and np.array_equal(x, inside))
            x = inside if is_cut else inside + p.softness * _squash((x - inside) / p.softness)
        if p.gain is not None:
            x = (x - p.centre) * p.gain
        return xp.asarray(x, xp.float32)

    def inverse(self, features: Any) -> np.ndarray:
        """(..., features) -> (..., columns) in raw units; a categorical column gets its likeliest code."""
        x: np.ndarray = np.array(features, np.float32 if self.fill is None else np.float64)
        if self.gain is not None:
            x /= self.gain
            x += self.centre
        if self.spread is not None:
            x *= self.spread
        if self.offset is not None:
            x += self.offset
        if self.knee is not None and self.median is not None:
            heavy = self.knee > 0
            distance = np.expm1(np.minimum(np.abs(x[..., heavy]), 300))
            x[..., heavy] = self.median[heavy] + self.knee[heavy] * np.sign(x[..., heavy]) * distance
        if self.category is None or self.fill is None:
            return x
        raw = np.full((*x.shape[:-1], len(self.fill)), np.nan)
        numeric = self.category < 0
        raw[..., self.source[numeric]] = x[..., numeric]
        for column in np.unique(self.source[~numeric]):
            own = self.source == column
            raw[..., column] = self.category[own][x[..., own].argmax(axis=-1)]
        return raw


def is_pixels(dataset: Dataset, rows: np.ndarray) -> bool:
    """Whether these are images whose values, on these rows, are uint8 or lie in [0, 1]."""
    x = dataset.x
    if not dataset.is_images:
        return False
    return x.dtype == np.uint8 or _complete_unit_range(x, rows) or _unit_range(summarize(x, rows))


def fit_preprocessor(dataset: Dataset, rows: np.ndarray, scaling: str = "auto") -> Preprocessor:
    """Fit every step on `dataset.x[rows]` and on nothing else. `scaling` is one of `SCALINGS`."""
    if scaling not in SCALINGS:
        raise unknown("scaling", scaling, SCALINGS)
    x, rows = dataset.x, np.asarray(rows)
    if not len(rows) or not row_width(x):
        raise InputError(f"cannot train on {len(rows)} rows of {row_width(x)} columns; give more data")
    p = _with_categories(_scaled(dataset, rows, scaling), dataset, rows)
    if scaling == "weighted" or (scaling == "geometry" and not is_pixels(dataset, rows)):
        sample = p.transform(dense_rows(x, rows[sample_positions(len(rows), p.width)]))
        centre = sample.mean(axis=0, dtype=np.float64)
        gain = statistics.feature_gains(sample - centre.astype(np.float32), alike=scaling == "geometry")
        p = p._replace(centre=centre, gain=gain)
    return p


def _scaled(dataset: Dataset, rows: np.ndarray, scaling: str) -> Preprocessor:
    """The steps that treat every column as numbers."""
    x, is_robust = dataset.x, scaling in ("auto", "geometry", "weighted")
    p = Preprocessor(np.arange(row_width(x), dtype=np.int32), np.array([False]))
    if dataset.is_images and is_robust and x.dtype == np.uint8:
        return p._replace(spread=np.array([255.0]))
    if dataset.is_images and is_robust and _complete_unit_range(x, rows):
        return p._replace(white=np.array([255.0]))

    summary = summarize(x, rows)
    if not np.isfinite(summary).all():
        raise InputError("the data holds infinite values; replace them, or mark them as missing with NaN")
    p = p._replace(fill=summary.mean)
    if dataset.is_images and x.dtype != np.uint8 and _unit_range(summary):
        p = p._replace(white=np.array([255.0]))
    if scaling == "none":  # counts stay whole numbers
        cells = dense_rows(x, rows[sample_positions(len(rows), p.width)])
        return p if (cells % 1 > 0).any() else p._replace(fill=summary.mean.round())
    if is_robust:
        return p if p.white is not None else _robust(p, dataset, rows, summary, scaling)
    p = _to_unit_range(p, summary.low, summary.high)
    if scaling == "minmax":
        return p
    p = p._replace(offset=summary.mean)
    blocks = (p.transform(dense_rows(x, rows[span])) for span in spans(len(rows), p.width))
    variance = sum(np.square(block, dtype=np.float64).sum(axis=0) for block in blocks) / len(rows)
    return p._replace(spread=p.spread * np.where(_is_constant(*summary[:2]), 1, np.sqrt(variance)))


def _robust(p: Preprocessor, dataset: Dataset, rows: np.ndarray, full: Summary, scaling: str) -> Preprocessor:
    """Bring the cells that are not wild to [0, 1]: with one scale, or apart and with heavy tails squashed."""
    x, categorical = dataset.x, list(_category_sizes(dataset))
    median, typical, usual, fence = tails = statistics.find_tails(x, rows)
    typical[categorical], fence[categorical] = 0, np.inf
    may_share = scaling == "geometry" and not categorical
    ranges = (full.high - full.low)[full.high > full.low]
    in_unit_range = len(ranges) and full.low.min() >= -1e-6 and full.high.max() <= 1 + 1e-6
    is_scaled = may_share and in_unit_range and np.median(ranges) > 0.9  # by the user, wild cells and all
    has_wild = not is_scaled and (np.maximum(full.high - median, median - full.low) > fence).any()
    low, high, mean = tame = summarize(x, rows, tails) if has_wild else full
    is_heavy = np.maximum(high - median, median - low) > statistics.TAIL_RATIO * usual
    knee = np.where(is_heavy & ~_is_constant(low, high), typical, 0)
    if dataset.is_images or is_scaled or (may_share and statistics.is_one_scale(x, rows, tame)):
        low, high, knee = np.full_like(low, low.min()), np.full_like(high, high.max()), 0 * knee
    limits = np.where((full.low < low) | (full.high > high), WILD_LIMITS, LIMITS)
    p = _to_unit_range(p._replace(fill=mean, bounds=limits[:2], softness=limits[2]), low, high)
    if not (heavy := knee > 0).any():
        return p
    coarse = p.needs_float64 | (heavy & ((np.abs(median) > 1e3 * knee) | (knee < 1e-30))).any()
    squashed = _squash((np.stack([low, high]) - median) / np.where(heavy, knee, np.inf))
    low, high = np.where(heavy, squashed, [low, high])
    return _to_unit_range(p, low, high)._replace(median=median, knee=knee, needs_float64=coarse)


def _is_constant(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return high - low <= 4 * np.finfo(np.float64).eps * np.maximum(-low, high)


def _to_unit_range(p: Preprocessor, low: np.ndarray, high: np.ndarray) -> Preprocessor:
    size, constant = np.maximum(-low, high), _is_constant(low, high)
    spread = np.where(constant, 1, high - low)
    coarse = ((size > 1e3 * spread) & ~constant) | (spread < 1e-30) | (size > 1e30)
    return p._replace(offset=low, spread=spread, needs_float64=coarse.any(keepdims=True))


def _squash(u: Any) -> Any:
    """sign(u) log(1 + |u|): linear near 0 and logarithmic far off, like asinh at less cost."""
    xp = u.__array_namespace__()
    return xp.sign(u) * xp.log(1 + xp.abs(u))


def _unit_range(summary: Summary) -> bool:
    return bool(summary.low.min() >= 0 and summary.high.max() <= 1)


def _complete_unit_range(x: Matrix, rows: np.ndarray) -> bool:
    """Whether these rows lie in [0, 1] with nothing missing."""

    def within(block: np.ndarray) -> bool:
        if block.dtype == np.float32 and block.view(np.uint32).max() <= np.float32(1).view(np.uint32):
            return True  # one pass: as integers, negative floats and NaN all come after 1.0
        return bool(block.min() >= 0 and block.max() <= 1)

    # What holds for every row holds for these, and reading every row in place is quicker than gathering.
    parts = list(spans(len(x), row_width(x)))
    return all(within(x[span]) for span in parts) or all(within(x[rows[s]]) for s in parts if len(rows[s]))


def _category_sizes(dataset: Dataset) -> dict[int, int]:
    columns = enumerate(dataset.columns or ())
    return {index: len(column.categories) for index, column in columns if column.categories is not None}


def _with_categories(p: Preprocessor, dataset: Dataset, rows: np.ndarray) -> Preprocessor:
    """Turn each categorical column into one unscaled feature for each category that these rows hold."""
    counts = statistics.category_counts(dataset.x, rows, _category_sizes(dataset))
    if not counts or p.fill is None:
        return p
    codes = [np.flatnonzero(counts[column]) if column in counts else [-1] for column in range(p.width)]
    source = np.repeat(p.source, [len(own) for own in codes])
    if not len(source):
        raise InputError("every cell of the training rows is missing; give rows that hold values")
    category, fill = np.concatenate(codes).astype(np.float32), p.fill.copy()
    for column, count in counts.items():
        fill[column] = count.argmax() if count.any() else -1
    neutral: Any = {"median": 0, "knee": 0, "offset": 0, "spread": 1, "bounds": LIMITS[:2], "softness": 1}
    fitted = {name: array.take(source, axis=-1) for name, array in p.arrays().items() if name in neutral}
    per_feature = {name: np.where(category < 0, array, neutral[name]) for name, array in fitted.items()}
    return p._replace(source=source, fill=fill, category=category, **per_feature)
