"""Tables that are not yet a row for each sample and a column for each number."""

import re
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pandas as pd

from relae_jax.data.tables.cells import spell
from relae_jax.data.tables.roles import find_ids, holds_words
from relae_jax.data.tables.table import Table, distinct_names
from relae_jax.errors import InputError

# As Python, NumPy or SQL prints one, or else decimal numbers with no brackets.
_NUMBERS = r"([-+.\de\s,]|np.float\d+\([^)]+\)|nan)+"
WRITTEN_VECTOR = re.compile(rf"[\[{{](?=.*[, ]){_NUMBERS}[]}}]|\(?-?\d+\.\d+[, ]+-?\d+\.{_NUMBERS}\)?")
SEPARATORS = str.maketrans(dict.fromkeys("[](){},\n", " "))


def spread_vectors(table: Table) -> Table:
    """With a column for each number of a column of vectors: embedding/0, embedding/1, ..."""
    for p in reversed([p for p, kind in enumerate(table.kinds) if kind in "Oc"]):
        column, frame, name = table[p].dropna(), table.values, table.name(p)
        first = next(iter(column[:1]), None)
        is_text = isinstance(first, str) and WRITTEN_VECTOR.fullmatch(first)
        if not is_text and not isinstance(first, list | tuple | np.ndarray | dict | set | complex):
            continue
        try:
            lines = (re.sub(r"np.float\d+", "", cell).translate(SEPARATORS) for cell in column)
            values = np.loadtxt(lines, ndmin=2) if is_text else np.stack(column.tolist())
            values = values.astype(values.dtype if values.dtype == np.float32 else np.float64, copy=False)
            labels = frame.columns.max() + 1 + np.arange(len(values[0]))
            spread = pd.DataFrame(values, column.index, labels, copy=False).reindex(frame.index)
        except (ValueError, TypeError) as error:
            fix = "must hold as many real numbers, with no ... for any"
            raise InputError(f"{table.source}: each cell of {name!r} {fix}") from error
        frame = pd.concat([frame.iloc[:, :p], spread, frame.iloc[:, p + 1 :]], axis=1)
        own = (f"{name}/{number}" for number in range(len(labels)))
        names = table.names and (*table.names[:p], *own, *table.names[p + 1 :])
        table = replace(table, values=frame, names=names)
    return table


def transposed(table: Table) -> Table:
    """The header becomes the IDs. Of the columns of words in front, the first becomes the names."""
    front = list(takewhile(lambda p: holds_words(table, p) or p in find_ids(table, [0]), range(table.width)))
    names = list(map(spell, table[0].fillna("NA") if front else range(len(table))))
    frame = table.values.iloc[:, len(front) :].T.reset_index(drop=True)
    if table.names:
        frame.insert(0, -1, table.names[len(front) :])
        names.insert(0, "id")
    header = distinct_names(names) if front or table.names else None
    return Table(table.source, frame, header, notes=table.notes, decimal=table.decimal)
