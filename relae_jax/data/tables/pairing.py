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
from relae_jax.data.tables.dates import holds_dates
from relae_jax.data.tables.table import Content, Table, counted, listed, without
from relae_jax.errors import InputError


class Key(NamedTuple):
    """A column that may identify rows, in one spelling."""

    name: str
    position: int | None
    values: pd.Index
    is_id: bool
    """False for dates, other text and distinct whole numbers, which only their match with another key shows to be IDs."""
    rises: bool
    is_counter: bool
    """The 0, 1, 2, ... that pandas or R writes, which may have been begun afresh."""


def pair_rows(
    data: Content, other: Table, taken: Sequence[int], options: DataOptions
) -> tuple[Table, list[int]]:
    """`other` with a row for each row of `data`, NaN where it has none, and the columns of `data` joined on.

    `taken` are the columns of `other` that are wanted; without any, all are kept but the one joined on.
    """
    free = without(range(other.width), taken) if other.width > 1 else []
    theirs = list(_keys(other, free, None))
    if not taken and len(without(free, roles.find_ids(other, free))) < 2:  # the one left over is the label
        theirs = [key for key in theirs if key.is_id]
    named = None if options.ids is None else data.find(*options.ids)
    pairs = product(_keys(data, range(data.width), named), theirs) if theirs else ()
    if options.is_version_1:  # it joined only on IDs of one name
        pairs = [(a, b) for a, b in pairs if a.is_id and a.name and a.name.casefold() == b.name.casefold()]
    ranked = [(rank, pair) for pair in pairs if (rank := _rank(*pair))]
    if not ranked:
        if len(other) != len(data):
            header = " beneath its header" if other.names and not other.typed else ""
            raise InputError(
                f"{other.source} has {counted(len(other), 'row')}{header}, but {data.source} has "
                f"{len(data):,}; each row needs one, in the same order, or both need a column of IDs"
            )
        other = replace(other, notes=(f"the rows of {other.source} are paired with the data's by order",))
        return other.select(taken) if taken else other, []
    a, b = max(ranked, key=lambda item: item[0])[1]
    names = [key.name or f"column {key.position}" for key in (a, b)]
    other = other.select(taken or without(free, [b.position or 0]))
    frame = other.values if a.values.equals(b.values) else _joined(other, a, b, data.source)
    note = f"the rows of {other.source} are paired with the data's by ID: its {names[1]} with {names[0]}"
    return replace(other, values=frame, notes=(note,)), [] if a.position is None else [a.position]


def _keys(content: Content, free: Sequence[int], named: list[int] | None) -> Iterator[Key]:
    found = [(name, None, pd.Series(ids), True) for name, ids in getattr(content, "ids", {}).items()]
    if isinstance(content, Table):
        ids = roles.find_ids(content, free) if named is None else named
        whole = [p for p in free if content.kinds[p] in "iuO" and named is None and len(content) > 2][:200]
        for p in dict.fromkeys(
            [*ids, *(p for p in whole if content[p].is_unique or content.kinds[p] == "O")]
        ):
            found.append((content.names[p] if content.names else "", p, content[p], p in ids))
    for name, position, column, is_id in found:
        exact = ["" if pd.isna(value) else cells.spell(value) for value in column.tolist()]
        numbers = np.array([int(value) for value in exact] if all(map(str.isdecimal, exact)) else [-1, -1])
        counts = numbers[0] in (0, 1) and (np.diff(numbers) == 1).all() and not roles.ID_NAME.fullmatch(name)
        loose = [re.sub(r"^0+(?=\d+$)", "", value.casefold()) for value in exact]
        # Another file may name a picture without its folders or its ending.
        short = [re.sub(r"^(.*[/\\])?(0+(?=\d))?|\.[a-z]{3,4}$", "", value) for value in loose]
        for values in dict.fromkeys(map(tuple, (exact, loose, short))):
            is_sure = is_id and not holds_dates(column)
            yield Key(name, position, pd.Index(values, object), is_sure, all(np.diff(numbers) > 0), counts)


def _rank(a: Key, b: Key) -> tuple | None:
    """How good a join these keys give; None if they have nothing to do with each other."""
    share = max(a.values.isin(b.values).mean(), b.values.isin(a.values).mean())
    has_counter = a.is_counter or b.is_counter
    if has_counter and a.rises and b.rises and len(a.values) == len(b.values):
        return None
    if share < 0.5 and (has_counter or not (a.is_id and b.is_id)):
        return None
    distinct = b.values.nunique() + a.values.nunique()
    return (
        not has_counter,
        share > 0,
        b.values.is_unique,
        share,
        a.name.casefold() == b.name.casefold(),
        distinct,
    )


def _joined(other: Table, ours: Key, theirs: Key, source: str) -> pd.DataFrame:
    here, there = ours.values.difference(theirs.values), theirs.values.difference(ours.values)
    if theirs.name.casefold() in here.str.casefold():
        raise InputError(f"the first row of {other.source} holds the ID {theirs.name}; add a header above it")
    if len(here) and len(there):
        raise InputError(
            f"the IDs differ: only {source} has {listed(here, 3)}, and only {other.source} has "
            f"{listed(there, 3)}; mend them, or give --ids alone to pair the rows by order"
        )
    first = ~theirs.values.duplicated()
    if (clash := ~first & ~other.values.assign(key=theirs.values.to_numpy()).duplicated().to_numpy()).any():
        raise InputError(
            f"{other.source} has rows that differ for the ID {theirs.values[clash][0]}; keep one"
        )
    rows = theirs.values[first].get_indexer(ours.values)
    return other.values.reindex(np.where(rows < 0, -1, other.values.index[first][rows]))
