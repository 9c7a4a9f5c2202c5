"""Fixtures for the tests and for the doctests."""

import jax
import pytest

from relae_jax import metrics, models, settings
from relae_jax.core import corruptions, likelihoods, optimizers
from relae_jax.evaluation import baselines
from relae_jax.networks import network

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


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Keep converted data and compiled programs out of the user's cache, in subprocesses too."""
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setenv("RELAE_CACHE_DIR", str(folder))
        jax.config.update("jax_compilation_cache_dir", str(folder / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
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
