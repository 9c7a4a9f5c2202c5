"""The numbers that each run reads: its settings, and what is fitted on its training rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from relae_jax.core.statistics import SAMPLE_VALUES, STREAMED_ROWS, Fit, check_names, fits_of, sample_size
from relae_jax.data.blocks import spans
from relae_jax.data.folds import Fold
from relae_jax.networks.principal import Blocks
from relae_jax.study.plan import Group, Member

Arrays = dict[str, np.ndarray]


class Fitter:
    """Makes each fit once for each fold and each value of its settings, whatever the group."""

    def __init__(self) -> None:
        self._fitted: dict[Any, Arrays] = {}
        self._sample: dict[Fold, np.ndarray] = {}

    def fitted(self, fit: Fit, fold: Fold, settings: Mapping[str, Any]) -> Arrays:
        key = fit.function, fold, *(settings[name] for name in fit.settings)
        if key not in self._fitted and fit.streams:
            self._fitted[key] = fit(training_blocks(fold), settings)
        elif key not in self._fitted:
            if fold not in self._sample:
                self._sample = {fold: training_sample(fold)}
            self._fitted[key] = fit(self._sample[fold].copy(), settings)
        return self._fitted[key]

    def of_member(self, group: Group, member: Member) -> list[tuple[Fit, Arrays]]:
        settings = {**group.algorithm.settings, **member.values}
        fitted = [(fit, self.fitted(fit, member.inner, settings)) for fit in group_fits(group)]
        check_names(fitted, settings)
        return fitted

    def values(self, group: Group, member: Member) -> Arrays:
        """All that one member's step reads, but for its static settings."""
        fitted = {name: value for _, part in self.of_member(group, member) for name, value in part.items()}
        return _traced(group, member) | fitted


class Constants:
    """`shared[fold]` holds what is the same for all members of a fold, and `varying[member]` the rest."""

    def __init__(self, group: Group, fitter: Fitter) -> None:
        members, fits = group.members, group_fits(group)
        first = members[0].values
        swept = {name for name, value in first.items() if any(m.values[name] != value for m in members)}
        unswept = {name: v for name, v in _traced(group, members[0]).items() if name not in swept}
        self.shared: list[Arrays] = []
        self.varying = [{name: v for name, v in _traced(group, m).items() if name in swept} for m in members]
        for position, fold in enumerate(group.inner_folds):
            self.shared.append(dict(unswept))
            own = np.flatnonzero(group.fold_of == position)
            for fit in fits:
                varies = bool(swept & set(fit.settings))
                for member in own if varies else own[:1]:
                    fitted = fitter.fitted(fit, fold, {**group.algorithm.settings, **members[member].values})
                    (self.varying[member] if varies else self.shared[-1]).update(fitted)
        self.fold_of, self.fitter = group.fold_of, fitter

    def of(self, member: int) -> Arrays:
        return self.shared[self.fold_of[member]] | self.varying[member]


def group_fits(group: Group) -> list[Fit]:
    return fits_of(group.algorithm.model, group.algorithm.likelihood, group.network)


def training_sample(fold: Fold) -> np.ndarray:
    """Preprocessed training rows (n, features) in random order."""
    size = sample_size(len(fold.train), fold.preprocessor.width)
    generator = np.random.default_rng([fold.seed, fold.index])
    return fold.train.features(generator.choice(len(fold.train), size, replace=False))


def training_blocks(fold: Fold) -> Blocks:
    """Up to `STREAMED_ROWS` training rows. Those of a very wide table are read again for each pass."""
    generator, rows = np.random.default_rng([fold.seed, fold.index]), fold.train
    if len(rows) > STREAMED_ROWS:
        rows = replace(rows, indices=np.sort(generator.choice(rows.indices, STREAMED_ROWS, replace=False)))
    width = fold.preprocessor.width
    parts = list(spans(len(rows), width, max(256, SAMPLE_VALUES // 8 // width)))
    if len(rows) * width > 2 * SAMPLE_VALUES:
        return lambda: map(rows.features, parts)
    held = list(map(rows.features, parts))
    return lambda: held


def _traced(group: Group, member: Member) -> Arrays:
    """The member's numbers that are not static; an unset one is NaN."""
    numbers = {name: v for name, v in member.values.items() if name not in group.algorithm.settings}
    return {
        name: np.asarray(np.nan if value is None else value, np.float32) for name, value in numbers.items()
    }
