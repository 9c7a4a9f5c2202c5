"""The description of a network, from which its module is built."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
from jax import Array
from jax.nn import initializers

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "gelu": jax.nn.gelu,
    "silu": jax.nn.silu,
    "elu": jax.nn.elu,
    "leaky-relu": jax.nn.leaky_relu,
    "softplus": jax.nn.softplus,
    "tanh": jax.nn.tanh,
    "sigmoid": jax.nn.sigmoid,
    "linear": lambda x: x,
}

INITIALIZERS = {
    "xavier": initializers.xavier_uniform(),
    "fan-in": initializers.variance_scaling(1 / 3, "fan_in", "uniform"),  # U(±1/√inputs), paper 1's Eq. 19
    "he": initializers.he_uniform(),
}


@dataclass(frozen=True)
class Architecture:
    """The settings of `Spec` that shape a network, resolved for one data set."""

    network: str
    shape: tuple[int, ...]
    """One preprocessed row: (features,), or (height, width, channels)."""
    hidden: tuple[int, ...]
    latent: int
    activation: str = "relu"
    code_activation: str = "linear"
    output: str = "linear"
    tied: bool = False
    init: str = "xavier"
    variational: bool = False
    precision: str = "float32"

    def __post_init__(self) -> None:  # JSON gives lists
        object.__setattr__(self, "shape", tuple(self.shape))
        object.__setattr__(self, "hidden", tuple(self.hidden))

    @property
    def features(self) -> int:
        return math.prod(self.shape)

    @property
    def encoder_outputs(self) -> int:
        """The code's width, or twice that for a mean and a log variance."""
        return self.latent * (2 if self.variational else 1)


def log_widths(features: int, latent: int) -> tuple[int, ...]:
    """Paper 1's Eq. 18: each hidden width is the log of the last, while that is above the code's.

    >>> log_widths(784, 2), log_widths(784, 32)
    ((7,), ())
    """
    width = round(math.log(features))
    return (width, *log_widths(width, latent)) if width > latent else ()
