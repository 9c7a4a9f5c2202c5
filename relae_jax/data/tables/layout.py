"""Where a table lies among a file's rows: titles, header rows, footers and empty margins."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import pandas as pd

from relae_jax.data.options import DataOptions
from relae_jax.data.tables import cells
from relae_jax.data.tables.table import Table, counted, distinct_names
from relae_jax.errors import InputError

Row = Sequence[str]
# For a trained model's new file, the names in its training file's header; None for any other file.
Known = Collection[str] | None
SAMPLE_ROWS = 1000
TOTAL = re.compile(r"(grand |sub)?totals?:?|sum", re.IGNORECASE)
YEARS = range(1800, 2200)


@dataclass(frozen=True)
class Layout:
    start: int
    """How many rows stand above the data."""
    width: int
    names: tuple[str, ...] | None
    note: str


def find_layout(rows: Sequence[Row], options: DataOptions, source: str, known: Known = None) -> Layout:
    """Judge from a file's first rows, with stripped cells."""
    filled = [number for number, row in enumerate(rows) if any(row) and number >= (options.skip_rows or 0)]
    if not filled:
        raise InputError(f"{source} holds no rows")
    sample = _Sample([rows[number] for number in filled], options, known)
    first, end = sample.find_header()
    if end >= len(filled):
        raise InputError(f"{source} has a header but no rows; if that row is data, give --header-rows 0")
    header = [sample.align(row, end) for row in sample.rows[first:end]]
    for number, row in zip(filled[first:end], header, strict=True):
        if number == filled[end - 1] and (len(row) < sample.width or any(row[sample.width :])):
            raise InputError(
                f"{source}: the header in row {number + 1} has {counted(len(row), 'cell')} but the rows have "
                f"{sample.width}; quote cells that hold the delimiter, or give --delimiter or --skip-rows"
            )
    titles = filled[first] if first else options.skip_rows
    note = f"{counted(len(header), 'header row') if header else 'no header'} (--header-rows)"
    if titles:
        note += f", {counted(titles, 'row')} above the table skipped (--skip-rows)"
    return Layout(filled[end], sample.width, _names(header, sample.width) if header else None, note)


def framed(
    source: str, frame: pd.DataFrame, layout: Layout, rows: Sequence[Row], options: DataOptions
) -> Table:
    """The cells beneath the header as a table, without its footer. `rows` are the first of them, as text."""
    count, note = options.skip_footer or 0, layout.note
    while (
        options.skip_footer is None
        and count < min(len(frame) - 1, 20)
        and _ends_in_footer(frame.iloc[: len(frame) - count])
    ):
        count += 1
    if count:
        frame, note = (
            frame.iloc[:-count],
            f"{note}, {counted(count, 'row')} beneath the table skipped (--skip-footer)",
        )
    if frame.empty:
        raise InputError(f"{source} holds no rows")
    if blank := frame.index[-1] - frame.index[0] + 1 - len(frame):
        note += f", {counted(blank, 'blank row')} skipped"

    def is_used(p: int) -> bool:
        return bool(
            (layout.names and layout.names[p])
            or any(row[p] for row in rows if p < len(row))
            or frame[p].notna().any()
        )

    columns = range(frame.shape[1])
    left, right = (
        next((n for n, p in enumerate(side) if is_used(p)), 0) for side in (columns, columns[::-1])
    )
    return Table(source, frame, layout.names, notes=(note,), margins=(left, right))


def _ends_in_footer(frame: pd.DataFrame) -> bool:
    """Whether the last row holds totals, means or a remark."""
    last = frame.iloc[-1].dropna()
    if last.empty or not isinstance(cell := last.iloc[0], str) or cells.is_number(cell):
        return False
    if ((column := frame[last.index[0]]) == cell).sum() > 1:
        return False
    if cell.casefold() in ("mean", "average"):  # or else a category, so the numbers must bear it out
        numbers = frame.select_dtypes("number")
        close = np.isclose(numbers.iloc[:-1].mean(), numbers.iloc[-1], rtol=0.01)
        return len(frame) > 2 and 2 * close.sum() > len(close)
    if len(last) == 1 and frame.shape[1] > 2:  # a remark has more words than the names above it
        return len(cell.split()) > max(
            len(str(other).split()) for other in column.iloc[: min(50, len(column) // 2)]
        )
    is_remark = last.is_unique and not any(cells.is_number(str(other)) for other in last)
    has_numbers = sum(cells.is_number(str(other)) for other in frame.iloc[-2]) > 1
    return bool(TOTAL.fullmatch(cell)) or (is_remark and has_numbers and len(last) == frame.shape[1])


class _Sample:
    """A file's first rows that are not blank. The later half shows what each column holds."""

    def __init__(self, rows: list[Row], options: DataOptions, known: Known) -> None:
        self.rows, self.options = rows, options
        self.is_new = known is not None
        self.known = {name.casefold() for name in known or ()}
        self.absent = {*cells.MISSING, *cells.MISSING_NUMBER, *options.missing}
        later = rows[len(rows) // 2 :][-50:]
        self.body = [row for row in later if sum(map(bool, row)) > 1] or later
        lengths = Counter(map(len, self.body))
        self.width = max(lengths, key=lambda length: (lengths[length], length))
        self.used = [p for p in range(self.width) if any(p < len(row) and row[p] for row in self.body)]
        judged = self.used if len(self.used) <= 60 else self.used[:40] + self.used[-20:]
        self.numeric = [position for position in judged if self.holds_numbers(position)]

    def holds_numbers(self, position: int) -> bool:
        numbers, words = zip(*(self.count(row, [position]) for row in self.body), strict=True)
        return sum(numbers) >= max(sum(words), 1)

    def count(self, row: Row, positions: Sequence[int]) -> tuple[int, int]:
        """How many numbers and how many words the row has at those positions."""
        present = [row[p] for p in positions if p < len(row) and row[p] not in self.absent]
        numbers = sum(map(cells.is_number, present))
        return numbers, len(present) - numbers

    def find_header(self) -> tuple[int, int]:
        """The header is rows[first:end]; titles come before it and data after it."""
        given, fixed_top = self.options.header_rows, self.options.skip_rows is not None
        if given is None and not fixed_top and (found := self.find_known_header()):
            return found
        top = 0
        while not fixed_top and top < len(self.rows) - 1 and self.is_title(self.rows[top]):
            top += 1
        if given is not None and (fixed_top or given == 0):
            return top, top + given
        end = self.header_end(top)
        if given is not None:
            first = max(end - given, 0) if end > top else top
            return first, first + given
        if fixed_top or end == top:
            return top, end
        first = end - 1
        while first and end - first < 3 and self.is_upper_header(self.rows[first - 1]):
            first -= 1
        return first, end

    def find_known_header(self) -> tuple[int, int] | None:
        """The first rows that together give a trained model's names."""
        for count in (1, 2, 3) if self.known else ():
            for first in range(min(30, len(self.rows) - count)):
                names = _names(
                    [self.align(row, first + count) for row in self.rows[first : first + count]], self.width
                )
                if self.known <= {name.casefold() for name in names}:
                    return first, max(first + count, self.header_end(first))
        return None

    def is_title(self, row: Row) -> bool:
        """A line of words that does not span the table."""
        filled = [cell for cell in row if cell]
        if filled[0].startswith("#") and not self.is_commented_header(row):
            return len(row) != self.width or len(filled) < len(self.used)
        is_category = any(filled[0] in other for other in self.body if other is not row)
        if is_category or filled[0] in self.absent or cells.is_number(filled[0]):
            return False
        if filled[0].endswith((":", "=")) and len(filled) <= 2:
            return True
        if len(filled) == 1 and len(self.used) > 1:
            return len(row) != self.width or len(self.used) > 2 or row[self.used[0]] == filled[0]
        return 2 * len(filled) < len(self.used) and not self.count(row, self.numeric)[0]

    def is_commented_header(self, row: Row) -> bool:
        return row[0] == "#" and len(row) == self.width + 1

    def header_end(self, top: int) -> int:
        """Just past the last row of names above the data; `top` where there is none."""
        end = top
        for number, row in enumerate(self.rows[top:], top):
            numbers, words = self.count(row, self.numeric)
            if end > top:
                if self.continues_header(number, numbers, words, end - top):
                    end = number + 1
                elif len(row) >= self.width and 2 * sum(map(bool, row)) > len(self.used):
                    break
            elif words > numbers or self.is_axis(number):
                end = number + 1
            elif not numbers and number == top and len(row) >= self.width - 1:
                is_known = bool(self.known.intersection(cell.casefold() for cell in row))
                return top + (is_known if self.is_new else self.is_unlike_its_columns(top))
            elif 2 * numbers > len(self.numeric) and len(row) >= self.width:
                break
        return end

    def continues_header(self, number: int, numbers: int, words: int, above: int) -> bool:
        """More names, units with dashes for none, or pandas' second level and its line for the index's name."""
        row = self.rows[number]
        if numbers or self.options.transpose:
            return not row[0] and not self.rows[number - 1][0] and self.is_axis(number)
        below = (other for other in self.rows[number + 1 : number + 50] if self.count(other, self.numeric)[0])
        if any(
            row[p : p + 1] == other[p : p + 1] and row[p] not in self.absent
            for other in below
            for p in self.numeric
            if p < len(row)
        ):
            return False  # its words come again among numbers, so it is data
        is_ruled, names_index = set("".join(row)) <= set("-–—="), above > 1 and not any(row[1:])
        return (
            is_ruled or names_index or words > 1 or (words == 1 and len(self.rows[number - 1]) != self.width)
        )

    def is_upper_header(self, row: Row) -> bool:
        filled = [cell for cell in row if cell]
        spans = len(row) == self.width and len(filled) > 1
        return spans and not re.match("#|.*:$", filled[0]) and not any(map(cells.is_number, filled))

    def is_axis(self, number: int) -> bool:
        """Numbers as names: pandas' 0, 1, 2, years, or wavelengths. The rows beneath are not like that."""
        row = self.rows[number]
        values, below = _numbers(row), [_numbers(other) for other in self.rows[number + 1 : number + 20]]
        if not below or len(set(values)) < max(len(values), 2) or not _is_sorted(values):
            return False
        if len(values) >= 8 and not (self.is_new and not self.known):
            return not any(_is_sorted(other[1 - len(values) :]) for other in below[:3])
        counts = all(b - a == 1 for a, b in pairwise(values))
        if not counts or not all(cell.isdigit() for cell in row if cells.is_number(cell)):
            return False
        if not row[0] or self.count(row, self.numeric)[1]:
            return values[0] in (0, 1) or values[0] in YEARS
        if values[0] in YEARS:
            return not any(value in YEARS for value in below[0])
        seen = {value for other in below for value in other}
        if values[0] == 1:
            return len(values) > 2 and 2 * sum(value.is_integer() for value in seen) < len(seen)
        # Among whole numbers, 0, 1, 2 is a header unless chance could well have given such a row.
        is_unlikely = len(values) > 2 and len(seen) ** len(values) > 100
        is_range = below[0] == [value + len(values) for value in values]
        return values[0] == 0 and not is_range and (is_unlikely or not all(map(float.is_integer, seen)))

    def is_unlike_its_columns(self, number: int) -> bool:
        """Among words alone, a header is a row whose cells do not come again beneath it."""
        named = [(p, cell) for p, cell in enumerate(self.rows[number][:60]) if cell]
        below = self.rows[number + 1 :]
        repeats = any(p < len(other) and other[p] == cell for p, cell in named for other in below)
        return not repeats and not any(cell in self.absent for _, cell in named)

    def align(self, header: Row, end: int) -> list[str]:
        """The names above their columns. NumPy starts them with #, and R gives its row names none."""
        if self.is_commented_header(header):
            return list(header[1:])
        row = [re.sub(r"^# +", "", header[0]), *header[1:]]
        if len(row) == self.width - 1:
            if self.width - 1 not in self.used:
                return [*row, ""]
            row_names = [other[0] for other in self.rows[end:]]
            is_count = all(name.isdigit() for name in row_names)
            if len(set(row_names)) == len(row_names) and (is_count or 0 not in self.numeric):
                return ["", *row]
        return row


def _numbers(row: Row) -> list[float]:
    parsed = (cells.parse_number(cell.replace(",", "."), ".") for cell in row[:200])
    return [value for value in parsed if value is not None]


def _is_sorted(values: list[float]) -> bool:
    """Rising or falling, and not constant."""
    return len(set(values)) > len(values) // 2 and sorted(values) in (values, values[::-1])


def _names(header: list[list[str]], width: int) -> tuple[str, ...]:
    """The row with the most names gives them; the other rows fill its blanks and tell its repeats apart."""
    rows = [[cells.plain(" ".join(cell.split())) for cell in [*row, *[""] * width][:width]] for row in header]
    best = max(rows, key=lambda row: (len(set(row) - {""}), sum(map(bool, row))))
    repeats = Counter(best)
    # A merged cell above spans the blanks to its right.
    spread = [list(accumulate(row, lambda left, cell: cell or left)) for row in rows[:-1]] + rows[-1:]

    def name(position: int) -> str:
        if best[position] and repeats[best[position]] == 1:
            return best[position]
        return " ".join(filter(None, (row[position] for row in (spread if best[position] else rows))))

    return distinct_names(map(name, range(width)))
