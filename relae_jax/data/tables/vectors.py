"""A column that holds a vector in each cell, as tables of embeddings do."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from relae_jax.data.tables.table import Table
from relae_jax.errors import InputError, check_limit

WRITTEN_VECTOR = re.compile(
    r"\s*[\[{]\s*[-+.\d][-+.\deE,\snaNA]*[\]}]\s*"
)  # as Python, NumPy or SQL prints it


def spread_vectors(table: Table) -> Table:
    """With a column for each number of a vector: embedding/0, embedding/1, ..."""
    for position in reversed([p for p, kind in enumerate(table.kinds) if kind in "Oc"]):
        column, frame = table[position], table.values
        rows = np.flatnonzero(column.notna())
        first = column.iloc[rows[0]] if len(rows) else None
        is_text = isinstance(first, str) and WRITTEN_VECTOR.fullmatch(first)
        if not (
            is_text
            and re.search(r"\d[,\s]|\.\s", first)
            or isinstance(first, list | tuple | np.ndarray | dict | set | complex)
        ):
            continue
        try:
            cells = column.iloc[rows].tolist()
            if is_text:
                cells = np.loadtxt([re.sub(r"[][{},\n]", " ", cell) for cell in cells], ndmin=2)
            values = np.asarray(
                cells, np.float32 if getattr(first, "dtype", None) == np.float32 else np.float64
            )
            check_limit("columns", values.shape[1])
        except (ValueError, TypeError, IndexError) as error:
            why = (
                "was printed with ... for most of its numbers"
                if is_text and "..." in first
                else "must hold as many real numbers in every row"
            )
            raise InputError(
                f"{table.source}: the column of vectors {table.name(position)!r} {why}; mend or remove it"
            ) from error
        labels = frame.columns.max() + 1 + np.arange(values[0].size)
        spread = pd.DataFrame(values.reshape(len(rows), -1), frame.index[rows], labels, copy=False).reindex(
            frame.index
        )
        frame = pd.concat([frame.iloc[:, :position], spread, frame.iloc[:, position + 1 :]], axis=1)
        own = (f"{table.name(position)}/{number}" for number in range(len(labels)))
        table = replace(
            table,
            values=frame,
            names=table.names and (*table.names[:position], *own, *table.names[position + 1 :]),
        )
    return table
