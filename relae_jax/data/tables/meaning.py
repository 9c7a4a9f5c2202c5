"""Giving each column its part (input, label, ID, group or time), and saying what was assumed."""

from dataclasses import dataclass, field, replace
from typing import Any

from relae_jax.data import arrays, leaks
from relae_jax.data.dataset import Column, Dataset
from relae_jax.data.matching import conform_content
from relae_jax.data.options import DataOptions, Version1Options
from relae_jax.data.tables import roles
from relae_jax.data.tables.columns import fit_inputs, read_ids
from relae_jax.data.tables.labels import label_columns, read_groups, read_time, with_labels
from relae_jax.data.tables.pairing import pair_rows
from relae_jax.data.tables.table import Table, counted, listed, match_names, without
from relae_jax.errors import InputError


@dataclass
class Picker:
    """Finds the columns that flags point at, and remembers those that can no longer be inputs."""

    content: Any
    options: DataOptions
    taken: list[int] = field(default_factory=list)
    keys: list[int] = field(default_factory=list)
    """The columns by which the rows of another table were paired."""
    notes: list[str] = field(default_factory=list)

    def pick(self, spec: str) -> Table:
        """A column or a range; another sheet, array or annotation; or `SHEET!COLUMN`."""
        content, others = self.content, list(self.content.others)
        name, _, column = (spec, "", "") if spec in others else spec.partition("!")
        name = f"column {name}" if f"column {name}" in others else name  # a Dataset's unnamed ID
        is_column = isinstance(content, Table) and match_names([spec], content.names or ()) != [None]
        if (other := match_names([name], others)[0]) is not None and not is_column:
            return self.paired(content.others[others[other]]().trimmed(), column or None)
        self.taken += (positions := content.find(spec))
        return content.select(positions)

    def paired(self, other: Table, spec: str | None) -> Table:
        """The columns `spec` of another table, or else its labels, in the order of the content's rows."""
        wanted = other.find(spec) if spec else list(other.label)
        other, keys = pair_rows(self.content, other, wanted, self.options)
        self.keys += keys
        self.notes += other.notes if isinstance(self.content, Table) or not self.content.others else ()
        return other if wanted else label_columns(other)


def interpret(content: Any, options: DataOptions, second: Table | None) -> tuple[Dataset, Table | None]:
    """The rows, and the columns that their labels came from. `second` is a file of labels."""
    picker, is_table, is_old = Picker(content, options), isinstance(content, Table), options.is_version_1
    own = content.label if content.label in content.others else None
    spec = None if options.unlabelled else options.label or own
    label = picker.paired(second, options.label) if second else picker.pick(spec) if spec else None
    of_label, dropped, copies = list(picker.taken), content.find(*options.drop), []
    group, time = (picker.pick(spec) if spec else None for spec in (options.group, options.time))
    ids = sorted({*content.find(*options.ids or ()), *without(picker.taken, of_label), *picker.keys})
    inputs = without(range(content.width), of_label, dropped, ids)
    if is_table:
        named = roles.named_as_label(content, inputs)
        if options.ids is None:
            free = without(inputs, content.find(*options.categorical), content.label, named)
            roles.refuse_unclear(content, [] if is_old else free)
            inputs = without(inputs, ids := sorted(ids + roles.find_ids(content, free)))
        if label is None and not options.unlabelled and (of_label := roles.find_label(content, inputs)):
            label = content.select(of_label)
        elif label is not None and not of_label:  # the labels come from elsewhere, but may be here too
            same = {*named, *match_names(label.names or (), content.names or ())}
            copies = [position for position in inputs if position in same]
        inputs = without(inputs, of_label, copies)

    data = _inputs(content, inputs, options)
    if label is not None:
        data = with_labels(data, label, options)
        if not is_old and (found := [inputs[position] for position in leaks.renamings(data)]):
            copies, rest = copies + found, _inputs(content, inputs := without(inputs, found), options)
            data = replace(data, x=rest.x, columns=rest.columns)
    elif not options.unlabelled and not is_old:
        leaks.refuse_likely_label(data, content, inputs)
    own_ids = read_ids(content, ids)
    groups, times = read_groups(group) if group else None, read_time(time, options) if time else None

    coded = [p for p, column in zip(inputs, data.columns or (), strict=False) if column.categories]
    lists = {"left out as IDs or dates (--ids)": without(ids, picker.taken), "left out (--drop)": dropped}
    lists |= {"left out as a copy of the label": copies, "categories, to be one-hot (--categorical)": coded}
    how = "--label" if second or options.label else "assumed; --label chooses another, or none"
    missing = arrays.count_missing(data.x)
    notes: Any = (
        *content.notes,
        *(f"{what}: {listed(map(content.name, some))}" for what, some in lists.items() if some),
        missing and f"{counted(missing, 'missing cell')} (--missing), filled in from the training rows",
        groups is not None and f"{counted(len(set(groups)), 'group')} by {options.group} (--group)",
        time and f"in time order by {options.time} (--time)",
        f"label: {listed(label.names or [spec or label.source])} ({how})" if label else "no label (--label)",
        *picker.notes,
        *data.notes,
    )
    data = replace(data, ids=content.ids | own_ids or None, groups=groups, time=times)
    return replace(data, notes=tuple(filter(None, notes))), label


def _inputs(content: Any, inputs: list[int], options: DataOptions) -> Dataset:
    if isinstance(options, Version1Options) and options.columns:
        return conform_content(content, options.columns, [len(options.columns)], options)
    if not inputs:
        raise InputError(f"{content.source} has no columns left as inputs; check --label, --ids, --delimiter")
    if isinstance(content, Table):
        return fit_inputs(content, inputs, options)
    if len(inputs) == content.width:
        return Dataset(content.values, columns=content.columns)
    columns = content.columns or [Column(content.input_name(p)) for p in range(content.width)]
    return Dataset(arrays.take_columns(content.values, inputs), columns=tuple(columns[p] for p in inputs))
