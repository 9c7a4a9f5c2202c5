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
    shared = jax.device_put((np.arange(size) < codes.shape[1], pad_rows(targets, size, axis=1)))
    if runs_together():
        return Probe(*jax.device_get(_compiled(solve, True)(pad_rows(codes, size, axis=1), *shared)))
    fits = [jax.device_get(_compiled(solve, False)(pad_rows(run, size), *shared)) for run in codes]
    return Probe(*map(np.stack, zip(*fits, strict=True)))


@cache
def _compiled(solve: Callable, batched: bool) -> Callable:
    def fit(codes: jax.Array, real: jax.Array, targets: jax.Array) -> tuple[jax.Array, ...]:
        x, mean, scale = _standardize(codes, real[:, None])
        weights, bias = solve(x, real, targets)
        return mean, weights * scale[:, None], bias

    return jax.jit(jax.vmap(fit, in_axes=(0, None, None)) if batched else fit)


def _standardize(codes: jax.Array, real: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Standardized codes, their mean and the factor used. Padding rows and constant units become 0."""
    shifted = jnp.where(real, codes - codes[0], 0)  # exactly 0 for a constant unit, whatever the rounding
    offset = shifted.sum(axis=0) / real.sum()
    centred = jnp.where(real, shifted - offset, 0)
    variance = (centred**2).sum(axis=0) / real.sum()
    scale = jnp.where(variance > 0, jax.lax.rsqrt(variance), 0)
    return centred * scale, codes[0] + offset, scale


def _softmax(x: jax.Array, real: jax.Array, targets: jax.Array) -> tuple[jax.Array, jax.Array]:
    # scikit-learn gives two classes one vector w. Ours are ±w/2, which need twice the penalty to match.
    strength = 2 if len(targets) == 2 else 1
    penalty = jnp.full(x.shape[1] + 1, strength, x.dtype).at[-1].set(0)
    weights, _ = minimize(jnp.concatenate([x.T, real[None].astype(x.dtype)]), targets, penalty)
    return weights[:, :-1].T, weights[:, -1]


def _ridge(x: jax.Array, real: jax.Array, targets: jax.Array) -> tuple[jax.Array, jax.Array]:
    """(XᵀX + I)⁻¹ Xᵀy for centred y, solved on the smaller side of X."""
    rows, features = x.shape
    if features <= rows:
        weights = jnp.linalg.solve(dot(x.T, x) + jnp.eye(features, dtype=x.dtype), dot(targets, x).T)
    else:
        weights = dot(x.T, jnp.linalg.solve(dot(x, x.T) + jnp.eye(rows, dtype=x.dtype), targets.T))
    return weights, jnp.zeros(len(targets), x.dtype)
