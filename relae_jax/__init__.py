"""Autoencoders that keep relationships, trained as vectorized sweeps.

Names are imported on first use, so that `train.py --help` does not wait for JAX.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# JAX would take three quarters of a GPU at once, and starve a second process such as a grid search's.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

if TYPE_CHECKING:
    from relae_jax import losses, models, terms
    from relae_jax.api import dry_run, evaluate, load, refit, train
    from relae_jax.core.corruptions import register_corruption
    from relae_jax.core.likelihoods import register_likelihood
    from relae_jax.core.model import Model, Term
    from relae_jax.core.optimizers import register_optimizer
    from relae_jax.data.dataset import Dataset
    from relae_jax.data.loading import load_data
    from relae_jax.errors import InputError
    from relae_jax.estimator import RelationalAutoencoder
    from relae_jax.evaluation.baselines import register_baseline
    from relae_jax.metrics import register_metric
    from relae_jax.models import register_model
    from relae_jax.networks.network import register_network
    from relae_jax.results.encoding import encode_file
    from relae_jax.results.results import Results
    from relae_jax.storage.trained import TrainedModel
    from relae_jax.study.assembly import autoencoder
    from relae_jax.study.study import Study
    from relae_jax.training.progress import TensorBoard

_HOMES = {
    "Dataset": "data.dataset",
    "InputError": "errors",
    "Model": "core.model",
    "RelationalAutoencoder": "estimator",
    "Results": "results.results",
    "Study": "study.study",
    "TensorBoard": "training.progress",
    "Term": "core.model",
    "TrainedModel": "storage.trained",
    "autoencoder": "study.assembly",
    "dry_run": "api",
    "encode_file": "results.encoding",
    "evaluate": "api",
    "load": "api",
    "load_data": "data.loading",
    "refit": "api",
    "register_corruption": "core.corruptions",
    "register_likelihood": "core.likelihoods",
    "register_baseline": "evaluation.baselines",
    "register_metric": "metrics",
    "register_model": "models",
    "register_network": "networks.network",
    "register_optimizer": "core.optimizers",
    "train": "api",
}
_MODULES = ("losses", "models", "reporting", "terms")
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
