"""Intrinsic semi-supervised metric learning (Ying et al., 2018), in our reading.

With D²ᵢⱼ = (xᵢ − xⱼ)ᵀ A (xᵢ − xⱼ), it lowers

    (1 − λ) Σ (D²ᵢⱼ − γ D²ᵢₖ) + λ Σ βᵢ Sᵢⱼ D²ᵢⱼ = tr(A M)

over positive definite A. In the first sum j and k are row i's 10 nearest rows of its own and of other
classes. In the second, j are its 10 nearest of any class, S is a Gaussian similarity and β a Parzen density.
Each sum is taken as a weighted mean. The objective has no lower bound, so the number of steps is fixed.
"""

import numpy as np

from relae_jax.data.blocks import spans
from relae_jax.evaluation.baselines.classical import NEIGHBOURS, learnt_metric
from relae_jax.evaluation.encoders import Embedding

STEPS = 20
LONGEST_STEP = 0.25  # in the logarithm of any eigenvalue of A


def issml(x: np.ndarray, labels: np.ndarray, latent: int, seed: int) -> Embedding:
    return learnt_metric(x, lambda x: descend(objective_matrix(x, labels)), latent, seed)


def objective_matrix(
    x: np.ndarray, labels: np.ndarray, smoothness: float = 0.5, gamma: float = 1.0
) -> np.ndarray:
    """M (d, d), such that the objective is tr(A M). `smoothness` is λ."""
    n, k = len(x), min(NEIGHBOURS, len(x) - 1)
    # For neighbours of the same class, of other classes and of any: their positions and squared distances.
    ids, reach = np.empty((3, n, k), int), np.empty((3, n, k))
    lengths = (x**2).sum(axis=1)
    for span in spans(n, n):
        distances = np.maximum(lengths[span, None] + lengths - 2 * x[span] @ x.T, 0)
        np.fill_diagonal(distances[:, span], np.inf)
        same = labels[span, None] == labels
        for kind, candidates in enumerate([same, ~same]):
            allowed = np.where(candidates, distances, np.inf)
            ids[kind, span] = np.argpartition(allowed, k - 1, axis=1)[:, :k]
            reach[kind, span] = np.take_along_axis(allowed, ids[kind, span], axis=1)
    either, either_reach = np.concatenate(ids[:2], axis=1), np.concatenate(reach[:2], axis=1)
    closest = np.argsort(either_reach, axis=1)[:, :k]
    ids[2], reach[2] = np.take_along_axis(either, closest, 1), np.take_along_axis(either_reach, closest, 1)

    def scatter(neighbours: np.ndarray, weights: np.ndarray) -> np.ndarray:
        differences = (x - x[column] for column in neighbours.T)
        return sum((v.T * w) @ v for v, w in zip(differences, weights.T, strict=True)) / weights.sum()

    similarity = np.exp(-reach[2] / max(reach[2].mean(), 1e-30))
    density = similarity.mean(axis=1, keepdims=True)
    pull, push = (scatter(ids[kind], np.isfinite(reach[kind])) for kind in range(2))
    return (1 - smoothness) * (pull - gamma * push) + smoothness * scatter(ids[2], density * similarity)


def descend(m: np.ndarray, steps: int = STEPS) -> np.ndarray:
    """L with A = L Lᵀ, after steps A ← A^½ exp(−ηG) A^½ from A = I, where G = A^½ M A^½.

    Every A shares M's eigenvectors, so a step only rescales its eigenvalues.
    """
    slopes, vectors = np.linalg.eigh(m)
    rate = 1 / max(np.abs(slopes).max(), 1e-30)
    values = np.ones(len(m))
    for _ in range(steps):
        values *= np.exp(-np.clip(rate * values * slopes, -LONGEST_STEP, LONGEST_STEP))
    return vectors * np.sqrt(values)
