"""What tracing a group's step tells beforehand: its identity, whether it reads labels, and its needs."""

import inspect
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax import Array

from relae_jax import losses, terms
from relae_jax.core.algorithm import Algorithm
from relae_jax.core.calling import Values
from relae_jax.core.forward import LABELS, Batch
from relae_jax.errors import InputError
from relae_jax.host import memory, tracing
from relae_jax.host.device import Policy, policy
from relae_jax.networks.network import BUILT_IN_NETWORKS, Network
from relae_jax.settings import BUILT_IN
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
    return 1 if model.paired else 0


def example_batch(group: Group) -> Batch:
    """The shapes of a batch."""
    a, rows, shaped = group.network.architecture, group.batch, jax.ShapeDtypeStruct
    batch: list[Any] = [shaped((rows, 1 + companions(group), a.features), np.float32)]
    if group.labels is not None:
        batch += [shaped((rows, *a.label_shape), a.label_type), shaped((rows,), bool)]
    return Batch(*batch)


def preview(group: Group, fitter: Fitter) -> Preview:
    values = fitter.values(group, group.members[0])
    shapes = tuple((name, jax.ShapeDtypeStruct(v.shape, v.dtype)) for name, v in sorted(values.items()))
    # A user's helper or global may have changed since the last call, and only tracing shows that.
    trace = _traced if is_stock(group) else _traced.__wrapped__
    functions = filter(inspect.isroutine, (*vars(terms).values(), *vars(losses).values()))
    definitions = tuple(getattr(function, "__code__", function) for function in functions)
    need, weights = trace(group.algorithm, group.network, shapes, example_batch(group), policy(), definitions)
    curves = 8 * group.epochs * (1 + len(group.algorithm.model.curves))
    keeps_best = group.duration.keep_best or group.duration.guard
    return replace(need, state=need.state + curves + (weights if keeps_best else 0))


@lru_cache(maxsize=256)
def _traced(
    algorithm: Algorithm,
    network: Network,
    shapes: tuple[Any, ...],
    batch: Batch,
    device: Policy,
    definitions: Any,
) -> tuple[Preview, int]:
    """Also the bytes of the weights. `definitions` only key the cache, in case one is reloaded."""
    read: set[str] = set()

    def first_step(values: dict[str, Array], batch: Batch, time: Array) -> Any:
        key = jax.random.key(0)
        state = replace(algorithm.start(key, network, values), time=time)
        return algorithm.update(state, key, batch, Values(algorithm.settings, values, read=read))

    program, (state, _) = jax.make_jaxpr(first_step, return_shape=True)(dict(shapes), batch, np.float32(0))
    learner = _bytes(replace(state, values={}))
    need = Preview(
        algorithm=replace(algorithm, version=f"{tracing.program_digest(program)} {device}"),
        reads_labels=LABELS in read,
        parameters=sum(leaf.size for leaf in jax.tree.leaves(state.params)),
        state=learner,
        working=2 * learner + tracing.peak_bytes(program),  # the state before this epoch, and before the last
        operations=tracing.operations(program),
    )
    return need, _bytes(state.weights)


def is_stock(group: Group) -> bool:
    """Whether no function of the step is a user's."""
    algorithm, model = group.algorithm, group.algorithm.model
    parts = (*model.terms, *model.schedules, algorithm.likelihood, algorithm.optimizer)
    homes = (
        getattr(field, "__module__", "") for part in parts for field in vars(part).values() if callable(field)
    )
    stock_inputs = group.network.builder in BUILT_IN_NETWORKS and set(model.strengths) <= BUILT_IN.keys()
    return stock_inputs and all(str(home).startswith(("relae_jax.", "optax.")) for home in homes)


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
