"""The dense autoencoder, tied or untied."""

from itertools import pairwise
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from relae_jax.kernels.products import dense
from relae_jax.networks.architecture import ACTIVATIONS, INITIALIZERS, Architecture


def dropped(module: nn.Module, h: Array, share: Any) -> Array:
    """Dropout at a rate that can be swept, which `nn.Dropout`'s cannot."""
    if isinstance(share, float) and share == 0:
        return h
    return jnp.where(jax.random.uniform(module.make_rng("dropout"), h.shape) < share, 0, h / (1 - share))


class DenseAutoencoder(nn.Module):
    """Level 0 is the input and level `depth` the code; layer i joins levels i and i + 1.

    Every kernel is stored as (width of level i + 1, width of level i). Tied layers then share one
    array, and under `vmap` the first layers of all runs form a single matrix.
    """

    architecture: Architecture
    dropout: Any = 0.0
    """The share of hidden units that are dropped; it may be traced."""

    def setup(self) -> None:
        a = self.architecture
        init = INITIALIZERS[a.init]
        layers = list(enumerate(pairwise((a.features, *a.hidden, a.latent))))

        def encoder_kernel(name: str, inputs: int, outputs: int) -> Array:
            return self.param(name, lambda key: init(key, (inputs, outputs)).T)

        def bias(name: str, width: int) -> Array:
            return self.param(name, nn.initializers.zeros, (width,))

        self.up_kernels = [encoder_kernel(f"encoder_kernel_{i}", *widths) for i, widths in layers]
        self.up_biases = [bias(f"encoder_bias_{i}", upper) for i, (_, upper) in layers]
        self.down_kernels = (
            self.up_kernels
            if a.tied
            else [self.param(f"decoder_kernel_{i}", init, widths[::-1]) for i, widths in layers]
        )
        # The output's bias belongs to `Network`, which starts it at the data's mean.
        self.down_biases = [bias(f"decoder_bias_{i}", lower) if i else 0.0 for i, (lower, _) in layers]
        if a.variational:
            self.spread_kernel = encoder_kernel("log_variance_kernel", *layers[-1][1])
            self.spread_bias = bias("log_variance_bias", a.latent)

    @property
    def depth(self) -> int:
        return len(self.architecture.hidden) + 1

    def activate(self, h: Array) -> Array:
        return dropped(self, ACTIVATIONS[self.architecture.activation](h), self.dropout)

    def up(self, layer: int, h: Array) -> Array:
        """Level `layer` (n, width) to the next level, before its activation."""
        product = dense(h, self.up_kernels[layer], self.architecture.precision, transposed=True)
        return product + self.up_biases[layer]

    def down(self, layer: int, h: Array) -> Array:
        """Level `layer + 1` (n, width) to the level below, before its activation."""
        return dense(h, self.down_kernels[layer], self.architecture.precision) + self.down_biases[layer]

    def level(self, level: int, h: Array, start: int = 0) -> Array:
        """The encoder's activations at a hidden `level`, from those at level `start`."""
        for layer in range(start, level):
            h = self.activate(self.up(layer, h))
        return h

    def encode(self, x: Array) -> tuple[Array, Array | None]:
        """The code before its activation, and a variational network's log variance."""
        h = self.level(self.depth - 1, x)
        code = self.up(self.depth - 1, h)
        if not self.architecture.variational:
            return code, None
        spread = dense(h, self.spread_kernel, self.architecture.precision, transposed=True)
        return code, spread + self.spread_bias

    def after_first_layer(self, first: Array) -> Array:
        """The code before its activation, from the first layer's output before its own."""
        if self.depth == 1:
            return first
        return self.up(self.depth - 1, self.level(self.depth - 1, self.activate(first), start=1))

    def last_layer(self, code: Array) -> tuple[Array, Array]:
        """The last layer's input (n, m) and kernel (m, features)."""
        for layer in range(self.depth - 1, 0, -1):
            code = self.activate(self.down(layer, code))
        return code, self.down_kernels[0]

    def decode(self, code: Array) -> Array:
        return dense(*self.last_layer(code), self.architecture.precision)
