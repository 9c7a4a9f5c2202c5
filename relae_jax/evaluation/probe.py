"""Linear probes on standardized codes: softmax regression for classes, ridge regression for numbers.

Both have the objective of their scikit-learn counterpart at its defaults, after a `StandardScaler`.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from relae_jax.evaluation.lbfgs import dot, minimize
from relae_jax.host.blas import threads_for
from relae_jax.neighbours.search import bucket, pad_rows


class Probe(NamedTuple):
    """One linear map for each of R runs."""

    mean: np.ndarray
    """(R, latent)"""
    weights: np.ndarray
    """(R, latent, outputs), with the standardizing scale folded in."""
    bias: np.ndarray
    """(R, outputs)"""

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        """Logits or predictions (R, n, outputs) for codes (R, n, latent)."""
        with np.errstate(invalid="ignore", over="ignore"):  # a diverged run's codes
            return (codes - self.mean[:, None]) @ self.weights + self.bias[:, None]


def fit_softmax(codes: np.ndarray, labels: np.ndarray) -> Probe:
    """Fit R probes to codes (R, n, latent). `labels` (n,) holds each of 0, ..., classes − 1 at least once."""
    targets = (labels == np.arange(labels.max() + 1)[:, None]).astype(np.float32)
    return _fit_runs(_softmax, codes, targets)


def fit_ridge(codes: np.ndarray, targets: np.ndarray) -> Probe:
    """Fit R ridge regressions from codes (R, n, latent) to targets (n, outputs)."""
    mean, scale = targets.mean(axis=0, dtype=np.float64), targets.std(axis=0, dtype=np.float64)
    scale[scale == 0] = 1
    probe = _fit_runs(_ridge, codes, ((targets - mean) / scale).T.astype(np.float32))
    return Probe(probe.mean, probe.weights * scale, probe.bias * scale + mean)


def runs_together() -> bool:
    """Whether to `vmap` over runs. On a CPU, one run at a time stays in cache and stops when it is done."""
    return jax.default_backend() != "cpu"


def _fit_runs(solve: Callable, codes: np.ndarray, targets: np.ndarray) -> Probe:
    size = bucket(codes.shape[1])
    shared = jax.device_put(pad_rows(targets, size, axis=1))
    if runs_together():
        return Probe(*jax.device_get(_compiled(solve, True)(_design(codes, size), shared)))
    with threads_for(codes.shape[2]):
        fits = [jax.device_get(_compiled(solve, False)(_design(run, size), shared)) for run in codes]
    return Probe(*map(np.stack, zip(*fits, strict=True)))


def _design(codes: np.ndarray, size: int) -> jax.Array:
    """Codes (..., n, latent) with a last column of ones, and zero rows up to `size`."""
    *runs, n, latent = codes.shape
    design = np.zeros((*runs, size, latent + 1), np.float32)
    design[..., :n, :-1], design[..., :n, -1] = codes, 1
    return jax.device_put(design)


@cache
def _compiled(solve: Callable, batched: bool) -> Callable:
    def fit(design: jax.Array, targets: jax.Array) -> tuple[jax.Array, ...]:
        x, mean, scale = _standardize(design)
        weights = solve(x, targets).T
        return mean[:-1], (weights * scale[:, None])[:-1], weights[-1]

    return jax.jit(jax.vmap(fit, in_axes=(0, None)) if batched else fit)


def _standardize(design: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The standardized design, its mean and the factor used. Constant units become 0; the ones stay."""
    real = design[:, -1:]
    shifted = real * (design - design[0])  # exactly 0 for a constant unit, whatever the rounding
    offset = shifted.sum(axis=0) / real.sum()
    centred = real * (shifted - offset)
    variance = (centred**2).sum(axis=0) / real.sum()
    scale = jnp.where(variance > 0, jax.lax.rsqrt(variance), 0)
    is_unit = jnp.arange(design.shape[1]) < design.shape[1] - 1
    return jnp.where(is_unit, centred * scale, real), design[0] + offset, scale


def _softmax(x: jax.Array, targets: jax.Array) -> jax.Array:
    # scikit-learn gives two classes one vector w. Ours are ±w/2, which need twice the penalty to match.
    strength = 2 if len(targets) == 2 else 1
    return minimize(x, targets, jnp.full(x.shape[1], strength, x.dtype).at[-1].set(0))


def _ridge(x: jax.Array, targets: jax.Array) -> jax.Array:
    """Yᵀ X (XᵀX + I)⁻¹, solved on the smaller side of X. Both are centred, so the ones get no weight."""
    rows, features = x.shape
    if features <= rows:
        return jnp.linalg.solve(dot(x.T, x) + jnp.eye(features, dtype=x.dtype), dot(targets, x).T).T
    return dot(jnp.linalg.solve(dot(x, x.T) + jnp.eye(rows, dtype=x.dtype), targets.T).T, x)
