"""The sweeps that `sweeps.py` times, and the least time that a step of each could take."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from timing import median_seconds

BATCH = 128


@dataclass(frozen=True)
class Workload:
    """Tied sigmoid layers. `runs` values of the model's weight are swept on each fold."""

    shape: tuple[int, ...]
    widths: tuple[int, ...]
    model: str = "rae"
    optimizer: str = "sgd"
    runs: int = 51
    rows: int | None = None
    """Fixed for a small table; otherwise chosen for the device."""

    @property
    def layers(self) -> list[tuple[int, int]]:
        return list(pairwise((math.prod(self.shape), *self.widths)))

    @property
    def rate(self) -> float:
        return 0.1 if self.optimizer == "sgd" else 1e-3

    def data(self, rows: int) -> np.ndarray:
        """Mostly dark values in [0, 1], like MNIST's. The time of a step does not depend on them."""
        return np.random.default_rng(0).random((rows, *self.shape), np.float32) ** 6 + np.float32(1e-4)

    def floor_seconds(self, precision: str) -> float:
        """One run's step at the device's measured peak: its products, or else its weights' traffic."""
        weights = sum(inputs * outputs for inputs, outputs in self.layers)
        features = self.layers[0][0]
        # Six products a layer, less the gradient of the inputs; two of batch × batch × features.
        operations = 2 * BATCH * (6 * weights - math.prod(self.layers[0]) + 2 * BATCH * features)
        traffic = 4 * weights * (2 if self.optimizer == "sgd" else 6)  # read and write weights and moments
        cached = jax.default_backend() == "cpu"  # a CPU can keep a run's weights in its cache
        return max(operations / peak_operations(precision), 0 if cached else traffic / peak_bytes())


WORKLOADS = {
    "shallow": Workload((28, 28), (64,)),
    "deep": Workload((28, 28), (256, 32), optimizer="adam"),
    "cifar": Workload((32, 32, 3), (64,)),
    "ae-wd": Workload((28, 28), (64,), model="ae-wd"),
    "rvae": Workload((28, 28), (64,), model="rvae"),
    "table": Workload((30,), (30, 15), optimizer="adam", rows=500),
    "one-run": Workload((28, 28), (64,), runs=1),
}


@cache
def peak_operations(precision: str) -> float:
    size = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size), precision)
    product = jax.jit(lambda a: jnp.dot(a, a, preferred_element_type=jnp.float32))
    return 2 * size**3 / median_seconds({"product": lambda: product(matrix)})["product"]


@cache
def peak_bytes() -> float:
    vector, double = jnp.ones(1 << 28), jax.jit(lambda a: 2 * a)
    return 2 * vector.nbytes / median_seconds({"copy": lambda: double(vector)})["copy"]
