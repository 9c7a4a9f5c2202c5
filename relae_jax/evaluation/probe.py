"""Linear probes on standardized codes: softmax regression for classes, ridge regression for numbers.

Both have the objective of their scikit-learn counterpart at its defaults, after a `StandardScaler`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from relae_jax.evaluation.batching import local, over_runs
from relae_jax.evaluation.lbfgs import minimize
from relae_jax.host.blas import threads_for
from relae_jax.host.device import policy
from relae_jax.neighbours.search import bucket, pad_rows

COMPILED_VALUES = 1 << 20
"""Below this many rows × units × classes a CPU solves sooner compiled, after a second to compile."""
SPARSE_SHARE = 0.1


class Probe(NamedTuple):
    """One linear map for each of R runs."""

    mean: Any
    """(R, latent)"""
    weights: Any
    """(R, latent, outputs), with the standardizing scale folded in."""
    bias: Any
    """(R, outputs)"""
    units: tuple[np.ndarray, np.ndarray] | None = None
    """A last scale and offset, such as those of targets, which float32 may be too coarse for."""

    def __call__(self, codes: Any) -> np.ndarray:
        """Logits or predictions (R, n, outputs) for codes (R, n, latent)."""
        with np.errstate(invalid="ignore", over="ignore"), jax.default_matmul_precision("highest"):
            outputs = np.asarray((local(codes) - self.mean[:, None]) @ self.weights + self.bias[:, None])
        return outputs if self.units is None else outputs * self.units[0] + self.units[1]


def fit_softmax(codes: Any, labels: np.ndarray, recurring: bool = False) -> Probe:
    """Fit R probes to codes (R, n, latent). `labels` (n,) holds each of 0, ..., classes − 1 at least once.

    A CPU solves in NumPy, unless the problem is small and so `recurring` that compiling it pays.
    """
    targets = (labels == np.arange(labels.max() + 1)[:, None]).astype(np.float32)
    if policy().on_cpu and not (recurring and codes[0].size * len(targets) < COMPILED_VALUES):
        with threads_for(codes.shape[-1]):
            return Probe(*over_runs(lambda run: _fit_on_host(run, targets), codes))
    return _fit_runs(_softmax, codes, targets)


def guess(labels: np.ndarray) -> Probe:
    """The probe of one constant unit: the shares of classes (n,), or the mean of targets (n, outputs)."""
    bias = np.log(np.bincount(labels)) if labels.ndim == 1 else labels.mean(axis=0)
    zeros = local(np.zeros((1, 1, len(bias)), np.float32))
    return Probe(zeros[:, 0, :1], zeros, zeros[0], (np.ones(len(bias)), bias))


def fit_ridge(codes: Any, targets: np.ndarray) -> Probe:
    """Fit R ridge regressions from codes (R, n, latent) to targets (n, outputs)."""
    mean, scale = targets.mean(axis=0, dtype=np.float64), targets.std(axis=0, dtype=np.float64)
    scale[scale == 0] = 1
    probe = _fit_runs(_ridge, codes, ((targets - mean) / scale).T.astype(np.float32))
    return probe._replace(units=(scale, mean))


def _fit_runs(solve: Callable, codes: Any, targets: np.ndarray) -> Probe:
    rows, size = codes.shape[1], bucket(codes.shape[1])
    shared = jax.device_put(pad_rows(targets, size, axis=1))
    return Probe(*over_runs(lambda run: _fit(solve, pad_rows(run, size), rows, shared), codes))


@partial(jax.jit, static_argnums=0)
def _fit(solve: Callable, codes: jax.Array, rows: int, targets: jax.Array) -> tuple[jax.Array, ...]:
    """Standardize the first `rows` of codes (size, latent), add a column of ones, and solve.

    Constant units become 0. So do all units of a run that is not finite: its problem is then trivial, and
    does not hold up the runs that it is solved with. Its mean is NaN, and so are its predictions.
    """
    real = (jnp.arange(len(codes)) < rows)[:, None].astype(codes.dtype)
    shifted = real * (codes - codes[0])  # exactly 0 for a constant unit, whatever the rounding
    offset = shifted.sum(axis=0) / rows
    centred = real * (shifted - offset)
    variance = (centred**2).sum(axis=0) / rows
    finite = jnp.isfinite(variance).all()
    scale = jnp.where(finite & (variance > 0), jax.lax.rsqrt(variance), 0)
    with jax.default_matmul_precision("highest"):
        weights = solve(jnp.concatenate([jnp.where(finite, centred * scale, 0), real], axis=1), targets).T
    return jnp.where(finite, codes[0] + offset, jnp.nan), weights[:-1] * scale[:, None], weights[-1]


def _fit_on_host(codes: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, ...]:
    """As `_fit` for classes, without the constant units.

    A unit that is mostly 0, as the edge of an image is, is not centred and so stays sparse. The bias has no
    penalty, so the best probe is the same.
    """
    weights = np.zeros((codes.shape[1], len(targets)), np.float32)
    low, high = codes.min(axis=0), codes.max(axis=0)
    if not np.maximum(-low, high).max() < 1e18:  # NaN too; the squares must be finite
        return np.full_like(low, np.nan), weights, weights[0]
    is_rare = np.count_nonzero(codes, axis=0) < SPARSE_SHARE * len(codes)
    rare, dense = (np.flatnonzero((high > low) & kind) for kind in (is_rare, ~is_rare))
    order, mean = np.r_[rare, dense, 0], codes.mean(axis=0, dtype=np.float64)
    offset = np.where(is_rare, 0, mean).astype(np.float32)
    x = codes.take(order, axis=1, mode="clip")
    x -= offset[order]
    variance = np.einsum("ij,ij->j", x, x, dtype=np.float64) / len(x) - (mean - offset)[order] ** 2
    scale = np.where(variance > 1e-37, np.maximum(variance, 1e-37) ** -0.5, 0).astype(np.float32)
    x *= scale
    x[:, -1] = 1
    solved = _softmax(x, targets, sparse=len(rare)).T
    weights[order[:-1]] = solved[:-1] * scale[:-1, None]
    return offset, weights, solved[-1]


def _softmax(x: Any, targets: Any, sparse: int = 0) -> Any:
    # scikit-learn gives two classes one vector w. Ours are ±w/2, which need twice the penalty to match.
    penalty = np.full(x.shape[1], 2 if len(targets) == 2 else 1, np.float32)
    penalty[-1] = 0
    return minimize(x, targets, penalty, sparse)


def _ridge(x: jax.Array, targets: jax.Array) -> jax.Array:
    """Yᵀ X (XᵀX + I)⁻¹, solved on the smaller side of X. Both are centred, so the ones get no weight."""
    rows, features = x.shape
    if features <= rows:
        return jnp.linalg.solve(x.T @ x + jnp.eye(features, dtype=x.dtype), (targets @ x).T).T
    return jnp.linalg.solve(x @ x.T + jnp.eye(rows, dtype=x.dtype), targets.T).T @ x
