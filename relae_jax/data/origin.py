"""A study's data: where it came from, so that it can be read again and checked."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from relae_jax.data.blocks import is_sparse, row_width, spans
from relae_jax.data.dataset import Column, Dataset, Matrix
from relae_jax.data.loading import read_dataset
from relae_jax.data.options import DataOptions, Version1Options
from relae_jax.data.readers import is_name
from relae_jax.errors import InputError


@dataclass(frozen=True, eq=False)
class Source:
    dataset: Dataset
    location: str | None
    """A name or an absolute path; None for data that was given in memory."""
    options: DataOptions

    @classmethod
    def read(cls, data: Any, options: DataOptions) -> "Source":
        location = str(data) if isinstance(data, str | Path) else None
        if location and not is_name(location) and Path(location).expanduser().exists():
            location = str(Path(location).expanduser().absolute())
        dataset = read_dataset(data, options, options.labels, options.test, options.test_labels)
        return cls(dataset, location, options.anchored())

    @classmethod
    def reread(cls, record: dict[str, Any], data: Any = None, version: int = 1) -> "Source":
        """The very rows, columns and labels of a `record` of this format version; `data` if it has moved."""
        if data is None and (data := record["location"]) is None:
            raise InputError("this study's data was given in memory; pass it again: load(folder, data=x)")
        options, causes = DataOptions(**record["options"]), []
        for reading in (options, *(_version_1_readings(record, options) if version == 1 else ())):
            try:
                found = cls.read(data, reading)
            except InputError as error:
                causes.append(str(error))
                continue
            dataset = _labelled_only(found.dataset) if reading.is_version_1 else found.dataset
            source = cls(dataset, found.location, options.anchored())
            if source.record["fingerprint"] == record["fingerprint"]:
                return source
            causes.append(f"it has {len(dataset):,} rows, and had {record['shape'][0]:,}, with other values")
        name = data if isinstance(data, str | Path) else "the data"
        raise InputError(f"{name} no longer holds the rows that this study trained on: {causes[0]}")

    @property
    def name(self) -> str:
        return Path(self.location).name if self.location else "data"

    @cached_property
    def record(self) -> dict[str, Any]:
        """What the study folder keeps."""
        return {
            "name": self.name,
            "location": self.location,
            "options": asdict(self.options),
            "fingerprint": fingerprint(self.dataset),
            "shape": list(self.dataset.x.shape),
            "columns": self.dataset.columns and [vars(column) for column in self.dataset.columns],
        }


def _version_1_readings(record: dict[str, Any], options: DataOptions) -> Iterator[DataOptions]:
    """The record pins the inputs, but not the label, header and footer that were found for them."""
    columns = [Column(c["name"], c["categories"] and tuple(c["categories"])) for c in record["columns"] or ()]
    pinned: Any = Version1Options(**asdict(options), columns=columns)
    for label in [options.label] if options.label else [None, "none", "-1"]:
        yield (pinned := replace(pinned, label=label))
        yield from (replace(pinned, skip_footer=n) for n in (0, 1))
        yield from (replace(pinned, header_rows=n, skip_rows=options.skip_rows or 0) for n in (1, 2))


def _labelled_only(data: Dataset) -> Dataset:
    data = data if data.unlabelled is None else data.take(data.labelled)
    return replace(data, unlabelled=None, test=data.test and _labelled_only(data.test))


def fingerprint(dataset: Dataset) -> str:
    """A hash of the inputs, labels, groups, times and test split, whatever their layout in memory."""
    digest = xxhash.xxh3_128()
    for part in (dataset.x, dataset.y, dataset.groups, dataset.time):
        for chunk in _chunks(part):
            digest.update(chunk)
    if dataset.unlabelled is not None:
        digest.update(dataset.unlabelled.tobytes())
    if dataset.test is not None:
        digest.update(fingerprint(dataset.test).encode())
    return digest.hexdigest()


def _chunks(array: Matrix | None) -> Iterator[bytes | memoryview]:
    if array is None:
        yield b"none"
    elif is_sparse(array):
        yield f"sparse {array.shape}".encode()
        for part in (array.indptr, array.indices):
            yield from (part[span].astype(np.int64).data for span in spans(len(part), 1))
        yield from _chunks(array.data)
    else:
        is_text = array.dtype.kind in "OUT"
        yield f"{'text' if is_text else array.dtype} {array.shape}".encode()
        for span in spans(len(array), row_width(array)):
            if is_text:
                yield ascii([str(cell) for cell in array[span].flat]).encode()
            else:
                yield np.ascontiguousarray(array[span]).reshape(-1).view(np.uint8).data
