"""Files of arrays: .npy, .npz, sparse .npz, .mat and .h5ad."""

import re
import warnings
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse

from relae_jax.data.arrays import Arrays, array_table, as_array
from relae_jax.data.dataset import Column, Matrix
from relae_jax.data.options import DataOptions
from relae_jax.data.tables.frames import frame_table
from relae_jax.data.tables.roles import LABEL_NAMES
from relae_jax.data.tables.table import Table, distinct_names, listed, match_names
from relae_jax.errors import InputError, check_limit, import_extra, unknown

INPUT_KEYS = ("x", "data", "features", "images", "inputs", "fea", "arr0", "")
LABEL_KEYS = ("y", "labels", "label", "targets", "target", "class", "classes", "gnd", "arr1")


def read_npy(path: Path, options: DataOptions) -> Arrays:
    try:
        return Arrays(path.name, np.load(path, mmap_mode="r", allow_pickle=False))
    except (ValueError, EOFError) as error:
        if re.search("pickle|Python objects", str(error)):
            raise InputError(f"{path.name} holds no array of numbers; pickles are never read") from error
        raise InputError(f"{path.name} is truncated or damaged ({error}); save or copy it again") from error


def read_npz(path: Path, options: DataOptions) -> Arrays:
    def load(key: str) -> np.ndarray:
        with np.load(path, allow_pickle=False) as archive:
            try:
                return archive[key]
            except ValueError as error:
                if "pickle" not in str(error):
                    raise
                raise InputError(
                    f"{path.name}: {key!r} holds objects, and pickles are never read; save numbers or str"
                ) from error

    with zipfile.ZipFile(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
    if {"format", "shape", "data"} <= set(keys):
        matrix = scipy.sparse.load_npz(path)
        check_limit("rows", matrix.shape[0])
        matrix = scipy.sparse.csr_array(matrix)
        matrix.check_format()
        return Arrays(path.name, matrix)
    return _from_named(path.name, keys, load, options)


def read_mat(path: Path, options: DataOptions) -> Arrays:
    from scipy.io import loadmat

    try:
        variables = loadmat(path)
    except NotImplementedError as error:
        raise InputError(f"{path.name} is a MATLAB 7.3 file; save it again with save(..., '-v7')") from error

    def load(key: str) -> Matrix:
        values = variables[key]
        if values.dtype == object:  # a cell array wraps each string or number in an array
            return np.array(
                [np.ravel(cell)[0] if np.size(cell) else "" for cell in values.ravel()], dtype=object
            )
        return values

    return _from_named(path.name, [key for key in variables if not key.startswith("__")], load, options)


def _from_named(source: str, keys: list[str], load: Callable[[str], Matrix], options: DataOptions) -> Arrays:
    """Tell inputs, labels and a test split apart by names such as X, y, x_train and test_labels."""

    def parts(key: str) -> tuple[bool, str]:
        plain = re.sub(r"[\W_]", "", key.casefold())
        return "test" in plain, re.sub("train(ing)?|test(ing)?", "", plain)

    def find(stems: Sequence[str], test: bool) -> str | None:
        return next((key for stem in stems for key in keys if parts(key) == (test, stem)), None)

    def split(key: str, test: bool) -> Arrays:
        x, label = as_array(load(key), source), find(LABEL_KEYS, test)
        label = None if label == key else label
        note = f"inputs from {key!r} (--key)"
        # MATLAB's habit is one sample to a column, which the labels' count gives away.
        counts = load(label).shape if label and x.ndim > 1 else ()
        if counts and x.shape[0] not in counts and x.shape[-1] == max(counts):
            x = as_array(x.T if x.ndim == 2 else np.moveaxis(x, -1, 0), source)
            note += ", whose last axis counts the rows, as the labels show"

        def other(name: str) -> Table:
            values = load(name)
            turned = values.ndim == 2 and values.shape[0] != x.shape[0] == values.shape[1]
            return array_table(values.T if turned else values, f"{source}, array {name!r}", options)

        # In the test split, --label y_train means y_test.
        twins = {name: find([parts(name)[1]], True) if test else None for name in keys}
        others = {name: partial(other, twins[name] or name) for name in keys if name != key}
        rest = [name for name in others if name != label and not parts(name)[0]]
        note += f"; the file also holds {listed(rest)}" if rest else ""
        return Arrays(source, x, others, label, notes=(note,))

    if options.key is not None:
        if (position := match_names([options.key], keys)[0]) is None:
            raise unknown("array", options.key, keys)
        key: str | None = keys[position]
    else:
        unlabelled = [key for key in keys if parts(key)[1] not in LABEL_KEYS and key != options.label]
        alone = keys if len(keys) == 1 else unlabelled if len(unlabelled) == 1 else [None]
        key = find(INPUT_KEYS, False) or alone[0]
    if key is None:
        raise InputError(f"{source} holds {listed(keys) or 'no arrays'}; say which is the inputs with --key")
    is_test, stem = parts(key)
    test_key = None if is_test else find([stem], True)
    arrays = split(key, is_test)
    return replace(arrays, test=split(test_key, True)) if test_key else arrays


def read_h5ad(path: Path, options: DataOptions) -> Arrays:
    """Cells are rows and genes are columns; the label, group and time are columns of `obs`."""
    anndata = import_extra("anndata", "h5ad")
    with warnings.catch_warnings(action="ignore"):  # about parts of older files that are not used here
        data = anndata.read_h5ad(path)
    layers = {"X": data.X, **{name: layer for name, layer in data.layers.items() if name}, **data.obsm}
    layers = {name: layer for name, layer in layers.items() if layer is not None}
    if (position := match_names([options.key or "X"], list(layers))[0]) is None:
        raise unknown("layer (--key)", options.key or "X", layers)
    key = list(layers)[position]
    genes = None if key in data.obsm else tuple(map(Column, distinct_names(map(str, data.var_names))))
    others = {name: partial(frame_table, data.obs[[name]], path.name, options) for name in data.obs}
    label = next((name for name in others if name.casefold() in LABEL_NAMES), None)
    note = f"inputs from {key!r} (--key); annotations: {listed(others, 12) or 'none'}"
    ids = {data.obs_names.name or "cell": data.obs_names.to_numpy(object)}
    return Arrays(path.name, as_array(layers[key], path.name), others, label, genes, ids, notes=(note,))
