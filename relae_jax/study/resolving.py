"""What one run's settings mean for its data: their defaults, which clash, and the network that they give."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from relae_jax.core.corruptions import active_corruptions
from relae_jax.core.inputs import label_format
from relae_jax.data.dataset import Dataset
from relae_jax.data.folds import Fold
from relae_jax.errors import InputError
from relae_jax.host.device import policy
from relae_jax.networks.architecture import Architecture, architecture_for
from relae_jax.networks.network import BUILT_IN_NETWORKS, NETWORKS
from relae_jax.study.assembly import Parts, check_parts, find_part
from relae_jax.study.defaults import data_defaults, plain_defaults
from relae_jax.study.recipe import pca_recipe, starts_as_pca

LEAST_NARROWED = 1 << 22
"""`auto` precision is bfloat16 once batch × features × the first layer's width reaches this."""


def resolve(given: dict[str, Any], data: Dataset, version: int) -> tuple[Parts, dict[str, Any]]:
    """A run's parts, and every one of its settings."""
    output = find_part("loss", given.get("loss", "squared")).output or given.get("output")
    given = {name: v for name, v in given.items() if v is not None or name not in ("learning_rate", "epochs")}
    following = data_defaults(given, data, version, output)
    recipe = pca_recipe(given, data) if starts_as_pca(given, version, output) else {}
    parts = Parts.named(plain_defaults(given, following | recipe, None))
    settings = plain_defaults(given, following | parts.defaults | recipe, parts.optimizer.rate)
    settings["decay_epochs"] = settings["decay_epochs"] or float(settings["epochs"])
    return parts, settings


def check_together(parts: Parts, settings: dict[str, Any], data: Dataset, data_name: str) -> None:
    """Refuse settings that cannot go together, or with this data."""
    check_parts(parts, settings)
    for name in ("halve_at", "keep_best"):
        if settings[name] and not settings["validation"]:
            raise InputError(f"{name} chooses on validation rows; add --validation 0.1")
    if settings["all_rows"] and settings["folds"]:
        raise InputError("all_rows and folds cannot go together; choose one")
    scalings = {"sigmoid": ("auto", "minmax"), "counts": ("none",)}.get(parts.likelihood.output or "")
    scalings = ("none",) if settings["output"] == "counts" else scalings
    if scalings and settings["scaling"] not in scalings:
        raise InputError(f"{settings['loss']} needs scaling {' or '.join(scalings)}")
    if not data.is_images:
        corruptions = active_corruptions(parts.model.strengths, settings)
        spatial = [name for c in corruptions if c.images for name in c.strengths if settings[name]]
        spatial += ["partner_warp"] if settings["partner_warp"] else []
        if spatial or settings["network"] == "conv":
            raise InputError(f"{[*spatial, 'the conv network'][0]} needs images, but {data_name} is a table")


def check_output_range(settings: dict[str, Any], fold: Fold) -> None:
    if settings["output"] == "sigmoid" and np.mean(np.abs(_spread_sample(fold) - 0.5) > 1) > 0.05:
        raise InputError("a sigmoid output gives only values in [0, 1]; use scaling auto or minmax")


def term_labels(data: Dataset) -> np.ndarray | None:
    """The labels as terms get them: class numbers or float32 targets, and 0 where a row has none."""
    if data.y is None:
        return None
    known, classes = data.labelled, data.task == "classification"
    y = np.zeros(data.y.shape, np.int32 if classes else np.float32)
    y[known] = np.unique(data.y[known], return_inverse=True)[1] if classes else data.y[known]
    return y


def fold_architecture(
    parts: Parts, settings: dict[str, Any], fold: Fold, pixels: bool, labels: np.ndarray | None, batch: int
) -> Architecture:
    """The network for this fold's rows, which may be `pixels`, on this device."""
    data, sample = fold.train.dataset, _spread_sample(fold)
    output = parts.likelihood.output
    if output == "counts" and sample.min() < 0:
        raise InputError(f"{settings['loss']} is for counts, but the data holds {sample.min():g}")
    bounded = pixels and sample.min() >= 0 and sample.max() <= 1  # standardized pixels are not
    if not output and bounded and settings["network"] != "pca":
        output = "sigmoid"
    if "quiet_units" not in parts.model.settings and not settings["start_from"]:
        settings = settings | {"quiet_units": 0}
    shape = data.x.shape[1:] if data.is_images else (fold.preprocessor.width,)
    a = replace(architecture_for(settings, shape, parts.model.variational, output), **label_format(labels))
    return replace(a, precision=_precision(a, sample, batch))


def _spread_sample(fold: Fold) -> np.ndarray:
    """Up to 512 evenly spaced training rows, preprocessed."""
    count = max(2, min(512, (1 << 22) // fold.preprocessor.width))
    return fold.train.features(slice(None, None, math.ceil(len(fold.train) / count)))


def _precision(a: Architecture, sample: np.ndarray, batch: int) -> str:
    device, chosen = policy(), a.precision
    if chosen == "auto":
        large = batch * a.features * a.first_width >= LEAST_NARROWED
        ours = NETWORKS.get(a.network) in BUILT_IN_NETWORKS  # the widths say nothing of a user's network
        chosen = "bfloat16" if device.has_bfloat16 and large and ours else "float32"
    if chosen == "highest" or (chosen == "float32" and device.on_cpu):
        return chosen
    # Rounded operands keep the signal only if the spread is at least a sixteenth of the mean.
    sample = sample.astype(np.float64)
    return "highest" if np.sum(sample.mean(axis=0) ** 2) > 16**2 * sample.var(axis=0).sum() else chosen
