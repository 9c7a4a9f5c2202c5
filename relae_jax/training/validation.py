"""The epochs at which all of a group's runs meet, and what is decided there."""

import math
from collections.abc import Callable

import jax
import numpy as np

from relae_jax.data.folds import Fold
from relae_jax.errors import InputError
from relae_jax.networks.stack import Stack
from relae_jax.study.plan import Group
from relae_jax.training import devices
from relae_jax.training.state import Ledger, assign, take
from relae_jax.training.step import CONVERGED, DROPPED

Scorer = Callable[[Stack, Fold, str], np.ndarray]
"""Each run's cost (R,) by the named metric on the fold's validation rows; lower is better."""


def milestones(group: Group) -> list[int]:
    """The end of each layer's pretraining, each check, each halving, and the last epoch."""
    duration, each = group.duration, group.objective.spec.pretrain_epochs
    stops = {group.epochs, *(epoch for epoch in duration.halve_at if epoch < group.epochs)}
    if each:
        stops.update(range(-each * len(group.objective.network.architecture.hidden), 1, each))
    if duration.keep_best:
        stops.update(range(duration.check_every, group.epochs, duration.check_every))
    return sorted(stops)


def pretrained_layer(group: Group, epoch: int) -> int | None:
    """The layer that this epoch pretrains; None from epoch 0."""
    depth = len(group.objective.network.architecture.hidden) + 1
    return depth + epoch // group.objective.spec.pretrain_epochs if epoch < 0 else None


def review(group: Group, ledger: Ledger, epoch: int, scorer: Scorer) -> None:
    """Act on the members that have trained since their last review. A second call changes nothing."""
    duration, fresh = group.duration, (ledger.epoch <= epoch) & (ledger.reviewed < ledger.epoch)
    if epoch <= 0:  # the next stage starts with a new optimizer, whose state is all zeros
        for moment in jax.tree.leaves(ledger.state.learner.optimizer):
            moment[fresh] = 0
    elif duration.keep_best:
        _keep_best(group, ledger, fresh & (ledger.running | (ledger.status == CONVERGED)), scorer)
    if epoch in duration.halve_at:
        if epoch == group.epochs:
            return  # left open, to be made if the study is extended
        _halve(group, ledger, fresh & ledger.running, scorer)
    ledger.reviewed[fresh] = ledger.epoch[fresh]


def _costs(group: Group, ledger: Ledger, chosen: np.ndarray, metric: str, scorer: Scorer) -> np.ndarray:
    """(members,) the validation cost of those `chosen`; infinite for the rest."""
    costs = np.full(len(chosen), np.inf, np.float32)
    for position in np.unique(group.fold_of[chosen]):
        members = np.flatnonzero(chosen & (group.fold_of == position))
        fold, params = group.folds[position], take(ledger.state.learner.params, members)
        stack = Stack(group.objective.network, params, fold.preprocessor.centre, fold.preprocessor.gain)
        costs[members] = scorer(stack, fold.unweighted, metric)
        if np.isnan(costs[members]).all():
            raise InputError(
                f"{metric} cannot be computed on {len(fold.validation)} validation rows; "
                "give a larger --validation, or another metric"
            )
    return devices.agree(np.where(np.isnan(costs), np.inf, costs))


def _keep_best(group: Group, ledger: Ledger, chosen: np.ndarray, scorer: Scorer) -> None:
    costs = _costs(group, ledger, chosen, str(group.duration.keep_best), scorer)
    better = np.flatnonzero(costs < ledger.best_cost)
    assign(ledger.best, better, take(ledger.state.learner.params, better))
    ledger.best_cost[better], ledger.best_epoch[better] = costs[better], ledger.epoch[better]


def _halve(group: Group, ledger: Ledger, chosen: np.ndarray, scorer: Scorer) -> None:
    """Each fold chooses alone: another fold's validation rows are among its held-out rows."""
    costs = _costs(group, ledger, chosen, group.duration.halve_by, scorer)
    for position in np.unique(group.fold_of[chosen]):
        members = np.flatnonzero(chosen & (group.fold_of == position))
        ranked = members[np.argsort(costs[members], kind="stable")]
        ledger.status[ranked[math.ceil(len(ranked) / 2) :]] = DROPPED
