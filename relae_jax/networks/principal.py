"""The principal components of rows that come in blocks, in time and memory linear in their width.

The trainer passes NumPy arrays. Under a caller's `jit` the same code runs on traced ones.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from relae_jax.host.blas import threads_for

Blocks = Callable[[], Iterable[Any]]
"""Each call goes through the same rows again, as arrays (rows, features)."""

WIDEST_COVARIANCE = 1024
ROUNDS, SPARE_AXES = 5, 16
"""Of the subspace iteration that wider rows get."""
LEAST_UNEXPLAINED = 1e-3
NO_WALL = 1e30


def component_count(features: int, latent: int) -> int:
    return max(latent, min(features, max(192, 4 * latent)))


def principal_components(blocks: Blocks, settings: Mapping[str, Any]) -> dict[str, Any]:
    """What a network needs to start as PCA with `latent` units, and what terms price their losses by.

    Returns:
        pca_mean: (features,).
        pca_axes, pca_variances: (features, m) and (m,), largest first. Past the rows' rank they are 0.
        pca_variance: The columns' mean variance.
        pca_unexplained: The share of it that `latent` components leave.
        pca_walls: (2, features) a column's least and greatest value where many rows sit on it, as the
            pixels of a background do; else ∓`NO_WALL`.
    """
    latent, first = settings["latent"], next(iter(blocks()))
    xp, features = first.__array_namespace__(), first.shape[1]
    wide, count = np.float64 if xp is np else np.float32, component_count(features, latent)

    each = [(len(x), x.sum(axis=0, dtype=wide), x.min(axis=0), x.max(axis=0)) for x in blocks()]
    sizes, sums, lows, highs = zip(*each, strict=True)
    n, ends = sum(sizes), xp.stack([xp.stack(lows).min(axis=0), xp.stack(highs).max(axis=0)])
    mean = (xp.stack(sums).sum(axis=0) / n).astype(np.float32)

    def average(function: Callable[[Any], Any]) -> Any:
        return sum(function(x - mean).astype(wide) for x in blocks()) / n

    with threads_for(features):
        if features <= max(WIDEST_COVARIANCE, count + SPARE_AXES):
            variances, axes = xp.linalg.eigh(average(lambda x: x.T @ x))
        else:
            columns = min(n, count) + SPARE_AXES
            basis = np.random.default_rng(0).standard_normal((features, columns), np.float32)
            for _ in range(ROUNDS):
                image = average(lambda x, basis=basis: x.T @ (x @ basis))  # type: ignore[misc]
                basis = xp.linalg.qr(image.astype(np.float32))[0]
            variances, turn = xp.linalg.eigh(average(lambda x: (scores := x @ basis).T @ scores))
            axes = basis @ turn

    spare = max(0, count - len(variances))
    variances = xp.pad(variances[::-1][:count], (0, spare))
    axes = xp.pad(axes[:, ::-1][:, :count], ((0, 0), (0, spare)))
    real = variances > 1e-7 * variances[0] + 1e-30  # the rest is rounding
    signs = xp.sign(xp.take_along_axis(axes, xp.abs(axes).argmax(axis=0)[None], axis=0))
    total = average(lambda x: xp.square(x).sum())
    total = xp.where(total > 1e-30, total, features)
    on_ends = average(lambda x: (x == (ends - mean)[:, None]).sum(axis=1))
    return {
        "pca_mean": mean,
        "pca_axes": axes * signs * real,
        "pca_variances": variances * real,
        "pca_variance": total / features,
        "pca_unexplained": xp.maximum(1 - variances[:latent].sum() / total, LEAST_UNEXPLAINED),
        "pca_walls": xp.where(on_ends >= max(0.01, 2.5 / n), ends, np.array([[-NO_WALL], [NO_WALL]])),
    }
