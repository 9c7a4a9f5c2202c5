"""Files of arrays: .npy, .npz, sparse .npz, .mat, HDF5 and AnnData."""

import re
import warnings
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from relae_jax.data.arrays import Arrays, array_table, as_array
from relae_jax.data.dataset import Matrix
from relae_jax.data.options import DataOptions
from relae_jax.data.tables.frames import frame_table
from relae_jax.data.tables.roles import LABEL_NAME, SUBJECT_NAME
from relae_jax.data.tables.sparse_files import cells_by_genes
from relae_jax.data.tables.table import Table, distinct_names, find_name, listed
from relae_jax.errors import InputError, check_limit, import_extra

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
        plain = re.sub(r"^(?!train|test).*/|[\W_]", "", key.casefold())  # an HDF5 group's name does not count
        return "test" in plain, re.sub("train(ing)?|test(ing)?", "", plain)

    def find(stems: Sequence[str], test: bool) -> str | None:
        found = next(
            filter(None, ([key for key in keys if parts(key) == (test, stem)] for stem in stems)), []
        )
        return found[0] if len(found) == 1 else None

    def split(key: str, test: bool) -> Arrays:
        x, label = as_array(load(key), source), find(LABEL_KEYS, test)
        label = None if label == key else label
        note = f"inputs from {key!r} (--key)"
        # MATLAB's habit is one sample to a column, which the labels' count gives away.
        counts = load(label).shape if label and x.ndim > 1 else ()
        if counts and not options.transpose and x.shape[0] not in counts and x.shape[-1] == max(counts):
            x = as_array(x.T if x.ndim == 2 else np.moveaxis(x, -1, 0), source)
            note += ", whose last axis counts the rows, as the labels show"

        def other(name: str) -> Table:
            values = load(name)
            turned = values.ndim == 2 and values.shape[0] != x.shape[-options.transpose] == values.shape[1]
            return array_table(values.T if turned else values, f"{source}, array {name!r}", options)

        # In the test split, --label y_train means y_test.
        twins = {name: find([parts(name)[1]], True) if test else None for name in keys}
        others = {name: partial(other, twins[name] or name) for name in keys if name != key}
        rest = [name for name in others if name != label and not parts(name)[0]]
        note += f"; the file also holds {listed(rest)}" if rest else ""
        return Arrays(source, x, notes=(note,), others=others, label=label)

    if options.key is not None:
        key: str | None = find_name(options.key, keys, "array")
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


def read_hdf5(path: Path, options: DataOptions) -> Arrays:
    """AnnData's layout, 10x's, or else named arrays."""
    import h5py

    def load(key: str) -> np.ndarray:
        with h5py.File(path) as file:
            return np.asarray(
                (file[key].asstr() if h5py.check_string_dtype(file[key].dtype) else file[key])[()]
            )

    anndata = import_extra("anndata", "h5ad") if path.suffix.lower() == ".h5ad" else None
    with h5py.File(path) as file:
        if anndata or file.attrs.get("encoding-type") == "anndata":
            with warnings.catch_warnings(
                action="ignore"
            ):  # about parts of older files that are not used here
                return from_anndata(import_extra("anndata", "h5ad").read_h5ad(path), path.name, options)
        if any("pandas_type" in item.attrs for item in file.values()):
            raise InputError(f"{path.name} was written by pandas' to_hdf; save it with to_parquet or to_csv")
        runs = {name: own for name, own in file.items() if isinstance(own, h5py.Group) and "barcodes" in own}
        if runs:
            run = runs[
                find_name(options.key or (min(runs) if len(runs) == 1 else "?"), runs, "genome (--key)")
            ]
            x = scipy.sparse.csc_array(
                tuple(run[part][()] for part in ("data", "indices", "indptr")), run["shape"][()]
            )
            x.check_format()
            genes = run["features/name" if "features" in run else "gene_names"]
            return cells_by_genes(path.name, x, genes.asstr()[()], run["barcodes"].asstr()[()])
        keys: list[str] = []
        file.visititems(lambda key, item: keys.append(key) if getattr(item, "shape", ()) else None)
    return _from_named(path.name, keys, load, options)


def from_anndata(data: Any, source: str, options: DataOptions) -> Arrays:
    """Cells are rows and genes are columns; the label, group and time are columns of `obs`."""
    data = data.to_memory() if data.isbacked else data
    layers = {"X": data.X, **{name: layer for name, layer in data.layers.items() if name}, **data.obsm}
    key = find_name(
        options.key or "X", (name for name in layers if layers[name] is not None), "layer (--key)"
    )
    genes = None if key in data.obsm else distinct_names(map(str, data.var_names))
    cell = data.obs_names.name or "cell"

    def annotation(name: str) -> Table:
        return frame_table(data.obs[[name]].rename_axis("id"), source, options, with_index=True)

    others = {name: partial(annotation, name) for name in data.obs}
    label = next(filter(LABEL_NAME.fullmatch, others), None)
    ids = {cell: data.obs_names.to_numpy(object)}
    ids |= {
        n: data.obs[n].astype("string").fillna("").to_numpy(object)
        for n in others
        if SUBJECT_NAME.fullmatch(n)
    }
    note = f"inputs from {key!r} (--key); annotations: {listed(others, 12) or 'none'}"
    return Arrays(
        source, as_array(layers[key], source), genes, notes=(note,), others=others, label=label, ids=ids
    )
