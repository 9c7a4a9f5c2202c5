"""What a term sees: one run's pass over one batch."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from relae_jax.core.calling import Values, key_for
from relae_jax.core.corruptions import corrupt
from relae_jax.core.likelihoods import Likelihood
from relae_jax.core.model import Model, Term
from relae_jax.errors import InputError
from relae_jax.networks.network import BoundNetwork, Network, Weights

PARTNERS, CORRUPTION, CODE, DROPOUT = range(4)
"""The streams of a step's key."""
LABELS = "the labels"
"""Joins `values.read` when a term reads them."""


class Batch(NamedTuple):
    rows: Array
    """(n, 1 + companions, features): each row, and then its neighbours if the model needs them."""
    y: Array | None = None
    labelled: Array | None = None


@dataclass(frozen=True)
class ForwardPass:
    """All arrays have rows first. What no term reads is never computed.

    Attributes:
        inputs: What the encoder sees: `x`, then any partners, corrupted if the model denoises.
        posterior: The code's mean for each of `inputs`, and its log variance if the model is variational.
        encoded: (n, latent) the code of `x`, drawn from the posterior, before any term has changed it.
        code: (n, latent) what the decoder sees.
        logits: (n, features) the reconstruction before its activation.
        x_hat: (n, features) the reconstruction.
        params: The trained parameters: the network's `layers` and `output_bias`, and those of the `terms`.
        values: The run's settings, the training rows' statistics, and what the terms have fitted.
        time: Epochs so far.
        training: False on validation rows and in `encode`.
    """

    network: Network
    likelihood: Likelihood
    params: Weights
    batch: Batch
    values: Values
    time: Array | float
    training: bool
    step_key: Array
    bound: BoundNetwork
    inputs: Array
    posterior: tuple[Array, Array | None]
    encoded: Array
    code: Array
    logits: Any = None
    x_hat: Any = None
    term: str = ""
    """The term that is looking."""

    def seen_by(self, term: Term) -> "ForwardPass":
        return replace(self, term=term.name)

    @property
    def rows(self) -> Array:
        return self.batch.rows

    @property
    def x(self) -> Array:
        """The clean batch (n, features)."""
        return self.batch.rows[:, 0]

    @property
    def y(self) -> Array:
        """Class numbers (n,), or targets (n,) or (n, targets). They are 0 where a row is not `labelled`."""
        self.values.read.add(LABELS)
        if self.batch.y is None:
            raise InputError(f"term {self.term!r} reads labels, and there are none")
        return self.batch.y

    @property
    def labelled(self) -> Array:
        """(n,) which rows have a label."""
        everywhere = jnp.ones(len(self.y), bool)
        return everywhere if self.batch.labelled is None else self.batch.labelled

    @property
    def key(self) -> Array:
        """This term's random key for this step."""
        return key_for(self.step_key, self.term)

    @property
    def own(self) -> Any:
        """This term's parameters."""
        return self._part(self.params, "init")

    @property
    def state(self) -> Any:
        """This term's state, as it was before this step."""
        return self._part(self.params.get("buffers", {}), "state")

    def encode(self, x: Array) -> Array:
        """The network's code (m, latent) for any rows (m, features): the mean, and changed by no term."""
        return self._rebound().posterior(x)[0]

    def decode(self, code: Array) -> Array:
        """The reconstruction (m, features) of any codes (m, latent)."""
        like = self.x if len(code) == len(self.x) else None
        return self.network.activate_output(self._rebound().logits(code, like))

    def per_row(self, loss: Array | float, constant: str = "variance") -> Array:
        """Put a row's summed error in the run's units: over the best constant predictor's, or summed."""
        n, features = self.x.shape
        literal = self.values["units"] == "literal"
        return jnp.asarray(loss * float(n) if literal else loss / (features * self.values[constant]))

    def _part(self, tree: Weights, field: str) -> Any:
        if self.term not in tree.get("terms", {}):
            raise InputError(f"term {self.term!r} was given no `{field}`")
        return tree["terms"][self.term]

    def _rebound(self) -> BoundNetwork:
        """The network in this pass's mode. What its running statistics learn is thrown away."""
        return self.network.bind(self.params, self.key if self.training else None, self.bound.dropout)


def encoder_pass(
    model: Model,
    network: Network,
    likelihood: Likelihood,
    params: Weights,
    batch: Batch,
    values: Values,
    key: Array,
    time: Array | float,
    training: bool,
) -> ForwardPass:
    """The pass as far as the code. Settings that follow a schedule take their values at `time`."""
    for schedule in model.schedules:
        factor = schedule.factor(time, **{name: values[name] for name in schedule.settings})
        values = values.overlaid({schedule.setting: values[schedule.setting] * factor})
    keys, x = jax.random.split(key, 4), batch.rows[:, 0]
    inputs = x
    if model.paired is True:
        draws = jax.random.uniform(keys[PARTNERS], (len(x), 1))
        gets_neighbour = draws < values.get("neighbour_share", 1.0)
        inputs = jnp.concatenate([x, jnp.where(gets_neighbour, batch.rows[:, 1], x)])
    inputs = corrupt(keys[CORRUPTION], inputs, network.architecture.shape, model.strengths, values)
    bound = network.bind(params, keys[DROPOUT], values["dropout"]) if training else network.bind(params)
    code, log_variance = posterior = bound.posterior(inputs)
    if model.variational and log_variance is not None:
        code += jnp.exp(log_variance / 2) * jax.random.normal(keys[CODE], code.shape)
    code = code[: len(x)]
    forward = ForwardPass(
        network, likelihood, params, batch, values, time, training, key, bound, inputs, posterior, code, code
    )
    for term in model.terms:
        if term.code:
            changed = term.code(forward.seen_by(term), forward.code)
            if jnp.shape(changed) != code.shape:
                raise InputError(f"term {term.name!r} turned a code {code.shape} into {jnp.shape(changed)}")
            forward = replace(forward, code=changed)
    return forward


def decoder_pass(forward: ForwardPass) -> ForwardPass:
    """The whole pass, from one that has reached the code."""
    logits = forward.bound.logits(forward.code, forward.x)
    return replace(forward, logits=logits, x_hat=forward.network.activate_output(logits))
