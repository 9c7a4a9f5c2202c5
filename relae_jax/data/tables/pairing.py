"""Pairing the rows of a second file or sheet with the data's: by their IDs where both have some."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from relae_jax.data.options import DataOptions
from relae_jax.data.tables import cells, roles
from relae_jax.data.tables.cells import holds_dates
from relae_jax.data.tables.table import Content, Table, counted, listed, without
from relae_jax.errors import InputError


class Key(NamedTuple):
    """A column that may identify rows, in one spelling."""

    name: str
    positions: list[int]
    values: pd.Index
    is_id: bool  # False where only a match with another key would show it to be one
    rises: bool
    is_counter: bool  # the 0, 1, 2, ... that pandas or R writes, which may have been begun afresh


def pair_rows(data: Content, other: Table, wanted: list[int], options: DataOptions) -> tuple[Table, list]:
    """`other` with a row for each row of `data`, NaN where it has none, and the column of `data` joined on.

    Of its columns, those `wanted` are kept, or else all but the one joined on.
    """
    free = without(range(other.width), wanted) if other.width > 1 else []
    has_spare = wanted or len(without(free, roles.find_ids(other, free))) > 1  # beside the label
    theirs = [key for key in _keys(other, free, None) if key.is_id or has_spare]
    ours = _keys(data, range(data.width), None if options.ids is None else data.find(*options.ids))
    pairs = [pair for pair in product(ours if theirs else (), theirs) if _rank(*pair)]
    if options.is_version_1:  # it joined only on IDs of one name
        pairs = [(a, b) for a, b in pairs if a.is_id and a.name and a.name.casefold() == b.name.casefold()]
    note = f"the rows of {other.source} are paired with the data's by"
    if not pairs and len(other) != len(data):
        raise InputError(
            f"{other.source} has {counted(len(other), 'row')} of data, but {data.source} has {len(data):,}; "
            "give one for each row, in the same order, or give both a column of IDs"
        )
    if not pairs:
        return replace(other.select(wanted) if wanted else other, notes=(f"{note} order",)), []
    a, b = max(pairs, key=lambda pair: _rank(*pair))
    note += f" ID, in its {other.name(*b.positions)}"
    other = other.select(wanted or without(free, b.positions))
    frame = other.values if a.values.equals(b.values) else _joined(other, a, b, data.source)
    return replace(other, values=frame, notes=(note,)), a.positions


def _keys(content: Content, free: Sequence[int], named: list[int] | None) -> Iterator[Key]:
    found = [(name, list[int](), pd.Series(ids), True) for name, ids in content.ids.items()]
    if isinstance(content, Table):
        ids = roles.find_ids(content, free) if named is None else named
        rest = [p for p in free if content.kinds[p] in "iuO" and named is None and len(content) > 2][:200]
        for p in {*ids, *(p for p in rest if content.kinds[p] == "O" or content[p].is_unique)}:
            found.append((content.names[p] if content.names else "", [p], content[p], p in ids))
    for name, positions, column, is_id in found:
        exact = ["" if pd.isna(value) else cells.spell(value) for value in column.tolist()]
        # Another file may lack leading zeros, or name a picture without its folders or its ending.
        short = [re.sub(r"^(.*[/\\])?(0+(?=\d))?|\.[a-z]{3,4}$", "", value.casefold()) for value in exact]
        steps = np.diff(list(map(int, exact))) if all(map(str.isdecimal, exact)) else np.zeros(1)
        counts = exact[0] in ("0", "1") and all(steps == 1) and not roles.ID_NAME.fullmatch(name)
        for values in dict.fromkeys(map(tuple, (exact, short))):
            is_sure = is_id and not holds_dates(column)
            yield Key(name, positions, pd.Index(values, object), is_sure, all(steps > 0), counts)


def _rank(a: Key, b: Key) -> tuple:
    """How good a join these keys give; empty if they have nothing to do with each other."""
    share = max(a.values.isin(b.values).mean(), b.values.isin(a.values).mean())
    has_counter = a.is_counter or b.is_counter
    in_order = has_counter and a.rises and b.rises and len(a.values) == len(b.values)
    if in_order or (share < 0.5 and (has_counter or not (a.is_id and b.is_id))):
        return ()
    return not has_counter, share > 0, b.values.is_unique, share, a.name == b.name, a.values.nunique()


def _joined(other: Table, ours: Key, theirs: Key, source: str) -> pd.DataFrame:
    here, there = ours.values.difference(theirs.values), theirs.values.difference(ours.values)
    if theirs.name and theirs.name in here:
        raise InputError(f"the first row of {other.source} holds the ID {theirs.name}; add a header above it")
    if len(here) and len(there):
        raise InputError(
            f"the IDs differ: only {source} has {listed(here, 3)}, and only {other.source} has "
            f"{listed(there, 3)}; mend them, or give --ids alone to pair the rows by order"
        )
    first = ~theirs.values.duplicated()
    if (clash := ~first & ~other.values.assign(key=theirs.values.to_numpy()).duplicated().to_numpy()).any():
        raise InputError(f"{other.source} has rows that differ for the ID {theirs.values[clash][0]}")
    rows = theirs.values[first].get_indexer(ours.values)
    return other.values.reindex(np.where(rows < 0, -1, other.values.index[first][rows]))
