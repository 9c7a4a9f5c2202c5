"""New rows that are, as a whole, on another scale than the training rows."""

import numpy as np

from relae_jax.data.blocks import dense_rows, sample_positions
from relae_jax.data.dataset import Matrix
from relae_jax.data.preprocessing import Preprocessor
from relae_jax.errors import InputError

FEWEST_ROWS = 20  # fewer may all be outliers


def as_trained_pixels(x: Matrix, p: Preprocessor) -> Matrix:
    """Images (n, height, ...) from 0 to 255 for a fit on 0 to 1, and the other way round."""
    if x.ndim == 2 or x.dtype == np.uint8:
        return x
    sample = np.nan_to_num(dense_rows(x, sample_positions(len(x), p.width, values=1 << 19)))
    is_whole = (sample == sample.round()).all()
    if p.white is None:
        took_bytes = p.fill is None or 1 < p.fill.max() <= 255
        return x * 255 if took_bytes and not is_whole and 0 <= sample.min() <= sample.max() <= 1 else x
    if is_whole and sample.max() > 1 and 0 <= x.min() <= x.max() <= 255:
        return x.astype(np.uint8)
    if np.median(sample.max(axis=1)) > 4:
        raise InputError(f"these pixels reach {sample.max():g}; give 0 to 1, or whole numbers up to 255")
    return x


def check_scale(x: Matrix, p: Preprocessor, source: str = "the data") -> np.ndarray:
    """Refuse rows that nearly all lie far out or close together. Gives any columns that lie far out.

    Training rows are scaled to [0, 1], and "far" is more than that range past either end.
    """
    if x.shape[0] < FEWEST_ROWS or p.offset is None:
        return np.arange(0)
    raw = dense_rows(x, sample_positions(x.shape[0], p.width, values=1 << 19))
    is_number = slice(None) if p.category is None else p.category < 0
    scaled, columns = p._replace(gain=None).transform(raw)[:, is_number], p.source[is_number]
    scaled[np.isnan(raw[:, columns])] = np.nan
    is_far, reach = np.abs(scaled - 0.5) > 1.5, np.fmax.reduce(scaled) - np.fmin.reduce(scaled)
    are_far = np.mean(2 * is_far.sum(axis=1) > np.maximum((scaled != 0).sum(axis=1), 2)) > 0.9
    if are_far or ((reach > 0).sum() > 1 and np.nanmax(reach) < 0.01):
        span = f"{np.nanmin(raw):.3g} to {np.nanmax(raw):.3g}"
        raise InputError(f"{source} is on another scale ({span}) than the training rows; give it their units")
    return columns[is_far.mean(axis=0) > 0.9]
