"""The description of a network, from which its module is built."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
from jax import Array
from jax.nn import initializers

from relae_jax.kernels.sigmoid import gelu, sigmoid, silu

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "gelu": gelu,
    "silu": silu,
    "elu": jax.nn.elu,
    "leaky-relu": jax.nn.leaky_relu,
    "softplus": jax.nn.softplus,
    "tanh": jax.nn.tanh,
    "sigmoid": sigmoid,
    "linear": lambda x: x,
}

INITIALIZERS = {
    "xavier": initializers.xavier_uniform(),
    "fan-in": initializers.variance_scaling(1 / 3, "fan_in", "uniform"),  # U(±1/√inputs), paper 1's Eq. 19
    "he": initializers.he_uniform(),
    "lecun": initializers.variance_scaling(1, "fan_in", "uniform"),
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
    targets: int = 0
    """For terms that read labels: the number of classes, or of numeric targets."""
    label_shape: tuple[int, ...] = ()
    """One row's label."""
    label_type: str = "int32"
    quiet_units: int = 0
    tower: tuple[int, ...] = ()
    """Of the pca network: how many units come from its tower, and that tower's widths."""

    def __post_init__(self) -> None:  # JSON gives lists
        object.__setattr__(self, "shape", tuple(self.shape))
        object.__setattr__(self, "hidden", tuple(self.hidden))
        object.__setattr__(self, "label_shape", tuple(self.label_shape))
        object.__setattr__(self, "tower", tuple(self.tower))
        if self.variational:  # a Gaussian's mean passes through no activation
            object.__setattr__(self, "code_activation", "linear")

    @property
    def features(self) -> int:
        return math.prod(self.shape)

    @property
    def first_width(self) -> int:
        """That of the layer next to the input."""
        return self.hidden[0] if self.hidden else self.latent

    @property
    def is_map(self) -> bool:
        """Whether every unit of the code comes from the tower."""
        return self.quiet_units == self.latent

    @property
    def encoder_outputs(self) -> int:
        """The code's width, or twice that for a mean and a log variance."""
        return self.latent * (2 if self.variational else 1)


def architecture_for(
    settings: Mapping[str, Any], shape: tuple[int, ...], variational: bool, output: str | None
) -> Architecture:
    """The network that the settings mean for rows of this shape. `output` stands in for "auto"."""
    latent, depth = settings["latent"], settings["depth"]
    hidden = (latent,) * (depth - 1) if depth else settings["hidden"]
    quiet = min(settings.get("quiet_units", 0), latent) if settings["network"] == "pca" else 0
    is_image = len(shape) in (2, 3)  # with two axes, it has one channel
    return Architecture(
        network=settings["network"],
        shape=(*shape, 1)[:3] if is_image else (math.prod(shape),),
        hidden=log_widths(math.prod(shape), latent) if settings["width_rule"] else hidden,
        latent=latent,
        activation=settings["activation"],
        code_activation=settings["code_activation"],
        output=(output or "linear") if settings["output"] == "auto" else settings["output"],
        tied=settings["tied"],
        init=settings["init"],
        variational=variational,
        precision=settings["precision"],
        quiet_units=quiet,
        tower=settings["tower"] if 0 < quiet < latent else (),
    )


def log_widths(features: int, latent: int) -> tuple[int, ...]:
    """Paper 1's Eq. 18: each hidden width is the log of the last, while that is above the code's.

    >>> log_widths(784, 2), log_widths(784, 32)
    ((7,), ())
    """
    width = round(math.log(features))
    return (width, *log_widths(width, latent)) if width > latent else ()
