"""Trained runs of one network, applied together."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
from jax import Array

from relae_jax.networks.network import Network, Params


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Stack:
    """Parameters with a leading axis of R runs. Products are full float32 on every device."""

    network: Network = field(metadata={"static": True})
    params: Params
    centre: Any = None
    gain: Any = None
    """(features,) if the networks see (x − centre) × gain: the last step of `weighted` scaling."""

    def __len__(self) -> int:
        return len(self.params["output_bias"])

    def __getitem__(self, runs: Any) -> "Stack":
        """The runs at a slice or an array of positions."""
        return replace(self, params=jax.tree.map(lambda leaf: leaf[runs], self.params))

    @property
    def latent(self) -> int:
        return self.network.architecture.latent

    @jax.jit
    def encode(self, x: Array) -> Array:
        """Preprocessed rows (n, features) to codes (R, n, latent)."""
        return self._map(self.network.encode, x if self.gain is None else (x - self.centre) * self.gain, None)

    @jax.jit
    def decode(self, codes: Array) -> Array:
        """Codes (R, n, latent) to preprocessed rows (R, n, features)."""
        rows = self._map(self.network.decode, codes, 0)
        return rows if self.gain is None else rows / self.gain + self.centre

    def _map(self, function: Callable[[Params, Array], Array], rows: Array, axis: int | None) -> Array:
        with jax.default_matmul_precision("highest"):
            return jax.vmap(function, (0, axis))(self.params, rows)
