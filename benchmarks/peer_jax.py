"""The peer that a researcher writes in an afternoon: jit(scan(vmap(step))) with autodiff."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from workloads import BATCH, Workload


def loss(
    params: Any, weight: Array, x: Array, noise: Array, threshold: float, model: str, dtype: str
) -> Array:
    layers, spread = jax.tree.map(lambda leaf: leaf.astype(dtype), params)
    x = h = x.astype(dtype)
    for w, b, _ in layers[:-1]:
        h = jax.nn.sigmoid(h @ w + b)
    code, penalty = h @ layers[-1][0] + layers[-1][1], 0.0
    if model == "rvae":
        log_variance = h @ spread[0] + spread[1]
        penalty = 1e-3 * jnp.mean(code**2 + jnp.exp(log_variance) - log_variance - 1)
        y = code + jnp.exp(log_variance / 2) * noise.astype(dtype)
    else:
        y = jax.nn.sigmoid(code)
    for w, _, c in reversed(layers):
        y = jax.nn.sigmoid(y @ w.T + c)
    error = jnp.mean((y - x) ** 2) / x.var(0).mean()
    if model == "ae-wd":
        return error + weight * wasserstein(x.astype(jnp.float32), y.astype(jnp.float32))

    def kept(rows: Array) -> Array:
        gram = rows @ rows.T
        return jnp.where(gram >= threshold, gram, 0)

    return (1 - weight) * error + weight * jnp.mean((kept(y) - kept(x)) ** 2) / threshold**2 + penalty


def wasserstein(x: Array, y: Array) -> Array:
    """The trace form on the batch's side, by eigenvalues: the fastest form that a library call gives."""
    a, b = ((rows - rows.mean(0)) / (len(x) - 1) ** 0.5 for rows in (x, y))
    cross = a @ b.T
    nuclear = jnp.sum(jnp.sqrt(jnp.maximum(jnp.linalg.eigvalsh(cross.T @ cross), 1e-10)))
    return (jnp.sum((x.mean(0) - y.mean(0)) ** 2) + jnp.sum(a * a) + jnp.sum(b * b) - 2 * nuclear) / x.var(
        0
    ).sum()


def make(workload: Workload, x: np.ndarray, folds: int, steps: int, dtype: str) -> Callable[[], object]:
    """A function that trains every run for `steps` steps. Folds are outside; the batch is unmapped inside."""
    random, data = np.random.default_rng(0), jnp.asarray(x.reshape(len(x), -1))
    threshold = float(jnp.median(data[:BATCH] @ data[BATCH : 2 * BATCH].T))
    layers = [(0.03 * random.normal(size=s), np.zeros(s[1]), np.full(s[0], -1.8)) for s in workload.layers]
    params = jax.tree.map(jnp.float32, (layers, layers[-1][:2] if workload.model == "rvae" else ()))
    optimizer = getattr(optax, workload.optimizer)(workload.rate)
    state = (params, optimizer.init(params))
    state = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (folds, workload.runs, *leaf.shape)), state)
    weights = jnp.linspace(0.1, 0.9, workload.runs)
    batches = jnp.asarray(random.integers(len(x), size=(steps, folds, BATCH)))

    def run_step(state: Any, weight: Array, rows: Array, noise: Array) -> tuple[Any, Array]:
        value, gradient = jax.value_and_grad(loss)(
            state[0], weight, rows, noise, threshold, workload.model, dtype
        )
        updates, moments = optimizer.update(gradient, state[1])
        return (optax.apply_updates(state[0], updates), moments), value

    def epoch(state: Any, data: Array, batches: Array) -> Any:
        def step(state: Any, numbered: tuple[Array, Array]) -> tuple[Any, Array]:
            noise = jax.random.normal(jax.random.key(numbered[0]), (BATCH, workload.widths[-1]))
            over_runs = jax.vmap(run_step, (0, 0, None, None))
            return jax.vmap(over_runs, (0, None, 0, None))(state, weights, data[numbered[1]], noise)

        return jax.lax.scan(step, state, (jnp.arange(steps), batches))

    compiled = jax.jit(epoch, donate_argnums=0)

    def train() -> Array:
        nonlocal state
        state, losses = compiled(state, data, batches)
        return losses

    return train
