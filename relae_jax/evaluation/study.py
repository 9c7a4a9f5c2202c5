"""Score the runs of a study, and the baselines on the same folds: whatever has no score yet."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import jax
import numpy as np
import pandas as pd
from tqdm import tqdm

from relae_jax.core.stack import Stack
from relae_jax.data.folds import Fold
from relae_jax.errors import InputError
from relae_jax.evaluation.baselines import ALWAYS, BASELINES, check_baseline, fit_baseline
from relae_jax.evaluation.batching import in_parallel
from relae_jax.evaluation.encoders import KEPT_VALUES
from relae_jax.evaluation.outputs import Inputs
from relae_jax.evaluation.scoring import Scores, score_encoder, scoring_jobs
from relae_jax.metrics import DEFAULT, METRICS, as_names, choose
from relae_jax.results.results import Results
from relae_jax.storage.scores import MARKS, Row, ScoreSheet, first_runs
from relae_jax.training.devices import release_programs

Names = str | Iterable[str]

_in_memory: WeakKeyDictionary[Results, ScoreSheet] = WeakKeyDictionary()  # for studies with no folder


class Job(NamedTuple):
    rows: list[list[Row]]
    """For each score that the job gives, the table rows that it belongs in."""
    metrics: tuple[str, ...]
    work: Callable[[], tuple[Scores, str | None]]
    """Gives the scores, and a note."""
    alone: bool = False
    """Whether it must have the machine to itself: it is large, or runs code that is not ours."""


def evaluate_results(
    results: Results,
    *,
    baselines: Names = (),
    metrics: Names = (),
    progress: bool = True,
    baselines_if_possible: Sequence[str] = (),
) -> pd.DataFrame:
    """The study's table with a column for each metric, and rows for the baselines.

    `metrics` and `baselines` add to the default ones, the study's own, and those of earlier calls; either
    may be "all". A baseline has a row for each data set, seed, fold and code size, with no `run`. Diverged
    runs score NaN. A study's folder keeps the scores, also those that were done before an interruption.
    """
    sheet, baselines = _sheet(results), as_names(baselines)
    wanted = remembered(results, sheet)
    wanted["metrics"] += choose("metric", metrics, {**METRICS, **sheet.metrics})
    wanted["baselines"] += choose("baseline", baselines, {**BASELINES, **sheet.baselines})
    wanted["baselines"] += baselines_if_possible
    required = [name for name in baselines if name in BASELINES]  # "all" means all that can be run
    _check_names(sheet.runs, wanted["baselines"])

    names = tuple(name for name in METRICS if name in wanted["metrics"])
    fits = [name for name in BASELINES if name in wanted["baselines"]]
    fits = [name for name in fits if name in required or BASELINES[name].is_installed]
    for run in sheet.runs.drop_duplicates("data")["run"]:
        for name in required:
            if not sheet.scores.get(Row(run, name)):
                check_baseline(name, results.fold(run))
    for name in names:
        sheet.use_metric(name, METRICS[name])
    for name in fits:
        sheet.use_baseline(name, {key: getattr(BASELINES[name], key) for key in (*MARKS, "definition")})

    try:
        _score(results, sheet, names, fits, progress)
    finally:
        if results.folder and jax.process_index() == 0:
            sheet.write(results.folder)
    table = sheet.table()
    if lacking := _lacking(sheet, wanted):
        table.attrs["notes"] = [*table.attrs.get("notes", ()), *lacking]
    return table


def remembered(results: Results, sheet: ScoreSheet | None = None) -> dict[str, list[str]]:
    """The `metrics` and `baselines` that the study is scored with, when none are named."""
    sheet, own = sheet or _sheet(results), results.manifest.get("evaluation") or {}
    wanted = {
        "metrics": [*DEFAULT, *own.get("metrics", ()), *sheet.metrics],
        "baselines": [*ALWAYS, *own.get("baselines", ()), *sheet.baselines],
    }
    for kind, table in {"metrics": list(METRICS), "baselines": list(BASELINES)}.items():
        names = (table if name == "all" else [name] for name in wanted[kind])
        wanted[kind] = list(dict.fromkeys(name for some in names for name in some))
    return wanted


def _sheet(results: Results) -> ScoreSheet:
    runs = results.runs
    if _trained(runs).empty:
        raise InputError("no run has been trained yet; run the training command again to finish it")
    if results.folder is None:
        return _in_memory.setdefault(results, ScoreSheet(runs))
    stored = results.store.read_manifest()
    if stored and not Results(stored, results.store).runs.equals(runs):
        raise InputError(f"{results.folder} has been trained further since it was loaded; load it again")
    return ScoreSheet.read(results.folder, runs)


def _check_names(runs: pd.DataFrame, baselines: Iterable[str]) -> None:
    if shared := set(runs["model"]).intersection(baselines):
        raise InputError(f"{min(shared)} names both a model and a baseline; register it under another name")


def _lacking(sheet: ScoreSheet, wanted: dict[str, list[str]]) -> list[str]:
    """A sentence for each metric or baseline that has rows left to score, and is not at hand."""
    trained, sentences = _trained(sheet.runs), []
    advice, at_hand = "give --config FILE, which registers it", METRICS.keys() & wanted["metrics"]
    rows = [*map(Row, trained["run"]), *(row for row in sheet.tried if row.baseline)]
    for name in dict.fromkeys(wanted["metrics"]):
        if name not in METRICS and any(name not in sheet.tried.get(row, ()) for row in rows):
            sentences.append(f"Some scores of the metric {name} are missing; {advice}.")
    for name in dict.fromkeys(wanted["baselines"]):
        rows = [Row(run, name) for run in first_runs(sheet.runs)[trained.index].unique()]
        if any(at_hand - sheet.tried.get(row, set()) for row in rows):
            how = f'run: pip install ".[{BASELINES[name].extra}]"' if name in BASELINES else advice
            sentences.append(f"Some scores of the baseline {name} are missing; {how}.")
    return sentences


def _trained(runs: pd.DataFrame) -> pd.DataFrame:
    return runs[(runs["epochs_trained"] > 0) | (runs["status"] != "unfinished")]


def _score(
    results: Results, sheet: ScoreSheet, names: Sequence[str], fits: list[str], progress: bool
) -> None:
    """Fold by fold, so that its rows are read once for the runs and the baselines."""
    trained = _trained(sheet.runs)
    for run in trained.loc[trained["status"] == "diverged", "run"]:
        sheet.add(Row(run), sheet.metrics, {})

    def missing(row: Row) -> tuple[str, ...]:
        return tuple(name for name in names if name not in sheet.tried[row])

    runs = {run: todo for run in trained["run"] if (todo := missing(Row(run)))}
    baselines: dict[Fold, dict[Row, tuple[str, ...]]] = defaultdict(dict)
    for run in first_runs(sheet.runs)[trained.index].unique().tolist():
        for row in (Row(run, name) for name in fits):
            if todo := missing(row):
                baselines[results.fold(run)][row] = todo

    def batches() -> Iterator[list[Job]]:
        for fold, stack, members in results.stacks() if runs else ():
            inputs = Inputs(fold)
            yield [
                *_baseline_jobs(inputs, baselines.pop(fold, {}), sheet),
                *_run_jobs(inputs, stack, members, runs),
            ]
        for fold, rows in baselines.items():
            yield list(_baseline_jobs(Inputs(fold), rows, sheet))

    total = len(runs) + sum(map(len, baselines.values()))
    with tqdm(total=total, desc="scoring", unit="row", disable=not (progress and total), leave=False) as bar:
        for jobs in batches():
            for together in [[job for job in jobs if not job.alone], *([job] for job in jobs if job.alone)]:
                outcomes = in_parallel([job.work for job in together])
                for job, (scores, note) in zip(together, outcomes, strict=True):
                    _record(sheet, job, scores, note)
                    bar.update(sum(map(len, job.rows)))
                release_programs()


def _record(sheet: ScoreSheet, job: Job, scores: Scores, note: str | None) -> None:
    for place, rows in enumerate(job.rows):
        for row in rows:
            sheet.add(row, job.metrics, {column: float(values[place]) for column, values in scores.items()})
            if note:
                sheet.notes[row] = note


def _run_jobs(
    inputs: Inputs, stack: Stack, members: list[list[int]], missing: dict[int, tuple[str, ...]]
) -> Iterator[Job]:
    def without_note(work: Callable[[], Scores]) -> tuple[Scores, None]:
        return work(), None

    alike = defaultdict(list)  # the members that lack the same metrics
    for member, runs in enumerate(members):
        if names := tuple(dict.fromkeys(name for run in runs for name in missing.get(run, ()))):
            alike[names].append(member)
    for names, some in alike.items():
        for chunk, work in scoring_jobs(stack[np.array(some)], inputs, names):
            rows = [[Row(run) for run in members[member]] for member in some[chunk]]
            yield Job(rows, names, partial(without_note, work))


def _baseline_jobs(inputs: Inputs, missing: dict[Row, tuple[str, ...]], sheet: ScoreSheet) -> Iterator[Job]:
    fold, fits = inputs.fold, defaultdict(list)
    for row, names in missing.items():
        follows = BASELINES[row.baseline].follows_latent
        fits[row.baseline, int(sheet.runs.at[row.run, "latent"]) if follows else 1, names].append(row)

    def work(name: str, latent: int, names: tuple[str, ...]) -> tuple[Scores, str | None]:
        if not (len(fold.held_out) or len(fold.validation)) or not BASELINES[name].suits(fold):
            return {}, None
        embedding = fit_baseline(name, fold, latent)
        return score_encoder(embedding, inputs, names), embedding.note

    is_large = len(fold.train) * fold.preprocessor.width > KEPT_VALUES
    for (name, latent, names), rows in fits.items():
        yield Job([rows], names, partial(work, name, latent, names), alone=is_large or name not in ALWAYS)
