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

from relae_jax.core import trees
from relae_jax.core.stack import CodeChanges, Stack
from relae_jax.data.blocks import as_dense, empty_rows, spans
from relae_jax.data.dataset import Column, Matrix
from relae_jax.data.matching import conform
from relae_jax.data.preprocessing import Preprocessor
from relae_jax.data.scales import as_trained_pixels, check_scale
from relae_jax.errors import InputError
from relae_jax.models import MODELS, get_model
from relae_jax.networks.architecture import Architecture
from relae_jax.networks.network import Network, Weights
from relae_jax.storage import files

BLOCK_ROWS, BLOCK_VALUES = 256, 1 << 22
"""Rows go through in blocks of one size: one compilation, and a row's code never depends on the others."""

Blocks = Iterator[tuple[slice, np.ndarray]]


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    """Takes and gives rows in the data's own units. Encoding adds no noise, and a VAE gives its mean.

    >>> import relae_jax
    >>> model = relae_jax.train(relae_jax.Study(model="vae", latent=4, epochs=1), progress=False).model(0)
    >>> x = relae_jax.load_data("digits").x[:5]
    >>> model.encode(x).shape, model.variance(x).shape, model.reconstruct(x).shape, model.sample(3).shape
    ((5, 4), (5, 4), (5, 8, 8), (3, 8, 8))
    """

    architecture: Architecture
    params: Weights
    preprocessor: Preprocessor
    columns: tuple[Column, ...] | None
    shape: tuple[int, ...]
    """One raw row's."""
    settings: dict[str, Any]
    """Those of the run, and the options with which its data was read."""
    seen: np.ndarray | None = None
    """Hashes of the rows that it was trained on, for a study that starts from it."""

    def encode(self, x: Any) -> np.ndarray:
        """An array, sparse matrix, DataFrame or `Dataset` of n rows to codes (n, latent)."""
        return self.encode_conformed(self._checked(x))

    def encode_conformed(self, rows: Matrix) -> np.ndarray:
        """`encode` for rows that `conform` or `load_like` has already checked and lined up."""
        return self._by_unit(self._stack.encode, rows)

    def variance(self, x: Any) -> np.ndarray:
        """(n, latent) the variance of a variational model's posterior, whose mean `encode` gives."""
        self._check_variational("a posterior variance")
        return np.exp(self._by_unit(self._stack.log_variance, self._checked(x)))

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        """(n, *shape) new rows of a variational model: the decoder's means for codes drawn from N(0, I)."""
        self._check_variational("a prior to sample from")
        if not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"the number of samples must be a whole number, at least 1, not {n!r}")
        codes = np.random.default_rng(seed).standard_normal((n, self.architecture.latent), np.float32)
        return self.decode(codes)

    def decode(self, codes: Any) -> np.ndarray:
        """Codes (n, latent) to rows (n, *shape). A categorical column holds positions in its categories.

        A model of counts gives them at the training rows' mean total.
        """
        codes, latent = np.asarray(codes, np.float32), self.architecture.latent
        if codes.ndim != 2 or codes.shape[1] != latent:
            raise InputError(f"this model's codes are (rows, {latent}), but these are {codes.shape}")
        blocks = ((span, codes[span]) for span in spans(len(codes), latent, self._block_rows))
        return self._as_rows(self._apply(lambda block: self._stack.decode(block[None]), blocks), len(codes))

    def reconstruct(self, x: Any) -> np.ndarray:
        """`decode(encode(x))`, but expected counts have each row's own total. Flat images go back flat."""
        given = self._checked(x)
        blocks = self._apply(partial(_reconstruction, self._stack), self._features(given))
        rows = self._as_rows(blocks, given.shape[0])
        return rows.reshape(len(rows), -1) if np.ndim(x) == 2 else rows

    def errors(self, x: Any) -> np.ndarray:
        """(n,) each row's mean squared reconstruction error, in scaled units before any weighting.

        It is NaN for a row whose cells are all missing.
        """
        rows = self._conformed(x)  # rows far off the training scale are what this is meant to find
        gain = 1.0 if self.preprocessor.gain is None else self.preprocessor.gain
        blocks = self._apply(partial(_errors, self._stack, gain), self._features(rows))
        errors = np.concatenate([block for _, block in blocks])
        return np.where(empty_rows(rows), np.float32(np.nan), errors)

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
        arrays: Any = trees.named({"params": self.params, "preprocessor": scaling, "seen": self.seen})
        files.write_arrays(Path(path).expanduser(), arrays, {"relae_jax": json.dumps(description)})

    @classmethod
    def load(cls, path: str | Path) -> "TrainedModel":
        path = Path(path).expanduser()
        arrays, metadata = files.read_arrays(path)
        if "relae_jax" not in metadata:
            raise InputError(f"{path} is a safetensors file, but not a relae-jax model")
        try:
            description, tree = json.loads(metadata["relae_jax"]), trees.nested(arrays)
            files.check_version(path, description["format_version"])
            return cls(
                Architecture(**description["architecture"]),
                tree["params"],
                Preprocessor(**tree["preprocessor"]),
                columns_from_json(description["columns"]),
                tuple(description["shape"]),
                description["settings"],
                tree.get("seen"),
            )
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error!r}); export the model again") from error

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_stack"}  # no device arrays

    def __repr__(self) -> str:
        return f"TrainedModel({self.settings['model']}, {self.shape} -> {self.architecture.latent})"

    @cached_property
    def _stack(self) -> Stack:
        return jax.device_put(stack_of(self.architecture, trees.take(self.params, None), self.settings))

    @property
    def _block_rows(self) -> int:
        return max(1, min(BLOCK_ROWS, BLOCK_VALUES // self.architecture.features))

    def _conformed(self, x: Any) -> Matrix:
        return as_trained_pixels(conform(x, self.columns, self.shape), self.preprocessor)

    def _checked(self, x: Any) -> Matrix:
        rows = self._conformed(x)
        check_scale(rows, self.preprocessor)
        return rows

    def _check_variational(self, wanted: str) -> None:
        if not self.architecture.variational:
            raise InputError(f"only a variational model has {wanted}, and this is {self.settings['model']}")

    def _by_unit(self, function: Callable[[Any], jax.Array], rows: Matrix) -> np.ndarray:
        values = np.empty((rows.shape[0], self.architecture.latent), np.float32)
        for span, block in self._apply(function, self._features(rows)):
            values[span] = block
        return values

    def _as_rows(self, blocks: Blocks, count: int) -> np.ndarray:
        rows = np.empty((count, *self.shape), np.float32 if len(self.shape) > 1 else np.float64)
        for span, features in blocks:
            rows[span] = self.preprocessor.inverse(features).reshape(-1, *self.shape)
        return rows

    def _features(self, rows: Matrix) -> Blocks:
        for span in spans(rows.shape[0], 0, self._block_rows):
            raw = as_dense(rows[span])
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
    return (((stack.decode(stack.encode(x), x) - x[None]) / gain) ** 2).mean(axis=-1)


@jax.jit
def _reconstruction(stack: Stack, x: jax.Array) -> jax.Array:
    return stack.decode(stack.encode(x), x)


def stack_of(architecture: Architecture, weights: Weights, settings: dict[str, Any]) -> Stack:
    """Stored runs, with a leading axis, as a `Stack`. Their terms that change the code must be registered."""
    stack = Stack(Network.named(architecture), weights, loss=settings["loss"])
    if "time" not in weights:
        return stack
    base = settings["model"].partition("+")[0]
    if base in MODELS:
        model = get_model(settings["model"])
        static = {*(model.settings - weights["values"].keys()), "units"}
        if changes := CodeChanges.of(model, {name: v for name, v in settings.items() if name in static}):
            return stack.with_changes(changes)
    raise InputError(f"model {base!r} changes its code; register it first, or give --config FILE, which does")


def columns_from_json(records: list[dict[str, Any]] | None) -> tuple[Column, ...] | None:
    if records is None:
        return None
    return tuple(
        Column(r["name"], None if r["categories"] is None else tuple(r["categories"])) for r in records
    )
