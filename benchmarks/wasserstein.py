"""The Wasserstein term of a sweep: value and gradient, beside a batched `eigh`.

Run: python benchmarks/wasserstein.py [--data NAME_OR_FOLDER]. The rows are the data's first 128, or else
random images with a power-law spectrum. Each run's reconstruction is a clipped projection of another rank.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import tyro
from jax import Array
from timing import median_seconds, print_table

from relae_jax.data.loading import load_data
from relae_jax.losses import gaussian_wasserstein

RUNS, BATCH, SAMPLE = 51, 128, 2_000


def by_eigh(x: Array, x_hat: Array) -> Array:
    """The trace formula, from the eigenvalues of CᵀC on the smaller side, floored to keep it finite."""
    dot = partial(jnp.matmul, precision="highest")
    a, b = ((rows - rows.mean(0)) / (len(rows) - 1) ** 0.5 for rows in (x, x_hat))
    if a.shape[0] <= a.shape[1]:
        cross = dot(a, b.T)
        squares = jnp.linalg.eigvalsh(dot(cross.T, cross))
    else:
        factor = jnp.linalg.qr(a, mode="r")
        squares = jnp.linalg.eigvalsh(dot(dot(factor, dot(b.T, b)), factor.T))
    nuclear = jnp.sqrt(jnp.maximum(squares, 1e-12)).sum()
    return jnp.sum((x - x_hat).mean(0) ** 2) + jnp.sum(a**2) + jnp.sum(b**2) - 2 * nuclear


def in_float64(x: np.ndarray, x_hat: np.ndarray) -> float:
    x, x_hat = x.astype(np.float64), x_hat.astype(np.float64)
    a, b = ((rows - rows.mean(0)) / (len(rows) - 1) ** 0.5 for rows in (x, x_hat))
    nuclear = np.linalg.norm(a @ b.T, "nuc")
    return np.sum((x - x_hat).mean(0) ** 2) + np.sum(a**2) + np.sum(b**2) - 2 * nuclear


def random_rows(features: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    strengths = np.arange(1, features + 1) ** -0.7
    rows = strengths * rng.normal(size=(SAMPLE, features)) @ rng.normal(size=(features, features))
    return np.clip(0.3 + 0.3 * rows / rows.std(), 0, 1)


def reconstructions(rows: np.ndarray) -> np.ndarray:
    mean, directions = rows.mean(0), np.linalg.eigh(np.cov(rows.T))[1]
    ranks = np.linspace(1, min(64, rows.shape[1] // 2), RUNS).astype(int)
    projected = [(rows[:BATCH] - mean) @ directions[:, -k:] @ directions[:, -k:].T + mean for k in ranks]
    return np.clip(projected, 0, 1).astype(np.float32)


def measure(rows: np.ndarray, speed_target: str = "", error_target: str = "") -> dict[str, object]:
    x, x_hats = rows[:BATCH].astype(np.float32), reconstructions(rows)
    truth = np.array([in_float64(x, x_hat) for x_hat in x_hats])
    jobs = {
        name: partial(jax.jit(jax.vmap(jax.value_and_grad(loss, 1), (None, 0))), *jax.device_put((x, x_hats)))
        for name, loss in {"ours": gaussian_wasserstein, "eigh": by_eigh}.items()
    }
    seconds = median_seconds(jobs, repeats=15)
    errors = {name: float(np.abs(np.asarray(job()[0]) / truth - 1).max()) for name, job in jobs.items()}
    return {
        "size": " × ".join(map(str, x_hats.shape)),
        "ours, ms": 1e3 * seconds["ours"],
        "eigh, ms": 1e3 * seconds["eigh"],
        "speed-up": seconds["eigh"] / seconds["ours"],
        "speed-up target": speed_target,
        "our worst error": errors["ours"],
        "eigh's": errors["eigh"],
        "error target": error_target,
    }


def main(data: str | None = None) -> None:
    """Time the Wasserstein term.

    Args:
        data: Images to take the first table row from, such as mnist or a folder of IDX files.
    """
    images = random_rows(784) if data is None else np.asarray(load_data(data).x[:SAMPLE], np.float64)
    targets = ("", "≤ 1e-4") if jax.default_backend() == "cpu" else ("≥ 1.5", "≤ eigh's / 100")
    print(f"Wasserstein term, value and gradient, on {jax.devices()[0].device_kind}\n")
    first = measure(images.reshape(len(images), -1), *targets)
    print_table([first, measure(random_rows(30)), measure(random_rows(4))])


if __name__ == "__main__":
    tyro.cli(main)
