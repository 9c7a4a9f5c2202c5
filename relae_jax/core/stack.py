"""Trained runs of one network, applied together."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
from flax.core import FrozenDict
from jax import Array

from relae_jax import losses
from relae_jax.core import trees
from relae_jax.core.calling import Values, call
from relae_jax.core.forward import Batch, encoder_pass
from relae_jax.core.likelihoods import LIKELIHOODS
from relae_jax.core.model import Model
from relae_jax.host.tracing import digest
from relae_jax.networks.network import Network, Weights


@dataclass(frozen=True)
class CodeChanges:
    """The terms that change the code, such as a top-k or a codebook. They belong to the trained encoder."""

    model: Model
    settings: Mapping[str, Any]
    version: str = ""

    @classmethod
    def of(cls, model: Model, settings: Mapping[str, Any], version: str = "") -> "CodeChanges | None":
        if terms := tuple(term for term in model.terms if term.code):
            read = Model(terms).settings
            schedules = tuple(schedule for schedule in model.schedules if schedule.setting in read)
            return cls(Model(terms, schedules=schedules), FrozenDict(settings), version)
        return None

    def encode(
        self, network: Network, weights: Weights, values: Mapping[str, Any], time: Any, x: Array
    ) -> Array:
        """The changed code (n, latent). No row has a label."""
        a = network.architecture
        batch = Batch(x[:, None], jnp.zeros((len(x), *a.label_shape), a.label_type), jnp.zeros(len(x), bool))
        offered, key = Values(values, self.settings), jax.random.key(0)
        likelihood = LIKELIHOODS["squared"]  # a stand-in: the pass stops before the decoder
        return encoder_pass(self.model, network, likelihood, weights, batch, offered, key, time, False).code

    def encode_stored(self, network: Network, weights: Weights, x: Array) -> Array:
        """`encode` for weights as stored: with their `values` and `time`, and all as dictionaries."""
        offered, key, a = Values(weights["values"], self.settings), jax.random.key(0), network.architecture
        offered = offered.overlaid({"params": {name: weights[name] for name in ("layers", "output_bias")}})

        def own_trees(stored: Weights, part: str) -> Weights:
            makers = {term.name: getattr(term, part) for term in self.model.terms if getattr(term, part)}
            shapes = {name: call(make, key, a, offered=offered) for name, make in makers.items()}
            return stored | {"terms": trees.filled(shapes, stored.get("terms", {}))}

        weights = own_trees(weights, "init") | {"buffers": own_trees(weights.get("buffers", {}), "state")}
        return self.encode(network, weights, weights["values"], weights["time"], x)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Stack:
    """Weights with a leading axis of R runs. Products are full float32 on every device."""

    network: Network = field(metadata={"static": True})
    params: Weights
    centre: Any = None
    gain: Any = None
    """(features,) if the networks see (x − centre) × gain: the last step of some scalings."""
    variance: Any = None
    """The mean variance of what the networks were trained on, for `elbo`."""
    loss: str = field(default="squared", metadata={"static": True})
    changes: CodeChanges | None = field(default=None, metadata={"static": True})

    def __len__(self) -> int:
        return len(self.params["output_bias"])

    def __getitem__(self, runs: Any) -> "Stack":
        """The runs at a slice or an array of positions."""
        return replace(self, params=trees.take(self.params, runs))

    @property
    def latent(self) -> int:
        return self.network.architecture.latent

    @property
    def variational(self) -> bool:
        """Whether the runs have an ELBO: they are variational, and their likelihood is a known density."""
        known = self.loss in LIKELIHOODS and LIKELIHOODS[self.loss].offset is not None
        return self.network.architecture.variational and known and not self.changes

    def with_changes(self, changes: CodeChanges | None) -> "Stack":
        """With these terms in the encoder, as their code stands now."""
        if changes is None:
            return self
        row = jax.ShapeDtypeStruct((2, self.network.architecture.features), jnp.float32)
        version = digest(lambda stack, x: stack._encode(x), replace(self[:1], changes=changes), row)
        return replace(self, changes=replace(changes, version=version))

    @jax.jit
    def encode(self, x: Array) -> Array:
        """Preprocessed rows (n, features) to codes (R, n, latent)."""
        return self._encode(x)

    @jax.jit
    def decode(self, codes: Array, like: Array | None = None) -> Array:
        """Codes (R, n, latent) to preprocessed rows (R, n, features).

        Counts get the totals of the rows `like` (n, features), or else the training rows' mean total.
        """
        rows = jax.vmap(self.network.exact.decode, (0, 0, None))(self.params, codes, like)
        return rows if self.gain is None else rows / self.gain + self.centre

    @jax.jit
    def log_variance(self, x: Array) -> Any:
        """(R, n, latent) that of a variational network's posterior."""
        posterior = jax.vmap(lambda weights: self.network.exact.bind(weights).posterior(self._seen(x)))
        return posterior(self.params)[1]

    @jax.jit
    def elbo(self, x: Array, key: Array) -> Array:
        """(R, n) ln p(x | z) − KL(q(z | x) ‖ N(0, I)) in nats, for preprocessed rows and one draw of z."""
        likelihood, network, x = LIKELIHOODS[self.loss], self.network.exact, self._seen(x)
        statistics, noise = Values({"variance": self.variance}), jax.random.normal(key, (len(x), self.latent))

        def run(weights: Weights) -> Array:
            bound = network.bind(weights)
            mean, log_variance = bound.posterior(x)
            logits = bound.logits(mean + jnp.exp(log_variance / 2) * noise, x)  # type: ignore[operator]

            def row(x: Array, logits: Array, *posterior: Array) -> Array:
                x_hat, own = network.activate_output(logits), weights.get("likelihood")
                error = likelihood.mean_error(x, x_hat, logits, own, statistics) / likelihood.nats(statistics)
                nats = x.size * (error + jnp.mean(likelihood.offset(x, statistics)))  # type: ignore[misc]
                return -nats - losses.gaussian_kl(*posterior)

            return jax.vmap(row)(*(part[:, None] for part in (x, logits, mean, log_variance)))  # type: ignore[index]

        stretch = 0 if self.gain is None else jnp.log(jnp.broadcast_to(self.gain, x.shape[1:])).sum()
        return jax.vmap(run)(self.params) + stretch

    def _seen(self, x: Array) -> Array:
        return x if self.gain is None else (x - self.centre) * self.gain

    def _encode(self, x: Array) -> Array:
        network, x = self.network.exact, self._seen(x)
        if changes := self.changes:
            return jax.vmap(lambda weights: changes.encode_stored(network, weights, x))(self.params)
        return jax.vmap(network.encode, (0, None))(self.params, x)
