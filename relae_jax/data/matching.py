"""Lining up new data with the columns that a model was trained on."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from relae_jax.data.arrays import Arrays, take_columns
from relae_jax.data.blocks import as_dense, is_sparse
from relae_jax.data.dataset import Column, Dataset, Matrix
from relae_jax.data.options import DataOptions
from relae_jax.data.readers import read_content
from relae_jax.data.tables.columns import code_inputs, read_ids
from relae_jax.data.tables.frames import as_pandas, frame_table
from relae_jax.data.tables.roles import find_ids, holds_words, named_as_label
from relae_jax.data.tables.table import POSITIONAL_NAME, Content, Table, counted, listed, match_names, without
from relae_jax.errors import InputError

Columns = Sequence[Column] | None  # None for images, and for arrays with no names
Shape = Sequence[int]


def conform(x: Any, columns: Columns, shape: Shape) -> Matrix:
    """An array, sparse matrix, DataFrame, AnnData or Dataset as (n, *shape) inputs, coded as `columns` are.

    An array of numbers is taken as `Dataset.x` is: a categorical column holds positions in its categories.
    """
    options, x = DataOptions(), as_pandas(x)
    content = frame_table(x, "the data", options) if isinstance(x, pd.DataFrame) else read_content(x, options)
    return conform_content(content, columns, shape, options).x


def conform_content(content: Any, columns: Columns, shape: Shape, options: DataOptions) -> Dataset:
    """New rows with their IDs: those that `options` name and, unless that is none, those found."""
    columns = tuple(columns or ()) or None
    if isinstance(content, Arrays):
        x = _conform_arrays(content, columns, tuple(shape))
        return Dataset(x, columns=columns, ids=content.ids or None)
    named = [*(options.ids or ()), *filter(None, (options.group, options.time))]
    table, inputs = _locate(content, columns, math.prod(shape), (*named, *options.drop))
    x = code_inputs(table, inputs, columns or (), options).reshape(len(table), *shape)
    extra = without(range(table.width), inputs)
    ids = set(_find_if_there(table, named)).intersection(extra)
    if options.ids != ():
        label = [options.label] if options.label and not (table.names and options.label.isdigit()) else []
        others = without(extra, named_as_label(table, extra), _find_if_there(table, label))
        # A few rows cannot show an ID by its values, but it stands in front, or is text that is not last.
        text = [p for p in others if holds_words(table, p) and p < table.width - 1]
        ids.update(find_ids(table, others), (p for p in text if p < min(inputs) or table[p].is_unique))
        ids.update(p for p in others if p < min(inputs) and table[p].is_unique)
    unseen = [column.name for p, column in enumerate(columns or ()) if column.categories and -1 in x[:, p]]
    lists = {"passed over": [table.name(p) for p in without(extra, ids)], "unseen categories in": unseen}
    notes = tuple(f"{what}: {listed(names)}" for what, names in lists.items() if names)
    return Dataset(x, columns=columns, ids=read_ids(table, sorted(ids)) or None, notes=notes)


def header_names(columns: Columns) -> list[str]:
    """The names that the training file's header gave; none if it had no header."""
    return [column.name for column in columns or () if not POSITIONAL_NAME.fullmatch(column.name)]


def _layout(columns: Columns, wanted: int) -> tuple[list[int], int]:
    """Where the inputs stood in a training file that had no header, and its width."""
    found = [match for column in columns or () if (match := POSITIONAL_NAME.fullmatch(column.name))]
    return [int(match[1]) for match in found], int(found[0][2]) if found else wanted


def _by_name(content: Content, wanted: Sequence[str]) -> list[int]:
    names = list(map(content.name, range(content.width)))
    positions = match_names(wanted, names)
    found = dict(zip(reversed(positions), reversed(wanted), strict=True))  # one column cannot serve for two
    if absent := [name for name, p in zip(wanted, positions, strict=True) if p is None or found[p] != name]:
        raise InputError(
            f"{content.source} lacks {listed(map(repr, absent))}: it has {counted(len(names), 'column')} "
            f"({listed(names, 3)}), and the model trained on {len(wanted)}"
        )
    return [position or 0 for position in positions]


def _wrong_width(source: str, width: int, wanted: int) -> InputError:
    fix = "; name the others with --drop, or add a header" if width > wanted else ""
    return InputError(f"{source} has {counted(width, 'column')}, but the model trained on {wanted:,}{fix}")


def _locate(table: Table, columns: Columns, wanted: int, aside: Sequence[str]) -> tuple[Table, list[int]]:
    """The table, without empty margins if need be, and the position in it of each of the model's inputs."""
    places, full = _layout(columns, wanted)
    # In a few rows, an empty last column may be an input that they all lack.
    if table.trimmed().width == full or table.width not in (wanted, full):
        table = table.trimmed()
    if table.names and (names := header_names(columns)):
        return table, _by_name(table, names)
    if table.width in (wanted, full):
        return table, list(range(wanted)) if table.width == wanted else places
    rest = without(range(table.width), _find_if_there(table, aside))
    if places and places[-1] == table.width - 1:  # the training file's layout, but for the label at its end
        front = (p for p in rest if p < places[0] and table.kinds[p] != "O")
        if all(table.kinds[p] in "iu" and table[p].is_unique for p in front):
            return table, places
    if len(rest) != wanted:
        words = () if any(c.categories for c in columns or ()) else (p for p in rest if holds_words(table, p))
        rest = without(rest, find_ids(table, rest), words)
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
    wanted, names = math.prod(shape), header_names(columns)
    places, full = _layout(columns, wanted)
    if arrays.is_open and arrays.names:
        absent = set(names).difference(arrays.names) if set(names) & set(arrays.names) else ()
        x.resize(len(arrays), max(wanted, arrays.width + len(absent)))
        arrays, own = replace(arrays, names=(*arrays.names, *absent)), None
    if arrays.names and names:
        positions = _by_name(arrays, names)
        x, own = take_columns(x, positions), own and tuple(own[position] for position in positions)
    elif not own and x.ndim == 2 and x.shape[1] == full != wanted:
        x = take_columns(x, places)
    if x.shape[1:] != shape:
        is_flat = x.ndim == 2 or len(shape) == 1
        if is_flat and math.prod(x.shape[1:]) != wanted:
            raise _wrong_width(source, math.prod(x.shape[1:]), wanted)
        if not is_flat and [size for size in x.shape[1:] if size > 1] != [size for size in shape if size > 1]:
            raise InputError(f"{source} has images of shape {x.shape[1:]}, but the model's are {shape}")
        x = (x.toarray() if is_sparse(x) else x).reshape(x.shape[0], *shape)
    if not any(column.categories for column in (*(own or ()), *(columns or ()))) or not columns:
        return x
    frame = pd.DataFrame(as_dense(x))
    for p, column in enumerate(own or columns):  # spell the categories out, to code them as the model's
        if column.categories is not None:
            spelt = {-1: "\0unseen", **dict(enumerate(column.categories))}
            if not frame[p].dropna().isin(spelt).all():
                raise InputError(f"{source}: {column.name!r} is categorical; give its codes, or a DataFrame")
            frame[p] = frame[p].map(spelt).astype(object)
    return code_inputs(Table(source, frame, tuple(names)), range(wanted), columns, DataOptions())
