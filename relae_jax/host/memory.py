"""The memory that this process may use, on the host and on a device."""

import math
from collections.abc import Iterator
from pathlib import Path

import jax
import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def host_bytes() -> int:
    """The machine's memory, or the lower limit of a container, a Slurm job or `ulimit -v`."""
    limits = [psutil.virtual_memory().total, *_cgroup_limits()]
    process = psutil.Process()
    if hasattr(process, "rlimit") and (most := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        limits.append(max(most - process.memory_info().vms, 0))
    return min(limits)


def device_bytes() -> int:
    """The memory that one device may use. CPU devices share the host's with the state and the data."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return limit or host_bytes() // (4 * jax.local_device_count())


def as_text(size: float) -> str:
    power = min(max(int(math.log(size + 1, 1024)), 1), 4)
    return f"{size / 1024**power:,.1f} {'KMGT'[power - 1]}iB"


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's control group and of each one above it, in either version of the interface."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):
            own, name = Path(path.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
            for file in (CGROUPS / controllers / group / name for group in (own, *own.parents)):
                if file.exists() and (text := file.read_text().strip()).isdigit():
                    yield int(text)
