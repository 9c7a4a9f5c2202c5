"""The epochs at which all of a group's runs meet, and what is decided there."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from relae_jax.core import trees
from relae_jax.core.stack import CodeChanges, Stack
from relae_jax.data.folds import Fold
from relae_jax.errors import InputError
from relae_jax.study.plan import Group
from relae_jax.training import devices
from relae_jax.training.constants import Constants
from relae_jax.training.epoch import CONVERGED, DROPPED, with_new_optimizers
from relae_jax.training.state import GroupState, as_stored

Scorer = Callable[[Stack, Fold, str], np.ndarray]
"""Each run's cost (R,) by the named metric on the fold's validation rows; lower is better."""


def milestones(group: Group) -> list[int]:
    """The end of each layer's pretraining, each check, each halving, and the last epoch."""
    duration, each = group.duration, group.pretrain_epochs
    stops = {group.epochs, *(epoch for epoch in duration.halve_at if epoch < group.epochs)}
    if each:
        stops.update(range(-each * (group.depth - 1), 1, each))
    if duration.keep_best:
        stops.update(range(duration.check_every, group.epochs, duration.check_every))
    return sorted(stops)


def pretrained_layer(group: Group, epoch: int) -> int | None:
    """The layer that this epoch pretrains; None from epoch 0."""
    return group.depth + epoch // group.pretrain_epochs if epoch < 0 else None


@dataclass(frozen=True)
class Referee:
    """Decides, at a milestone, which epochs are kept and which runs go on."""

    group: Group
    host: GroupState
    constants: Constants
    scorer: Scorer
    earlier_costs: dict[Fold, np.ndarray]
    """(runs, halvings) those of the rivals that the study had before it grew."""

    def review(self, epoch: int) -> None:
        """Act on the members that have trained since their last review. A second call changes nothing."""
        host, duration = self.host, self.group.duration
        fresh = (host.epoch <= epoch) & (host.reviewed < host.epoch)
        if epoch <= 0:  # the next stage starts with new optimizers
            for member in np.flatnonzero(fresh).tolist():
                learner = trees.take(host.state.learner, member)
                learner = with_new_optimizers(self.group.algorithm, learner, self.constants.of(member))
                trees.assign(host.state.learner, member, learner)
        elif duration.keep_best:
            self._keep_best(fresh & (host.running | (host.status == CONVERGED)))
        if epoch in duration.halve_at:
            if epoch == self.group.epochs:
                return  # left open, to be made if the study is extended
            self._halve(fresh & host.running, duration.halve_at.index(epoch))
        host.reviewed[fresh] = host.epoch[fresh]

    def _costs(self, chosen: np.ndarray, metric: str) -> np.ndarray:
        """(members,) the validation cost of those `chosen`; infinite for the rest."""
        group, costs = self.group, np.full(len(chosen), np.inf, np.float32)
        settings = group.algorithm.settings
        for position in np.unique(group.fold_of[chosen]):
            members, fold = np.flatnonzero(chosen & (group.fold_of == position)), group.folds[position]
            weights = trees.take(self.host.state.learner.weights, members)
            weights = as_stored(weights, group, self.constants, members, self.host.epoch[members])
            scaling = (
                fold.preprocessor.centre,
                fold.preprocessor.gain,
                self.constants.shared[position]["variance"],
            )
            changes = CodeChanges.of(group.algorithm.model, settings, group.algorithm.version)
            stack = Stack(group.network.exact, weights, *scaling, settings["loss"], changes)
            costs[members] = self.scorer(stack, fold.unweighted, metric)
            if np.isnan(costs[members]).all():
                raise InputError(
                    f"{metric} cannot be computed on {len(fold.validation)} validation rows; "
                    "give a larger --validation, or another metric"
                )
        return devices.agree(np.where(np.isnan(costs), np.inf, costs))

    def _keep_best(self, chosen: np.ndarray) -> None:
        host, costs = self.host, self._costs(chosen, str(self.group.duration.keep_best))
        better = np.flatnonzero(costs < host.best_cost)
        trees.assign(host.best, better, trees.take(host.state.learner.weights, better))
        host.best_cost[better], host.best_epoch[better] = costs[better], host.epoch[better]

    def _halve(self, chosen: np.ndarray, halving: int) -> None:
        """Each fold chooses alone: another fold's validation rows are among its held-out rows."""
        group, costs = self.group, self._costs(chosen, self.group.duration.halve_by)
        self.host.halving_costs[chosen, halving] = costs[chosen]  # type: ignore[index]
        for position in np.unique(group.fold_of[chosen]):
            members = np.flatnonzero(chosen & (group.fold_of == position))
            earlier = self.earlier_costs.get(group.folds[position], np.empty((0, halving + 1)))[:, halving]
            field = np.concatenate([earlier[~np.isnan(earlier)], costs[members]])
            ranks = np.argsort(np.argsort(field, kind="stable"))[len(field) - len(members) :]
            self.host.status[members[ranks >= math.ceil(len(field) / 2)]] = DROPPED
