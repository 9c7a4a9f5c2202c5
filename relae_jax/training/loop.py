"""Train one group to its end: chunks, reviews, checkpoints and resuming."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace

import jax
import numpy as np

from relae_jax.data.folds import Fold
from relae_jax.data.tables.table import counted
from relae_jax.errors import InputError
from relae_jax.host import memory
from relae_jax.host.device import policy
from relae_jax.storage.store import Store
from relae_jax.study.plan import Group, Plan
from relae_jax.training import devices
from relae_jax.training.batches import Batches, Graphs, choose_placement
from relae_jax.training.chunk import Chunk
from relae_jax.training.chunk_shapes import ChunkShape, fill, shape_for_devices, shape_for_threads
from relae_jax.training.constants import Constants, Fitter
from relae_jax.training.preview import Preview
from relae_jax.training.progress import Progress
from relae_jax.training.signals import Interrupted, StopRequest
from relae_jax.training.state import GroupState
from relae_jax.training.validation import Referee, Scorer, milestones

CHECKPOINT_SHARE = 0.02
"""The next checkpoint is due once the last one's cost is this share of the time since."""
COMPILE_OPERATIONS = {"cpu": 3e11, "gpu": 1e14, "tpu": 1e14}
"""About what a device gets done in the time that compiling a new shape takes."""
SHARD_BYTES = 48 << 20
"""On a CPU, runs whose working sets fit in about this many bytes train together; more are slower."""


@dataclass
class Job:
    """What the groups of one call to `train` share."""

    plan: Plan
    store: Store
    fitter: Fitter
    progress: Progress
    stop: StopRequest
    scorer: Scorer
    chunk: int | None = None
    checkpoint_seconds: float | None = None
    graphs: Graphs = field(default_factory=dict)


def runs_at_once(group: Group, need: Preview, chunk: int | None) -> int:
    """How many runs the devices hold together, by the estimate of their need."""
    room = 0.8 * memory.device_bytes() - (0 if policy().on_cpu else choose_placement(group)[1])
    fitting = jax.device_count() * max(1, int(room / need.working))
    return min(fitting, chunk or fitting)


def train_group(number: int, need: Preview, job: Job) -> None:
    """Bring group `number` to its last epoch, from its newest checkpoint if it has one."""
    group, outcome = job.plan.groups[number], job.store.read_outcome(number, ["finished"])
    if outcome and outcome["finished"] == group.epochs:
        job.progress.skip(group)
    else:
        GroupTrainer(number, replace(group, algorithm=need.algorithm), need, job).train()
        devices.release_programs()


class GroupTrainer:
    def __init__(self, number: int, group: Group, need: Preview, job: Job) -> None:
        self.number, self.group, self.need, self.job = number, group, need, job
        self.constants = Constants(group, job.fitter)
        self.batches = Batches(group, job.graphs, need.reads_labels, self.constants.shared)
        self.host = GroupState.start(group, self.constants)
        self.resume()
        # `agree` gives the largest over processes, so this is the least.
        self.most_runs = int(-devices.agree(-runs_at_once(group, need, job.chunk)))
        self.shape, self.planned_for = self.choose_shape(), self.host.running.sum()
        self.save_cost = 0.05 + need.state * len(group.members) / 1e9  # a guess, until one is timed
        self.saved_at = time.monotonic()

    def resume(self) -> None:
        store, progress, host = self.job.store, self.job.progress, self.host
        if saved := store.restore_checkpoint(self.number, progress.warn):
            host.restore(saved)
            unfinished = host.epoch[host.running & (host.epoch < self.group.epochs)]
            progress.resume(max(0, unfinished.max()) if len(unfinished) else self.group.epochs)
        elif store.read_outcome(self.number, ["finished"]):
            progress.warn(f"group {self.number} has no checkpoint to go on from: training it from the start")
        most, least = devices.agree(np.array([1, -1]) * host.epoch.sum())
        if most != -least:
            raise InputError(
                "the processes read different checkpoints; --out must be a folder that all share"
            )

    def train(self) -> None:
        group, host = self.group, self.host
        referee = Referee(group, host, self.constants, self.job.scorer, self.earlier_costs())
        self.job.progress.begin(group, host)
        for stop in milestones(group):
            while (pending := host.running & (host.epoch < stop)).any():
                self.train_chunk(np.flatnonzero(pending & (host.epoch == host.epoch[pending].max())), stop)
            referee.review(stop)
        self.save(finished=group.epochs)
        self.job.progress.end()
        if count := np.sum(np.isfinite(host.best_cost) & (host.best_epoch == 0)):
            self.job.progress.say(f"training did not beat its start in {counted(count, 'run')}: keeping that")

    def earlier_costs(self) -> dict[Fold, np.ndarray]:
        """By fold, the halving costs of the groups that this one was added to."""
        costs: dict[Fold, list[np.ndarray]] = {}
        for number in self.job.plan.rivals[self.number] if self.group.duration.halve_at else ():
            outcome = self.job.store.read_outcome(number) or {}
            members = self.job.plan.groups[number].members
            for member, row in zip(members, outcome.get("halving_costs", ()), strict=False):
                costs.setdefault(member.fold, []).append(row)
        return {fold: np.array(rows) for fold, rows in costs.items()}

    def train_chunk(self, pending: np.ndarray, stop: int) -> None:
        """Train as many of `pending` as a chunk holds, until `stop` or until a smaller chunk would pay."""
        running = self.host.running.sum()
        if self.reshaping_pays(running, self.planned_for, self.host.epoch[pending[0]]):
            self.shape, self.planned_for = self.choose_shape(), running
        places = fill(self.shape, pending, self.group.fold_of[pending])
        try:
            chunk = Chunk(self.host, self.constants, self.batches, self.shape, *places)
            with closing(chunk.train_until(stop)) as epochs:
                for members, losses in epochs:
                    self.job.progress.epoch(self.group, members, chunk.epoch, losses)
                    self.save_if_due(chunk.write_back)
                    if self.reshaping_pays(chunk.running.sum(), len(chunk.members), chunk.epoch):
                        break
            chunk.write_back()
        except (jax.errors.JaxRuntimeError, ValueError) as error:  # the latter once a program is compiled
            if "RESOURCE_EXHAUSTED" not in str(error) or jax.process_count() > 1:
                raise
            self.halve_chunk()

    def choose_shape(self) -> ChunkShape:
        device, running = policy(), self.host.running
        folds = self.group.fold_of[running] if running.any() else self.group.fold_of
        # Streamed rows would be read again for each shard.
        cached = device.on_cpu and self.batches.placement != "streamed"
        widest = SHARD_BYTES // self.need.working if cached else len(folds)
        if device.on_cpu and jax.device_count() == 1:
            return shape_for_threads(folds, device.cores, self.most_runs, widest)
        count = devices.usable_devices(min(len(folds), self.most_runs))
        return shape_for_devices(folds, count, self.most_runs, widest)

    def reshaping_pays(self, running: int, places: int, epoch: int) -> bool:
        """Whether the work that stopped runs would still waste outweighs a compilation."""
        steps = (self.group.epochs - epoch) * self.group.steps
        waste = (places - running) * steps * self.need.operations / self.shape.devices
        return running <= 0.75 * places and waste > COMPILE_OPERATIONS[policy().platform]

    def halve_chunk(self) -> None:
        if self.shape.size <= self.shape.devices:
            raise InputError(
                "one run does not fit in the device's memory; use a smaller network or --batch-size"
            )
        self.most_runs = self.shape.size // 2
        self.shape = self.choose_shape()
        self.job.progress.warn(f"out of memory: going on with {self.shape.size} runs at a time")

    def save_if_due(self, write_back: Callable[[], None]) -> None:
        job = self.job
        interval = job.checkpoint_seconds
        if interval is None:
            interval = self.save_cost / CHECKPOINT_SHARE
        is_due = job.store.keeps_checkpoints and time.monotonic() - self.saved_at >= interval
        due, signal = devices.agree([int(is_due), job.stop.signal])
        if due or signal:
            start = time.monotonic()
            write_back()
            self.save(finished=0 if signal else None)
            self.saved_at = time.monotonic()
            self.save_cost = self.saved_at - start
        if signal:
            raise Interrupted(int(signal), saved=job.store.keeps_checkpoints)

    def save(self, finished: int | None) -> None:
        """A checkpoint; then, unless `finished` is None, an outcome with that many epochs completed."""
        if not devices.is_writer():
            return
        store = self.job.store
        store.save_checkpoint(self.number, self.host.arrays())
        if finished is not None:
            earlier = store.read_outcome(self.number, ["epoch"])
            if finished or not earlier or np.all(self.host.epoch >= earlier["epoch"]):  # never step back
                outcome = self.host.outcome(self.group, self.constants)
                store.write_outcome(self.number, outcome | {"finished": np.array(finished)})
