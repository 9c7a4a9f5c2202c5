"""The epochs at which all of a group's runs meet, and what is decided there."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from relae_jax.core import trees
from relae_jax.core.stack import CodeChanges, Stack
from relae_jax.data.folds import Fold
from relae_jax.errors import InputError
from relae_jax.study.plan import Group
from relae_jax.training import devices
from relae_jax.training.constants import Constants
from relae_jax.training.epoch import CONVERGED, DROPPED, with_new_optimizers
from relae_jax.training.guard import Guard
from relae_jax.training.state import GroupState, as_stored

Scorer = Callable[[Stack, Fold, str], np.ndarray]
"""Each run's cost (R,) by the named metric on the fold's validation rows; lower is better."""


def milestones(group: Group) -> list[int]:
    """The end of each layer's pretraining, each check, each halving, and the last epoch."""
    duration, each = group.duration, group.pretrain_epochs
    stops = {group.epochs, *(epoch for epoch in duration.halve_at if epoch < group.epochs)}
    if each:
        stops.update(range(-each * (group.depth - 1), 1, each))
    if duration.guard:
        stops.add(0)
    if duration.keep_best or duration.guard:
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
        if (duration.guard and epoch >= 0) or (duration.keep_best and epoch > 0):
            chosen, metric = fresh & (host.running | (host.status == CONVERGED)), duration.keep_best
            self._keep_best(self._costs(chosen, metric) if metric else self._guard_costs(chosen))
        if epoch in duration.halve_at:
            if epoch == self.group.epochs:
                return  # left open, to be made if the study is extended
            self._halve(fresh & host.running, duration.halve_at.index(epoch))
        host.reviewed[fresh] = host.epoch[fresh]

    @cached_property
    def _guards(self) -> list[Guard]:
        return [Guard(fold, self.group.network.architecture.is_map) for fold in self.group.inner_folds]

    def _stacks(self, chosen: np.ndarray) -> Iterator[tuple[int, np.ndarray, Stack]]:
        """For each fold: its position, its members among those `chosen`, and their present weights."""
        group, settings = self.group, self.group.algorithm.settings
        changes = CodeChanges.of(group.algorithm.model, settings, group.algorithm.version)
        for position in np.unique(group.fold_of[chosen]).tolist():
            members = np.flatnonzero(chosen & (group.fold_of == position))
            weights = trees.take(self.host.state.learner.weights, members)
            weights = as_stored(weights, group, self.constants, members, self.host.epoch[members])
            stack = Stack(group.network.exact, weights, loss=settings["loss"], changes=changes)
            yield position, members, stack

    def _guard_costs(self, chosen: np.ndarray) -> np.ndarray:
        """(members,) as `_costs`. The Gram term gives up MSE on purpose, so its runs are not judged."""
        host, costs = self.host, np.full(len(chosen), np.inf, np.float32)
        assert host.start_scores is not None
        judged = chosen & [not member.values.get("alpha") for member in self.group.members]
        for position, members, stack in self._stacks(judged):
            scores, first = self._guards[position].scores(stack), host.epoch[members] == 0
            host.start_scores[members[first]] = scores[first]
            costs[members] = self._guards[position].costs(scores, host.start_scores[members])
        return devices.agree(costs)

    def _costs(self, chosen: np.ndarray, metric: str) -> np.ndarray:
        """(members,) the validation cost of those `chosen`; infinite for the rest."""
        costs = np.full(len(chosen), np.inf, np.float32)
        for position, members, stack in self._stacks(chosen):
            fold, variance = self.group.folds[position], self.constants.shared[position]["variance"]
            scaling = fold.preprocessor
            stack = replace(stack, centre=scaling.centre, gain=scaling.gain, variance=variance)
            costs[members] = self.scorer(stack, fold.unweighted, metric)
            if np.isnan(costs[members]).all():
                raise InputError(
                    f"{metric} cannot be computed on {len(fold.validation)} validation rows; "
                    "give a larger --validation, or another metric"
                )
        return devices.agree(np.where(np.isnan(costs), np.inf, costs))

    def _keep_best(self, costs: np.ndarray) -> None:
        host = self.host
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
            rivals = np.concatenate([earlier[~np.isnan(earlier)], costs[members]])
            ranks = np.argsort(np.argsort(rivals, kind="stable"))[len(rivals) - len(members) :]
            self.host.status[members[ranks >= math.ceil(len(rivals) / 2)]] = DROPPED
