"""One run in the trainer: its keys, its state, pretraining, and the verdict at the end of an epoch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax.core import FrozenDict
from jax import Array

from relae_jax.core.algorithm import Algorithm, State
from relae_jax.core.forward import ForwardPass
from relae_jax.core.model import Model, Term
from relae_jax.losses import squared_error
from relae_jax.networks.network import Network

RUNNING, CONVERGED, DIVERGED, DROPPED = range(4)
WEIGHTS, STEPS, VALIDATION = range(3)
"""What a key is for."""
LARGEST_WEIGHT = 1e9
"""Saturated units can keep the loss finite, so a run has also diverged once a weight passes this."""


class RunState(NamedTuple):
    learner: State
    """Without its values and its clock, which the runs of a fold share."""
    loss: Array
    """The last epoch's."""
    calm: Array
    """Epochs in a row in which the loss has changed by no more than the tolerance."""
    status: Array


def run_key(seed: Array, fold: Array, purpose: int) -> Array:
    """Keys never depend on a run's position in a sweep, so runs of one seed and fold are paired."""
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), fold), purpose)


def bare(state: State) -> State:
    return replace(state, values={}, steps=None, time=None)


@jax.jit(static_argnums=(0, 1), compiler_options={"xla_backend_optimization_level": 1})  # it runs once
def initial_state(
    algorithm: Algorithm, network: Network, seed: Array, fold: Array, values: dict[str, Array]
) -> RunState:
    learner = bare(algorithm.start(run_key(seed, fold, WEIGHTS), network, values))
    return RunState(learner, jnp.float32(jnp.inf), jnp.int32(0), jnp.int32(RUNNING))


@jax.jit(static_argnums=0)
def with_new_optimizers(algorithm: Algorithm, learner: State, values: dict[str, Array]) -> State:
    return bare(algorithm.restart(replace(learner, values=values)))


@dataclass(frozen=True)
class LayerError:
    """Greedy pretraining: one layer reconstructs the output of the frozen layers below it."""

    layer: int

    def __call__(self, forward: ForwardPass) -> Array:
        network, layer, bound = forward.network, self.layer, forward.network.bind(forward.params)
        module = bound.module
        below = jax.lax.stop_gradient(module.level(layer, bound.first_input(forward.x)))
        activate = network.activate_code if layer == module.depth - 1 else module.activate
        back = module.down(layer, activate(module.up(layer, below)))
        if layer:
            back = module.activate(back)
        elif network.architecture.output != "counts":
            back = network.activate_output(back + forward.params["output_bias"])
        # The mean square joins the variance: sigmoid layers start out nearly constant.
        return squared_error(below, back) / (below.var(axis=0).mean() + 0.1 * jnp.mean(below**2) + 1e-12)


def pretraining(algorithm: Algorithm, layer: int) -> Algorithm:
    """The same optimizer at a constant rate, for one layer's error. The run cannot converge meanwhile."""
    model = Model((Term("layer", LayerError(layer)),), variational=algorithm.model.variational)
    fixed = {"schedule": "constant", "warmup_epochs": 0.0, "dropout": 0.0, "implementation": "autodiff"}
    return replace(algorithm, model=model, settings=FrozenDict({**algorithm.settings, **fixed}))


def close_epoch(
    before: RunState, after: State, loss: Array, values: Mapping[str, Any], epoch: Array
) -> RunState:
    """Accept the epoch, or freeze the run: diverged at its last sound weights, or converged (Algorithm 1)."""
    bounded = [jnp.all(jnp.abs(leaf) < LARGEST_WEIGHT) for leaf in jax.tree.leaves(after.params)]
    sound = jnp.isfinite(loss) & jnp.stack(bounded).all()
    steady = (values["tolerance"] > 0) & (jnp.abs(loss - before.loss) <= values["tolerance"])
    calm = jnp.where(steady, before.calm + 1, 0)
    status = jnp.where(calm >= values["patience"], CONVERGED, before.status)
    loss = jnp.where(epoch < 0, jnp.inf, loss)  # pretraining's loss is another
    state = RunState(after, loss, calm, status)
    running = before.status == RUNNING
    frozen = before._replace(status=jnp.where(running, DIVERGED, before.status))
    return jax.tree.map(lambda new, old: jnp.where(running & sound, new, old), state, frozen)
