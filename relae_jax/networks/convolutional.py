"""A convolutional encoder and decoder for images of any size.

Each hidden width is a 3 × 3 convolution. A new width halves the image; a repeated one keeps its size and
adds to its input, so `hidden=(32, 64, 64, 128)` is three halvings and one residual layer.

A convolution is written as patches times a matrix. Under `vmap` that is a batched product, where
`lax.conv` would become a grouped convolution, and within a scan on a CPU it is many times as fast.
"""

import math
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from relae_jax.errors import InputError
from relae_jax.kernels.products import dense
from relae_jax.networks.architecture import ACTIVATIONS, INITIALIZERS, Architecture

Shape = tuple[int, ...]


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


def patches(x: Array, stride: int) -> Array:
    """(n, h, w, c) to (n, ⌈h/stride⌉, ⌈w/stride⌉, 9c): the 3 × 3 patches, with zeros past the border."""
    padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    for axis in (2, 1):
        taps = [jax.lax.slice_in_dim(padded, tap, tap + x.shape[axis], stride, axis) for tap in range(3)]
        padded = jnp.concatenate(taps, axis=-1)
    return padded


def overlay(tiles: Array, shape: Shape) -> Array:
    """The transpose of `patches` at stride 2: add up overlapping tiles into images (n, *shape)."""
    images = jax.ShapeDtypeStruct((len(tiles), *shape), tiles.dtype)
    return jax.linear_transpose(partial(patches, stride=2), images)(tiles)[0]


def level_shapes(a: Architecture) -> list[Shape]:
    """(height, width, channels) of the input and after each hidden layer."""
    if len(a.shape) != 3:
        raise InputError(f"the conv network needs images, but a row has the shape {a.shape}")
    shapes: list[Shape] = [a.shape]
    for layer, channels in enumerate(a.hidden):
        stride = 1 if layer and channels == a.hidden[layer - 1] else 2
        shapes.append((*(math.ceil(side / stride) for side in shapes[-1][:2]), channels))
    return shapes


class ConvEncoder(nn.Module):
    """The convolutions, then a dense layer to the code."""

    architecture: Architecture

    @nn.compact
    def __call__(self, x: Array) -> Array:
        a, activate = self.architecture, ACTIVATIONS[self.architecture.activation]
        for shape in level_shapes(a)[1:]:
            layer = Linear(a, shape[2])
            x = activate(x + layer(patches(x, 1)) if shape == x.shape[1:] else layer(patches(x, 2)))
        return Linear(a, a.encoder_outputs)(x.reshape(len(x), -1))


class ConvDecoder(nn.Module):
    """A dense layer, then a transposed convolution for each of the encoder's halvings."""

    architecture: Architecture

    @nn.compact
    def __call__(self, code: Array) -> Array:
        a, activate = self.architecture, ACTIVATIONS[self.architecture.activation]
        *levels, top = level_shapes(a)
        x = Linear(a, math.prod(top))(code).reshape(len(code), *top)
        for shape in reversed(levels):
            if shape != x.shape[1:]:
                x = overlay(Linear(a, 9 * shape[2])(activate(x)), shape)
        return x
