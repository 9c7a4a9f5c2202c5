"""Giving each column its part (input, label, ID, group or time), and saying what was assumed."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from relae_jax.data import arrays
from relae_jax.data.arrays import Arrays
from relae_jax.data.dataset import Column, Dataset
from relae_jax.data.options import DataOptions
from relae_jax.data.tables import roles
from relae_jax.data.tables.columns import fit_inputs, read_ids, read_text
from relae_jax.data.tables.formats import Content
from relae_jax.data.tables.labels import (
    Labels,
    Picked,
    describe_labels,
    label_columns,
    read_groups,
    read_time,
)
from relae_jax.data.tables.table import Table, counted, find_columns, listed, match_names, positional_name
from relae_jax.errors import InputError, unknown


@dataclass
class Picker:
    """Finds the columns that flags point at, and remembers those that can no longer be inputs."""

    content: Content
    taken: set[int] = dataclasses.field(default_factory=set)

    def pick(self, spec: str) -> Picked:
        """A column or a range; another sheet, array or annotation; or `SHEET!COLUMN`."""
        content, others = self.content, list(self.content.others)
        is_column = match_names([spec], content.names or ())[0] is not None
        name, _, column = (spec, "", "") if spec in others else spec.partition("!")
        name = f"column {name}" if f"column {name}" in others else name  # a Dataset's unnamed ID
        other = match_names([name], others)[0]
        if other is not None and not (is_column and isinstance(content, Table)):
            table = self.same_rows(content.others[others[other]]().trimmed())
            return Picked(table, table.find(column)) if column else label_columns(table)
        if others and not is_column and not set(spec) <= set("0123456789-:,") and "," not in spec:
            raise InputError(
                f"{content.source}: {unknown('column', spec, [*others, *(content.names or ())])}"
            )
        if isinstance(content, Table):
            picked = Picked(content, content.find(spec))
            self.taken.update(picked.positions)
            return picked
        positions = self.find(spec)
        self.taken.update(positions)
        table = arrays.array_table(content.x[:, positions], content.source, DataOptions())
        if content.names or len(positions) == 1:
            table = dataclasses.replace(table, names=tuple(map(content.name, positions)))
        return Picked(table, list(range(len(positions))))

    def find(self, spec: str) -> list[int]:
        content = self.content
        if isinstance(content, Table):
            return content.find(spec)
        if content.x.ndim != 2:
            raise InputError(f"{content.source} holds images, which have no column {spec!r}; see --labels")
        return find_columns(spec, content.names, content.x.shape[1], content.source)

    def find_all(self, specs: tuple[str, ...]) -> list[int]:
        return sorted({position for spec in specs for position in self.find(spec)})

    def same_rows(self, other: Table) -> Table:
        if len(other) != len(self.content):
            header = " beneath its header" if other.names and not other.typed else ""
            raise InputError(
                f"{other.source} has {counted(len(other), 'row')}{header}, but {self.content.source} has "
                f"{len(self.content):,}; each row needs one, in the same order"
            )
        return other


def interpret(content: Content, options: DataOptions, given: Picked | None) -> tuple[Dataset, Picked | None]:
    """The rows without their labels, and the label columns. `given` are the labels of a second file."""
    picker = Picker(content)
    label = given
    if given is not None:
        picker.same_rows(given.table)
    elif options.label is not None and not options.unlabelled:
        label = picker.pick(options.label)
    of_label = set(picker.taken)
    group = None if options.group is None else picker.pick(options.group)
    time = None if options.time is None else picker.pick(options.time)
    dropped = picker.find_all(options.drop)
    ids = sorted({*picker.find_all(options.ids or ()), *(picker.taken - of_label)})
    width = content.width if isinstance(content, Table) else content.x.shape[1]
    inputs = _without(range(width), [*of_label, *dropped, *ids])
    assumed = label is None and not options.unlabelled
    copies = []

    if isinstance(content, Table):
        categorical = set(picker.find_all(options.categorical))
        if options.ids is None:
            spoken_for = [*categorical, *content.label, *roles.named_as_label(content, inputs)]
            ids = sorted(ids + roles.find_ids(content, _without(inputs, spoken_for)))
            inputs = _without(inputs, ids)
        if assumed and (found := roles.find_label(content, inputs)):
            label, inputs = Picked(content, found), _without(inputs, found)
        elif label is not None and label.table is not content:
            copies = _copies(content, inputs, label)
            inputs = _without(inputs, copies)
        _need_inputs(inputs, content)
        x, columns = fit_inputs(content, inputs, options, categorical)
        dataset = Dataset(x, columns=columns, ids=read_ids(content, ids))
    else:
        if assumed and content.label is not None:
            label = picker.pick(content.label)
        _need_inputs(inputs, content)
        dataset = _array_inputs(content, inputs, ids)

    left_out = {
        "as IDs or dates (--ids)": _without(ids, picker.taken),
        "as a copy of the label": copies,
        "(--drop)": dropped,
    }
    notes = [*content.notes]
    notes += [f"left out {why}: {listed(map(content.name, some))}" for why, some in left_out.items() if some]
    if coded := [p for p, column in zip(inputs, dataset.columns or (), strict=False) if column.categories]:
        notes.append(f"categories, to be one-hot (--categorical): {listed(map(content.name, coded))}")
    if missing := arrays.count_missing(dataset.x):
        notes.append(f"{counted(missing, 'missing cell')} (--missing), filled in from the training rows")
    groups = None if group is None else read_groups(group)
    if groups is not None:
        notes.append(f"{counted(len(set(groups)), 'group')} by {group} (--group)")
    if time is not None:
        notes.append(f"in time order by {time} (--time)")
    notes.append(_label_note(label, content, assumed))
    times = None if time is None else read_time(time, options)
    return dataclasses.replace(dataset, groups=groups, time=times, notes=tuple(notes)), label


def _label_note(label: Picked | None, content: Content, assumed: bool) -> str:
    if label is None:
        return "no label (--label, --labels)"
    table, where = label.table, str(label)
    if not table.names and table.width == len(label.positions):
        where = table.source
    elif table.source != content.source:
        where += f" of {table.source}"
    return f"label: {where} ({'assumed; --label chooses another, or none' if assumed else '--label'})"


def _without(positions: Iterable[int], removed: Iterable[int]) -> list[int]:
    gone = set(removed)
    return [position for position in positions if position not in gone]


def _need_inputs(inputs: list[int], content: Content) -> None:
    if not inputs:
        raise InputError(
            f"{content.source} has no columns left as inputs beside its labels and IDs; "
            "check --label, --ids and --delimiter"
        )


def _copies(table: Table, inputs: list[int], label: Picked) -> list[int]:
    """Where the labels come from elsewhere, the data may still hold them, by their name or their values."""
    names = [label.table.name(position) for position in label.positions] if label.table.names else []
    found = {*match_names(names, table.names or ()), *roles.named_as_label(table, inputs)}
    values = label.table.frame[label.positions[0]].to_numpy(object)
    first = table.frame.iloc[:20].to_numpy(object)
    alike = np.flatnonzero((np.where(pd.isna(first), None, first) == values[:20, None]).all(axis=0))
    found.update(
        p for p in alike.tolist() if len(values) >= 20 and table.frame[p].tolist() == values.tolist()
    )
    return [position for position in inputs if position in found]


def _array_inputs(content: Arrays, inputs: list[int], ids: list[int]) -> Dataset:
    x, columns = content.x, content.columns
    if len(inputs) == x.shape[1]:
        return Dataset(x, columns=columns, ids=content.ids)
    columns = columns or tuple(Column(positional_name(p, x.shape[1])) for p in range(x.shape[1]))
    named = dict(content.ids or {})
    for position in ids:
        table = arrays.array_table(x[:, [position]], content.source, DataOptions())
        named[content.name(position)] = read_text(table, [0])[0].fillna("").to_numpy(object)
    return Dataset(
        arrays.take(x, inputs, axis=1), columns=tuple(columns[p] for p in inputs), ids=named or None
    )


def labelled(dataset: Dataset, labels: Labels, source: str) -> Dataset:
    """With `y`, and without the rows that have none: a guessed label would be scored as if it were true."""
    notes = dataset.notes
    if not labels.present.any():
        raise InputError(f"no row of {source} has a label; choose another --label, or give --label none")
    if not labels.present.all():
        rows = np.flatnonzero(labels.present)
        notes += (
            f"{counted(len(dataset) - len(rows), 'row')} with no label left out (--label none keeps all)",
        )
        dataset = dataclasses.replace(
            dataset,
            x=arrays.take(dataset.x, rows, axis=0),
            ids=dataset.ids and {name: values[rows] for name, values in dataset.ids.items()},
            groups=None if dataset.groups is None else dataset.groups[rows],
            time=None if dataset.time is None else dataset.time[rows],
        )
    notes += (describe_labels(labels.y, labels.task),)
    return dataclasses.replace(dataset, y=labels.y, task=labels.task, notes=notes)
