"""One run as pure functions: `init`, `step`, `encode` and `decode`. The trainer runs this same step."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from relae_jax.core.calling import Values, call, key_for
from relae_jax.core.forward import Batch, ForwardPass, decoder_pass, encoder_pass
from relae_jax.core.inputs import as_batch, as_flat_rows, check_numbers, label_format
from relae_jax.core.likelihoods import Likelihood
from relae_jax.core.model import Model, Term
from relae_jax.core.objective import objective, scalar_loss
from relae_jax.core.optimizers import Optimizer, descend
from relae_jax.core.stack import CodeChanges
from relae_jax.core.statistics import check_names, fits_of, sample_size
from relae_jax.errors import InputError
from relae_jax.networks.architecture import architecture_for
from relae_jax.networks.network import Network, Weights


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class State:
    """A pytree. The names of its fields are the keys of stored checkpoints."""

    params: Weights
    """What gradients train: the network's `layers` and `output_bias`, and any of `terms` and `likelihood`."""
    optimizer: optax.OptState
    term_optimizers: dict[str, optax.OptState]
    """For the terms whose parameters train apart."""
    buffers: Weights
    """What no gradient trains: the `layers`' running statistics and constants, and the `terms`' states."""
    values: dict[str, Array]
    """The training rows' statistics, the terms' fits, and the numbers that `init` was given."""
    steps: Any
    time: Any
    """Epochs so far."""
    network: Network = field(metadata={"static": True})
    rows: int = field(default=0, metadata={"static": True})
    """The rows of an epoch."""

    @property
    def weights(self) -> Weights:
        """All that encoding and decoding need."""
        return self.params | {"buffers": self.buffers} if self.buffers else self.params


class Info(NamedTuple):
    loss: Array
    """The weighted sum, before the update."""
    terms: dict[str, Array]
    """Each term, unweighted."""
    gradient_norm: Array
    """Before any clipping."""


@dataclass(frozen=True)
class Algorithm:
    """Everything static in a run. `relae_jax.autoencoder` makes one."""

    model: Model
    likelihood: Likelihood
    optimizer: Optimizer
    settings: Mapping[str, Any]
    """The static settings, and the numbers that hold unless `init` or `step` is given others."""
    version: str = ""
    """A digest of the traced step, so that an edited helper or global means a new compiled program."""

    def init(self, key: Array, x: Any, y: Any = None, **numbers: Any) -> State:
        """The state before training on rows `x` (n, ...), which are taken as they are: scale them first.

        Labels `y` only size the terms' parameters. `numbers` are settings, such as `quantile=0.9`.
        """
        rows, shape = as_flat_rows(x), np.shape(x)[1:]
        settings = Values(check_numbers(numbers, self.settings), self.settings)
        a = architecture_for(settings, shape, self.model.variational, self.likelihood.output)
        network = Network.named(replace(a, **label_format(y)))
        traced = any(isinstance(part, jax.core.Tracer) for part in (rows, *numbers.values()))
        rows = jnp.asarray(rows) if traced else np.asarray(rows)
        sample = rows[np.random.default_rng(0).permutation(len(rows))[: sample_size(*rows.shape)]]
        with nullcontext() if traced else jax.ensure_compile_time_eval():  # a fit may be written in NumPy
            fitted = [(fit, fit(sample, settings)) for fit in fits_of(self.model, self.likelihood, network)]
        check_names(fitted, settings)
        values = {name: value for _, part in fitted for name, value in part.items()}
        values |= {name: jnp.asarray(number, jnp.float32) for name, number in numbers.items()}
        return replace(self.start(key, network, jax.tree.map(jnp.asarray, values)), rows=len(rows))

    def start(self, key: Array, network: Network, values: dict[str, Array]) -> State:
        """`init`, once the network is known and the `values` are fitted."""
        a, offered = network.architecture, Values(values, self.settings)
        params = network.init(key, offered)
        buffers = params.pop("buffers", {})
        offered = offered.overlaid({"params": dict(params)})
        if self.likelihood.init:
            params["likelihood"] = self.likelihood.init(a)
        for term in self.model.terms:
            keys = jax.random.split(key_for(key, term.name))
            for tree, make, own_key in ((params, term.init, keys[0]), (buffers, term.state, keys[1])):
                if make:
                    own = call(make, own_key, a, offered=offered)
                    tree.setdefault("terms", {})[term.name] = jax.tree.map(_storable, own)
        return self.restart(State(params, (), {}, buffers, values, jnp.int32(0), jnp.float32(0), network))

    def restart(self, state: State) -> State:
        """The same weights with new optimizers."""
        values, apart = Values(state.values, self.settings), [t for t in self.model.terms if t.trains_apart]
        own = {t.name: self.optimizer_of(t, values, 0.0).init(state.params["terms"][t.name]) for t in apart}
        joint = self.optimizer.at(values, 0.0).init(_without(state.params, own))
        joint, own = jax.tree.map(_storable, (joint, own))
        return replace(state, optimizer=joint, term_optimizers=own)

    def step(
        self, state: State, key: Array, batch: Any, y: Any = None, labelled: Any = None, **numbers: Any
    ) -> tuple[State, Info]:
        """One update on the rows `batch` (n, ...). `numbers` are settings for this step, such as `alpha=0.3`.

        `y` and `labelled` are for terms that read labels. Neighbours are found within the batch.
        """
        values = Values(check_numbers(numbers, self.settings), state.values, self.settings)
        rows = as_batch(batch, y, labelled, self.model, state.network.architecture, self.settings)
        after, info = self.update(state, key, rows, values)
        if idle := numbers.keys() - values.read:
            raise InputError(f"{idle.pop()} has no effect in this step; what a term fits is set in `init`")
        steps = state.steps + 1
        return replace(after, steps=steps, time=steps * jnp.float32(len(rows.rows) / state.rows)), info

    def update(self, state: State, key: Array, batch: Batch, values: Values) -> tuple[State, Info]:
        """The step itself: loss, gradient and update."""
        apart, clip = state.term_optimizers, values["clip_norm"]

        def run(params: Weights) -> ForwardPass:
            return self.forward(replace(state, params=params), key, batch, values)

        def total(joint: Weights) -> tuple[Array, tuple[dict[str, Array], Weights]]:
            forward = run(_merged(state.params, joint))
            loss, terms = objective(self.model, forward)
            return loss, (terms, self._next_buffers(state, forward))

        joint = _without(state.params, apart)
        (loss, (terms, buffers)), gradient = jax.value_and_grad(total, has_aux=True)(joint)
        optimizer = self.optimizer.at(values, state.time)
        line_search = {"value": loss, "value_fn": lambda params: total(params)[0]}
        joint, moments = descend(optimizer, state.optimizer, joint, gradient, clip, **line_search)
        params, term_moments = _merged(state.params, joint), dict(apart)

        for term in (term for term in self.model.terms if term.name in apart):  # such as an adversary

            def own_loss(own: Any, term: Term = term) -> Array:
                forward = run(_merged(state.params, {"terms": {term.name: own}}))
                loss = term.own_loss
                return scalar_loss(loss, term, forward) if loss else objective(self.model, forward)[0]

            own, optimizer = state.params["terms"][term.name], self.optimizer_of(term, values, state.time)
            value, own_gradient = jax.value_and_grad(own_loss)(own)
            own, term_moments[term.name] = descend(optimizer, apart[term.name], own, own_gradient, clip)
            params = _merged(params, {"terms": {term.name: own}})
            if term.own_loss:
                terms[term.own_curve] = value

        after = replace(
            state, params=params, optimizer=moments, term_optimizers=term_moments, buffers=buffers
        )
        return after, Info(loss, terms, optax.tree.norm(gradient))

    def forward(
        self, state: State, key: Array, batch: Batch, values: Values, training: bool = True
    ) -> ForwardPass:
        parts = self.model, state.network, self.likelihood, state.weights
        return decoder_pass(encoder_pass(*parts, batch, values, key, state.time, training))

    def measure(
        self, state: State, key: Array, batch: Batch, values: Values
    ) -> tuple[Array, dict[str, Array]]:
        """A step's loss and terms, with no update and no dropout."""
        forward = self.forward(state, key, batch, values, training=False)
        loss, terms = objective(self.model, forward)
        own = {t.own_curve: scalar_loss(t.own_loss, t, forward) for t in self.model.terms if t.own_loss}
        return loss, terms | own

    def encode(self, state: State, x: Any) -> Array:
        """Rows (n, ...) to codes (n, latent), in float32 and with no noise. A VAE gives its mean."""
        network, rows = state.network.exact, as_flat_rows(x, state.network.architecture)
        if changes := CodeChanges.of(self.model, self.settings):
            return changes.encode(network, state.weights, state.values, state.time, jnp.asarray(rows))
        return network.encode(state.weights, rows)

    def decode(self, state: State, code: Array, like: Any = None) -> Array:
        """Codes (n, latent) to flat rows (n, features). Counts get the totals of the rows `like`."""
        like = None if like is None else as_flat_rows(like, state.network.architecture)
        return state.network.exact.decode(state.weights, code, like)

    def optimizer_of(self, term: Term, values: Values, time: Array | float) -> optax.GradientTransformation:
        if term.optimizer is None:
            return self.optimizer.at(values, time)
        return call(term.optimizer, offered=values) if callable(term.optimizer) else term.optimizer

    def _next_buffers(self, state: State, forward: ForwardPass) -> Weights:
        updated = {t.name: t.update(forward.seen_by(t)) for t in self.model.terms if t.update}
        for name, new in updated.items():
            old = state.buffers["terms"][name]
            if jax.tree.map(jnp.shape, new) != jax.tree.map(jnp.shape, old):
                raise InputError(f"the update of term {name!r} must give a state shaped like the one before")
            updated[name] = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), new, old)
        return _merged(state.buffers, forward.bound.running_statistics() | {"terms": updated})


def _without(params: Weights, terms: Mapping[str, Any]) -> Weights:
    if not terms:
        return params
    return params | {"terms": {name: own for name, own in params["terms"].items() if name not in terms}}


def _merged(tree: Weights, changes: Weights) -> Weights:
    """`tree` with the parts that `changes` has, where each term counts as a part."""
    changes = changes | {"terms": tree.get("terms", {}) | changes.get("terms", {})}
    return {name: changes.get(name, part) for name, part in tree.items()}


def _storable(leaf: Any) -> Array:
    """An array whose type a step will not change. A random key becomes its bits, which a file can hold."""
    leaf = jnp.asarray(leaf)
    is_key = jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return jax.random.key_data(leaf) if is_key else jnp.asarray(leaf, leaf.dtype)
