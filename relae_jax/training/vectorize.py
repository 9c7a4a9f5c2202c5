"""One run's step, batched: a `vmap` over the runs of a lane, over lanes, and lanes over devices.

A lane holds runs of one seed and fold. They see the same batches, and what they share enters the inner
`vmap` unmapped, so the gather, the noise and the target Gram matrix are computed once a lane.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from relae_jax.core.objective import Values
from relae_jax.data.preprocessing import Preprocessor
from relae_jax.training.step import STEPS, Learner, Program, RunState, close_epoch, run_key, train_step

AXIS = "lanes"


class Lanes(NamedTuple):
    """The constants of a pack. Every array starts with a lane axis; those of `varying` add a run axis."""

    seed: Array
    fold: Array
    preprocessor: Preprocessor | None
    shared: Values
    varying: Values


class Clock(NamedTuple):
    epoch: Any
    first_step: Any
    steps_an_epoch: Any


@dataclass(frozen=True)
class Layout:
    """How lanes are run: over which devices, and all at once or (to fit a CPU's cache) in turn."""

    mesh: Mesh
    in_turn: bool = False

    def over_lanes(self, lane: Callable[..., Any], common: Any, *mapped: Any) -> Any:
        """`lane(common, *slices)` for each lane. No lane reads another, so no collective is needed."""

        def local(common: Any, mapped: Any) -> Any:
            if self.in_turn:
                return jax.lax.map(lambda slices: lane(common, *slices), mapped)
            return jax.vmap(lambda slices: lane(common, *slices))(mapped)

        if self.mesh.size == 1:
            return local(common, mapped)
        split = PartitionSpec(AXIS)
        specs = {"in_specs": (PartitionSpec(), split), "out_specs": split}
        return jax.shard_map(local, mesh=self.mesh, check_vma=False, **specs)(common, mapped)  # type: ignore[call-overload]


@jax.jit(static_argnums=(0, 1))
def advance(
    program: Program,
    layout: Layout,
    learner: Learner,
    lanes: Lanes,
    data: Array | None,
    batches: Array,
    clock: Clock,
) -> tuple[Learner, Array]:
    """Train through `batches` in one scan, and sum each run's losses (lanes, runs, 1 + terms).

    `batches` is (lanes, steps, n, 1 + companions) row numbers into `data`; where there is no `data`,
    it holds the rows themselves in one more axis.
    """

    def lane(common: tuple[Array | None, Clock], learner: Learner, own: Lanes, batches: Array) -> Any:
        data, clock = common
        epoch_key = jax.random.fold_in(run_key(own.seed, own.fold, STEPS), clock.epoch)

        def step(learner: Learner, numbered: tuple[Array, Array]) -> tuple[Learner, Array]:
            number, rows = numbered
            if data is not None:
                rows = data.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
            if own.preprocessor is not None:
                rows = own.preprocessor.transform(rows)
            key, time = jax.random.fold_in(epoch_key, number), clock.epoch + number / clock.steps_an_epoch

            def run(learner: Learner, varying: Values) -> tuple[Learner, Array]:
                return train_step(program, learner, rows, {**own.shared, **varying}, key, time)

            return jax.vmap(run)(learner, own.varying)

        learner, losses = jax.lax.scan(step, learner, (clock.first_step + jnp.arange(len(batches)), batches))
        return learner, losses.sum(axis=0)

    return layout.over_lanes(lane, (data, clock), learner, lanes, batches)


@jax.jit(static_argnums=(0, 1))
def close(
    program: Program, layout: Layout, before: RunState, after: Learner, lanes: Lanes, sums: Array, steps: int
) -> tuple[RunState, Array]:
    """End the epoch for every run; also returns its mean losses (lanes, runs, 1 + terms)."""

    def lane(steps: int, before: RunState, after: Learner, own: Lanes, sums: Array) -> tuple[RunState, Array]:
        def run(before: RunState, after: Learner, loss: Array, varying: Values) -> RunState:
            return close_epoch(program, before, after, loss, {**own.shared, **varying})

        return jax.vmap(run)(before, after, sums[:, 0] / steps, own.varying), sums / steps

    return Layout(layout.mesh).over_lanes(lane, steps, before, after, lanes, sums)


@jax.jit(static_argnums=(0, 1))
def train_epoch(
    program: Program,
    layout: Layout,
    state: RunState,
    lanes: Lanes,
    data: Array | None,
    batches: Array,
    epoch: int,
) -> tuple[RunState, Array]:
    """A whole epoch of every run of a pack, as one program."""
    steps = batches.shape[1]
    learner, sums = advance(program, layout, state.learner, lanes, data, batches, Clock(epoch, 0, steps))
    return close(program, layout, state, learner, lanes, sums, steps)
