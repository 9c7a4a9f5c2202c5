"""Cells as a reader found them, and the ways to point at a column."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from relae_jax.errors import InputError, unknown


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    """What messages call it."""
    frame: pd.DataFrame
    """Columns are labelled by position, and rows by their number in the file. Missing cells are NaN."""
    names: tuple[str, ...] | None = None
    """None without a header; a column that the header leaves blank has the name ""."""
    notes: tuple[str, ...] = ()
    decimal: str = "."
    typed: bool = False
    """Whether text is a category even where it spells a number."""
    label: tuple[int, ...] = ()
    """The columns that the format itself marks as the label."""
    margins: tuple[int, int] = (0, 0)
    """How many empty columns stand at the left and at the right, as after a delimiter that ends each line."""
    written: Callable[[list[int]], pd.DataFrame] | None = None
    """Gives columns as the file spells them, where `frame` has turned 007 into 7."""
    others: Mapping[str, Callable[[], "Table"]] = field(default_factory=dict)
    """The file's other sheets."""

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def width(self) -> int:
        return self.frame.shape[1]

    def name(self, position: int) -> str:
        return (self.names and self.names[position]) or f"column {position}"

    def argument(self, position: int) -> str:
        """The column as one would type it after a flag."""
        name = (self.names and self.names[position]) or str(position)
        return name if re.fullmatch(r"[\w.-]+", name) else repr(name)

    def place(self, row: int, position: int) -> str:
        column = f"column {self.names[position]!r}" if self.names else f"column {position}"
        return f"{self.source}, row {self.frame.index[row]}, {column}"

    def find(self, spec: str) -> list[int]:
        return find_columns(spec, self.names, self.width, self.source)

    def trimmed(self) -> "Table":
        """Without the empty margins."""
        left, right = self.margins
        if not left and not right:
            return self
        kept, written = slice(left, self.width - right), self.written

        def shifted(positions: list[int]) -> pd.DataFrame:
            assert written is not None
            return written([position + left for position in positions]).set_axis(positions, axis=1)

        return dataclasses.replace(
            self,
            frame=self.frame.iloc[:, kept].set_axis(range(self.width - left - right), axis=1),
            names=self.names and self.names[kept],
            margins=(0, 0),
            written=written and shifted,
        )


def positional_name(position: int, width: int) -> str:
    """An input's name where there is no header. It records the layout, for matching later files."""
    return f"column {position} of 0:{width}"


POSITIONAL_NAME = re.compile(r"column (\d+) of 0:(\d+)")


def match_names(wanted: Iterable[str], names: Sequence[str]) -> list[int | None]:
    """Each wanted name's position: the same spelling, or else the same but for letter case and padding."""
    exact = {name: position for position, name in enumerate(names)}
    loose = {name.strip().casefold(): position for position, name in enumerate(names)}
    return [exact.get(name, loose.get(name.strip().casefold())) for name in wanted]


def find_columns(spec: str, names: Sequence[str] | None, width: int, source: str) -> list[int]:
    """The positions that a name, a position, a range such as `-2:` or a list such as `a,b` stands for."""
    if names and (position := match_names([spec], names)[0]) is not None:
        return [position]
    if re.fullmatch(r"(-?\d+)?:(-?\d+)?|-?\d+", spec):
        bounds = [int(bound) if bound else None for bound in spec.split(":")]
        if len(bounds) == 1:
            positions = [int(spec) % width] if -width <= int(spec) < width else []
        else:
            inside = all(abs(bound or 0) <= width for bound in bounds)
            positions = list(range(width)[slice(*bounds)]) if inside else []
        if not positions:
            raise InputError(f"{source} has no column {spec}: its {width} columns are 0 to {width - 1}")
        return positions
    if "," in spec:
        return [found for part in spec.split(",") for found in find_columns(part, names, width, source)]
    if not names:
        raise InputError(f"{source} has no column names, so none is {spec!r}; give a position, such as -1")
    raise InputError(f"{source}: {unknown('column', spec, names)}")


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


def listed(items: Iterable[object], most: int = 6) -> str:
    """The first few items, on one line."""
    words = [" ".join(str(item).split()) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
