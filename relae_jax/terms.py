"""The built-in loss terms: each joins a function of `losses` to the forward pass, in the run's units."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict
from jax import Array

from relae_jax import losses
from relae_jax.core.objective import ForwardPass, Term, gram_error, reconstruction_error

LIKELIHOOD_VARIANCE = 0.1
"""Variance of a variational model's Gaussian likelihood, in units of the inputs' mean variance."""


def fit_threshold(sample: np.ndarray, settings: Mapping[str, Any]) -> dict[str, float]:
    """The Gram term's cut, and the variance of the cut similarities between different rows."""
    blocks = np.asarray(_block_similarities(sample, settings["relation"]))
    pairs = np.triu(np.ones(blocks.shape[1:], bool), min(1, len(sample) - 1))
    similarities = blocks[:, pairs].astype(np.float64).ravel()
    cut = settings["threshold"]
    if cut is None:
        rank = round(settings["quantile"] * (len(similarities) - 1))
        cut = np.partition(similarities, rank)[rank]
    # A high cut leaves next to no variance, and dividing by that would swamp the other terms.
    variance = max(np.where(similarities >= cut, similarities, 0).var(), 0.01 * similarities.var())
    # So would the diagonal where rows are nearly orthogonal, as in a wide sparse table: it is about
    # one entry in 128 of a batch's matrix.
    diagonal = np.diagonal(blocks, axis1=1, axis2=2).astype(np.float64)
    variance = max(variance, np.mean((diagonal - similarities.mean()) ** 2) / 128)
    return {"cut": cut, "gram_variance": variance if variance > 1e-30 else 1.0}


@jax.jit(static_argnums=1)
def _block_similarities(sample: Array, relation: str) -> Array:
    """(blocks, size, size) similarities within blocks of the shuffled sample: up to 130,000 pairs."""
    size = len(sample) if len(sample) <= 512 else 64
    rows = losses.relate(sample, relation)[: len(sample) // size * size].reshape(-1, size, sample.shape[1])
    return jnp.einsum("bid,bjd->bij", rows, rows, precision="highest")


def neighbourhood_error(forward: ForwardPass) -> Array:
    """GAE: each reconstruction against its row and that row's neighbours, weighted by cosine similarity."""
    rows = forward.rows
    unit = jax.vmap(lambda neighbourhood: losses.relate(neighbourhood, "cosine"))(rows)
    weights = jnp.maximum(jnp.sum(unit * unit[:, :1], axis=2), 0).at[:, 0].set(1)
    return forward.per_row(rows.shape[2] * losses.weighted_error(rows, weights, forward.x_hat[: len(rows)]))


def kernel_norm(forward: ForwardPass) -> Array:
    leaves = flatten_dict(forward.params["layers"])
    return losses.weight_decay([leaf for path, leaf in leaves.items() if "kernel" in path[-1]])


def sparsity(forward: ForwardPass) -> Array:
    """The mean over code units. A unit that is not a sigmoid counts as active by tanh |z|."""
    code = forward.posterior[0]
    if forward.network.architecture.code_activation != "sigmoid":
        code = jnp.tanh(jnp.abs(code))
    return losses.activation_sparsity(code, forward.values["sparsity_target"]) / code.shape[1]


def kl(forward: ForwardPass) -> Array:
    """The KL part of the ELBO, divided by the same constant as its likelihood part."""
    mean, log_variance = forward.posterior
    assert log_variance is not None, "the KL term needs a variational model"
    nats = losses.gaussian_kl(mean, log_variance)
    if forward.spec.loss == "cross-entropy":
        return forward.per_row(nats, "entropy")
    return forward.per_row(2 * LIKELIHOOD_VARIANCE * forward.values["variance"] * nats)


def contraction(forward: ForwardPass) -> Array:
    network, params = forward.network, forward.params
    if not network.is_dense:
        return forward.per_row(losses.contraction(lambda x: network.encode(params, x), forward.inputs))
    module = network.bind(params)
    norm = losses.contraction(
        lambda first: network.activate_code(network.bind(params).after_first_layer(first)),
        module.up(0, forward.inputs),
        module.up_kernels[0],
        elementwise=module.depth == 1,
    )
    return forward.per_row(norm)


def wasserstein(forward: ForwardPass) -> Array:
    return forward.per_row(losses.gaussian_wasserstein(forward.x, forward.x_hat))


def fit_whitener(sample: np.ndarray, settings: Mapping[str, Any]) -> dict[str, Any]:
    centred = sample - sample.mean(axis=0)
    whitener = np.asarray(losses.shrunk_whitener(centred.T @ centred / len(sample), settings["shrinkage"]))
    return {"whitener": whitener, "whitened_variance": np.mean((centred @ whitener) ** 2) or 1.0}


def mahalanobis(forward: ForwardPass) -> Array:
    error = losses.mahalanobis(forward.x, forward.x_hat, forward.values["whitener"])
    return forward.per_row(forward.x.shape[1] * error, "whitened_variance")


def bhattacharyya(forward: ForwardPass) -> Array:
    """Nats for each direction that a batch can span."""
    ridge = forward.values["ridge"] * forward.values["variance"]
    return losses.bhattacharyya(forward.x, forward.x_hat, ridge) / min(forward.x.shape)


def neighbour_contrast(forward: ForwardPass) -> Array:
    both = forward.posterior[0]
    contrasted = jnp.arange(both.shape[1])[None] < forward.values["contrast_share"] * both.shape[1]
    codes, partners = jnp.split(jnp.where(contrasted, both, 0), 2)
    if forward.spec.kernel == "cosine":
        return losses.cosine_contrast(codes, partners, forward.values["temperature"])
    return losses.neighbour_contrast(codes, partners)


RECONSTRUCTION = Term("reconstruction", reconstruction_error)
GRAM = Term("gram", gram_error, "alpha", settings=("relation", "quantile", "threshold"), fit=fit_threshold)
NEIGHBOURHOOD = Term("neighbourhood", neighbourhood_error, settings=("neighbours",))
WEIGHT_DECAY = Term("weight_decay", kernel_norm, "weight_decay")
SPARSITY = Term("sparsity", sparsity, "sparsity_weight", settings=("sparsity_target",))
KL = Term("kl", kl, "kl_weight")
CONTRACTION = Term("contraction", contraction, "contraction_weight")
WASSERSTEIN = Term("wasserstein", wasserstein, "wasserstein_weight")
MAHALANOBIS = Term(
    "mahalanobis", mahalanobis, "mahalanobis_weight", settings=("shrinkage",), fit=fit_whitener
)
BHATTACHARYYA = Term("bhattacharyya", bhattacharyya, "bhattacharyya_weight", settings=("ridge",))
CONTRAST = Term(
    "contrast",
    neighbour_contrast,
    "neighbour_weight",
    settings=("neighbours", "neighbour_share", "contrast_share", "kernel", "temperature"),
)
