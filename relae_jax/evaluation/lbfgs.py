"""The solver of the softmax probe: preconditioned L-BFGS, for NumPy arrays and for traced JAX arrays.

For weights W (classes, features) and rows xᵢ of x (rows, features), it minimizes

    Σᵢ −log softmax(W xᵢ)[yᵢ] + ½ Σ penalty · W².

Logits are (classes, rows), so that the softmax vectorizes over rows. Padding rows have an all-zero target.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
import scipy.linalg
import scipy.sparse

from relae_jax.evaluation.preconditioners import Preconditioner, preconditioner_for

HISTORY = 16
MOST_STEPS = 3000
TOLERANCE = 1e-5  # stop when two steps in a row promise less than this share of the objective

T = TypeVar("T")


class Point(NamedTuple):
    weights: Any
    logits: Any
    probabilities: Any
    value: Any


class Search(NamedTuple):
    point: Point
    gradient: Any
    moves: Any
    """(HISTORY, classes · features) the last changes in the weights, newest first; zero where unused."""
    turns: Any
    """The changes in the gradient that went with them."""
    steps: Any
    idle: Any
    """How many steps in a row gained next to nothing."""


def _host_while(condition: Callable[[T], Any], body: Callable[[T], T], state: T) -> T:
    while condition(state):
        state = body(state)
    return state


def _direction(search: Search, precondition: Preconditioner) -> Any:
    """The two-loop recursion of L-BFGS. Each loop is a triangular system in the pairs' dot products."""
    xp, shape = search.gradient.__array_namespace__(), search.gradient.shape
    solve = (
        partial(scipy.linalg.solve_triangular, check_finite=False)
        if xp is np
        else jax.scipy.linalg.solve_triangular
    )
    curvatures = (search.moves * search.turns).sum(axis=1, keepdims=True)
    to_unit = xp.where(curvatures > 0, 1 / xp.sqrt(xp.maximum(curvatures, 1e-30)), 0)
    moves, turns = search.moves * to_unit, search.turns * to_unit
    products = moves @ turns.T

    shares = solve(products, moves @ search.gradient.ravel(), lower=True, unit_diagonal=True)
    newest = (turns[0] * precondition(turns[0].reshape(shape)).ravel()).sum()
    first = precondition(search.gradient - (shares @ turns).reshape(shape)) / xp.where(newest > 0, newest, 1)
    shares = solve(products.T, shares - turns @ first.ravel(), lower=False, unit_diagonal=True)
    return -first - (shares @ moves).reshape(shape)


def _products(x: Any, sparse: int) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """W -> W xᵀ and P -> P x, which are most of a step's work. The first `sparse` columns are mostly 0."""
    if not sparse:
        return lambda weights: weights @ x.T, lambda residuals: residuals @ x
    rare, dense = scipy.sparse.csr_array(x[:, :sparse]), np.ascontiguousarray(x[:, sparse:].T)
    return (
        lambda weights: weights[:, sparse:] @ dense + (rare @ weights[:, :sparse].T).T,
        lambda residuals: np.concatenate([residuals @ rare, residuals @ dense.T], axis=1),
    )


def minimize(x: Any, targets: Any, penalty: Any, sparse: int = 0) -> Any:
    """The best weights, for one-hot `targets` (classes, rows), `penalty` (features,).

    The last feature must be the constant 1, and every value finite. Of a NumPy array, the first `sparse`
    features are multiplied as a sparse matrix.
    """
    xp = x.__array_namespace__()
    loop: Any = _host_while if xp is np else jax.lax.while_loop
    real, features, estimate_curvature = targets.sum(axis=0), x.shape[1], preconditioner_for(x)
    logits_of, sum_over_rows = _products(x, sparse)

    def point_at(weights: Any, logits: Any) -> Point:
        shifted = logits - logits.max(axis=0)
        exponentials = xp.exp(xp.maximum(shifted, -40))  # any smaller, and products turn denormal and slow
        total = exponentials.sum(axis=0)
        losses = real * xp.log(total) - xp.einsum("cr,cr->r", targets, shifted)
        value = losses.sum() + 0.5 * (penalty * weights**2).sum()
        return Point(weights, logits, exponentials * (real / total), value)

    def gradient_at(point: Point) -> Any:
        return sum_over_rows(point.probabilities - targets) + penalty * point.weights

    def step(search: Search, precondition: Preconditioner) -> Search:
        here, direction = search.point, _direction(search, precondition)
        slope = (search.gradient * direction).sum()
        change = logits_of(direction)  # logits are linear in the weights, so another length needs no product

        def too_long(trial: tuple[Any, Point]) -> Any:
            length, point = trial
            # Under `vmap` a run that is done still passes through here, and must not prolong the search.
            return ~(point.value <= here.value + 1e-4 * length * slope) & (length > 1e-6) & (search.idle < 2)

        def shorten(trial: tuple[Any, Point]) -> tuple[Any, Point]:
            length = trial[0] / 3
            return length, point_at(here.weights + length * direction, here.logits + length * change)

        _, there = loop(too_long, shorten, (xp.float32(3), here._replace(value=xp.float32(xp.inf))))
        gradient = gradient_at(there)
        descended = there.value < here.value  # if not, the history misled: forget it
        return Search(
            there,
            gradient,
            descended * xp.concatenate([(there.weights - here.weights).reshape(1, -1), search.moves[:-1]]),
            xp.concatenate([(gradient - search.gradient).reshape(1, -1), search.turns[:-1]]),
            search.steps + 1,
            xp.where(descended & (-slope > TOLERANCE * here.value), 0, search.idle + 1),
        )

    def renew_curvature(search: Search) -> Search:
        precondition = estimate_curvature(search.point.probabilities)
        # Curvature changes most at first, and estimating it costs about a step for every 100 features.
        until = 2 * search.steps + 6 + features // 128
        return loop(
            lambda search: (search.idle < 2) & (search.steps < until),
            partial(step, precondition=precondition),
            search,
        )

    log_counts = xp.log(targets.sum(axis=1, keepdims=True))
    bias = log_counts - log_counts.mean()
    weights = xp.pad(bias, [(0, 0), (features - 1, 0)])
    start = point_at(weights, xp.broadcast_to(bias, targets.shape))
    no_history = xp.zeros((HISTORY, weights.size), x.dtype)
    search = loop(
        lambda search: (search.idle < 2) & (search.steps < MOST_STEPS),
        renew_curvature,
        Search(start, gradient_at(start), no_history, no_history, xp.int32(0), xp.int32(0)),
    )
    return search.point.weights
