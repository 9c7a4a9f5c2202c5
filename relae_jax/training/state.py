"""The state of a group's members on the host. It knows nothing of devices, so any layout can resume it."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from relae_jax.core import trees
from relae_jax.core.calling import named_parameters
from relae_jax.core.statistics import PRINCIPAL_COMPONENTS
from relae_jax.networks.network import Weights
from relae_jax.settings import BUILT_IN
from relae_jax.study.plan import Group
from relae_jax.training.constants import Constants
from relae_jax.training.epoch import RUNNING, RunState, initial_state, with_new_optimizers


@jax.tree_util.register_dataclass
@dataclass
class GroupState:
    """Every array has a leading axis of members. The fields' names are the keys of stored checkpoints."""

    state: RunState
    epoch: np.ndarray
    """Epochs trained; negative while pretraining epochs remain."""
    reviewed: np.ndarray
    """The last epoch at which the member was scored, or its optimizer reset."""
    curves: np.ndarray
    """(members, epochs, 1 + terms): the weighted loss, then each term; NaN where not trained."""
    val_curves: np.ndarray | None
    """The same on validation rows, after each epoch."""
    best: Weights | None
    best_cost: np.ndarray
    best_epoch: np.ndarray
    halving_costs: np.ndarray | None
    """(members, halvings) each one's validation cost there; NaN where it took no part."""
    start_scores: np.ndarray | None
    """(members, 2) a guarded member's squared error and recall at epoch 0."""

    @classmethod
    def start(cls, group: Group, constants: Constants) -> "GroupState":
        state, duration = _initial_states(group, constants), group.duration
        count, first = len(group.members), -group.pretrain_epochs * group.depth
        curves = np.full((count, group.epochs, 1 + len(group.algorithm.model.curves)), np.nan, np.float32)
        keeps_best = duration.keep_best or duration.guard
        start_needs_review = duration.guard and first == 0  # a guard scores the start
        return cls(
            state=state,
            epoch=np.full(count, first),
            reviewed=np.full(count, -1 if start_needs_review else first),
            curves=curves,
            val_curves=curves.copy() if any(len(fold.validation) for fold in group.folds) else None,
            best=jax.tree.map(np.copy, state.learner.weights) if keeps_best else None,
            best_cost=np.full(count, np.inf),
            best_epoch=np.zeros(count, int),
            halving_costs=np.full((count, len(duration.halve_at)), np.nan) if duration.halve_at else None,
            start_scores=np.zeros((count, 2)) if duration.guard else None,
        )

    @property
    def status(self) -> np.ndarray:
        return np.asarray(self.state.status)

    @property
    def running(self) -> np.ndarray:
        return self.status == RUNNING

    def arrays(self) -> dict[str, np.ndarray]:
        """Everything, by name, for a checkpoint. These are the state's own arrays, not copies."""
        return trees.named(self, "-")

    def restore(self, saved: dict[str, np.ndarray]) -> None:
        """Take on a checkpoint's arrays. Its curves have another length if the epochs have changed."""
        for name, array in self.arrays().items():
            if name in saved or name not in ("val_curves", "halving_costs"):  # version 1 has neither
                trees.copy_overlap(array, saved[name])

    def outcome(self, group: Group, constants: Constants) -> dict[str, np.ndarray]:
        """What the results need: the kept weights, and each member's history."""
        weights, kept = self.state.learner.weights, self.epoch
        if self.best is not None:
            scored = np.isfinite(self.best_cost)
            weights = jax.tree.map(lambda best, last: np.where(scored, best.T, last.T).T, self.best, weights)
            kept = np.where(scored, self.best_epoch, kept)
            if group.network.starts_as_pca and not group.start:
                _refit_starts(weights, np.flatnonzero(kept == 0), group, constants)
        history = {"curves": self.curves, "val_curves": self.val_curves, "halving_costs": self.halving_costs}
        weights = as_stored(weights, group, constants, np.arange(len(kept)), kept)
        return trees.named(
            {"params": weights, "status": self.status, "epoch": self.epoch, "kept_epoch": kept} | history
        )


def as_stored(
    weights: Weights, group: Group, constants: Constants, members: np.ndarray, epochs: np.ndarray
) -> Weights:
    """These members' weights. Terms that change the code need the run's values and time beside them."""
    if not any(term.code for term in group.algorithm.model.terms):
        return weights
    values = trees.stacked([constants.of(member) for member in members])
    return weights | {"values": values, "time": epochs.astype(np.float32)}


def _refit_starts(weights: Weights, members: np.ndarray, group: Group, constants: Constants) -> None:
    """A run that keeps its start has no more use for the rows aside, so it gets the PCA of them all."""
    for member in members.tolist():
        fold = group.members[member].fold
        fitted = constants.fitter.fitted(PRINCIPAL_COMPONENTS, fold, group.algorithm.settings)
        state = _initial_state(group, fold.seed, fold.index, constants.of(member) | fitted)
        trees.assign(weights, member, state.learner.weights)


def _initial_states(group: Group, constants: Constants) -> RunState:
    """Members of a fold start alike, unless a swept number is one that their first state is made from."""
    algorithm = group.algorithm
    makers = [(make, 2) for term in algorithm.model.terms for make in (term.init, term.state) if make]
    makers += [(term.optimizer, 0) for term in algorithm.model.terms if callable(term.optimizer)]
    names = {name for make, skip in makers for name in named_parameters(make, skip)}
    names |= algorithm.optimizer.settings.keys() - BUILT_IN.keys()
    states: dict[Any, int] = {}
    made: list[RunState] = []
    positions = []
    for number, member in enumerate(group.members):
        key = member.fold, *(v.tobytes() for name, v in constants.varying[number].items() if name in names)
        if key not in states:
            states[key] = len(made)
            made.append(_initial_state(group, member.fold.seed, member.fold.index, constants.of(number)))
        positions.append(states[key])
    return trees.take(trees.stacked(made), np.array(positions))


def _initial_state(group: Group, seed: int, fold: int, values: dict[str, Any]) -> RunState:
    state = initial_state(group.algorithm, group.network, np.uint32(seed), np.uint32(fold), values)
    if not group.start:
        return state
    params = group.start.weights(state.learner.weights)
    learner = replace(state.learner, buffers=params.pop("buffers", {}), params=params)
    return state._replace(learner=with_new_optimizers(group.algorithm, learner, values))
