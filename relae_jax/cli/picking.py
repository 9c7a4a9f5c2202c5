"""Find the run that a `Choice` means, and keep outputs off the study's own files."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from relae_jax import metrics as metric_names
from relae_jax.cli.choice import Choice
from relae_jax.errors import InputError, unknown
from relae_jax.networks.network import NETWORKS
from relae_jax.results.choosing import FINISHED, HEADLINES, incomparable, matching_runs
from relae_jax.results.encoding import is_same_file
from relae_jax.results.results import Results
from relae_jax.storage.table import RESULTS


def pick_run(results: Results, choice: Choice, settings_only: bool = False) -> int:
    """The chosen run's number; says which it is. With `settings_only`, any fold and seed of them will do."""
    where = dict(_condition(text, results.table) for text in choice.where)
    runs = matching_runs(results.table, where if choice.run is None else where | {"run": choice.run})
    for network in runs["network"].unique():
        check_network(network)
    axes = [name for name in dict.fromkeys([*results.axes, "fold"]) if runs[name].nunique(dropna=False) > 1]
    tuned = [name for name in axes if name not in ("seed", "fold")]
    reason = ""
    if choice.best or (len(runs) > 1 and (tuned or not settings_only)):
        if "data" in axes or not (runs["validation"] > 0).all():
            raise _undecided(runs, axes, tuned, choice)
        runs, reason = _best(results, runs, tuned, choice.best)
    run = runs.sort_values("status", key=lambda status: status == "diverged", kind="stable").iloc[0]
    if run["status"] == "diverged":
        raise InputError(f"run {run['run']} diverged; choose another, or train with a lower --learning-rate")
    if results.manifest["run_count"] > 1:
        print(f"run {run['run']} ({_settings(run, [*results.axes, *['fold'] * ('fold' in axes)])}){reason}")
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


def _undecided(runs: pd.DataFrame, axes: list[str], tuned: list[str], choice: Choice) -> InputError:
    ways = f"give --run {runs['run'].iloc[0]} or --where {_settings(runs.iloc[0], axes)}, for example"
    if "data" in axes:
        return InputError(f"these {len(runs)} runs span several data sets; {ways}")
    if choice.best:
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
    metric = metric and metric.removeprefix("val_")
    if metric and metric not in metric_names.ALL:
        raise unknown("metric", metric, metric_names.ALL)
    wanted = [metric] if metric else list(HEADLINES)
    if not any(f"val_{name}" in runs for name in wanted):
        runs = runs.join(_validation_scores(results, wanted))
    metric = next((name for name in wanted if f"val_{name}" in runs), None)
    if metric is None:
        raise InputError(f"this study has no labels from which to compute {wanted[0]}; try --best mse")
    if differing := incomparable(runs, metric):
        raise InputError(f"runs with another {differing[0]} are not rivals; add --where {differing[0]}=...")
    sign = -1 if metric in metric_names.HIGHER_IS_BETTER else 1
    costs = (sign * runs[f"val_{metric}"]).where(runs["status"].isin(FINISHED)).fillna(np.inf)
    if np.isinf(costs).all():
        raise InputError(f"no finished run has a val_{metric}; finish the training, or give --run")
    same = costs.groupby([runs[name] for name in tuned] or np.zeros(len(runs)), dropna=False)
    ranks = pd.DataFrame({"unfinished": same.transform(lambda own: np.isinf(own).mean())})
    ranks = ranks.assign(mean=same.transform(lambda own: own[np.isfinite(own)].mean()), own=costs)
    order = ranks.sort_values(list(ranks), kind="stable").index
    over = ", the mean over folds and seeds" if same.size().max() > 1 else ""
    score = sign * ranks["mean"][order[0]]
    return runs.loc[order], f": the best of {len(runs)} on validation rows ({metric} {score:.4g}{over})"


def _validation_scores(results: Results, metrics: list[str]) -> pd.DataFrame:
    """For a study that has not been evaluated. This alone reads the training data."""
    from relae_jax.evaluation.scoring import score_stack

    frames = [pd.DataFrame()]
    try:
        for fold, stack, runs in results.stacks():
            scores = pd.DataFrame(score_stack(stack, fold, metrics, ("validation",)))
            if not scores.empty:
                frames.append(scores.assign(run=runs).explode("run").set_index("run"))
    except InputError as error:
        raise InputError(f"the runs have no validation scores yet, and {error}; or give --run") from error
    return pd.concat(frames)
