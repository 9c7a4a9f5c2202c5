"""The one place that says what kind of device this is, and what follows from that.

Tests take an accelerator's branches on a CPU with `with use_policy(Policy("gpu")):`.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jax
import joblib


@dataclass(frozen=True)
class Policy:
    platform: str
    """cpu, gpu or tpu."""
    cores: int = 1
    """The host cores that this process may use."""
    has_bfloat16: bool = True
    """Whether the device multiplies bfloat16 matrices faster than float32 ones."""
    is_hopper: bool = False
    """An H100 or H200, which can run the fused kernel."""
    flips_weights: bool = False
    """Whether an epoch holds each matrix transposed. Which layout is faster depends on device and network."""

    @property
    def on_cpu(self) -> bool:
        return self.platform == "cpu"


_chosen: list[Policy] = []


def policy() -> Policy:
    return _chosen[-1] if _chosen else _detected()


@contextmanager
def use_policy(chosen: Policy) -> Iterator[None]:
    _chosen.append(chosen)
    try:
        yield
    finally:
        _chosen.pop()


@cache
def _detected() -> Policy:
    device = jax.local_devices()[0]
    cores = joblib.cpu_count()  # it heeds the affinity mask and a container's quota
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdigit():  # as joblib sets it in its workers
        cores = max(1, min(cores, int(threads)))
    if device.platform == "cpu":
        features = Path("/proc/cpuinfo")
        flags = features.read_text().split() if features.exists() else []
        return Policy("cpu", cores, has_bfloat16="avx512_bf16" in flags)
    capability = getattr(device, "compute_capability", "")
    before_ampere = capability.startswith(("5.", "6.", "7."))
    return Policy(device.platform, cores, has_bfloat16=not before_ampere, is_hopper=capability == "9.0")
