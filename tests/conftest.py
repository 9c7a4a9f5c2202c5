import jax
import numpy as np
import pytest
from hypothesis import settings

from relae_jax import Study

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def small():
    """Makes a study of one small shape, so that tests share compiled programs."""

    def make(**changes):
        base = Study(data="digits", model="rae", hidden=(16,), latent=8, epochs=4, batch_size=128)
        return base.replace(**changes)

    return make


@pytest.fixture(scope="session")
def weights():
    """Gives all of one run's parameters as a vector."""
    return lambda results, run=0: np.concatenate(
        [leaf.ravel() for leaf in jax.tree.leaves(results.stack(run).params)]
    )
