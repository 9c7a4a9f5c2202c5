"""A table's columns as numbers, as text, and as the matrix of inputs."""

from collections.abc import Collection, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from relae_jax.data.dataset import Column
from relae_jax.data.options import DataOptions
from relae_jax.data.tables import cells
from relae_jax.data.tables.dates import holds_dates, read_dates
from relae_jax.data.tables.table import Table, positional_name
from relae_jax.errors import InputError, check_limit


def read_numbers(table: Table, position: int, fix: str, required: bool = False) -> np.ndarray | None:
    """(n,) float64, or None for a column of words. A word among numbers is an error that ends in `fix`."""
    column = table.frame[position]
    if cells.is_numeric(column.dtype):
        return column.to_numpy(np.float64, na_value=np.nan)
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(np.float64)
    if isinstance(column.dtype, pd.CategoricalDtype) and not required:
        return None
    codes, distinct = pd.factorize(column)
    values = distinct.tolist()
    if table.typed and not required and all(isinstance(value, str) for value in values):
        return None
    if values and all(str(value).casefold() in cells.TRUTH for value in values):
        values = [cells.TRUTH[str(value).casefold()] for value in values]
    parsed = [_as_number(value, table.decimal) for value in values]
    numbers = np.array([*parsed, np.nan], dtype=np.float64)[codes]
    words = np.array([*(number is None for number in parsed), False])[codes]
    count = np.count_nonzero(~np.isnan(numbers))
    if not words.any():
        return numbers if count or required or not values else None
    other_mark = (
        np.array([*(isinstance(v, str) and cells.is_number(v) for v in values), False])[codes] & words
    )
    if not required and 2 * (count + other_mark.sum()) < count + words.sum():
        return None
    row = int(words.argmax())
    word = cells.spell(column.iloc[row])[:60]
    if other_mark[row]:
        raise InputError(
            f"{table.place(row, position)}: {word!r} does not go with the decimal mark {table.decimal!r}; "
            "write all numbers one way, or give --decimal"
        )
    if row == 0 and not table.names and not table.typed:
        fix += "; if that row holds names, give --header-rows 1"
    raise InputError(
        f"{table.place(row, position)}: {word!r} is not a number; mend it or give --missing {word!r}{fix}"
    )


def _as_number(value: object, decimal: str) -> float | None:
    if isinstance(value, Real | Decimal | np.bool_):
        return float(value)
    text = str(value)
    return np.nan if text.casefold() in cells.MISSING_NUMBER else cells.parse_number(text, decimal)


def read_text(table: Table, positions: Sequence[int]) -> dict[int, pd.Series]:
    """Columns as the file spells them, NaN where missing."""
    parsed = [position for position in positions if cells.is_numeric(table.frame[position].dtype)]
    written = table.written(parsed) if parsed and table.written else {}
    result = {}
    for position in positions:
        column = table.frame[position]
        codes, distinct = pd.factorize(
            written[position].where(column.notna()) if position in written else column
        )
        spelt = np.array([*map(cells.spell, distinct.tolist()), np.nan], dtype=object)
        result[position] = pd.Series(spelt[codes], dtype=object)
    return result


def read_ids(table: Table, positions: Sequence[int]) -> dict[str, np.ndarray] | None:
    """ID columns by name, as text."""
    text = read_text(table, positions)
    if table.written and (gaps := [position for position in positions if text[position].hasnans]):
        text.update(table.written(gaps).items())  # "NA" is a name like any other
    return {table.name(p): column.fillna("").to_numpy(object) for p, column in text.items()} or None


def fit_inputs(
    table: Table, positions: Sequence[int], options: DataOptions, categorical: Collection[int] = ()
) -> tuple[np.ndarray, tuple[Column, ...]]:
    """The inputs (n, len(positions)), and what each column turned out to be."""
    check_limit("columns", len(positions))
    dtypes = table.frame.dtypes.tolist()
    converted: dict[int, np.ndarray | None] = {}
    for position in positions:
        if position in categorical:
            converted[position] = None
        elif not cells.is_numeric(dtypes[position]):
            converted[position] = _convert(table, position, options, required=False)
    categories = {}
    for position, text in read_text(table, [p for p, values in converted.items() if values is None]).items():
        codes, distinct = pd.factorize(text, sort=True)
        check_limit("categories in a column", len(distinct), f"leave out {table.argument(position)} (--drop)")
        converted[position] = np.where(codes < 0, np.nan, codes)
        categories[position] = tuple(distinct)
    columns = tuple(Column(_input_name(table, position), categories.get(position)) for position in positions)
    return _assemble(table, positions, converted), columns


def code_inputs(
    table: Table, positions: Sequence[int], columns: Sequence[Column] | None, options: DataOptions
) -> np.ndarray:
    """The inputs, read as a training set's `columns` were. An unseen category is -1."""
    known = {
        p: c.categories for p, c in zip(positions, columns or (), strict=False) if c.categories is not None
    }
    converted: dict[int, np.ndarray | None] = {}
    for position, text in read_text(table, list(known)).items():
        codes, distinct = pd.factorize(text)
        exact = {category: code for code, category in enumerate(known[position])}
        loose = {_loosely(category): code for category, code in exact.items()}
        recoded = [exact.get(value, loose.get(_loosely(value), -1)) for value in distinct]
        converted[position] = np.array([*recoded, np.nan])[codes]
    dtypes = table.frame.dtypes.tolist()
    for position in positions:
        if position not in known and not cells.is_numeric(dtypes[position]):
            converted[position] = _convert(table, position, options, required=True)
    return _assemble(table, positions, converted)


def _input_name(table: Table, position: int) -> str:
    return table.name(position) if table.names else positional_name(position, table.width)


def _loosely(category: str) -> object:
    """Another program may have saved the category 1 as 1.0, or True as TRUE."""
    number = cells.parse_number(category, ".")
    return category.strip().casefold() if number is None else number


def _convert(table: Table, position: int, options: DataOptions, required: bool) -> np.ndarray | None:
    column = table.frame[position]
    is_category = table.typed and not required and pd.api.types.infer_dtype(column) == "string"
    if not is_category and holds_dates(column):
        return read_dates(table, position, options.date_format)
    fix = "" if required else f", or give --categorical or --drop {table.argument(position)}"
    return read_numbers(table, position, fix, required)


def _assemble(table: Table, positions: Sequence[int], converted: dict[int, Any]) -> np.ndarray:
    stored = [column for _, column in table.frame.items()]
    plain = [stored[position].dtype for position in positions if position not in converted]
    dtype = np.float32 if not converted and all(kind == np.float32 for kind in plain) else np.float64
    x = np.empty((len(table), len(positions)), dtype)
    # A few columns at a time: one by one would touch each cache line of the rows many times.
    for start in range(0, len(positions), 32):
        chosen = positions[start : start + 32]
        block = np.stack([converted[p] if p in converted else _values(stored[p], dtype) for p in chosen])
        if (infinite := np.isinf(block)).any():
            column, row = np.argwhere(infinite)[0]
            raise InputError(
                f"{table.place(row, chosen[column])}: the value is infinite; "
                f"mend it, or give --missing={block[column, row]}"
            )
        x[:, start : start + 32] = block.T
    return x


def _values(column: pd.Series, dtype: type) -> np.ndarray:
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy(dtype)
    return column.to_numpy(dtype, na_value=np.nan)
