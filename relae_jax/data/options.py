"""How to read the data. Each field is a keyword of `load_data` and a flag of the command line."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from relae_jax.errors import InputError


@dataclass(frozen=True)
class DataOptions:
    """A column is given by name, by position from 0 (`-1` is the last) or as a range such as `256:266`."""

    label: str | None = None
    """The label: a column, a range of one-hot columns or numeric targets, a sheet, or `none`."""
    labels: str | None = None
    """A second file that holds the labels: beside the rows' IDs, or one for each row, in order."""
    task: Literal["classification", "regression"] | None = None
    """What the labels are for. By default text and a few whole numbers are classes."""
    test: str | None = None
    """A file of held-out rows, with the training file's columns."""
    test_labels: str | None = None
    """The labels of the test file, if it does not hold them."""
    group: str | None = None
    """A column whose equal values stay on one side of every split. By default an ID that repeats."""
    time: str | None = None
    """A column of numbers or dates; held-out rows then come after training rows."""
    ids: tuple[str, ...] | None = None
    """The columns that identify rows and are not inputs. Found by default; `--ids` alone means none."""
    drop: tuple[str, ...] = ()
    """Columns to leave out."""
    categorical: tuple[str, ...] = ()
    """Columns to read as categories, as they are written, even where they hold numbers."""
    missing: tuple[str, ...] = ()
    """Cells that mean a missing value, besides empty ones, `?`, `NA`, `NaN`, `null` and the like."""
    header_rows: int | None = None
    """How many rows of column names a table has; 0 for none. Found by default."""
    skip_rows: int | None = None
    """How many rows of titles stand above the table. Found by default."""
    skip_footer: int | None = None
    """How many rows of totals or notes stand beneath the table. Found by default."""
    delimiter: str | None = None
    """What separates a text file's cells: one character, `tab` or `space`. Found by default."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark; the other one may separate thousands. Found by default."""
    encoding: str | None = None
    """A text file's encoding, such as `cp1252`. Found by default."""
    date_format: str | None = None
    """How dates are written where they are not ISO 8601, such as `%d/%m/%Y`."""
    sheet: str | None = None
    """The workbook's sheet that holds the inputs, by name or position. By default the first."""
    key: str | None = None
    """The array of a .npz, .mat or HDF5 file, or the layer of a .h5ad file, that holds the inputs."""
    transpose: bool = False
    """The file has a column for each sample, and a row for each input."""
    image_size: int | None = None
    """Resize the images of a folder to this height and width."""

    @property
    def unlabelled(self) -> bool:
        return (self.label or "").casefold() == "none"

    @property
    def is_version_1(self) -> bool:
        return isinstance(self, Version1Options)

    def anchored(self) -> "DataOptions":
        """The same options with absolute file paths, so that they hold from any working directory."""
        paths = {name: getattr(self, name) for name in ("labels", "test", "test_labels")}
        absolute = {name: str(Path(path).expanduser().resolve()) for name, path in paths.items() if path}
        return dataclasses.replace(self, **absolute)  # type: ignore[arg-type]

    def __post_init__(self) -> None:
        # Python callers give positions as ints and files as paths, and JSON turns tuples into lists.
        for name in ("label", "labels", "test", "test_labels", "group", "time", "sheet"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, str(value))
        for name in ("ids", "drop", "categorical", "missing"):
            if (value := getattr(self, name)) is not None:
                values = [value] if isinstance(value, str | int | float) else value
                object.__setattr__(self, name, tuple(map(str, values)))
        for name, least in (("header_rows", 0), ("skip_rows", 0), ("skip_footer", 0), ("image_size", 1)):
            if (value := getattr(self, name)) is not None and value < least:
                raise InputError(f"--{name.replace('_', '-')} must be at least {least}, not {value}")
        for name, choices in (("task", ("classification", "regression")), ("decimal", (".", ","))):
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"--{name} must be {' or '.join(choices)}, not {value!r}")


@dataclass(frozen=True)
class Version1Options(DataOptions):
    """Read a file as it was read for a study of format version 1, whose inputs were these `Column`s."""

    columns: Any = None
