"""What is computed from the training rows before training: their statistics, and the terms' fits.

The trainer passes NumPy arrays. Under a caller's `jit` the same code runs on traced ones.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from relae_jax.core.calling import Values
from relae_jax.core.likelihoods import Likelihood
from relae_jax.core.model import Model
from relae_jax.errors import InputError
from relae_jax.networks.network import Network
from relae_jax.networks.principal import principal_components
from relae_jax.settings import STATISTICS

SAMPLE_ROWS, SAMPLE_VALUES = 4096, 1 << 24
STREAMED_ROWS = 20_000


@dataclass(frozen=True)
class Fit:
    """`function(sample, settings)` gives named arrays, and reads only these `settings`."""

    owner: str
    function: Callable[[Any, Mapping[str, Any]], Mapping[str, Any]]
    settings: tuple[str, ...] = ()
    streams: bool = False
    """It takes up to `STREAMED_ROWS` rows of any width, as a function that gives them in blocks."""
    needs: tuple["Fit", ...] = ()
    """Other fits whose values its owner reads."""

    def __call__(self, sample: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
        rows = (lambda: [sample]) if self.streams and not callable(sample) else sample
        fitted = self.function(rows, {name: settings[name] for name in self.settings})
        if not isinstance(fitted, Mapping):
            raise InputError(f"the fit of {self.owner} must return a dictionary of arrays")
        return {name: _narrowed(value) for name, value in fitted.items()}


PRINCIPAL_COMPONENTS = Fit("the principal components", principal_components, ("latent",), streams=True)


def sample_size(rows: int, features: int) -> int:
    return min(rows, SAMPLE_ROWS, max(16, SAMPLE_VALUES // features))


def row_statistics(sample: Any, settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The mean row, the spread of all values, and the mean row's squared error and cross-entropy."""
    xp = sample.__array_namespace__()
    wide = np.float64 if xp is np else np.float32
    mean = sample.mean(axis=0, dtype=wide)
    variance = xp.mean(xp.square(sample - mean.astype(np.float32)), dtype=wide)
    shares = xp.clip(xp.stack([mean, 1 - mean]), 0, 1)
    entropy = -2 * xp.mean(shares * xp.log(xp.maximum(shares, 1e-30)))
    return {
        "mean": mean,
        "std": xp.sqrt(variance + mean.var()),
        "variance": xp.where(variance > 1e-30, variance, 1.0),
        "entropy": xp.where(entropy > 0, entropy, 1.0),
    }


def fits_of(model: Model, likelihood: Likelihood, network: Network) -> list[Fit]:
    """Everything that a run computes from a sample of its training rows."""

    def constant_error(sample: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
        logits = network.constant_logits(sample)
        own = likelihood.init(network.architecture) if likelihood.init else None
        error = likelihood.mean_error(sample, network.activate_output(logits), logits, own, Values(settings))
        return {"constant_error": jnp.where(jnp.abs(error) > 1e-30, jnp.abs(error), 1.0)}

    fits = [Fit("the statistics", row_statistics)]
    if likelihood.unit == "constant_error":
        fits.append(Fit("the likelihood", constant_error, tuple(likelihood.settings)))
    if network.starts_as_pca:
        fits.append(PRINCIPAL_COMPONENTS)
    for term in model.terms:
        if isinstance(term.fit, Fit):
            fits += [*term.fit.needs, term.fit]
        elif term.fit:
            fits.append(Fit(f"term {term.name!r}", term.fit, term.settings))
    return list({(fit.function, fit.settings): fit for fit in fits}.values())


def check_names(fitted: Sequence[tuple[Fit, Mapping[str, Any]]], settings: Mapping[str, Any]) -> None:
    """Refuse a fitted value that would hide a setting, a statistic or another fitted value."""
    owners = dict.fromkeys(settings, "a setting") | dict.fromkeys(STATISTICS, "the statistics")
    owners["constant_error"] = "the likelihood"
    for fit, values in fitted:
        for name in values:
            if owners.setdefault(name, fit.owner) != fit.owner:
                raise InputError(
                    f"{fit.owner} fits {name!r}, a name that belongs to {owners[name]}; rename it"
                )


def _narrowed(array: Any) -> Any:
    """In 32 bits. Arrays of whole numbers stay whole, so that they can index."""
    array = array if isinstance(array, jax.core.Tracer) else np.asarray(array)
    return array.astype(np.int32 if array.dtype.kind in "iu" and array.ndim else np.float32)
