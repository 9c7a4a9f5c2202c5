"""Tables that come with names and types: DataFrames, Parquet, ARFF and OpenML."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pandas as pd

from relae_jax.data.options import DataOptions
from relae_jax.data.tables import cells
from relae_jax.data.tables.table import Table, distinct_names
from relae_jax.data.tables.text import read_utf8
from relae_jax.errors import InputError, check_limit, import_extra


def frame_table(frame: pd.DataFrame, source: str, options: DataOptions, with_index: bool = False) -> Table:
    """A DataFrame, taken as typed. `with_index` adds an index that does more than count, as first columns."""
    check_limit("columns", frame.shape[1])
    if frame.empty:
        raise InputError(f"{source} holds no data: its shape is {frame.shape}")
    names = [
        " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame.columns
    ]
    named = frame.columns.dtype.kind not in "iu" or list(frame.columns) != list(range(len(names)))
    if with_index and named and not (isinstance(frame.index, pd.RangeIndex) and frame.index.name is None):
        names = [str(name or "") for name in frame.index.names] + names
        frame = pd.concat([frame.index.to_frame(index=False), frame.reset_index(drop=True)], axis=1)
    frame = frame.set_axis(range(len(names)), axis=1).set_axis(pd.RangeIndex(len(frame)))
    for position, dtype in frame.dtypes.items():
        first = frame[position].dropna().iloc[:1].tolist() if dtype.kind in "Oc" else []
        if first and isinstance(first[0], list | dict | set | np.ndarray | complex):
            raise InputError(
                f"{source}, column {names[position]!r} holds a {type(first[0]).__name__} in each cell; "
                "give each real number a column of its own"
            )
    frame = cells.tidy(frame, options, missing=("",))
    return Table(source, frame, distinct_names(names) if named else None, typed=True)


def read_parquet(path: Path, options: DataOptions) -> Table:
    import_extra("pyarrow", "parquet")
    stored = pd.read_parquet(path, engine="pyarrow")
    table = frame_table(stored, path.name, options, with_index=True)
    # Strings may be numbers that an earlier program failed to read, so they are judged as text files' are.
    frame = cells.tidy(table.frame, options).set_axis(pd.RangeIndex(1, len(table) + 1))
    decimal = options.decimal or cells.find_decimal(frame, path.name)
    return dataclasses.replace(table, frame=frame, decimal=decimal, typed=False)


def read_arff(path: Path, options: DataOptions) -> Table:
    """Nominal attributes are categories, and a last nominal one is the class, as in Weka."""
    import arff

    text = read_utf8(path, options)[0].decode()
    # liac-arff has no date type; as strings, dates are recognized later.
    content = arff.loads(
        re.sub(r"""(?im)^(@attribute\s+(?:'.*?'|".*?"|\S+)\s+)date\b.*""", r"\1string", text)
    )
    names, kinds = zip(*content["attributes"], strict=True)
    frame = pd.DataFrame(content["data"], columns=names)
    nominal = {name: "category" for name, kind in content["attributes"] if isinstance(kind, list)}
    table = frame_table(frame.astype(nominal), path.name, options)
    frame = table.frame.set_axis(pd.RangeIndex(1, len(table) + 1))
    return dataclasses.replace(
        table, frame=frame, label=(len(names) - 1,) if isinstance(kinds[-1], list) else ()
    )


def read_openml(name: str, options: DataOptions) -> Table:
    """`name` is a set's name, `NAME:VERSION` or its number. scikit-learn downloads and caches it."""
    from sklearn.datasets import fetch_openml

    title, _, version = name.partition(":")
    which = (
        {"data_id": int(name)}
        if name.isdigit()
        else {"name": title, "version": int(version) if version.isdigit() else "active"}
    )
    try:
        bunch = fetch_openml(**which, as_frame="auto")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot fetch openml:{name}: {' '.join(str(error).split())}") from error
    frame = bunch.frame
    if frame is None:  # a sparse set
        frame = pd.DataFrame(bunch.data.toarray(), columns=bunch.feature_names)
        if bunch.target_names:
            frame[bunch.target_names] = np.reshape(bunch.target, (len(frame), -1))
    table = frame_table(frame, f"openml:{name}", options)
    return dataclasses.replace(
        table, label=tuple(frame.columns.get_loc(target) for target in bunch.target_names)
    )
