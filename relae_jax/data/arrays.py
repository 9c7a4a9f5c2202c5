"""Arrays as inputs: checking them and choosing from them, without copying a memory map."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from relae_jax.data.blocks import is_sparse, row_width, spans
from relae_jax.data.dataset import Column, Dataset, Matrix
from relae_jax.data.options import DataOptions
from relae_jax.data.tables.frames import frame_table
from relae_jax.data.tables.table import POSITIONAL_NAME, Content, Table
from relae_jax.errors import InputError, check_limit


@dataclass(frozen=True, eq=False, kw_only=True)
class Arrays(Content):
    """`values` is a matrix or a stack of images."""

    label: str | None = None
    """The one of `others` that is plainly the label."""
    coded: tuple[Column, ...] | None = None
    """The columns of a `Dataset`, which may be categorical."""
    test: "Arrays | None" = None
    is_open: bool = False
    """Whether a column that the file does not name is all zeros, as in libsvm."""

    @property
    def columns(self) -> tuple[Column, ...] | None:
        return self.coded or (self.names and tuple(map(Column, self.names))) or None

    def select(self, positions: Sequence[int]) -> Table:
        table = array_table(self.values[:, positions], self.source, DataOptions())
        return replace(table, names=self.names and tuple(self.names[position] for position in positions))


def from_dataset(data: Dataset, options: DataOptions, source: str) -> Arrays:
    y = data.y if data.unlabelled is None else pd.DataFrame(data.y).mask(pd.Series(data.unlabelled))
    beside = (data.ids or {}) | ({} if y is None else {"label": y})
    others = {name: partial(array_table, values, source, options) for name, values in beside.items()}
    names = tuple(column.name for column in data.columns or () if not POSITIONAL_NAME.fullmatch(column.name))
    arrays = Arrays(source, data.x, names or None, others=others, ids=data.ids or {}, coded=data.columns)
    test = from_dataset(data.test, options, "the test split") if data.test else None
    return replace(arrays, label="label", test=test, notes=data.notes if data.is_images else ())


def transposed(arrays: Any) -> Arrays:
    if arrays.values.ndim != 2 or arrays.coded:
        raise InputError(f"--transpose is for a table or a matrix, and {arrays.source} is neither")
    ids = {"id": np.array(arrays.names, object)} if arrays.names else {}
    names, x = next(map(tuple, arrays.ids.values()), None), as_array(arrays.values.T, arrays.source)
    return replace(arrays, values=x, names=names, ids=ids, test=arrays.test and transposed(arrays.test))


def as_array(x: Any, source: str) -> Matrix:
    """A CSR array or a NumPy array. A memory map stays one."""
    if is_sparse(x):
        return scipy.sparse.csr_array(x)
    if isinstance(x, np.ma.MaskedArray):
        return np.ma.filled(x.astype(np.float64), np.nan)
    try:
        return x if isinstance(x, np.memmap) else np.asarray(x)
    except ValueError as error:
        raise InputError(f"the rows of {source} differ in length") from error


def array_table(values: Any, source: str, options: DataOptions) -> Table:
    """A vector, a matrix or a record array as a table."""
    values = values.toarray() if is_sparse(values) else as_array(values, source)
    if values.ndim not in (1, 2):
        raise InputError(f"{source} has shape {values.shape}; it must have a row for each row of the data")
    native = values.astype(values.dtype.newbyteorder("="), copy=False)
    return frame_table(pd.DataFrame(native), source, options)


def checked(x: Matrix, source: str) -> Matrix:
    """`x` as (n, columns) or (n, height, width[, channels]), once it is known to be fit for training."""
    if x.dtype.kind not in "biuf":
        raise InputError(f"{source} holds {x.dtype} values, not real numbers")
    if not 2 <= x.ndim <= 4:
        raise InputError(f"{source} has shape {x.shape}; give (rows, columns) or (rows, height, width, ...)")
    if 0 in x.shape:
        raise InputError(f"{source} holds no data: its shape is {x.shape}")
    check_limit("columns" if x.ndim == 2 else "values in an image", row_width(x))
    for start, block in _unsound_blocks(x):
        if (infinite := np.isinf(block)).any():
            row = start + int(np.argwhere(infinite)[0, 0])
            row = int(np.searchsorted(x.indptr, row, "right")) - 1 if is_sparse(x) else row
            raise InputError(f"{source} has an infinite value in row {row}; replace it with a number or NaN")
    return np.moveaxis(x, 1, 3) if x.ndim == 4 and x.shape[1] <= 4 < x.shape[3] else x


def count_missing(x: Matrix) -> int:
    return sum(int(np.isnan(block).sum()) for _, block in _unsound_blocks(x))


def _unsound_blocks(x: Matrix) -> Iterator[tuple[int, np.ndarray]]:
    """Those that may hold NaN or infinity, which their sum shows most quickly."""
    values = x.data if is_sparse(x) else x
    blocks = ((s.start, values[s]) for s in spans(len(values), row_width(values)) if x.dtype.kind == "f")
    return ((start, b) for start, b in blocks if not np.isfinite(np.einsum(b, range(b.ndim), [])))


def take_columns(x: Matrix, positions: Sequence[int]) -> Matrix:
    """A memory map gives a view, or else maps a temporary file."""
    if (np.diff(positions) == 1).all():
        return x if len(positions) == x.shape[1] else x[:, positions[0] : positions[-1] + 1]
    if not isinstance(x, np.memmap):
        return x[:, positions]
    with tempfile.TemporaryFile() as file:
        taken = np.memmap(file, x.dtype, "w+", shape=(len(x), len(positions)))
    for span in spans(len(x), len(positions)):
        taken[span] = x[span, positions]
    return taken
