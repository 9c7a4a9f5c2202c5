"""Select rows of a results table: by their settings, or by their validation scores."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from relae_jax import metrics
from relae_jax.errors import InputError, unknown
from relae_jax.study.checks import DATA_OPTIONS, FIELDS, as_cell, check_value

FINISHED = ("done", "converged")
HEADLINES = ("error", "r2", "mse")
"""The first of these that a data set has leads its summary, and is what settings are chosen by."""
REPEAT = ["seed", "fold"]


def metric_of(table: pd.DataFrame, name: str) -> metrics.Metric:
    """The record of a metric or its column, though the metric is registered only where it was scored."""
    stored = {known: metrics.Metric(**about) for known, about in table.attrs.get("metrics", {}).items()}
    plain = name.removeprefix("val_")
    is_known = plain in metrics.METRICS or plain in stored
    return metrics.find(name if is_known else name.removesuffix(metrics.SUFFIX), stored)


def metric_names(table: pd.DataFrame) -> list[str]:
    return list({**metrics.METRICS, **table.attrs.get("metrics", {})})


def _score_names(table: pd.DataFrame) -> list[str]:
    """NAME and val_NAME of every known metric."""
    return [prefix + name for prefix in metrics.PREFIXES.values() for name in metric_names(table)]


def score_column(table: pd.DataFrame, name: str) -> str:
    """Where the scores `name` are. If a setting has that name, the setting has the plain column."""
    return name + metrics.SUFFIX if name + metrics.SUFFIX in table and name in table else name


def score_columns(table: pd.DataFrame, settings: Sequence[str]) -> dict[str, str]:
    """The table's columns of scores, by NAME and val_NAME."""
    columns = {name: name + metrics.SUFFIX if name in settings else name for name in _score_names(table)}
    return {name: column for name, column in columns.items() if column in table and column not in settings}


def differing_settings(rows: pd.DataFrame, within: Sequence[str] = ()) -> list[str]:
    """The settings that vary among rows that agree on the columns `within`."""
    scores = [score_column(rows, name) for name in _score_names(rows)]
    outcomes = metrics.FIXED_COLUMNS - {"data", "model", "study", *REPEAT}
    settings = rows.drop(columns=[*outcomes, *scores], errors="ignore")
    groups = settings.groupby([rows[name] for name in within] or np.zeros(len(rows)), dropna=False)
    counts = groups.nunique(dropna=False).max()
    return list(counts.index[counts > 1])


def matching(table: pd.DataFrame, values: Mapping[str, Any]) -> pd.DataFrame:
    """The rows that have these values, which must be some. A setting may be given as a sweep takes it."""
    for name, value in values.items():
        if name not in table:
            raise unknown("column", name, table.columns)
        column, value = table[name], as_cell(check_value(name, value) if name in FIELDS and value else value)
        if value is None:
            matches = column.isna()
        elif isinstance(value, float) and pd.api.types.is_numeric_dtype(column):
            matches = np.isclose(column.astype(float), value, rtol=1e-6, atol=0)
        else:
            matches = column.isin([value])
        if not matches.any():
            wanted = " ".join(f"{name}={value}" for name, value in values.items())
            if name == "run":
                hint = f"unknown run {value}; the runs are numbered {column.min()} to {column.max()}"
            else:
                hint = str(unknown(name, value, column.dropna().unique()))
            raise InputError(f"no run has {wanted}: {hint}")
        table = table[matches]
    return table


def runs_of(table: pd.DataFrame) -> pd.DataFrame:
    """Without the baselines."""
    return table[table["run"].notna()]


def find_run(table: pd.DataFrame, settings: Mapping[str, Any]) -> int:
    """The number of the only run with these settings."""
    runs = matching(runs_of(table), settings)
    if len(runs) > 1:
        differing = ", ".join(differing_settings(runs))
        raise InputError(f"{len(runs)} runs match; give a run number, or choose by {differing}")
    return int(runs["run"].iloc[0])


def incomparable(runs: pd.DataFrame, metric: str | None) -> list[str]:
    """The columns that vary among `runs` and change the rows, the target or the units of `metric`."""
    names = [name for name in ("folds", "validation", "all_rows", *DATA_OPTIONS) if name in runs]
    differing = [name for name in names if runs[name].nunique(dropna=False) > 1]
    if "split_hash" in runs and runs.groupby(["data", *REPEAT])["split_hash"].nunique().max() > 1:
        differing.append("split_hash")
    units = {"auto" if name == "weighted" else name for name in runs.get("scaling", ())}  # scored unweighted
    if len(units) > 1 and metric and metric_of(runs, metric).in_scaled_units:
        differing.append("scaling")
    return differing


def ranked(runs: pd.DataFrame, metric: str, settings: Sequence[str]) -> pd.DataFrame:
    """The one rule for the best run: a table of `runs`' index, best first, with a `mean` column.

    Runs that agree on `settings` are repeats, and are judged together: by the share of them that did not
    finish with a score, and then by their mean validation score. The best repeat leads. Ties go to the
    earlier run. With one fold and seed, that is simply the best finished run.
    """
    sign = -1 if metric_of(runs, metric).higher_is_better else 1
    costs = (sign * runs[score_column(runs, f"val_{metric}")]).where(runs["status"].isin(FINISHED))
    keys = [runs[name] for name in settings] or np.zeros(len(runs))
    repeats = pd.DataFrame({"failed": costs.isna(), "mean": costs}).groupby(keys, dropna=False)
    ranks = repeats.transform("mean").assign(own=costs).sort_values(["failed", "mean", "own"], kind="stable")
    return ranks.assign(mean=sign * ranks["mean"]).dropna(subset="own")


def best_runs(table: pd.DataFrame, metric: str, by: str | Iterable[str]) -> pd.DataFrame:
    """Each fold chooses alone: another fold's validation rows are among its held-out rows."""
    metric, by = metric.removeprefix("val_"), metrics.as_names(by)
    uses_labels = metric_of(table, metric).uses_labels
    if missing := [name for name in by if name not in table]:
        raise unknown("setting", missing[0], table.columns)
    if f"val_{metric}" not in table:
        more = "" if metric in metrics.DEFAULT else f" with --metrics {metric}"
        raise InputError(
            f"choosing needs a val_{metric} column: train with --validation 0.1, then evaluate{more}"
        )
    if count := table.attrs.get("unscored"):
        raise InputError(f"{count} runs have been trained since they were scored; evaluate again")
    if metric in table.attrs.get("awaited", ()):
        advice = "evaluate again" if metric in metrics.METRICS else "register it, and evaluate again"
        raise InputError(f"some runs have no {metric} yet; {advice}")
    runs = runs_of(table).reset_index(drop=True)
    order = ranked(runs, metric, ["run"]).index
    if order.empty:
        raise InputError(f"no finished run has a val_{metric}")
    rivals = list(dict.fromkeys(["data", *REPEAT, *incomparable(runs.loc[order], metric), *by]))
    contest = runs.groupby(rivals, dropna=False, sort=False).ngroup()
    best = runs.loc[contest[order].drop_duplicates().sort_values().index]
    return best.assign(uses_labels=best["uses_labels"] | uses_labels).reset_index(drop=True)
