"""Fixtures for the tests and for the doctests."""

import gc
import os

import jax
import pytest

from relae_jax import metrics, models, settings
from relae_jax.core import corruptions, likelihoods, optimizers
from relae_jax.evaluation import baselines
from relae_jax.networks import network

gc.set_threshold(100_000, 50, 100)  # tracing makes many small objects; this saves 7% of the time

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
