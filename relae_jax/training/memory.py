"""What a run needs and what the devices have."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import psutil

from relae_jax.errors import InputError
from relae_jax.networks.network import Network
from relae_jax.study.plan import Group

MOMENTS = {"sgd": 0, "momentum": 1, "adam": 2}
CPU_CACHE = 40 << 20
"""On a CPU, runs whose working sets fit in about this many bytes train together; more are slower."""


@dataclass(frozen=True)
class Footprint:
    """One run's needs."""

    parameters: int
    state: int
    """Bytes that are kept on the host and in a checkpoint."""
    working: int
    """Bytes on the device during a step."""
    operations: float
    """Floating-point operations an epoch, roughly."""


def footprint(group: Group) -> Footprint:
    objective = group.objective
    rows = group.batch * (2 if objective.model.paired else 1)
    parameters, activations = _sizes(objective.network)
    learner = parameters * (1 + MOMENTS[objective.spec.optimizer])
    curves = group.epochs * (1 + len(objective.model.terms))
    best = parameters if group.duration.keep_best else 0
    names = {term.name for term in objective.model.terms}
    pairwise = 4 * rows * rows * len(names & {"gram", "wasserstein", "bhattacharyya", "contrast"})
    if "contraction" in names:  # a Jacobian: one backward pass for each code unit
        a = objective.network.architecture
        activations += a.latent * (2 * sum(a.hidden) if objective.network.is_dense else activations)
    if objective.model.neighbourhoods:
        companions = min(objective.spec.neighbours, len(group.source.dataset))
        activations += 2 * companions * objective.network.architecture.features
    if "mahalanobis" in names:
        pairwise += objective.network.architecture.features**2
    # The state before and after the epoch, the gradient, and the activations of both passes.
    working = 2 * learner + parameters + rows * activations + pairwise
    return Footprint(
        parameters, 4 * (learner + curves + best), 4 * working, 6.0 * parameters * rows * group.steps
    )


@lru_cache(maxsize=256)
def _sizes(network: Network) -> tuple[int, int]:
    """Counts of parameters, and of one row's intermediate values, by tracing alone."""
    row = jax.ShapeDtypeStruct((1, network.architecture.features), jnp.float32)
    params = jax.eval_shape(lambda x: network.init(jax.random.key(0), x[0]), row)
    traced = jax.make_jaxpr(lambda params, x: network.decode(params, network.encode(params, x)))(params, row)
    values: list[Any] = [value.aval for equation in traced.eqns for value in equation.outvars]
    return sum(leaf.size for leaf in jax.tree.leaves(params)), sum(math.prod(value.shape) for value in values)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def host_bytes() -> int:
    """The machine's memory, or the lower limit of a container."""
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    return min(psutil.virtual_memory().total, int(text) if text.isdigit() else 1 << 62)


def device_bytes() -> int:
    """The memory that one device may use. CPU devices share the host's with the state and the data."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return limit or host_bytes() // (4 * jax.local_device_count())


def check_fits(group: Group) -> None:
    """Refuse a group whose runs cannot be held, even when they train one at a time."""
    need, host = footprint(group), host_bytes()
    if need.working > (host if on_cpu() else device_bytes()):
        raise InputError(
            f"one run needs about {as_text(need.working)}; use a smaller network or --batch-size"
        )
    if need.state * len(group.members) > host / 3:  # saving needs up to two more copies
        total = as_text(need.state * len(group.members))
        raise InputError(
            f"the state of {len(group.members):,} runs is {total}, over a third of the memory; sweep fewer"
        )


def as_text(size: float) -> str:
    power = min(max(int(math.log(size + 1, 1024)), 1), 4)
    return f"{size / 1024**power:,.1f} {'KMGT'[power - 1]}iB"
