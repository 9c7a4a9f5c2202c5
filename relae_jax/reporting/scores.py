"""One data set's part of a study, arranged for showing: its distinct runs, baselines and best runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from relae_jax.data.folds import Fold, Rows
from relae_jax.errors import InputError, unknown
from relae_jax.evaluation.comparison import Comparison
from relae_jax.metrics import PREFIXES, REPORT_COLUMNS
from relae_jax.reporting import wording
from relae_jax.results.results import Results
from relae_jax.results.selection import (
    FINISHED,
    HEADLINES,
    REPEAT,
    best_runs,
    incomparable,
    matching,
    metric_names,
    metric_of,
    runs_of,
    score_columns,
)
from relae_jax.storage.manifest import setting_names

OUR_READINGS = r"^m-ae(?:\+|$)|\+mahalanobis"

Evaluated = Results | Comparison


@dataclass(frozen=True, eq=False)
class Scores:
    results: Evaluated
    name: str
    rows: pd.DataFrame
    """Runs, then baselines. Where a model ignores an axis its cell is empty, and its rows come once.

    Scores have their plain names. Columns that the report adds for its own use start with a space.
    """
    renamed: Mapping[str, str]
    """The columns of the settings that share a name with a score, or with a column of the report's."""

    @cached_property
    def runs(self) -> pd.DataFrame:
        return runs_of(self.rows)

    @cached_property
    def axes(self) -> list[str]:
        """The swept settings that make a difference, other than the model."""
        names = _axes(self.results, self.renamed)
        return [name for name in names if self.runs[name].nunique(dropna=False) > 1]

    def axes_by_size(self) -> list[str]:
        """Those with the most values first."""
        return sorted(self.axes, key=lambda name: -self.runs[name].nunique(dropna=False))

    @cached_property
    def metrics(self) -> list[str]:
        """The held-out columns that hold a score; the validation ones if nothing was held out."""
        return self._scored("") or self._scored("val_")

    @cached_property
    def headline(self) -> str | None:
        return next((name for name in self.metrics if name.removeprefix("val_") in HEADLINES), None)

    @cached_property
    def has_choice(self) -> bool:
        return len(self.runs[["model", *self.axes]].drop_duplicates()) > 1

    @cached_property
    def same_rows(self) -> bool:
        """False where the sweep changes the splits, the data or the units, so that runs are not rivals."""
        return not incomparable(self.runs, self.headline)

    @cached_property
    def can_choose(self) -> bool:
        finished = self.runs[self.runs["status"].isin(FINISHED)]
        metric, details = (self.headline or "").removeprefix("val_"), self.results.table.attrs
        is_current = not details.get("unscored") and metric not in details.get("awaited", ())
        column = f"val_{metric}"
        return is_current and self.same_rows and column in finished and finished[column].notna().any()

    @cached_property
    def winners(self) -> pd.DataFrame:
        """Each fold's best run on its validation rows."""
        assert self.headline is not None
        return best_runs(self.runs, self.headline, [])

    @cached_property
    def contenders(self) -> pd.DataFrame:
        """Rows to compare, by `method`: models as chosen on validation rows, or else every setting."""
        if not (self.can_choose and self.axes and self.headline):
            return self.rows.assign(method=self.labels(self.rows, with_model=True))
        # Baselines choose their code size as the models do; they take part with their position as their run.
        numbered = self.rows.assign(run=range(len(self.rows)))
        best = best_runs(numbered, self.headline, "model").sort_values("run")
        chosen = self.rows.iloc[best["run"]]
        varied = self.rows.groupby("model")[self.axes].nunique(dropna=False).max(axis=1) > 1
        by_labels = best["uses_labels"].to_numpy(bool) & chosen["model"].map(varied).to_numpy(bool)
        return chosen.assign(method=chosen["model"], uses_labels=chosen["uses_labels"] | by_labels)

    @cached_property
    def fold(self) -> Fold:
        return self.results.fold(int(self.runs["run"].iloc[0]))

    def metric(self, name: str | None) -> str:
        """A column that holds scores; by default the headline."""
        if self.headline is None:
            raise InputError("there are no scores to show; hold rows out, and call relae_jax.evaluate first")
        if name not in (None, *(known := self._scored("") + self._scored("val_"))):
            raise unknown("metric", name, known)
        return name or self.headline

    def higher_is_better(self, column: str) -> bool:
        return metric_of(self.results.table, column).higher_is_better

    def labels(self, rows: pd.DataFrame, with_model: bool = False) -> list[str]:
        """A name for each row: its model, where that tells rows apart, and its swept settings."""
        with_model = with_model or self.runs["model"].nunique() > 1
        labels = []
        for row in rows[["run", "model", *self.axes]].to_dict("records"):
            settings = wording.settings_text(row, self.axes)
            named = with_model or not settings or pd.isna(row["run"])
            labels.append(", ".join(filter(None, [row["model"] if named else "", settings])))
        return labels

    def examples(self, most: int, runs: Sequence[int] | None = None) -> dict[int, str]:
        """Names by run number: of `runs`, or else of a few trained runs from one fold.

        These are the runs that validation rows chose, and others spread evenly over the sweep.
        """
        if runs is not None and len(runs):
            rows = pd.concat([matching(_arranged(self.results)[0], {"run": int(run)}) for run in runs])
            return dict(zip(map(int, rows["run"]), self.labels(rows), strict=True))
        rows = self.runs[(self.runs["status"] != "diverged") & (self.runs["epochs_trained"] > 0)]
        if rows.empty:
            return {}
        rows = matching(rows, rows[REPEAT].iloc[0].to_dict())
        shown = rows.iloc[:0]
        if self.can_choose:
            shown = pd.concat([rows[rows["run"].isin(by["run"])] for by in (self.winners, self.contenders)])
        elif self.axes:
            shown = spread(pd.concat(spread(part, 1) for _, part in rows.groupby("model", sort=False)), most)
            shown = shown if len(shown) > 1 else shown.iloc[:0]
        shown = shown.drop_duplicates("run").head(most)
        shown = pd.concat([shown, spread(rows.drop(shown.index), most - len(shown))]).sort_values("run")
        return dict(zip(map(int, shown["run"]), self.labels(shown), strict=True))

    def required_examples(self, most: int, runs: Sequence[int] | None) -> dict[int, str]:
        """As `examples`, for a plot that needs their weights."""
        if not (names := self.examples(most, runs)):
            raise InputError("there is no run to show: all have diverged, or are not yet trained")
        table = self.results.table
        if len(diverged := table.loc[table["run"].isin(names) & (table["status"] == "diverged"), "run"]):
            raise InputError(f"run {diverged.iloc[0]} diverged, so it has no codes to show; choose another")
        return names

    def _scored(self, prefix: str) -> list[str]:
        columns = [prefix + name for name in metric_names(self.results.table)]
        return [name for name in columns if name in self.scored and self.rows[name].notna().any()]

    @cached_property
    def scored(self) -> list[str]:
        return list(score_columns(self.results.table, setting_names(self.results.manifest)))


def by_data_set(results: Evaluated) -> list[Scores]:
    table, renamed = _arranged(results)
    # Runs that were trained as one differ only in axes that their model ignores.
    members = (runs for group in results.manifest["groups"] for runs in group["runs"])
    member = table["run"].map({run: runs[0] for runs in members for run in runs})
    axes = _axes(results, renamed)
    for name in axes:
        ignored = table[name].groupby([table["model"], member]).transform("nunique") > 1
        if name == "latent":
            ignored |= table["model"].isin(["majority", "raw"]) & table["run"].isna()
        whole = pd.api.types.is_integer_dtype(table[name])
        table[name] = (table[name].astype("Int64") if whole else table[name]).mask(ignored)
    split = table.columns.intersection(["split_hash"])
    table = table.drop_duplicates(["data", "model", *REPEAT, *axes, *split])
    return [Scores(results, str(name), rows, renamed) for name, rows in table.groupby("data", sort=False)]


def all_contenders(parts: Sequence[Scores]) -> pd.DataFrame:
    return pd.concat([part.contenders for part in parts], ignore_index=True)


def _arranged(results: Evaluated) -> tuple[pd.DataFrame, dict[str, str]]:
    """The table under the names that a report uses, and the settings that this has renamed."""
    table, settings = results.table, setting_names(results.manifest)
    scores = score_columns(table, settings)
    named = [
        prefix + name for prefix in PREFIXES.values() for name in (*scores, *HEADLINES, "balanced_accuracy")
    ]
    taken = {*REPORT_COLUMNS, *named, *(f"{name}_sd" for name in scores), *map(wording.heading, scores)}
    renamed = {name: f"{name} (setting)" for name in settings if name in taken}
    table = table.rename(columns=renamed | {column: name for name, column in scores.items()})
    table = table.assign(our_reading=table.get("our_reading", False))
    table = table.astype({"uses_labels": bool, "our_reading": bool, "run": "Int64", "latent": "Int64"})
    table["our_reading"] |= table["model"].str.contains(OUR_READINGS)
    if "study" in table and table.groupby("data")["study"].nunique().max() > 1:
        table["model"] = table["model"].where(table["study"].isna(), table["study"] + ": " + table["model"])
    return table, renamed


def _axes(results: Evaluated, renamed: Mapping[str, str]) -> list[str]:
    return [renamed.get(name, name) for name in results.axes if name not in ("data", "model", *REPEAT)]


def scores_of(
    results: Evaluated | Scores, data: str | None = None, where: Mapping[str, Any] | None = None
) -> Scores:
    """The named data set's scores, or the first one's, without the runs that contradict `where`."""
    parts = {part.name: part for part in ([results] if isinstance(results, Scores) else by_data_set(results))}
    if data is not None and data not in parts:
        raise unknown("data set", data, parts)
    part = parts[data or next(iter(parts))]
    if not where:
        return part
    rows = part.rows
    for name, value in where.items():
        name = part.renamed.get(name, name)
        kept = rows.index.isin(matching(rows, {name: value}).index) | rows[name].isna()
        rows = rows[kept | (rows["run"].isna() & (name == "model"))]
    return replace(part, rows=rows)


def unseen_rows(fold: Fold) -> tuple[Rows, str]:
    """The rows to illustrate a run with, and what they are called."""
    parts = {"held-out": fold.held_out, "validation": fold.validation, "training": fold.train}
    return next((rows, name) for name, rows in parts.items() if len(rows))


def spread(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """At most `most` rows, evenly spaced from the first to the last; of one, the middle."""
    if len(rows) <= most:
        return rows
    if most == 1:
        return rows.iloc[[len(rows) // 2]]
    return rows.iloc[np.linspace(0, len(rows) - 1, most).round().astype(int)]
