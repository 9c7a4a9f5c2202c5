"""Some of a group's members on the devices, trained an epoch at a time.

A chunk is cut into shards of one shape. Accelerators get a single shard. A CPU gets many small ones, and
a thread for each core trains them whole: a step's products are too small to share well between cores.
"""

import threading
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import jax
import numpy as np

from relae_jax.core import trees
from relae_jax.core.forward import Batch
from relae_jax.training import devices
from relae_jax.training.batches import Batches
from relae_jax.training.chunk_shapes import ChunkShape
from relae_jax.training.constants import Constants
from relae_jax.training.epoch import RUNNING, RunState, pretraining
from relae_jax.training.state import GroupState
from relae_jax.training.validation import pretrained_layer
from relae_jax.training.vectorize import Clock, Lanes, close, train_block, train_epoch

Outcome = tuple[RunState, Any]
"""A shard's state after an epoch, and that epoch's losses."""


class Chunk:
    """`places` (lanes, width) holds members that are at the same epoch; `real` marks those that count.

    The group's state is untouched until `write_back`, so a chunk that fails can be thrown away.
    """

    def __init__(
        self,
        host: GroupState,
        constants: Constants,
        batches: Batches,
        shape: ChunkShape,
        places: np.ndarray,
        real: np.ndarray,
    ) -> None:
        self.host, self.batches, self.group, self.real = host, batches, batches.group, real
        self.members, self.threads = places[real], shape.threads
        self.epoch = self.first_epoch = int(host.epoch[self.members[0]])
        self.compiling = threading.Lock()  # or every thread would compile the same program
        self.epochs, self.running = host.epoch[self.members], host.running[self.members]
        self.validated = np.array([len(self.group.members[m].fold.validation) > 0 for m in self.members])
        self.unwritten: list[tuple[np.ndarray, int, np.ndarray]] = []  # points of the curves
        self.mesh, self.algorithm = devices.make_mesh(shape.devices), self.group.algorithm
        self.data = batches.on_devices(self.mesh)
        if (layer := pretrained_layer(self.group, self.epoch)) is not None:
            self.algorithm = pretraining(self.algorithm, layer)
            self.data = self.data._replace(validation=None)
        self.shards = np.split(places, len(places) // shape.shard_lanes)
        self.lanes = [devices.put(self._lanes(shard, constants), self.mesh) for shard in self.shards]
        self.states = [devices.put(trees.take(host.state, shard), self.mesh) for shard in self.shards]

    def train_until(self, stop: int) -> Generator[tuple[np.ndarray, np.ndarray], None, None]:
        """After each epoch, yield the members that trained in it and their losses (members, 2, 1 + terms).

        The next epoch is under way by then, so the devices never wait for a callback.
        """
        pool = ThreadPoolExecutor(self.threads) if len(self.shards) > 1 else None
        try:
            coming = self._start_epoch(pool, self.epoch, [_finished((state, None)) for state in self.states])
            while self.epoch < stop and self.running.any():
                present, following = coming, self.epoch + 1
                if following < stop:
                    coming = self._start_epoch(pool, following, present)
                outcomes = [future.result() for future in present]
                self.states = [state for state, _ in outcomes]
                self.epoch = following
                status = self._fetched([state.status for state in self.states])
                losses = self._fetched([losses for _, losses in outcomes])
                losses[~self.validated, 1] = np.nan
                trained, self.running = self.running, status == RUNNING
                self.epochs[trained] = self.epoch
                if self.epoch > 0:
                    self.unwritten.append((self.members[trained], self.epoch - 1, losses[trained]))
                yield self.members[trained], losses[trained]
        finally:
            if pool:
                pool.shutdown(wait=False, cancel_futures=True)

    def write_back(self) -> None:
        real_by_shard = np.split(self.real, len(self.shards))
        for shard, real, state in zip(self.shards, real_by_shard, self.states, strict=True):
            trees.assign(self.host.state, shard[real], trees.take(devices.fetch(state), real))
        self.host.epoch[self.members] = self.epochs
        while self.unwritten:
            members, epoch, losses = self.unwritten.pop()
            self.host.curves[members, epoch] = losses[:, 0]
            if self.host.val_curves is not None:
                self.host.val_curves[members, epoch] = losses[:, 1]

    def _lanes(self, shard: np.ndarray, constants: Constants) -> Lanes:
        positions = self.group.fold_of[shard[:, 0]]
        folds = [self.group.folds[position] for position in positions]
        varying = [trees.stacked([constants.varying[member] for member in lane]) for lane in shard]
        return Lanes(
            seed=np.array([fold.seed for fold in folds], np.uint32),
            fold=np.array([fold.index for fold in folds], np.uint32),
            position=positions.astype(np.int32),
            preprocessor=self.batches.preprocessors(positions),
            shared=trees.stacked([constants.shared[position] for position in positions]),
            varying=trees.stacked(varying),
        )

    def _fetched(self, parts: Any) -> np.ndarray:
        return np.concatenate(devices.fetch(parts))[self.real]

    def _start_epoch(self, pool: ThreadPoolExecutor | None, epoch: int, before: list[Future]) -> list[Future]:
        positions = [self.group.fold_of[shard[:, 0]] for shard in self.shards]
        orders = self.batches.orders(np.concatenate(positions), epoch)

        @jax.enable_x64(False)  # a thread has its own JAX settings
        def train(shard: int) -> Outcome:
            blocks = self.batches.blocks(orders, positions[shard])
            outcome = self._dispatch(before[shard].result()[0], self.lanes[shard], blocks, epoch)
            return jax.block_until_ready(outcome) if pool else outcome

        return [
            pool.submit(train, shard) if pool else _finished(train(shard))
            for shard in range(len(self.shards))
        ]

    def _dispatch(self, state: RunState, lanes: Lanes, blocks: Iterator[Batch], epoch: int) -> Outcome:
        """Start an epoch; returns the state after it and the mean losses, both still being computed."""
        static, steps = (self.algorithm, self.mesh), self.group.steps
        block: Batch | None = next(blocks)
        if block is not None and block.rows.shape[1] == steps:
            with self.compiling if epoch == self.first_epoch else nullcontext():
                return train_epoch(*static, state, lanes, self.data, self._placed(block), epoch)
        learner, done, total = state.learner, 0, None
        while block is not None:
            clock = Clock(epoch, done, steps)
            learner, sums = train_block(*static, learner, lanes, self.data, self._placed(block), clock)
            done, block = done + block.rows.shape[1], next(blocks, None)  # read while the device trains
            total = jax.block_until_ready(sums if total is None else total + sums)
        return close(*static, state, learner, lanes, self.data, total, Clock(epoch, 0, steps))

    def _placed(self, block: Batch) -> Batch:
        return devices.put(block, self.mesh) if self.mesh.size > 1 else block


def _finished(outcome: Outcome) -> Future:
    future: Future = Future()
    future.set_result(outcome)
    return future
