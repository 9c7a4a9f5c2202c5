"""Delimited text: charset-normalizer names the encoding, CleverCSV the dialect; pandas reads the cells."""

import bz2
import csv
import gzip
import io
import lzma
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from relae_jax.data.options import DataOptions
from relae_jax.data.tables import cells
from relae_jax.data.tables.layout import SAMPLE_ROWS, Known, Layout, find_layout, framed
from relae_jax.data.tables.table import Table, counted
from relae_jax.data.tables.vectors import spread_vectors
from relae_jax.errors import InputError, check_limit

ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252"]
DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
WORD_VECTOR = re.compile(r"\S+( -?\d[-+.\de]*){2,} ?\n?")


def open_bytes(path: Path) -> Any:
    return OPENERS.get(path.suffix.lower(), open)(path, "rb")


def read_utf8(path: Path, options: DataOptions) -> tuple[bytes, str]:
    """A text file's content as UTF-8, and the encoding that it had."""
    import charset_normalizer

    with open_bytes(path) as file:
        content = file.read()
    if options.encoding:
        return content.decode(options.encoding).removeprefix("\ufeff").encode(), options.encoding
    match = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()
    if match is None:
        raise InputError(
            f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252; if it is text, give --encoding"
        )
    return (content if match.encoding == "ascii" else str(match).encode()), match.encoding.replace("_", "-")


@dataclass(frozen=True)
class _Text:
    content: bytes
    delimiter: str
    """A space stands for any run of spaces and tabs."""
    quote: str
    """NUL, which text never holds, where quotation marks are characters like any other."""

    def records(self) -> Iterator[list[str]]:
        lines: Iterator[str] = _lines(self.content)
        if self.delimiter == " ":
            lines = (line.replace("\t", " ").strip() for line in lines)
        return csv.reader(lines, delimiter=self.delimiter, quotechar=self.quote, skipinitialspace=True)

    def parse(self, layout: Layout, width: int, **keywords: Any) -> pd.DataFrame:
        """Every row from the first of the data on, blank ones too, so that rows keep their numbers."""
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                io.BytesIO(self.content),
                sep=r"\s+" if self.delimiter == " " else self.delimiter,
                quotechar=self.quote,
                skipinitialspace=True,
                header=None,
                names=range(width),
                skiprows=layout.start,
                skip_blank_lines=False,
                keep_default_na=False,
                **keywords,
            )
        frame.index = pd.RangeIndex(layout.start + 1, layout.start + 1 + len(frame))
        return frame


def read_delimited(path: Path, options: DataOptions, known: Known = None) -> Table:
    content, encoding = read_utf8(path, options)
    promised = None if options.delimiter or options.is_version_1 else _word_vectors(content)
    if promised is None:
        text = _find_dialect(content, options, path.name)
    else:
        text = _Text(content, " ", '"')
        options = replace(options, skip_rows=int(promised > 0), header_rows=0, skip_footer=0, decimal=".")
    while not options.is_version_1 and _has_stray_quotes(text):
        text = replace(text, quote="\0" if text.quote == '"' else '"')
    rows = _first_rows(text, options)
    layout = find_layout(rows, options, path.name, known)
    rows = rows[layout.start :][:100]
    width = max(layout.width, *map(len, rows))
    try:
        frame, decimal = _read_cells(text, layout, width, rows, options, path.name)
    except pd.errors.ParserError as error:
        if ragged := re.search(r"in line (\d+), saw (\d+)", str(error)):
            raise _ragged(path.name, int(ragged[1]), int(ragged[2]), layout.width) from error
        raise InputError(f"{path.name} has a quote that is never closed: {error}".strip()) from error

    # pandas pads a short row with NaN, so rows that end in NaN get a second look.
    blank, ragged_rows = (
        _odd_rows(text, layout) if width > layout.width or frame[width - 1].hasnans else ([], {})
    )
    is_even = not (blank or ragged_rows or width > layout.width)
    frame = frame if is_even else frame.drop(index=blank, errors="ignore").iloc[:, : layout.width]
    table = framed(path.name, frame, layout, rows, options)
    for row, count in ragged_rows.items():
        if row in table.values.index and not layout.width - table.margins[1] <= count <= layout.width:
            raise _ragged(path.name, row, count, layout.width)
    if promised and promised != len(table):
        raise InputError(
            f"{path.name} promises {promised:,} vectors in its first line, but has {len(table):,}"
        )

    def written(labels: list[int]) -> pd.DataFrame:
        return text.parse(
            layout,
            width,
            dtype=dict.fromkeys(labels, object),
            usecols=labels if is_even else None,
            na_values=options.missing,
        )

    split = {" ": "spaces", "\t": "tabs"}.get(text.delimiter, repr(text.delimiter))
    mark = "comma" if decimal == "," else "point"
    note = f"{encoding} text (--encoding) split at {split} (--delimiter), decimal {mark} (--decimal), "
    table = replace(table, notes=(note + table.notes[0],), decimal=decimal, written=written)
    return table if options.is_version_1 else spread_vectors(table)


def _word_vectors(content: bytes) -> int | None:
    """For word2vec's text, the rows that its first line promises; 0 for GloVe's; None for any other text."""
    lines = list(islice(_lines(content), 12))
    sizes = re.fullmatch(r"(\d+) (\d+)\s*", lines[0]) if len(lines) > 1 else None
    rows = [line.split() for line in lines[bool(sizes) :] if WORD_VECTOR.fullmatch(line) and "." in line]
    words = {row[0] for row in rows if not cells.is_number(row[0])}
    if len(rows) < len(lines) - bool(sizes) or len(set(map(len, rows))) != 1:
        return None
    if sizes:
        return int(sizes[1]) if int(sizes[2]) == len(rows[0]) - 1 else None
    return 0 if 2 * len(words) > len(rows) > 2 and any("." in cell for cell in rows[0][1:]) else None


def _has_stray_quotes(text: _Text) -> bool:
    """Whether each cell that opens a quote and leaves it open stands in a whole row, above another."""
    if text.quote.encode() not in text.content:
        return False
    gap, mark = r"[ \t]+" if text.delimiter == " " else re.escape(text.delimiter), re.escape(text.quote)
    opens = re.compile(rf"(^|{gap}) *{mark}([^{mark}]|{mark}{mark})*$")
    odd = [
        pair
        for pair in pairwise(chain(_lines(text.content), [""]))
        if pair[0].count(text.quote) % 2 and opens.search(pair[0])
    ]
    if not odd:
        return False
    plain = (line for line in _lines(text.content) if text.quote not in line)
    widths = Counter(len(re.split(gap, line.strip(" \n"))) for line in islice(plain, SAMPLE_ROWS))
    usual = max(widths, key=widths.__getitem__, default=0)
    return usual > 1 and all(
        len(re.split(gap, line.strip(" \n"))) == usual for pair in odd for line in pair if line.strip()
    )


def _lines(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")


def _find_dialect(content: bytes, options: DataOptions, source: str) -> _Text:
    import clevercsv

    given = options.delimiter and DELIMITER_NAMES.get(options.delimiter.lower(), options.delimiter)
    if given and len(given) != 1:
        raise InputError(f"--delimiter must be one character, tab or space, not {given!r}")
    if b"\0" in content:
        raise InputError(f"{source} holds NUL bytes, so it is not plain text; check its ending or --encoding")
    # The last lines of the sample lie beneath any titles. A few thousand characters of them are enough.
    top = "".join(islice(_lines(content), options.skip_rows, (options.skip_rows or 0) + 400))
    lines = filter(
        str.strip, re.sub(r"\[[^][]*(]|\Z)", "0", top).split("\n")
    )  # a vector in brackets is one cell
    sample: list[str] = []
    for line in reversed([line[:6000].strip(" ") for line in lines][-40:]):
        if sum(map(len, sample)) < 6000:
            sample.insert(0, re.sub(r" *([,;|\t]) *| +", lambda gap: gap[1] or " ", line))
    if not sample:
        raise InputError(f"{source} holds no rows")
    delimiters = [given] if given else _possible_delimiters(sample)
    dialect = clevercsv.Detector().detect("\n".join(sample), delimiters=delimiters)
    if dialect is None and not given:
        raise InputError(f"cannot tell what separates the cells of {source}; give --delimiter")
    delimiter, quote = (dialect.delimiter, dialect.quotechar) if dialect else (None, None)
    return _Text(content, given or delimiter or "\t", quote or '"')


def _possible_delimiters(lines: list[str]) -> list[str]:
    """A space separates only lines with numbers: "head and neck" and "class 1" are single cells."""
    words = [line.split(" ") for line in lines]
    if sum("," in word and cells.is_number(word) for word in words[-1]) > max(1, len(words[-1]) // 2):
        return [" "]  # the commas of "1,5 2,5" are decimal marks
    first = words[0][0]
    is_phrase = len(words) > 1 and not cells.is_number(first) and all(line[:-1] == [first] for line in words)
    has_numbers = any(cells.is_number(word) for line in words for word in line)
    return list(",;\t| " if has_numbers and not is_phrase else ",;\t|")


def _first_rows(text: _Text, options: DataOptions) -> list[list[str]]:
    rows, filled, size = [], -(options.skip_rows or 0) - (options.header_rows or 0), 0
    for row in text.records():
        check_limit("columns", len(row))
        rows.append([cell.strip() for cell in row])
        filled, size = filled + (any(row) or filled < 0), size + len(row)
        if filled >= SAMPLE_ROWS or (filled >= 10 and size > 20_000):
            break
    return rows


def _read_cells(
    text: _Text, layout: Layout, width: int, rows: list[list[str]], options: DataOptions, source: str
) -> tuple[pd.DataFrame, str]:
    """The cells, and their decimal mark."""

    def parse(**keywords: Any) -> pd.DataFrame:
        frame = text.parse(layout, width, na_values=cells.MISSING, **keywords)
        # pandas types a long file piece by piece, and may leave numbers in a column of text.
        kinds = {
            position: pd.api.types.infer_dtype(frame[position]) for position in cells.text_positions(frame)
        }
        if mixed := [position for position, kind in kinds.items() if kind.startswith("mixed")]:
            keywords["dtype"] = dict.fromkeys(mixed, object)
            frame = text.parse(layout, width, na_values=cells.MISSING, **keywords)
        return cells.tidy(frame, options)

    voted, doubtful = cells.vote_on_decimal(cell for row in rows for cell in row[:100])
    decimal = options.decimal or voted
    if decimal is None and doubtful:  # only the whole file can tell what 1,234 means
        # 1.234 is in doubt too where decimal commas are at home, or above a 987 with no decimals at all.
        mixed = (c for c in zip(*rows, strict=False) if any(map(str.isdigit, c)) and set(c) & set(doubtful))
        suspects = ",." if text.delimiter == ";" or (text.delimiter != "," and any(mixed)) else ","
        decimal = cells.find_decimal(parse(dtype=object), source, suspects)
    frame = parse(decimal=decimal or ".")
    if decimal is None:  # the first rows had whole numbers only
        decimal = cells.find_decimal(frame, source)
        fractions = (
            column.round().ne(column) & column.notna() for _, column in frame.select_dtypes(float).items()
        )
        if decimal == "," and any(column.any() for column in fractions):
            decimal = "."
    return frame, decimal or "."


def _odd_rows(text: _Text, layout: Layout) -> tuple[list[int], dict[int, int]]:
    """The numbers of the blank rows, and the count of cells in each row that has too few or too many."""
    blank, ragged = [], {}
    for number, row in islice(enumerate(text.records(), 1), layout.start, None):
        if not any(map(str.strip, row)):
            blank.append(number)
        elif len(row) < layout.width or any(map(str.strip, row[layout.width :])):
            ragged[number] = len(row)
    return blank, ragged


def _ragged(source: str, row: int, count: int, width: int) -> InputError:
    return InputError(
        f"{source}, row {row} has {counted(count, 'cell')} where other rows have {width}; complete it, "
        "quote cells that hold the delimiter, or give --delimiter, --skip-rows or --skip-footer"
    )
