"""Lining up new data with the columns that a model was trained on."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from relae_jax.data.arrays import Arrays, take_columns
from relae_jax.data.dataset import Column, Dataset, Matrix
from relae_jax.data.options import DataOptions
from relae_jax.data.readers import read_content
from relae_jax.data.tables.columns import code_inputs, read_ids
from relae_jax.data.tables.frames import as_pandas, frame_table
from relae_jax.data.tables.roles import find_ids, holds_words, named_as_label
from relae_jax.data.tables.table import POSITIONAL_NAME, Content, Table, counted, listed, match_names, without
from relae_jax.errors import InputError

Columns = Sequence[Column]  # empty for images, and for arrays with no names
Shape = Sequence[int]


def conform(x: Any, columns: Columns | None, shape: Shape) -> Matrix:
    """An array, sparse matrix, DataFrame, AnnData or Dataset as (n, *shape) inputs, coded as `columns` are.

    An array of numbers is taken as `Dataset.x` is: a categorical column holds positions in its categories.
    """
    options, x = DataOptions(), as_pandas(x)
    content = frame_table(x, "the data", options) if isinstance(x, pd.DataFrame) else read_content(x, options)
    return conform_content(content, columns or (), shape, options).x


def conform_content(
    content: Content, columns: Columns, shape: Shape, options: DataOptions, usual_ids: Sequence[str] = ()
) -> Dataset:
    """New rows with their IDs: those that `options` name, or else `usual_ids` and those that are found."""
    if isinstance(content, Arrays):
        x = _conform_arrays(content, columns, tuple(shape))
        return Dataset(x, columns=tuple(columns) or None, ids=content.ids or None)
    assert isinstance(content, Table)
    named_ids = (
        *(usual_ids if options.ids is None else options.ids),
        *filter(None, (options.group, options.time)),
    )
    table, inputs = _locate(content, columns, math.prod(shape), (*named_ids, *options.drop))
    x = code_inputs(table, inputs, columns, options).reshape(len(table), *shape)
    extra = without(range(table.width), inputs)
    ids = set(_find_if_there(table, named_ids)).intersection(extra)
    if options.ids is None:
        label = [] if table.names and (options.label or "").isdigit() else [options.label or "none"]
        others = without(extra, named_as_label(table, extra), _find_if_there(table, label))
        ids.update(find_ids(table, others))
        # A few rows cannot show an ID by its values, but it stands in front, or is text that is not last.
        for p in others:
            is_text, is_unique = holds_words(table, p), table[p].is_unique
            if (is_text or is_unique) if p < min(inputs) else (is_text and is_unique and p < table.width - 1):
                ids.add(p)
    notes = []
    if passed := without(extra, ids):
        notes.append(f"passed over: {listed(map(table.name, passed))}")
    if unseen := [column.name for p, column in enumerate(columns) if column.categories and -1 in x[:, p]]:
        notes.append(f"categories that the training rows lack, in: {listed(unseen)}")
    found = read_ids(table, sorted(ids))
    return Dataset(x, columns=tuple(columns) or None, ids=found or None, notes=tuple(notes))


def header_names(columns: Columns | None) -> list[str]:
    """The names that the training file's header gave; none if it had no header."""
    return [] if not columns or _layout(columns) else [column.name for column in columns]


def _layout(columns: Columns) -> tuple[list[int], int] | None:
    """Where the inputs stood in a training file that had no header, and its width."""
    found = [match for column in columns if (match := POSITIONAL_NAME.fullmatch(column.name))]
    return ([int(match[1]) for match in found], int(found[0][2])) if 0 < len(found) == len(columns) else None


def _by_name(content: Content, wanted: Sequence[str]) -> list[int]:
    names = list(map(content.name, range(content.width)))
    positions = match_names(wanted, names)
    found = dict(zip(reversed(positions), reversed(wanted), strict=True))  # one column cannot serve for two
    if absent := [name for name, p in zip(wanted, positions, strict=True) if p is None or found[p] != name]:
        raise InputError(
            f"{content.source} lacks {listed(map(repr, absent))}: it has {counted(len(names), 'column')} "
            f"({listed(names, 3)}), and the model was trained on {len(wanted)}"
        )
    return [position or 0 for position in positions]


def _wrong_width(source: str, width: int, wanted: int) -> InputError:
    fix = "; name the others with --drop, or add a header" if width > wanted else ""
    return InputError(
        f"{source} has {counted(width, 'column')}, but the model was trained on {wanted:,}{fix}"
    )


def _locate(table: Table, columns: Columns, wanted: int, aside: Sequence[str]) -> tuple[Table, list[int]]:
    """The table, without empty margins if need be, and the position in it of each of the model's inputs."""
    places, full = _layout(columns) or ([], wanted)
    # In a few rows, an empty last column may be an input that they all lack.
    if table.trimmed().width == full or table.width not in (wanted, full):
        table = table.trimmed()
    if table.names and (names := header_names(columns)):
        return table, _by_name(table, names)
    if table.width in (wanted, full):
        return table, list(range(wanted)) if table.width == wanted else places
    passed = _find_if_there(table, aside)
    if places and places[-1] == table.width - 1:  # the training file's layout, but for the label at its end
        front = (table[p] for p in without(range(places[0]), passed))
        if all(
            column.dtype.kind == "O" or (column.dtype.kind in "iu" and column.is_unique) for column in front
        ):
            return table, places
    if len(rest := without(range(table.width), passed)) != wanted:
        has_words = any(column.categories for column in columns)
        rest = without(
            rest, find_ids(table, rest), (p for p in rest if not has_words and holds_words(table, p))
        )
    if len(rest) != wanted:
        raise _wrong_width(table.source, table.width, wanted)
    return table, rest


def _find_if_there(table: Table, specs: Sequence[str]) -> list[int]:
    """A column that the training file had need not be in a new one."""
    found = []
    for spec in specs:
        with suppress(InputError):
            found += table.find(spec)
    return found


def _conform_arrays(arrays: Arrays, columns: Columns, shape: tuple[int, ...]) -> Matrix:
    """The inputs as (n, *shape). A sparse matrix stays sparse unless it holds images."""
    x, own, source = arrays.values, arrays.columns, arrays.source
    wanted, layout, names = math.prod(shape), _layout(columns), header_names(columns)
    if own and arrays.is_open:
        absent = tuple(set(names) - set(arrays.names or ()) if set(names) & set(arrays.names or ()) else ())
        x = scipy.sparse.csr_array(
            (x.data, x.indices, x.indptr), (len(arrays), max(wanted, len(own) + len(absent)))
        )
        arrays, own = replace(arrays, values=x, names=(*(arrays.names or ()), *absent)), None
    if arrays.names and names:
        positions = _by_name(arrays, names)
        x, own = take_columns(x, positions), own and tuple(own[position] for position in positions)
    elif layout and not own and x.ndim == 2 and x.shape[1] == layout[1] != wanted:
        x = take_columns(x, layout[0])
    if x.shape[1:] != shape:
        is_flat = x.ndim == 2 or len(shape) == 1
        if is_flat and math.prod(x.shape[1:]) != wanted:
            raise _wrong_width(source, math.prod(x.shape[1:]), wanted)
        if not is_flat and [size for size in x.shape[1:] if size > 1] != [size for size in shape if size > 1]:
            raise InputError(f"{source} has images of shape {x.shape[1:]}, but the model's are {shape}")
        x = (x.toarray() if scipy.sparse.issparse(x) else x).reshape(x.shape[0], *shape)
    if own and columns and any(a.categories != b.categories for a, b in zip(own, columns, strict=True)):
        frame = pd.DataFrame(x)  # spell its own categories out, to code them as the model's
        for position, column in enumerate(own):
            if column.categories is not None:
                spelt = np.array([*column.categories, np.nan, "\0unseen"], dtype=object)
                frame[position] = spelt[np.nan_to_num(x[:, position], nan=-2).astype(int)]
        return code_inputs(Table(source, frame, tuple(names)), range(wanted), columns, DataOptions())
    for position, column in enumerate(() if own or scipy.sparse.issparse(x) else columns):
        count = len(column.categories or ())
        if count and not np.isin(np.nan_to_num(x[:, position]), np.arange(-1, count)).all():
            raise InputError(
                f"{source}: {column.name!r} is categorical, so an array must hold positions among its "
                f"{count} categories; give a DataFrame to use the values themselves"
            )
    return x
