"""From a study to its runs, and from runs to compile groups. Nothing here computes on a device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from relae_jax.core.corruptions import CORRUPTIONS
from relae_jax.core.objective import Model, Objective
from relae_jax.data.folds import Fold, make_folds, rare_classes
from relae_jax.data.options import DataOptions
from relae_jax.data.origin import Source
from relae_jax.data.preprocessing import is_pixels
from relae_jax.errors import InputError, check_limit
from relae_jax.kernels.last_layer import choose_implementation
from relae_jax.models import get_model
from relae_jax.networks.network import Network
from relae_jax.settings import Duration, Hyper, Spec, Split
from relae_jax.study.checks import DATA_OPTIONS, TERM_SETTINGS
from relae_jax.study.defaults import with_defaults
from relae_jax.study.resolving import architecture_for, check_together, used_settings
from relae_jax.study.study import Study

Part = TypeVar("Part", DataOptions, Split, Spec, Duration)
HYPER = frozenset(field.name for field in fields(Hyper))
MODEL_SPEC = frozenset({"relation", "neighbours", "kernel"})
"""The static settings that only some models read."""


@dataclass(frozen=True, eq=False)
class Partition:
    """One data set under one `Split`."""

    source: Source
    folds: list[Fold]

    @cached_property
    def pixels(self) -> dict[Fold, bool]:
        return {fold: is_pixels(self.source.dataset, fold.train.indices) for fold in self.folds}


@dataclass(frozen=True, eq=False)
class Member:
    """What is trained once: a fold, and the numbers that the model reads. It stands for `runs`."""

    fold: Fold
    values: dict[str, Any]
    runs: list[int] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Group:
    """Members that share one compiled program."""

    source: Source
    objective: Objective
    duration: Duration
    batch: int
    steps: int
    members: list[Member]

    @property
    def epochs(self) -> int:
        return self.duration.epochs or 0

    @cached_property
    def folds(self) -> list[Fold]:
        return list(dict.fromkeys(member.fold for member in self.members))

    @cached_property
    def fold_of(self) -> np.ndarray:
        """(members,) each member's position in `folds`."""
        positions = {fold: position for position, fold in enumerate(self.folds)}
        return np.array([positions[member.fold] for member in self.members])


@dataclass(frozen=True, eq=False)
class Plan:
    study: Study
    runs: list[dict[str, Any]]
    """Each run's data set, fold and resolved settings; None where its model ignores one."""
    groups: list[Group]
    notes: list[str]

    @property
    def sources(self) -> list[Source]:
        return list(dict.fromkeys(group.source for group in self.groups))


def make_plan(study: Study, decay_epochs: Sequence[float | None] = ()) -> Plan:
    """Read the data, split it and group the runs. `decay_epochs` are each run's stored defaults."""
    for given in study.combinations():  # misspelt models are refused before any file is read
        get_model(given.get("model", "bae"))
    planner = _Planner(decay_epochs)
    for given in study.combinations():
        planner.add(given)
    groups = [Group(*key, list(members.values())) for key, members in planner.groups.items()]
    ignored = sorted((study.settings.keys() | study.sweep.keys()) & (HYPER | MODEL_SPEC) - planner.used)
    notes = [*planner.notes, *(f"{name} has no effect with these settings" for name in ignored)]
    notes += dict.fromkeys(filter(None, map(_idle_halving, groups)))
    return Plan(study, planner.runs, [_without_idle_corruptions(group) for group in groups], notes)


class _Planner:
    def __init__(self, decay_epochs: Sequence[float | None]) -> None:
        self.decay_epochs = decay_epochs
        self.sources: dict[Any, Source] = {}
        self.partitions: dict[Any, Partition] = {}
        self.objectives: dict[Any, Objective] = {}
        self.groups: dict[tuple[Source, Objective, Duration, int, int], dict[Any, Member]] = {}
        self.runs: list[dict[str, Any]] = []
        self.notes: dict[str, None] = {}
        self.used: set[str] = set()

    def add(self, given: dict[str, Any]) -> None:
        """Add the runs of one point of the sweep, one for each fold."""
        source = self.source(given.pop("data"), _part(DataOptions, given))
        settings: dict[str, Any] = {**TERM_SETTINGS, **with_defaults(given, source.dataset)}
        if "decay_epochs" not in given and len(self.runs) < len(self.decay_epochs):
            settings["decay_epochs"] = self.decay_epochs[len(self.runs)]
        model, duration = get_model(settings["model"]), _part(Duration, settings)
        used = used_settings(model, settings)
        check_together(settings, used, source.dataset, source.name)
        self.used |= used
        if (
            "decay_epochs" in used - given.keys()
            and (length := settings["decay_epochs"]) < settings["epochs"]
        ):
            self.notes[f"the stored schedule ends at epoch {length:g}; later epochs keep its last rate"] = (
                None
            )
        partition = self.partition(source, _part(Split, settings))
        sizes = [len(fold.train) for fold in partition.folds]
        batch = min(settings["batch_size"], *sizes)
        spec = _part(Spec, {name: v for name, v in settings.items() if name not in MODEL_SPEC - used})
        values = {name: settings[name] for name in sorted(used)}
        unused = (HYPER | MODEL_SPEC | TERM_SETTINGS.keys()) - used - given.keys()
        row = {
            name: None if name in unused else v for name, v in settings.items() if name not in DATA_OPTIONS
        }
        for fold in partition.folds:
            objective = self.objective(model, replace(spec, model=""), partition, fold, batch)
            # Folds of about one size take the same steps, so that they can train together.
            size = max(sizes) if len(fold.train) > 0.9 * max(sizes) else len(fold.train)
            members = self.groups.setdefault(
                (source, objective, duration, batch, math.ceil(size / batch)), {}
            )
            members.setdefault((fold, *values.items()), Member(fold, values)).runs.append(len(self.runs))
            a = objective.network.architecture
            resolved = {"hidden": a.hidden, "output": a.output, "precision": a.precision}
            options = {name: given[name] for name in DATA_OPTIONS if name in given}
            self.runs.append({"data": source.name, "fold": fold.index} | row | resolved | options)
        check_limit("runs", len(self.runs))

    def source(self, data: Any, options: DataOptions) -> Source:
        key = data if isinstance(data, str) else None, options
        if key not in self.sources:
            source = Source.read(data, options)
            if any(
                old.name == source.name and old.location != source.location for old in self.sources.values()
            ):
                raise InputError(f"two data sets of this study are called {source.name}; rename one")
            self.sources[key] = source
        return self.sources[key]

    def partition(self, source: Source, split: Split) -> Partition:
        if (source, split) not in self.partitions:
            check_limit("runs", split.folds or 1)
            self.partitions[source, split] = Partition(source, make_folds(source.dataset, **vars(split)))
            if not split.all_rows and (rare := rare_classes(source.dataset, split.folds)):
                names = ", ".join(map(str, rare[:10])) + (", ..." if len(rare) > 10 else "")
                self.notes[f"{source.name}: classes too rare to be in every split: {names}"] = None
        return self.partitions[source, split]

    def objective(self, model: Model, spec: Spec, partition: Partition, fold: Fold, batch: int) -> Objective:
        if (model, spec, fold) not in self.objectives:
            a = architecture_for(spec, model, fold, partition.pixels[fold])
            if a.precision != spec.precision:
                self.notes[
                    "the inputs vary too little about their mean to be rounded: using precision highest"
                ] = None
            objective = Objective(model, Network.named(a), spec)
            width = (*a.hidden, a.latent)[0] if objective.network.is_dense else None
            chosen = choose_implementation(spec.implementation, objective.form, batch, width)
            self.objectives[model, spec, fold] = replace(objective, spec=replace(spec, implementation=chosen))
        return self.objectives[model, spec, fold]


def _part(kind: type[Part], settings: dict[str, Any]) -> Part:
    return kind(**{name: settings[name] for name in kind.__dataclass_fields__ if name in settings})


def _idle_halving(group: Group) -> str | None:
    at = group.duration.halve_at
    if at and min(at) >= group.epochs:
        return f"halve_at has no effect within {group.epochs} epochs"
    if at and len(group.members) == len(group.folds):
        return "halving drops nothing here: it compares only runs that share a network, model and fold"
    return None


def _without_idle_corruptions(group: Group) -> Group:
    """Leave out of the program the corruptions whose strength is 0 for every member."""
    model = group.objective.model
    active = tuple(
        n for n in CORRUPTIONS if n in model.corruptions and any(m.values[n] for m in group.members)
    )
    return replace(group, objective=replace(group.objective, model=replace(model, corruptions=active)))
