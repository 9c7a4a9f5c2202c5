"""From a new file to a file of features."""

from collections.abc import Iterator
from contextlib import suppress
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
from relae_jax.data.scales import as_trained_pixels, check_scale
from relae_jax.data.tables.table import counted, distinct_names, listed
from relae_jax.errors import InputError, import_extra
from relae_jax.host.atomic import is_same_file, replacing
from relae_jax.storage.table import append_csv
from relae_jax.storage.trained import TrainedModel

MEANING = ("label", "ids", "drop", "group", "time", "categorical", "missing", "date_format")
"""The options that say what columns and cells stand for. They hold for every file that a model is given."""
PLACE = ("sheet", "key", "transpose")
"""The options that say where in its file the table lies. They hold for a file that they fit."""

Frames = Iterator[pd.DataFrame]


def encode_file(model: TrainedModel, source: str | Path, out: str | Path, **options: Any) -> list[str]:
    """Write the IDs and the codes (z0, z1, ...) of each row of `source` to a .csv, .parquet, .h5ad or .npy.

    `options` are those of `load_data`, and override the ones that the model remembers. Returns notes on
    what was read and written.

    >>> import relae_jax
    >>> model = relae_jax.train(relae_jax.Study(model="bae", epochs=1), progress=False).model(0)
    >>> encode_file(model, "digits", "features.csv")[-1]
    'wrote features.csv: 1,797 rows × 32 features'
    """
    out, latent, name = Path(out).expanduser(), model.architecture.latent, Path(source).name
    check_output(out, source)
    _spare_data(model, out)
    data = read_rows(model, source, options)
    if named := DataOptions(ids=options.get("ids")).ids:  # then they are the only ones
        data = replace(data, ids={n: v for n, v in (data.ids or {}).items() if n in named} or data.ids)
    parts = {"train": data} if data.test is None else {"train": data, "test": data.test}
    parts = {split: replace(p, x=as_trained_pixels(p.x, model.preprocessor)) for split, p in parts.items()}
    notes = [f"{name}: {counted(len(data), 'row')}", *data.notes]
    if len(far := check_scale(parts["train"].x, model.preprocessor, name)):
        names = (model.columns[p].name if model.columns else f"column {p}" for p in far)
        notes.append(f"nearly always far outside the training range, so check the units: {listed(names)}")
    count, is_array = sum(map(len, parts.values())), out.suffix.lower() == ".npy"
    with replacing(out) as scratch:
        WRITERS[out.suffix.lower()](scratch, _frames(model, parts, not is_array), (count, latent))
    if data.test is not None:
        notes.append(f"the {counted(len(data.test), 'test row')} come last")
    if data.ids:
        notes.append(f"{'a .npy file has no place for the IDs' if is_array else 'IDs'}: {listed(data.ids)}")
    return [*notes, f"wrote {out}: {counted(count, 'row')} × {counted(latent, 'feature')}"]


def check_output(out: Path, source: str | Path) -> None:
    if out.suffix.lower() not in WRITERS:
        raise InputError(f"cannot tell the format of {out}; end its name with one of {listed(WRITERS)}")
    if is_same_file(out, source):
        raise InputError(f"{out} is the file to encode; give another --out")


def _spare_data(model: TrainedModel, out: Path) -> None:
    """Refuse to replace a file that has a training file's name, or that holds the model's inputs."""
    if not out.is_file():
        return
    names = {Path(model.settings.get(name) or "").name for name in ("data", "labels", "test", "test_labels")}
    is_data, latent = out.resolve().name in names, model.architecture.latent
    with suppress(InputError):  # codes that are as wide as the inputs would pass for them
        is_data = is_data or (model.shape != (latent,) and bool(read_rows(model, out, {})))
    if is_data:
        raise InputError(f"{out} holds the training data, or rows like it; give another --out")


def read_rows(model: TrainedModel, source: str | Path, options: dict[str, Any]) -> Dataset:
    """The rows of `source`, lined up with the model's inputs, and its test split if it has one.

    Titles, header rows and footers are found afresh: the training file's counts could drop this one's rows.
    """
    settings = {n: v for n, v in model.settings.items() if v not in (None, (), []) and v is not False}
    if "labels" in settings:  # then --label chose among the columns of that file
        settings.pop("label", None)
    # Without `key`, another layer of an AnnData would fit too, but it holds other values.
    firm = (*MEANING, "key") if Path(source).suffix == ".h5ad" else MEANING
    errors = []
    for names in dict.fromkeys(tuple(n for n in own if n in settings) for own in (MEANING + PLACE, firm)):
        try:
            data = load_like(source, model.columns, model.shape, **{n: settings[n] for n in names} | options)
        except InputError as error:
            errors.append(error)
            continue
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in names if name not in options)
        return replace(data, notes=(*data.notes, f"as in training: {flags}")) if flags else data
    raise errors[0]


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


def _write_h5ad(path: Path, frames: Frames, shape: tuple[int, int]) -> None:
    anndata, frame = import_extra("anndata", "h5ad"), pd.concat(frames, ignore_index=True)
    codes, obs = frame.iloc[:, -shape[1] :], frame.iloc[:, : -shape[1]].astype(object)
    name = next((name for name in obs if obs[name].is_unique and name != "split"), None)
    obs.index = pd.Index(obs.index.astype(str) if name is None else obs.pop(name), object)
    obs, var = obs.rename(columns=lambda name: name.replace("/", "_")), pd.DataFrame(index=codes.columns)
    anndata.AnnData(codes.to_numpy(), obs, var.set_axis(var.index.astype(object))).write_h5ad(path)


def _write_npy(path: Path, frames: Frames, shape: tuple[int, int]) -> None:
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        for frame in frames:
            file.write(frame.to_numpy("<f4").tobytes())


WRITERS = {".csv": _write_csv, ".parquet": _write_parquet, ".h5ad": _write_h5ad, ".npy": _write_npy}
