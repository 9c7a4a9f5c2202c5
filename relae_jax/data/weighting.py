"""Weights that keep a wide table's noise columns from drowning the columns that vary together."""

import numpy as np

from relae_jax.data.blocks import spans
from relae_jax.host.blas import threads_for

PARTNERS = 2048
"""Each feature is compared with at most this many others: those that vary most."""
NARROW = 50
"""Up to this many features, all have the same weight."""
CHANCE = 10
"""Unrelated features seldom have a squared correlation above this over the number of rows."""
HALF_WEIGHT, SMALLEST_SHARE = 0.3, 0.01


def feature_gains(centred: np.ndarray, alike: bool = False) -> np.ndarray:
    """Factors (features,) for a sample (n, features), after which its mean variance is 1.

    With eⱼ the sum of feature j's squared correlations beyond chance, its variance is multiplied by
    f + (1 − f) eⱼ / (eⱼ + 0.3). The floor f is 1 for a narrow table, and falls to 0.01 for a wide one.
    With `alike`, every feature gets the same factor.
    """
    variances = np.square(centred).mean(axis=0, dtype=np.float64)
    shares = np.ones(len(variances))
    if len(variances) > NARROW and not alike:
        floor, shared = max((NARROW / len(variances)) ** 2, SMALLEST_SHARE), _shared(centred, variances)
        shares = floor + (1 - floor) * shared / (shared + HALF_WEIGHT)
    total = np.mean(shares * variances)
    return np.sqrt(shares / total) if total > 1e-12 else np.ones(len(variances))


def _shared(centred: np.ndarray, variances: np.ndarray) -> np.ndarray:
    n, width = centred.shape
    unit = centred / np.sqrt(np.where(variances > 1e-20, n * variances, np.inf)).astype(np.float32)
    chosen = np.argsort(-variances, kind="stable")[:PARTNERS]
    partners = unit[:, chosen]
    blocks = (np.square(unit[:, span].T @ partners) for span in spans(width, len(chosen)))
    with threads_for(width):
        shared = np.concatenate([np.maximum(block - CHANCE / n, 0).sum(axis=1) for block in blocks])
    shared[chosen] -= max(1 - CHANCE / n, 0)  # each with itself
    return np.maximum(shared, 0)
