"""One run: its state, one optimizer step, and the verdict at the end of an epoch."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from relae_jax.core.objective import Objective, Values
from relae_jax.losses import squared_error
from relae_jax.networks.network import Network, Params

RUNNING, CONVERGED, DIVERGED, DROPPED = range(4)
WEIGHTS, STEPS = range(2)
"""What a key is for."""
FINAL_RATE = 0.01
"""Where every schedule ends and stays, as a share of the learning rate."""
LARGEST_WEIGHT = 1e9
"""Saturated units can keep the loss finite, so a run has also diverged once a weight passes this."""

SCHEDULES: dict[str, optax.Schedule] = {  # of the share of `decay_epochs` that has passed
    "cosine": optax.cosine_decay_schedule(1.0, 1, FINAL_RATE),
    "linear": optax.linear_schedule(1.0, FINAL_RATE, 1),
    "exponential": optax.exponential_decay(1.0, 1, FINAL_RATE, end_value=FINAL_RATE),
}


class Learner(NamedTuple):
    """What a step changes."""

    params: Params
    optimizer: optax.OptState


class RunState(NamedTuple):
    learner: Learner
    loss: Array
    """The last epoch's."""
    calm: Array
    """Epochs in a row in which the loss has changed by no more than the tolerance."""
    status: Array


@dataclass(frozen=True)
class Program:
    """All that is static in training. `layer` is the one being pretrained, if any."""

    objective: Objective
    layer: int | None = None


def make_optimizer(name: str, momentum: Array | float) -> optax.GradientTransformation:
    """At rate 1: each run multiplies the updates by its own rate, so that rates can be swept."""
    return optax.adam(1.0) if name == "adam" else optax.sgd(1.0, momentum if name == "momentum" else None)


def run_key(seed: Array, fold: Array, purpose: int) -> Array:
    """Keys never depend on a run's position in a sweep, so runs of one seed and fold are paired."""
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), fold), purpose)


@jax.jit(static_argnums=(0, 1))
def initial_state(network: Network, optimizer: str, seed: Array, fold: Array, mean: Array) -> RunState:
    params = network.init(run_key(seed, fold, WEIGHTS), mean)
    learner = Learner(params, make_optimizer(optimizer, 0.0).init(params))
    return RunState(learner, jnp.float32(jnp.inf), jnp.int32(0), jnp.int32(RUNNING))


def train_step(
    program: Program, learner: Learner, rows: Array, values: Values, key: Array, time: Array
) -> tuple[Learner, Array]:
    """One update on `rows` (n, 1 + companions, features), `time` epochs into training.

    Also returns (1 + terms,): the weighted loss, then each term unweighted.
    """
    objective, rate = program.objective, values["learning_rate"]
    if program.layer is None:
        (loss, terms), gradient = jax.value_and_grad(objective, has_aux=True)(
            learner.params, rows, values, key
        )
        rate *= jnp.where(time < values["warmup_epochs"], time / values["warmup_epochs"], 1)
        if objective.spec.schedule != "constant":
            rate *= SCHEDULES[objective.spec.schedule](time / values["decay_epochs"])
    else:
        loss, gradient = jax.value_and_grad(layer_error)(
            learner.params, objective.network, program.layer, rows
        )
        terms = jnp.zeros(len(objective.model.terms))
    optimizer = make_optimizer(objective.spec.optimizer, values.get("momentum", 0.0))
    updates, moments = optimizer.update(gradient, learner.optimizer)
    params = jax.tree.map(lambda weight, update: weight + rate * update, learner.params, updates)
    return Learner(params, moments), jnp.append(loss, terms)


def layer_error(params: Params, network: Network, layer: int, rows: Array) -> Array:
    """Greedy pretraining: one layer reconstructs the output of the frozen layers below it."""
    module = network.bind(params)
    below = jax.lax.stop_gradient(module.level(layer, rows[:, 0]))
    activate = network.activate_code if layer == module.depth - 1 else module.activate
    back = module.down(layer, activate(module.up(layer, below)))
    back = module.activate(back) if layer else network.activate_output(back + params["output_bias"])
    # The mean square joins the variance: sigmoid layers start out nearly constant.
    return squared_error(below, back) / (below.var(axis=0).mean() + 0.1 * jnp.mean(below**2) + 1e-12)


def close_epoch(program: Program, before: RunState, after: Learner, loss: Array, values: Values) -> RunState:
    """Accept the epoch, or freeze the run: diverged at its last sound weights, or converged (Algorithm 1)."""
    bounded = [jnp.all(jnp.abs(leaf) < LARGEST_WEIGHT) for leaf in jax.tree.leaves(after.params)]
    sound = jnp.isfinite(loss) & jnp.stack(bounded).all()
    state = before._replace(learner=after)
    if program.layer is None:
        steady = (values["tolerance"] > 0) & (jnp.abs(loss - before.loss) <= values["tolerance"])
        calm = jnp.where(steady, before.calm + 1, 0)
        state = RunState(after, loss, calm, jnp.where(calm >= values["patience"], CONVERGED, before.status))
    running = before.status == RUNNING
    frozen = before._replace(status=jnp.where(running, DIVERGED, before.status))
    return jax.tree.map(lambda new, old: jnp.where(running & sound, new, old), state, frozen)
