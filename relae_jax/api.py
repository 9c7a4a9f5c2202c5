"""The verbs: train, evaluate, load and refit."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from relae_jax.core.stack import Stack
from relae_jax.data.folds import Fold
from relae_jax.errors import InputError
from relae_jax.metrics import check_suits, uses_labels
from relae_jax.results.results import Results
from relae_jax.results.selection import find_run
from relae_jax.storage.manifest import Manifest
from relae_jax.storage.scores import withdraw_stale_scores
from relae_jax.storage.store import Store, StudyFolder
from relae_jax.storage.trained import TrainedModel
from relae_jax.study import record
from relae_jax.study.checks import DATA_OPTIONS
from relae_jax.study.plan import Group, Plan, make_plan
from relae_jax.study.study import Study
from relae_jax.training import devices, summary
from relae_jax.training.constants import Fitter
from relae_jax.training.epoch import DIVERGED
from relae_jax.training.loop import Job, train_group
from relae_jax.training.preview import Preview, check_fits, preview
from relae_jax.training.progress import Callback, Progress
from relae_jax.training.signals import stop_requests
from relae_jax.training.signature import signatures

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
        out: The study folder. Training there again resumes, more epochs extend, and more runs grow it.
            None keeps the study in memory.
        progress: Whether to print what was read, and a progress bar.
        callbacks: Each is called with an `EpochReport` after every epoch of every run.
        chunk: The most runs on the devices at once. By default, as many as fit.
        checkpoint_seconds: Time between checkpoints. By default they take 2% of the time.

    >>> results = train(Study(model="rae", epochs=2, sweep={"alpha": [0, 0.5]}), progress=False)
    >>> results.table[["alpha", "status"]].to_numpy().tolist()
    [[0.0, 'done'], [0.5, 'done']]
    """
    store, fitter = Store() if out is None else StudyFolder(out), Fitter()
    plan, previews = _checked_plan(study, store, fitter, chunk)
    manifest = _manifest(plan, previews, fitter)
    with ExitStack() as stack:
        devices.agree(0)  # every process has read the folder as it was
        if devices.is_writer():
            stack.enter_context(store.writing())
            if store.read_manifest() != plan.stored.manifest:
                raise InputError(f"another process has just changed {out}; run this command again")
            store.write_manifest(manifest)
            record.store_folds(plan, store)
        devices.agree(0)
        visible = progress and devices.is_writer()
        if visible:
            print(*summary.overview(plan), sep="\n", flush=True)
        bar = stack.enter_context(closing(Progress(plan, callbacks if devices.is_writer() else (), visible)))
        stop = stack.enter_context(stop_requests(store.keeps_checkpoints))
        job = Job(plan, store, fitter, bar, stop, _validation_cost, chunk, checkpoint_seconds)
        for number, need in enumerate(previews):
            try:
                train_group(number, need, job)
            finally:
                if store.folder and devices.is_writer():
                    withdraw_stale_scores(store.folder, lambda: Results(manifest, store).runs)
            devices.agree(0)
    return Results(manifest, store, dict(enumerate(source.dataset for source in plan.sources)))


@jax.enable_x64(False)
def dry_run(study: Study, out: str | Path | None = None, *, chunk: int | None = None) -> str:
    """Describe the study's runs, groups and memory. Nothing is trained or written.

    >>> print(dry_run(Study(model="rae", sweep={"alpha": "0:1:11"})).splitlines()[-3])
    group 0: rae on digits, 11 runs
    """
    fitter = Fitter()
    plan, previews = _checked_plan(study, Store() if out is None else StudyFolder(out), fitter, chunk)
    if plan.stored.manifest:
        signatures(plan, previews, fitter)
    return "\n".join([*summary.overview(plan), *summary.details(plan, previews, chunk)])


@jax.enable_x64(False)
def evaluate(
    results: Results | str | Path | Sequence[Results | str | Path],
    *,
    out: str | Path | None = None,
    baselines: str | Iterable[str] = (),
    metrics: str | Iterable[str] = (),
    report: bool = True,
    progress: bool = True,
) -> Any:
    """Score every run, and the baselines, on held-out rows. The scores join `results.table`.

    `baselines` and `metrics` add to the default ones; either may be "all". A study that has a folder
    gets `results.csv` there, and with `report` also `report.html`. Only what has no score yet is scored.
    A list of studies gives a `Comparison`, whose one table and report are written in `out`.

    >>> results = evaluate(train(Study(model="bae", epochs=1), progress=False), progress=False)
    >>> results.table["model"].tolist()
    ['bae', 'majority', 'raw', 'pca']
    """
    from relae_jax.reporting.pipeline import evaluate_and_report

    def loaded(study: Results | str | Path) -> Results:
        return study if isinstance(study, Results) else load_study(study)

    studies = loaded(results) if isinstance(results, Results | str | Path) else list(map(loaded, results))
    return evaluate_and_report(studies, out, baselines, metrics, report, progress)


def load(path: str | Path, data: Any = None) -> Any:
    """A study folder as `Results`, or a saved model file as a `TrainedModel`.

    `data` is needed only to evaluate a study whose data was given in memory, or has moved.

    >>> _ = train(Study(data="digits", model="bae", epochs=1), "study", progress=False)
    >>> load("study").model(0).save("model.safetensors")
    >>> load("model.safetensors")
    TrainedModel(bae, (8, 8) -> 32)
    """
    return TrainedModel.load(path) if Path(path).expanduser().is_file() else load_study(path, data)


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
    many epochs, on the same learning-rate schedule. A guarded run is guarded again, on a few of the rows.

    >>> results = train(Study(model="rae", epochs=2, sweep={"alpha": [0, 0.5]}), progress=False)
    >>> refit(results, alpha=0.5, progress=False).settings["all_rows"]
    True
    """
    run = find_run(results.table, ({"fold": 0} if run is None else {"run": run}) | settings)
    chosen, outcome = results.settings(run), results.table.loc[run]
    if outcome["status"] == "diverged":
        raise InputError(f"run {run} diverged; choose another, or train with a lower learning rate")
    stopped_early = outcome["status"] == "converged" or (outcome["status"] == "done" and chosen["keep_best"])
    epochs = outcome["kept_epoch"] if stopped_early and outcome["kept_epoch"] else chosen["epochs"]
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


def _checked_plan(
    study: Study, store: Store, fitter: Fitter, chunk: int | None
) -> tuple[Plan, list[Preview]]:
    """The plan and what each group needs, once nothing stands in the way of training it in `store`."""
    if not isinstance(study, Study):
        raise InputError(f"train takes a Study, not {type(study).__name__}")
    if chunk is not None and chunk < 1:
        raise InputError(f"chunk must be at least 1, not {chunk}")
    store.check_ours()
    plan, previews = make_plan(study, store), []
    for group in plan.groups:
        for metric in filter(None, (group.duration.halve_by, group.duration.keep_best)):
            check_suits(metric, group.source.dataset.task, group.source.name)
        previews.append(preview(group, fitter))
        check_fits(group, previews[-1])
    return plan, previews


def _manifest(plan: Plan, previews: list[Preview], fitter: Fitter) -> Manifest:
    """Only a folder can be resumed, so only a folder needs to know what the parts computed."""
    signed = signatures(plan, previews, fitter) if plan.stored.store.folder else [None] * len(previews)
    extras = [
        {"uses_labels": _sees_labels(group, need), "signature": signature}
        for group, need, signature in zip(plan.groups, previews, signed, strict=True)
    ]
    return record.describe(plan, extras)


def _sees_labels(group: Group, need: Preview) -> bool:
    """Whether labels reach a term, choose an epoch or drop runs; or did so for the model to start from."""
    choosers = group.duration.keep_best, group.duration.halve_by if group.duration.halve_at else None
    inherited = group.start is not None and group.start.uses_labels
    return need.reads_labels or inherited or any(map(uses_labels, choosers))


def _validation_cost(stack: Stack, fold: Fold, metric: str) -> np.ndarray:
    from relae_jax.evaluation.scoring import validation_cost

    return validation_cost(stack, fold, metric)
