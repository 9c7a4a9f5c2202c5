"""Trained networks and classical baselines behind one interface, so that the same code scores both."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from relae_jax.data.blocks import spans
from relae_jax.data.folds import Rows
from relae_jax.evaluation.batching import local, once
from relae_jax.neighbours.search import bucket, pad_rows

if TYPE_CHECKING:
    from relae_jax.core.stack import Stack
    from relae_jax.metrics import Need

NETWORK_ROWS = 1024
BLOCK_VALUES = 1 << 23
KEPT_VALUES = 1 << 26  # features or codes that are kept for their next use: 256 MB
FIT_VALUES = 160_000_000  # the most that a probe or a baseline is fitted on: 640 MB


class Block(NamedTuple):
    x: Any
    """(size, features), of which the first `rows` are real."""
    rows: int


class Features:
    """The scaled features of some rows. If they are few enough, they are read and sent to the device once."""

    def __init__(self, rows: Rows, positions: np.ndarray | None = None) -> None:
        self.rows, self.width = rows, rows.preprocessor.width
        self.positions = np.arange(len(rows)) if positions is None else positions
        # A few block sizes serve all data, so that networks seldom compile.
        fitting = max(1, min(NETWORK_ROWS, BLOCK_VALUES // self.width))
        next_power_of_two = 1 << (len(self) - 1).bit_length()
        self.block_rows = min(fitting, max(128, next_power_of_two))

    def __len__(self) -> int:
        return len(self.positions)

    def host_blocks(self, size: int) -> Iterator[Block]:
        for span in spans(len(self), self.width, size):
            yield Block(x := self.rows.features(self.positions[span]), len(x))

    def device_blocks(self) -> Iterable[Block]:
        return self._kept_blocks() if len(self) * self.width <= KEPT_VALUES else self._send_blocks()

    @once
    def _kept_blocks(self) -> list[Block]:
        return list(self._send_blocks())

    def _send_blocks(self) -> Iterator[Block]:
        for x, rows in self.host_blocks(self.block_rows):
            yield Block(jax.device_put(pad_rows(x, self.block_rows)), rows)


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
    has_distances: bool = True
    """False for a code that is the same for every row by design."""
    note: str | None = None
    """What a reader of its scores should know about this fit."""

    def __len__(self) -> int:
        return 1

    @property
    def provides(self) -> set["Need"]:
        has: dict[Need, bool] = {"reconstruction": self.inverse is not None, "distances": self.has_distances}
        return {need for need in has if has[need]}

    def blocks(self, features: Features) -> Iterable[Block]:
        return features.host_blocks(max(1, BLOCK_VALUES // features.width))

    def encode(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.transform(x), np.float32)[None]

    def decode(self, codes: Any, like: Any = None) -> np.ndarray:
        assert self.inverse is not None
        return np.asarray(self.inverse(np.asarray(codes[0])), np.float32)[None]

    def squared_error(self, block: Block, codes: np.ndarray) -> np.ndarray:
        return np.square(self.decode(codes) - block.x).sum(axis=2).sum(axis=1, dtype=np.float64)


@dataclass(frozen=True)
class Networks:
    """A stack of R runs. Results stay on the device."""

    stack: "Stack"
    training_codes = None

    def __len__(self) -> int:
        return len(self.stack)

    @property
    def latent(self) -> int:
        return self.stack.latent

    @property
    def provides(self) -> set["Need"]:
        always: set[Need] = {"reconstruction", "distances"}
        has_bound = self.stack.variational and self.stack.variance is not None
        return always | {"posterior"} if has_bound else always

    def blocks(self, features: Features) -> Iterable[Block]:
        return features.device_blocks()

    def encode(self, x: Any) -> jax.Array:
        return _encode(self.stack, x)

    def decode(self, codes: Any, like: np.ndarray) -> np.ndarray:
        """The reconstructions (R, n, features), on the host, of the rows `like` from their codes."""
        size = min(NETWORK_ROWS, bucket(len(like)))
        parts = [
            _decode(self.stack, pad_rows(codes[:, span], size, axis=1), pad_rows(like[span], size))
            for span in spans(len(like), 0, size)
        ]
        return np.concatenate(parts, axis=1)[:, : len(like)]

    def squared_error(self, block: Block, codes: jax.Array) -> jax.Array:
        """(R,) summed over the block's rows and features."""
        return _squared_error(self.stack, block, codes)

    def elbo(self, block: Block, number: int) -> jax.Array:
        """(R,) summed over the rows of block `number`, whose noise is the same for every run."""
        return _elbo(self.stack, block, number)

    def block_values(self, features: Features) -> int:
        """About how many activations one run holds for a block of rows."""
        network, width = self.stack.network, features.width
        widest = max(network.architecture.hidden, default=0)
        # A convolution keeps channels for each pixel, and has more of them only where pixels are fewer.
        return 2 * features.block_rows * (width + widest if network.is_dense else width * max(8, widest // 8))


Encoder = Embedding | Networks


class Codes:
    """What an encoder makes of some rows. If the codes are few enough, they are computed once."""

    def __init__(self, encoder: Encoder, features: Features, most_values: int = KEPT_VALUES) -> None:
        self.encoder, self.features = encoder, features
        self.is_kept = len(features) * max(features.width, len(encoder) * encoder.latent) <= most_values

    def blocks(self) -> Iterable[tuple[Block, Any]]:
        """Each block of rows, with its codes (R, size, latent)."""
        return self._kept_blocks() if self.is_kept else self._encode()

    def parts(self) -> Iterable[Any]:
        """The codes (R, m, latent) of all rows in order, in as few pieces as memory allows."""
        return [self.whole()] if self.is_kept else (local(z)[:, : block.rows] for block, z in self.blocks())

    @once
    def whole(self) -> Any:
        """(R, n, latent)"""
        pieces = [local(codes)[:, : block.rows] for block, codes in self.blocks()]
        return pieces[0].__array_namespace__().concatenate(pieces, axis=1)

    def at(self, positions: np.ndarray) -> Any:
        """(R, len(positions), latent)"""
        if self.is_kept:
            return self.whole()[:, positions]
        return encode_rows(self.encoder, Features(self.features.rows, self.features.positions[positions]))

    @once
    def _kept_blocks(self) -> list[tuple[Block, Any]]:
        return list(self._encode())

    def _encode(self) -> Iterator[tuple[Block, Any]]:
        return ((block, self.encoder.encode(block.x)) for block in self.encoder.blocks(self.features))


def encode_rows(encoder: Encoder, features: Features) -> Any:
    """(R, n, latent)"""
    return Codes(encoder, features, most_values=0).whole()


def as_encoder(method: "Stack | Embedding") -> Encoder:
    return method if isinstance(method, Embedding) else Networks(method)


def sample(count: int, most: int) -> np.ndarray:
    """All `count` positions, or `most` of them drawn at random, the same on every call, in order."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


@jax.jit
def _encode(stack: "Stack", x: jax.Array) -> jax.Array:
    return jnp.asarray(stack.encode(x), jnp.float32)


@jax.jit
def _decode(stack: "Stack", codes: jax.Array, like: jax.Array) -> jax.Array:
    return jnp.asarray(stack.decode(codes, like), jnp.float32)


@jax.jit
def _squared_error(stack: "Stack", block: Block, codes: jax.Array) -> jax.Array:
    return _sum_real_rows(jnp.square(_decode(stack, codes, block.x) - block.x).sum(axis=2), block)


@jax.jit
def _elbo(stack: "Stack", block: Block, number: int) -> jax.Array:
    return _sum_real_rows(stack.elbo(block.x, jax.random.key(number)), block)


def _sum_real_rows(values: jax.Array, block: Block) -> jax.Array:
    return jnp.where(jnp.arange(values.shape[1]) < block.rows, values, 0).sum(axis=1)
