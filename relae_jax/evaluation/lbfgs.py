"""The solver of the softmax probe: L-BFGS, preconditioned by a Kronecker estimate of the curvature.

For weights W (classes, features) and rows xᵢ of x (rows, features), it minimizes

    Σᵢ −log softmax(W xᵢ)[yᵢ] + ½ Σ penalty · W².

Logits are (classes, rows), so that the softmax vectorizes over rows. Padding rows have an all-zero target.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

HISTORY = 16
MOST_STEPS = 3000
TOLERANCE = 1e-5  # stop when two steps in a row promise less than this share of the objective
WIDEST_PRECONDITIONED = 4096

dot = partial(jnp.matmul, precision="highest")


class Point(NamedTuple):
    weights: jax.Array
    logits: jax.Array
    probabilities: jax.Array
    value: jax.Array


class Search(NamedTuple):
    point: Point
    gradient: jax.Array
    moves: jax.Array
    """(HISTORY, classes, features) the last changes in the weights, newest first; zero where unused."""
    turns: jax.Array
    """The changes in the gradient that went with them."""
    steps: jax.Array
    idle: jax.Array
    """How many steps in a row gained next to nothing."""


def _scatter(x: jax.Array, weights: jax.Array) -> jax.Array:
    """Σᵢ weightᵢ xᵢxᵢᵀ, in blocks so that x is not copied."""

    def add(total: jax.Array, block: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        rows, weights = block
        return total + (rows.T * weights) @ rows, None

    count, features = math.gcd(len(x), 16), x.shape[1]
    blocks = x.reshape(count, -1, features), weights.reshape(count, -1)
    return jax.lax.scan(add, jnp.zeros((features, features), x.dtype), blocks)[0]


def _preconditioner(x: jax.Array, probabilities: jax.Array) -> Callable[[jax.Array], jax.Array]:
    """Multiplication by (A ⊗ B + 2I)⁻¹, where A ⊗ B approximates Σᵢ (diag pᵢ − pᵢpᵢᵀ) ⊗ xᵢxᵢᵀ."""
    rows, features = x.shape
    if features > min(WIDEST_PRECONDITIONED, 2 * rows):  # the decomposition would cost more than it saves
        return lambda gradient: gradient / rows
    doubt = (probabilities * (1 - probabilities)).sum(axis=0)
    between = jnp.diag(probabilities.sum(axis=1)) - dot(probabilities, probabilities.T)
    # The floor, and counting the penalty twice, damp rare features, whose curvature changes abruptly.
    scatter = _scatter(x, doubt + 0.1 * doubt.mean())
    a, left = jnp.linalg.eigh(between / (doubt.sum() + 1e-12))
    b, right = jnp.linalg.eigh(scatter)
    scale = 1 / (jnp.outer(jnp.maximum(a, 0), jnp.maximum(b, 0)) + 2)
    return lambda gradient: dot(dot(left, dot(dot(left.T, gradient), right) * scale), right.T)


def _direction(search: Search, precondition: Callable[[jax.Array], jax.Array]) -> jax.Array:
    """The two-loop recursion of L-BFGS."""
    curvatures = (search.moves * search.turns).sum(axis=(1, 2))
    inverses = jnp.where(curvatures > 0, 1 / curvatures, 0)
    history = search.moves, search.turns, inverses

    def backward(q: jax.Array, entry: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        move, turn, inverse = entry
        share = inverse * (move * q).sum()
        return q - share * turn, share

    def forward(r: jax.Array, entry: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
        move, turn, inverse, share = entry
        return r + (share - inverse * (turn * r).sum()) * move, None

    q, shares = jax.lax.scan(backward, search.gradient, history)
    newest = search.turns[0]
    scale = jnp.where(curvatures[0] > 0, curvatures[0] / (newest * precondition(newest)).sum(), 1)
    return -jax.lax.scan(forward, scale * precondition(q), (*history, shares), reverse=True)[0]


def minimize(x: jax.Array, targets: jax.Array, penalty: jax.Array) -> jax.Array:
    """The best weights, for one-hot `targets` (classes, rows), `penalty` (features,).

    The last feature must be the constant 1.
    """
    real = targets.sum(axis=0)
    features = x.shape[1]

    def point_at(weights: jax.Array, logits: jax.Array) -> Point:
        shifted = logits - logits.max(axis=0)
        exponentials = jnp.exp(shifted)
        total = exponentials.sum(axis=0)
        losses = real * jnp.log(total) - (targets * shifted).sum(axis=0)
        value = losses.sum() + 0.5 * (penalty * weights**2).sum()
        return Point(weights, logits, exponentials * (real / total), value)

    def gradient_at(point: Point) -> jax.Array:
        return dot(point.probabilities - targets, x) + penalty * point.weights

    def step(search: Search, precondition: Callable[[jax.Array], jax.Array]) -> Search:
        here, direction = search.point, _direction(search, precondition)
        slope = (search.gradient * direction).sum()
        # Logits are linear in the weights, so trying another length needs no product.
        change = jnp.einsum("cf,rf->cr", direction, x, precision="highest")

        def too_long(trial: tuple[jax.Array, Point]) -> jax.Array:
            length, point = trial
            # Under `vmap` a run that is done still passes through here, and must not prolong the search.
            return ~(point.value <= here.value + 1e-4 * length * slope) & (length > 1e-6) & (search.idle < 2)

        def shorten(trial: tuple[jax.Array, Point]) -> tuple[jax.Array, Point]:
            length = trial[0] / 3
            return length, point_at(here.weights + length * direction, here.logits + length * change)

        untried = jnp.float32(3), here._replace(value=jnp.float32(jnp.inf))
        _, there = jax.lax.while_loop(too_long, shorten, untried)
        gradient = gradient_at(there)
        descended = there.value < here.value  # if not, the history misled: forget it
        return Search(
            there,
            gradient,
            descended * jnp.concatenate([(there.weights - here.weights)[None], search.moves[:-1]]),
            jnp.concatenate([(gradient - search.gradient)[None], search.turns[:-1]]),
            search.steps + 1,
            jnp.where(descended & (-slope > TOLERANCE * here.value), 0, search.idle + 1),
        )

    def renew_curvature(search: Search) -> Search:
        precondition = _preconditioner(x, search.point.probabilities)
        # Curvature changes most at first, and estimating it costs about a step for every 30 features.
        until = 2 * search.steps + 6 + features // 64
        return jax.lax.while_loop(
            lambda search: (search.idle < 2) & (search.steps < until),
            partial(step, precondition=precondition),
            search,
        )

    log_counts = jnp.log(targets.sum(axis=1))
    weights = jnp.zeros((len(targets), features), x.dtype).at[:, -1].set(log_counts - log_counts.mean())
    start = point_at(weights, jnp.broadcast_to(weights[:, -1:], targets.shape))
    no_history = jnp.zeros((HISTORY, *weights.shape), x.dtype)
    search = jax.lax.while_loop(
        lambda search: (search.idle < 2) & (search.steps < MOST_STEPS),
        renew_curvature,
        Search(start, gradient_at(start), no_history, no_history, jnp.int32(0), jnp.int32(0)),
    )
    return search.point.weights
