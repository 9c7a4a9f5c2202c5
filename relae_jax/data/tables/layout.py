"""Where a table lies among a file's rows: titles, header rows, footers and empty margins."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import accumulate, product

import numpy as np
import pandas as pd

from relae_jax.data.options import DataOptions
from relae_jax.data.tables import cells
from relae_jax.data.tables.table import Table, counted, distinct_names, match_names
from relae_jax.errors import InputError

Row = Sequence[str]
# For a trained model's new file, the names in its training file's header; None for any other file.
Known = Collection[str] | None
SAMPLE_ROWS, SAMPLE_CELLS = 1000, 20_000
YEARS = range(1800, 2200)


class Layout:
    """Judged from a file's first rows, with stripped cells. Their later half shows what each column holds."""

    def __init__(self, source: str, rows: Sequence[Row], options: DataOptions, known: Known) -> None:
        filled = [n for n, row in enumerate(rows) if any(row) and n >= (options.skip_rows or 0)]
        if not filled:
            raise InputError(f"{source} holds no rows")
        self.source, self.options, self.known, self.rows = source, options, known, [rows[n] for n in filled]
        self.absent = {*cells.MISSING, *cells.MISSING_NUMBER, *options.missing}
        later = self.rows[len(filled) // 2 :][-30:]
        self.body = [row for row in later if sum(map(bool, row)) > 1] or later
        lengths = Counter(map(len, self.body))
        self.width = width = max(lengths, key=lambda length: (lengths[length], length))
        self.used = [p for p in range(width) if any(p < len(row) and row[p] for row in self.body)]
        counts = {p: self.count(self.body, [p]) for p in self.used[:20] + self.used[-10:]}
        self.numeric = [p for p, (numbers, words) in counts.items() if numbers >= max(words, 1)]

        first, end = self.find_header()
        if end >= len(filled):
            raise InputError(f"{source} has a header but no rows; if that row is data, give --header-rows 0")
        header = [self.align(row, end) for row in self.rows[first:end]]
        if header and (len(header[-1]) < width or any(header[-1][width:])):
            sizes = f"has {counted(len(header[-1]), 'cell')} but the rows have {width}"
            fix = "quote cells that hold the delimiter, or give --delimiter or --skip-rows"
            raise InputError(f"{source}: the header in row {filled[end - 1] + 1} {sizes}; {fix}")
        self.start, self.first_rows = filled[end], self.rows[end : end + 100]
        self.names = _names(header, width) if header else None
        self.note = f"{counted(len(header), 'header row') if header else 'no header'} (--header-rows)"
        if titles := filled[first] if first else options.skip_rows:
            self.note += f", {counted(titles, 'row')} above the table skipped (--skip-rows)"

    def table(self, frame: pd.DataFrame) -> Table:
        """The cells from row `start` on, without their footer."""
        given, note = self.options.skip_footer, self.note
        count = given or 0
        while given is None and count < min(len(frame) - 1, 20) and _ends_in_footer(frame[: -count or None]):
            count += 1
        if (frame := frame[: -count or None]).empty:
            raise InputError(f"{self.source} holds no rows")
        if count:
            note += f", {counted(count, 'row')} beneath the table skipped (--skip-footer)"
        if blank := frame.index[-1] - frame.index[0] + 1 - len(frame):
            note += f", {counted(blank, 'blank row')} skipped"
        rows, columns = [self.names or (), *self.first_rows], range(self.width)
        used = [p for p in columns if any(p < len(row) and row[p] for row in rows) or frame[p].count()]
        return Table(self.source, frame, self.names, notes=(note,), filled=range(used[0], used[-1] + 1))

    def count(self, rows: Sequence[Row], positions: Sequence[int]) -> tuple[int, int]:
        """How many numbers and how many words the rows have at those positions."""
        present = [row[p] for row in rows for p in positions if p < len(row) and row[p] not in self.absent]
        numbers = sum(map(cells.is_number, present))
        return numbers, len(present) - numbers

    def find_header(self) -> tuple[int, int]:
        """The header is rows[first:end]; titles come before it and data after it."""
        given, top, is_fixed = self.options.header_rows, 0, self.options.skip_rows is not None
        for count, first in product((1, 2, 3), range(30)) if self.known and given is None else ():
            header = [self.align(row, first + count) for row in self.rows[first : first + count]]
            if header and None not in match_names(self.known or (), _names(header, self.width)):
                return first, max(first + count, self.header_end(first))
        while not is_fixed and top < len(self.rows) - 1 and self.is_title(self.rows[top]):
            top += 1
        end = top if given == 0 or (given and is_fixed) else self.header_end(top)
        if given is not None:
            first = max(end - given, 0) if end > top else top
            return first, first + given
        first = top if is_fixed or end == top else end - 1
        while first and 0 < end - first < 3 and self.is_upper_header(self.rows[first - 1]):
            first -= 1
        return first, end

    def is_title(self, row: Row) -> bool:
        """A comment, a `key: value` pair, or a line of words that does not span the table."""
        first, *rest = filter(None, row)
        if first.startswith("#"):
            return len(self.align(row, 0)) != self.width or len(rest) < len(self.used) - 1
        is_category = any(first in other for other in self.body if other is not row)
        if is_category or first in self.absent or cells.is_number(first):
            return False
        if not rest and len(self.used) > 1:
            return len(row) != self.width or len(self.used) > 2 or row[self.used[0]] == first
        is_sparse = 2 * (1 + len(rest)) < len(self.used) and not self.count([row], self.numeric)[0]
        return is_sparse or (first.endswith(":") and len(rest) == 1)

    def header_end(self, top: int) -> int:
        """Just past the last row of names above the data; `top` where there is none."""
        end = top
        for number, row in enumerate(self.rows[top:], top):
            numbers, words = self.count([row], self.numeric)
            if self.continues_header(number, top) if end > top else words > numbers or self.is_axis(number):
                end = number + 1
            elif not numbers and number == top and len(row) >= self.width - 1:
                # Among words alone, a header is a row whose cells do not come again beneath it.
                below = {item for other in self.rows[top + 1 :] for item in enumerate(other[:60]) if item[1]}
                is_data = below & set(enumerate(row)) or self.absent.intersection(filter(None, row))
                return top + (bool(set(row) & set(self.known)) if self.known is not None else not is_data)
            elif len(row) >= self.width and (end > top or 2 * numbers > len(self.numeric)):
                break
        return end

    def continues_header(self, number: int, top: int) -> bool:
        """More names, units with dashes for none, or pandas' second level and its line for the index."""
        row, (numbers, words) = self.rows[number], self.count([self.rows[number]], self.numeric)
        if numbers or self.options.transpose:
            return (numbers >= 8 or not (row[0] or self.rows[number - 1][0])) and self.is_axis(number)
        marks = {other[p] for other in self.body if other is not row for p in self.numeric if p < len(other)}
        if (marks - self.absent) & set(row):
            return False  # its words come again among the numbers, so it is data
        is_ruled, names_index = set("".join(row)) <= set("-–—="), number > top + 1 and not any(row[1:])
        return is_ruled or names_index or words >= (2 if len(self.rows[number - 1]) == self.width else 1)

    def is_upper_header(self, row: Row) -> bool:
        filled = [cell for cell in row if cell]
        spans = len(row) == self.width and len(filled) > 1
        return spans and not re.match("#|.*:$", filled[0]) and not any(map(cells.is_number, filled))

    def is_axis(self, number: int) -> bool:
        """Numbers as names: pandas' 0, 1, 2, years, or wavelengths. The rows beneath are not like that."""
        row = self.rows[number]
        values = _numbers(row)
        if number + 1 == len(self.rows) or len(set(values)) < max(len(values), 2) or not _is_sorted(values):
            return False
        below = [_numbers(other) for other in self.rows[number + 1 : number + 20]]
        if len(values) >= 8 and self.known != []:
            return not any(_is_sorted(other[1 - len(values) :]) for other in below[:3])
        start, seen = int(values[0]), {value for other in below for value in other}
        if list(filter(cells.is_number, row[:200])) != [str(start + n) for n in range(len(values))]:
            return False
        if not row[0] or self.count([row], self.numeric)[1] or not all(map(float.is_integer, seen)):
            return start in (0, 1) or (start in YEARS and not set(below[0]) & set(YEARS))
        # Among whole numbers, 0, 1, 2 is a header unless chance could well have given such a row.
        is_unlikely = len(values) > 2 and len(seen) ** len(values) > 100 and below[0][:1] != [len(values)]
        return is_unlikely if start == 0 else start in YEARS and not seen.intersection(YEARS)

    def align(self, header: Row, end: int) -> list[str]:
        """The names above their columns. NumPy starts them with #, and R gives its row names none."""
        if header[0] == "#" and len(header) == self.width + 1:
            return list(header[1:])
        row = [re.sub(r"^# +", "", header[0]), *header[1:]]
        if len(row) != self.width - 1 or not end:
            return row
        names = [other[0] for other in self.rows[end:]]
        has_names = len(set(names)) == len(names) and (all(map(str.isdigit, names)) or 0 not in self.numeric)
        return [*row, ""] if self.width - 1 not in self.used else ["", *row] if has_names else row


def _ends_in_footer(frame: pd.DataFrame) -> bool:
    """Whether the last row holds totals, means or a remark."""
    last = frame.iloc[-1].dropna()
    if last.empty or not isinstance(cell := last.iloc[0], str) or cells.is_number(cell):
        return False
    if ((column := frame[last.index[0]]) == cell).sum() > 1:
        return False
    if cell.casefold() in ("mean", "average"):  # or else a category, so the numbers must bear it out
        numbers = frame.select_dtypes("number")
        return len(frame) > 2 and np.isclose(numbers[:-1].mean(), numbers.iloc[-1], rtol=0.01).mean() > 0.5
    if len(last) == 1 and frame.shape[1] > 2:  # a remark has more words than the names above it
        return len(cell.split()) > max(len(str(name).split()) for name in column[: len(column) // 2][:50])
    if len(last) == frame.shape[1] and last.is_unique and not any(cells.is_number(str(c)) for c in last):
        return sum(cells.is_number(str(above)) for above in frame.iloc[-2]) > 1
    return bool(re.fullmatch(r"(grand |sub)?totals?:?|sum", cell, re.I))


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
    spread = [[*accumulate(row, lambda a, b: b or a, initial="")][1:] for row in rows[:-1]] + rows[-1:]
    full = (" ".join(filter(None, (row[p] for row in (spread if best[p] else rows)))) for p in range(width))
    return distinct_names(a if a and repeats[a] == 1 else b for a, b in zip(best, full, strict=True))
