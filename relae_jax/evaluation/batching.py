"""How scoring is spread over a machine: whole runs to each core of a CPU, and `vmap` on an accelerator."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from relae_jax.host.blas import threads_for
from relae_jax.host.device import policy

T = TypeVar("T")

CPU_VALUES = 1 << 22  # for the runs that one core scores together
DEVICE_SHARE = 0.25  # of an accelerator's memory
DEVICE_BYTES = 16 << 30  # where it does not say how much it has


def chunk_values() -> int:
    """How many float32 values the runs that are scored together may hold."""
    if policy().on_cpu:
        return CPU_VALUES
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", DEVICE_BYTES)
    return int(DEVICE_SHARE * memory / 4)


def local(array: Any) -> Any:
    """Where the scoring works on it: in NumPy on a CPU, which compiles nothing; else on the device."""
    return np.asarray(array) if policy().on_cpu else jnp.asarray(array)


def over_runs(function: Callable[..., Any], *arrays: Any) -> Any:
    """`function` of each run's part of the arrays (R, ...), stacked, and left where `local` puts it.

    On a CPU one run at a time stays in the cache, and a solver stops as soon as its own run is done.
    """
    if not policy().on_cpu:
        return jax.vmap(function)(*map(local, arrays))
    results = [function(*run) for run in zip(*map(local, arrays), strict=True)]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *results)


def in_parallel(jobs: Sequence[Callable[[], T]]) -> Iterator[T]:
    """The jobs' results, in order. On a CPU each core takes whole jobs; an accelerator takes them in turn."""
    workers = min(len(jobs), policy().cores if policy().on_cpu else 1)
    if workers <= 1:
        yield from (job() for job in jobs)
        return

    def work(job: Callable[[], T]) -> T:
        with jax.enable_x64(False):  # a thread does not inherit it
            return job()

    with threads_for(1), ThreadPoolExecutor(workers) as pool:
        yield from pool.map(work, jobs)


def once(method: Callable[..., T]) -> Callable[..., T]:
    """Keep a method's result for each object and arguments. Other threads that ask meanwhile wait for it."""

    @wraps(method)
    def remembered(self: Any, *arguments: Hashable) -> T:
        slots = vars(self).setdefault("_remembered", {})
        lock, result = slots.setdefault((method.__name__, *arguments), (threading.Lock(), []))
        with lock:
            if not result:
                result.append(method(self, *arguments))
        return result[0]

    return remembered
