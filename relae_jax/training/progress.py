"""The progress bar, and the callback through which loggers follow training."""

import re
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from relae_jax.data.tables.table import counted
from relae_jax.errors import import_extra
from relae_jax.study.plan import Group, Plan
from relae_jax.training.state import GroupState


@dataclass(frozen=True)
class EpochReport:
    """One run's epoch."""

    run: int
    name: str
    """The run's number, swept settings and fold, such as `3 alpha=0.5 fold=1`."""
    epoch: int
    losses: dict[str, float]
    """`loss`, the weighted sum, and each term unweighted."""
    validation: dict[str, float]
    """The same on validation rows, after the epoch; empty where there are none."""


Callback = Callable[[EpochReport], None]


class TensorBoard:
    """A callback that writes every run's curves under `folder`, in one event file.

    Their names are `TERM/RUN` and `TERM/RUN/validation`.

    >>> import relae_jax
    >>> board = relae_jax.TensorBoard("curves")
    >>> results = relae_jax.train(relae_jax.Study(model="bae", epochs=1), callbacks=[board], progress=False)
    >>> board.close()
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder, self.library = folder, import_extra("tensorboardX", "tensorboard")
        self.writer: Any = None

    def __call__(self, report: EpochReport) -> None:
        self.writer = self.writer or self.library.SummaryWriter(str(self.folder), flush_secs=5)
        run, proto = re.sub(r"[^-\w.]", "_", report.name.replace("=", "-")), self.library.proto.summary_pb2
        summary = proto.Summary()  # one event for all of a run's curves: writing an event is what takes time
        for suffix, losses in (("", report.losses), ("/validation", report.validation)):
            for term, value in losses.items():
                summary.value.add(tag=f"{term}/{run}{suffix}", simple_value=value)
        self.writer.file_writer.add_summary(summary, report.epoch)

    def close(self) -> None:
        if self.writer:
            self.writer.close()


def _all_steps(group: Group) -> int:
    """The steps of all its members, pretraining included."""
    return len(group.members) * (group.epochs + group.depth * group.pretrain_epochs) * group.steps


class Progress:
    """Counts steps of single runs, so that the time left holds across groups, chunks and stopped runs."""

    def __init__(self, plan: Plan, callbacks: Sequence[Callback], visible: bool) -> None:
        self.plan, self.callbacks, self.visible = plan, callbacks, visible
        self.resumed = self.skipped = False
        self.left = 0  # steps of the present group
        self.bar = tqdm(
            total=sum(map(_all_steps, plan.groups)),
            bar_format="{percentage:3.0f}%|{bar:20}| {desc} [{elapsed}, {remaining} left]",
            mininterval=0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 10,
            disable=not visible,
        )

    def say(self, line: str) -> None:
        if self.visible:
            self.bar.write(line)
            sys.stdout.flush()

    def warn(self, line: str) -> None:
        if self.visible:
            self.say(line)
        else:
            warnings.warn(line, stacklevel=2)

    def resume(self, epoch: int) -> None:
        if not self.resumed:
            self.say(f"resuming from epoch {epoch}")
        self.resumed = True

    def skip(self, group: Group) -> None:
        self.skipped = True
        self.bar.total -= _all_steps(group)

    def begin(self, group: Group, host: GroupState) -> None:
        if self.skipped and self.plan.stored.run_count == len(self.plan.runs):  # else the study is growing
            self.resume(0)
        self.left = int(np.sum(group.epochs - host.epoch[host.running])) * group.steps
        self.bar.total -= _all_steps(group) - self.left

    def epoch(self, group: Group, members: np.ndarray, epoch: int, losses: np.ndarray) -> None:
        self.left -= len(members) * group.steps
        if self.visible:
            finite = losses[np.isfinite(losses[:, 0, 0]), 0, 0]
            stage = f"epoch {epoch}/{group.epochs}" if epoch > 0 else "pretraining"
            loss = f"{finite.mean():.4g}" if len(finite) else "diverged"
            self.bar.set_description_str(
                f"{counted(len(members), 'run')}, {stage}, loss {loss}", refresh=False
            )
            self.bar.update(len(members) * group.steps)
        if self.callbacks and epoch > 0:
            names = ["loss", *group.algorithm.model.curves]
            for member, rows in zip(members, losses.tolist(), strict=True):
                training, validation = (dict(zip(names, row, strict=True)) for row in rows)
                validation = validation if len(group.members[member].fold.validation) else {}
                for run in group.members[member].runs:
                    report = EpochReport(run, self._name(run), epoch, training, validation)
                    for callback in self.callbacks:
                        callback(report)

    def end(self) -> None:
        self.bar.total -= max(self.left, 0)  # what stopped runs did not need
        self.resumed = self.resumed or self.skipped

    def close(self) -> None:
        nothing_to_do = self.skipped and not self.resumed
        self.bar.leave = not nothing_to_do
        self.bar.close()
        if nothing_to_do:
            self.say(f"resuming from epoch {max(g.epochs for g in self.plan.groups)}: every run is finished")

    def _name(self, run: int) -> str:
        settings = self.plan.runs[run]
        labels = (f"{axis}={settings.get(axis)}" for axis in (*self.plan.study.axes, "fold"))
        return " ".join([str(run), *labels])
