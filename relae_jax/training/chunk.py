"""Some of a group's members on the devices, trained an epoch at a time."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from relae_jax.study.plan import Group
from relae_jax.training import devices
from relae_jax.training.batches import Feed
from relae_jax.training.constants import Constants
from relae_jax.training.state import Ledger, assign, take
from relae_jax.training.step import RUNNING, Program
from relae_jax.training.validation import pretrained_layer
from relae_jax.training.vectorize import Clock, Lanes, Layout, advance, close, train_epoch


def _stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


class Pack:
    """`places` (lanes, width) holds members that are at the same epoch; `real` marks those that count.

    The ledger is untouched until `write_back`, so a pack that fails can be thrown away.
    """

    def __init__(
        self,
        ledger: Ledger,
        constants: Constants,
        feed: Feed,
        layout: Layout,
        places: np.ndarray,
        real: np.ndarray,
    ) -> None:
        self.ledger, self.feed, self.layout, self.real = ledger, feed, layout, real
        self.group: Group = feed.group
        self.members, self.folds = places[real], self.group.fold_of[places[:, 0]]
        self.epoch = int(ledger.epoch[self.members[0]])
        self.program = Program(self.group.objective, pretrained_layer(self.group, self.epoch))
        self.epochs, self.running = ledger.epoch[self.members], ledger.running[self.members]
        self.unwritten: list[tuple[np.ndarray, int, np.ndarray]] = []  # points of the curves
        folds = [self.group.folds[fold] for fold in self.folds]
        lanes = Lanes(
            seed=np.array([fold.seed for fold in folds], np.uint32),  # type: ignore[arg-type]
            fold=np.array([fold.index for fold in folds], np.uint32),  # type: ignore[arg-type]
            preprocessor=feed.preprocessors(self.folds),
            shared=_stacked([constants.shared[fold] for fold in self.folds]),
            varying=_stacked([_stacked([constants.varying[member] for member in lane]) for lane in places]),
        )
        self.state, self.lanes = devices.put((take(ledger.state, places), lanes), layout.mesh)
        self.data = feed.data(layout.mesh)

    def train_until(self, stop: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """After each epoch, yield the members that trained in it and their losses (members, 1 + terms)."""
        upcoming = self._first_block(self.epoch)
        while self.epoch < stop and self.running.any():
            self.state, losses = self._dispatch(*upcoming)
            self.epoch += 1
            if self.epoch < stop:  # the host shuffles while the device trains
                upcoming = self._first_block(self.epoch)
            status, losses = (array[self.real] for array in devices.fetch((self.state.status, losses)))
            trained, self.running = self.running, status == RUNNING
            self.epochs[trained] = self.epoch
            if self.epoch > 0:
                self.unwritten.append((self.members[trained], self.epoch - 1, losses[trained]))
            yield self.members[trained], losses[trained]

    def write_back(self) -> None:
        assign(self.ledger.state, self.members, take(devices.fetch(self.state), self.real))
        self.ledger.epoch[self.members] = self.epochs
        while self.unwritten:
            members, epoch, losses = self.unwritten.pop()
            self.ledger.curves[members, epoch] = losses

    def _first_block(self, epoch: int) -> tuple[np.ndarray, Iterator[np.ndarray]]:
        blocks = self.feed.blocks(self.folds, epoch)
        return next(blocks), blocks

    def _place(self, block: np.ndarray) -> Any:
        return devices.put(block, self.layout.mesh) if self.layout.mesh.size > 1 else block

    def _dispatch(self, block: np.ndarray | None, rest: Iterator[np.ndarray]) -> Any:
        """Start an epoch; returns the state after it and the mean losses, both still being computed."""
        static, steps = (self.program, self.layout), self.group.steps
        if block is not None and block.shape[1] == steps:
            return train_epoch(*static, self.state, self.lanes, self.data, self._place(block), self.epoch)
        learner, done, total = self.state.learner, 0, None
        while block is not None:
            clock = Clock(self.epoch, done, steps)
            learner, sums = advance(*static, learner, self.lanes, self.data, self._place(block), clock)
            done, block = done + block.shape[1], next(rest, None)  # read while the device trains
            total = jax.block_until_ready(sums if total is None else total + sums)
        return close(*static, self.state, learner, self.lanes, total, steps)
