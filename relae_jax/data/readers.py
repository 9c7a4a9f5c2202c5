"""Which reader takes a source."""

import difflib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from relae_jax.data import arrays
from relae_jax.data.dataset import Dataset
from relae_jax.data.images.reading import as_dataset, may_hold_images, read_images
from relae_jax.data.named import image_sets, uci
from relae_jax.data.options import DataOptions
from relae_jax.data.tables import array_files, frames, reshaping, sparse_files, text, workbook
from relae_jax.data.tables.layout import Known
from relae_jax.data.tables.table import Content, Table
from relae_jax.errors import InputError, check_limit, in_brief

NAMES = ("digits", *image_sets.PLACES, *uci.TABLES)
BINARY_READERS: dict[str, Any] = {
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
    name, path, side = os.fspath(source), Path(source).expanduser(), options.image_size or 0
    check_limit("values in an image", side * side, "give a smaller --image-size")
    shape = shape if len(shape) > 1 else ()
    size = shape[:2] or ((side, side) if side else ())
    if name.startswith("tfds:"):
        from relae_jax.data.named.tfds import read_tfds

        return read_tfds(name.removeprefix("tfds:"), options, size, shape)
    if name in NAMES:
        images = name not in uci.TABLES and image_sets.read_image_set(name)
        data = as_dataset(images, size, shape) if images else uci.read_table(name, options)
        note = f"{name} is the public data set; write ./{name} for the one in this folder"
        return replace(data, notes=(note, *data.notes)) if path.exists() else data
    is_word = name.replace("-", "_").isidentifier()
    if is_word and not path.exists() and (nearest := difflib.get_close_matches(name.lower(), NAMES, n=1)):
        raise InputError(f"{name} does not exist as a file or a data set; did you mean {nearest[0]!r}?")
    if not may_hold_images(path) or sparse_files.matrices_in(path):
        return None
    if not (images := read_images(path, size, options.is_version_1)) and path.is_dir():
        raise InputError(f"{name} holds no pictures, IDX, CIFAR or 10x files; for a table, give its file")
    return as_dataset(images, size, shape) if images else None


def read_content(source: Any, options: DataOptions, known: Known = None, name: str = "the data") -> Content:
    """`read_any`, checked and laid out with a row for each sample."""
    content = read_any(source, options, known, name)
    check_limit("rows", len(content) if content.values.ndim else 0)
    has_cell_options = (options.categorical or options.missing) and not isinstance(source, Dataset)
    if isinstance(content, Table):
        content = content.trimmed() if known is None or options.transpose else content
        content = content if options.is_version_1 or content.typed else reshaping.spread_vectors(content)
    elif content.values.dtype.kind in "OSUV" or (has_cell_options and content.values.ndim == 2):
        if content.others:
            raise InputError(f"{content.source} can hold only numbers and NaN; save it as a table")
        # An array of strings may spell numbers, as a text file does.
        content = replace(arrays.array_table(content.values, content.source, options), typed=False)
    else:
        content = replace(content, values=arrays.checked(content.values, content.source))
    if not options.transpose:
        return content
    return reshaping.transposed(content) if isinstance(content, Table) else arrays.transposed(content)


def read_any(source: Any, options: DataOptions, known: Known, name: str) -> Content:
    """Read a file, a 10x folder, `openml:NAME` or data in memory."""
    if isinstance(source := frames.as_pandas(source), Dataset):
        return arrays.from_dataset(source, options, name)
    if isinstance(source, pd.DataFrame):
        return frames.frame_table(source, name, options, with_index=True)
    if hasattr(source, "obs_names"):
        return array_files.from_anndata(source, name, options)
    if not isinstance(source, str | os.PathLike):
        return arrays.Arrays(name, arrays.as_array(source, name))
    if str(source).lower().startswith("openml:"):
        return frames.read_openml(str(source)[len("openml:") :], options)
    if not (path := Path(source).expanduser()).exists():
        raise InputError(f"{path} does not exist, and no data set has that name")
    try:
        return sparse_files.read_matrix_market(path) if path.is_dir() else _read_file(path, options, known)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        cause = "it is truncated" if isinstance(error, EOFError) else in_brief(error)
        fix = "; check --encoding" if isinstance(error, UnicodeError) else ""
        raise InputError(f"cannot read {path.name}: {cause}{fix}") from error


def _read_file(path: Path, options: DataOptions, known: Known) -> Content:
    is_packed = path.suffix.lower() in text.OPENERS
    ending = Path(path.stem if is_packed else path.name).suffix.lower()
    if not path.stat().st_size:
        raise InputError(f"{path.name} is empty")
    if ending in NOT_TABLES:
        raise InputError(f"{ending} files are not read; save {path.name} as CSV, Parquet, .npy or .npz")
    if is_packed and ending in (*BINARY_READERS, *WORKBOOKS):
        raise InputError(f"only text is read compressed; unpack {path.name} first")
    if ending in BINARY_READERS or ending == ".arff":
        return BINARY_READERS.get(ending, frames.read_arff)(path, options)
    if ending in WORKBOOKS:
        return workbook.read_workbook(path, options, known)
    sparse = None if options.is_version_1 else sparse_files.read_if_sparse(path)
    return sparse or text.read_delimited(path, options, known)
