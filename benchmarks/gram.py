"""The Gram loss on many rows: value and gradient, beside dense autodiff.

Run: python benchmarks/gram.py. On a GPU the dense form needs about 42 GiB.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from timing import median_seconds, print_table

from relae_jax.losses import gram_loss

FEATURES = 784
THRESHOLD = 196.0  # the median similarity of uniform rows
MEMORY_TARGET_GIB = 0.5
# Name: rows, number type, precision of the products, least speed-up.
CPU_CASES = {"float32": (8_192, jnp.float32, "highest", 1.8)}
GPU_CASES = {
    "bfloat16": (61_440, jnp.bfloat16, "default", 2.5),
    "TF32": (61_440, jnp.float32, "default", 1.5),
}


def dense(x: Array, x_hat: Array, threshold: Array, precision: str) -> Array:
    def kept(rows: Array) -> Array:
        gram = jnp.matmul(rows, rows.T, precision=precision, preferred_element_type=jnp.float32)
        return jnp.where(gram >= threshold, gram, 0)

    return jnp.mean((kept(x_hat) - kept(x)) ** 2)


def with_gradient(loss: Callable[..., Array], precision: str) -> jax.stages.Wrapped:
    return jax.jit(jax.value_and_grad(partial(loss, precision=precision), argnums=1))


def speed(name: str, rows: int, dtype: type, precision: str, target: float) -> dict[str, object]:
    x = jax.random.uniform(jax.random.key(0), (rows, FEATURES), dtype)
    x_hat = x + 0.1 * jax.random.normal(jax.random.key(1), x.shape, dtype)
    losses: dict[str, Callable[..., Array]] = {"ours": gram_loss, "dense": dense}
    jobs = {key: partial(with_gradient(loss, precision), x, x_hat, THRESHOLD) for key, loss in losses.items()}
    seconds = median_seconds(jobs)
    return {
        "size": f"{rows:,} × {FEATURES}",
        "type": name,
        "gram_loss, ms": 1e3 * seconds["ours"],
        "dense autodiff, ms": 1e3 * seconds["dense"],
        "speed-up": seconds["dense"] / seconds["ours"],
        "target": f"≥ {target}",
    }


def memory(name: str, rows: int, dtype: type, precision: str, threshold: float | None) -> dict[str, object]:
    x = jax.ShapeDtypeStruct((rows, FEATURES), dtype)
    analysis = with_gradient(gram_loss, precision).lower(x, x, threshold).compile().memory_analysis()
    assert analysis is not None
    return {
        "size": f"{rows:,} × {FEATURES}",
        "type": name,
        "threshold": "no" if threshold is None else "yes",
        "temporaries, GiB": analysis.temp_size_in_bytes / 2**30,
        "target": f"< {MEMORY_TARGET_GIB}",
    }


def main() -> None:
    cases = CPU_CASES if jax.default_backend() == "cpu" else GPU_CASES
    print(f"Gram loss, value and gradient, on {jax.devices()[0].device_kind}\n")
    print_table([speed(name, *case) for name, case in cases.items()])
    print_table(
        [
            memory(name, max(rows, 60_000), dtype, precision, threshold)
            for name, (rows, dtype, precision, _) in cases.items()
            for threshold in (THRESHOLD, None)
        ]
    )


if __name__ == "__main__":
    main()
