"""Fixtures for the tests and for the doctests."""

import gc
import os
import socket
from pathlib import Path

import jax
import pytest

from relae_jax import metrics, models, settings
from relae_jax.core import corruptions, likelihoods, optimizers
from relae_jax.evaluation import baselines
from relae_jax.networks import network

gc.set_threshold(100_000, 50, 100)  # tracing makes many small objects; this saves 7% of the time

DATA_DIR = os.environ.get("RELAE_DATA_DIR")
REGISTRIES = [
    models.MODELS,
    settings.OWN_SETTINGS,
    corruptions.CORRUPTIONS,
    likelihoods.LIKELIHOODS,
    optimizers.OPTIMIZERS,
    network.NETWORKS,
    metrics.METRICS,
    baselines.BASELINES,
]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Most tests' programs are tiny, and compile in half the time without LLVM's optimizations."""
    is_optimized = item.path.parent.name in ("kernels", "losses") or item.get_closest_marker("optimized")
    jax.config.update("jax_disable_most_optimizations", not is_optimized)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(not is_optimized)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Keep converted data and compiled programs out of the user's cache. All processes share the latter."""
    root = tmp_path_factory.getbasetemp()
    programs = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "programs"
    settings = {"jax_compilation_cache_dir": str(programs), "jax_persistent_cache_min_compile_time_secs": 0}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RELAE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        for name, value in settings.items():
            jax.config.update(name, value)
            patch.setenv(name.upper(), str(value))
        yield


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets; tests that need it skip where RELAE_DATA_DIR is unset."""
    if not DATA_DIR:
        pytest.skip("RELAE_DATA_DIR is not set")
    return Path(DATA_DIR).absolute()


@pytest.fixture(scope="session", autouse=True)
def _as_in_a_fresh_clone():
    """Real data comes only through `data_dir`. pytest-socket stops connections, but not lookups."""
    look_up = socket.getaddrinfo

    def loopback_only(host, *arguments, **keywords):
        assert host in ("127.0.0.1", "::1", "localhost", None), f"a test looked up {host}"
        return look_up(host, *arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RELAE_DATA_DIR", raising=False)
        patch.setattr(socket, "getaddrinfo", loopback_only)
        yield


@pytest.fixture(autouse=True)
def _forget_what_was_registered():
    before = [dict(table) for table in REGISTRIES]
    yield
    for table, entries in zip(REGISTRIES, before, strict=True):
        table.clear()
        table.update(entries)


@pytest.fixture(autouse=True)
def _doctests_write_to_a_scratch_folder(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
