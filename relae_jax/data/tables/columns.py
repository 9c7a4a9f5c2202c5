"""A table's columns as numbers, as text, and as the matrix of inputs."""

import re
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from itertools import zip_longest
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from relae_jax.data.dataset import Column, Dataset
from relae_jax.data.options import DataOptions
from relae_jax.data.tables import cells
from relae_jax.data.tables.cells import holds_dates, read_dates
from relae_jax.data.tables.table import Table
from relae_jax.errors import InputError, check_limit


def read_numbers(table: Table, position: int, fix: str = "", required: bool = True) -> Any:
    """(n,) float64, or None for a column of words. A word among numbers is an error that ends in `fix`."""
    column = table[position]
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(np.float64)
    codes, distinct = pd.factorize(column)
    values = distinct.tolist()
    is_text = column.dtype == "category" or (table.typed and all(isinstance(v, str) for v in values))
    if is_text and not required:
        return None
    if all(str(value).casefold() in cells.TRUTH for value in values):
        values = [cells.TRUTH[str(value).casefold()] for value in values]
    parsed = [_as_number(value, table.decimal) for value in values]
    numbers = np.array([*parsed, np.nan], dtype=np.float64)[codes]
    words = np.array([*(number is None for number in parsed), False])[codes]
    count = np.count_nonzero(~np.isnan(numbers))
    if not words.any():
        return numbers if count or required or not values else None
    other_mark = np.array([*(cells.is_number(str(value)) for value in values), False])[codes] & words
    if not required and 2 * (count + other_mark.sum()) < count + words.sum():
        return None
    row = int(words.argmax())
    place, word = table.place(row, position), cells.spell(column.iloc[row])[:60]
    if other_mark[row]:
        fix = "write all numbers one way, or give --decimal"
        raise InputError(f"{place}: {word!r} does not go with the decimal mark {table.decimal!r}; {fix}")
    if row == 0 and not table.typed:
        fix += "; if that row holds names or units, give --header-rows"
    raise InputError(f"{place}: {word!r} is not a number; mend it or give --missing {word!r}{fix}")


def _as_number(value: object, decimal: str) -> float | None:
    if isinstance(value, Real | Decimal | np.bool_):
        return float(value)
    text = str(value)
    return np.nan if text.casefold() in cells.MISSING_NUMBER else cells.parse_number(text, decimal)


def read_text(table: Table, positions: Sequence[int], kept: Collection[str] = ()) -> list[pd.Series]:
    """Columns as the file spells them, NaN where missing. The cells in `kept` do not count as missing."""
    columns = [table[position] for position in positions]
    changed = [column.name for column in columns if column.dtype.kind in "biuf" or (kept and column.hasnans)]
    written = table.written(changed).reindex(table.values.index) if changed and table.written else {}
    result = []
    for column in columns:
        if column.name in written:
            own = written[column.name].map(lambda c: cells.plain(cells.spell(c)), na_action="ignore")
            column = own.where(column.notna() | own.isin(kept))
        codes, distinct = pd.factorize(column)
        spelt = [value if isinstance(value, str) else cells.spell(value) for value in distinct.tolist()]
        result.append(pd.Series(np.array([*spelt, np.nan], object)[codes], dtype=object))
    return result


def read_ids(content: Any, positions: Sequence[int]) -> dict[str, np.ndarray]:
    """ID columns by name, as text. "NA" is a name like any other."""
    text = read_text(content.select(positions), range(len(positions)), cells.MISSING) if positions else []
    return {content.name(p): own.fillna("").to_numpy(object) for p, own in zip(positions, text, strict=True)}


def read_classes(table: Table, position: int, known: Iterable[str] | None = None) -> pd.Series:
    """A column of words in which each class has one spelling: a `known` one, or else its commonest.

    NA is a class if it is known, or if the other classes are codes like it, such as EU and APAC.
    """
    [text] = read_text(table, [position])
    names = list(text.value_counts().index if known is None else known)
    are_codes = all(re.fullmatch("[A-Z]{2,5}", name) for name in names) and 2 in map(len, names)
    if "NA" in names or (known is None and are_codes):
        [text] = read_text(table, [position], ["NA"])
    spelling = {_loosely(name): name for name in reversed(names)}
    other = set(text.dropna()).difference(() if known is None else names)
    return text.replace({v: new for v in other if (new := spelling.get(_loosely(v), v)) != v})


def _loosely(category: str) -> object:
    """Another program may have saved the category 1 as 1.0, or True as TRUE."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", category).casefold()


def fit_inputs(table: Table, positions: Sequence[int], options: DataOptions) -> Dataset:
    """The inputs (n, len(positions)), and what each column turned out to be."""
    check_limit("columns", len(positions))
    named, converted, categories = set(table.find(*options.categorical)), {}, {}
    for p in (p for p in positions if p in named or table.kinds[p] not in "biuf"):
        converted[p] = None if p in named else _convert(table, p, options, required=False)
        if converted[p] is None:
            text = read_text(table, [p])[0] if p in named or table.typed else read_classes(table, p)
            codes, distinct = pd.factorize(text, sort=True)
            check_limit("categories in a column", len(distinct), f"leave out {table.argument(p)} (--drop)")
            converted[p], categories[p] = np.where(codes < 0, np.nan, codes), tuple(distinct)
    columns = tuple(Column(table.input_name(p), categories.get(p)) for p in positions)
    return Dataset(_assemble(table, positions, converted), columns=columns)


def code_inputs(table: Table, positions: Sequence[int], columns: Any, options: DataOptions) -> np.ndarray:
    """The inputs, read as a training set's `columns` were. An unseen category is -1."""
    converted = {}
    for p, column in zip_longest(positions, columns or ()):
        if column and column.categories is not None:
            text = read_classes(table, p, column.categories)
            converted[p] = np.where(text.isna(), np.nan, pd.Index(column.categories).get_indexer(text))
        elif table.kinds[p] not in "biuf":
            converted[p] = _convert(table, p, options, required=True)
    return _assemble(table, positions, converted)


def _convert(table: Table, position: int, options: DataOptions, required: bool) -> Any:
    is_category = table.typed and not required and pd.api.types.infer_dtype(table[position]) == "string"
    if not is_category and holds_dates(table[position]):
        return read_dates(table, position, options.date_format)
    fix = "" if required else f", or give --categorical or --drop {table.argument(position)}"
    return read_numbers(table, position, fix, required)


def _assemble(table: Table, positions: Sequence[int], converted: dict[int, Any]) -> np.ndarray:
    frame = table.values.iloc[:, positions].copy(deep=False)
    for position, values in converted.items():
        frame[table.values.columns[position]] = values
    dtype = np.float32 if (frame.dtypes == np.float32).all() else np.float64
    x = np.array(frame.to_numpy(dtype), order="C")
    if (infinite := np.isinf(x)).any():
        row, column = np.argwhere(infinite)[0]
        fix = f"mend it, or give --missing={x[row, column]}"
        raise InputError(f"{table.place(row, positions[column])}: the value is infinite; {fix}")
    return x
