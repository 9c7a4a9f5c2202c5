"""Defaults that follow the data or another setting. `recipe.py` has those of the pca network."""

import math
from collections.abc import Mapping
from typing import Any

from relae_jax.data.dataset import Dataset
from relae_jax.settings import BUILT_IN, Spec

QUICK_SWEEP = {"alpha": "0:1:6"}
"""What `train.py` sweeps on digits when it is given no study."""

TABLE_RECIPE: dict[str, Any] = {
    "model": "knn-rae+relational+weight-decay",
    "scaling": "weighted",
    "relation": "centred",
    "kernel": "cosine",
    "neighbour_weight": 0.25,
    "noise": 0.35,
    "swap": 0.15,
    "weight_decay": 1e-3,
}
"""Where a named model's defaults for tables differ from `settings.py`. `table_defaults` adds the rest.

The model is that of a run which names none and does not get the pca network.
"""

VERSION_1 = {"precision": "float32", "gram_gradient": "literal"}
"""A study keeps the defaults of the format version that it was started in. These differ from today's."""

TABLE_LEARNING_RATES = {"adam": 5e-3, "adamw": 5e-3}
IMAGE_STEPS, TABLE_STEPS, FEWEST_EPOCHS = 3000, 1000, 10
ENOUGH_ROWS = 500_000
"""A long table gets fewer than `FEWEST_EPOCHS`, once they have shown this many rows."""


def plain_defaults(
    given: Mapping[str, Any], of_parts: Mapping[str, Any], rate: float | None
) -> dict[str, Any]:
    """Every setting: those given, and the defaults that need no data. `rate` is the optimizer's."""
    settings = {name: field.default for name, field in BUILT_IN.items()} | dict(of_parts)
    if given.get("network") == "conv":
        settings["hidden"] = (32, 64, 128)
    settings |= given
    if settings["learning_rate"] is None:
        settings["learning_rate"] = rate
    if settings["code_activation"] is None:
        bounded = settings["activation"] in ("sigmoid", "tanh") and settings["network"] != "pca"
        settings["code_activation"] = settings["activation"] if bounded else "linear"
    return settings


def data_defaults(given: dict[str, Any], data: Dataset, version: int, output: str | None) -> dict[str, Any]:
    """The defaults that follow the data. `output` is the one that is given, or that the likelihood needs."""
    settings: dict[str, Any] = dict(VERSION_1) if version == 1 else {}
    if not data.is_images:
        settings |= table_defaults(given, *data.x.shape)
    if output == "counts":
        settings["scaling"] = "none"
    elif output == "sigmoid":
        settings["scaling"] = "auto"  # these need inputs in [0, 1]
    settings["epochs"] = default_epochs(data, (settings | given).get("batch_size", Spec.batch_size))
    return settings


def table_defaults(given: dict[str, Any], rows: int, columns: int) -> dict[str, Any]:
    """The table recipe, with the settings that follow the table's size."""
    latent = given.get("latent", table_latent(columns))
    return TABLE_RECIPE | {
        "latent": latent,
        "hidden": (max(128, 2 * latent),),
        "batch_size": 64 if rows < 50_000 else 256,
        "learning_rate": TABLE_LEARNING_RATES.get(given.get("optimizer", "adam")),
    }


def table_latent(columns: int) -> int:
    return max(1, min(16, columns // 2))


def default_epochs(data: Dataset, batch_size: int) -> int:
    steps_an_epoch = math.ceil(len(data) / batch_size)
    if data.is_images:
        return max(FEWEST_EPOCHS, math.ceil(IMAGE_STEPS / steps_an_epoch))
    fewest = min(FEWEST_EPOCHS, math.ceil(ENOUGH_ROWS / len(data)))
    return max(fewest, math.ceil(TABLE_STEPS / steps_an_epoch))
