"""The table of optimizers, and the schedule of the learning rate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax.core import FrozenDict
from jax import Array

from relae_jax.core.calling import is_off
from relae_jax.settings import declare

FINAL_RATE = 0.01
"""Where every schedule ends and stays, as a share of the learning rate."""

SCHEDULES: dict[str, optax.Schedule] = {  # of the share of `decay_epochs` that has passed
    "cosine": optax.cosine_decay_schedule(1.0, 1, FINAL_RATE),
    "linear": optax.linear_schedule(1.0, FINAL_RATE, 1),
    "exponential": optax.exponential_decay(1.0, 1, FINAL_RATE, end_value=FINAL_RATE),
}


@dataclass(frozen=True)
class Optimizer:
    build: Callable[..., optax.GradientTransformation]
    """`build(rate, **settings)`. It is called in each step, with numbers that may be traced."""
    settings: Mapping[str, Any]
    """Its settings, with their defaults."""
    rate: float | None
    """The default learning rate. None: the optimizer was made with a rate of its own."""

    @classmethod
    def ready_made(cls, optimizer: optax.GradientTransformation) -> "Optimizer":
        return cls(lambda rate: optimizer, FrozenDict(), None)

    def at(self, values: Mapping[str, Any], time: Array | float) -> optax.GradientTransformation:
        """The optimizer of a run with these settings, `time` epochs into training."""
        rate = None if self.rate is None else scheduled_rate(values, time)
        return self.build(rate, **{name: values[name] for name in self.settings})


OPTIMIZERS: dict[str, Optimizer] = {}


def register_optimizer(
    name: str,
    build: Callable[..., optax.GradientTransformation],
    learning_rate: float = 2e-3,
    **defaults: Any,
) -> None:
    """Make `build(rate, **settings)` available as `optimizer=name`. It gets the scheduled learning rate.

    `learning_rate` is its default rate. Other keywords declare its settings, which can be swept.

    >>> import optax, relae_jax
    >>> relae_jax.register_optimizer("my-lion", optax.lion, learning_rate=3e-4, b1=0.9)
    >>> study = relae_jax.Study(model="bae", optimizer="my-lion", sweep={"b1": [0.8, 0.9]})
    """
    declare(defaults, may_be_built_in=True)
    OPTIMIZERS[name] = Optimizer(build, FrozenDict(defaults), learning_rate)


def _matrices(params: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


def _adamw(rate: Array, weight_decay: Array) -> optax.GradientTransformation:
    return optax.adamw(rate, weight_decay=weight_decay, mask=_matrices)


def _muon(rate: Array, weight_decay: Array) -> optax.GradientTransformation:
    # With updates as large as Adam's, one rate suits the matrices and the biases, which Adam trains.
    return optax.contrib.muon(rate, weight_decay=weight_decay, consistent_rms=0.2)


register_optimizer("adam", optax.adam)
register_optimizer("sgd", optax.sgd, learning_rate=0.2)
register_optimizer("momentum", optax.sgd, learning_rate=0.02, momentum=0.9)
register_optimizer("adamw", _adamw, weight_decay=0.01)
register_optimizer("muon", _muon, learning_rate=5e-3, weight_decay=0.01)


def scheduled_rate(values: Mapping[str, Any], time: Array | float) -> Array:
    rate = values["learning_rate"]
    if not is_off(warm_up := values["warmup_epochs"]):
        rate = rate * jnp.where(time < warm_up, time / warm_up, 1)
    if values["schedule"] != "constant":
        rate = rate * SCHEDULES[values["schedule"]](time / values["decay_epochs"])
    return rate


def descend(
    optimizer: optax.GradientTransformation,
    state: optax.OptState,
    params: Any,
    gradient: Any,
    clip_norm: Array | float,
    **extras: Any,
) -> tuple[Any, optax.OptState]:
    """The next parameters and optimizer state. `extras` are for optimizers that search along a line."""
    if not is_off(clip_norm):
        clip = optax.clip_by_global_norm(jnp.where(clip_norm > 0, clip_norm, jnp.inf))
        gradient, _ = clip.update(gradient, optax.EmptyState())
    update = optax.with_extra_args_support(optimizer).update
    updates, state = update(gradient, state, params, grad=gradient, **extras)
    return optax.apply_updates(params, updates), state
