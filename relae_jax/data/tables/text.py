"""Delimited text: charset-normalizer names the encoding, CleverCSV the dialect; pandas reads the cells."""

import bz2
import csv
import gzip
import io
import lzma
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from relae_jax.data.options import DataOptions
from relae_jax.data.tables import cells
from relae_jax.data.tables.layout import SAMPLE_CELLS, SAMPLE_ROWS, Known, Layout
from relae_jax.data.tables.table import Table, counted
from relae_jax.errors import InputError, check_limit

ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252"]
DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
NO_QUOTE = "\0"  # text never holds it, so quotation marks are then characters like any other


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
        raise InputError(f"{path.name} is not UTF-8, UTF-16 or Windows-1252 text; give its --encoding")
    return (content if match.encoding == "ascii" else str(match).encode()), match.encoding.replace("_", "-")


def read_delimited(path: Path, options: DataOptions, known: Known = None) -> Table:
    (content, encoding), source = read_utf8(path, options), path.name
    if b"\0" in content:
        raise InputError(f"{source} holds NUL bytes, so it is not plain text; check its ending or --encoding")
    promised = None if options.delimiter or options.is_version_1 else _word_vectors(content)
    delimiter, quote = _find_dialect(content, options, source) if promised is None else (" ", NO_QUOTE)
    if promised is not None:
        options = replace(options, skip_rows=int(promised > 0), header_rows=0, skip_footer=0, decimal=".")
    dialect: dict[str, Any] = {"quotechar": quote, "skipinitialspace": True}

    def records() -> Iterator[list[str]]:  # a space stands for any run of spaces and tabs
        lines = (line.replace("\t", " ").strip() if delimiter == " " else line for line in _lines(content))
        return ([cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, **dialect))

    def parse(**keywords: Any) -> pd.DataFrame:  # with the blank rows, so that rows keep their numbers
        keywords |= dialect | {"sep": r"\s+" if delimiter == " " else delimiter, "skip_blank_lines": False}
        keywords |= {"names": range(width), "skiprows": layout.start, "keep_default_na": False}
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(io.BytesIO(content), **keywords)
        return frame.set_axis(frame.index + layout.start + 1)

    def odd_rows() -> Iterator[tuple[int, list[str]]]:
        rows = islice(enumerate(records(), 1), layout.start, None)
        return ((n, r) for n, r in rows if not any(r) or len(r) < layout.width or any(r[layout.width :]))

    def ragged(number: int, row: list[str]) -> InputError:
        return InputError(
            f"{source}, row {number} has {counted(len(row), 'cell')} where other rows have {layout.width}; "
            "complete it, quote cells that hold the delimiter, or give --delimiter or --skip-rows"
        )

    layout = Layout(source, first_rows(records(), options), options, known)
    width = max(layout.width, *map(len, layout.first_rows))
    try:
        frame, decimal = _read_cells(parse, layout, delimiter)
    except pd.errors.ParserError as error:
        long = next((ragged(number, row) for number, row in odd_rows() if len(row) > width), None)
        raise long or InputError(f"{source} has a quote that is never closed: {error}".strip()) from error
    # pandas pads a short row with NaN, so rows that end in NaN get a second look.
    odd = dict(odd_rows()) if width > layout.width or frame[width - 1].hasnans else {}
    blank = [number for number, row in odd.items() if not any(row)]
    table = layout.table(frame.drop(index=blank, errors="ignore").iloc[:, : layout.width])
    for number, row in odd.items():
        if number in table.values.index and not table.filled.stop <= len(row) <= layout.width:
            raise ragged(number, row)
    if promised and promised != len(table):
        raise InputError(f"{source} promises {promised:,} vectors in its first line, but has {len(table):,}")

    def written(labels: list[int]) -> pd.DataFrame:
        only = None if odd or width > layout.width else labels
        return parse(dtype=dict.fromkeys(labels, object), usecols=only, na_values=options.missing)

    split = {" ": "spaces", "\t": "tabs"}.get(delimiter, repr(delimiter))
    mark = "comma" if decimal == "," else "point"
    note = f"{encoding} text (--encoding) split at {split} (--delimiter), decimal {mark} (--decimal), "
    return replace(table, notes=(note + table.notes[0],), decimal=decimal, written=written)


def first_rows(records: Iterator[list[str]], options: DataOptions) -> list[list[str]]:
    is_told = None not in (options.skip_rows, options.header_rows, options.decimal)
    rows, filled, size = [], -(options.skip_rows or 0) - (options.header_rows or 0), 0
    for row in records:
        check_limit("columns", len(row))
        rows.append(row)
        filled, size = filled + (any(row) or filled < 0), size + len(row)
        if filled >= SAMPLE_ROWS or (filled >= 10 and size > SAMPLE_CELLS) or (is_told and filled >= 30):
            break
    return rows


def _lines(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")


def _word_vectors(content: bytes) -> int | None:
    """For word2vec's text, the rows that its first line promises; 0 for GloVe's; None for any other text."""
    first, *lines = list(islice(_lines(content), 12)) or [""]
    if not lines or not all(re.fullmatch(r"\S+( -?\d[-+.\de]*){2,}\s*", line) for line in lines):
        return None
    if sizes := re.fullmatch(rf"(\d+) {(width := len(lines[0].split()) - 1)}\s*", first):
        return int(sizes[1])
    words = {line.split()[0] for line in lines if line[0] not in '"-0123456789'}
    is_row = re.fullmatch(rf"\S+(?=.*\.)( -?\d[-+.\de]*){{{width}}}\s*", first)
    return 0 if is_row and 2 * len(words) > len(lines) > 1 else None


def _find_dialect(content: bytes, options: DataOptions, source: str) -> tuple[str, str]:
    """The delimiter and the quotation mark."""
    import clevercsv

    given = options.delimiter and DELIMITER_NAMES.get(options.delimiter.lower(), options.delimiter)
    if given and len(given) != 1:
        raise InputError(f"--delimiter must be one character, tab or space, not {given!r}")
    # The last of these lines lie beneath any titles. A vector in brackets counts as one cell.
    top = "".join(islice(_lines(content), options.skip_rows, (options.skip_rows or 0) + 400))
    sample: list[str] = []
    for line in reversed(list(filter(str.strip, re.sub(r"\[[^][]*(]|\Z)", "0", top).split("\n")))[-40:]):
        if sum(map(len, sample)) < 6000:
            sample.insert(0, re.sub(r" *([,;|\t]) *| +", lambda gap: gap[1] or " ", line[:6000].strip(" ")))
    if not sample:
        raise InputError(f"{source} holds no rows")
    dialect: Any = clevercsv.Detector().detect("\n".join(sample), list(given or _delimiters(sample)))
    if dialect is None and not given and "\t" not in sample[-1]:
        raise InputError(f"cannot tell what separates the cells of {source}; give --delimiter")
    delimiter = given or (dialect and dialect.delimiter) or "\t"
    quotes = filter(None, (dialect and dialect.quotechar, '"'))
    sound = (quote for quote in quotes if options.is_version_1 or not _is_stray(content, delimiter, quote))
    return delimiter, next(sound, NO_QUOTE)


def _delimiters(lines: list[str]) -> str:
    """A space separates only lines with numbers: "head and neck" and "class 1" are single cells."""
    words = [line.split(" ") for line in lines]
    if sum("," in word and cells.is_number(word) for word in words[-1]) > max(1, len(words[-1]) // 2):
        return " "  # the commas of "1,5 2,5" are decimal marks
    first = words[0][0]
    is_phrase = len(words) > 1 and not cells.is_number(first) and all(line[:-1] == [first] for line in words)
    return ",;\t| " if any(cells.is_number(w) for line in words for w in line) and not is_phrase else ",;\t|"


def _is_stray(content: bytes, delimiter: str, quote: str) -> bool:
    """Whether each line that leaves a quoted cell open is a whole row, like the lines on either side."""
    lines = list(filter(str.strip, _lines(content))) if quote.encode() in content else []
    gap = r"[ \t]+" if delimiter == " " else re.escape(delimiter)
    opens = re.compile(rf"(^|{gap}) *{quote}([^{quote}]|{quote}{quote})*$")
    odd = [n for n, line in enumerate(lines) if line.count(quote) % 2 and opens.search(line)]
    widths = ([len(re.split(gap, s.strip(" \n"))) for s in lines[max(n - 1, 0) : n + 2]] for n in odd)
    return bool(odd) and all(len(set(own)) == 1 for own in widths)


def _read_cells(parse: Callable[..., pd.DataFrame], layout: Layout, delimiter: str) -> tuple[Any, str]:
    """The cells, and their decimal mark."""
    options, rows = layout.options, layout.first_rows
    voted, doubtful = cells.vote_on_decimal(() if options.decimal else (c for row in rows for c in row[:100]))
    decimal = options.decimal or voted
    if decimal is None and doubtful:  # only the whole file can tell what 1,234 means
        # 1.234 is in doubt too where decimal commas are at home, or above a 987 with no decimals at all.
        mixed = (c for c in zip(*rows, strict=False) if any(map(str.isdigit, c)) and set(c) & set(doubtful))
        suspects = ",." if delimiter == ";" or (delimiter != "," and any(mixed)) else ","
        decimal = cells.find_decimal(cells.tidy(parse(dtype=object), options), layout.source, suspects)
    frame = parse(decimal=decimal or ".", na_values=cells.MISSING)
    # pandas types a long file piece by piece, and may leave numbers in a column of text.
    if text := [p for p in cells.text_positions(frame) if "mixed" in pd.api.types.infer_dtype(frame[p])]:
        frame = parse(decimal=decimal or ".", na_values=cells.MISSING, dtype=dict.fromkeys(text, object))
    frame = cells.tidy(frame, options)
    if decimal is None and cells.find_decimal(frame, layout.source) == ",":  # whole numbers came first
        decimal = "." if (frame.select_dtypes(float) % 1 > 0).any(axis=None) else ","
    return frame, decimal or "."
