"""A fold's labels in the form that probes take, and the training rows that they are fitted on."""

from typing import Any

import numpy as np

from relae_jax.data.folds import Rows
from relae_jax.evaluation.batching import local
from relae_jax.evaluation.encoders import FIT_VALUES, Encoder, Features, encode_rows, sample
from relae_jax.evaluation.probe import Probe, fit_ridge, fit_softmax


def labelled_positions(rows: Rows) -> np.ndarray:
    """The rows that have a class, or every one of their targets."""
    if rows.y is None or not len(rows):
        return np.arange(0)
    known = rows.labelled
    if rows.dataset.task == "regression":
        known = known & np.isfinite(_as_columns(rows.y)).all(axis=1)
    return np.flatnonzero(known)


def learnable_task(train: Rows) -> str | None:
    """The data's task, if the training rows have the two classes, or two targets, to learn it from."""
    positions, task = labelled_positions(train), train.dataset.task
    if len(positions) < 2:
        return None
    y = np.asarray(train.y)[positions]
    return None if task == "classification" and (y == y[0]).all() else task


class Labels:
    """What the labelled training rows alone say about the labels."""

    def __init__(self, train: Rows, latent: int) -> None:
        self.is_classes = train.dataset.task == "classification"
        known, y = labelled_positions(train), np.asarray(train.y)
        outputs = len(np.unique(y[known])) if self.is_classes else 1
        self.positions = known[sample(len(known), max(2, FIT_VALUES // max(latent, 4 * outputs)))]
        self.features = Features(train, self.positions)
        if self.is_classes:
            self.classes, self.train = np.unique(y[self.positions], return_inverse=True)
        else:
            self.classes, self.train = np.empty(0), _as_columns(y[self.positions])

    def of(self, rows: Rows) -> np.ndarray:
        """For the labelled ones of `rows`: targets (n, outputs), or positions (n,) in `classes_with`."""
        y = np.asarray(rows.y)[labelled_positions(rows)]
        if not self.is_classes:
            return _as_columns(y)
        numbers = {label: number for number, label in enumerate(self.classes_with(rows))}
        present, places = np.unique(y, return_inverse=True)
        return np.array([numbers[label] for label in present.tolist()])[places]

    def classes_with(self, rows: Rows) -> list:
        """The training classes, followed by those that only `rows` have."""
        present = np.unique(np.asarray(rows.y)[labelled_positions(rows)])
        return list(dict.fromkeys(self.classes.tolist() + present.tolist()))

    def training_codes(self, encoder: Encoder) -> Any:
        """(R, rows, latent) for the rows whose labels are `train`."""
        if encoder.training_codes is not None:
            return local(encoder.training_codes[None, self.positions].astype(np.float32))
        return encode_rows(encoder, self.features)

    def fit_probe(self, codes: Any, recurring: bool) -> Probe:
        return fit_softmax(codes, self.train, recurring) if self.is_classes else fit_ridge(codes, self.train)


def _as_columns(y: np.ndarray) -> np.ndarray:
    return y.reshape(len(y), -1).astype(np.float64)
