"""A fold's labels in the form that probes take, and the training rows that they are fitted on."""

import numpy as np

from relae_jax.data.folds import Rows
from relae_jax.evaluation.coders import FIT_VALUES, Coder, encode_rows, sample
from relae_jax.evaluation.probe import Probe, fit_ridge, fit_softmax


class Labels:
    """What the training rows alone say about the labels."""

    def __init__(self, train: Rows, latent: int) -> None:
        self.rows = train
        self.is_classes = train.dataset.task == "classification"
        y = np.asarray(train.y)
        known = (
            np.arange(len(y)) if self.is_classes else np.flatnonzero(np.isfinite(_as_columns(y)).all(axis=1))
        )
        outputs = len(np.unique(y)) if self.is_classes else 1
        self.positions = known[sample(len(known), max(2, FIT_VALUES // max(latent, 4 * outputs)))]
        y = y[self.positions]
        if self.is_classes:
            self.classes, self.train = np.unique(y, return_inverse=True)
        else:
            self.classes, self.train = np.empty(0), _as_columns(y)

    def of(self, rows: Rows) -> np.ndarray:
        """Targets (n, outputs), or class numbers (n,): positions in `classes_with(rows)`."""
        y = np.asarray(rows.y)
        if not self.is_classes:
            return _as_columns(y)
        numbers = {label: number for number, label in enumerate(self.classes_with(rows))}
        present, places = np.unique(y, return_inverse=True)
        return np.array([numbers[label] for label in present.tolist()])[places]

    def classes_with(self, rows: Rows) -> list:
        """The training classes, followed by those that only `rows` have."""
        return list(dict.fromkeys(self.classes.tolist() + np.unique(np.asarray(rows.y)).tolist()))

    def training_codes(self, coder: Coder) -> np.ndarray:
        """(R, rows, latent) for the rows whose labels are `train`."""
        if coder.training_codes is not None:
            return coder.training_codes[None, self.positions]
        return encode_rows(coder, self.rows, self.positions)

    def fit_probe(self, codes: np.ndarray) -> Probe:
        return (fit_softmax if self.is_classes else fit_ridge)(codes, self.train)


def _as_columns(y: np.ndarray) -> np.ndarray:
    return y.reshape(len(y), -1).astype(np.float64)
