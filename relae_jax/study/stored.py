"""The study that a folder holds, and how a new command continues it: with the same runs, or with more."""

from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

from relae_jax.data.dataset import Dataset
from relae_jax.data.folds import Fold, restore_fold
from relae_jax.data.options import DataOptions
from relae_jax.data.origin import Source
from relae_jax.data.preprocessing import Preprocessor, fit_preprocessor
from relae_jax.errors import InputError
from relae_jax.networks.architecture import Architecture
from relae_jax.settings import BUILT_IN, Split
from relae_jax.storage.files import FORMAT_VERSION
from relae_jax.storage.manifest import run_settings, setting_names
from relae_jax.storage.store import Store

if TYPE_CHECKING:
    from relae_jax.study.plan import Group
    from relae_jax.study.runs import Run

Row = dict[str, Any]
MAY_CHANGE = frozenset({"implementation", "labels", "test", "test_labels", "start_from"})
"""Every implementation trains the same objective. Files may move: their fingerprints stand for them."""
OF_THE_DEVICE_OR_LABELS = ("precision", "targets", "label_shape", "label_type")


class StoredStudy:
    """It has no runs where the store holds no study."""

    def __init__(self, store: Store) -> None:
        self.store, self.manifest = store, store.read_manifest()
        manifest = self.manifest or {"groups": [], "data": [], "run_count": 0, "defaults": FORMAT_VERSION}
        self.groups: list[dict[str, Any]] = manifest["groups"]
        self.data: list[dict[str, Any]] = manifest["data"]
        self.run_count: int = manifest["run_count"]
        self.defaults_version: int = manifest["defaults"]
        self._data_numbers: dict[Source, int] = {}

    def read_source(self, data: Any, options: DataOptions) -> Source:
        """The data. Where today's reader makes something else of it, as it was read for the stored study."""
        stored_options = [DataOptions(**record["options"]) for record in self.data]
        alike = [number for number, stored in enumerate(stored_options) if _same_options(stored, options)]
        try:
            source, failure = Source.read(data, options), None
            found = [n for n in alike if self.data[n]["fingerprint"] == source.record["fingerprint"]]
        except InputError as error:
            failure, found = error, []
        if not found and self.defaults_version == 1:
            for number in (n for n in alike if stored_options[n] == options.anchored()):
                if earlier := _as_read_before(self.data[number], data):
                    source, failure, found = earlier, None, [number]
                    break
        if failure:
            raise failure
        if free := [number for number in found if number not in self._data_numbers.values()]:
            namesakes = [number for number in free if self.data[number]["name"] == source.name]
            self._data_numbers[source] = (namesakes or free)[0]
        return source

    def folds(self, source: Source, dataset: Dataset, split: Split) -> list[Fold]:
        """The stored folds of this split, if any. Under another scaling they lend their rows."""
        key = self._data_numbers.get(source), split.seed, split.folds, split.validation, split.all_rows
        by_scaling, folds = self._fold_numbers.get(key, {}), []
        any_scaling: dict[int, int] = next(iter(by_scaling.values()), {})
        for index, number in sorted(by_scaling.get(split.scaling, any_scaling).items()):
            if not self.store.has(f"folds/{number}/preprocessor"):
                return []  # training was killed before it began
            rows = self.store.read(f"folds/{number}/rows")
            if split.scaling in by_scaling:
                preprocessor = Preprocessor(**self.store.read(f"folds/{number}/preprocessor"))
            else:
                preprocessor = fit_preprocessor(dataset, rows["train"], split.scaling)
            folds.append(restore_fold(dataset, split.seed, index, rows, preprocessor))
        return folds

    def in_order(self, runs: list["Run"]) -> list["Run"]:
        """The stored runs at their numbers, then the new ones. Refuses a study that lacks a stored run."""
        if not self.manifest:
            return runs
        rows, places, free = list(map(self._comparable, runs)), {}, dict.fromkeys(range(len(runs)))
        # First the runs that are the same in every way; then with more epochs; then those that were stored
        # with no value for a setting that they ignore, and that has now become an axis.
        for loose, blank in (((), False), (("epochs",), False), (("epochs",), True)):
            for decay_given in (True, False):
                skipped = {*MAY_CHANGE, *loose, *(() if decay_given else ("decay_epochs",))}
                waiting: dict[Any, deque[int]] = defaultdict(deque)
                for number in (number for number in range(self.run_count) if number not in places):
                    waiting[_identity(self._rows[number], skipped)].append(number)
                for position in [p for p in free if ("decay_epochs" in runs[p].given) == decay_given]:
                    row = rows[position] | dict.fromkeys(runs[position].ignored if blank else ())
                    if numbers := waiting.get(_identity(row, skipped)):
                        places[numbers.popleft()] = position
                        del free[position]
        if missing := [number for number in range(self.run_count) if number not in places]:
            self.refuse(self._differences(rows, runs, missing[0]))
        ordered = [runs[position] for position in (*(places[n] for n in range(self.run_count)), *free)]
        self._check_epochs(ordered)
        self._keep_schedules(ordered)
        return ordered

    def check_network(self, record: dict[str, Any], groups: Sequence["Group"]) -> None:
        """Refuse unless a stored group's runs still form one group, with its network and terms."""
        now, blank = groups[0], dict.fromkeys(OF_THE_DEVICE_OR_LABELS)
        before = asdict(Architecture(**record["architecture"]))
        if (names := list(now.algorithm.model.curves)) != record["terms"]:
            self.refuse([f"its terms were {', '.join(record['terms'])}, now {', '.join(names)}"])
        if len(set(groups)) > 1 or asdict(now.network.architecture) | blank != before | blank:
            self.refuse(["the runs' networks differ"])

    def refuse(self, differences: list[str]) -> None:
        listed = "; ".join(differences[:6])
        raise InputError(f"{self.store.folder} holds a different study ({listed}); give another --out")

    @cached_property
    def _places(self) -> dict[int, int]:
        """Each stored run's fold number."""
        members = (pair for group in self.groups for pair in zip(group["folds"], group["runs"], strict=True))
        return {run: fold for fold, runs in members for run in runs}

    @cached_property
    def _rows(self) -> list[Row]:
        """The stored runs' settings, with the data set's number for its name."""
        manifest = self.manifest or {}
        data = (manifest["folds"][self._places[run]]["data"] for run in range(self.run_count))
        rows = [run_settings(manifest, run) | {"data": number} for run, number in enumerate(data)]
        for group in self.groups:
            for run in (run for runs in group["runs"] for run in runs):
                rows[run]["the model to start from"] = group.get("start")
        return rows

    @cached_property
    def _fold_numbers(self) -> dict[tuple[Any, ...], dict[str, dict[int, int]]]:
        numbers: dict[Any, Any] = defaultdict(lambda: defaultdict(dict))
        for run, row in enumerate(self._rows):
            key = tuple(row[name] for name in ("data", "seed", "folds", "validation", "all_rows"))
            numbers[key][row["scaling"]].setdefault(row["fold"], self._places[run])
        return numbers

    @cached_property
    def _known_settings(self) -> set[str]:
        return set(setting_names(self.manifest or {}))

    @cached_property
    def _later_settings(self) -> dict[str, Any]:
        """The defaults of the settings that did not exist when the study was stored."""
        return {name: field.default for name, field in BUILT_IN.items() if name not in self._known_settings}

    def _comparable(self, run: "Run") -> Row:
        row, later, source = run.row(), self._later_settings, run.partition.source
        later = later | {name: 0.0 for name in run.parts.model.strengths if name not in self._known_settings}
        row |= {name: None for name in later if row[name] == later[name]}
        start = run.partition.start and run.partition.start.digest
        return row | {"data": self._data_numbers.get(source, source.name), "the model to start from": start}

    def _differences(self, rows: list[Row], runs: list["Run"], missing: int) -> list[str]:
        """What keeps the stored run `missing` from being one of `rows`."""
        lost, differences = self._rows[missing], []
        if all(row["data"] != lost["data"] for row in rows):
            was, now = self.data[lost["data"]]["name"], _listed([run.partition.source.name for run in runs])
            differences.append(
                f"data was {was}, now {now}" if was != now else f"data {now} has other rows or labels"
            )
        inherited = set() if any("decay_epochs" in run.given for run in runs) else {"decay_epochs"}
        names = dict.fromkeys([*lost, *(name for row in rows for name in row)])
        skipped = {*MAY_CHANGE, *inherited, "data", "epochs", "fold"}
        for name in (name for name in names if name not in skipped):
            before, after = ([_frozen(row.get(name)) for row in side] for side in (self._rows, rows))
            if not set(before) <= set(after):
                differences.append(f"{name} was {_listed(before)}, now {_listed(after)}")
        return differences or [f"its run {missing} is not among these, and a study can only grow"]

    def _check_epochs(self, runs: list["Run"]) -> None:
        for number, group in enumerate(self.groups):
            run = group["runs"][0][0]
            before, after = self._rows[run]["epochs"], runs[run].settings["epochs"]
            if after < before and after < self.store.epochs_trained(number):
                self.refuse([f"epochs was {before}, now {after}"])

    def _keep_schedules(self, runs: list["Run"]) -> None:
        """An extension does not stretch the schedule, and new runs get that of the stored ones."""
        lengths = [row["decay_epochs"] for row in self._rows]
        by_epochs = {
            run.settings["epochs"]: length for run, length in zip(runs, lengths, strict=False) if length
        }
        for number, run in enumerate(runs):
            length = lengths[number] if number < len(lengths) else by_epochs.get(run.settings["epochs"])
            if length and "decay_epochs" not in run.given:
                run.settings["decay_epochs"] = length


def _same_options(first: DataOptions, second: DataOptions) -> bool:
    return _identity(asdict(first), MAY_CHANGE) == _identity(asdict(second), MAY_CHANGE)


def _as_read_before(record: dict[str, Any], data: Any) -> Source | None:
    try:
        return Source.reread(record, data)
    except InputError:  # then it is other data
        return None


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _identity(row: Row, skipped: Collection[str]) -> frozenset[tuple[str, Any]]:
    return frozenset((name, _frozen(v)) for name, v in row.items() if v is not None and name not in skipped)


def _listed(values: list[Any]) -> str:
    texts = (
        "unset" if value is None else str(list(value) if type(value) is tuple else value) for value in values
    )
    distinct = list(dict.fromkeys(texts))
    if len(distinct) > 6:
        return f"{len(distinct)} values from {distinct[0]} to {distinct[-1]}"
    return ",".join(distinct)
