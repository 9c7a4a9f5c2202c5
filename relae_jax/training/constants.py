"""The numbers that each run reads: its settings, and what is fitted on its training rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import entr

from relae_jax.core.objective import Term
from relae_jax.data.folds import Fold
from relae_jax.study.plan import Group

SAMPLE_ROWS, SAMPLE_VALUES = 4096, 1 << 24
"""Statistics come from a sample of the training rows no larger than either of these."""

Arrays = dict[str, np.ndarray]


class Constants:
    """`shared[fold]` holds what is the same for all members of a fold, and `varying[member]` the rest."""

    def __init__(self, group: Group) -> None:
        first = group.members[0].values
        swept = {name for name, value in first.items() if any(m.values[name] != value for m in group.members)}
        terms = [term for term in group.objective.model.terms if term.fit]
        self.shared: list[Arrays] = []
        self.varying = [_traced(m.values, swept) for m in group.members]
        for position, fold in enumerate(group.folds):
            sample = training_sample(fold)
            self.shared.append(_traced(first, first.keys() - swept) | _float32(statistics(sample)))
            for term in terms:
                fits: dict[tuple[Any, ...], Arrays] = {}
                for member in np.flatnonzero(group.fold_of == position):
                    fitted = _fit(term, sample, group.members[member].values, fits)
                    (self.varying[member] if swept & set(term.settings) else self.shared[-1]).update(fitted)


def training_sample(fold: Fold) -> np.ndarray:
    """Preprocessed training rows (n, features) in random order."""
    size = min(len(fold.train), SAMPLE_ROWS, max(16, SAMPLE_VALUES // fold.preprocessor.width))
    generator = np.random.default_rng([fold.seed, fold.index])
    return fold.train.features(generator.choice(len(fold.train), size, replace=False))


def statistics(sample: np.ndarray) -> dict[str, Any]:
    """The mean row, the spread of all values, and the mean row's squared error and cross-entropy."""
    mean = sample.mean(axis=0, dtype=np.float64)
    variance = np.mean(np.square(sample - mean.astype(np.float32)), dtype=np.float64)
    share = np.clip(mean, 0, 1)
    return {
        "mean": mean,
        "std": np.sqrt(variance + mean.var()),
        "variance": variance if variance > 1e-30 else 1.0,
        "entropy": np.mean(entr(share) + entr(1 - share)) or 1.0,
    }


def _fit(term: Term, sample: np.ndarray, values: Mapping[str, Any], fits: dict[Any, Arrays]) -> Arrays:
    settings = {name: values[name] for name in term.settings}
    key = tuple(settings.values())
    if term.fit and key not in fits:
        fits[key] = _float32(term.fit(sample, settings))
    return fits[key]


def _traced(values: Mapping[str, Any], names: Any) -> Arrays:
    """The numbers among these settings; an unset one is NaN."""
    numbers = {name: values[name] for name in names if not isinstance(values[name], str | tuple)}
    return _float32({name: np.nan if value is None else value for name, value in numbers.items()})


def _float32(values: Mapping[str, Any]) -> Arrays:
    return {name: np.asarray(value, np.float32) for name, value in values.items()}
