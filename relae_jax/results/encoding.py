"""From a new file to a file of features."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from relae_jax.data.blocks import spans
from relae_jax.data.dataset import Dataset
from relae_jax.data.loading import load_like
from relae_jax.data.options import DataOptions
from relae_jax.data.sources import read_source
from relae_jax.data.tables.table import counted, distinct_names, listed
from relae_jax.errors import InputError, import_extra
from relae_jax.host.atomic import replacing
from relae_jax.results.trained import TrainedModel
from relae_jax.storage.table import append_csv

MEANING = ("label", "ids", "drop", "group", "time", "categorical", "missing", "date_format")
"""The options that say what columns and cells stand for. They hold for every file that a model is given."""
PLACE = ("header_rows", "skip_rows", "sheet", "key")
"""The options that say where in its file the table lies. They hold for a file that can be read with them."""

Frames = Iterator[pd.DataFrame]


def encode_file(model: TrainedModel, source: str | Path, out: str | Path, **options: Any) -> list[str]:
    """Write the IDs and the codes (z0, z1, ...) of each row of `source` to a .csv, .parquet or .npy file.

    `options` are those of `load_data`, and override the ones that the model remembers. Returns notes on
    what was read and written.
    """
    out, latent = Path(out).expanduser(), model.architecture.latent
    check_output(out, source)
    data = read_rows(model, os.fspath(source), options)
    parts = {"train": data} if data.test is None else {"train": data, "test": data.test}
    count, is_array = sum(map(len, parts.values())), out.suffix.lower() == ".npy"
    with replacing(out) as scratch:
        WRITERS[out.suffix.lower()](scratch, _frames(model, parts, not is_array), (count, latent))
    notes = list(data.notes)
    if data.test is not None:
        notes.append(f"the {counted(len(data.test), 'test row')} come last")
    if data.ids:
        notes.append(f"{'a .npy file has no place for the IDs' if is_array else 'IDs'}: {listed(data.ids)}")
    return [*notes, f"wrote {out}: {counted(count, 'row')} × {counted(latent, 'feature')}"]


def check_output(out: Path, source: str | Path) -> None:
    if out.suffix.lower() not in WRITERS:
        raise InputError(f"cannot tell the format of {out}; end its name with .csv, .parquet or .npy")
    if is_same_file(out, source):
        raise InputError(f"{out} is the file to encode; give another --out")


def is_same_file(first: str | Path, second: str | Path) -> bool:
    first, second = Path(first).expanduser(), Path(second).expanduser()
    return first.exists() and second.exists() and first.samefile(second)


def read_rows(model: TrainedModel, source: str, options: dict[str, Any]) -> Dataset:
    """The rows of `source`, lined up with the model's inputs, and its test split if it has one.

    The training file's footer is skipped only where reading fails otherwise: a file may well have none.
    """
    given = {name: value for name, value in model.settings.items() if value is not None}
    if "labels" in given:  # then --label chose among the columns of that file
        given.pop("label", None)
    layouts = [(*MEANING, *PLACE), (*MEANING, *PLACE, "skip_footer"), MEANING]
    errors = []
    for names in dict.fromkeys(
        tuple(n for n in names if n in given and n not in options) for names in layouts
    ):
        try:
            data = _read(model, source, {name: given[name] for name in names} | options)
        except InputError as error:
            errors.append(error)
            continue
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in names)
        return replace(data, notes=(*data.notes, f"as in training: {flags}")) if names else data
    raise errors[0]


def _read(model: TrainedModel, source: str, options: dict[str, Any]) -> Dataset:
    found = read_source(source, DataOptions(**options), model.shape)
    if found is None:
        return load_like(source, model.columns, model.shape, **options)
    in_bytes = found.is_images and len(model.shape) > 1 and model.preprocessor.white is None

    def lined_up(part: Dataset) -> Dataset:
        part = load_like(part, model.columns, model.shape)
        return replace(part, x=part.x * 255) if in_bytes else part  # pictures are read into [0, 1]

    notes = tuple(note for note in found.notes if "label" not in note)
    return replace(lined_up(found), test=found.test and lined_up(found.test), notes=notes)


def _frames(model: TrainedModel, parts: dict[str, Dataset], with_ids: bool) -> Frames:
    """A few megabytes of rows at a time: IDs as text, then the codes."""
    features = [f"z{i}" for i in range(model.architecture.latent)]
    for split, part in parts.items():
        for span in spans(len(part), len(features)):
            frame = pd.DataFrame(model.encode_conformed(part.x[span]), columns=features, copy=False)
            ids = [("split", split)] * (len(parts) > 1) + [(n, v[span]) for n, v in (part.ids or {}).items()]
            names = distinct_names([*features, *(name for name, _ in ids)])[len(features) :]
            for position, (_, values) in enumerate(ids if with_ids else ()):
                frame.insert(position, names[position], pd.Series(values, frame.index, "string"))
            yield frame


def _write_csv(path: Path, frames: Frames, shape: tuple[int, int]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, frame in enumerate(frames):
            append_csv(frame, file, header=number == 0)


def _write_parquet(path: Path, frames: Frames, shape: tuple[int, int]) -> None:
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    tables = (arrow.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _write_npy(path: Path, frames: Frames, shape: tuple[int, int]) -> None:
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        for frame in frames:
            file.write(frame.to_numpy("<f4").tobytes())


WRITERS: dict[str, Callable[[Path, Frames, tuple[int, int]], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".npy": _write_npy,
}
