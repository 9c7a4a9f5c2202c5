"""Run the `relae` command in a process of its own, and measure it."""

import subprocess
import sys
import time
from dataclasses import dataclass

import psutil

RELAE = [sys.executable, "-c", "import sys; from relae_jax.cli import main; sys.exit(main())"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    gibibytes: float
    """The peak of resident memory, less what is mapped from files (on Linux)."""


def start(*arguments: object) -> psutil.Popen:
    return psutil.Popen([*RELAE, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def relae(*arguments: object) -> Cost:
    begun, process, peak = time.perf_counter(), start(*arguments), 0
    while process.poll() is None:
        memory = process.memory_info()
        peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(f"this failed: relae {' '.join(map(str, arguments))}")
    return Cost(time.perf_counter() - begun, peak / 2**30)
