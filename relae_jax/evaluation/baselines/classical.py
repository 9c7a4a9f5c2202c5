"""The baselines that need no more than a library call. x is (n, features), in scaled units."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from relae_jax.data.blocks import as_dense, spans
from relae_jax.errors import InputError, import_extra
from relae_jax.evaluation.encoders import Embedding
from relae_jax.neighbours.search import pad_rows

NEIGHBOURS = 10
PACMAP_ROWS = 40  # each row is paired with 35 others


def majority(x: np.ndarray, latent: int, seed: int) -> Embedding:
    """A code that says nothing: the probe gives the commonest class, and the reconstruction is the mean."""
    mean = x.mean(axis=0, dtype=np.float64)
    return Embedding(
        1,
        lambda x: np.zeros((len(x), 1)),
        lambda z: np.broadcast_to(mean, (len(z), len(mean))),
        has_distances=False,
    )


def raw(x: np.ndarray, latent: int, seed: int) -> Embedding:
    return Embedding(x.shape[1], lambda x: x)


def principal_axes(x: np.ndarray, count: int, seed: int) -> np.ndarray:
    """(features, count) the leading principal directions of centred rows, which may be overwritten."""
    n, features = x.shape
    # An exact solver wherever it is affordable; scikit-learn's own rule turns to sampling much sooner.
    if features <= min(n, 2048):
        axes = np.linalg.eigh((x.T @ x).astype(np.float64))[1][:, ::-1][:, :count].astype(x.dtype)
        return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])

    from sklearn.decomposition import PCA

    solver = "full" if n <= 1024 else "randomized"
    return PCA(min(count, n, features), svd_solver=solver, copy=False, random_state=seed).fit(x).components_.T


def pca(x: np.ndarray, latent: int, seed: int) -> Embedding:
    mean = x.mean(axis=0, dtype=np.float64).astype(np.float32)
    x -= mean
    axes = principal_axes(x, latent, seed)
    return Embedding(latent, lambda x: (x - mean) @ axes, lambda z: z @ axes.T + mean)


def learnt_metric(
    x: np.ndarray, learn: Callable[[np.ndarray], np.ndarray], latent: int, seed: int
) -> Embedding:
    """Codes from a learnt metric A = L Lᵀ: the leading principal components of x L.

    `learn` maps rows to L. It sees their leading max(100, 2 · latent) principal components, in float64.
    """
    mean = x.mean(axis=0, dtype=np.float64).astype(np.float32)
    axes = principal_axes(x - mean, max(100, 2 * latent), seed)
    reduced = ((x - mean) @ axes).astype(np.float64)
    factor = learn(reduced)
    projection = (axes @ factor @ principal_axes(reduced @ factor, latent, seed)).astype(np.float32)
    return Embedding(latent, lambda x: (x - mean) @ projection)


def kernel_pca(x: np.ndarray, latent: int, seed: int) -> Embedding:
    """With a Gaussian kernel, exp(−‖a − b‖² / the mean squared distance between training rows)."""
    from sklearn.decomposition import KernelPCA

    gamma = 1 / (2 * float(x.var(axis=0, dtype=np.float64).sum()))
    solver = "dense" if len(x) <= 1500 else "randomized"
    model = KernelPCA(latent, kernel="rbf", gamma=gamma, eigen_solver=solver, random_state=seed)
    return fitted(model, x.astype(np.float64), latent)


def lda(x: np.ndarray, labels: np.ndarray, latent: int, seed: int) -> Embedding:
    """Fisher's discriminants: fewer than there are classes."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    latent = min(latent, int(labels.max()))
    return fitted(LinearDiscriminantAnalysis(n_components=latent), x.astype(np.float64), latent, labels)


def isomap(x: np.ndarray, latent: int, seed: int) -> Embedding:
    from scipy.sparse import SparseEfficiencyWarning
    from scipy.sparse.csgraph import connected_components
    from sklearn.manifold import Isomap

    model = Isomap(n_neighbors=min(NEIGHBOURS, len(x) - 1), n_components=latent, eigen_solver="dense")
    with warnings.catch_warnings():  # the note says this in a line
        warnings.filterwarnings("ignore", "The number of connected components")
        warnings.filterwarnings("ignore", category=SparseEfficiencyWarning)
        embedding = fitted(model, x.astype(np.float64), latent)
    if connected_components(model.nbrs_.kneighbors_graph())[0] == 1:
        return embedding
    return replace(
        embedding,
        note="its graph of neighbours is disconnected. The pieces were joined at their nearest rows,"
        " so distances between them are not geodesic",
    )


def lle(x: np.ndarray, latent: int, seed: int) -> Embedding:
    from sklearn.manifold import LocallyLinearEmbedding

    # The dense solver, because ARPACK fails on the singular matrices that duplicate rows give.
    model = LocallyLinearEmbedding(
        n_neighbors=min(NEIGHBOURS, len(x) - 1), n_components=latent, eigen_solver="dense"
    )
    return fitted(model, x.astype(np.float64), latent)


def umap(x: np.ndarray, latent: int, seed: int) -> Embedding:
    start = "spectral" if latent + 2 < len(x) else "random"
    model = import_extra("umap", "umap").UMAP(
        n_neighbors=max(2, min(15, len(x) - 1)), n_components=latent, init=start, random_state=seed, n_jobs=1
    )
    with warnings.catch_warnings():  # about a default that a later umap-learn will change
        warnings.filterwarnings("ignore", "compatibility_layout", FutureWarning)
        codes = model.fit_transform(x)
    return Embedding(latent, model.transform, training_codes=codes)


def pacmap(x: np.ndarray, latent: int, seed: int) -> Embedding:
    if len(x) < PACMAP_ROWS:
        raise InputError(f"the pacmap baseline needs {PACMAP_ROWS} training rows; leave it out")
    latent = min(latent, 100)  # it works on at most 100 principal components
    logging.getLogger("pacmap").setLevel(logging.ERROR)  # it warns of being given a seed
    model = import_extra("pacmap", "pacmap").PaCMAP(n_components=latent, random_state=seed, save_tree=True)
    codes = model.fit_transform(x)
    return Embedding(latent, model.transform, training_codes=codes)


def fitted(
    model: Any, x: np.ndarray, latent: int, y: np.ndarray | None = None, method: str = "transform"
) -> Embedding:
    """Fit a scikit-learn model. Where the data has too low a rank, the last units are 0."""
    model.fit(x, y)
    apply = getattr(model, method)

    def transform(x: np.ndarray) -> np.ndarray:
        blocks = [apply(x[span].astype(np.float64)) for span in spans(len(x), x.shape[1], 2048)]
        return pad_rows(np.concatenate(blocks).reshape(len(x), -1), latent, axis=1)

    return Embedding(latent, transform)


def from_transformer(model: Any, x: np.ndarray, y: np.ndarray | None) -> Embedding:
    """Fit any scikit-learn transformer. The code is as wide as its output."""

    def dense(output: Any) -> np.ndarray:
        output = as_dense(output)
        return output.reshape(len(output), -1)

    model.fit(x, y)
    inverse = getattr(model, "inverse_transform", None)
    if getattr(model, "fit_inverse_transform", True) is False:  # KernelPCA has the method even so
        inverse = None
    return Embedding(
        dense(model.transform(x[:2].copy())).shape[1],
        lambda x: dense(model.transform(x.copy())),
        inverse and (lambda codes: dense(inverse(codes))),
    )
