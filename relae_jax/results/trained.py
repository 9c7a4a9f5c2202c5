"""One trained run, with its preprocessing: the thing to encode with, save and share."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from itertools import chain, pairwise, starmap
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from relae_jax.data.blocks import is_sparse, spans
from relae_jax.data.dataset import Column, Matrix
from relae_jax.data.matching import conform
from relae_jax.data.preprocessing import Preprocessor
from relae_jax.errors import InputError
from relae_jax.networks.architecture import Architecture
from relae_jax.networks.network import Network, Params
from relae_jax.networks.stack import Stack
from relae_jax.storage import files

BLOCK_ROWS, BLOCK_VALUES = 256, 1 << 22
"""Rows go through in blocks of one size: one compilation, and a row's code never depends on the others."""

Blocks = Iterator[tuple[slice, np.ndarray]]


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    """Takes and gives rows in the data's own units. Encoding adds no noise, and a VAE gives its mean."""

    architecture: Architecture
    params: Params
    preprocessor: Preprocessor
    columns: tuple[Column, ...] | None
    shape: tuple[int, ...]
    """One raw row's."""
    settings: dict[str, Any]
    """Those of the run, and the options with which its data was read."""

    def encode(self, x: Any) -> np.ndarray:
        """An array, sparse matrix, DataFrame or `Dataset` of n rows to codes (n, latent)."""
        return self.encode_conformed(conform(x, self.columns, self.shape))

    def encode_conformed(self, rows: Matrix) -> np.ndarray:
        """`encode` for rows that `conform` or `load_like` has already checked and lined up."""
        codes = np.empty((rows.shape[0], self.architecture.latent), np.float32)
        for span, block in self._apply(self._stack.encode, self._features(rows)):
            codes[span] = block
        return codes

    def decode(self, codes: Any) -> np.ndarray:
        """Codes (n, latent) to rows (n, *shape). A categorical column holds positions in its categories."""
        codes, latent = np.asarray(codes, np.float32), self.architecture.latent
        if codes.ndim != 2 or codes.shape[1] != latent:
            raise InputError(f"this model's codes are (rows, {latent}), but these are {codes.shape}")
        rows = np.empty((len(codes), *self.shape), np.float32 if len(self.shape) > 1 else np.float64)
        blocks = ((span, codes[span]) for span in spans(len(codes), latent, self._block_rows))
        for span, features in self._apply(lambda block: self._stack.decode(block[None]), blocks):
            rows[span] = self.preprocessor.inverse(features).reshape(-1, *self.shape)
        return rows

    def reconstruct(self, x: Any) -> np.ndarray:
        """`decode(encode(x))`; images that came flat go back flat."""
        rows = self.decode(self.encode(x))
        return rows.reshape(len(rows), -1) if np.ndim(x) == 2 else rows

    def errors(self, x: Any) -> np.ndarray:
        """(n,) each row's mean squared reconstruction error, in scaled units before any weighting."""
        blocks = self._features(conform(x, self.columns, self.shape))
        errors = partial(
            _errors, self._stack, 1.0 if self.preprocessor.gain is None else self.preprocessor.gain
        )
        return np.concatenate([block for _, block in self._apply(errors, blocks)])

    def save(self, path: str | Path) -> None:
        """Write the weights, preprocessing and settings as one safetensors file, for `relae_jax.load`."""
        scaling = self.preprocessor.arrays()
        description = {
            "format_version": files.FORMAT_VERSION,
            "architecture": asdict(self.architecture),
            "columns": self.columns and [asdict(column) for column in self.columns],
            "shape": self.shape,
            "settings": self.settings,
        }
        arrays: Any = flatten_dict({"params": self.params, "preprocessor": scaling}, sep="/")
        files.write_arrays(Path(path).expanduser(), arrays, {"relae_jax": json.dumps(description)})

    @classmethod
    def load(cls, path: str | Path) -> "TrainedModel":
        path = Path(path).expanduser()
        arrays, metadata = files.read_arrays(path)
        if "relae_jax" not in metadata:
            raise InputError(f"{path} is a safetensors file, but not a relae-jax model")
        try:
            description, tree = json.loads(metadata["relae_jax"]), unflatten_dict(arrays, sep="/")
            files.check_version(path, description["format_version"])
            return cls(
                Architecture(**description["architecture"]),
                tree["params"],
                Preprocessor(**tree["preprocessor"]),
                columns_from_json(description["columns"]),
                tuple(description["shape"]),
                description["settings"],
            )
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error!r}); export the model again") from error

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_stack"}  # no device arrays

    def __repr__(self) -> str:
        return f"TrainedModel({self.settings['model']}, {self.shape} -> {self.architecture.latent})"

    @cached_property
    def _stack(self) -> Stack:
        params = jax.tree.map(lambda leaf: leaf[None], self.params)
        return Stack(Network.named(self.architecture), jax.device_put(params))

    @property
    def _block_rows(self) -> int:
        return max(1, min(BLOCK_ROWS, BLOCK_VALUES // self.architecture.features))

    def _features(self, rows: Matrix) -> Blocks:
        for span in spans(rows.shape[0], 0, self._block_rows):
            raw = rows[span].toarray() if is_sparse(rows) else np.asarray(rows[span])
            yield span, self.preprocessor.transform(raw.reshape(len(raw), -1))

    def _apply(self, function: Callable[[Any], jax.Array], blocks: Blocks) -> Blocks:
        """`function` of each block, padded to the one size. The next is prepared while the device works."""

        def start(span: slice, block: np.ndarray) -> tuple[slice, int, jax.Array]:
            spare = self._block_rows - len(block)
            return span, len(block), function(np.pad(block, ((0, spare), (0, 0))) if spare else block)

        for (span, count, result), _ in pairwise(chain(starmap(start, blocks), [None])):  # type: ignore[misc]
            yield span, np.asarray(result)[0, :count]


@jax.jit
def _errors(stack: Stack, gain: jax.Array, x: jax.Array) -> jax.Array:
    return (((stack.decode(stack.encode(x)) - x[None]) / gain) ** 2).mean(axis=-1)


def columns_from_json(records: list[dict[str, Any]] | None) -> tuple[Column, ...] | None:
    if records is None:
        return None
    return tuple(
        Column(r["name"], None if r["categories"] is None else tuple(r["categories"])) for r in records
    )
