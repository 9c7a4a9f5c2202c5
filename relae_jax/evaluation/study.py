"""Score every run of a study, and the baselines on the same folds."""

from collections.abc import Iterable
from dataclasses import fields

import numpy as np
import pandas as pd
from tqdm import tqdm

from relae_jax import metrics as names
from relae_jax.data.folds import Fold
from relae_jax.evaluation.baselines import ALWAYS, BASELINES, check_baseline, score_baseline
from relae_jax.evaluation.scoring import score_stack
from relae_jax.results.results import Results, runs_and_members
from relae_jax.settings import Split
from relae_jax.study.checks import DATA_OPTIONS
from relae_jax.training.devices import release_programs

FOLD_COLUMNS = ["data", "fold", *(field.name for field in fields(Split)), *DATA_OPTIONS]
"""The settings that tell folds apart. A baseline's row repeats them."""
MARKS = ["uses_labels", "our_reading"]


def evaluate_results(
    results: Results,
    *,
    baselines: str | Iterable[str] = (),
    metrics: str | Iterable[str] = (),
    progress: bool = True,
) -> pd.DataFrame:
    """The study's table with a column for each metric, and rows for the baselines.

    `metrics` and `baselines` add to the default ones, and either may be "all". A baseline has a row for
    each data set, seed, fold and code size, with no `run`. Diverged runs score NaN.
    """
    metrics = (*names.DEFAULT, *names.choose("metric", metrics, names.ALL))
    asked = [baselines] if isinstance(baselines, str) else list(baselines)
    baselines = names.choose("baseline", [*ALWAYS, *asked], BASELINES)
    table = results.table[results.table["run"].notna()].reset_index(drop=True)
    table = table.drop(columns=list(names.COLUMNS), errors="ignore")
    for run in table.drop_duplicates("data")["run"]:
        for name in baselines[len(ALWAYS) :]:
            fold = results.fold(int(run))
            if name in asked or BASELINES[name].suits(fold):  # "all" means all that suit the data
                check_baseline(name, fold)

    columns: dict[str, np.ndarray] = {}
    folds: dict[Fold, tuple[dict, set[int]]] = {}  # each one's settings, and its runs' code sizes
    settings = table.filter(FOLD_COLUMNS)
    with tqdm(total=len(table), desc="scoring runs", unit="run", disable=not progress, leave=False) as bar:
        for fold, stack, runs in results.stacks():
            rows, members = runs_and_members(runs)
            for name, values in score_stack(stack, fold, metrics).items():
                columns.setdefault(name, np.full(len(table), np.nan))[rows] = values[members]
            folds.setdefault(fold, (settings.iloc[rows[0]].dropna().to_dict(), set()))[1].add(stack.latent)
            bar.update(len(rows))
            release_programs()
    diverged = (table["status"] == "diverged").to_numpy()
    table = table.assign(**{name: np.where(diverged, np.nan, values) for name, values in columns.items()})
    return _join(table, _baseline_rows(folds, baselines, metrics, progress))


def _baseline_rows(
    folds: dict[Fold, tuple[dict, set[int]]],
    baselines: tuple[str, ...],
    metrics: tuple[str, ...],
    progress: bool,
) -> pd.DataFrame:
    rows = []
    jobs = [(name, fold) for name in baselines for fold in folds if BASELINES[name].suits(fold)]
    for name, fold in tqdm(jobs, desc="scoring baselines", unit="fit", disable=not progress, leave=False):
        baseline, (settings, latents) = BASELINES[name], folds[fold]
        about = settings | {mark: getattr(baseline, mark) for mark in MARKS}
        scores = None
        for latent in sorted(latents):
            if scores is None or baseline.follows_latent:
                scores = score_baseline(name, fold, latent, metrics)
            release_programs()
            rows.append({"model": name, "latent": latent, "status": "done", **about, **scores})
    return pd.DataFrame(rows)


def _join(runs: pd.DataFrame, baselines: pd.DataFrame) -> pd.DataFrame:
    """Runs, then baselines, with the metrics last. Whole numbers stay whole where baselines leave gaps."""
    runs = runs.assign(**{mark: runs.get(mark, False) for mark in MARKS})
    gaps = runs.drop(columns=baselines.columns, errors="ignore").select_dtypes(["integer", "bool"])
    runs = runs.astype({name: "boolean" if gaps[name].dtype.kind == "b" else "Int64" for name in gaps})
    table = pd.concat([runs, baselines], ignore_index=True).astype({"run": "Int64"})
    scored = [name for name in names.COLUMNS if name in table]
    return table[[*table.columns.drop(scored), *scored]]
