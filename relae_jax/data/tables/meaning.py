"""Giving each column its part (input, label, ID, group or time), and saying what was assumed."""

from dataclasses import dataclass, field, replace

from relae_jax.data import arrays, leaks
from relae_jax.data.arrays import Arrays
from relae_jax.data.dataset import Column, Dataset
from relae_jax.data.matching import conform_content
from relae_jax.data.options import DataOptions, Version1Options
from relae_jax.data.tables import roles
from relae_jax.data.tables.columns import fit_inputs, read_ids
from relae_jax.data.tables.labels import label_columns, read_groups, read_time, with_labels
from relae_jax.data.tables.pairing import pair_rows
from relae_jax.data.tables.table import Content, Table, counted, listed, match_names, without
from relae_jax.errors import InputError


@dataclass
class Picker:
    """Finds the columns that flags point at, and remembers those that can no longer be inputs."""

    content: Content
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


def interpret(content: Content, options: DataOptions, second: Table | None) -> tuple[Dataset, Table | None]:
    """The rows, and the columns that their labels came from. `second` is a file of labels."""
    picker = Picker(content, options)
    spec = options.label or (content.label if isinstance(content, Arrays) else None)
    label = picker.paired(second, options.label) if second else None
    if label is None and spec and not options.unlabelled:
        label = picker.pick(spec)
    of_label = list(picker.taken)
    group, time = (picker.pick(spec) if spec else None for spec in (options.group, options.time))
    dropped = content.find(*options.drop)
    ids = sorted({*content.find(*options.ids or ()), *without(picker.taken, of_label), *picker.keys})
    inputs = without(range(content.width), of_label, dropped, ids)
    copies = []
    if isinstance(content, Table):
        if options.ids is None:
            spoken_for = (
                content.find(*options.categorical),
                content.label,
                roles.named_as_label(content, inputs),
            )
            if not options.is_version_1:
                roles.refuse_unclear(content, without(inputs, *spoken_for))
            ids = sorted(ids + roles.find_ids(content, without(inputs, *spoken_for)))
        inputs = without(inputs, ids)
        if label is None and not options.unlabelled and (of_label := roles.find_label(content, inputs)):
            label = content.select(of_label)
        elif label is not None and not of_label:  # the labels come from elsewhere, but may be here too
            named = set(match_names(label.names or (), content.names or ()))
            copies = [p for p in inputs if p in named] + roles.named_as_label(content, inputs)
        inputs = without(inputs, of_label, copies)

    if isinstance(options, Version1Options) and options.columns:
        dataset = conform_content(content, options.columns, [len(options.columns)], options)
    else:
        dataset = _inputs(content, inputs, options)
    if label is not None:
        dataset = with_labels(dataset, label, options)
        if not options.is_version_1 and (found := leaks.renamings(dataset)):
            copies += [inputs[position] for position in found]
            inputs = without(inputs, copies)
            rest = _inputs(content, inputs, options)
            dataset = replace(dataset, x=rest.x, columns=rest.columns)
    elif not options.unlabelled and not options.is_version_1:
        leaks.refuse_likely_label(dataset, content, inputs)

    left_out = {"as IDs or dates (--ids)": without(ids, picker.taken), "as a copy of the label": copies}
    left_out["(--drop)"] = dropped
    notes = [f"left out {why}: {listed(map(content.name, some))}" for why, some in left_out.items() if some]
    if coded := [p for p, column in zip(inputs, dataset.columns or (), strict=False) if column.categories]:
        notes.append(f"categories, to be one-hot (--categorical): {listed(map(content.name, coded))}")
    if missing := arrays.count_missing(dataset.x):
        notes.append(f"{counted(missing, 'missing cell')} (--missing), filled in from the training rows")
    if group:
        dataset = replace(dataset, groups=(groups := read_groups(group)))
        notes.append(f"{counted(len(set(groups)), 'group')} by {options.group} (--group)")
    if time:
        dataset = replace(dataset, time=read_time(time, options))
        notes.append(f"in time order by {options.time} (--time)")
    how = "--label" if second or options.label else "assumed; --label chooses another, or none"
    names = label and (listed(label.names, 3) if label.names else options.label or label.source)
    notes.append(f"label: {names} ({how})" if label else "no label (--label, --labels)")
    own = read_ids(content.select(ids), range(len(ids))).values() if ids else ()
    found_ids = getattr(content, "ids", {}) | dict(zip(map(content.name, ids), own, strict=True))
    notes = [*content.notes, *notes, *picker.notes, *dataset.notes]
    return replace(dataset, ids=found_ids or None, notes=tuple(notes)), label


def _inputs(content: Content, inputs: list[int], options: DataOptions) -> Dataset:
    if not inputs:
        fix = "check --label, --ids and --delimiter"
        raise InputError(f"{content.source} has no columns left as inputs beside its labels and IDs; {fix}")
    if isinstance(content, Table):
        x, columns = fit_inputs(content, inputs, options)
        return Dataset(x, columns=columns)
    assert isinstance(content, Arrays)
    if len(inputs) == content.width:
        return Dataset(content.values, columns=content.columns)
    columns = tuple(content.columns[p] if content.columns else Column(content.input_name(p)) for p in inputs)
    return Dataset(arrays.take_columns(content.values, inputs), columns=columns)
