"""Tables that come with names and types: DataFrames, Parquet, ARFF and OpenML."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from relae_jax.data.options import DataOptions
from relae_jax.data.tables import cells
from relae_jax.data.tables.reshaping import spread_vectors
from relae_jax.data.tables.table import Table, distinct_names
from relae_jax.data.tables.text import read_utf8
from relae_jax.errors import InputError, check_limit, import_extra, in_brief


def as_pandas(data: Any) -> Any:
    """A Polars or Arrow table or column as pandas'; anything else as it is."""
    if type(data).__module__.partition(".")[0] not in ("polars", "pyarrow"):
        return data
    import narwhals

    found = narwhals.from_native(data, allow_series=True, pass_through=True)
    return (found.collect() if isinstance(found, narwhals.LazyFrame) else found).to_pandas()


def frame_table(frame: pd.DataFrame, source: str, options: DataOptions, with_index: bool = False) -> Table:
    """A DataFrame, taken as typed. `with_index` adds an index that does more than count, as first columns."""
    check_limit("columns", frame.shape[1])
    if frame.empty:
        raise InputError(f"{source} holds no data: its shape is {frame.shape}")
    names = [" ".join(map(str, n)).strip() if isinstance(n, tuple) else str(n) for n in frame.columns]
    index, named = frame.index, not frame.columns.equals(pd.RangeIndex(len(names)))
    counts = not index.name and index.equals(pd.RangeIndex(len(frame)))
    if with_index and not counts and (named or index.dtype.kind == "O"):
        names, named = [str(name or "") for name in index.names] + names, True
        frame = pd.concat([index.to_frame(index=False), frame.reset_index(drop=True)], axis=1)
    frame = frame.set_axis(range(len(names)), axis=1).set_axis(pd.RangeIndex(len(frame)))
    table = spread_vectors(Table(source, frame, distinct_names(names) if named else None, typed=True))
    return replace(table, values=cells.tidy(table.values, options, missing=("",)))


def read_parquet(path: Path, options: DataOptions) -> Table:
    """Strings may be numbers that an earlier program failed to read, so they are judged as a text file's."""
    import_extra("pyarrow", "parquet")
    table = frame_table(pd.read_parquet(path, engine="pyarrow"), path.name, options, with_index=True)
    return cells.as_text_file(replace(table, values=table.values.set_axis(table.values.index + 1)), options)


def read_arff(path: Path, options: DataOptions) -> Table:
    """Nominal attributes are categories, and a last nominal one is the class, as in Weka."""
    import arff

    # liac-arff has no date type; as strings, dates are recognized later.
    date = r"""(?im)^(@attribute\s+(?:'.*?'|".*?"|\S+)\s+)date\b.*"""
    content = arff.loads(re.sub(date, r"\1string", read_utf8(path, options)[0].decode()))
    names, kinds = zip(*content["attributes"], strict=True)
    nominal = {name: "category" for name, kind in content["attributes"] if isinstance(kind, list)}
    table = frame_table(pd.DataFrame(content["data"], columns=names).astype(nominal), path.name, options)
    label = (len(names) - 1,) if isinstance(kinds[-1], list) else ()
    return replace(table, values=table.values.set_axis(table.values.index + 1), label=label)


def read_openml(name: str, options: DataOptions) -> Table:
    """`name` is a set's name, `NAME:VERSION` or its number. scikit-learn downloads and caches it."""
    from sklearn.datasets import fetch_openml

    title, _, version = name.partition(":")
    which = {"name": title, "version": int(version) if version.isdigit() else "active"}
    try:
        bunch = fetch_openml(**({"data_id": int(name)} if name.isdigit() else which), as_frame="auto")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot fetch openml:{name}: {in_brief(error)}") from error
    if (frame := bunch.frame) is None:  # a sparse set
        frame = pd.DataFrame(bunch.data.toarray(), columns=bunch.feature_names)
        if bunch.target_names:
            frame[bunch.target_names] = np.reshape(bunch.target, (len(frame), -1))
    label = tuple(map(frame.columns.get_loc, bunch.target_names))
    return replace(frame_table(frame, f"openml:{name}", options), label=label)
