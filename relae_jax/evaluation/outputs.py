"""What runs make of a fold's rows: the material of every metric.

Each thing is computed when a metric first asks for it, for a whole chunk of runs at once, and leaves the
device in one piece. `Run` is one run's view of that, and is what a metric's `score` is given.
"""

import threading
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np

from relae_jax.data.folds import Fold, Rows
from relae_jax.evaluation import predictions
from relae_jax.evaluation.batching import chunk_values, once, over_runs
from relae_jax.evaluation.encoders import KEPT_VALUES, Codes, Encoder, Features, Networks, sample
from relae_jax.evaluation.labels import Labels, labelled_positions, learnable_task
from relae_jax.evaluation.neighbourhoods import NEIGHBOURS, Neighbourhoods, neighbours_of
from relae_jax.evaluation.probe import Probe, guess
from relae_jax.neighbours.search import search

PAIRWISE_ROWS, PAIRWISE_VALUES = 2000, 100_000_000  # for metrics that compare every pair of rows
LARGE_SAMPLE_VALUES = 50_000_000  # for users' metrics

_input_neighbours: WeakKeyDictionary[Rows, np.ndarray] = WeakKeyDictionary()  # --keep-best asks each epoch


class NoScore(Exception):
    """A run's outputs are not finite, or there are too few rows."""


class Inputs:
    """What all runs and baselines of a fold share. A `split` is "held_out" or "validation".

    Scoring is `recurring` during training, where every run is scored again at each check.
    """

    def __init__(self, fold: Fold, recurring: bool = False) -> None:
        self.fold, self.recurring = fold, recurring

    def rows(self, split: str) -> Rows:
        return getattr(self.fold, split)

    @once
    def features(self, split: str) -> Features:
        return Features(self.rows(split))

    @once
    def labelled(self, split: str) -> np.ndarray:
        return labelled_positions(self.rows(split))

    @once
    def task(self, split: str) -> str | None:
        """What these rows' labels can score."""
        return learnable_task(self.fold.train) if len(self.labelled(split)) else None

    @once
    def labels(self, latent: int) -> Labels:
        return Labels(self.fold.train, latent)

    @once
    def labels_of(self, split: str, latent: int) -> np.ndarray:
        return self.labels(latent).of(self.rows(split))

    def some(self, split: str, count: int, most: int, leading_test_rows: bool) -> np.ndarray:
        """A sample, as files are often sorted; or the first rows of a given test split, as is customary."""
        is_test = self.rows(split).dataset is not self.fold.train.dataset
        return np.arange(min(most, count)) if is_test and leading_test_rows else sample(count, most)

    @once
    def pairwise_rows(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        """Positions (m,), and their features."""
        rows = self.rows(split)
        most = min(PAIRWISE_ROWS, PAIRWISE_VALUES // rows.preprocessor.width)
        return self._read(split, self.some(split, len(rows), most, leading_test_rows=True))

    @once
    def large_rows(self, split: str, labelled: bool) -> tuple[np.ndarray, np.ndarray]:
        rows = self.rows(split)
        positions = self.labelled(split) if labelled else np.arange(len(rows))
        most = max(2, LARGE_SAMPLE_VALUES // rows.preprocessor.width)
        return self._read(split, positions[sample(len(positions), most)])

    @once
    def neighbours(self, split: str) -> np.ndarray:
        if (rows := self.rows(split)) not in _input_neighbours:
            _input_neighbours[rows] = neighbours_of(self.pairwise_rows(split)[1], NEIGHBOURS)
        return _input_neighbours[rows]

    def _read(self, split: str, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = self.rows(split).features(positions)
        x.flags.writeable = False  # every run's metrics are given this same array
        return positions, x


class Outputs:
    """Those of a chunk of R runs, or of a baseline."""

    def __init__(self, encoder: Encoder, inputs: Inputs) -> None:
        self.encoder, self.inputs = encoder, inputs

    @property
    def labels(self) -> Labels:
        return self.inputs.labels(self.encoder.latent)

    @once
    def training_codes(self) -> Any:
        return self.labels.training_codes(self.encoder)

    @once
    def host_training_codes(self) -> np.ndarray:
        return np.asarray(self.training_codes())

    @once
    def probe(self) -> Probe:
        if "distances" not in self.encoder.provides:
            return guess(self.labels.train)
        return self.labels.fit_probe(self.training_codes(), self.inputs.recurring)

    @once
    def codes(self, split: str) -> Codes:
        return Codes(self.encoder, self.inputs.features(split), max(KEPT_VALUES, chunk_values() // 2))

    @once
    def predictions(self, split: str) -> np.ndarray:
        """(R, labelled rows, outputs) the probe's logits or targets."""
        outputs = np.concatenate([self.probe()(codes) for codes in self.codes(split).parts()], axis=1)
        labelled = self.inputs.labelled(split)
        return outputs if len(labelled) == outputs.shape[1] else outputs[:, labelled]

    @once
    def squared_errors(self, split: str) -> np.ndarray:
        """(R,) for each row and feature."""
        codes = self.codes(split)
        sums = [self.encoder.squared_error(block, z) for block, z in codes.blocks()]
        return _total(sums) / (len(codes.features) * codes.features.width)

    @once
    def elbos(self, split: str) -> np.ndarray:
        """(R,) for each row."""
        assert isinstance(self.encoder, Networks)
        features = self.inputs.features(split)
        sums = [self.encoder.elbo(block, number) for number, block in enumerate(features.device_blocks())]
        return _total(sums) / len(features)

    @once
    def pairwise_codes(self, split: str) -> np.ndarray:
        return np.asarray(self.codes(split).at(self.inputs.pairwise_rows(split)[0]))

    @once
    def large_codes(self, split: str, labelled: bool) -> np.ndarray:
        return np.asarray(self.codes(split).at(self.inputs.large_rows(split, labelled)[0]))

    @once
    def neighbours(self, split: str) -> np.ndarray:
        """(R, m, NEIGHBOURS) among the codes of the pairwise rows."""
        codes = self.pairwise_codes(split)
        with np.errstate(invalid="ignore", over="ignore"):  # a diverged run's codes
            return np.asarray(over_runs(lambda z: search(z, z, NEIGHBOURS, exclude_self=True), codes))

    @once
    def labelled_codes(self, split: str, most: int, leading_test_rows: bool) -> tuple[Any, np.ndarray]:
        """The codes (R, m, latent) of at most `most` labelled rows, and their class numbers."""
        positions = self.inputs.labelled(split)
        some = self.inputs.some(split, len(positions), most, leading_test_rows)
        return self.codes(split).at(positions[some]), self.inputs.labels_of(split, self.encoder.latent)[some]

    @once
    def vote_accuracies(self, split: str, voters: int, most: int, leading_test_rows: bool) -> np.ndarray:
        """(R,)"""
        (codes, y), train = self.labelled_codes(split, most, leading_test_rows), self.training_codes()

        def nearest_if_finite(queries: Any, references: Any) -> tuple[Any, Any]:
            finite = (queries.sum() + references.sum()) * 0 == 0
            return search(queries, references, min(voters, len(references))), finite

        with np.errstate(invalid="ignore", over="ignore"):
            nearest, finite = jax.device_get(over_runs(nearest_if_finite, codes, train))
        votes = self.labels.train.take(nearest, mode="clip")
        return np.where(finite, [np.mean(predictions.winners(run) == y) for run in votes], np.nan)


@dataclass(frozen=True)
class Sample:
    """Some rows as one run sees them."""

    x: np.ndarray
    code: np.ndarray
    y: np.ndarray | None
    encoder: Encoder
    number: int

    @property
    def x_hat(self) -> np.ndarray:
        encoder = self.encoder
        if isinstance(encoder, Networks) and len(encoder) > 1:
            encoder = Networks(encoder.stack[self.number : self.number + 1])
        return _finite(encoder.decode(self.code[None], self.x)[0])


@dataclass(frozen=True)
class Run:
    """One run, or baseline, on the rows of one split. Its members raise `NoScore` where there is none."""

    outputs: Outputs
    split: str
    number: int
    users_code = threading.RLock()
    """Held while a user's function runs, which need not be safe for threads."""

    @property
    def labels(self) -> np.ndarray:
        """The labelled rows' class numbers (n,), or targets (n, outputs)."""
        return self.outputs.inputs.labels_of(self.split, self.outputs.encoder.latent)

    @property
    def predictions(self) -> np.ndarray:
        """The probe's logits or targets for those rows: (n, outputs)."""
        return _finite(self.outputs.predictions(self.split)[self.number])

    @property
    def squared_error(self) -> float:
        return self.outputs.squared_errors(self.split)[self.number]

    @property
    def elbo(self) -> float:
        return self.outputs.elbos(self.split)[self.number]

    @property
    def pairwise_sample(self) -> Sample:
        """Rows few enough to compare every pair."""
        code = _finite(self.outputs.pairwise_codes(self.split)[self.number])
        x = self.outputs.inputs.pairwise_rows(self.split)[1]
        return Sample(x, code, None, self.outputs.encoder, self.number)

    def large_sample(self, with_labels: bool) -> Sample:
        """All rows, or as many as memory allows. `with_labels`, only the labelled ones, if any are."""
        inputs = self.outputs.inputs
        labelled = with_labels and len(inputs.labelled(self.split)) > 0
        positions, x = inputs.large_rows(self.split, labelled)
        code = _finite(self.outputs.large_codes(self.split, labelled)[self.number]).copy()
        y = np.asarray(inputs.rows(self.split).y)[positions] if labelled else None
        return Sample(x, code, y, self.outputs.encoder, self.number)

    @property
    def neighbourhoods(self) -> Neighbourhoods:
        """Of the pairwise sample."""
        rows, outputs, split = self.pairwise_sample, self.outputs, self.split
        return Neighbourhoods(
            rows.x,
            rows.code,
            lambda: (outputs.inputs.neighbours(split), outputs.neighbours(split)[self.number]),
        )

    def area_under_roc(self) -> float:
        return predictions.auc(self.labels, self.predictions)

    def vote_accuracy(self, voters: int, most_rows: int, leading_test_rows: bool = False) -> float:
        return self.outputs.vote_accuracies(self.split, voters, most_rows, leading_test_rows)[self.number]

    def class_margin(self, most_rows: int) -> float:
        codes, y = self.outputs.labelled_codes(self.split, most_rows, True)
        train = _finite(self.outputs.host_training_codes()[self.number])
        own = _finite(np.asarray(codes[self.number]))
        return predictions.margin(train, self.outputs.labels.train, own, y)


def _total(parts: list[Any]) -> np.ndarray:
    """The sum of arrays (R,), which are fetched together."""
    return np.array(jax.device_get(parts), np.float64).sum(axis=0)


def _finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise NoScore
    return values
