"""What one run's settings mean for its data: which are read, which clash, and the network that they give."""

import math
from typing import Any

import jax
import numpy as np

from relae_jax.core.corruptions import FOR_IMAGES
from relae_jax.core.objective import Model
from relae_jax.data.dataset import Dataset
from relae_jax.data.folds import Fold
from relae_jax.errors import InputError
from relae_jax.networks.architecture import Architecture, log_widths
from relae_jax.settings import Spec


def used_settings(model: Model, settings: dict[str, Any]) -> set[str]:
    """The settings of `Hyper`, and the model's own static ones, that a run reads."""
    used = {"learning_rate", "warmup_epochs", "tolerance", "patience", *model.settings}
    if settings["optimizer"] == "momentum":
        used.add("momentum")
    if settings["kernel"] != "cosine":
        used.discard("temperature")
    if settings["schedule"] != "constant":
        used.add("decay_epochs")
    return used


def check_together(settings: dict[str, Any], used: set[str], data: Dataset, data_name: str) -> None:
    """Refuse settings that cannot go together."""
    for name in ("halve_at", "keep_best"):
        if settings[name] and not settings["validation"]:
            raise InputError(f"{name} chooses on validation rows; add --validation 0.1")
    for first, second in (("all_rows", "folds"), ("depth", "width_rule")):
        if settings[first] and settings[second]:
            raise InputError(f"{first} and {second} cannot go together; choose one")
    for name in ("tied", "pretrain_epochs", "depth", "width_rule"):
        if settings[name] and settings["network"] != "dense":
            raise InputError(f"{name} is for the dense network, not for {settings['network']}")
    unbounded = settings["output"] == "linear" or settings["scaling"] not in ("auto", "minmax")
    if settings["loss"] == "cross-entropy" and unbounded:
        raise InputError("cross-entropy needs a sigmoid output, and scaling auto or minmax")
    if not data.is_images:
        spatial = [name for name in FOR_IMAGES if name in used and settings[name]]
        if spatial or settings["network"] == "conv":
            raise InputError(f"{[*spatial, 'the conv network'][0]} needs images, but {data_name} is a table")


def architecture_for(spec: Spec, model: Model, fold: Fold, pixels: bool) -> Architecture:
    """The network that `spec` means for this fold's rows, which may be `pixels`."""
    data, features = fold.train.dataset, fold.preprocessor.width
    unit_range = spec.loss == "cross-entropy" or (pixels and _within_unit_range(fold))
    hidden = (spec.latent,) * (spec.depth - 1) if spec.depth else spec.hidden
    return Architecture(
        network=spec.network,
        shape=(*data.x.shape[1:], 1)[:3] if data.is_images else (features,),
        hidden=log_widths(features, spec.latent) if spec.width_rule else hidden,
        latent=spec.latent,
        activation=spec.activation,
        code_activation=spec.code_activation or "linear",
        output=("sigmoid" if unit_range else "linear") if spec.output == "auto" else spec.output,
        tied=spec.tied,
        init=spec.init,
        variational=model.variational,
        precision="highest" if _needs_every_bit(spec, fold) else spec.precision,
    )


def _spread_sample(fold: Fold, count: int) -> np.ndarray:
    return fold.train.features(slice(None, None, math.ceil(len(fold.train) / count)))


def _within_unit_range(fold: Fold) -> bool:
    """Whether pixels are still in [0, 1] once scaled: standardized or unscaled bytes are not."""
    sample = _spread_sample(fold, 64)
    return bool(sample.min() >= 0 and sample.max() <= 1)


def _needs_every_bit(spec: Spec, fold: Fold) -> bool:
    """Rounded operands keep the signal only if the spread is at least a sixteenth of the mean."""
    if spec.precision == "highest" or (spec.precision == "float32" and jax.default_backend() == "cpu"):
        return False
    sample = _spread_sample(fold, 512).astype(np.float64)
    return bool(np.sum(sample.mean(axis=0) ** 2) > 16**2 * sample.var(axis=0).sum())
