"""A trained study: its table of runs, their curves, and any run as a model."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd

from relae_jax.core import trees
from relae_jax.core.stack import Stack
from relae_jax.core.statistics import row_statistics
from relae_jax.data.dataset import Dataset
from relae_jax.data.folds import Fold, restore_fold
from relae_jax.data.origin import Source
from relae_jax.data.preprocessing import Preprocessor
from relae_jax.errors import InputError
from relae_jax.networks.architecture import Architecture
from relae_jax.results.selection import best_runs, find_run, score_columns
from relae_jax.settings import OWN_SETTINGS
from relae_jax.storage.manifest import Manifest, column, run_settings, setting_names
from relae_jax.storage.scores import read_scores
from relae_jax.storage.store import Store
from relae_jax.storage.trained import TrainedModel, columns_from_json, stack_of
from relae_jax.study.checks import DATA_OPTIONS, FIELDS, as_cell
from relae_jax.study.study import Study
from relae_jax.study.warm_start import lined_up
from relae_jax.training.constants import training_sample

STATUSES = ("done", "converged", "diverged", "dropped")
"""By the codes of `training.epoch`. A run that is still short of its epochs is "unfinished"."""

LEADING = ("data", "model", "seed", "fold")


class Results:
    """What `train`, `evaluate` and `load` return. Weights and data are read only when they are needed.

    >>> import relae_jax
    >>> study = relae_jax.Study(model="rae", epochs=2, sweep={"alpha": [0, 0.5]})
    >>> results = relae_jax.train(study, progress=False)
    >>> results.model(alpha=0.5), results.curves["term"].unique().tolist()
    (TrainedModel(rae, (8, 8) -> 32), ['loss', 'reconstruction', 'gram'])
    """

    def __init__(
        self, manifest: Manifest, store: Store, datasets: Mapping[int, Dataset] | None = None
    ) -> None:
        self.manifest, self.store, self.folder = manifest, store, store.folder
        self.axes: list[str] = manifest["axes"]
        self._datasets = dict(datasets or {})
        self._folds: dict[int, Fold] = {}
        self._last_stack: dict[int, Stack] = {}

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row a run: its settings and status. Evaluation adds metric columns and baseline rows."""
        return read_scores(self.folder, self.runs) if self.folder else self.runs.copy()

    @cached_property
    def runs(self) -> pd.DataFrame:
        """The table before any evaluation."""
        known = setting_names(self.manifest)
        names = dict.fromkeys([*LEADING, *self.axes, *(name for name in FIELDS if name in known), *known])
        table = pd.DataFrame({name: list(map(as_cell, column(self.manifest, name))) for name in names})
        table.insert(0, "run", table.index)
        codes, epochs, kept = np.zeros((3, len(table)), int)
        for number, group in enumerate(self.manifest["groups"]):
            if outcome := self.store.read_outcome(number, ("status", "epoch", "kept_epoch")):
                runs, members = runs_and_members(group["runs"])
                codes[runs], epochs[runs] = outcome["status"][members], outcome["epoch"][members]
                kept[runs] = outcome["kept_epoch"][members]
        is_short = (codes == 0) & (epochs < table["epochs"])
        table["status"] = np.where(is_short, "unfinished", np.take(STATUSES, codes))
        table["epochs_trained"], table["kept_epoch"] = epochs.clip(0), kept.clip(0)
        table["uses_labels"] = list(map(self._uses_labels, range(len(table))))
        return table

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Columns run, epoch, term and value: each term unweighted, and their weighted sum as `loss`.

        With validation rows, `val_value` is the same on those, after the epoch.
        """
        frames = []
        for number, group in enumerate(self.manifest["groups"]):
            if outcome := self.store.read_outcome(number, ("curves", "val_curves", "epoch")):
                runs, members = runs_and_members(group["runs"])
                values = outcome["curves"][members]
                axes = [runs, range(1, values.shape[1] + 1), ["loss", *group["terms"]]]
                index = pd.MultiIndex.from_product(axes, names=["run", "epoch", "term"])
                frame = pd.DataFrame({"value": values.ravel()}, index).reset_index()
                if "val_curves" in outcome:
                    frame["val_value"] = outcome["val_curves"][members].ravel()
                frames.append(frame[frame["epoch"] <= np.repeat(outcome["epoch"][members], values[0].size)])
        if not frames:
            return pd.DataFrame(columns=["run", "epoch", "term", "value"])
        return pd.concat(frames).sort_values("run", kind="stable", ignore_index=True)

    def best(self, metric: str = "error", by: str | Iterable[str] = ()) -> pd.DataFrame:
        """The run that is best on validation rows, for each data set, seed and fold (and value of `by`).

        Each row's `metric` column is that pick's held-out score, so their mean is an honest estimate.
        """
        return best_runs(self.table, metric, by)

    def model(self, run: int | None = None, **settings: Any) -> TrainedModel:
        """One run, by number or by settings that single it out: `model(3)`, `model(alpha=0.5, fold=0)`."""
        run = self._find(run, settings)
        (group, member), fold = self._places[run], self._fold_number(run)
        about = self.manifest["folds"][fold]
        data = self.manifest["data"][about["data"]] | about
        stack = self._group_stack(group)
        params = jax.tree.map(lambda leaf: np.array(leaf[member]), stack.params)
        columns, shape = columns_from_json(data["columns"]), tuple(data["shape"][1:])
        settings = self.settings(run) | {"uses_labels": self._uses_labels(run)}
        seen = self.store.read(name)["hashes"] if self.store.has(name := f"folds/{fold}/seen") else None
        return TrainedModel(
            stack.network.architecture, params, self._preprocessor(fold), columns, shape, settings, seen
        )

    def settings(self, run: int) -> dict[str, Any]:
        return run_settings(self.manifest, run)

    def study(self, run: int | None = None, **settings: Any) -> Study:
        """A run's settings and data as a study of their own, to vary or to train on all rows."""
        run = self._find(run, settings)
        known = (FIELDS.keys() | OWN_SETTINGS.keys()) - set(DATA_OPTIONS)
        chosen = {name: v for name, v in self.settings(run).items() if name in known and v is not None}
        return Study(data=self.fold(run).train.dataset, **chosen)

    def stack(self, run: int) -> Stack:
        """The run's weights, for the rows of its `fold`. Only a variational run's ELBO needs the data."""
        group, member = self._places[run]
        return self._for_fold(self._group_stack(group)[member : member + 1], self._fold_number(run))

    def fold(self, run: int) -> Fold:
        """The run's training, validation and held-out rows."""
        return self._fold(self._fold_number(run)).unweighted

    def stacks(self) -> Iterator[tuple[Fold, Stack, list[list[int]]]]:
        """The trained runs that share a fold and a network, with the table rows that each stands for."""
        for number, group in enumerate(self.manifest["groups"]):
            if self.store.read_outcome(number, ["finished"]):
                for fold in dict.fromkeys(group["folds"]):
                    members = np.flatnonzero(np.equal(group["folds"], fold))
                    rows = self._fold(fold).unweighted
                    stack = self._for_fold(self._group_stack(number)[members], fold)
                    yield rows, stack, [group["runs"][member] for member in members]

    def use_data(self, data: Any) -> None:
        """Supply the study's data: where it was given in memory, or where its file has moved."""
        if len(self.manifest["data"]) > 1:
            raise InputError("this study spans several data sets, so they must be where they were")
        self._read_data(0, data)

    def __repr__(self) -> str:
        return repr(self._overview())

    def _repr_html_(self) -> str:
        return self._overview().to_html(max_rows=40, index=False)

    def _overview(self) -> pd.DataFrame:
        scores = score_columns(self.table, setting_names(self.manifest)).values()
        return self.table[list(dict.fromkeys(["run", *LEADING, *self.axes, "status", *scores]))]

    def _find(self, run: int | None, settings: dict[str, Any]) -> int:
        if run is not None and not settings and run in self._places:
            return int(run)
        return find_run(self.table, settings if run is None else settings | {"run": run})

    @cached_property
    def _places(self) -> dict[int, tuple[int, int]]:
        """Each run's group and member."""
        groups = enumerate(self.manifest["groups"])
        return {run: (g, m) for g, group in groups for m, runs in enumerate(group["runs"]) for run in runs}

    def _uses_labels(self, run: int) -> bool:
        return self.manifest["groups"][self._places[run][0]]["uses_labels"]

    def _fold_number(self, run: int) -> int:
        group, member = self._places[run]
        return self.manifest["groups"][group]["folds"][member]

    def _group_stack(self, number: int) -> Stack:
        if number not in self._last_stack:
            if not (outcome := self.store.read_outcome(number)):
                raise InputError("this run has no weights yet; run its training command again to finish it")
            group = self.manifest["groups"][number]
            settings, weights = self.settings(group["runs"][0][0]), trees.nested(outcome)["params"]
            self._last_stack = {number: stack_of(Architecture(**group["architecture"]), weights, settings)}
        return self._last_stack[number]

    def _for_fold(self, stack: Stack, fold: int) -> Stack:
        """With the fold's weighting, and the variance of its training rows where an ELBO needs that."""
        preprocessor = self._preprocessor(fold)
        stack = replace(stack, centre=preprocessor.centre, gain=preprocessor.gain)
        if stack.variational:
            with suppress(InputError):  # without its data it still encodes and decodes
                variance = row_statistics(training_sample(self._fold(fold)))["variance"]
                stack = replace(stack, variance=np.float32(variance))
        return stack

    def _preprocessor(self, fold: int) -> Preprocessor:
        return Preprocessor(**self.store.read(f"folds/{fold}/preprocessor"))

    def _fold(self, number: int) -> Fold:
        """As the networks were trained on it, with any weighting."""
        if number not in self._folds:
            about, rows = self.manifest["folds"][number], self.store.read(f"folds/{number}/rows")
            if about["data"] not in self._datasets:
                self._read_data(about["data"], self.manifest["data"][about["data"]]["location"])
            dataset = self._datasets[about["data"]]
            if "columns" in about:  # as a warm start's model takes them
                dataset = lined_up(dataset, columns_from_json(about["columns"]), tuple(about["shape"][1:]))
            self._folds[number] = restore_fold(
                dataset, about["seed"], about["index"], rows, self._preprocessor(number)
            )
        return self._folds[number]

    def _read_data(self, number: int, data: Any) -> None:
        source = Source.reread(self.manifest["data"][number], data, self.manifest["defaults"])
        self._datasets[number] = source.dataset


def runs_and_members(runs: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """From each member's runs: all of those runs, and the member behind each."""
    return np.concatenate(runs), np.repeat(range(len(runs)), list(map(len, runs)))
