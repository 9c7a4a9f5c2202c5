"""The table of reconstruction errors, from which the setting `loss` chooses."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import jax.numpy as jnp
from flax.core import FrozenDict
from jax import Array
from jax.scipy.special import gammaln, xlogy

from relae_jax import losses
from relae_jax.core.calling import Values, call
from relae_jax.networks.architecture import Architecture
from relae_jax.settings import declare

GAUSSIAN_VARIANCE = 0.1
"""The variance that the squared error stands for in an ELBO, in units of the inputs' mean variance."""


@dataclass(frozen=True)
class Likelihood:
    """Attributes:
    error: `error(x, x_hat)` for rows (n, features), by cell or as a mean. Further parameters may name
        its settings, `logits` (the output before its activation) and `own`.
    output: The activation that it needs. "counts" gives each row's total times a softmax.
    init: `init(architecture)` gives `own`, its parameters.
    settings: Its settings, with their defaults.
    unit: The statistic that holds a constant predictor's error; `fit_statistics` computes the default.
    nats: From the statistics, the error that one nat stands for.
    offset: `offset(x, statistics)` is what −ln p(x) has besides the error, by cell. None: not known.
    """

    error: Callable[..., Array]
    output: str | None = None
    init: Callable[[Architecture], Any] | None = None
    settings: Mapping[str, Any] = FrozenDict()
    unit: str = "constant_error"
    nats: Callable[[Mapping[str, Any]], Any] = lambda statistics: 1.0
    offset: Callable[[Array, Mapping[str, Any]], Any] | None = None

    def mean_error(self, x: Array, x_hat: Array, logits: Array, own: Any, values: Values) -> Array:
        return jnp.mean(call(self.error, x, x_hat, offered=values.overlaid({"logits": logits, "own": own})))


def _least_poisson_error(x: Array, statistics: Mapping[str, Any]) -> Array:
    return gammaln(x + 1) + x - xlogy(x, x)


LIKELIHOODS = {
    "squared": Likelihood(
        lambda x, x_hat: losses.squared_error(x, x_hat),
        unit="variance",
        nats=lambda statistics: 2 * GAUSSIAN_VARIANCE * statistics["variance"],
        offset=lambda x, statistics: jnp.log(2 * math.pi * GAUSSIAN_VARIANCE * statistics["variance"]) / 2,
    ),
    "cross-entropy": Likelihood(
        lambda x, x_hat, logits: losses.cross_entropy(x, logits),
        output="sigmoid",
        unit="entropy",
        offset=lambda x, statistics: 0.0,
    ),
    "poisson": Likelihood(
        lambda x, x_hat, logits: losses.poisson_error(x, logits), output="counts", offset=_least_poisson_error
    ),
    "negative-binomial": Likelihood(
        lambda x, x_hat, logits, own: losses.negative_binomial_error(x, logits, own),
        output="counts",
        init=lambda architecture: jnp.ones(architecture.features),
        offset=_least_poisson_error,
    ),
}


def register_likelihood(
    name: str,
    error: Callable[..., Array],
    *,
    output: Literal["linear", "sigmoid", "counts"] | None = None,
    init: Callable[[Architecture], Any] | None = None,
    **defaults: Any,
) -> None:
    """Make `error(x, x_hat, **settings)`, by cell or as a mean, available as `loss=name`.

    Keywords declare its settings, which can be swept. `output` fixes the output's activation, and
    `init(architecture)` gives parameters that `error` receives as `own`. A variational model reads the
    error as nats.

    >>> import optax, relae_jax
    >>> relae_jax.register_likelihood("huber", optax.huber_loss, delta=1.0)
    >>> study = relae_jax.Study(model="bae", loss="huber", sweep={"delta": [0.1, 1.0]})
    """
    declare(defaults)
    LIKELIHOODS[name] = Likelihood(error, output, init, FrozenDict(defaults))
