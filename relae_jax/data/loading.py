"""From a name, a file or data in memory to a Dataset."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from relae_jax.data.arrays import Arrays, array_table, checked
from relae_jax.data.dataset import Dataset
from relae_jax.data.matching import Columns, Shape, header_names, match_content
from relae_jax.data.options import DataOptions
from relae_jax.data.sources import read_source
from relae_jax.data.tables.columns import read_ids
from relae_jax.data.tables.formats import Content, read_content
from relae_jax.data.tables.labels import Picked, label_columns, read_labels
from relae_jax.data.tables.layout import Known
from relae_jax.data.tables.meaning import Picker, interpret, labelled
from relae_jax.data.tables.table import Table, counted, listed, match_names
from relae_jax.errors import InputError, unknown

# These may be data in memory as well as paths, so they travel beside the options.
SOURCES = ("labels", "test", "test_labels")


def load_data(source: Any, label: str | int | None = None, labels: Any = None, **options: Any) -> Dataset:
    """Read a named set, a file, a folder, an array, a sparse matrix or a DataFrame.

    `label` is the column that holds the labels, and `labels` a second file or an array of them. The other
    keywords are the fields of `DataOptions`. The result's `notes` say what was assumed.
    """
    given = {"labels": labels, **{name: options.pop(name, None) for name in SOURCES[1:]}}
    settings = _options({**options, "label": label})
    name = _name(source, "the data")
    source = _named_or_same(source, settings)
    changes = (settings.label, settings.task, settings.group, settings.time, *given.values())
    if (
        isinstance(source, Dataset)
        and all(c is None for c in changes)
        and not (settings.drop or settings.ids)
    ):
        return source
    content = _read(source, settings, None, name)
    dataset, picked = interpret(content, settings, _label_file(given["labels"], settings))
    if isinstance(source, Dataset):
        keeps_labels = label is None and labels is None
        settings = dataclasses.replace(
            settings, task=settings.task or (source.task if keeps_labels else None)
        )
        kept = {name: getattr(source, name) for name in ("groups", "time") if getattr(dataset, name) is None}
        read = [note for note in source.notes if source.is_images and "left out" in note]
        dataset = dataclasses.replace(dataset, notes=(*read, *dataset.notes), **kept)
    if picked is not None:
        labels = read_labels(_in_order(picked, dataset, content), settings.task)
        dataset = labelled(dataset, labels, content.source)

    test: Content | None = content.test if isinstance(content, Arrays) else None
    if given["test"] is not None:
        rows = _named_or_same(given["test"], settings, dataset.x.shape[1:])
        test = _read(rows, settings, header_names(dataset.columns), _name(given["test"], "the test data"))
    if test is not None:
        dataset = _with_test(dataset, test, given["test_labels"], picked, content, settings)
    elif given["test_labels"] is not None:
        raise InputError("--test-labels needs the test rows too; give --test")
    size = " × ".join(f"{size:,}" for size in dataset.x.shape[1:])
    shape = (
        f"{len(dataset):,} images of {size}"
        if dataset.is_images
        else f"{len(dataset):,} rows × {size} inputs"
    )
    return dataclasses.replace(dataset, notes=(f"{content.source}: {shape}", *dataset.notes))


def load_like(source: Any, columns: Columns, shape: Shape, **options: Any) -> Dataset:
    """Read new rows for a trained model; `columns` and `shape` are the training set's `.columns` and
    `.x.shape[1:]`. Every row is kept, with its IDs. Columns that the model does not take are passed over.
    """
    settings = _options({name: value for name, value in options.items() if name not in SOURCES})
    rows = _named_or_same(source, settings, shape)
    content = _read(rows, settings, header_names(columns), _name(source, "the data"))
    return match_content(content, columns, shape, settings)[0]


def _options(keywords: dict[str, Any]) -> DataOptions:
    names = [field.name for field in dataclasses.fields(DataOptions)]
    for name in keywords.keys() - set(names):
        raise unknown("data option", name, names)
    return DataOptions(**keywords)


def _name(source: Any, in_memory: str) -> str:
    return Path(source).name if isinstance(source, str | os.PathLike) else in_memory


def _named_or_same(source: Any, options: DataOptions, shape: Shape = ()) -> Any:
    """A named set or a folder as a Dataset, with images brought to `shape`; any other source as it is."""
    if not isinstance(source, str | os.PathLike):
        return source
    dataset = read_source(os.fspath(source), options, tuple(shape) or None)
    return source if dataset is None else dataset


def _read(source: Any, options: DataOptions, known: Known, name: str) -> Content:
    content = read_content(source, options, known, name)
    if isinstance(content, Table):
        return content.trimmed() if known is None else content
    if (options.categorical or options.missing) and content.x.ndim == 2 and not isinstance(source, Dataset):
        table = array_table(content.x, content.source, options)
        if content.test is None and not content.others:
            return table
        raise InputError(
            f"--categorical and --missing do not apply to {content.source}; mark missing cells with NaN"
        )
    return dataclasses.replace(content, x=checked(content.x, content.source))


def _label_file(source: Any, options: DataOptions) -> Picked | None:
    """The labels of a second file, which has its own dialect and header. `--label` picks a column."""
    if source is None or options.unlabelled:
        return None
    plain = DataOptions(missing=options.missing, encoding=options.encoding)
    content = read_content(source, plain, name="the labels")
    if isinstance(content, Arrays):
        if content.others and (name := options.label or content.label):
            return Picker(content).pick(name)
        content = array_table(content.x, content.source, plain)
    content = content.trimmed()
    return label_columns(content) if options.label is None else Picker(content).pick(options.label)


def _in_order(picked: Picked, dataset: Dataset, content: Content) -> Picked:
    """Labels that come with the data's own ID column follow it, whatever their order."""
    table = picked.table
    if table is content or not table.names or not dataset.ids:
        return picked
    for name, position in zip(dataset.ids, match_names(dataset.ids, table.names), strict=True):
        if position is None or position in picked.positions:
            continue
        [theirs] = (read_ids(table, [position]) or {}).values()
        if np.array_equal(theirs, dataset.ids[name]):
            return picked
        index = pd.Index(theirs)
        order = index.get_indexer(dataset.ids[name]) if index.is_unique else np.array([-1])
        if (order < 0).any():
            raise InputError(f"the IDs in {name!r} differ between {content.source} and {table.source}")
        return Picked(
            dataclasses.replace(table, frame=table.frame.iloc[order], written=None), picked.positions
        )
    return picked


def _with_test(
    dataset: Dataset,
    content: Content,
    labels: Any,
    label: Picked | None,
    training: Content,
    options: DataOptions,
) -> Dataset:
    """Add the test rows, read with the training rows' columns and labelled in the same way."""
    test, content = match_content(content, dataset.columns, dataset.x.shape[1:], options)
    picked = _label_file(labels, options)
    if dataset.y is None or label is None:
        if picked is not None:
            raise InputError(
                "the test rows have labels but the training rows have none; give --label or --labels"
            )
    else:
        picked = picked or _test_label(content, label, training, options, dataset.x.shape[1])
        Picker(content).same_rows(picked.table)
        as_text = dataset.y.dtype.kind == "U" and len(picked.positions) == 1
        found = read_labels(_in_order(picked, test, content), dataset.task, as_text)
        test = labelled(test, found, content.source)
        unseen = dataset.task == "classification" and not set(found.y.tolist()) & set(dataset.y.tolist())
        if unseen or found.y.shape[1:] != dataset.y.shape[1:]:
            raise InputError(
                f"the labels of {content.source} ({listed(np.unique(found.y), 3)}) are unlike "
                f"the training rows' ({listed(np.unique(dataset.y), 3)})"
            )
    note = f"{counted(len(test), 'test row')} from {content.source} (--test)"
    if len(test) < len(content):
        note += f", and {len(content) - len(test):,} with no label left out"
    return dataclasses.replace(dataset, test=test, notes=(*dataset.notes, note))


def _test_label(test: Content, label: Picked, training: Content, options: DataOptions, inputs: int) -> Picked:
    """The test file's own labels: under the training label's names, or in the same place."""
    if isinstance(test, Arrays) and test.label is not None and options.label not in test.others:
        return Picker(test).pick(test.label)
    if isinstance(test, Table) and test.names and label.table.names:
        positions = match_names(map(label.table.name, label.positions), test.names)
        if None not in positions:
            return Picked(test, [position for position in positions if position is not None])
    elif isinstance(test, Table) and label.table is training and test.width == label.table.width:
        return Picked(dataclasses.replace(test, names=label.table.names), label.positions)
    if options.label is not None:
        width = test.width if isinstance(test, Table) else test.x.shape[1]
        if test.others or (isinstance(training, Arrays) and width > inputs):
            return Picker(test).pick(options.label)
    raise InputError(f"{test.source} has no labels, as the training rows do; give them with --test-labels")
