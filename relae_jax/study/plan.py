"""From a study's runs to its compile groups. A stored study keeps its groups, and new runs form new ones."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from flax.core import FrozenDict

from relae_jax.core.algorithm import Algorithm
from relae_jax.core.objective import last_layer_form
from relae_jax.data.dataset import Dataset
from relae_jax.data.folds import Fold
from relae_jax.data.origin import Source
from relae_jax.errors import check_limit
from relae_jax.kernels.last_layer import check_fused
from relae_jax.models import get_model
from relae_jax.networks.network import Network
from relae_jax.settings import BUILT_IN, Duration
from relae_jax.storage.store import Store
from relae_jax.study.assembly import HYPER, is_whole
from relae_jax.study.runs import Run, RunMaker, part_of
from relae_jax.study.stored import StoredStudy
from relae_jax.study.study import Study
from relae_jax.study.warm_start import WarmStart
from relae_jax.terms import GRAM

SWITCHES = ("clip_norm", "dropout", "warmup_epochs", "partner_warp")
"""With the corruptions' strengths, the numbers that stay out of the program where they are 0 in every run."""


@dataclass(frozen=True, eq=False)
class Member:
    """What is trained once: a fold, and the numbers that the model reads. It stands for `runs`."""

    fold: Fold
    inner: Fold
    """The fold as training sees it: a guard sets rows aside."""
    values: dict[str, Any]
    runs: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Group:
    """Members that share one compiled program. Two groups are equal where their members could be one's."""

    source: Source
    start: WarmStart | None
    algorithm: Algorithm
    network: Network
    duration: Duration
    pretrain_epochs: int
    batch: int
    steps: int
    labels: np.ndarray | None = field(compare=False)
    members: list[Member] = field(compare=False, default_factory=list)

    @property
    def epochs(self) -> int:
        return self.duration.epochs or 0

    @property
    def depth(self) -> int:
        return len(self.network.architecture.hidden) + 1

    @property
    def dataset(self) -> Dataset:
        return self.members[0].fold.train.dataset

    @cached_property
    def folds(self) -> list[Fold]:
        return list(dict.fromkeys(member.fold for member in self.members))

    @cached_property
    def inner_folds(self) -> list[Fold]:
        return list(dict.fromkeys(member.inner for member in self.members))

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
    stored: StoredStudy
    rivals: list[list[int]]
    """For each group, the earlier groups that it would have been part of, had the study not grown."""

    @property
    def sources(self) -> list[Source]:
        return list(dict.fromkeys(group.source for group in self.groups))


def make_plan(study: Study, store: Store | None = None) -> Plan:
    """Read the data, split it and group the runs. A study in `store` must be part of this one."""
    for name in {given.get("model", "bae") for given in study.combinations()}:
        get_model(name)  # misspelt models are refused before any file is read
    stored = StoredStudy(store or Store())
    maker, runs = RunMaker(stored), []
    for given in study.combinations():
        runs += maker.runs(given)
        check_limit("runs", len(runs))
    runs = stored.in_order(runs)
    groups = _grouped(runs, stored)
    read = set().union(*(run.read for run in runs))
    asked = {*study.settings, *study.axes}
    ignored = sorted({name for run in runs for name in run.ignored & asked} - read)
    notes = [*maker.notes, *(f"{name} has no effect with these settings" for name in ignored)]
    notes += dict.fromkeys(filter(None, [*map(_ended_schedule, runs), *map(_idle_halving, groups)]))
    earlier: dict[Group, list[int]] = defaultdict(list)
    rivals = []
    for number, group in enumerate(groups):
        rivals.append(list(earlier[group]))
        earlier[group].append(number)
    return Plan(study, [run.row() for run in runs], list(map(_switched_off, groups)), notes, stored, rivals)


def _grouped(runs: list[Run], stored: StoredStudy) -> list[Group]:
    groups: list[Group] = []
    members: dict[Any, Member] = {}
    maker = _GroupMaker()

    for record in stored.groups:
        static = set(record.get("static", ()))
        made = [maker.group(runs[number], static) for numbers in record["runs"] for number in numbers]
        groups.append(replace(made[0], members=[]))
        for numbers in record["runs"]:
            run = runs[numbers[0]]
            member = Member(run.fold, run.inner, _numbers(run, made[0]), list(numbers))
            groups[-1].members.append(member)
            members[made[0], run.fold, *member.values.items()] = member
        stored.check_network(record, [_switched_off(groups[-1])] if len(set(made)) == 1 else made)

    first = stored.run_count
    static = _static_settings(runs[first:])
    new: dict[Group, Group] = {}
    for number, run in enumerate(runs[first:], first):
        group = maker.group(run, set(filter(run.parts.may_be_static, static & run.read)))
        values = _numbers(run, group)
        key = group, run.fold, *values.items()
        if key not in members:
            members[key] = Member(run.fold, run.inner, values)
            new.setdefault(group, replace(group, members=[])).members.append(members[key])
        members[key].runs.append(number)
    return [*groups, *new.values()]


def _numbers(run: Run, group: Group) -> dict[str, Any]:
    return {name: run.settings[name] for name in sorted(run.read) if name not in group.algorithm.settings}


def _static_settings(runs: list[Run]) -> set[str]:
    """The users' settings that are words or whole numbers, by default and in all of these runs."""
    values = defaultdict(list)
    for run in runs:
        for name in filter(run.parts.may_be_static, run.read):
            values[name].append(run.settings[name])
    return {name for name in values if is_whole(values[name])}


class _GroupMaker:
    """Makes each algorithm and network once."""

    def __init__(self) -> None:
        self.algorithms: dict[Any, Algorithm] = {}
        self.networks: dict[Any, Network] = {}

    def group(self, run: Run, static: set[str]) -> Group:
        """The run's group, with no members. The users' settings in `run.settings` get their types."""
        settings, a, partition = run.settings, run.architecture, run.partition
        for name in run.read - BUILT_IN.keys():
            settings[name] = run.parts.typed(name, settings[name], name in static)
        built_in_static = (run.read & BUILT_IN.keys()) - HYPER
        fixed = {name: settings[name] for name in sorted(built_in_static | static)}
        key = settings["model"], settings["optimizer"], *fixed.items()
        if key not in self.algorithms:
            self.algorithms[key] = run.parts.algorithm(fixed)
        if a not in self.networks:
            self.networks[a] = Network.named(a)
        algorithm, network = self.algorithms[key], self.networks[a]
        if settings["implementation"] == "fused":
            form = last_layer_form(algorithm.model, algorithm.likelihood, a, fixed)
            check_fused(form, run.batch, a.first_width if network.is_dense else None)
        length = part_of(Duration, settings), settings["pretrain_epochs"], run.batch, run.steps
        return Group(partition.source, partition.start, algorithm, network, *length, partition.labels)


def _switched_off(group: Group) -> Group:
    """The group with each switch that is 0 in all of its members made static, and so left out."""
    algorithm, model, first = group.algorithm, group.algorithm.model, group.members[0].values
    # Other networks keep the Gram term at alpha 0: its curve is what a sweep of alpha is compared with.
    names = (*SWITCHES, *model.strengths, *(["alpha"] if group.network.starts_as_pca else []))
    off = {name: 0.0 for name in names if name in first and not any(m.values[name] for m in group.members)}
    if "alpha" in off:
        model = replace(model, terms=tuple(term for term in model.terms if term is not GRAM))
    settings: Any = FrozenDict({**algorithm.settings, **off})
    return replace(group, algorithm=replace(algorithm, model=model, settings=settings))


def _ended_schedule(run: Run) -> str | None:
    length = run.settings["decay_epochs"]
    if "decay_epochs" in run.read - run.given.keys() and length < run.settings["epochs"]:
        return f"the stored schedule ends at epoch {length:g}; later epochs keep its last rate"
    return None


def _idle_halving(group: Group) -> str | None:
    at = group.duration.halve_at
    if at and min(at) >= group.epochs:
        return f"halve_at has no effect within {group.epochs} epochs"
    if at and len(group.members) == len(group.folds):
        return "halving compares only runs that share a network, model and fold, and some here have no rival"
    return None
