"""A convolutional encoder and decoder for images of any size.

A convolution is written as patches times a matrix: under `vmap` that is a batched product, where
`lax.conv` would become a grouped convolution.
"""

import math

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from relae_jax.kernels.products import dense
from relae_jax.networks.architecture import ACTIVATIONS, INITIALIZERS, Architecture


class Linear(nn.Module):
    """A dense layer over the last axis, at the architecture's precision."""

    architecture: Architecture
    outputs: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", INITIALIZERS[self.architecture.init], (x.shape[-1], self.outputs))
        product = dense(x.reshape(-1, x.shape[-1]), kernel, self.architecture.precision)
        bias = self.param("bias", nn.initializers.zeros, (self.outputs,))
        return (product + bias).reshape(*x.shape[:-1], self.outputs)


def windows(x: Array) -> Array:
    """(n, h, w, c) to (n, h − 1, w − 1, 4c): each 2 × 2 window."""
    return jnp.concatenate([x[:, :-1, :-1], x[:, :-1, 1:], x[:, 1:, :-1], x[:, 1:, 1:]], axis=-1)


def halving_patches(x: Array) -> Array:
    """(n, h, w, c) to (n, ⌈h/2⌉, ⌈w/2⌉, 16c): the 4 × 4 patches at stride 2."""
    n, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (1, 1 + height % 2), (1, 1 + width % 2), (0, 0)))
    rows, columns = x.shape[1] // 2, x.shape[2] // 2
    cells = x.reshape(n, rows, 2, columns, 2, channels).swapaxes(2, 3)
    return windows(cells.reshape(n, rows, columns, 4 * channels))


def unfold(cells: Array, height: int, width: int) -> Array:
    """(n, h, w, 4c) to (n, height, width, c): each cell becomes 2 × 2 pixels, less a border of one."""
    n, rows, columns, _ = cells.shape
    pixels = cells.reshape(n, rows, columns, 2, 2, -1).swapaxes(2, 3).reshape(n, 2 * rows, 2 * columns, -1)
    return pixels[:, 1 : height + 1, 1 : width + 1]


class ConvEncoder(nn.Module):
    """A 4 × 4 convolution at stride 2 for each hidden width, then a dense layer to the code."""

    architecture: Architecture

    @nn.compact
    def __call__(self, x: Array) -> Array:
        a = self.architecture
        for channels in a.hidden:
            x = ACTIVATIONS[a.activation](Linear(a, channels)(halving_patches(x)))
        return Linear(a, a.encoder_outputs)(x.reshape(len(x), -1))


class ConvDecoder(nn.Module):
    """The encoder's mirror: a dense layer, then transposed 4 × 4 convolutions at stride 2."""

    architecture: Architecture

    @nn.compact
    def __call__(self, code: Array) -> Array:
        a = self.architecture
        *levels, top = [
            (math.ceil(a.shape[0] / 2**i), math.ceil(a.shape[1] / 2**i), channels)
            for i, channels in enumerate((a.shape[2], *a.hidden))
        ]
        x = Linear(a, math.prod(top))(code).reshape(len(code), *top)
        for height, width, channels in reversed(levels):
            padded = jnp.pad(ACTIVATIONS[a.activation](x), ((0, 0), (1, 1), (1, 1), (0, 0)))
            x = unfold(Linear(a, 4 * channels)(windows(padded)), height, width)
        return x
