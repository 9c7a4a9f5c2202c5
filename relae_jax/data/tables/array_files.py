"""Files of arrays: .npy, .npz, sparse .npz, .mat, HDF5 and AnnData."""

import re
import warnings
import zipfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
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
    return Arrays(path.name, _without_pickles(lambda: np.load(path, mmap_mode="r"), path.name))


def _without_pickles(load: Callable[[], Any], name: str) -> Any:
    try:
        return load()
    except ValueError as error:
        if re.search("pickle|Python objects", str(error)):
            raise InputError(f"{name} is not an array of numbers or str; pickles are never read") from error
        raise InputError(f"{name} is truncated or damaged: {error}") from error


def read_npz(path: Path, options: DataOptions) -> Arrays:
    def load(key: str) -> np.ndarray:
        with np.load(path) as archive:
            return _without_pickles(lambda: archive[key], f"{key!r} in {path.name}")

    with zipfile.ZipFile(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
    if not {"format", "shape", "data"} <= set(keys):
        return _from_named(path.name, keys, load, options)
    check_limit("rows", (stored := scipy.sparse.load_npz(path)).shape[0])
    (x := scipy.sparse.csr_array(stored)).check_format()
    return Arrays(path.name, x)


def read_mat(path: Path, options: DataOptions) -> Arrays:
    from scipy.io import loadmat

    def load(key: str) -> Matrix:
        if (values := variables[key]).dtype != object:
            return values
        return np.array([np.ravel(c)[0] if np.size(c) else "" for c in values.flat], object)  # a cell array

    try:
        variables = loadmat(path)
    except NotImplementedError as error:
        raise InputError(f"{path.name} is a MATLAB 7.3 file; save it again with save(..., '-v7')") from error
    return _from_named(path.name, [key for key in variables if not key.startswith("__")], load, options)


def _from_named(source: str, keys: list[str], load: Callable[[str], Matrix], options: DataOptions) -> Arrays:
    """Tell inputs, labels and a test split apart by names such as X, y, x_train and test_labels."""

    def parts(key: str) -> tuple[bool, str]:
        plain = re.sub(r"^(?!train|test).*/|[\W_]", "", key.casefold())  # an HDF5 group's name does not count
        return "test" in plain, re.sub("train(ing)?|test(ing)?", "", plain)

    def find(stems: Sequence[str], test: bool) -> str | None:
        found = [own for stem in stems if (own := [key for key in keys if parts(key) == (test, stem)])]
        return found[0][0] if found and len(found[0]) == 1 else None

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
            values, samples = load(name), x.shape[-1 if options.transpose else 0]
            turned = values.ndim == 2 and values.shape[0] != samples == values.shape[1]
            return array_table(values.T if turned else values, f"{source}, array {name!r}", options)

        # In the test split, --label y_train means y_test.
        others = {n: partial(other, (test and find([parts(n)[1]], True)) or n) for n in keys if n != key}
        rest = [name for name in others if name != label and not parts(name)[0]]
        note += f"; the file also holds {listed(rest)}" if rest else ""
        return Arrays(source, x, notes=(note,), others=others, label=label)

    rest = [key for key in keys if parts(key)[1] not in LABEL_KEYS and key != options.label] or keys
    key = find_name(options.key, keys, "array") if options.key else find(INPUT_KEYS, False)
    if key is None and len(rest) != 1:
        raise InputError(f"{source} holds {listed(keys) or 'no arrays'}; say which is the inputs with --key")
    is_test, stem = parts(key := key or rest[0])
    test_key = None if is_test else find([stem], True)
    return replace(split(key, is_test), test=split(test_key, True) if test_key else None)


def read_hdf5(path: Path, options: DataOptions) -> Arrays:
    """AnnData's layout, 10x's, or else named arrays."""
    import h5py

    def load(key: str) -> np.ndarray:
        with nullcontext(file) if file else h5py.File(path) as opened:  # labels are read after it has closed
            item = opened[key]
            return (item.asstr() if h5py.check_string_dtype(item.dtype) else item)[()]

    if path.suffix.lower() == ".h5ad":
        with warnings.catch_warnings(action="ignore"):  # about parts of older files that are not used here
            return from_anndata(import_extra("anndata", "h5ad").read_h5ad(path), path.name, options)
    with h5py.File(path) as file:
        items: dict[str, Any] = {}
        file.visititems(items.__setitem__)
        keys = [key for key, item in items.items() if getattr(item, "shape", ())]
        if "encoding-type" in file.attrs or any(key.endswith("/block0_values") for key in keys):
            raise InputError(f"{path.name} is AnnData's or pandas'; name it .h5ad, or save it as Parquet")
        if not (runs := [key.removesuffix("/barcodes") for key in keys if key.endswith("/barcodes")]):
            return _from_named(path.name, keys, cache(load), options)
        run = find_name(options.key or (runs[0] if len(runs) == 1 else "?"), runs, "genome (--key)")
        *stored, shape = (load(f"{run}/{part}") for part in ("data", "indices", "indptr", "shape"))
        (x := scipy.sparse.csc_array(tuple(stored), shape)).check_format()
        genes = load(f"{run}/gene_names" if f"{run}/gene_names" in keys else f"{run}/features/name")
        return cells_by_genes(path.name, x, genes, load(f"{run}/barcodes"))


def from_anndata(data: Any, source: str, options: DataOptions) -> Arrays:
    """Cells are rows and genes are columns; the label, group and time are columns of `obs`."""
    data = data.to_memory() if data.isbacked else data
    layers = {n: x for n, x in {"X": data.X, **data.layers, **data.obsm}.items() if n and x is not None}
    key, obs = find_name(options.key or "X", layers, "layer (--key)"), data.obs.rename_axis("id")
    genes = None if key in data.obsm else distinct_names(map(str, data.var_names.tolist()))
    others = {name: partial(frame_table, obs[[name]], source, options, with_index=True) for name in obs}
    ids = {data.obs_names.name or "cell": obs.index, **{n: obs[n] for n in obs if SUBJECT_NAME.fullmatch(n)}}
    ids = {name: values.astype("string").fillna("").to_numpy(object) for name, values in ids.items()}
    note = f"inputs from {key!r} (--key); annotations: {listed(others, 12) or 'none'}"
    x, label = as_array(layers[key], source), next(filter(LABEL_NAME.fullmatch, others), None)
    return Arrays(source, x, genes, notes=(note,), others=others, label=label, ids=ids)
