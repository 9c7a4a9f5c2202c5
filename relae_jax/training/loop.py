"""Train one group to its end: chunks, repacking, reviews, checkpoints and resuming."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import numpy as np

from relae_jax.errors import InputError
from relae_jax.storage.store import Store
from relae_jax.study.plan import Group
from relae_jax.training import devices, memory
from relae_jax.training.batches import Feed, Graphs, choose_placement
from relae_jax.training.chunk import Pack
from relae_jax.training.chunk_shapes import Shape, choose_shape, fill
from relae_jax.training.constants import Constants
from relae_jax.training.progress import Progress
from relae_jax.training.signals import Interrupted, StopRequest
from relae_jax.training.state import Ledger
from relae_jax.training.validation import Scorer, milestones, review
from relae_jax.training.vectorize import Layout

CHECKPOINT_SHARE = 0.02
"""The next checkpoint is due once the last one's cost is this share of the time since."""
COMPILE_OPERATIONS = {"cpu": 3e11, "accelerator": 1e14}
"""About what a device gets done in the time that compiling a new pack shape takes."""


@dataclass
class Session:
    """What the groups of one call to `train` share."""

    store: Store
    progress: Progress
    stop: StopRequest
    scorer: Scorer
    chunk: int | None = None
    checkpoint_seconds: float | None = None
    graphs: Graphs = field(default_factory=dict)


def runs_at_once(group: Group, chunk: int | None) -> int:
    """How many runs the devices hold together, by the estimate of their need."""
    room = 0.8 * memory.device_bytes() - (0 if memory.on_cpu() else choose_placement(group)[1])
    fitting = jax.device_count() * max(1, int(room / memory.footprint(group).working))
    return min(fitting, chunk or fitting)


def train_group(number: int, group: Group, session: Session) -> None:
    """Bring group `number` to its last epoch, from its newest checkpoint if it has one."""
    outcome = session.store.read_outcome(number, ["finished"])
    if outcome and outcome["finished"] == group.epochs:
        session.progress.skip(group)
    else:
        GroupTrainer(number, group, session).train()
        devices.release_programs()


class GroupTrainer:
    def __init__(self, number: int, group: Group, session: Session) -> None:
        self.number, self.group, self.session = number, group, session
        self.need, self.constants = memory.footprint(group), Constants(group)
        self.feed, self.ledger = Feed(group, session.graphs), Ledger.start(group, self.constants)
        self.resume()
        self.most_runs = int(-devices.agree(-runs_at_once(group, session.chunk)))
        self.shape, self.planned_for = self.choose_shape(), self.ledger.running.sum()
        self.save_cost = 0.05 + self.need.state * len(group.members) / 1e9  # a guess, until one is timed
        self.saved_at = time.monotonic()

    def resume(self) -> None:
        store, progress, ledger = self.session.store, self.session.progress, self.ledger
        if saved := store.restore_checkpoint(self.number, progress.warn):
            ledger.restore(saved)
            unfinished = ledger.epoch[ledger.running & (ledger.epoch < self.group.epochs)]
            progress.resume(max(0, unfinished.max()) if len(unfinished) else self.group.epochs)
        elif store.read_outcome(self.number, ["finished"]):
            progress.warn(f"group {self.number} has no checkpoint to go on from: training it from the start")
        most, least = devices.agree(np.array([1, -1]) * ledger.epoch.sum())
        if most != -least:
            raise InputError(
                "the processes read different checkpoints; --out must be a folder that all share"
            )

    def train(self) -> None:
        group, ledger = self.group, self.ledger
        self.session.progress.begin(group, ledger)
        for stop in milestones(group):
            while (pending := ledger.running & (ledger.epoch < stop)).any():
                self.train_pack(np.flatnonzero(pending & (ledger.epoch == ledger.epoch[pending].max())), stop)
            review(group, ledger, stop, self.session.scorer)
        self.save(finished=group.epochs)
        self.session.progress.end(group)

    def train_pack(self, pending: np.ndarray, stop: int) -> None:
        """Train as many of `pending` as a pack holds, until `stop` or until a smaller pack would pay."""
        running = self.ledger.running.sum()
        if self.repacking_pays(running, self.planned_for, self.ledger.epoch[pending[0]]):
            self.shape, self.planned_for = self.choose_shape(), running
        shape = self.shape
        in_turn = memory.on_cpu() and shape.size // shape.devices * self.need.working > memory.CPU_CACHE
        layout = Layout(devices.make_mesh(shape.devices), in_turn and shape.lanes > shape.devices)
        places = fill(shape, pending, self.group.fold_of[pending])
        try:
            pack = Pack(self.ledger, self.constants, self.feed, layout, *places)
            for members, losses in pack.train_until(stop):
                self.session.progress.epoch(self.group, members, pack.epoch, losses)
                self.save_if_due(pack.write_back)
                if self.repacking_pays(pack.running.sum(), len(pack.members), pack.epoch):
                    break
            pack.write_back()
        except (jax.errors.JaxRuntimeError, ValueError) as error:  # the latter once a program is compiled
            if "RESOURCE_EXHAUSTED" not in str(error) or jax.process_count() > 1:
                raise
            self.halve_chunk()

    def choose_shape(self) -> Shape:
        folds = self.group.fold_of[self.ledger.running] if self.ledger.running.any() else self.group.fold_of
        widest = memory.CPU_CACHE // self.need.working if memory.on_cpu() else len(folds)
        return choose_shape(
            folds, devices.usable_devices(min(len(folds), self.most_runs)), self.most_runs, widest
        )

    def repacking_pays(self, running: int, places: int, epoch: int) -> bool:
        """Whether the work that stopped runs would still waste outweighs a compilation."""
        waste = (places - running) * (self.group.epochs - epoch) * self.need.operations / self.shape.devices
        return (
            running <= 0.75 * places
            and waste > COMPILE_OPERATIONS["cpu" if memory.on_cpu() else "accelerator"]
        )

    def halve_chunk(self) -> None:
        if self.shape.size <= self.shape.devices:
            raise InputError(
                "one run does not fit in the device's memory; use a smaller network or --batch-size"
            )
        self.most_runs = self.shape.size // 2
        self.shape = self.choose_shape()
        self.session.progress.warn(f"out of memory: going on with {self.shape.size} runs at a time")

    def save_if_due(self, write_back: Callable[[], None]) -> None:
        session = self.session
        interval = self.save_cost / CHECKPOINT_SHARE
        if session.checkpoint_seconds is not None:
            interval = session.checkpoint_seconds
        is_due = session.store.keeps_checkpoints and time.monotonic() - self.saved_at >= interval
        due, signal = devices.agree([int(is_due), session.stop.signal])
        if due or signal:
            start = time.monotonic()
            write_back()
            self.save(finished=0 if signal else None)
            self.saved_at = time.monotonic()
            self.save_cost = self.saved_at - start
        if signal:
            raise Interrupted(int(signal), saved=session.store.keeps_checkpoints)

    def save(self, finished: int | None) -> None:
        """A checkpoint; then, unless `finished` is None, an outcome with that many epochs completed."""
        if not devices.is_writer():
            return
        store = self.session.store
        store.save_checkpoint(self.number, self.ledger.arrays())
        if finished is not None:
            earlier = store.read_outcome(self.number, ["epoch"])
            if finished or not earlier or np.all(self.ledger.epoch >= earlier["epoch"]):  # never step back
                store.write_outcome(self.number, self.ledger.outcome() | {"finished": np.array(finished)})
