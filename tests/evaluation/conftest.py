from types import SimpleNamespace

import jax
import numpy as np
import pytest
from sklearn.datasets import load_digits

from relae_jax.data.dataset import Dataset
from relae_jax.data.folds import make_folds


@jax.tree_util.register_pytree_node_class
class LinearStack:
    """Tied linear autoencoders with axes (R, features, latent), whose scores are easy to work out."""

    network = SimpleNamespace(is_dense=True, architecture=SimpleNamespace(hidden=()))

    variational, variance = False, 1.0

    def __init__(self, axes):
        self.axes = axes

    def tree_flatten(self):
        return (self.axes,), None

    @classmethod
    def tree_unflatten(cls, _, leaves):
        return cls(*leaves)

    def __len__(self):
        return len(self.axes)

    def __getitem__(self, runs):
        return LinearStack(self.axes[runs])

    @property
    def latent(self):
        return self.axes.shape[2]

    def encode(self, x):
        return x @ self.axes

    def decode(self, codes, like=None):
        return codes @ self.axes.mT

    def elbo(self, x, key):
        return 1 - (self.encode(x) ** 2).sum(axis=2)


@pytest.fixture(scope="session")
def linear_stack():
    def make(runs, features=64, latent=8):
        axes = np.linalg.qr(np.random.default_rng(0).normal(size=(runs, features, latent)))[0]
        return LinearStack(axes.astype(np.float32))

    return make


@pytest.fixture(scope="session")
def fold_of():
    def make(x, y=None, task="classification", test=None, validation=0.0, scaling="minmax"):
        task = None if y is None else task
        dataset = Dataset(x, y, task, test=test and Dataset(*test, task))
        return make_folds(dataset, folds=None, validation=validation, seed=0, scaling=scaling)[0]

    return make


@pytest.fixture(scope="session")
def digits():
    """600 rows, jittered so that no two distances tie."""
    x, y = load_digits(return_X_y=True)
    return x[:600] + np.random.default_rng(0).uniform(0, 0.1, (600, 64)), y[:600]


@pytest.fixture(scope="session")
def digits_fold(fold_of, digits):
    return fold_of(*digits, validation=0.25)
