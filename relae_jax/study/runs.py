"""From a study's given settings to its runs: each with its data, its fold and every setting."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from relae_jax.data.dataset import Dataset
from relae_jax.data.folds import Fold, make_folds, rare_classes
from relae_jax.data.options import DataOptions
from relae_jax.data.origin import Source
from relae_jax.data.preprocessing import is_pixels
from relae_jax.errors import InputError, check_limit
from relae_jax.networks.architecture import Architecture
from relae_jax.settings import BUILT_IN, Duration, Spec, Split
from relae_jax.study.aside import with_rows_aside
from relae_jax.study.assembly import HYPER, MODEL_SPEC, Parts
from relae_jax.study.checks import DATA_OPTIONS
from relae_jax.study.resolving import (
    check_output_range,
    check_together,
    fold_architecture,
    resolve,
    term_labels,
)
from relae_jax.study.stored import StoredStudy
from relae_jax.study.warm_start import WarmStart

Part = TypeVar("Part", DataOptions, Split, Spec, Duration)
STOPPING = frozenset({"tolerance", "patience"})
"""Read at the end of an epoch."""


def part_of(kind: type[Part], settings: dict[str, Any]) -> Part:
    return kind(**{field.name: settings[field.name] for field in fields(kind) if field.name in settings})


@dataclass(frozen=True, eq=False)
class Partition:
    """One data set under one `Split`."""

    source: Source
    folds: list[Fold]
    start: WarmStart | None

    @property
    def dataset(self) -> Dataset:
        return self.folds[0].train.dataset

    @cached_property
    def pixels(self) -> dict[Fold, bool]:
        return {fold: is_pixels(self.dataset, fold.train.indices) for fold in self.folds}

    @cached_property
    def guarded(self) -> list[Fold]:
        return list(map(with_rows_aside, self.folds))

    @cached_property
    def labels(self) -> np.ndarray | None:
        return term_labels(self.dataset)


@dataclass(frozen=True, eq=False)
class Run:
    given: dict[str, Any]
    settings: dict[str, Any]
    read: frozenset[str]
    """The settings that its parts read."""
    parts: Parts
    partition: Partition
    fold: Fold
    inner: Fold
    """The fold as training sees it: a guard sets rows aside."""
    architecture: Architecture
    batch: int
    steps: int

    @property
    def ignored(self) -> set[str]:
        """The settings that mean nothing to this run."""
        optional = HYPER | MODEL_SPEC | (self.settings.keys() - BUILT_IN.keys() - set(DATA_OPTIONS))
        has_tower = 0 < self.architecture.quiet_units < self.architecture.latent
        return set(optional - self.read) | (set() if has_tower else {"tower"})

    def row(self) -> dict[str, Any]:
        """Its row of the results table; None for a setting that is neither read nor given."""
        blank = dict.fromkeys(self.ignored - self.given.keys())
        a, place = self.architecture, {"data": self.partition.source.name, "fold": self.fold.index}
        resolved: dict[str, Any] = {"hidden": a.hidden, "output": a.output}
        if self.settings["precision"] == "bfloat16":  # else it depends on the device
            resolved["precision"] = a.precision
        return place | self.settings | blank | resolved


class RunMaker:
    """Reads each data set once, and makes each split once. What a stored study has is taken from there."""

    def __init__(self, stored: StoredStudy) -> None:
        self.stored = stored
        self.sources: dict[Any, Source] = {}
        self.starts: dict[str, WarmStart] = {}
        self.partitions: dict[Any, Partition] = {}
        self.architectures: dict[Any, Architecture] = {}
        self.notes: dict[str, None] = {}

    def runs(self, given: dict[str, Any]) -> list[Run]:
        """Those of one point of the sweep, one for each fold."""
        source, start = self._source(given.pop("data"), part_of(DataOptions, given)), None
        if path := given.get("start_from"):
            start = self.starts[path] = self.starts.get(path) or WarmStart.read(path)
            given = given | start.settings(given)
        parts, settings = resolve(given, source.dataset, self.stored.defaults_version)
        check_together(parts, settings, source.dataset, source.name)
        partition = self._partition(source, part_of(Split, settings), start)
        inner_folds = partition.guarded if settings["guard"] else partition.folds
        sizes = [len(inner.train) for inner in inner_folds]
        batch, read = min(settings["batch_size"], *sizes), frozenset(parts.read(settings) | STOPPING)
        runs = []
        for fold, inner in zip(partition.folds, inner_folds, strict=True):
            # Folds of about one size take the same steps, so that they can train together.
            size = max(sizes) if len(inner.train) > 0.9 * max(sizes) else len(inner.train)
            a = self._architecture(parts, settings, partition, fold, batch)
            steps = math.ceil(size / batch)
            runs.append(Run(given, dict(settings), read, parts, partition, fold, inner, a, batch, steps))
        return runs

    def _source(self, data: Any, options: DataOptions) -> Source:
        key = data if isinstance(data, str) else None, options
        if key not in self.sources:
            source = self.stored.read_source(data, options)
            namesakes = (old for old in self.sources.values() if old.name == source.name)
            if any(old.location != source.location for old in namesakes):
                raise InputError(f"two data sets of this study are called {source.name}; rename one")
            self.sources[key] = source
        return self.sources[key]

    def _partition(self, source: Source, split: Split, start: WarmStart | None) -> Partition:
        if (source, split, start) not in self.partitions:
            check_limit("runs", split.folds or 1)
            dataset = start.lined_up(source.dataset) if start else source.dataset
            folds = self.stored.folds(source, dataset, split) or make_folds(dataset, **vars(split))
            if start:
                folds = [start.preprocessing(fold) for fold in folds]
                self.notes |= dict.fromkeys(start.check_unseen(folds, source.name, split))
            self.partitions[source, split, start] = Partition(source, folds, start)
            if not split.all_rows and (rare := rare_classes(dataset, split.folds)):
                names = ", ".join(map(str, rare[:10])) + (", ..." if len(rare) > 10 else "")
                self.notes[f"{source.name}: classes too rare to be in every split: {names}"] = None
        return self.partitions[source, split, start]

    def _architecture(
        self, parts: Parts, settings: dict[str, Any], partition: Partition, fold: Fold, batch: int
    ) -> Architecture:
        key = part_of(Spec, settings), fold, batch
        if key not in self.architectures:
            if self.stored.defaults_version > 1:  # an older study that has this mistake still resumes
                check_output_range(settings, fold)
            a = fold_architecture(parts, settings, fold, partition.pixels[fold], partition.labels, batch)
            if a.precision == "highest" and settings["precision"] != "highest":
                note = "the inputs vary too little about their mean to be rounded: using precision highest"
                self.notes[note] = None
            self.architectures[key] = a
        return self.architectures[key]
