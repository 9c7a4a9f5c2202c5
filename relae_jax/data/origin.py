"""A study's data: where it came from, so that it can be read again and checked."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from relae_jax.data.dataset import Column, Dataset
from relae_jax.data.fingerprint import fingerprint
from relae_jax.data.loading import read_dataset
from relae_jax.data.options import DataOptions, Version1Options
from relae_jax.data.readers import is_name
from relae_jax.data.repeats import describe_repeats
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
    def reread(cls, record: dict[str, Any], data: Any = None, options: DataOptions | None = None) -> "Source":
        """The very rows, columns and labels of a `record`. `data` and `options` say where its files are."""
        if data is None and (data := record["location"]) is None:
            raise InputError("this study's data was given in memory; pass it again: load(folder, data=x)")
        options, causes = options or DataOptions(**record["options"]), []
        for reading in (options, *_version_1_readings(record, options)):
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
    def notes(self) -> list[str]:
        """What the reader assumed, and the rows that repeat."""
        return [*self.dataset.notes, *describe_repeats(self.dataset)]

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
    labels = [options.label] if options.label else [None, "none", "-1"]
    for label in () if "transpose" in record["options"] else labels:  # only version 1 lacks that option
        yield (pinned := replace(pinned, label=label))
        yield from (replace(pinned, skip_footer=n) for n in (0, 1))
        yield from (replace(pinned, header_rows=n, skip_rows=options.skip_rows or 0) for n in (1, 2))


def _labelled_only(data: Dataset) -> Dataset:
    data = data if data.unlabelled is None else data.take(data.labelled)
    return replace(data, unlabelled=None, test=data.test and _labelled_only(data.test))
