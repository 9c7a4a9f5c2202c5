"""What a reader found in a source, and the ways to point at its columns."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from relae_jax.errors import InputError, unknown

POSITIONAL_NAME = re.compile(r"column (\d+) of 0:(\d+)")
"""An input's name where there is no header. It records the layout, for matching later files."""


@dataclass(frozen=True, eq=False)
class Content:
    """Rows and columns that have no roles yet: a `Table` of cells, or `Arrays` of numbers."""

    source: str
    """What messages call it."""
    values: Any
    names: tuple[str, ...] | None = None
    """None without a header; a column that the header leaves blank has the name ""."""
    _: KW_ONLY
    notes: tuple[str, ...] = ()
    others: Mapping[str, Callable[[], "Table"]] = field(default_factory=dict)
    """The file's other sheets, arrays or annotations, by name."""
    ids: dict[str, Any] = field(default_factory=dict)
    """The rows' names, where the format keeps them apart from the columns."""

    def __len__(self) -> int:
        return self.values.shape[0]

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def name(self, position: int) -> str:
        return (self.names and self.names[position]) or f"column {position}"

    def input_name(self, position: int) -> str:
        return self.name(position) if self.names else f"column {position} of 0:{self.width}"

    def argument(self, position: int) -> str:
        """The column as one would type it after a flag."""
        name = (self.names and self.names[position]) or str(position)
        return name if re.fullmatch(r"[\w.-]+", name) else repr(name)

    def find(self, *specs: str) -> list[int]:
        """The positions that names, positions, ranges such as `-2:` or lists such as `a,b` stand for."""
        return [position for spec in specs for position in self._find(spec)]

    def _find(self, spec: str) -> list[int]:
        names, width, source = self.names, self.width, self.source
        if self.values.ndim != 2:
            raise InputError(f"{source} holds images, which have no column {spec!r}; see --labels")
        if names and (position := match_names([spec], names)[0]) is not None:
            return [position]
        if re.fullmatch(r"(-?\d+)?:(-?\d+)?|-?\d+", spec):
            bounds = [int(bound) if bound else None for bound in spec.split(":")]
            span = slice(*bounds) if ":" in spec else slice(int(spec), int(spec) + 1 or None)
            if any(abs(bound or 0) > width for bound in bounds) or not range(width)[span]:
                raise InputError(f"{source} has no column {spec}: its {width} columns are 0 to {width - 1}")
            return list(range(width)[span])
        if "," in spec:
            return self.find(*spec.split(","))
        if not names and not self.others:
            raise InputError(f"{source} has no column names, so give a position such as -1, not {spec!r}")
        raise InputError(f"{source}: {unknown('column', spec, [*self.others, *(names or ())])}")


@dataclass(frozen=True, eq=False, kw_only=True)
class Table(Content):
    """`values` is a DataFrame with NaN in missing cells, labelled by the file's row and column numbers."""

    decimal: str = "."
    typed: bool = False
    """Whether text is a category even where it spells a number."""
    label: tuple[int, ...] = ()
    """The columns that the format itself marks as the label."""
    filled: range = range(0)
    """The columns between any empty margins, such as a delimiter at the end of each line leaves."""
    written: Callable[[list[int]], pd.DataFrame] | None = None
    """Gives the columns with these labels as the file spells them, where `values` has 7 for 007."""

    def __getitem__(self, position: int) -> pd.Series:
        return self.values[self.values.columns[position]]

    @cached_property
    def kinds(self) -> list[str]:
        """Each column's NumPy kind: one of "biuf" for numbers, and "O" for text and categories."""
        return [dtype.kind for dtype in self.values.dtypes]

    def select(self, positions: Sequence[int]) -> "Table":
        names = self.names and tuple(self.names[position] for position in positions)
        return replace(self, values=self.values.iloc[:, positions], names=names, label=(), filled=range(0))

    def trimmed(self) -> "Table":
        return self.select(self.filled) if 0 < len(self.filled) < self.width else self

    def place(self, row: int, position: int) -> str:
        column = repr(self.names[position]) if self.names else self.values.columns[position]
        return f"{self.source}, row {self.values.index[row]}, column {column}"


def match_names(wanted: Iterable[str], names: Sequence[str]) -> list[int | None]:
    """Each wanted name's position: the same spelling, or else the same but for letter case and padding."""
    exact = {name: position for position, name in enumerate(names)}
    loose = {name.strip().casefold(): position for position, name in enumerate(names)}
    return [exact.get(name, loose.get(name.strip().casefold())) for name in wanted]


def find_name(wanted: str, names: Iterable[str], kind: str) -> str:
    if (position := match_names([wanted], names := list(names))[0]) is None:
        raise unknown(kind, wanted, names)
    return names[position]


def distinct_names(names: Iterable[str]) -> tuple[str, ...]:
    """Number the repeats, as pandas does: a, a.1, a.2."""
    repeats: dict[str, int] = {}
    result = []
    for name in names:
        while name and name in repeats:
            repeats[name] += 1
            name = f"{name}.{repeats[name]}"
        repeats[name] = 0
        result.append(name)
    return tuple(result)


def without(positions: Iterable[int], *removed: Iterable[int]) -> list[int]:
    gone = set().union(*removed)
    return [position for position in positions if position not in gone]


def listed(items: Iterable[object], most: int = 6) -> str:
    """The first few items, on one line."""
    words = [" ".join(str(item).split()) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
