"""One run's step, batched: a `vmap` over the runs of a lane, over lanes, and lanes over devices.

A lane holds runs of one seed and fold. They see the same batches, and what they share enters the inner
`vmap` unmapped, so the gather, the noise and the target Gram matrix are computed once a lane.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from relae_jax.core.algorithm import Algorithm, State
from relae_jax.core.calling import Values
from relae_jax.core.forward import Batch
from relae_jax.host.device import policy
from relae_jax.training.epoch import STEPS, VALIDATION, RunState, bare, close_epoch, run_key

AXIS = "lanes"

# XLA's default leaves half of an AVX-512 register idle; the whole saves 3 to 6% of a step on images.
_compiled = jax.jit(static_argnums=(0, 1), compiler_options={"xla_cpu_prefer_vector_width": 512})


class Lanes(NamedTuple):
    """The constants of a shard. Every array starts with a lane axis; those of `varying` add a run axis."""

    seed: Any
    fold: Any
    position: Any
    """The fold's, in its group."""
    preprocessor: Any
    """Where the device applies it."""
    shared: dict[str, Any]
    varying: dict[str, Any]


class DeviceRows(NamedTuple):
    """What every device holds."""

    training: Any
    """(n, columns); None where the rows are streamed."""
    validation: Batch | None
    """Preprocessed batches, with leading axes of folds and steps."""


class Clock(NamedTuple):
    epoch: Any
    first_step: Any
    steps_an_epoch: Any


def over_lanes(mesh: Mesh, lane: Callable[..., Any], common: Any, *mapped: Any) -> Any:
    """`lane(common, *slices)` for each lane. No lane reads another, so no collective is needed."""

    def local(common: Any, mapped: Any) -> Any:
        return each(lambda slices: lane(common, *slices), mapped)

    if mesh.size == 1:
        return local(common, mapped)
    split = PartitionSpec(AXIS)
    specs = {"in_specs": (PartitionSpec(), split), "out_specs": split}
    return jax.shard_map(local, mesh=mesh, check_vma=False, **specs)(common, mapped)  # type: ignore[call-overload]


def each(function: Callable[[Any], Any], tree: Any) -> Any:
    """`vmap`, but over an axis of length 1 with no batched products, which a CPU does more slowly."""
    if len(jax.tree.leaves(tree)[0]) > 1:
        return jax.vmap(function)(tree)
    return jax.tree.map(lambda leaf: leaf[None], function(jax.tree.map(lambda leaf: leaf[0], tree)))


def _laid_out(learners: State) -> State:
    """Between the stored layout of a lane's matrices and the one that the scan holds, either way."""
    if not policy().flips_weights:
        return learners
    return jax.tree.map(lambda leaf: leaf.mT if leaf.ndim == 3 else leaf, learners)


def _curve_points(algorithm: Algorithm, loss: Array, terms: dict[str, Array]) -> Array:
    return jnp.stack([loss, *(terms[name] for name in algorithm.model.curves)])


def advance(
    algorithm: Algorithm,
    mesh: Mesh,
    learner: State,
    lanes: Lanes,
    data: DeviceRows,
    batches: Batch,
    clock: Clock,
) -> tuple[State, Array]:
    """Train through `batches` in one scan, and sum each run's losses (lanes, runs, 1 + terms).

    Their `rows` are (lanes, steps, n, 1 + companions) row numbers into the training rows; where those are
    streamed, they are the rows themselves, in one more axis.
    """

    def lane(common: tuple[Any, Clock], learner: State, own: Lanes, batches: Batch) -> Any:
        data, clock = common
        epoch_key = jax.random.fold_in(run_key(own.seed, own.fold, STEPS), clock.epoch)

        def step(learner: State, numbered: tuple[Array, Batch]) -> tuple[State, Array]:
            number, batch = numbered
            rows = batch.rows
            if data is not None:
                rows = data.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
            if own.preprocessor is not None:
                rows = own.preprocessor.transform(rows)
            key, time = jax.random.fold_in(epoch_key, number), clock.epoch + number / clock.steps_an_epoch

            def run(mapped: tuple[State, dict[str, Array]]) -> tuple[State, Array]:
                state, varying = mapped
                values = Values(algorithm.settings, own.shared, varying)
                state = replace(state, time=time)
                state, info = algorithm.update(state, key, batch._replace(rows=rows), values)
                return bare(state), _curve_points(algorithm, info.loss, info.terms)

            learner, losses = each(run, (_laid_out(learner), own.varying))
            return _laid_out(learner), losses

        numbers = clock.first_step + jnp.arange(len(batches.rows))
        learner, losses = jax.lax.scan(step, _laid_out(learner), (numbers, batches))
        return _laid_out(learner), losses.sum(axis=0)

    return over_lanes(mesh, lane, (data.training, clock), learner, lanes, batches)


train_block = _compiled(advance)
"""A part of an epoch, for rows that are streamed."""


@jax.jit(static_argnums=(0, 1))
def close(
    algorithm: Algorithm,
    mesh: Mesh,
    before: RunState,
    after: State,
    lanes: Lanes,
    data: DeviceRows,
    sums: Array,
    clock: Clock,
) -> tuple[RunState, Array]:
    """End the epoch. Also returns the mean losses (lanes, runs, 2, 1 + terms): training, then validation."""

    def lane(common: tuple[Any, Clock], before: RunState, after: State, own: Lanes, sums: Array) -> Any:
        validation, clock = common
        key = run_key(own.seed, own.fold, VALIDATION)  # the same noise in every epoch

        def run(mapped: tuple[RunState, State, Array, dict[str, Array]]) -> tuple[RunState, Array]:
            before, after, losses, varying = mapped
            values = Values(algorithm.settings, own.shared, varying)
            state = replace(after, time=clock.epoch + 1.0)

            def measure(numbered: tuple[Array, Batch]) -> Array:
                number, batch = numbered
                loss, terms = algorithm.measure(state, jax.random.fold_in(key, number), batch, values)
                return _curve_points(algorithm, loss, terms)

            measured = jnp.full_like(losses, jnp.nan)
            if validation is not None:
                batches = jax.tree.map(lambda leaf: leaf[own.position], validation)
                measured = jax.lax.map(measure, (jnp.arange(len(batches.rows)), batches)).mean(axis=0)
            return close_epoch(before, after, losses[0], values, clock.epoch), jnp.stack([losses, measured])

        return each(run, (before, after, sums / clock.steps_an_epoch, own.varying))

    return over_lanes(mesh, lane, (data.validation, clock), before, after, lanes, sums)


@_compiled
def train_epoch(
    algorithm: Algorithm,
    mesh: Mesh,
    state: RunState,
    lanes: Lanes,
    data: DeviceRows,
    batches: Batch,
    epoch: int,
) -> tuple[RunState, Array]:
    """A whole epoch of every run of a shard, as one program."""
    clock = Clock(epoch, 0, batches.rows.shape[1])
    learner, sums = advance(algorithm, mesh, state.learner, lanes, data, batches, clock)
    return close(algorithm, mesh, state, learner, lanes, data, sums, clock)
