"""The built-in loss terms: each joins a function of `losses` to the forward pass, in the run's units."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict
from jax import Array

from relae_jax import losses
from relae_jax.core.calling import is_off
from relae_jax.core.corruptions import add_noise, as_images, move
from relae_jax.core.forward import ForwardPass
from relae_jax.core.model import Term
from relae_jax.core.objective import gram_error, reconstruction_error
from relae_jax.core.statistics import PRINCIPAL_COMPONENTS, Fit
from relae_jax.errors import InputError
from relae_jax.losses.operands import nonzero

QUIET_RADIUS = 8
"""The contrast sees each quiet unit with this standard deviation, whatever its volume."""
EXAGGERATED_SHARE = 0.7
"""The share of the schedule over which `exaggeration` eases to 1."""
LAYOUT_ROWS = 128
"""The layout term compares at most this many rows of a batch."""


def fit_threshold(sample: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The Gram term's cut, and the variance of the cut similarities between different rows."""
    xp = sample.__array_namespace__()  # NumPy, or JAX under a caller's jit
    blocks = xp.asarray(_block_similarities(sample, settings["relation"]), float)
    first, second = np.triu_indices(blocks.shape[1], min(1, len(sample) - 1))
    similarities = blocks[:, first, second].ravel()
    cut = settings["threshold"]
    if cut is None:
        rank = settings["quantile"] * (len(similarities) - 1)
        cut = xp.take(xp.sort(similarities), xp.asarray(xp.round(rank), int))
    floors = [
        xp.where(similarities >= cut, similarities, 0).var(),
        # A high cut leaves next to no variance, and dividing by that would swamp the other terms.
        0.01 * similarities.var(),
        # So would the diagonal where rows are nearly orthogonal, as in a wide sparse table: it is about
        # one entry in 128 of a batch's matrix.
        xp.mean((xp.diagonal(blocks, axis1=1, axis2=2) - similarities.mean()) ** 2) / 128,
    ]
    variance = xp.stack(floors).max()
    return {"cut": cut, "gram_variance": xp.where(variance > 1e-30, variance, 1.0)}


@jax.jit(static_argnums=1)
def _block_similarities(sample: Array, relation: str) -> Array:
    """(blocks, size, size) similarities within blocks of the shuffled sample: up to 130,000 pairs."""
    size = len(sample) if len(sample) <= 512 else 64
    rows = losses.relate(sample, relation)[: len(sample) // size * size].reshape(-1, size, sample.shape[1])
    return jnp.einsum("bid,bjd->bij", rows, rows, precision="highest")


def neighbourhood_error(forward: ForwardPass) -> Array:
    """GAE: each reconstruction against its row and that row's neighbours, weighted by cosine similarity."""
    rows = forward.rows
    lengths = jnp.sqrt(jnp.sum(rows**2, axis=2))
    cosines = jnp.sum(rows * rows[:, :1], axis=2) / nonzero(lengths * lengths[:, :1])
    weights = jnp.maximum(cosines, 0).at[:, 0].set(1)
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
    if log_variance is None:
        raise InputError("the KL term needs a variational model; add it with the part +variational")
    nats = losses.gaussian_kl(mean, log_variance)
    return forward.per_row(forward.likelihood.nats(forward.values) * nats, forward.likelihood.unit)


def contraction(forward: ForwardPass) -> Array:
    network, bound = forward.network, forward.network.bind(forward.params)
    if not network.is_dense:
        norm = losses.contraction(lambda x: network.encode(forward.params, x), forward.inputs)
        return forward.per_row(norm)
    norm = losses.contraction(
        lambda first: network.activate_code(bound.module.after_first_layer(first)),
        bound.module.up(0, bound.first_input(forward.inputs)),
        bound.module.up_kernels[0],
        elementwise=bound.module.depth == 1,
    )
    return forward.per_row(norm)


def wasserstein(forward: ForwardPass) -> Array:
    """At the `auto` precision, with the rough rotation that gives the same features in half the time."""
    if forward.values["precision"] != "auto":
        return forward.per_row(losses.gaussian_wasserstein(forward.x, forward.x_hat))
    narrow = forward.network.architecture.precision == "bfloat16"
    return forward.per_row(losses.rough_wasserstein(forward.x, forward.x_hat, narrow))


def fit_whitener(sample: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    centred = sample - sample.mean(axis=0)
    whitener = losses.shrunk_whitener(centred.T @ centred / len(sample), settings["shrinkage"])
    variance = jnp.mean(jnp.matmul(centred, whitener, precision="highest") ** 2)
    return {"whitener": whitener, "whitened_variance": jnp.where(variance > 0, variance, 1.0)}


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
    if forward.values["kernel"] == "cosine":
        return losses.cosine_contrast(codes, partners, forward.values["temperature"])
    return losses.neighbour_contrast(codes, partners)


def at_pca_error(forward: ForwardPass, loss: Array) -> Array:
    """A loss with no unit, priced at the error that PCA leaves, so that one weight suits any data."""
    values = forward.values
    return forward.per_row(forward.x.shape[1] * values["variance"] * values["pca_unexplained"] * loss)


def fit_temperature(sample: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """By bisection, the temperature at which a batch's affinities have the wanted mean perplexity."""
    xp, size = sample.__array_namespace__(), min(settings["batch_size"], len(sample), 512)
    batches = (sample - sample.mean(axis=0))[: min(len(sample), 512) // size * size]
    batches = batches.reshape(-1, size, sample.shape[1])
    lengths = xp.sum(batches**2, axis=2)
    unit = xp.where(lengths.mean() > 1e-30, lengths.mean(), 1.0)
    gaps = (lengths[:, None] - 2 * batches @ batches.mT) / unit + 1e9 * np.eye(size, dtype=np.float32)
    gaps -= gaps.min(axis=2, keepdims=True)
    wanted, temperature = xp.log(xp.minimum(settings["perplexity"], size / 3)), 0.04
    for factor in 50 ** (0.5 ** np.arange(1, 10)):
        weights = xp.exp(-gaps / xp.asarray(temperature, np.float32))
        totals = weights.sum(axis=2)
        entropy = xp.mean(xp.log(totals) + (weights * gaps).sum(axis=2) / (temperature * totals))
        temperature = xp.where(entropy > wanted, temperature / factor, temperature * factor)
    return {"affinity_temperature": unit * temperature}


def affinity(forward: ForwardPass) -> Array:
    code, temperature = forward.posterior[0][: len(forward.x)], forward.values["affinity_temperature"]
    return at_pca_error(forward, losses.affinity_divergence(forward.x, code, temperature))


def quiet_contrast(forward: ForwardPass) -> Array:
    """The contrast between the last units of a row's code and of a noisy neighbour's.

    It sees them standardized, and a penalty turns them down to `quiet_volume` times the other units. Where
    there are no others the code is a map, and the contrast sees it as it is.
    """
    values, code = forward.values, forward.posterior[0][: len(forward.x)]
    loud = max(0, code.shape[1] - values["quiet_units"])
    partners = _disturbed_neighbours(forward)
    if forward.network.architecture.quiet_units:
        both = jnp.concatenate([code[:, loud:], forward.bound.module.quiet_code(partners)])
    else:
        both = jnp.concatenate([code, forward.encode(partners)])[:, loud:]
    both, penalty = both / jnp.sqrt(values["pca_variance"]), jnp.zeros(())
    if loud:
        both *= QUIET_RADIUS * jax.lax.rsqrt(both.var(axis=0) + 1e-12)
        variances = code.var(axis=0) / values["pca_variance"] + 1e-12
        volume = jnp.sqrt(variances[loud:].mean() / jax.lax.stop_gradient(variances[:loud].mean()))
        penalty = jnp.log(volume / values["quiet_volume"]) ** 2 / 3
    else:
        both *= jax.lax.rsqrt(values["pca_variances"][: code.shape[1]].mean() / values["pca_variance"] + 1e-3)
    attraction = 1.0
    if (length := values["decay_epochs"]) is not None:
        early = jnp.maximum(1 - forward.time / (EXAGGERATED_SHARE * length), 0)
        attraction += (values["exaggeration"] - 1) * early
    contrast = losses.neighbour_contrast(*jnp.split(both, 2), values["kernel_power"], attraction)
    return at_pca_error(forward, contrast + penalty)


def _disturbed_neighbours(forward: ForwardPass) -> Array:
    values, rows, shape = forward.values, forward.rows[:, 1], forward.network.architecture.shape
    if not is_off(warp := values["partner_warp"]):
        key, images = jax.random.fold_in(forward.key, 1), as_images(rows, shape, "partner_warp")
        rows = move(key, images, warp, shift=warp * shape[0] / 4, crop=0.0, flip=0.0).reshape(rows.shape)
    pca_error = jnp.sqrt(values["pca_unexplained"] * values["pca_variance"])
    return add_noise(forward.key, rows, values["partner_noise"], pca_error)


def layout(forward: ForwardPass) -> Array:
    rows = min(len(forward.x), LAYOUT_ROWS)
    return at_pca_error(forward, losses.layout_error(forward.x[:rows], forward.posterior[0][:rows]))


RECONSTRUCTION = Term("reconstruction", reconstruction_error)
GRAM = Term(
    "gram",
    gram_error,
    "alpha",
    settings=("relation", "quantile", "threshold", "gram_gradient"),
    fit=fit_threshold,
)
NEIGHBOURHOOD = Term("neighbourhood", neighbourhood_error, settings=("neighbours",))
WEIGHT_DECAY = Term("weight_decay", kernel_norm, "weight_decay")
SPARSITY = Term("sparsity", sparsity, "sparsity_weight", settings=("sparsity_target",))
KL = Term("kl", kl, "kl_weight")
CONTRACTION = Term("contraction", contraction, "contraction_weight")
WASSERSTEIN = Term("wasserstein", wasserstein, "wasserstein_weight", settings=("precision",))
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
_OF_AFFINITY = "perplexity", "batch_size"
AFFINITY = Term(
    "affinity",
    affinity,
    "affinity_weight",
    settings=_OF_AFFINITY,
    fit=Fit("term 'affinity'", fit_temperature, _OF_AFFINITY, needs=(PRINCIPAL_COMPONENTS,)),
)
OF_QUIET_CONTRAST = "quiet_volume", "partner_noise", "partner_warp", "kernel_power", "exaggeration"
QUIET_CONTRAST = Term(
    "quiet_contrast",
    quiet_contrast,
    "quiet_weight",
    settings=("quiet_units", *OF_QUIET_CONTRAST, "decay_epochs"),
    fit=PRINCIPAL_COMPONENTS,
)
LAYOUT = Term("layout", layout, "layout_weight", fit=PRINCIPAL_COMPONENTS)
