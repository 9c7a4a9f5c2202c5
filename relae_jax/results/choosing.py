"""Pick runs from a table of results: by their settings, or by their validation scores."""

from typing import Any

import numpy as np
import pandas as pd

from relae_jax.errors import InputError, unknown
from relae_jax.metrics import ALL, HIGHER_IS_BETTER, RELATIONAL, USES_LABELS
from relae_jax.study.checks import DATA_OPTIONS, FIELDS, as_cell, check_value

FINISHED = ("done", "converged")
HEADLINES = ("error", "r2", "mse")
"""The first of these that a data set has leads its summary, and is what settings are chosen by."""


def matching_runs(table: pd.DataFrame, settings: dict[str, Any]) -> pd.DataFrame:
    """The runs with these settings; at least one."""
    runs = table[table["run"].notna()]
    count = len(runs)
    for name, value in settings.items():
        if name not in table:
            raise unknown("setting", name, table.columns)
        if name in FIELDS:
            value = as_cell(check_value(name, value))
        if isinstance(value, float):
            runs = runs[np.isclose(runs[name].astype(float), value, rtol=1e-6, atol=0)]
        else:
            runs = runs[runs[name].isna() if value is None else runs[name] == value]
    if len(runs) == 0:
        wanted = " ".join(f"{name}={value}" for name, value in settings.items())
        raise InputError(f"no run has {wanted}; the runs are numbered 0 to {count - 1}")
    return runs


def find_run(table: pd.DataFrame, settings: dict[str, Any]) -> int:
    """The number of the only run with these settings."""
    runs = matching_runs(table, settings)
    if len(runs) > 1:
        differing = [name for name in runs.loc[:, "data":"status"].columns[:-1] if runs[name].nunique() > 1]
        raise InputError(f"{len(runs)} runs match; give a run number, or choose by {', '.join(differing)}")
    return int(runs["run"].iloc[0])


def incomparable(runs: pd.DataFrame, metric: str) -> list[str]:
    """The settings that vary among `runs` and change the rows, the target or the units of `metric`."""
    names = [name for name in ("folds", "validation", "all_rows", *DATA_OPTIONS) if name in runs]
    differing = [name for name in names if runs[name].nunique(dropna=False) > 1]
    units = {"auto" if name == "weighted" else name for name in runs.get("scaling", ())}  # scored unweighted
    return differing + ["scaling"] * (len(units) > 1 and metric.removeprefix("val_") in ("mse", *RELATIONAL))


def best_runs(table: pd.DataFrame, metric: str, by: list[str]) -> pd.DataFrame:
    """Each fold chooses alone: another fold's validation rows are among its held-out rows."""
    metric = metric.removeprefix("val_")
    if metric not in ALL:
        raise unknown("metric", metric, ALL)
    if missing := [name for name in by if name not in table]:
        raise unknown("setting", missing[0], table.columns)
    score = f"val_{metric}"
    if score not in table:
        raise InputError(f"choosing needs a {score} column: train with --validation 0.1, then evaluate")
    runs = table[table["run"].notna() & table["status"].isin(FINISHED)].dropna(subset=score)
    if runs.empty:
        raise InputError(f"no finished run has a {score}")
    splits = incomparable(runs, metric)
    scores = runs.groupby(
        list(dict.fromkeys(["data", "seed", "fold", *splits, *by])), dropna=False, sort=False
    )
    picks = runs.loc[scores[score].idxmax() if metric in HIGHER_IS_BETTER else scores[score].idxmin()]
    return picks.assign(uses_labels=picks["uses_labels"] | (metric in USES_LABELS)).reset_index(drop=True)
