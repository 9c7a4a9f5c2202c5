"""Which reader takes a source."""

import dataclasses
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from relae_jax.data import arrays
from relae_jax.data.arrays import Arrays
from relae_jax.data.dataset import Dataset
from relae_jax.data.options import DataOptions
from relae_jax.data.tables import array_files, frames
from relae_jax.data.tables.layout import Known
from relae_jax.data.tables.table import Table
from relae_jax.data.tables.text import read_delimited
from relae_jax.data.tables.workbook import read_workbook
from relae_jax.errors import InputError, check_limit

Content = Table | Arrays
READERS: dict[str, Callable[[Path, DataOptions], Content]] = {
    ".npy": array_files.read_npy,
    ".npz": array_files.read_npz,
    ".mat": array_files.read_mat,
    ".h5ad": array_files.read_h5ad,
    ".parquet": frames.read_parquet,
    ".pq": frames.read_parquet,
    ".arff": frames.read_arff,
}
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
NOT_TABLES = (".pkl", ".pickle", ".joblib", ".pt", ".json", ".jsonl", ".h5", ".zip", ".tar", ".bz2", ".xz")


def read_content(source: Any, options: DataOptions, known: Known = None, name: str = "the data") -> Content:
    """Read a file, `openml:NAME` or data in memory."""
    content: Content
    if isinstance(source, Dataset):
        return _dataset_arrays(source, options, name)
    if isinstance(source, pd.DataFrame | pd.Series):
        content = frames.frame_table(pd.DataFrame(source), name, options, with_index=source.ndim == 2)
    elif not isinstance(source, str | os.PathLike):
        content = Arrays(name, arrays.as_array(source, name))
    elif str(source).lower().startswith("openml:"):
        content = frames.read_openml(str(source)[len("openml:") :], options)
    else:
        content = _read_file(Path(source).expanduser(), options, known)
    if isinstance(content, Arrays) and content.x.dtype.kind in "OSUV" and not content.others:
        # Only a table can hold text. An array of strings may spell numbers, as a text file does.
        table = arrays.array_table(content.x, content.source, options)
        content = dataclasses.replace(table, typed=False)
    if isinstance(content, Table):
        check_limit("rows", len(content))
        if not len(content):
            raise InputError(f"{content.source} holds no rows")
    return content


def _read_file(path: Path, options: DataOptions, known: Known) -> Content:
    if not path.exists():
        raise InputError(f"{path} does not exist, and no data set has that name")
    if path.is_dir():
        raise InputError(f"{path} is a folder, where a file is needed")
    if not path.stat().st_size:
        raise InputError(f"{path.name} is empty")
    name = path.name.lower()
    ending = Path(name.removesuffix(".gz")).suffix
    if ending in NOT_TABLES:
        raise InputError(f"{ending} files are not read; save {path.name} as CSV, Parquet, .npy or .npz")
    if name.endswith(".gz") and ending in (*READERS, *WORKBOOKS) and ending != ".arff":
        raise InputError(f"only text is read gzipped; unpack {path.name} first")
    try:
        if ending in READERS:
            return READERS[ending](path, options)
        return (read_workbook if ending in WORKBOOKS else read_delimited)(path, options, known)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        fix = (
            "check --encoding" if isinstance(error, UnicodeError | LookupError) and options.encoding else None
        )
        raise InputError(
            f"cannot read {path.name}: {cause}; {fix or 'it may be truncated or damaged'}"
        ) from error


def _dataset_arrays(dataset: Dataset, options: DataOptions, name: str) -> Arrays:
    beside = {**(dataset.ids or {}), "label": dataset.y}
    others = {
        key: partial(arrays.array_table, v, name, options) for key, v in beside.items() if v is not None
    }
    test = None if dataset.test is None else _dataset_arrays(dataset.test, options, "the test split")
    label = None if dataset.y is None else "label"
    return Arrays(name, dataset.x, others, label, dataset.columns, dataset.ids, test)
