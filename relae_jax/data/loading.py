"""From a name, a file or data in memory to a Dataset."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from relae_jax.data.arrays import Arrays, array_table
from relae_jax.data.dataset import Dataset
from relae_jax.data.leaks import with_subjects
from relae_jax.data.matching import Columns, Shape, conform_content, header_names
from relae_jax.data.options import DataOptions
from relae_jax.data.readers import read_content, read_whole
from relae_jax.data.tables.labels import with_labels
from relae_jax.data.tables.meaning import Picker, interpret
from relae_jax.data.tables.table import Content, Table, counted, find_name, listed, match_names
from relae_jax.errors import InputError, unknown

SOURCES = ("labels", "test", "test_labels")  # these may be data in memory, so they travel beside the options


def load_data(source: Any, label: str | int | None = None, labels: Any = None, **options: Any) -> Dataset:
    """Read a named set, a file, a folder, an array, a sparse matrix, a DataFrame or an AnnData.

    `label` is the column that holds the labels, and `labels` a second file or an array of them. The other
    keywords are the fields of `DataOptions`. The result's `notes` say what was assumed.
    """
    test, test_labels = options.pop("test", None), options.pop("test_labels", None)
    return read_dataset(source, _options({**options, "label": label}), labels, test, test_labels)


def read_dataset(source: Any, options: DataOptions, labels: Any, test: Any, test_labels: Any) -> Dataset:
    if whole := read_whole(source, options):
        changes = (options.label, options.task, options.group, options.time, labels, test, test_labels)
        if all(change is None for change in changes) and not (
            options.drop or options.ids or options.transpose
        ):
            return whole
        if options.label is None and labels is None:
            options = replace(options, task=options.task or whole.task)
        options = replace(options, label="none") if whole.y is options.label is labels is None else options
    content = read_content(whole or source, options)
    dataset, label = interpret(content, options, _label_file(labels, options))
    if whole:
        kept = {name: getattr(whole, name) for name in ("groups", "time") if getattr(dataset, name) is None}
        dataset = replace(dataset, **kept)
    elif not options.is_version_1:
        dataset = with_subjects(dataset)

    held_out: Content | None = content.test if isinstance(content, Arrays) else None
    if test is not None:
        test = read_whole(test, options, dataset.x.shape[1:]) or test
        held_out = read_content(test, options, header_names(dataset.columns), "the test data")
    if held_out is None:
        if test_labels is not None:
            raise InputError("--test-labels needs the test rows too; give --test")
        return dataset
    test = conform_content(held_out, dataset.columns or (), dataset.x.shape[1:], options)
    if second := _label_file(test_labels, options):
        if label is None:
            raise InputError("the test rows have labels but the training rows have none; give --label")
        second = Picker(held_out, options).paired(second, options.label if labels is not None else None)
    if label is not None and dataset.y is not None:
        test = with_labels(
            test, second or _own_labels(held_out, label, content, options, dataset), options, dataset
        )
        assert test.y is not None
        unseen = dataset.task == "classification" and not set(test.y.tolist()) & set(dataset.y.tolist())
        if unseen or test.y.shape[1:] != dataset.y.shape[1:]:
            raise InputError(
                f"the labels of {held_out.source} ({listed(np.unique(test.y), 3)}) are unlike "
                f"the training rows' ({listed(np.unique(dataset.y), 3)})"
            )
    note = f"{counted(len(test), 'test row')} from {held_out.source} (--test)"
    return replace(dataset, test=test, notes=(*dataset.notes, note, *(second.notes if second else ())))


def load_like(
    source: Any, columns: Columns | None, shape: Shape, usual_ids: Sequence[str] = (), **options: Any
) -> Dataset:
    """Read new rows for a trained model; `columns` and `shape` are the training set's `.columns` and
    `.x.shape[1:]`. Every row is kept, with its IDs. Columns that the model does not take are passed over.
    """
    settings = _options({name: value for name, value in options.items() if name not in SOURCES})
    whole = read_whole(source, settings, tuple(shape))
    content = read_content(whole or source, settings, header_names(columns))
    data = conform_content(content, columns or (), shape, settings, usual_ids)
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
    content = read_content(source, plain, name="the labels")
    if isinstance(content, Arrays) and content.others and (name := options.label or content.label):
        return content.others[find_name(name, content.others, "array")]()
    return content if isinstance(content, Table) else array_table(content.values, content.source, plain)


def _own_labels(
    test: Content, label: Table, training: Content, options: DataOptions, dataset: Dataset
) -> Table:
    """The test file's labels: under the training label's names, or in the same place."""
    picker = Picker(test, options)
    if isinstance(test, Arrays) and test.label is not None and options.label not in test.others:
        return picker.pick(test.label)
    if isinstance(test, Table):
        test, places = test.trimmed(), match_names(label.names or (), test.trimmed().names or ())
        if places and None not in places:
            return test.select([place or 0 for place in places])
        if (
            isinstance(training, Table)
            and label.source == training.source
            and test.width == training.width
            and not (test.names and label.names)
        ):
            return replace(
                test.select(training.values.columns.get_indexer(label.values.columns)), names=label.names
            )
    if options.label and (test.others or (isinstance(training, Arrays) and test.width > dataset.x.shape[1])):
        return picker.pick(options.label)
    raise InputError(f"{test.source} has no labels, as the training rows do; give them with --test-labels")
