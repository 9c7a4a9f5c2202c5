"""From a name, a file or data in memory to a Dataset."""

from dataclasses import fields, replace
from typing import Any

import pandas as pd

from relae_jax.data.arrays import Arrays, array_table
from relae_jax.data.dataset import Dataset
from relae_jax.data.leaks import with_subjects
from relae_jax.data.matching import Columns, Shape, conform_content, header_names
from relae_jax.data.options import DataOptions
from relae_jax.data.readers import read_any, read_content, read_whole
from relae_jax.data.tables.labels import with_labels
from relae_jax.data.tables.meaning import Picker, interpret
from relae_jax.data.tables.table import Content, Table, counted, find_name, match_names
from relae_jax.errors import InputError, unknown


def load_data(source: Any, label: str | int | None = None, labels: Any = None, **options: Any) -> Dataset:
    """Read a named set, a file, a folder, an array, a sparse matrix, a DataFrame or an AnnData.

    `label` is the column that holds the labels, and `labels` a second file or an array of them. The other
    keywords are the fields of `DataOptions`. The result's `notes` say what was assumed.

    >>> load_data("digits")
    Dataset(1,797 images of 8 × 8, task=classification, 0 test rows)
    """
    test, test_labels = options.pop("test", None), options.pop("test_labels", None)
    return read_dataset(source, _options({**options, "label": label}), labels, test, test_labels)


def read_dataset(source: Any, options: DataOptions, labels: Any, test: Any, test_labels: Any) -> Dataset:
    """The labels and the test rows may be data in memory, so they travel beside the options."""
    if whole := read_whole(source, options):
        changes = (options.label, options.task, options.group, options.time, labels, test, test_labels)
        if all(c is None for c in changes) and not (options.drop or options.ids or options.transpose):
            return whole
        if options.label is None and labels is None:  # it keeps its labels, or its lack of them
            options = replace(options, task=options.task or whole.task, label=None if whole.task else "none")
    ours, theirs = getattr(source, "index", None), getattr(labels, "index", None)
    may_join = isinstance(ours, pd.RangeIndex) and isinstance(theirs, pd.Index) and theirs.isin(ours).all()
    if may_join and not pd.Index(ours).equals(theirs):
        raise InputError("the labels' index is not the rows'; reindex them to join, or give an array")
    content = read_content(whole or source, options)
    data, label = interpret(content, options, _label_file(labels, options))
    if whole:
        data = replace(data, **{n: getattr(whole, n) for n in ("groups", "time") if getattr(data, n) is None})
    elif not options.is_version_1:
        data = with_subjects(data)

    held_out = getattr(content, "test", None)
    if test is not None:
        test = read_whole(test, options, data.x.shape[1:]) or test
        held_out = read_content(test, options, header_names(data.columns), "the test data")
    if test_labels is not None and (held_out is None or (label is None and not options.unlabelled)):
        raise InputError("--test-labels needs the test rows (--test), and labels for the training rows")
    if held_out is None:
        return data
    test = conform_content(held_out, data.columns, data.x.shape[1:], options)
    picker = Picker(held_out, options)
    if label is not None:
        second = _label_file(test_labels, options)
        found = picker.paired(second, None if labels is None else options.label) if second else None
        test = with_labels(test, found or _own_labels(picker, label, content, data), options, like=data)
    note = f"{counted(len(test), 'test row')} from {held_out.source} (--test)"
    return replace(data, test=test, notes=(*data.notes, note, *picker.notes))


def load_like(source: Any, columns: Columns, shape: Shape, **options: Any) -> Dataset:
    """Read new rows for a trained model; `columns` and `shape` are the training set's `.columns` and
    `.x.shape[1:]`. Every row is kept, with its IDs. Columns that the model does not take are passed over.
    """
    whole = read_whole(source, settings := _options(options), tuple(shape))
    content = read_content(whole or source, settings, header_names(columns))
    data = conform_content(content, columns, shape, settings)
    test = load_like(whole.test, columns, shape) if whole and whole.test else None
    return replace(data, test=test, notes=(*content.notes, *data.notes))


def _options(keywords: dict[str, Any]) -> DataOptions:
    names = [field.name for field in fields(DataOptions)]
    for name in keywords.keys() - set(names):
        raise unknown("data option", name, names)
    return DataOptions(**keywords)


def _label_file(source: Any, options: DataOptions) -> Table | None:
    """A second file, which has its own dialect and header."""
    if source is None or options.unlabelled:
        return None
    plain = type(options)(missing=options.missing, encoding=options.encoding)
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or "label")
    content = read_any(source, plain, None, "the labels")
    if isinstance(content, Arrays) and content.others and (name := options.label or content.label):
        return content.others[find_name(name, content.others, "array")]()
    if isinstance(content, Table):
        return content.trimmed()
    return array_table(content.values, content.source, plain)


def _own_labels(picker: Picker, label: Table, training: Content, data: Dataset) -> Table:
    """The test file's labels: under the training label's names, or in the same place."""
    test, spec = picker.content, picker.options.label
    if isinstance(test, Arrays) and test.label in test.others and spec not in test.others:
        return picker.pick(test.label or "")
    if isinstance(test, Table) and (test := test.trimmed()).names and label.names:
        if None not in match_names(label.names, test.names):
            return test.select(test.find(*label.names))
    elif isinstance(test, Table) and (label.source, test.width) == (training.source, training.width):
        places = test.find(spec) if spec else training.values.columns.get_indexer(label.values.columns)
        return replace(test.select(places), names=label.names)
    if spec and (test.others or (isinstance(training, Arrays) and test.width > data.x.shape[1])):
        return picker.pick(spec)
    raise InputError(f"{test.source} has no labels, as the training rows do; give them with --test-labels")
