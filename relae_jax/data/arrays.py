"""Arrays as inputs: checking them and choosing from them, without copying a memory map."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from relae_jax.data.blocks import row_width, spans
from relae_jax.data.dataset import Column, Matrix
from relae_jax.data.options import DataOptions
from relae_jax.data.tables.frames import frame_table
from relae_jax.data.tables.table import POSITIONAL_NAME, Table
from relae_jax.errors import InputError, check_limit


@dataclass(frozen=True, eq=False)
class Arrays:
    """A matrix or a stack of images, and what its file holds beside it."""

    source: str
    x: Matrix
    others: Mapping[str, Callable[[], Table]] = field(default_factory=dict)
    """The file's other arrays or annotations, by name."""
    label: str | None = None
    """The one of `others` that is plainly the label."""
    columns: tuple[Column, ...] | None = None
    ids: dict[str, np.ndarray] | None = None
    test: "Arrays | None" = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return self.x.shape[0]

    @property
    def names(self) -> tuple[str, ...] | None:
        return tuple(column.name for column in self.columns) if self.columns else None

    def name(self, position: int) -> str:
        name = self.columns[position].name if self.columns else f"column {position}"
        return f"column {match[1]}" if (match := POSITIONAL_NAME.fullmatch(name)) else name


def as_array(x: Any, source: str) -> Matrix:
    """A CSR array or a NumPy array. A memory map stays one."""
    if scipy.sparse.issparse(x):
        return scipy.sparse.csr_array(x)
    if isinstance(x, np.ma.MaskedArray):
        return np.ma.filled(x.astype(np.float64), np.nan)
    try:
        return x if isinstance(x, np.memmap) else np.asarray(x)
    except ValueError as error:
        raise InputError(f"the rows of {source} differ in length") from error


def array_table(values: Any, source: str, options: DataOptions) -> Table:
    """A vector, a matrix or a record array as a table."""
    values = values.toarray() if scipy.sparse.issparse(values) else as_array(values, source)
    if values.ndim not in (1, 2):
        raise InputError(f"{source} has shape {values.shape}; it must have a row for each row of the data")
    return frame_table(
        pd.DataFrame(values.astype(values.dtype.newbyteorder("="), copy=False)), source, options
    )


def checked(x: Matrix, source: str) -> Matrix:
    """`x` as (n, columns) or (n, height, width[, channels]), once it is known to be fit for training."""
    if x.dtype.kind not in "biuf":
        raise InputError(f"{source} holds {x.dtype} values, not real numbers")
    if not 2 <= x.ndim <= 4:
        raise InputError(
            f"{source} has shape {x.shape}; give (rows, columns), or images as (rows, height, width, ...)"
        )
    if 0 in x.shape:
        raise InputError(f"{source} holds no data: its shape is {x.shape}")
    check_limit("rows", x.shape[0])
    check_limit("columns" if x.ndim == 2 else "values in an image", row_width(x))
    for start, block in _blocks(x) if x.dtype.kind == "f" else ():
        if (infinite := np.isinf(block)).any():
            row = start + int(np.argwhere(infinite)[0, 0])
            row = int(np.searchsorted(x.indptr, row, "right")) - 1 if scipy.sparse.issparse(x) else row
            raise InputError(f"{source} has an infinite value in row {row}; replace it with a number or NaN")
    return np.moveaxis(x, 1, 3) if x.ndim == 4 and x.shape[1] <= 4 < x.shape[3] else x


def count_missing(x: Matrix) -> int:
    return sum(int(np.isnan(block).sum()) for _, block in _blocks(x)) if x.dtype.kind == "f" else 0


def _blocks(x: Matrix) -> Iterator[tuple[int, np.ndarray]]:
    values = x.data if scipy.sparse.issparse(x) else x
    return ((span.start, values[span]) for span in spans(len(values), row_width(values)))


def take(x: Matrix, positions: Sequence[int] | np.ndarray, axis: int) -> Matrix:
    """Some rows (axis 0) or columns (axis 1). A memory map gives a view, or else maps a temporary file."""
    positions = np.asarray(positions)
    if (np.diff(positions) == 1).all():
        run = slice(positions[0], positions[-1] + 1)
        return x if len(positions) == x.shape[axis] else x[:, run] if axis else x[run]
    if not isinstance(x, np.memmap):
        return x[:, positions] if axis else x[positions]
    shape = (*x.shape[:axis], len(positions), *x.shape[axis + 1 :])
    with tempfile.TemporaryFile() as file:
        taken = np.memmap(file, x.dtype, "w+", shape=shape)
    for start, block in _blocks(taken):
        rows = slice(start, start + len(block))
        block[:] = x[rows, positions] if axis else x[positions[rows]]
    return taken
