"""The verbs: train, evaluate, load and refit."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from relae_jax import metrics as metric_names
from relae_jax.data.folds import Fold
from relae_jax.errors import InputError, unknown
from relae_jax.networks.stack import Stack
from relae_jax.results.choosing import find_run
from relae_jax.results.results import Results
from relae_jax.results.trained import TrainedModel
from relae_jax.storage import manifest as manifests
from relae_jax.storage.store import Store, StudyFolder
from relae_jax.storage.table import RESULTS, write_csv
from relae_jax.study.checks import DATA_OPTIONS
from relae_jax.study.plan import Plan, make_plan
from relae_jax.study.study import Study
from relae_jax.training import devices, memory, summary
from relae_jax.training.loop import Session, train_group
from relae_jax.training.progress import Callback, Progress
from relae_jax.training.signals import stop_requests
from relae_jax.training.step import DIVERGED

_NOTHING_TO_CHOOSE: dict[str, Any] = {
    "folds": None,
    "validation": 0,
    "keep_best": None,
    "halve_at": (),
    "tolerance": 0,
}


@jax.enable_x64(False)
def train(
    study: Study,
    out: str | Path | None = None,
    *,
    progress: bool = True,
    callbacks: Sequence[Callback] = (),
    chunk: int | None = None,
    checkpoint_seconds: float | None = None,
) -> Results:
    """Train every run of `study`.

    Args:
        out: The study folder. Training there again resumes, and more epochs extend. None keeps it in memory.
        progress: Whether to print what was read, and a progress bar.
        callbacks: Each is called with an `EpochReport` after every epoch of every run.
        chunk: The most runs on the devices at once. By default, as many as fit.
        checkpoint_seconds: Time between checkpoints. By default they take 2% of the time.
    """
    devices.use_compilation_cache()
    with ExitStack() as stack:
        store = Store() if out is None else StudyFolder(out)
        plan = _checked_plan(study, store, chunk)
        manifest = manifests.describe(plan)
        if isinstance(store, StudyFolder) and devices.is_writer():
            stack.enter_context(store.writing())
            if stored := store.read_manifest():  # read again, now that no one else can write
                manifests.check_continues(stored, manifest, store)
            store.write_manifest(manifest)
        if devices.is_writer():
            manifests.store_folds(plan, store)
        devices.agree(0)
        visible = progress and devices.is_writer()
        if visible:
            print(*summary.overview(plan), sep="\n", flush=True)
        bar = stack.enter_context(closing(Progress(plan, callbacks if devices.is_writer() else (), visible)))
        stop = stack.enter_context(stop_requests(store.keeps_checkpoints))
        session = Session(store, bar, stop, _validation_cost, chunk, checkpoint_seconds)
        for number, group in enumerate(plan.groups):
            train_group(number, group, session)
        devices.agree(0)
    return Results(manifest, store, dict(enumerate(source.dataset for source in plan.sources)))


def dry_run(study: Study, out: str | Path | None = None, *, chunk: int | None = None) -> str:
    """Describe the study's runs, groups and memory. Nothing is trained or written."""
    plan = _checked_plan(study, Store() if out is None else StudyFolder(out), chunk)
    return "\n".join([*summary.overview(plan), *summary.details(plan, chunk)])


@jax.enable_x64(False)
def evaluate(
    results: Results | str | Path,
    *,
    baselines: str | Iterable[str] = (),
    metrics: str | Iterable[str] = (),
    report: bool = True,
    progress: bool = True,
) -> Results:
    """Score every run, and the baselines, on held-out rows. The scores join `results.table`.

    `baselines` and `metrics` add to the default ones; either may be "all". A study that has a folder
    gets `results.csv` there, and with `report` also `report.html`.
    """
    from relae_jax.evaluation.study import evaluate_results

    devices.use_compilation_cache()
    if not isinstance(results, Results):
        results = load_study(results)
    if not results.table["epochs_trained"].any():
        raise InputError("no run has been trained yet; run the training command again to finish it")
    results.table = evaluate_results(results, baselines=baselines, metrics=metrics, progress=progress)
    if results.folder and devices.is_writer():
        write_csv(results.table, results.folder / RESULTS)
        if report:
            from relae_jax.reporting.report import write_report

            write_report(results, results.folder)
    return results


def load(path: str | Path, data: Any = None) -> Any:
    """A study folder as `Results`, or a saved model file as a `TrainedModel`.

    `data` is needed only to evaluate a study whose data was given in memory, or has moved.
    """
    devices.use_compilation_cache()
    return (
        TrainedModel.load(Path(path).expanduser())
        if Path(path).expanduser().is_file()
        else load_study(path, data)
    )


def load_study(path: str | Path, data: Any = None) -> Results:
    store = StudyFolder(path)
    if not (manifest := store.read_manifest()):
        raise InputError(f"{path} holds no study.json" if store.folder.exists() else f"{path} does not exist")
    results = Results(manifest, store)
    if data is not None:
        results.use_data(data)
    return results


def refit(
    results: Results, run: int | None = None, *, progress: bool = True, **settings: Any
) -> TrainedModel:
    """Train one run's settings on all rows: `refit(results, 3)`, or `refit(results, alpha=0.5)`.

    The data's own test split stays out. A run that converged, or kept its best epoch, is trained for that
    many epochs, on the same learning-rate schedule.
    """
    run = find_run(results.table, ({"fold": 0} if run is None else {"run": run}) | settings)
    chosen, outcome = results.settings(run), results.table.loc[run]
    if outcome["status"] == "diverged":
        raise InputError(f"run {run} diverged; choose another, or train with a lower learning rate")
    stopped_early = outcome["status"] == "converged" or (outcome["status"] == "done" and chosen["keep_best"])
    epochs = outcome["kept_epoch"] if stopped_early else chosen["epochs"]
    study = results.study(run).replace(all_rows=True, epochs=epochs, **_NOTHING_TO_CHOOSE)
    model = only_model(train(study, progress=progress))
    reading = {name: chosen[name] for name in ("data", *DATA_OPTIONS) if name in chosen}
    return replace(model, settings=model.settings | reading)


def only_model(results: Results) -> TrainedModel:
    """The model of a one-run study, unless it diverged."""
    outcome = results.store.read_outcome(0)  # building `results.table` would slow a small fit
    if outcome and outcome["status"][0] == DIVERGED:
        raise InputError(
            f"training diverged in epoch {results.table['epochs_trained'][0]}; "
            f"give a learning_rate below {results.settings(0)['learning_rate']:g}, or scale the inputs"
        )
    return results.model(0)


def _checked_plan(study: Study, store: Store, chunk: int | None) -> Plan:
    """The plan, once nothing stands in the way of training it in `store`."""
    if chunk is not None and chunk < 1:
        raise InputError(f"chunk must be at least 1, not {chunk}")
    stored = None
    if isinstance(store, StudyFolder):
        store.check_ours()
        stored = store.read_manifest()
    plan = make_plan(study, manifests.column(stored, "decay_epochs") if stored else ())
    for group in plan.groups:
        memory.check_fits(group)
        suited = metric_names.metrics_for(group.source.dataset.task)
        for metric in filter(None, (group.duration.halve_by, group.duration.keep_best)):
            if metric not in metric_names.ALL:
                raise unknown("metric", metric, metric_names.ALL)
            if metric not in suited:
                raise InputError(f"{group.source.name} has no labels from which to compute {metric}")
    if stored and isinstance(store, StudyFolder):
        manifests.check_continues(stored, manifests.describe(plan), store)
        manifests.check_same_folds(plan, store)
    return plan


def _validation_cost(stack: Stack, fold: Fold, metric: str) -> np.ndarray:
    from relae_jax.evaluation.scoring import score_stack

    scores = score_stack(stack, fold, (metric,), ("validation",))[f"val_{metric}"]
    return -scores if metric in metric_names.HIGHER_IS_BETTER else scores
