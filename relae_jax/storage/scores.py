"""A study's stored scores: `results.csv` holds the numbers, and `scores.json` what a table cannot say.

A run's scores hold while its weights are those of the same epoch. A baseline's never depend on training.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from relae_jax.data.options import DataOptions
from relae_jax.metrics import BUILT_IN, METRICS, PREFIXES, SUFFIX, Metric
from relae_jax.settings import Split
from relae_jax.storage.files import write_bytes
from relae_jax.storage.report_files import remove_report
from relae_jax.storage.table import RESULTS, write_csv

DETAILS = "scores.json"
FOLD_COLUMNS = (
    "data",
    "fold",
    *(f.name for part in (Split, DataOptions) for f in fields(part)),
    "start_from",
)
"""The settings that tell folds apart. A baseline's row repeats them, and the code size."""
MARKS = ("uses_labels", "our_reading")
_DESCRIBED = ("title", "meaning", "higher_is_better", "uses_labels", "in_scaled_units", "definition")


class Row(NamedTuple):
    """A run; or a baseline on the fold and code size of `run`, which is the first to have them."""

    run: int
    baseline: str = ""


class ScoreSheet:
    """The scores that hold for `runs`, a table with a row for each run and no scores."""

    def __init__(self, runs: pd.DataFrame) -> None:
        self.runs = runs
        self.scores: dict[Row, dict[str, float]] = defaultdict(dict)
        """By NAME and val_NAME."""
        self.tried: dict[Row, set[str]] = defaultdict(set)
        """The metrics that need not be computed again, whether or not they gave a score."""
        self.columns: set[str] = set()
        self.metrics: dict[str, Metric] = {}
        self.baselines: dict[str, dict[str, Any]] = {}
        """All that have been asked for, with each one's `MARKS` and definition."""
        self.notes: dict[Row, str] = {}
        self.outdates_report = False

    def add(self, row: Row, names: Iterable[str], scores: dict[str, float]) -> None:
        self.tried[row].update(names)
        self.scores[row].update(scores)
        self.columns.update(scores)

    def use_metric(self, name: str, metric: Metric) -> None:
        """Remember it, and drop the scores of another definition under its name."""
        if name in self.metrics and self.metrics[name].definition != metric.definition:
            self.outdates_report = True
            for row, tried in self.tried.items():
                tried.discard(name)
                self.scores[row] = {c: v for c, v in self.scores[row].items() if _metric_of(c) != name}
        self.metrics[name] = metric

    def use_baseline(self, name: str, about: dict[str, Any]) -> None:
        if name in self.baselines and self.baselines[name]["definition"] != about["definition"]:
            self.outdates_report = True
            for row in [row for row in self.tried if row.baseline == name]:
                for part in (self.tried, self.scores, self.notes):
                    part.pop(row, None)
        self.baselines[name] = about

    @property
    def has_scored_runs(self) -> bool:
        return any(tried and not row.baseline for row, tried in self.tried.items())

    def table(self) -> pd.DataFrame:
        """Runs, then baselines, with the scores last.

        Its `attrs` may hold `metrics`, which describes users' metrics; `notes`, a list of sentences;
        `unscored`, the number of trained runs that have no score yet; and `awaited`, the metrics that some
        trained run still lacks.
        """
        runs = self.runs.assign(**{mark: self.runs.get(mark, False) for mark in MARKS})
        order = {name: place for place, name in enumerate(self.baselines)}
        fits = [row for row, scores in self.scores.items() if row.baseline and scores]
        fits.sort(key=lambda row: (order[row.baseline], row.run))
        baselines = runs.filter([*FOLD_COLUMNS, "latent"]).iloc[[row.run for row in fits]]
        baselines = baselines.assign(model=[row.baseline for row in fits], status="done")
        for mark in MARKS:
            baselines[mark] = pd.array([self.baselines[row.baseline][mark] for row in fits], dtype=bool)
        gaps = runs.drop(columns=baselines.columns).select_dtypes(["integer", "bool"])
        runs = runs.astype({name: "boolean" if gaps[name].dtype.kind == "b" else "Int64" for name in gaps})
        table = pd.concat([runs, baselines] if fits else [runs], ignore_index=True)

        names = [name for name in {**METRICS, **self.metrics} if name in self.metrics]
        columns = [p + name for p in PREFIXES.values() for name in names if p + name in self.columns]
        rows = [*map(Row, range(len(runs))), *fits]
        scores = pd.DataFrame([self.scores.get(row, {}) for row in rows], columns=columns, dtype=float)
        table = table.join(scores.rename(columns=self._heading))
        has_weights = (self.runs["epochs_trained"] > 0) & (self.runs["status"] != "diverged")
        tried = [self.tried.get(Row(run), set()) for run in self.runs.loc[has_weights, "run"]]
        details = {
            "metrics": {name: _described(self.metrics[name]) for name in names if name not in BUILT_IN},
            "notes": self._sentences(),
            "unscored": sum(not own for own in tried),
            "awaited": [name for name in names if any(name not in own for own in tried)],
        }
        table.attrs = {key: value for key, value in details.items() if value}
        return table

    def write(self, folder: Path) -> None:
        if self.outdates_report:
            remove_report(folder)
        blanks = defaultdict(list)
        for row, tried in self.tried.items():
            scored = {_metric_of(column) for column, value in self.scores[row].items() if pd.notna(value)}
            for name in sorted(tried - scored):
                blanks[name].append(row)
        details = {
            "metrics": {n: None if n in BUILT_IN else _described(m) for n, m in self.metrics.items()},
            "baselines": self.baselines,
            "blanks": blanks,
            "unsuited": [row for row in self.tried if row.baseline and not self.scores[row]],
            "notes": list(self.notes.items()),
        }
        write_csv(self.table(), folder / RESULTS)
        write_bytes(folder / DETAILS, json.dumps(details).encode())

    @classmethod
    def read(cls, folder: Path, runs: pd.DataFrame) -> "ScoreSheet":
        """What still holds of the folder's scores. A damaged file holds none: they can be computed again."""
        for read_details in (True, False):
            sheet = cls(runs)
            try:
                sheet._load(folder, read_details)
                return sheet
            except (ValueError, KeyError, TypeError, AttributeError):
                continue
        sheet = cls(runs)
        sheet.outdates_report = True
        return sheet

    def _load(self, folder: Path, read_details: bool) -> None:
        path = folder / DETAILS
        details = json.loads(path.read_bytes()) if read_details and path.exists() else {}
        for name, about in details.get("metrics", {}).items():
            if about or name in METRICS:
                self.metrics[name] = Metric(**about) if about else METRICS[name]
        self.baselines = details.get("baselines", {})
        if not (folder / RESULTS).exists():
            self.outdates_report = True
            return
        known = {name: METRICS[name] for name in BUILT_IN} | self.metrics
        columns = {self._heading(p + name): p + name for p in PREFIXES.values() for name in known}
        # Scores are read as text, as only then does every version of pandas keep their last digit.
        as_text = dict.fromkeys(["data", "model", *columns], str)
        saved = pd.read_csv(
            folder / RESULTS, dtype=as_text, keep_default_na=False, na_values=[""], low_memory=False
        )
        rows = self._current_rows(saved)
        displaced = [name for name in known if name in self.runs and self._heading(name) not in saved]
        columns = {h: c for h, c in columns.items() if h in saved and _metric_of(c) not in displaced}
        self.metrics |= {_metric_of(column): known[_metric_of(column)] for column in columns.values()}
        self.columns = set(columns.values())
        numbers = saved.loc[list(rows), list(columns)].rename(columns=columns).astype(float)
        for place, scores in numbers.to_dict("index").items():
            self.add(rows[place], [_metric_of(c) for c, value in scores.items() if pd.notna(value)], scores)
            if name := rows[place].baseline:
                marks = {mark: bool(saved.at[place, mark]) for mark in MARKS}
                self.baselines.setdefault(name, marks | {"definition": None})
        current, unsuited = set(rows.values()), {Row(*row) for row in details.get("unsuited", ())}
        for name, blanks in details.get("blanks", {}).items():
            for row in (Row(*blank) for blank in blanks):
                if row in current or row in unsuited:
                    self.tried[row].add(name)
        self.notes = {Row(*row): note for row, note in details.get("notes", ()) if Row(*row) in current}

    def _current_rows(self, saved: pd.DataFrame) -> dict[int, Row]:
        """Which `Row` each of the saved table's rows is, of those whose scores still hold."""
        before = saved[saved["run"].notna()].astype({"run": int})
        now = self.runs.reindex(before["run"]).set_axis(before.index)
        same_fold = (before[["seed", "fold"]] == now[["seed", "fold"]]).all(axis=1)
        pretraining = (before["status"] == "unfinished") & (before["epochs_trained"] == 0)
        holds = same_fold & ~pretraining & (before["kept_epoch"] == now["kept_epoch"])
        holds &= (before["status"] == "diverged") == (now["status"] == "diverged")
        unchanged = (before[["status", "epochs_trained"]] == now[["status", "epochs_trained"]]).all(axis=None)
        has_grown = len(before) != len(self.runs)
        self.outdates_report = has_grown or not (unchanged and (holds | pretraining).all())
        rows = {place: Row(run) for place, run in before.loc[holds, "run"].items()}

        # The cells of one file are written alike, so baselines find their folds by its own runs.
        first = first_runs(saved)
        valid = set(before.loc[same_fold, "run"])
        for place, name in saved.loc[saved["run"].isna(), "model"].items():
            if first[place] in valid:
                rows[place] = Row(int(first[place]), name)
        return rows

    def _heading(self, column: str) -> str:
        return column + SUFFIX if column in self.runs else column

    def _sentences(self) -> list[str]:
        places = defaultdict(set)
        for row, note in self.notes.items():
            about = self.runs.iloc[row.run]
            places[row.baseline, about["data"], note].add((about["seed"], about["fold"]))
        return [
            f"{name} on {data}, in {len(folds)} fold{'s' * (len(folds) > 1)}: {note}."
            for (name, data, note), folds in sorted(places.items())
        ]


def first_runs(table: pd.DataFrame) -> pd.Series:
    """For each row, the first run that has its fold and code size."""
    keys = [table[name] for name in (*FOLD_COLUMNS, "latent") if name in table]
    return table["run"].groupby(keys, dropna=False, sort=False).transform("min")


def read_scores(folder: Path, runs: pd.DataFrame) -> pd.DataFrame:
    """`runs` with the folder's baselines and scores, if any run's scores still hold."""
    sheet = ScoreSheet.read(folder, runs)
    for name in sheet.metrics.keys() & METRICS.keys():  # a user's may have been edited since
        sheet.use_metric(name, METRICS[name])
    return sheet.table() if sheet.has_scored_runs else runs


def withdraw_stale_scores(folder: Path, runs: Callable[[], pd.DataFrame]) -> None:
    """After training: take what no longer holds out of `results.csv`, and remove a report that shows it."""
    if (folder / RESULTS).exists() and (sheet := ScoreSheet.read(folder, runs())).outdates_report:
        sheet.write(folder)


def _metric_of(column: str) -> str:
    return column.removeprefix("val_")


def _described(metric: Metric) -> dict[str, Any]:
    return {name: getattr(metric, name) for name in _DESCRIBED}
