"""What tracing a group's step tells beforehand: its identity, whether it reads labels, and its needs."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax import Array

from relae_jax.core.algorithm import Algorithm
from relae_jax.core.calling import Values
from relae_jax.core.forward import LABELS, Batch
from relae_jax.errors import InputError
from relae_jax.host import memory, tracing
from relae_jax.host.device import policy
from relae_jax.study.plan import Group
from relae_jax.training.constants import Fitter


@dataclass(frozen=True)
class Preview:
    """The sizes are one run's."""

    algorithm: Algorithm
    """The group's, with the digest of its step."""
    reads_labels: bool
    parameters: int
    state: int
    """Bytes that are kept on the host and in a checkpoint."""
    working: int
    """Bytes on the device during a step."""
    operations: float
    """Floating-point operations of a step's products."""


def companions(group: Group) -> int:
    """The rows that come with each row of a batch."""
    model = group.algorithm.model
    if model.neighbourhoods:
        return max(1, min(group.algorithm.settings["neighbours"], *(len(f.train) - 1 for f in group.folds)))
    return int(model.paired)


def example_batch(group: Group, rows: int) -> Batch:
    """The shapes of a batch of so many rows."""
    a, shaped = group.network.architecture, jax.ShapeDtypeStruct
    batch: list[Any] = [shaped((rows, 1 + companions(group), a.features), np.float32)]
    if group.labels is not None:
        batch += [shaped((rows, *a.label_shape), a.label_type), shaped((rows,), bool)]
    return Batch(*batch)


def preview(group: Group, fitter: Fitter) -> Preview:
    algorithm = group.algorithm
    read: set[str] = set()

    def first_step(values: dict[str, Array], batch: Batch, time: Array) -> Any:
        key = jax.random.key(0)
        state = replace(algorithm.start(key, group.network, values), time=time)
        return algorithm.update(state, key, batch, Values(algorithm.settings, values, read=read))

    arguments = fitter.values(group, group.members[0]), example_batch(group, group.batch), np.float32(0)
    program, (state, _) = jax.make_jaxpr(first_step, return_shape=True)(*arguments)
    learner, weights = (_bytes(part) for part in (replace(state, values={}), state.weights))
    curves = 8 * group.epochs * (1 + len(algorithm.model.curves))
    return Preview(
        algorithm=replace(algorithm, version=f"{tracing.program_digest(program)} {policy()}"),
        reads_labels=LABELS in read,
        parameters=sum(leaf.size for leaf in jax.tree.leaves(state.params)),
        state=learner + curves + (weights if group.duration.keep_best else 0),
        working=2 * learner + tracing.peak_bytes(program),  # the state before this epoch, and before the last
        operations=tracing.operations(program),
    )


def check_fits(group: Group, need: Preview) -> None:
    """Refuse a group whose runs cannot be held, even when they train one at a time."""
    host, total = memory.host_bytes(), need.state * len(group.members)
    if need.working > (host - need.state if policy().on_cpu else memory.device_bytes()):
        room = memory.as_text(host if policy().on_cpu else memory.device_bytes())
        raise InputError(
            f"one run needs about {memory.as_text(need.working)} of memory, and there is {room}; "
            "use a smaller network or --batch-size"
        )
    if total > host / 3:  # saving needs up to two more copies
        runs = f"{len(group.members):,} runs"
        raise InputError(
            f"the state of {runs} is {memory.as_text(total)}, over a third of the memory; sweep fewer"
        )


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
