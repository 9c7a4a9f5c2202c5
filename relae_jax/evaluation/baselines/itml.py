"""Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon, 2007).

The metric A stays near the identity, while squared distances should be at most u within a class and at
least l between classes. With the slack variables eliminated, the paper's convex problem is

    minimize  tr A − log det A + γ Σ (r − log r − 1),    r = vᵀAv / bound,

over the differences v of the pairs that break their bound. L-BFGS finds the minimum that the paper's
Bregman projections converge to, with matrix products in place of a loop over the pairs.
"""

import numpy as np

from relae_jax.evaluation.baselines.classical import learnt_metric
from relae_jax.evaluation.encoders import Embedding

MOST_PAIRS = 10_000  # of each kind


def itml(x: np.ndarray, labels: np.ndarray, latent: int, seed: int) -> Embedding:
    """20 · classes² pairs of each kind; u and l are the 5th and 95th percentile of the squared distances."""
    random = np.random.default_rng(seed)

    def learn(x: np.ndarray) -> np.ndarray:
        first, second = random.integers(len(x), size=(2, MOST_PAIRS))
        distances = ((x[first] - x[second]) ** 2).sum(axis=1)
        upper, lower = np.percentile(distances[distances > 0], [5, 95])
        first, second = draw_pairs(labels, min(20 * (labels.max() + 1) ** 2, MOST_PAIRS), random)
        return solve_itml(x[first] - x[second], labels[first] == labels[second], upper, lower)

    return learnt_metric(x, learn, latent, seed)


def draw_pairs(labels: np.ndarray, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The two rows of `count` random pairs within a class, and then of as many between classes."""
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    first = random.integers(len(labels), size=count)
    size, start = sizes[labels[first]], (np.cumsum(sizes) - sizes)[labels[first]]
    inside = start + random.integers(size)
    outside = (start + size + random.integers(len(labels) - size)) % len(labels)
    return np.tile(first, 2), order[np.concatenate([inside, outside])]


def solve_itml(
    differences: np.ndarray, similar: np.ndarray, upper: float, lower: float, gamma: float = 1.0
) -> np.ndarray:
    """L (d, d) with A = L Lᵀ, from pairs' `differences` (m, d) and whether each is `similar` (m,)."""
    from scipy.optimize import minimize

    apart = (differences**2).sum(axis=1) > 1e-12 * upper  # no metric moves duplicates
    similar = similar[apart]
    v = differences[apart] / np.sqrt(np.where(similar, upper, lower))[:, None]
    d = v.shape[1]
    # L = P M, where P whitens the problem, so that M is well conditioned.
    values, vectors = np.linalg.eigh(np.eye(d) + gamma * v.T @ v)
    whitener = vectors / np.sqrt(values)
    v = v @ whitener

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        m = flat.reshape(d, d)
        mapped = v @ m
        r = np.einsum("ij,ij->i", mapped, mapped)
        r = np.where(similar, np.maximum(r, 1), np.minimum(r, 1))
        from_identity = (m**2 / values[:, None]).sum() - 2 * np.linalg.slogdet(m)[1]
        value = from_identity + gamma * (r - np.log(r) - 1).sum()
        mapped *= (gamma * (1 - 1 / r))[:, None]
        return value, 2 * (m / values[:, None] - np.linalg.inv(m).T + v.T @ mapped).ravel()

    start = np.diag(np.sqrt(values)).ravel()  # A = I
    best = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 500, "ftol": 1e-8})
    return whitener @ best.x.reshape(d, d)
