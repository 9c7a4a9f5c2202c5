"""The state of a group's members on the host. It knows nothing of devices, so any layout can resume it."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from relae_jax.networks.network import Params
from relae_jax.study.plan import Group
from relae_jax.training.constants import Constants
from relae_jax.training.step import RUNNING, RunState, initial_state


@jax.tree_util.register_dataclass
@dataclass
class Ledger:
    """Every array has a leading axis of members."""

    state: RunState
    epoch: np.ndarray
    """Epochs trained; negative while pretraining epochs remain."""
    reviewed: np.ndarray
    """The last epoch at which the member was scored, or its optimizer reset."""
    curves: np.ndarray
    """(members, epochs, 1 + terms): the weighted loss, then each term; NaN where not trained."""
    best: Params | None
    best_cost: np.ndarray
    best_epoch: np.ndarray

    @classmethod
    def start(cls, group: Group, constants: Constants) -> "Ledger":
        network, spec = group.objective.network, group.objective.spec
        states = [
            initial_state(
                network, spec.optimizer, np.uint32(fold.seed), np.uint32(fold.index), shared["mean"]
            )
            for fold, shared in zip(group.folds, constants.shared, strict=True)
        ]
        state = jax.tree.map(lambda *folds: np.stack(folds)[group.fold_of], *states)
        count, first = len(group.members), -spec.pretrain_epochs * (len(network.architecture.hidden) + 1)
        return cls(
            state=state,
            epoch=np.full(count, first),
            reviewed=np.full(count, first),
            curves=np.full((count, group.epochs, 1 + len(group.objective.model.terms)), np.nan, np.float32),
            best=jax.tree.map(np.copy, state.learner.params) if group.duration.keep_best else None,
            best_cost=np.full(count, np.inf),
            best_epoch=np.zeros(count, int),
        )

    @property
    def status(self) -> np.ndarray:
        return np.asarray(self.state.status)

    @property
    def running(self) -> np.ndarray:
        return self.status == RUNNING

    def arrays(self) -> dict[str, np.ndarray]:
        """Everything, by name, for a checkpoint. These are the ledger's own arrays, not copies."""
        leaves = jax.tree.leaves_with_path(self)
        return {jax.tree_util.keystr(path, simple=True, separator="-"): leaf for path, leaf in leaves}

    def restore(self, saved: dict[str, np.ndarray]) -> None:
        """Take on a checkpoint's arrays. Its curves have another length if the epochs have changed."""
        for name, array in self.arrays().items():
            common = tuple(map(slice, np.minimum(array.shape, saved[name].shape)))
            array[common] = saved[name][common]

    def outcome(self) -> dict[str, np.ndarray]:
        """What the results need: the kept weights, and each member's history."""
        params, kept = self.state.learner.params, self.epoch
        if self.best is not None:
            scored = self.best_epoch > 0
            params = jax.tree.map(lambda best, last: np.where(scored, best.T, last.T).T, self.best, params)
            kept = np.where(scored, self.best_epoch, kept)
        weights: dict[str, Any] = flatten_dict({"params": params}, sep="/")
        return weights | {
            "status": self.status,
            "epoch": self.epoch,
            "kept_epoch": kept,
            "curves": self.curves,
        }


def take(tree: Any, members: np.ndarray) -> Any:
    return jax.tree.map(lambda leaf: leaf[members], tree)


def assign(tree: Any, members: np.ndarray, values: Any) -> None:
    for leaf, value in zip(jax.tree.leaves(tree), jax.tree.leaves(values), strict=True):
        leaf[members] = value
