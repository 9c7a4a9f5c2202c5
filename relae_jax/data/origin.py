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
        """The very rows, columns and labels of a `record`: from `data` if given, or else from where they were.

        `options` stand in for the record's, as when a file of labels has moved.
        """
        if data is None and (data := record["location"]) is None:
            raise InputError(
                "this study's data was given in memory; pass it again, as in load(folder, data=x)"
            )
        options, errors = options or DataOptions(**record["options"]), []
        for reading in (options, *_version_1_readings(record, options)):
            try:
                source = cls.read(data, reading)
            except InputError as error:
                errors.append(error)
                continue
            dataset = _as_version_1(source.dataset) if reading.is_version_1 else source.dataset
            source = cls(dataset, source.location, options.anchored())
            if source.record["fingerprint"] == record["fingerprint"]:
                return source
            errors.append(
                InputError(
                    f"{source.location or 'the data'} no longer holds the rows that this study trained on "
                    f"({record['shape'][0]:,} then, {len(dataset):,} now); restore it, or train in a new folder"
                )
            )
        raise errors[0]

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
        columns = self.dataset.columns
        return {
            "name": self.name,
            "location": self.location,
            "options": asdict(self.options),
            "fingerprint": fingerprint(self.dataset),
            "shape": list(self.dataset.x.shape),
            "columns": columns and [vars(column) for column in columns],
        }


def _version_1_readings(record: dict[str, Any], options: DataOptions) -> Iterator[DataOptions]:
    """The record pins the inputs. It does not say which label, or which rows at the table's ends, were found."""
    if "transpose" in record["options"]:  # only version 1 lacks this option
        return
    columns = [Column(c["name"], c["categories"] and tuple(c["categories"])) for c in record["columns"] or ()]
    pinned = Version1Options(**asdict(options), columns=columns)
    choices: list[dict[str, Any]] = [{}, {"label": options.label or "none"}, {"label": options.label or "-1"}]
    ends: list[dict[str, Any]] = [
        {},
        {"skip_footer": 0},
        {"skip_footer": 1},
        {"header_rows": 1},
        {"header_rows": 2},
    ]
    yield from dict.fromkeys(
        replace(pinned, columns=tuple(columns), **end, **choice) for end in ends for choice in choices
    )


def _as_version_1(data: Dataset) -> Dataset:
    """Without the rows that have no label."""
    data = data if data.unlabelled is None else data.take(data.labelled)
    return replace(data, unlabelled=None, test=data.test and _as_version_1(data.test))
