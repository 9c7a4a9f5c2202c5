"""What a stored study's parts computed, so that an edited one cannot splice two objectives into one curve.

Each part has a digest of its traced program, which no comment or name affects. Programs differ between
releases of JAX and of this package, so each part also has its values on a small batch, which do not.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xxhash
from flax.core import FrozenDict
from jax import Array
from jax.extend.core import jaxpr_as_fun

from relae_jax.core.algorithm import Algorithm, State
from relae_jax.core.calling import Values
from relae_jax.core.corruptions import corrupt
from relae_jax.core.forward import Batch
from relae_jax.core.objective import objective
from relae_jax.core.optimizers import descend
from relae_jax.core.statistics import PRINCIPAL_COMPONENTS
from relae_jax.errors import InputError
from relae_jax.host import tracing
from relae_jax.host.device import policy
from relae_jax.study.plan import Group, Plan
from relae_jax.study.record import package_versions
from relae_jax.training.constants import Fitter
from relae_jax.training.epoch import initial_state
from relae_jax.training.preview import Preview, companions, is_stock

Signature = dict[str, Any]
TIMES = (0.4, 3.3, 27.0, 220.0)
"""The epochs at which the parts are tried."""
GRADIENT = "the gradient of a term"
"""This part is traced, and never run."""


def signatures(plan: Plan, previews: list[Preview], fitter: Fitter) -> list[Signature | None]:
    """One for each group, or None where an earlier group has the same parts. Refuses parts that changed."""
    made: dict[Any, Signature] = {}
    found: list[Signature | None] = []
    for number, group in enumerate(plan.groups):
        before = plan.stored.groups[number].get("signature") if number < len(plan.stored.groups) else None
        kind = group.algorithm, group.network.builder
        if before or kind not in made:
            made[kind] = _signature(group, previews[number], fitter, before)
            upgraded = before and before["packages"] != made[kind]["packages"]
            if upgraded and is_stock(group):  # then what differs is no edit of the user's
                before = None
            if before and (part := _first_change(before, made[kind])):
                raise InputError(
                    f"{part} has changed since the study in {plan.stored.store.folder} was trained; "
                    "undo the edit, or give another --out"
                )
            found.append(made[kind])
        else:
            found.append(None)
    return found


def _same_release(before: Signature, now: Signature) -> bool:
    return (before["packages"], before["source"]) == (now["packages"], now["source"])


def _first_change(before: Signature, now: Signature) -> str | None:
    """The first part that differs: in what it fitted, or in its program (after an upgrade, its values)."""

    def differs(kind: str, part: str) -> bool:
        a, b = (np.array(side[kind].get(part, []), float) for side in (before, now))
        return a.shape != b.shape or not np.allclose(a, b, rtol=1e-3, atol=1e-6, equal_nan=True)

    changed = [part for part in now["fits"] | before["fits"] if differs("fits", part)]
    parts = now["programs"] | before["programs"]
    if _same_release(before, now):
        changed += [part for part in parts if before["programs"].get(part) != now["programs"].get(part)]
    else:
        changed += [part for part in parts if differs("values", part)]
    return next(iter(changed), None)


def _signature(group: Group, need: Preview, fitter: Fitter, before: Signature | None) -> Signature:
    member = group.members[-1]
    values, fold = fitter.values(group, member), member.fold
    first = initial_state(need.algorithm, group.network, np.uint32(fold.seed), np.uint32(fold.index), values)
    state = jax.tree.map(np.asarray, replace(first.learner, optimizer=(), term_optimizers={}))
    fitted: dict[str, Any] = {fit.owner: own for fit, own in fitter.of_member(group, member)}
    for tree, part in ((state.params, "init"), (state.buffers, "state")):
        fitted |= {f"the {part} of term {name!r}": own for name, own in tree.get("terms", {}).items()}
    # Away from the start, where some weights are 0 and would hide what follows them.
    params = jax.tree.map(lambda leaf: leaf + np.float32(0.02) * _ripple(leaf, np), state.params)
    arguments, structure = jax.tree.flatten(
        (replace(state, params=params, network=group.network.exact), values, _batch(group))
    )
    shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in arguments)
    programs, run = _probe(need.algorithm, structure, shapes)
    signature = {
        "packages": xxhash.xxh3_64_hexdigest(f"{package_versions()} {policy().platform}".encode()),
        "source": _source(),
        "programs": programs,
        # Axes of equal variance turn with the rounding, and the checkpoints hold the ones in use.
        "fits": {
            owner: _listed(_summary(own, np))
            for owner, own in fitted.items()
            if owner != PRINCIPAL_COMPONENTS.owner
        },
    }
    if before and _same_release(before, signature):
        return signature | {"values": before["values"]}
    return signature | {"values": dict(zip(programs, map(_listed, run(*arguments)), strict=False))}


@lru_cache(maxsize=64)
def _probe(
    algorithm: Algorithm, structure: Any, shapes: tuple[Any, ...]
) -> tuple[dict[str, str], Callable[..., Any]]:
    """Each part's digest, and a function for their values. The algorithm's version keeps the cache true."""
    names: list[str] = []
    defined = replace(algorithm, settings=FrozenDict({**algorithm.settings, "implementation": "autodiff"}))

    def probe(*arguments: Array) -> list[Array]:
        parts = _parts(defined, *jax.tree.unflatten(structure, arguments))
        names.extend(parts)
        return [_summary(arrays) for arrays in parts.values()]

    program = jax.make_jaxpr(probe)(*shapes)
    run = jax.jit(lambda *given: jaxpr_as_fun(program)(*given)[:-1], compiler_options=tracing.QUICK_COMPILE)
    return dict(zip(names, tracing.output_digests(program), strict=True)), run


def _parts(algorithm: Algorithm, state: State, numbers: dict[str, Array], batch: Batch) -> dict[str, Any]:
    """What each part computes. Those that others depend on come first, and so take the blame for a change."""
    key, model, values = jax.random.key(0), algorithm.model, Values(algorithm.settings, numbers)

    def at(time: Array) -> list[Any]:
        forward = algorithm.forward(replace(state, time=time), key, batch, values)
        network, x = state.network, forward.x
        logits = network.bind(state.weights, key).logits(network.bind(state.weights, key).posterior(x)[0], x)
        fixed = x, network.activate_output(logits), logits, state.params.get("likelihood"), values
        parts: dict[str, Any] = {f"network {network.architecture.network!r}": logits}
        for schedule in model.schedules:
            parts[f"the schedule of {schedule.setting!r}"] = forward.values[schedule.setting]
        for name in (name for name in model.strengths if name in numbers):
            parts[f"corruption {name!r}"] = corrupt(key, x, network.architecture.shape, [name], values)
        parts[f"likelihood {values['loss']!r}"] = algorithm.likelihood.mean_error(*fixed)
        parts["the optimizer"] = _trial_updates(algorithm.optimizer.at(values, time))
        for term in model.terms:
            if term.code:
                parts[f"the code of term {term.name!r}"] = term.code(forward.seen_by(term), forward.encoded)
        for term in model.terms:
            own = forward.seen_by(term)
            computed = [function(own) for function in (term.loss, term.update, term.own_loss) if function]
            apart = _trial_updates(algorithm.optimizer_of(term, values, time)) if term.optimizer else None
            parts[f"term {term.name!r}"] = computed, apart, term.multiplier(forward.values)
        names[:] = parts
        return list(parts.values())

    def loss(params: Any) -> Array:
        forward = algorithm.forward(replace(state, params=params, time=1.0), key, batch, values)
        return objective(model, forward)[0]

    names: list[str] = []  # kept apart, as `vmap` would sort a dictionary's keys
    computed = jax.vmap(at)(jnp.array(TIMES))
    return dict(zip(names, computed, strict=True)) | {GRADIENT: jax.grad(loss)(state.params)}


def _trial_updates(optimizer: Any) -> Any:
    params = {"matrix": _ripple(jnp.zeros((3, 4))), "vector": _ripple(jnp.zeros(4))}

    def loss(params: Any) -> Array:
        return sum(jnp.sum(jnp.cos(3 * leaf)) for leaf in params.values())  # type: ignore[return-value]

    moved, state = params, optimizer.init(params)
    for _ in range(2):
        value, gradient = jax.value_and_grad(loss)(moved)
        moved, state = descend(optimizer, state, moved, gradient, 0.0, value=value, value_fn=loss)
    return jax.tree.map(jnp.subtract, moved, params)


def _batch(group: Group) -> Batch:
    fold = group.members[-1].fold
    positions = (np.arange(group.batch)[:, None] + np.arange(1 + companions(group))) * 7919 % len(fold.train)
    rows: Any = fold.train.features(positions.ravel()).reshape(*positions.shape, -1)
    if group.labels is None:
        return Batch(rows)
    numbers = fold.train.indices[positions[:, 0]]
    return Batch(rows, group.labels[numbers], fold.train.dataset.labelled[numbers])  # type: ignore[arg-type]


def _ripple(leaf: Any, xp: Any = jnp) -> Any:
    """Fixed values in [−1, 1], shaped like `leaf`."""
    pattern = xp.asarray(np.arange(13) * 7 % 13 / 6 - 1, np.float32)
    return xp.resize(pattern, xp.shape(leaf))


def _summary(tree: Any, xp: Any = jnp) -> Any:
    """Two numbers for each array: its mean size, and a mean that also heeds signs and places."""
    leaves = [xp.asarray(leaf, np.float32) for leaf in jax.tree.leaves(tree)]
    pairs = [
        (xp.abs(leaf).mean(), (xp.abs(leaf) + leaf * (1 + _ripple(leaf, xp)) / 4).mean()) for leaf in leaves
    ]
    return xp.asarray(pairs).ravel()


def _listed(numbers: Any) -> list[float | None]:
    return [float(f"{number:.6g}") if np.isfinite(number) else None for number in np.asarray(numbers)]


@cache
def _source() -> str:
    """A digest of this package's share in a traced program."""
    package = Path(__file__).parents[1]
    folders = ("core", "losses", "kernels", "networks")
    sources = [
        package / "terms.py",
        Path(__file__),
        *(f for name in folders for f in sorted(package.glob(f"{name}/*.py"))),
    ]
    return xxhash.xxh3_64_hexdigest(b"".join(path.read_bytes() for path in sources))
