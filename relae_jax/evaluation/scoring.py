"""Scores for a stack of runs, or a baseline, on one fold. Everything is fitted on its training rows."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from relae_jax.data.folds import Fold
from relae_jax.errors import InputError
from relae_jax.evaluation import predictions
from relae_jax.evaluation.batching import chunk_values, in_parallel
from relae_jax.evaluation.encoders import Embedding, Encoder, Networks, as_encoder
from relae_jax.evaluation.outputs import Inputs, NoScore, Outputs, Run
from relae_jax.host.device import policy
from relae_jax.metrics import DEFAULT, METRICS, PREFIXES, Metric, choose, label_needs_met
from relae_jax.neighbours.search import QUERY_TILE, REFERENCE_TILE

if TYPE_CHECKING:
    from relae_jax.core.stack import Stack

Scores = dict[str, np.ndarray]


def score_stack(
    stack: "Stack | Embedding",
    fold: Fold,
    metrics: str | Iterable[str] = DEFAULT,
    splits: Iterable[str] = tuple(PREFIXES),
) -> Scores:
    """Each metric (R,) by column name: NAME on held-out rows, val_NAME on validation rows.

    Only the work that `metrics` and `splits` need is done. Empty splits are left out, and so are metrics
    that the data has no labels for. A run whose codes are not finite scores NaN.
    """
    names, splits = choose("metric", metrics, METRICS), choose("split", splits, PREFIXES)
    return _scores(stack, Inputs(fold), names, splits)


def validation_cost(stack: "Stack", fold: Fold, metric: str) -> np.ndarray:
    """(R,) the metric on validation rows, signed so that lower is better; NaN where it has no value."""
    scores = _scores(stack, Inputs(fold, recurring=True), [metric], ["validation"])
    values = scores.get(f"val_{metric}", np.full(len(stack), np.nan))
    return -values if METRICS[metric].higher_is_better else values


def _scores(
    stack: "Stack | Embedding", inputs: Inputs, names: Sequence[str], splits: Sequence[str]
) -> Scores:
    parts = list(in_parallel([job for _, job in scoring_jobs(stack, inputs, names, splits)]))
    return {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}


def scoring_jobs(
    stack: "Stack | Embedding", inputs: Inputs, names: Sequence[str], splits: Sequence[str] = tuple(PREFIXES)
) -> list[tuple[slice, Callable[[], Scores]]]:
    """The runs in near-equal chunks that fit in memory, each with the job that scores it."""
    if isinstance(stack, Embedding):
        return [(slice(0, 1), partial(score_encoder, stack, inputs, names, splits))]

    def job(runs: slice) -> Scores:
        return score_encoder(Networks(jax.device_put(stack[runs])), inputs, names, splits)

    count = -(-len(stack) // max(1, chunk_values() // _values_of_a_run(stack, inputs, names, splits)))
    size = -(-len(stack) // count)
    chunks = [slice(start, start + size) for start in range(0, len(stack), size)]
    return [(runs, partial(job, runs)) for runs in chunks]


def score_encoder(
    encoder: Encoder, inputs: Inputs, names: Sequence[str], splits: Sequence[str] = tuple(PREFIXES)
) -> Scores:
    outputs, scores = Outputs(encoder, inputs), {}
    for split in (split for split in splits if len(inputs.rows(split))):
        runs = [Run(outputs, split, number) for number in range(len(encoder))]
        for name in names:
            lacking = set(METRICS[name].needs) - encoder.provides
            if not lacking or lacking <= label_needs_met(inputs.task(split)):
                scores[PREFIXES[split] + name] = np.array([_score(METRICS[name], run) for run in runs])
    return scores


def _score(metric: Metric, run: Run) -> float:
    assert metric.score is not None
    try:
        value = float(metric.score(run))
    except NoScore:
        return np.nan
    return value if np.isfinite(value) else np.nan


def _values_of_a_run(stack: "Stack", inputs: Inputs, names: Sequence[str], splits: Sequence[str]) -> int:
    """About how many values scoring holds for each run of a chunk."""
    values = 1
    for split in (split for split in splits if len(inputs.rows(split))):
        features = inputs.features(split)
        values += Networks(stack).block_values(features) + 2 * len(features) * stack.latent
    if any(METRICS[name].uses_labels for name in names) and any(map(inputs.task, splits)):
        labels = inputs.labels(stack.latent)
        values += len(labels.positions) * (3 * stack.latent + 6 * len(labels.classes))
    if not policy().on_cpu and any("distances" in METRICS[name].needs for name in names):
        values += 2 * QUERY_TILE * min(REFERENCE_TILE, len(inputs.fold.train))
    return values


class ProbeScores(NamedTuple):
    labels: np.ndarray
    """(n,) positions in `classes`."""
    probabilities: np.ndarray
    """(n, classes); 0 for a class that the training rows lack."""
    classes: list


def probe_scores(stack: "Stack | Embedding", fold: Fold) -> ProbeScores:
    """The labelled held-out rows' classes and the probe's probabilities, for one run or a baseline."""
    outputs = Outputs(as_encoder(stack), Inputs(fold))
    if len(stack) != 1 or outputs.inputs.task("held_out") != "classification":
        raise InputError("class probabilities need a single run, two classes, and labelled held-out rows")
    labels, classes = outputs.labels, outputs.labels.classes_with(fold.held_out)
    probabilities = predictions.softmax(outputs.predictions("held_out")[0])
    unseen = len(classes) - len(labels.classes)
    return ProbeScores(labels.of(fold.held_out), np.pad(probabilities, [(0, 0), (0, unseen)]), classes)
