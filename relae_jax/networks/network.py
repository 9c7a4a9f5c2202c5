"""One interface over every encoder and decoder, and the table of named networks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from relae_jax.errors import InputError, unknown
from relae_jax.networks.architecture import ACTIVATIONS, Architecture
from relae_jax.networks.convolutional import ConvDecoder, ConvEncoder
from relae_jax.networks.dense import DenseAutoencoder

Params = dict[str, Any]
Builder = Callable[[Architecture], nn.Module]

NETWORKS: dict[str, Builder] = {"dense": DenseAutoencoder}


class Pair(nn.Module):
    """Separate encoder and decoder modules, which see rows in their own shape."""

    architecture: Architecture
    encoder: nn.Module
    decoder: nn.Module

    def encode(self, x: Array) -> tuple[Array, Array | None]:
        a = self.architecture
        outputs = self.encoder(x.reshape(len(x), *a.shape))
        chex.assert_shape(outputs, (len(x), a.encoder_outputs))
        return outputs[:, : a.latent], outputs[:, a.latent :] if a.variational else None

    def decode(self, code: Array) -> Array:
        return self.decoder(code).reshape(len(code), -1)


def register_network(name: str, encoder: Builder, decoder: Builder) -> None:
    """Make your own flax modules available as `network=name`. Each builder is given the `Architecture` a.

    The encoder maps (n, *a.shape) to (n, a.encoder_outputs), and the decoder (n, a.latent) to
    a.features values a row. Both end without an activation, and hold no state but their parameters.
    """
    NETWORKS[name] = lambda a: Pair(a, encoder(a), decoder(a))


register_network("conv", ConvEncoder, ConvDecoder)


@dataclass(frozen=True)
class Network:
    """Pure functions of one run's parameters. Rows are flat and preprocessed: (n, features)."""

    architecture: Architecture
    builder: Builder

    @classmethod
    def named(cls, architecture: Architecture) -> "Network":
        if architecture.network not in NETWORKS:
            raise InputError(f"{unknown('network', architecture.network, NETWORKS)} (or register_network it)")
        return cls(architecture, NETWORKS[architecture.network])

    @cached_property
    def module(self) -> nn.Module:
        return self.builder(self.architecture)

    @property
    def is_dense(self) -> bool:
        return self.builder is DenseAutoencoder

    def init(self, key: Array, mean: Array) -> Params:
        """Initial parameters. The output starts at the rows' `mean`, or the Gram term would collapse it."""
        a = self.architecture

        def both(module: Any) -> None:
            chex.assert_shape(module.decode(module.encode(mean[None])[0]), (1, a.features))

        variables = self.module.init(key, method=both)
        if state := set(variables) - {"params"}:
            raise InputError(
                f"network {a.network!r} holds {state.pop()}; only parameters are trained and saved"
            )
        bias = jax.scipy.special.logit(jnp.clip(mean, 0.01, 0.99)) if a.output == "sigmoid" else mean
        return {"layers": variables["params"], "output_bias": bias}

    def bind(self, params: Params) -> Any:
        return self.module.bind({"params": params["layers"]})

    def posterior(self, params: Params, x: Array) -> tuple[Array, Array | None]:
        """The code (n, latent), and its log variance if the network is variational."""
        code, log_variance = self.bind(params).encode(x)
        if log_variance is None:
            return self.activate_code(code), None
        return code, jnp.clip(log_variance, -30, 20)  # the bound keeps exp() finite

    def encode(self, params: Params, x: Array) -> Array:
        return self.posterior(params, x)[0]

    def logits(self, params: Params, code: Array) -> Array:
        return self.bind(params).decode(code) + params["output_bias"]

    def decode(self, params: Params, code: Array) -> Array:
        return self.activate_output(self.logits(params, code))

    def activate_code(self, code: Array) -> Array:
        return ACTIVATIONS[self.architecture.code_activation](code)

    def activate_output(self, logits: Array) -> Array:
        return ACTIVATIONS[self.architecture.output](logits)
