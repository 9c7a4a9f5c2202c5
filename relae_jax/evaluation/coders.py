"""One face for trained networks and classical baselines, so that the same code scores both."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from relae_jax.data.blocks import spans
from relae_jax.data.folds import Rows
from relae_jax.neighbours.search import bucket, pad_rows

if TYPE_CHECKING:
    from relae_jax.core.stack import Stack

NETWORK_ROWS = 1024
BLOCK_VALUES = 1 << 23
FIT_VALUES = 160_000_000  # the most that a probe or a baseline is fitted on: 640 MB


@dataclass(frozen=True)
class Embedding:
    """A fitted baseline, scored like a stack of one run."""

    latent: int
    transform: Callable[[np.ndarray], np.ndarray]
    """(n, features) -> (n, latent)"""
    inverse: Callable[[np.ndarray], np.ndarray] | None = None
    """(n, latent) -> (n, features), if the method reconstructs."""
    training_codes: np.ndarray | None = None
    """The codes of all training rows, where fitting gives better ones than `transform` would."""

    def __len__(self) -> int:
        return 1

    @property
    def reconstructs(self) -> bool:
        return self.inverse is not None

    def block_rows(self, features: int) -> int:
        return max(1, BLOCK_VALUES // features)

    def encode(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.transform(x), np.float32)[None]

    def decode(self, codes: np.ndarray) -> np.ndarray:
        assert self.inverse is not None
        return np.asarray(self.inverse(codes[0]), np.float32)[None]

    def squared_errors(self, x: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return np.square(self.decode(codes) - x).sum(axis=2)


@dataclass(frozen=True)
class Networks:
    """A stack of R runs, fed blocks that are padded to a few sizes so that it seldom compiles."""

    stack: "Stack"
    reconstructs = True
    training_codes = None

    def __len__(self) -> int:
        return len(self.stack)

    @property
    def latent(self) -> int:
        return self.stack.latent

    def block_rows(self, features: int) -> int:
        return max(1, min(NETWORK_ROWS, BLOCK_VALUES // features))

    def encode(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(_encode(self.stack, pad_rows(x, self._padded(x))))[:, : len(x)]

    def decode(self, codes: np.ndarray) -> np.ndarray:
        count = codes.shape[1]
        return np.asarray(_decode(self.stack, pad_rows(codes, bucket(count), axis=1)))[:, :count]

    def squared_errors(self, x: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """(R, n) for each run and row. Reconstructions stay on the device."""
        size = self._padded(x)
        errors = _squared_errors(self.stack, pad_rows(x, size), pad_rows(codes, size, axis=1))
        return np.asarray(errors)[:, : len(x)]

    def block_values(self, features: int) -> int:
        """About how many activations one run holds for a block of rows."""
        network = self.stack.network
        widest = max(network.architecture.hidden, default=0)
        # A convolution keeps channels for each pixel, and has more of them only where pixels are fewer.
        per_row = features + widest if network.is_dense else features * max(8, widest // 8)
        return 2 * per_row * self.block_rows(features)

    def _padded(self, x: np.ndarray) -> int:
        return min(self.block_rows(x.shape[1]), max(128, 1 << (len(x) - 1).bit_length()))


Coder = Embedding | Networks


@jax.jit
def _encode(stack: "Stack", x: jax.Array) -> jax.Array:
    return jnp.asarray(stack.encode(x), jnp.float32)


@jax.jit
def _decode(stack: "Stack", codes: jax.Array) -> jax.Array:
    return jnp.asarray(stack.decode(codes), jnp.float32)


@jax.jit
def _squared_errors(stack: "Stack", x: jax.Array, codes: jax.Array) -> jax.Array:
    return jnp.square(stack.decode(codes, x) - x).sum(axis=2)


def sample(count: int, most: int) -> np.ndarray:
    """All `count` positions, or `most` of them drawn at random, the same on every call, in order."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def encoded_blocks(
    coder: Coder, rows: Rows, positions: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For each block of `positions`: its span, its features (m, features) and their codes (R, m, latent)."""
    width = rows.preprocessor.width
    for span in spans(len(positions), width, coder.block_rows(width)):
        x = rows.features(positions[span])
        yield span, x, coder.encode(x)


def encode_rows(coder: Coder, rows: Rows, positions: np.ndarray) -> np.ndarray:
    """(R, len(positions), latent)"""
    codes = np.empty((len(coder), len(positions), coder.latent), np.float32)
    for span, _, block in encoded_blocks(coder, rows, positions):
        codes[:, span] = block
    return codes
