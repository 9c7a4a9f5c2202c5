"""One trained run, with its preprocessing: the thing to encode with, save and share."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from relae_jax.data.blocks import dense_rows, spans
from relae_jax.data.dataset import Column
from relae_jax.data.matching import conform
from relae_jax.data.preprocessing import Preprocessor
from relae_jax.errors import InputError
from relae_jax.networks.architecture import Architecture
from relae_jax.networks.network import Network, Params
from relae_jax.networks.stack import Stack
from relae_jax.storage import files

BLOCK_ROWS, BLOCK_VALUES = 256, 1 << 22
"""Rows go through in blocks of one size: one compilation, and a row's code never depends on the others."""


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

    def encode(self, x: Any) -> np.ndarray:
        """An array, sparse matrix, DataFrame or `Dataset` of n rows to codes (n, latent)."""
        rows = conform(x, self.columns, self.shape)

        def encode(span: slice) -> np.ndarray:
            raw = dense_rows(rows, np.arange(*span.indices(rows.shape[0])))
            return self._padded(lambda block: self._stack.encode(block), self.preprocessor.transform(raw))

        return self._in_blocks(encode, np.empty((rows.shape[0], self.architecture.latent), np.float32))

    def decode(self, codes: Any) -> np.ndarray:
        """Codes (n, latent) to rows (n, *shape). A categorical column holds positions in its categories."""
        codes, latent = np.asarray(codes, np.float32), self.architecture.latent
        if codes.ndim != 2 or codes.shape[1] != latent:
            raise InputError(f"this model's codes are (rows, {latent}), but these are {codes.shape}")

        def decode(span: slice) -> np.ndarray:
            features = self._padded(lambda block: self._stack.decode(block[None]), codes[span])
            return self.preprocessor.inverse(features).reshape(-1, *self.shape)

        dtype = np.float32 if len(self.shape) > 1 else np.float64
        return self._in_blocks(decode, np.empty((len(codes), *self.shape), dtype))

    def reconstruct(self, x: Any) -> np.ndarray:
        """`decode(encode(x))`; images that came flat go back flat."""
        rows = self.decode(self.encode(x))
        return rows.reshape(x.shape) if isinstance(x, np.ndarray) and x.size == rows.size else rows

    def errors(self, x: Any) -> np.ndarray:
        """(n,) each row's mean squared reconstruction error, in scaled units."""
        rows = conform(x, self.columns, self.shape)

        def errors(span: slice) -> np.ndarray:
            features = self.preprocessor.transform(dense_rows(rows, np.arange(*span.indices(rows.shape[0]))))
            rebuilt = self._padded(lambda block: self._stack.decode(self._stack.encode(block)), features)
            return np.square(rebuilt - features).mean(axis=1)

        return self._in_blocks(errors, np.empty(rows.shape[0], np.float32))

    def save(self, path: str | Path) -> None:
        """Write the weights, preprocessing and settings as one safetensors file, for `relae_jax.load`."""
        scaling = {name: array for name, array in self.preprocessor._asdict().items() if array is not None}
        description = {
            "format_version": files.FORMAT_VERSION,
            "architecture": asdict(self.architecture),
            "columns": self.columns and [asdict(column) for column in self.columns],
            "shape": self.shape,
            "settings": self.settings,
        }
        arrays: Any = flatten_dict({"params": self.params, "preprocessor": scaling}, sep="/")
        files.write_arrays(Path(path), arrays, {"relae_jax": json.dumps(description)})

    @classmethod
    def load(cls, path: str | Path) -> "TrainedModel":
        arrays, metadata = files.read_arrays(Path(path))
        if "relae_jax" not in metadata:
            raise InputError(f"{path} is a safetensors file, but not a relae-jax model")
        description, tree = json.loads(metadata["relae_jax"]), unflatten_dict(arrays, sep="/")
        files.check_version(Path(path), description["format_version"])
        return cls(
            Architecture(**description["architecture"]),
            tree["params"],
            Preprocessor(**tree["preprocessor"]),
            columns_from_json(description["columns"]),
            tuple(description["shape"]),
            description["settings"],
        )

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

    def _in_blocks(self, function: Callable[[slice], np.ndarray], result: np.ndarray) -> np.ndarray:
        for span in spans(len(result), 0, self._block_rows):
            result[span] = function(span)
        return result

    def _padded(self, function: Callable[[Any], jax.Array], rows: np.ndarray) -> np.ndarray:
        spare = self._block_rows - len(rows)
        return np.asarray(function(np.pad(rows, ((0, spare), (0, 0))) if spare else rows))[0, : len(rows)]


def columns_from_json(records: list[dict[str, Any]] | None) -> tuple[Column, ...] | None:
    if records is None:
        return None
    return tuple(
        Column(r["name"], None if r["categories"] is None else tuple(r["categories"])) for r in records
    )
