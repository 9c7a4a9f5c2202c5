"""Find the run that a `RunFlags` means, and keep outputs off the study's own files."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from relae_jax.cli.run_flags import RunFlags
from relae_jax.errors import InputError
from relae_jax.host.atomic import is_same_file
from relae_jax.metrics import METRICS
from relae_jax.networks.network import NETWORKS
from relae_jax.results.results import Results
from relae_jax.results.selection import (
    FINISHED,
    HEADLINES,
    incomparable,
    matching,
    metric_of,
    ranked,
    runs_of,
    score_column,
)
from relae_jax.storage.table import RESULTS


def select_run(results: Results, flags: RunFlags, settings_only: bool = False) -> int:
    """The chosen run's number; says which it is. With `settings_only`, any fold and seed of them will do."""
    where = dict(_condition(text, results.table) for text in flags.where)
    runs = matching(runs_of(results.table), where if flags.run is None else where | {"run": flags.run})
    for network in runs["network"].unique():
        check_network(network)
    axes = [name for name in dict.fromkeys([*results.axes, "fold"]) if runs[name].nunique(dropna=False) > 1]
    tuned = [name for name in axes if name not in ("seed", "fold")]
    reason = ""
    if flags.best or (len(runs) > 1 and (tuned or not settings_only)):
        if "data" in axes or not (runs["validation"] > 0).all():
            raise _undecided(runs, axes, tuned, flags)
        runs, reason = _best(results, runs, tuned, flags.best)
    run = runs.sort_values("status", key=lambda status: status == "diverged", kind="stable").iloc[0]
    if run["status"] == "diverged":
        raise InputError(f"run {run['run']} diverged; choose another, or train with a lower --learning-rate")
    if results.manifest["run_count"] > 1:
        shown = [*results.axes, "fold"] if "fold" in axes else results.axes
        print(f"run {run['run']} ({_settings(run, shown)}){reason}")
    if run["status"] in ("dropped", "unfinished") and not settings_only:
        print(
            f"run {run['run']} is {run['status']}: it has {run['epochs_trained']} of {run['epochs']} epochs"
        )
    return int(run["run"])


def check_network(name: str) -> None:
    if name not in NETWORKS:
        raise InputError(f"the network {name!r} is not built in; give --config FILE, which registers it")


def check_spares_study(out: Path, results: Results) -> None:
    """Refuse an output that would replace the study's weights, its scores or the data that it trained on."""
    folder = Path(results.folder or "")
    own = [folder / RESULTS, *folder.glob("*/*/*.safetensors")]
    for data in results.manifest["data"]:
        own += [data["location"], *(data["options"][name] for name in ("labels", "test", "test_labels"))]
    if any(is_same_file(out, path) for path in own if isinstance(path, str | Path)):
        raise InputError(f"{out} belongs to the study, or holds its data; give another --out")


def _condition(text: str, table: pd.DataFrame) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    name = name.replace("-", "_")
    if not equals:
        raise InputError(f"cannot read --where {text}; write name=value, after the folder and the file")
    if name in table and table[name].dtype.kind in "iuf" and value.lower() != "none":
        try:
            return name, float(value) if table[name].dtype.kind == "f" else int(value)
        except ValueError:
            raise InputError(f"in --where {text}, {name} needs a number") from None
    return name, value


def _settings(run: pd.Series, names: list[str]) -> str:
    return " ".join(f"{name}={'none' if pd.isna(run[name]) else run[name]}" for name in names or ["fold"])


def _undecided(runs: pd.DataFrame, axes: list[str], tuned: list[str], flags: RunFlags) -> InputError:
    ways = f"give --run {runs['run'].iloc[0]} or --where {_settings(runs.iloc[0], axes)}, for example"
    if "data" in axes:
        return InputError(f"these {len(runs)} runs span several data sets; {ways}")
    if flags.best:
        return InputError(f"--best needs validation rows; train with --validation 0.1, or {ways}")
    if not tuned:
        return InputError(
            f"these {len(runs)} runs differ only in {' and '.join(axes)}; {ways}, "
            "or train one model on every row with relae export --all-rows"
        )
    return InputError(f"there are {len(runs)} runs and no validation rows to choose by; {ways}")


def _best(
    results: Results, runs: pd.DataFrame, tuned: list[str], metric: str | None
) -> tuple[pd.DataFrame, str]:
    """The settings with the best mean validation score over their folds and seeds: their runs, best first."""
    wanted = [metric.removeprefix("val_")] if metric else list(HEADLINES)
    metric_of(results.table, wanted[0])  # refuses an unknown name
    runs = _with_validation_scores(results, runs, wanted)
    metric = next((name for name in wanted if f"val_{name}" in runs), None)
    if metric is None and not runs["status"].isin(FINISHED).any():
        raise InputError("no run has finished; finish the training, or give --run")
    if metric is None:
        raise InputError(f"this study has no labels from which to compute {wanted[0]}; try --best mse")
    if differing := incomparable(runs, metric):
        raise InputError(f"runs with another {differing[0]} are not rivals; add --where {differing[0]}=...")
    ranks = ranked(runs, metric, tuned)
    if ranks.empty:
        raise InputError(f"no finished run has a val_{metric}; finish the training, or give --run")
    repeated = len(runs) > len(runs[tuned].drop_duplicates()) or not tuned
    score = f"{metric} {ranks['mean'].iloc[0]:.4g}" + (", the mean over folds and seeds" if repeated else "")
    return runs.loc[ranks.index], f": the best of {len(runs)} on validation rows ({score})"


def _with_validation_scores(results: Results, runs: pd.DataFrame, wanted: list[str]) -> pd.DataFrame:
    """Score the finished runs that have no current score. This reads the training data."""
    from relae_jax.evaluation.scoring import score_stack

    known = [name for name in wanted if f"val_{name}" in runs][:1]
    lacking = runs[runs["status"].isin(FINISHED)]
    if known:
        lacking = lacking[lacking[score_column(runs, f"val_{known[0]}")].isna()]
    if lacking.empty and known:
        return runs
    wanted, todo, runs = known or wanted, set(lacking["run"]), runs.set_index(runs["run"].to_numpy(int))
    if wanted[0] not in METRICS:
        raise InputError(f"some runs have no {wanted[0]} yet; give --config FILE, which registers it")
    try:
        for fold, stack, members in results.stacks():
            some = [place for place, own in enumerate(members) if todo.intersection(own)]
            scores = score_stack(stack[np.array(some)], fold, wanted, ["validation"]) if some else {}
            for column, values in scores.items():
                for place, value in zip(some, values, strict=True):
                    runs.loc[sorted(todo.intersection(members[place])), score_column(runs, column)] = value
    except InputError as error:
        raise InputError(f"the runs have no validation scores yet, and {error}; or give --run") from error
    return runs
