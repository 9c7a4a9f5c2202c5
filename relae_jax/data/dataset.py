"""What every reader returns."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

Matrix = Any  # a NumPy array, a memory map or a SciPy CSR array, rows first
Task = Literal["classification", "regression"]


@dataclass(frozen=True)
class Column:
    """One input column. A categorical one holds positions in `categories`, which are sorted."""

    name: str
    categories: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Rows of inputs and what is known about them. Labels, IDs and groups are never part of `x`.

    >>> Dataset(np.zeros((150, 4))).summary
    '150 rows × 4 inputs'
    """

    x: Matrix
    """(n, columns) for a table, unscaled, NaN where missing; (n, height, width[, channels]) for images."""
    y: np.ndarray | None = None
    """(n,) class labels as the file gives them, or (n,) or (n, targets) numbers."""
    task: Task | None = None
    """What `y` is for; None without labels."""
    columns: tuple[Column, ...] | None = None
    """None for images, and for arrays of numbers with no names."""
    ids: dict[str, np.ndarray] | None = None
    """The ID columns by name, each (n,)."""
    groups: np.ndarray | None = None
    """(n,) rows with one value stay on one side of every split."""
    time: np.ndarray | None = None
    """(n,) numbers; when given, held-out rows come after training rows."""
    test: "Dataset | None" = None
    """The data's own test split, with the same columns."""
    notes: tuple[str, ...] = ()
    """What the reader assumed, a line each."""
    unlabelled: np.ndarray | None = None
    """(n,) bool, where only some rows have a label. In the others `y` holds a placeholder."""

    def __len__(self) -> int:
        return self.x.shape[0]

    @property
    def is_images(self) -> bool:
        return self.x.ndim > 2

    @property
    def labelled(self) -> np.ndarray:
        """(n,) bool: the rows that have a label."""
        return np.full(len(self), self.y is not None) if self.unlabelled is None else ~self.unlabelled

    @property
    def summary(self) -> str:
        """The size, as in "150 rows × 4 inputs"."""
        size = " × ".join(f"{size:,}" for size in self.x.shape[1:])
        return f"{len(self):,} images of {size}" if self.is_images else f"{len(self):,} rows × {size} inputs"

    def take(self, rows: slice | np.ndarray) -> "Dataset":
        parts = {name: getattr(self, name) for name in ("x", "y", "groups", "time", "unlabelled")}
        taken = {name: values[rows] for name, values in parts.items() if values is not None}
        return replace(self, ids=self.ids and {name: ids[rows] for name, ids in self.ids.items()}, **taken)

    def __repr__(self) -> str:
        return f"Dataset({self.summary}, task={self.task}, {len(self.test or ())} test rows)"
