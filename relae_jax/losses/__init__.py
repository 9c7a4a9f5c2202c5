"""Losses as pure functions: arrays in, a scalar out, under `jit`, `vmap` and `grad`.

Rows come first and images are flattened. Integers become floats, and 16-bit floats are summed in float32.
"""

from relae_jax.losses.bhattacharyya import bhattacharyya
from relae_jax.losses.contrast import cosine_contrast, neighbour_contrast
from relae_jax.losses.counts import negative_binomial_error, poisson_error
from relae_jax.losses.gram import gram_loss
from relae_jax.losses.neighbourhoods import affinity_divergence, layout_error
from relae_jax.losses.penalties import activation_sparsity, contraction, gaussian_kl, weight_decay
from relae_jax.losses.reconstruction import (
    cross_entropy,
    mahalanobis,
    shrunk_whitener,
    squared_error,
    weighted_error,
)
from relae_jax.losses.relations import hard_threshold, relate
from relae_jax.losses.roots import sqrtm_psd
from relae_jax.losses.wasserstein import gaussian_wasserstein, gaussian_wasserstein_moments, rough_wasserstein

__all__ = [
    "activation_sparsity",
    "affinity_divergence",
    "bhattacharyya",
    "contraction",
    "cosine_contrast",
    "cross_entropy",
    "gaussian_kl",
    "gaussian_wasserstein",
    "gaussian_wasserstein_moments",
    "gram_loss",
    "hard_threshold",
    "layout_error",
    "mahalanobis",
    "negative_binomial_error",
    "neighbour_contrast",
    "poisson_error",
    "relate",
    "rough_wasserstein",
    "shrunk_whitener",
    "sqrtm_psd",
    "squared_error",
    "weight_decay",
    "weighted_error",
]
