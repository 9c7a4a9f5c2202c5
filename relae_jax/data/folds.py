"""A fold: training, validation and held-out rows, with the preprocessing fitted on the first."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from relae_jax.data.blocks import dense_rows, row_width, spans
from relae_jax.data.dataset import Dataset
from relae_jax.data.preprocessing import Preprocessor, fit_preprocessor
from relae_jax.data.scales import as_trained_pixels, check_scale
from relae_jax.data.splits import k_folds, set_aside
from relae_jax.errors import InputError

HELD_OUT_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of a data set, seen through a fitted preprocessor. Nothing is copied until it is read."""

    dataset: Dataset
    indices: np.ndarray
    preprocessor: Preprocessor

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def y(self) -> np.ndarray | None:
        return None if self.dataset.y is None else self.dataset.y[self.indices]

    @property
    def labelled(self) -> np.ndarray:
        """(m,) bool: the rows that have a label. In the others `y` holds a placeholder."""
        return self.dataset.labelled[self.indices]

    def features(self, positions: slice | np.ndarray = slice(None)) -> np.ndarray:
        """(m, features) float32 for the rows at these positions of `indices`."""
        x, rows = self.dataset.x, self.indices[positions]
        features = np.empty((len(rows), self.preprocessor.width), np.float32)
        for span in spans(len(rows), max(row_width(x), self.preprocessor.width)):
            features[span] = self.preprocessor.transform(dense_rows(x, rows[span]))
        return features


@dataclass(frozen=True, eq=False)
class Fold:
    seed: int
    index: int
    preprocessor: Preprocessor
    train: Rows
    validation: Rows
    held_out: Rows

    @cached_property
    def unweighted(self) -> "Fold":
        """The same rows without the weighting, which counts as part of a model: scores use these units."""
        if self.preprocessor.gain is None:
            return self
        plain = self.preprocessor._replace(centre=None, gain=None)
        return restore_fold(self.train.dataset, self.seed, self.index, self.indices(), plain)

    def indices(self) -> dict[str, np.ndarray]:
        """Row numbers by part, for `restore_fold`. Those under "test" count in the data's own test split."""
        held_out = "held_out" if self.held_out.dataset is self.train.dataset else "test"
        parts = {"train": self.train, "validation": self.validation, held_out: self.held_out}
        return {name: rows.indices for name, rows in parts.items()}


def restore_fold(
    dataset: Dataset, seed: int, index: int, indices: Mapping[str, np.ndarray], preprocessor: Preprocessor
) -> Fold:
    """The fold whose `indices()` these are."""
    name, rows = ("test", dataset.test) if "test" in indices else ("held_out", dataset)
    held_out = Rows(cast(Dataset, rows), indices[name], preprocessor)  # a fingerprint covers the test split
    train, validation = (Rows(dataset, indices[name], preprocessor) for name in ("train", "validation"))
    return Fold(seed, index, preprocessor, train, validation, held_out)


def make_folds(
    dataset: Dataset, *, folds: int | None, validation: float, seed: int, scaling: str, all_rows: bool = False
) -> list[Fold]:
    """All `folds` folds; with None, one that holds out the data's own test split, or else a fifth.

    `all_rows` overrides `folds`: it holds out the data's own test split, or else nothing.
    `validation` is the share of each fold's training rows that is set aside before anything is fitted.
    """
    rows, nothing, held_out = np.arange(len(dataset)), np.arange(0), "held_out"
    if folds is not None and not all_rows:
        splits = k_folds(dataset, folds, seed)
    elif dataset.test is not None:
        splits, held_out = [(rows, np.arange(len(dataset.test)))], "test"
    elif all_rows:
        splits = [(rows, nothing)]
    else:
        splits = [set_aside(dataset, rows, HELD_OUT_SHARE, [seed], "holding rows out")]

    made = []
    for index, (train, unseen) in enumerate(splits):
        aside = nothing
        if validation:
            train, aside = set_aside(dataset, train, validation, [seed, index + 1], "--validation")
        indices = {"train": train, "validation": aside, held_out: unseen}
        made.append(restore_fold(dataset, seed, index, indices, fit_preprocessor(dataset, train, scaling)))
    if held_out == "test":
        x, preprocessor = made[0].held_out.dataset.x, made[0].preprocessor
        if as_trained_pixels(x, preprocessor) is not x:
            raise InputError("the training and test images must both run from 0 to 1, or both from 0 to 255")
        check_scale(x, preprocessor, "the test split")
    return made


def rare_classes(dataset: Dataset, folds: int | None) -> list:
    """The classes with fewer rows than folds (than 2, for one split): some held-out parts lack them."""
    if dataset.task != "classification" or dataset.y is None:
        return []
    classes, counts = np.unique(dataset.y[dataset.labelled], return_counts=True)
    return classes[counts < (folds or 2)].tolist()
