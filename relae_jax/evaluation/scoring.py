"""Scores for a stack of runs, or a baseline, on one fold. Everything is fitted on its training rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import jax
import numpy as np

from relae_jax import losses
from relae_jax import metrics as names
from relae_jax.data.folds import Fold, Rows
from relae_jax.errors import InputError
from relae_jax.evaluation import predictions
from relae_jax.evaluation.coders import Coder, Embedding, Networks, encode_rows, encoded_blocks, sample
from relae_jax.evaluation.labels import Labels
from relae_jax.evaluation.neighbourhoods import neighbours_of, overlap, rank_agreement
from relae_jax.evaluation.probe import Probe
from relae_jax.metrics import DEFAULT

if TYPE_CHECKING:
    from relae_jax.core.stack import Stack

NEIGHBOURS = 10
PAIRWISE_ROWS = 2000  # for metrics that compare every pair of rows
PAIRWISE_VALUES = 100_000_000
GEOMETRY_ROWS = 10_000  # for metrics that compare rows with the training codes
CHUNK_VALUES = 1 << 27  # for the runs that are scored together: 512 MB

Scores = dict[str, np.ndarray]

_input_neighbours: WeakKeyDictionary[Rows, np.ndarray] = WeakKeyDictionary()
_RELATIONAL = {"gram_error": jax.jit(losses.gram_loss), "wasserstein": jax.jit(losses.gaussian_wasserstein)}


def score_stack(
    stack: "Stack | Embedding",
    fold: Fold,
    metrics: str | Iterable[str] = DEFAULT,
    splits: Iterable[str] = ("held_out", "validation"),
) -> Scores:
    """Each metric (R,) by column name: NAME on held-out rows, val_NAME on validation rows.

    Only the work that `metrics` and `splits` need is done. Empty splits are left out, and so are metrics
    that the data has no labels for. A run whose codes are not finite scores NaN.
    """
    chosen = names.choose("metric", metrics, names.ALL)
    work = []
    for split in names.choose("split", splits, names.PREFIXES):
        rows = getattr(fold, split)
        task = fold.train.dataset.task if rows.dataset.y is not None else None
        if len(rows) and (wanted := [name for name in chosen if name in names.metrics_for(task)]):
            work.append((names.PREFIXES[split], rows, wanted))
    needed = {name for _, _, wanted in work for name in wanted}
    labels = Labels(fold.train, stack.latent) if needed & names.USES_LABELS else None

    columns = defaultdict(list)
    for coder in _chunks(stack, fold, labels, max((len(rows) for _, rows, _ in work), default=0)):
        train = labels.training_codes(coder) if labels else np.empty(0)
        probe = (
            labels.fit_probe(train) if labels and needed & (names.CLASS_PROBE | names.REGRESSION) else None
        )
        for prefix, rows, wanted in work:
            given = rows.dataset is not fold.train.dataset
            scores = _score_all_rows(coder, rows, wanted, labels, probe)
            if pairwise := set(wanted) & (names.NEIGHBOURHOOD | names.RELATIONAL):
                most = min(PAIRWISE_ROWS, PAIRWISE_VALUES // rows.preprocessor.width)
                scores |= _score_pairs(coder, rows, _some(rows, most, given), pairwise)
            if labels and (geometry := set(wanted) & names.CLASS_GEOMETRY):
                scores |= _score_geometry(
                    coder, rows, _some(rows, GEOMETRY_ROWS, given), geometry, labels, train
                )
            for name in wanted:
                columns[prefix + name].append(scores.get(name, np.full(len(coder), np.nan)))
    return {name: np.concatenate(parts) for name, parts in columns.items()}


class ProbeScores(NamedTuple):
    labels: np.ndarray
    """(n,) positions in `classes`."""
    probabilities: np.ndarray
    """(n, classes); 0 for a class that the training rows lack."""
    classes: list


def probe_scores(stack: "Stack | Embedding", fold: Fold) -> ProbeScores:
    """The held-out labels and the probe's class probabilities, for a stack of one run or a baseline."""
    rows = fold.held_out
    if len(stack) != 1 or fold.train.dataset.task != "classification" or not len(rows) or rows.y is None:
        raise InputError("class probabilities need a single run, and held-out rows with class labels")
    coder = stack if isinstance(stack, Embedding) else Networks(stack)
    labels = Labels(fold.train, coder.latent)
    probe = labels.fit_probe(labels.training_codes(coder))
    logits = np.concatenate(
        [probe(codes)[0] for *_, codes in encoded_blocks(coder, rows, np.arange(len(rows)))]
    )
    classes = labels.classes_with(rows)
    probabilities = np.pad(predictions.softmax(logits), [(0, 0), (0, len(classes) - len(labels.classes))])
    return ProbeScores(labels.of(rows), probabilities, classes)


def _chunks(stack: "Stack | Embedding", fold: Fold, labels: Labels | None, scored: int) -> Iterator[Coder]:
    """The runs in near-equal groups whose codes, logits and block of activations fit in memory."""
    if isinstance(stack, Embedding):
        yield stack
        return
    values = Networks(stack).block_values(fold.preprocessor.width) + min(scored, GEOMETRY_ROWS) * stack.latent
    if labels:
        values += len(labels.positions) * stack.latent + scored * len(labels.classes)
    count = -(-len(stack) // max(1, CHUNK_VALUES // values))
    size = -(-len(stack) // count)
    for start in range(0, len(stack), size):
        yield Networks(jax.device_put(stack if count == 1 else stack[start : start + size]))


def _some(rows: Rows, most: int, given: bool) -> np.ndarray:
    """The first rows of a `given` test split, as is customary; else a sample, as files are often sorted."""
    return np.arange(min(most, len(rows))) if given else sample(len(rows), most)


def _each_run(metric: Callable[..., float], *arrays: np.ndarray) -> np.ndarray:
    """`metric` of each run's part of the arrays, or NaN where that is not finite."""
    runs = zip(*arrays, strict=True)
    return np.array(
        [metric(*run) if all(np.isfinite(a).all() for a in run) else np.nan for run in runs], float
    )


def _score_all_rows(
    coder: Coder, rows: Rows, wanted: list[str], labels: Labels | None, probe: Probe | None
) -> Scores:
    """The reconstruction error and the probe's metrics, from one pass over the rows."""
    probed = [name for name in wanted if name in names.CLASS_PROBE | names.REGRESSION]
    reconstruct = "mse" in wanted and coder.reconstructs
    if not (probed or reconstruct):
        return {}
    total, blocks = np.zeros(len(coder)), []
    for _, x, codes in encoded_blocks(coder, rows, np.arange(len(rows))):
        if reconstruct:
            total += coder.squared_errors(x, codes).sum(axis=1, dtype=np.float64)
        if probe is not None and probed:
            blocks.append(probe(codes))
    mse = np.where(np.isfinite(total), total / (len(rows) * rows.preprocessor.width), np.nan)
    scores = {"mse": mse} if reconstruct else {}
    if labels and probed:
        y = labels.of(rows)
        known = np.isfinite(y).reshape(len(y), -1).all(axis=1)
        y, outputs = y[known], np.concatenate(blocks, axis=1)[:, known]
        if len(y):
            scores |= {name: _each_run(partial(getattr(predictions, name), y), outputs) for name in probed}
    return scores


def _score_geometry(
    coder: Coder, rows: Rows, positions: np.ndarray, wanted: set[str], labels: Labels, train: np.ndarray
) -> Scores:
    codes, y = encode_rows(coder, rows, positions), labels.of(rows)[positions]

    def score(name: str, train: np.ndarray, codes: np.ndarray) -> float:
        return getattr(predictions, name)(train, labels.train, codes, y)

    return {name: _each_run(partial(score, name), train, codes) for name in wanted}


def _score_pairs(coder: Coder, rows: Rows, positions: np.ndarray, wanted: set[str]) -> Scores:
    """The metrics that compare pairs of rows. Those that need more rows than there are get no score."""
    x, codes = rows.features(positions), encode_rows(coder, rows, positions)
    scores: Scores = defaultdict(lambda: np.full(len(coder), np.nan))
    finite = np.flatnonzero(np.isfinite(codes).all(axis=(1, 2)))
    if wanted & names.NEIGHBOURHOOD and len(x) > NEIGHBOURS + 1:
        if rows not in _input_neighbours:
            _input_neighbours[rows] = neighbours_of(x, NEIGHBOURS)
        before = _input_neighbours[rows]
        for run in finite:
            after = neighbours_of(codes[run], NEIGHBOURS)
            scores["recall_at_10"][run] = overlap(before, after).mean()
            if "trustworthiness" in wanted and len(x) > 2 * NEIGHBOURS:
                scores["trustworthiness"][run] = rank_agreement(x, before, after)
            if "continuity" in wanted and len(x) > 2 * NEIGHBOURS:
                scores["continuity"][run] = rank_agreement(codes[run], after, before)
    if wanted & names.RELATIONAL and coder.reconstructs and len(x) > 1:
        for run in finite:
            alone = Networks(coder.stack[run : run + 1]) if isinstance(coder, Networks) else coder
            x_hat = alone.decode(codes[run : run + 1])[0]
            for name in wanted & names.RELATIONAL:
                scores[name][run] = _RELATIONAL[name](x, x_hat)
    return dict(scores)
