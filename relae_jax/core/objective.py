"""A model is a list of weighted loss terms; the objective is their sum over one forward pass."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from relae_jax.core.corruptions import corrupt
from relae_jax.kernels.last_layer import Form, Target, last_layer_loss, output_loss
from relae_jax.networks.network import Network, Params
from relae_jax.settings import Spec

Values = Mapping[str, Array]
"""One run's numbers by name: its `Hyper` settings, and what was fitted on its training rows."""


@dataclass(frozen=True)
class Term:
    """One loss of a model.

    Attributes:
        name: Its curve's name.
        loss: The unweighted scalar, from a `ForwardPass`.
        weight: The setting that multiplies it.
        complement: A setting s; the term is multiplied by 1 − s.
        settings: The other settings that `loss` and `fit` read.
        fit: Called before training with a sample of preprocessed training rows (n, features) and
            those settings. The arrays that it returns join `ForwardPass.values`.
    """

    name: str
    loss: "Callable[[ForwardPass], Array]"
    weight: str | None = None
    complement: str | None = None
    settings: tuple[str, ...] = ()
    fit: Callable[[np.ndarray, Mapping[str, Any]], Mapping[str, Any]] | None = None

    def multiplier(self, values: Values) -> Array | float:
        weight = values[self.weight] if self.weight else 1.0
        return weight * (1 - values[self.complement]) if self.complement else weight


@dataclass(frozen=True)
class Model:
    """Terms, the first of which is the reconstruction, and what the forward pass must do for them.

    Attributes:
        corruptions: Those applied to the encoder's input, each by its strength setting.
        variational: The code is drawn from a Gaussian.
        paired: Each row comes with a partner, one of its neighbours, which is encoded but not decoded.
        neighbourhoods: Each row comes with all of its neighbours.
    """

    terms: tuple[Term, ...]
    corruptions: tuple[str, ...] = ()
    variational: bool = False
    paired: bool = False
    neighbourhoods: bool = False

    def add(self, term: Term, **changes: Any) -> "Model":
        """This model with one more term, which replaces any of the same name."""
        terms = {old.name: old for old in self.terms} | {term.name: term}
        return replace(self, terms=tuple(terms.values()), **changes)

    @cached_property
    def settings(self) -> frozenset[str]:
        """The settings that this model reads. Runs that differ only in others are trained once."""
        names = {name for t in self.terms for name in (t.weight, t.complement, *t.settings) if name}
        return frozenset(names.union(self.corruptions))


@dataclass(frozen=True)
class Objective:
    """Everything static in a run's loss. `spec.implementation` is already resolved."""

    model: Model
    network: Network
    spec: Spec

    @property
    def form(self) -> Form:
        a = self.network.architecture
        relation = self.spec.relation if any(term.loss is gram_error for term in self.model.terms) else None
        return Form(a.output, self.spec.loss, relation, a.precision)

    def __call__(self, params: Params, rows: Array, values: Values, key: Array) -> tuple[Array, Array]:
        """The weighted loss, and each term unweighted (terms,), for `rows` (n, 1 + companions, features)."""
        forward = ForwardPass(self, params, rows, values, key)
        # The terms of the last layer go last: they reuse the logits if another term has formed them.
        together = [term for term in self.model.terms if term.loss in (reconstruction_error, gram_error)]
        others = [term for term in self.model.terms if term not in together]
        losses = {term: term.loss(forward) for term in others + together}
        total = sum(term.multiplier(values) * losses[term] for term in others)
        if together:
            total += forward.last_layer[0]
        return jnp.asarray(total), jnp.stack([losses[term] for term in self.model.terms])


class ForwardPass:
    """One run's view of one batch. Each part is computed when a term first asks for it."""

    def __init__(self, objective: Objective, params: Params, rows: Array, values: Values, key: Array) -> None:
        self.objective, self.network, self.spec = objective, objective.network, objective.spec
        self.params, self.rows, self.values = params, rows, values
        self._pair_key, self._corruption_key, self._code_key = jax.random.split(key, 3)

    @cached_property
    def x(self) -> Array:
        """The clean batch (n, features)."""
        return self.rows[:, 0]

    @cached_property
    def inputs(self) -> Array:
        """What the encoder sees: `x`, then any partners, corrupted if the model denoises."""
        model, rows = self.objective.model, self.x
        if model.paired:
            apart = jax.random.uniform(self._pair_key, (len(rows), 1)) < self.values["neighbour_share"]
            rows = jnp.concatenate([rows, jnp.where(apart, self.rows[:, 1], rows)])
        strengths = {name: self.values[name] for name in model.corruptions}
        shape = self.network.architecture.shape
        return corrupt(self._corruption_key, rows, shape, strengths, self.values["std"])

    @cached_property
    def posterior(self) -> tuple[Array, Array | None]:
        """The code's mean for each of `inputs`, and its log variance if the model is variational."""
        return self.network.posterior(self.params, self.inputs)

    @cached_property
    def code(self) -> Array:
        """What the decoder sees (n, latent)."""
        mean, log_variance = self.posterior
        if log_variance is not None:
            mean += jnp.exp(log_variance / 2) * jax.random.normal(self._code_key, mean.shape)
        return mean[: len(self.x)]

    @cached_property
    def logits(self) -> Array:
        return self.network.logits(self.params, self.code)

    @cached_property
    def x_hat(self) -> Array:
        """The reconstruction (n, features)."""
        return self.network.activate_output(self.logits)

    def per_row(self, loss: Array | float, constant: str = "variance") -> Array:
        """Put a row's summed error in the run's units: over the best constant predictor's, or summed."""
        n, features = self.x.shape
        literal = self.spec.units == "literal"
        return jnp.asarray(loss * float(n) if literal else loss / (features * self.values[constant]))

    @cached_property
    def last_layer(self) -> tuple[Array, dict[Callable[..., Array], Array]]:
        """The weighted sum of the reconstruction and Gram terms, and each one unweighted."""
        n, form = float(len(self.x)), self.objective.form
        constant = "variance" if self.spec.loss == "squared" else "entropy"
        error_scale, gram_scale = self.per_row(1 / n, constant), 1.0
        if form.relation and self.spec.units != "literal":
            gram_scale = 1 / (n * n * self.values["gram_variance"])  # type: ignore[assignment]

        def weight(loss: Callable[..., Array]) -> Array | float:
            return sum(
                term.multiplier(self.values) for term in self.objective.model.terms if term.loss is loss
            )

        weights = weight(reconstruction_error) * error_scale, weight(gram_error) * gram_scale
        target = Target(self.x, *weights, self.values.get("cut", 0.0), self.values["mean"])
        formed = "logits" in vars(self) and self.spec.implementation != "fused"
        if formed or not self.network.is_dense:
            total, (error, gram) = output_loss(self.logits, target, form)
        else:
            h, kernel = self.network.bind(self.params).last_layer(self.code)
            layer = h, kernel, self.params["output_bias"]
            total, (error, gram) = last_layer_loss(*layer, target, form, self.spec.implementation)
        return total, {reconstruction_error: error * error_scale, gram_error: gram * gram_scale}


def reconstruction_error(forward: ForwardPass) -> Array:
    """The reconstruction term's value. Its gradient comes from `ForwardPass.last_layer`."""
    return forward.last_layer[1][reconstruction_error]


def gram_error(forward: ForwardPass) -> Array:
    """The Gram term's value. Its gradient comes from `ForwardPass.last_layer`."""
    return forward.last_layer[1][gram_error]
