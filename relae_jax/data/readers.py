"""Which reader takes a source."""

import difflib
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from relae_jax.data.arrays import Arrays, array_table, as_array, checked
from relae_jax.data.bundles import is_archive
from relae_jax.data.dataset import Dataset
from relae_jax.data.images.idx import is_idx
from relae_jax.data.images.pictures import is_picture
from relae_jax.data.images.reading import as_dataset, read_images
from relae_jax.data.named.image_sets import PLACES, read_digits, read_image_set
from relae_jax.data.named.uci import TABLES, read_table
from relae_jax.data.options import DataOptions
from relae_jax.data.tables import array_files, frames, sparse_files, text
from relae_jax.data.tables.layout import Known
from relae_jax.data.tables.table import POSITIONAL_NAME, Content, Table
from relae_jax.data.tables.workbook import read_workbook
from relae_jax.errors import InputError, check_limit

NAMES = ("digits", *PLACES, *TABLES)
BINARY_READERS: dict[str, Callable[[Path, DataOptions], Content]] = {
    ".npy": array_files.read_npy,
    ".npz": array_files.read_npz,
    ".mat": array_files.read_mat,
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".h5ad"), array_files.read_hdf5),
    **dict.fromkeys((".parquet", ".pq"), frames.read_parquet),
}
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
NOT_TABLES = (".pkl", ".pickle", ".joblib", ".pt", ".json", ".jsonl", ".zip", ".tar", ".rds", ".loom")


def is_name(source: str) -> bool:
    """Whether `source` names a data set. A name wins over a folder; ./NAME means the folder."""
    return source in NAMES or source.startswith("tfds:")


def read_whole(source: Any, options: DataOptions, shape: tuple[int, ...] = ()) -> Dataset | None:
    """A source whose inputs and labels are settled: a named set, images or a Dataset. None for any other.

    Images come as float32 in [0, 1]. Given a trained model's `shape`, they take its size and channels.
    """
    if not isinstance(source, str | os.PathLike):
        return source if isinstance(source, Dataset) else None
    source, side, image_shape = os.fspath(source), options.image_size, shape if len(shape) > 1 else None
    check_limit("values in an image", (side or 0) ** 2, "give a smaller --image-size")
    size, path = (
        (shape[0], shape[1]) if image_shape else (side, side) if side else None,
        Path(source).expanduser(),
    )
    if source.startswith("tfds:"):
        from relae_jax.data.named.tfds import read_tfds

        return read_tfds(source.removeprefix("tfds:"), options, size, image_shape)
    if source in NAMES:
        images = read_digits() if source == "digits" else None if source in TABLES else read_image_set(source)
        data = as_dataset(images, size, image_shape) if images else read_table(source, options)
        note = f"{source} is the public data set; write ./{source} for the one in this folder"
        return replace(data, notes=(note, *data.notes)) if path.exists() else data
    is_word = source.replace("-", "_").isidentifier()
    if is_word and not path.exists() and (nearest := difflib.get_close_matches(source.lower(), NAMES, n=1)):
        raise InputError(f"{source} does not exist as a file or a data set; did you mean {nearest[0]!r}?")
    is_image_file = path.is_file() and (is_archive(path) or is_picture(path) or is_idx(path))
    if is_image_file or (path.is_dir() and not sparse_files.matrices_in(path)):
        if images := read_images(path, size, options.is_version_1):
            return as_dataset(images, size, image_shape)
        if path.is_dir():
            raise InputError(
                f"{source} holds no pictures, IDX, CIFAR or 10x files; for a table, give its file"
            )
    return None


def read_content(source: Any, options: DataOptions, known: Known = None, name: str = "the data") -> Content:
    """Read a file, a 10x folder, `openml:NAME` or data in memory."""
    content: Content
    if isinstance(source := frames.as_pandas(source), Dataset):
        content = _dataset_arrays(source, options, name)
    elif isinstance(source, pd.DataFrame | pd.Series):
        content = frames.frame_table(pd.DataFrame(source), name, options, with_index=source.ndim == 2)
    elif hasattr(source, "obs_names"):
        content = array_files.from_anndata(source, name, options)
    elif not isinstance(source, str | os.PathLike):
        content = Arrays(name, as_array(source, name))
    elif str(source).lower().startswith("openml:"):
        content = frames.read_openml(str(source)[len("openml:") :], options)
    else:
        content = _read_file(Path(source).expanduser(), options, known)
    if isinstance(content, Arrays) and name != "the labels":
        has_cell_options = (options.categorical or options.missing) and content.values.ndim == 2
        if not content.others and (
            content.values.dtype.kind in "OSUV" or (has_cell_options and not content.coded)
        ):
            # Only a table can hold text. An array of strings may spell numbers, as a text file does.
            content = replace(array_table(content.values, content.source, options), typed=False)
        elif has_cell_options and not isinstance(source, Dataset):
            raise InputError(
                f"--categorical and --missing do not apply to {content.source}; mark gaps with NaN"
            )
        else:
            content = replace(content, values=checked(content.values, content.source))
    check_limit("rows", len(content))
    if not len(content):
        raise InputError(f"{content.source} holds no rows")
    if isinstance(content, Table) and (known is None or options.transpose):
        content = content.trimmed()
    return _transposed(content) if options.transpose else content


def _read_file(path: Path, options: DataOptions, known: Known) -> Content:
    if not path.exists():
        raise InputError(f"{path} does not exist, and no data set has that name")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path.name} is empty")
    is_packed = path.suffix.lower() in text.OPENERS
    ending = Path(path.stem if is_packed else path.name).suffix.lower()
    if ending in NOT_TABLES:
        raise InputError(f"{ending} files are not read; save {path.name} as CSV, Parquet, .npy or .npz")
    if is_packed and ending in (*BINARY_READERS, *WORKBOOKS):
        raise InputError(f"only text is read compressed; unpack {path.name} first")
    try:
        if path.is_dir():
            return sparse_files.read_10x_folder(path)
        if ending in BINARY_READERS:
            return BINARY_READERS[ending](path, options)
        if ending in WORKBOOKS:
            return read_workbook(path, options, known)
        if ending == ".arff":
            return frames.read_arff(path, options)
        sparse = None if options.is_version_1 else sparse_files.read_if_sparse(path)
        return text.read_delimited(path, options, known) if sparse is None else sparse
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        cause = "it is truncated" if isinstance(error, EOFError) else cause
        fix = (
            "; check --encoding" if isinstance(error, UnicodeError | LookupError) and options.encoding else ""
        )
        raise InputError(f"cannot read {path.name}: {cause}{fix}") from error


def _dataset_arrays(dataset: Dataset, options: DataOptions, name: str) -> Arrays:
    y = dataset.y
    if y is not None and dataset.unlabelled is not None:
        y = np.where(dataset.labelled, y.T.astype(object), None).T
    beside = {**(dataset.ids or {}), "label": y}
    columns = dataset.columns or ()
    return Arrays(
        name,
        dataset.x,
        tuple(column.name for column in columns if not POSITIONAL_NAME.fullmatch(column.name)) or None,
        notes=dataset.notes if dataset.is_images else (),
        others={key: partial(array_table, v, name, options) for key, v in beside.items() if v is not None},
        label=None if y is None else "label",
        coded=dataset.columns,
        ids=dataset.ids or {},
        test=dataset.test and _dataset_arrays(dataset.test, options, "the test split"),
    )


def _transposed(content: Content) -> Content:
    if isinstance(content, Table):
        return frames.transposed(content)
    assert isinstance(content, Arrays)
    if content.values.ndim != 2 or content.coded:
        raise InputError(f"--transpose is for a table or a matrix, and {content.source} is neither")
    ids = {"id": np.array(content.names, object)} if content.names else {}
    names = next((tuple(map(str, own)) for own in content.ids.values()), None)
    test = content.test and _transposed(content.test)
    return replace(
        content, values=as_array(content.values.T, content.source), names=names, ids=ids, test=test
    )  # type: ignore[arg-type]
