"""Multi-manifold discriminant Isomap, in our reading.

Each class is a manifold whose geodesic distances are kept, and rows of different classes are pushed apart.
SMACOF places the training rows to match those targets. Kernel ridge regression on the placed rows then
encodes any row, with no label.
"""

import numpy as np

from relae_jax.evaluation.baselines.classical import NEIGHBOURS, fitted
from relae_jax.evaluation.encoders import Embedding

SMACOF_STEPS = 30
RIDGE = 0.1


def mmd_isomap(x: np.ndarray, labels: np.ndarray, latent: int, seed: int) -> Embedding:
    from sklearn.kernel_ridge import KernelRidge

    x = x.astype(np.float64)
    targets = target_distances(x, labels)
    placed = place(targets, classical_scaling(targets, latent))
    model = KernelRidge(alpha=RIDGE, kernel="rbf", gamma=1 / (2 * x.var(axis=0).sum()))
    return fitted(model, x, latent, placed - placed.mean(axis=0), method="predict")


def target_distances(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n, n) geodesics within a class; between classes, the straight distance plus the mean geodesic."""
    from sklearn.metrics import euclidean_distances

    straight = euclidean_distances(x)
    straight = (straight + straight.T) / 2
    targets, same = straight.copy(), labels[:, None] == labels
    for label in np.unique(labels):
        block = np.ix_(labels == label, labels == label)
        targets[block] = geodesics(straight[block])
    return np.where(same, targets, targets + targets[same].mean())


def geodesics(distances: np.ndarray) -> np.ndarray:
    """Shortest paths along nearest neighbours, and along a spanning tree that joins any separate blobs."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path

    lengths = distances + 1e-12  # a sparse graph reads 0 as no edge, which would cut duplicates off
    k = min(NEIGHBOURS, len(lengths) - 1)
    edges = minimum_spanning_tree(csr_array(lengths)).toarray() > 0
    np.put_along_axis(edges, np.argpartition(lengths, k, axis=1)[:, : k + 1], True, axis=1)
    return shortest_path(csr_array(lengths * edges), directed=False)


def classical_scaling(targets: np.ndarray, latent: int) -> np.ndarray:
    """(n, latent) a start for SMACOF: the leading eigenvectors of the doubly centred −½ targets²."""
    from scipy.linalg import eigh

    gram = -0.5 * targets**2
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    values, vectors = eigh(gram, subset_by_index=(len(gram) - latent, len(gram) - 1))
    return vectors * np.sqrt(np.maximum(values, 0))


def place(targets: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Lower the stress Σ (‖zᵢ − zⱼ‖ − targetᵢⱼ)² from `start` (n, latent)."""
    from sklearn.manifold import smacof

    return smacof(targets, init=start, n_init=1, max_iter=SMACOF_STEPS, eps=1e-6)[0]
