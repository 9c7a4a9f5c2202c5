"""One interface over every encoder and decoder, and the table of named networks."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from relae_jax.errors import InputError, unknown
from relae_jax.host.tracing import digest
from relae_jax.kernels.products import default_precision, dense
from relae_jax.losses.gradients import clip_passing_gradient
from relae_jax.networks.architecture import ACTIVATIONS, Architecture
from relae_jax.networks.convolutional import ConvDecoder, ConvEncoder
from relae_jax.networks.dense import DenseAutoencoder
from relae_jax.networks.pca_start import FROZEN, PcaAutoencoder, frozen_arrays

Weights = dict[str, Any]
"""The `layers`' parameters, the `output_bias`, and perhaps `buffers`, which no gradient trains."""
Builder = Callable[[Architecture], nn.Module]

NETWORKS: dict[str, Builder] = {"dense": DenseAutoencoder, "pca": PcaAutoencoder}
MODE_SWITCHES = {nn.Dropout: "deterministic", nn.BatchNorm: "use_running_average"}
"""The flax layers that act otherwise in training, and the option that is true outside it."""


class Pair(nn.Module):
    """Separate encoder and decoder modules, which see rows in their own shape."""

    architecture: Architecture
    encoder: nn.Module
    decoder: nn.Module

    def encode(self, x: Array) -> tuple[Array, Array | None]:
        a = self.architecture
        outputs = self._apply(self.encoder, x.reshape(len(x), *a.shape))
        if outputs.shape != (len(x), a.encoder_outputs):
            raise InputError(f"the encoder must give (n, {a.encoder_outputs}), but gave {outputs.shape}")
        return outputs[:, : a.latent], outputs[:, a.latent :] if a.variational else None

    def decode(self, code: Array) -> Array:
        rows = self._apply(self.decoder, code).reshape(len(code), -1)
        if rows.shape[1] != self.architecture.features:
            raise InputError(
                f"the decoder must give {self.architecture.features} values a row, not {rows.shape[1]}"
            )
        return rows

    def _apply(self, module: nn.Module, x: Array) -> Array:
        training = self.has_rng("dropout")
        asked = inspect.signature(module.__call__).parameters.keys() & {"train", "training"}
        with default_precision(self.architecture.precision), _in_mode(training):
            return module(x, **dict.fromkeys(asked, training))


@contextmanager
def _in_mode(training: bool) -> Iterator[None]:
    """Switch every `Dropout` and `BatchNorm`, so that a network needs no flag of its own."""

    def switch(method: Callable[..., Any], arguments: tuple, options: dict, context: Any) -> Any:
        name = MODE_SWITCHES.get(type(context.module))
        if name and context.method_name == "__call__":
            object.__setattr__(context.module, name, None)
            arguments, options = arguments[:1], options | {name: not training}
        return method(*arguments, **options)

    with nn.intercept_methods(switch):
        yield


def register_network(name: str, encoder: Builder, decoder: Builder) -> None:
    """Make your own flax modules available as `network=name`. Each builder is given the `Architecture` a.

    The encoder maps (n, *a.shape) to (n, a.encoder_outputs), and the decoder (n, a.latent) to a.features
    values a row. Both end without an activation. `nn.Dropout` and `nn.BatchNorm` are switched between
    training and encoding, and a module whose call has a parameter `train` or `training` is told which it is.

    >>> import flax.linen as nn, relae_jax
    >>> def layers(outputs):
    ...     flat = lambda x: x.reshape(len(x), -1)
    ...     middle = [nn.Dense(64), nn.BatchNorm(), nn.gelu, nn.Dropout(0.1)]
    ...     return nn.Sequential([flat, *middle, nn.Dense(outputs)])
    >>> encoder, decoder = lambda a: layers(a.encoder_outputs), lambda a: layers(a.features)
    >>> relae_jax.register_network("normed", encoder, decoder)
    >>> study = relae_jax.Study(model="vae", network="normed")
    """
    NETWORKS[name] = lambda a: Pair(a, encoder(a), decoder(a))


register_network("conv", ConvEncoder, ConvDecoder)
BUILT_IN_NETWORKS = tuple(NETWORKS.values())


@dataclass(frozen=True)
class Network:
    """Pure functions of one run's weights. Rows are flat and preprocessed: (n, features)."""

    architecture: Architecture
    builder: Builder
    version: str = ""
    """A digest of a user's network, so that an edited helper or global means a new compiled program."""

    @classmethod
    def named(cls, architecture: Architecture) -> "Network":
        if architecture.network not in NETWORKS:
            raise InputError(f"{unknown('network', architecture.network, NETWORKS)} (or register_network it)")
        network = cls(architecture, NETWORKS[architecture.network])
        if network.builder in BUILT_IN_NETWORKS:
            return network

        def round_trip(row: Array) -> Array:
            weights = network.init(jax.random.key(0), {"mean": row})
            return network.decode(weights, network.encode(weights, row[None]))

        row = jax.ShapeDtypeStruct((architecture.features,), jnp.float32)
        return replace(network, version=digest(round_trip, row))

    @cached_property
    def module(self) -> nn.Module:
        return self.builder(self.architecture)

    @cached_property
    def exact(self) -> "Network":
        """The same network with full float32 products, on every device."""
        return replace(self, architecture=replace(self.architecture, precision="highest"))

    @property
    def is_dense(self) -> bool:
        return self.builder is DenseAutoencoder

    @property
    def starts_as_pca(self) -> bool:
        return self.builder is PcaAutoencoder

    def init(self, key: Array, statistics: Mapping[str, Any]) -> Weights:
        """Initial weights. The output starts at the rows' mean, or the Gram term would collapse it."""
        mean = statistics["mean"]
        fitted = {FROZEN: frozen_arrays(self.architecture, statistics)} if self.starts_as_pca else {}

        def round_trip(module: Any) -> Array:
            return module.decode(module.encode(mean[None])[0])

        collections = nn.DenyList("intermediates")  # as in flax's own `init`, which takes no fitted arrays
        variables = dict(self.module.apply(fitted, rngs=key, method=round_trip, mutable=collections)[1])
        weights = {"layers": variables.pop("params", {}), "output_bias": self.output_bias(mean)}
        buffers = {"layers": variables} if variables else {}
        if self.architecture.output == "counts":
            buffers["mean_counts"] = mean
        return weights | {"buffers": buffers} if buffers else weights

    def bind(
        self, weights: Weights, key: Array | None = None, dropout: Array | float = 0.0
    ) -> "BoundNetwork":
        """With a `key`, the network is in training: it drops units, and normalizes by the batch."""
        return BoundNetwork(self, weights, key, dropout)

    def encode(self, weights: Weights, x: Array) -> Array:
        return self.bind(weights).posterior(x)[0]

    def decode(self, weights: Weights, code: Array, like: Array | None = None) -> Array:
        return self.activate_output(self.bind(weights).logits(code, like))

    def activate_code(self, code: Array) -> Array:
        return ACTIVATIONS[self.architecture.code_activation](code)

    def activate_output(self, logits: Array) -> Array:
        output = self.architecture.output
        return jnp.exp(logits) if output == "counts" else ACTIVATIONS[output](logits)

    def output_bias(self, mean: Array) -> Array:
        if self.architecture.output == "counts":
            return jnp.log(mean + 1e-3 * mean.mean() + 1e-12)
        if self.architecture.output == "sigmoid":
            return jax.scipy.special.logit(jnp.clip(mean, 0.01, 0.99))
        return mean

    def constant_logits(self, x: Array) -> Array:
        """(n, features) the logits of the mean row, as the reconstruction of each row of `x`."""
        logits = jnp.broadcast_to(self.output_bias(x.mean(axis=0)), x.shape)
        return _sized(logits, x) if self.architecture.output == "counts" else logits


LOG_VARIANCES = -30, 4
"""A posterior gains nothing from being wider than the prior, and a very wide one swamps a step's gradient."""


class BoundNetwork:
    """A network with its weights, for one pass.

    A network of counts sees ln (1 + x / s), where the size factor s is a row's total over the mean row's.
    So the code does not depend on the total, and the decoder's softmax is multiplied by it.
    """

    def __init__(self, network: Network, weights: Weights, key: Array | None, dropout: Array | float) -> None:
        self.network, self.weights, self.dropout = network, weights, dropout
        buffers = weights.get("buffers", {})
        self.mean_counts, self.collections = buffers.get("mean_counts"), buffers.get("layers", {})
        module, variables = network.module, {"params": weights["layers"], **self.collections}
        if key is None:
            self.module: Any = module.bind(variables)
        else:
            module = module.clone(dropout=dropout) if hasattr(module, "dropout") else module
            self.module = module.bind(variables, rngs={"dropout": key}, mutable=list(self.collections))

    def posterior(self, x: Array) -> tuple[Array, Array | None]:
        """The code (n, latent), and its log variance if the network is variational."""
        code, log_variance = self.module.encode(self.first_input(x))
        if log_variance is None:
            return self.network.activate_code(code), None
        return code, clip_passing_gradient(log_variance, *LOG_VARIANCES)

    def first_input(self, x: Array) -> Array:
        if self.mean_counts is None:
            return x
        x = jnp.maximum(x, 0)  # noise can take a count under 0
        return jnp.log1p(x * (self.mean_counts.sum() / _totals(x))) - jnp.log1p(self.mean_counts)

    def logits(self, code: Array, like: Array | None = None) -> Array:
        """(n, features) the output before its activation. Counts get the totals of the rows `like`."""
        bias = self.weights["output_bias"]
        if self.network.is_dense:
            h, kernel = self.module.last_layer(code)
            self.last_layer = h, kernel, bias  # for the fused kernel, which makes this product itself
            logits = dense(h, kernel, self.network.architecture.precision) + bias
        elif self.network.starts_as_pca:  # it has the mean among its frozen arrays
            logits = self.module.decode(code)
        else:
            logits = self.module.decode(code) + bias
        if self.mean_counts is None:
            return logits
        return _sized(logits, self.mean_counts[None] if like is None else like)

    def running_statistics(self) -> Weights:
        """The layers' buffers after this pass."""
        return {"layers": {name: self.module.variables[name] for name in self.collections}}


def _totals(counts: Array) -> Array:
    return jnp.maximum(counts.sum(axis=1, keepdims=True), 1e-12)


def _sized(logits: Array, counts: Array) -> Array:
    """The logarithms of expected counts that have the totals of `counts`."""
    return jax.nn.log_softmax(logits) + jnp.log(_totals(counts))
