"""The progress bar, and the callback through which loggers follow training."""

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
from relae_jax.training.state import Ledger


@dataclass(frozen=True)
class EpochReport:
    """One run's epoch."""

    run: int
    name: str
    """The run's number, swept settings and fold, such as `3 alpha=0.5 fold=1`."""
    epoch: int
    losses: dict[str, float]
    """`loss`, the weighted sum, and each term unweighted."""


Callback = Callable[[EpochReport], None]


class TensorBoard:
    """A callback that writes every run's curves under `folder`, as `TERM/RUN`, in one event file."""

    def __init__(self, folder: str | Path) -> None:
        self.folder, self.library = folder, import_extra("tensorboardX", "tensorboard")
        self.writer: Any = None

    def __call__(self, report: EpochReport) -> None:
        self.writer = self.writer or self.library.SummaryWriter(str(self.folder), flush_secs=5)
        for term, value in report.losses.items():
            self.writer.add_scalar(
                f"{term}/{report.name.replace('=', '-').replace(' ', '_')}", value, report.epoch
            )

    def close(self) -> None:
        if self.writer:
            self.writer.close()


def _length(group: Group) -> int:
    """A member's epochs, pretraining included."""
    depth = len(group.objective.network.architecture.hidden) + 1
    return group.epochs + depth * group.objective.spec.pretrain_epochs


class Progress:
    """Counts steps of single runs, so that the time left holds across groups, chunks and stopped runs."""

    def __init__(self, plan: Plan, callbacks: Sequence[Callback], visible: bool) -> None:
        self.plan, self.callbacks, self.visible = plan, callbacks, visible
        self.resumed = self.skipped = False
        self.left = 0  # steps of the present group
        self.bar = tqdm(
            total=sum(len(group.members) * _length(group) * group.steps for group in plan.groups),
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
        self.bar.total -= len(group.members) * _length(group) * group.steps

    def begin(self, group: Group, ledger: Ledger) -> None:
        if self.skipped:
            self.resume(0)
        self.left = int(np.sum(group.epochs - ledger.epoch[ledger.running])) * group.steps
        self.bar.total -= len(group.members) * _length(group) * group.steps - self.left

    def epoch(self, group: Group, members: np.ndarray, epoch: int, losses: np.ndarray) -> None:
        self.left -= len(members) * group.steps
        if self.visible:
            finite = losses[np.isfinite(losses[:, 0]), 0]
            stage = f"epoch {epoch}/{group.epochs}" if epoch > 0 else "pretraining"
            loss = f"{finite.mean():.4g}" if len(finite) else "diverged"
            self.bar.set_description_str(
                f"{counted(len(members), 'run')}, {stage}, loss {loss}", refresh=False
            )
            self.bar.update(len(members) * group.steps)
        if self.callbacks and epoch > 0:
            names = ["loss", *(term.name for term in group.objective.model.terms)]
            for member, row in zip(members, losses.tolist(), strict=True):
                for run in group.members[member].runs:
                    report = EpochReport(run, self._name(run), epoch, dict(zip(names, row, strict=True)))
                    for callback in self.callbacks:
                        callback(report)

    def end(self, group: Group) -> None:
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
        return " ".join(
            [str(run), *(f"{axis}={settings[axis]}" for axis in [*self.plan.study.sweep, "fold"])]
        )
