"""Moving arrays to and from the devices, and keeping the processes of a cluster in step."""

import time
from functools import lru_cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from relae_jax.training.vectorize import AXIS

MOST_MAPS = 30_000


def release_programs() -> None:
    """Drop the compiled programs before they use up Linux's 65,530 memory maps, which would be a crash.

    Each CPU program holds hundreds.
    """
    if _memory_maps(int(time.monotonic())) > MOST_MAPS:
        jax.clear_caches()
        _memory_maps.cache_clear()


@lru_cache(maxsize=1)
def _memory_maps(second: int) -> int:
    """Counted once a second at most, as that takes milliseconds."""
    maps = Path("/proc/self/maps")
    return maps.read_bytes().count(b"\n") if maps.exists() else 0


def usable_devices(runs: int) -> int:
    """Every device, but no more than there are runs; in a cluster every process must take part."""
    return jax.device_count() if jax.process_count() > 1 else min(jax.device_count(), runs)


def make_mesh(devices: int) -> Mesh:
    return Mesh(np.array(jax.devices()[:devices]), (AXIS,))


def put(tree: Any, mesh: Mesh, replicate: bool = False) -> Any:
    """Host arrays, the same in every process, split by lanes over the mesh or copied to all of it."""
    sharding = NamedSharding(mesh, PartitionSpec() if replicate else PartitionSpec(AXIS))
    if jax.process_count() == 1:
        return jax.device_put(tree, sharding)
    return jax.tree.map(
        lambda leaf: jax.make_array_from_callback(leaf.shape, sharding, leaf.__getitem__), tree
    )


def fetch(tree: Any) -> Any:
    """Device arrays, whole, on the host of every process."""
    if jax.process_count() == 1:
        return jax.tree.map(np.asarray, tree)
    return multihost_utils.process_allgather(tree, tiled=True)


def is_writer() -> bool:
    return jax.process_index() == 0


def agree(numbers: Any) -> np.ndarray:
    """The largest of each number over all processes, so that all take the same decision. Also a barrier."""
    if jax.process_count() == 1:
        return np.asarray(numbers)
    return multihost_utils.process_allgather(np.asarray(numbers)).max(axis=0)
