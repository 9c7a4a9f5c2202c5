"""Lining up new data with the columns that a model was trained on."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from relae_jax.data.arrays import Arrays, as_array, checked, take
from relae_jax.data.dataset import Column, Dataset, Matrix
from relae_jax.data.options import DataOptions
from relae_jax.data.tables.columns import code_inputs, fit_inputs, read_ids
from relae_jax.data.tables.formats import Content, read_content
from relae_jax.data.tables.frames import frame_table
from relae_jax.data.tables.roles import find_ids, holds_words, named_as_label
from relae_jax.data.tables.table import POSITIONAL_NAME, Table, counted, listed, match_names
from relae_jax.errors import InputError

Columns = Sequence[Column] | None
Shape = Sequence[int]


def from_frame(frame: pd.DataFrame) -> Dataset:
    """Every column as an input, with no guessing: text and category dtypes are categories, dates numbers."""
    table = frame_table(frame, "the data", DataOptions())
    x, columns = fit_inputs(table, range(table.width), DataOptions())
    return Dataset(x, columns=columns)


def conform(x: Any, columns: Columns, shape: Shape) -> Matrix:
    """An array, sparse matrix, DataFrame or Dataset as (n, *shape) inputs, coded as `columns` are.

    An array of numbers is taken as `Dataset.x` is: a categorical column holds positions in its categories.
    """
    options = DataOptions()
    if isinstance(x, pd.DataFrame):
        content: Content = frame_table(x, "the data", options)
    else:
        content = read_content(x if isinstance(x, Dataset) else as_array(x, "the data"), options)
    if isinstance(content, Arrays):
        return _match_arrays(content, columns, shape)
    content, positions = _locate(content, columns, shape, guess=False)
    return code_inputs(content, positions, columns, options).reshape(len(content), *shape)


def match_content(
    content: Content, columns: Columns, shape: Shape, options: DataOptions
) -> tuple[Dataset, Content]:
    """New rows with their IDs, and the content that their column positions refer to."""
    columns = tuple(columns) if columns else None
    if isinstance(content, Arrays):
        return Dataset(_match_arrays(content, columns, shape), columns=columns, ids=content.ids), content
    named_ids = (*(options.ids or ()), *filter(None, (options.group, options.time)))
    table, inputs = _locate(content, columns, shape, aside=(*named_ids, *options.drop))
    x = code_inputs(table, inputs, columns, options).reshape(len(table), *shape)
    extra = sorted(set(range(table.width)).difference(inputs))
    ids = {position for spec in named_ids for position in _find_if_there(table, spec)}.intersection(extra)
    if options.ids is None:
        label = {*named_as_label(table, extra), *_find_if_there(table, options.label or "none")}
        others = [position for position in extra if position not in label]
        ids.update(find_ids(table, others))
        # A few rows cannot show an ID by its values, but it stands in front, or is text that is not last.
        for p in others:
            is_text, is_unique = holds_words(table, p), table.frame[p].is_unique
            if (is_text or is_unique) if p < min(inputs) else (is_text and is_unique and p < table.width - 1):
                ids.add(p)
    notes = [f"{table.source}: {counted(len(table), 'row')}", *table.notes]
    if passed := [table.name(position) for position in extra if position not in ids]:
        notes.append(f"passed over: {listed(passed)}")
    coded = [(p, column.name) for p, column in enumerate(columns or ()) if column.categories is not None]
    if unseen := [name for position, name in coded if (x[:, position] == -1).any()]:
        notes.append(f"categories that the training rows lack, in: {listed(unseen)}")
    return Dataset(x, columns=columns, ids=read_ids(table, sorted(ids)), notes=tuple(notes)), table


def header_names(columns: Columns) -> list[str]:
    """The names that the training file's header gave; none if it had no header."""
    return [] if not columns or _layout(columns) else [column.name for column in columns]


def _layout(columns: Columns) -> tuple[list[int], int] | None:
    """Where the inputs stood in a training file that had no header, and its width."""
    matches = [POSITIONAL_NAME.fullmatch(column.name) for column in columns or ()]
    found = [match for match in matches if match]
    return ([int(match[1]) for match in found], int(found[0][2])) if found and all(matches) else None


def _by_name(names: Sequence[str], wanted: Sequence[str], source: str) -> list[int]:
    positions = match_names(wanted, names)
    if absent := [name for name, position in zip(wanted, positions, strict=True) if position is None]:
        raise InputError(
            f"{source} lacks {listed(map(repr, absent))}: it has {counted(len(names), 'column')} "
            f"({listed(names, 3)}), and the model was trained on {len(wanted)}"
        )
    found = [position for position in positions if position is not None]
    if len(set(found)) < len(found):
        raise InputError(
            f"{source} lacks a column: two of the model's differ only in letter case, and it has one"
        )
    return found


def _wrong_width(source: str, width: int, wanted: int, hint: str = "") -> InputError:
    return InputError(
        f"{source} has {counted(width, 'column')}, but the model was trained on {wanted:,}{hint}"
    )


def _locate(
    table: Table, columns: Columns, shape: Shape, aside: Collection[str] = (), guess: bool = True
) -> tuple[Table, list[int]]:
    """The table, without empty margins if need be, and the position in it of each of the model's inputs.

    Without names to go by, the columns in `aside` are passed over, and with `guess` plain IDs and labels too.
    """
    wanted, layout, names = math.prod(shape), _layout(columns), header_names(columns)
    full = layout[1] if layout else wanted
    # In a few rows, an empty last column may be an input that they all lack.
    if table.trimmed().width == full or table.width not in (wanted, full):
        table = table.trimmed()
    everything = list(range(table.width))
    if names and table.names:
        return table, _by_name([table.name(position) for position in everything], names, table.source)
    if table.width == wanted:
        return table, everything
    if layout and table.width == full:
        return table, layout[0]
    if not guess:
        raise _wrong_width(table.source, table.width, wanted)
    passed = {position for spec in aside for position in _find_if_there(table, spec)}
    # The training file's layout, but for the label at its end.
    ends_with_inputs = layout is not None and layout[0][-1] == table.width - 1
    if layout and ends_with_inputs and all(p in passed or _may_be_id(table, p) for p in range(layout[0][0])):
        return table, layout[0]
    rest = [position for position in everything if position not in passed]
    if len(rest) == wanted:
        return table, rest
    passed.update(find_ids(table, rest))
    if not any(column.categories for column in columns or ()):
        passed.update(position for position in rest if holds_words(table, position))
    rest = [position for position in rest if position not in passed]
    if len(rest) != wanted:
        hint = "; name the others with --drop, or add a header" if len(rest) > wanted else ""
        raise _wrong_width(table.source, table.width, wanted, hint)
    return table, rest


def _may_be_id(table: Table, position: int) -> bool:
    column = table.frame[position]
    return holds_words(table, position) or (column.dtype.kind in "iu" and column.is_unique)


def _find_if_there(table: Table, spec: str) -> list[int]:
    """A column that the training file had need not be in a new one."""
    try:
        return table.find(spec)
    except InputError:
        return []


def _match_arrays(arrays: Arrays, columns: Columns, shape: Shape) -> Matrix:
    """The inputs as (n, *shape). A sparse matrix stays sparse unless it holds images."""
    shape, x = tuple(shape), arrays.x
    x = checked(x, arrays.source)
    wanted, layout, own = math.prod(shape), _layout(columns), arrays.columns
    if own and header_names(own) and (names := header_names(columns)):
        positions = _by_name([column.name for column in own], names, arrays.source)
        x, own = take(x, positions, axis=1), tuple(own[position] for position in positions)
    elif layout and not own and x.ndim == 2 and x.shape[1] == layout[1] != wanted:
        x = take(x, layout[0], axis=1)
    if x.shape[1:] != shape:
        is_flat = x.ndim == 2 or len(shape) == 1
        same_image = [size for size in x.shape[1:] if size > 1] == [size for size in shape if size > 1]
        if is_flat and math.prod(x.shape[1:]) != wanted:
            raise _wrong_width(arrays.source, math.prod(x.shape[1:]), wanted)
        if not is_flat and not same_image:
            raise InputError(
                f"{arrays.source} has images of shape {x.shape[1:]}, but the model's are {shape}"
            )
        x = (x.toarray() if scipy.sparse.issparse(x) else x).reshape(x.shape[0], *shape)
    if own and columns and any(a.categories != b.categories for a, b in zip(own, columns, strict=True)):
        return code_inputs(_decoded(x, own, arrays.source), range(wanted), columns, DataOptions())
    if not own and columns and not scipy.sparse.issparse(x):
        _check_codes(x, columns, arrays.source)
    return x


def _decoded(x: np.ndarray, columns: Sequence[Column], source: str) -> Table:
    """Inputs with their categories spelt out, ready to be coded another way."""
    frame = pd.DataFrame(x)
    for position, column in enumerate(columns):
        if column.categories is not None:
            spelt = np.array([*column.categories, np.nan, "\0unseen"], dtype=object)
            frame[position] = spelt[np.nan_to_num(x[:, position], nan=-2).astype(int)]
    return Table(source, frame, tuple(column.name for column in columns))


def _check_codes(x: np.ndarray, columns: Sequence[Column], source: str) -> None:
    for position, column in enumerate(columns):
        if column.categories is not None:
            codes = x[:, position]
            if not (np.isin(codes, np.arange(-1, len(column.categories))) | np.isnan(codes)).all():
                raise InputError(
                    f"{source}: {column.name!r} is categorical, so an array must hold positions among its "
                    f"{len(column.categories)} categories; give a DataFrame to use the values themselves"
                )
