"""Tables that come with names and types: DataFrames, Parquet, ARFF and OpenML."""

import re
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from relae_jax.data.options import DataOptions
from relae_jax.data.tables import cells
from relae_jax.data.tables.roles import find_ids, holds_words
from relae_jax.data.tables.table import Table, distinct_names, without
from relae_jax.data.tables.text import read_utf8
from relae_jax.data.tables.vectors import spread_vectors
from relae_jax.errors import InputError, check_limit, import_extra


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
    names = [
        " ".join(map(str, n)).strip() if isinstance(n, tuple) else str(n) for n in frame.columns.tolist()
    ]
    named, index = not frame.columns.equals(pd.RangeIndex(len(names))), frame.index
    if (
        with_index
        and (index.name or not index.equals(pd.RangeIndex(len(frame))))
        and (named or index.dtype.kind == "O")
    ):
        names, named = [str(name or "") for name in index.names] + names, True
        frame = pd.concat([index.to_frame(index=False), frame.reset_index(drop=True)], axis=1)
    frame = frame.set_axis(range(len(names)), axis=1).set_axis(pd.RangeIndex(len(frame)))
    table = spread_vectors(Table(source, frame, distinct_names(names) if named else None, typed=True))
    return replace(table, values=cells.tidy(table.values, options, missing=("",)))


def transposed(table: Table) -> Table:
    """The header becomes the IDs, and the first column of IDs or words the names. The others are left out."""
    is_named = bool(find_ids(table, [0]))
    front = list(takewhile(lambda p: holds_words(table, p) or (is_named and not p), range(table.width)))
    samples = table.select(without(range(table.width), front))
    frame = samples.values.T.reset_index(drop=True).set_axis(range(1, len(table) + 1), axis=1)
    names = (
        [cells.spell(name) for name in table[front[0]].fillna("NA")]
        if front
        else list(map(str, range(len(table))))
    )
    if samples.names:
        frame, names = pd.concat([pd.Series(samples.names, name=0), frame], axis=1), ["id", *names]
    notes = (*table.notes, "each column of the file is a row (--transpose)")
    has_names = front or samples.names
    return Table(
        table.source, frame, distinct_names(names) if has_names else None, notes=notes, decimal=table.decimal
    )


def read_parquet(path: Path, options: DataOptions) -> Table:
    import_extra("pyarrow", "parquet")
    table = frame_table(pd.read_parquet(path, engine="pyarrow"), path.name, options, with_index=True)
    # Strings may be numbers that an earlier program failed to read, so they are judged as text files' are.
    stored = table.values.set_axis(pd.RangeIndex(1, len(table) + 1))
    frame = cells.tidy(stored, options)
    decimal = options.decimal or cells.find_decimal(frame, path.name)
    return replace(table, values=frame, decimal=decimal, typed=False, written=stored.__getitem__)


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
    label = (len(names) - 1,) if isinstance(kinds[-1], list) else ()
    return replace(table, values=table.values.set_axis(pd.RangeIndex(1, len(table) + 1)), label=label)


def read_openml(name: str, options: DataOptions) -> Table:
    """`name` is a set's name, `NAME:VERSION` or its number. scikit-learn downloads and caches it."""
    from sklearn.datasets import fetch_openml

    title, _, version = name.partition(":")
    which = {"name": title, "version": int(version) if version.isdigit() else "active"}
    try:
        bunch = fetch_openml(**({"data_id": int(name)} if name.isdigit() else which), as_frame="auto")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot fetch openml:{name}: {' '.join(str(error).split())}") from error
    frame = bunch.frame
    if frame is None:  # a sparse set
        frame = pd.DataFrame(bunch.data.toarray(), columns=bunch.feature_names)
        if bunch.target_names:
            frame[bunch.target_names] = np.reshape(bunch.target, (len(frame), -1))
    table = frame_table(frame, f"openml:{name}", options)
    return replace(table, label=tuple(frame.columns.get_loc(target) for target in bunch.target_names))
