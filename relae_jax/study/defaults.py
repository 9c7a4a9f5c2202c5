"""Defaults that follow the data or another setting."""

import math
from typing import Any

from relae_jax.data.dataset import Dataset
from relae_jax.study.checks import DATA_OPTIONS, FIELDS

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
"""Where the defaults for tables differ from those in `settings.py`. `table_defaults` adds the rest."""

LEARNING_RATES = {"adam": 2e-3, "sgd": 0.2, "momentum": 0.02}
TABLE_LEARNING_RATES = LEARNING_RATES | {"adam": 5e-3}
IMAGE_STEPS, TABLE_STEPS, FEWEST_EPOCHS = 3000, 1000, 10
ENOUGH_ROWS = 500_000
"""A long table gets fewer than `FEWEST_EPOCHS`, once they have shown this many rows."""

_PLAIN: dict[str, Any] = {name: field.default for name, field in FIELDS.items() if name not in DATA_OPTIONS}


def with_defaults(given: dict[str, Any], data: Dataset) -> dict[str, Any]:
    """Every training setting: those given, and the defaults for this kind of data."""
    settings = dict(_PLAIN)
    if not data.is_images:
        settings |= table_defaults(given, *data.x.shape)
    if given.get("network") == "conv":
        settings["hidden"] = (32, 64, 128)
    settings |= given
    if settings["learning_rate"] is None:
        rates = LEARNING_RATES if data.is_images else TABLE_LEARNING_RATES
        settings["learning_rate"] = rates[settings["optimizer"]]
    if settings["code_activation"] is None:
        bounded = settings["activation"] in ("sigmoid", "tanh")
        settings["code_activation"] = settings["activation"] if bounded else "linear"
    if settings["epochs"] is None:
        settings["epochs"] = default_epochs(data, settings["batch_size"])
    if settings["decay_epochs"] is None:
        settings["decay_epochs"] = float(settings["epochs"])
    return settings


def table_defaults(given: dict[str, Any], rows: int, columns: int) -> dict[str, Any]:
    """The table recipe, with the settings that follow the table's size."""
    latent = given.get("latent", max(1, min(16, columns // 2)))
    settings = TABLE_RECIPE | {
        "latent": latent,
        "hidden": (max(128, 2 * latent),),
        "batch_size": 64 if rows < 50_000 else 256,
    }
    if given.get("loss") == "cross-entropy" or given.get("output") == "sigmoid":
        settings["scaling"] = "auto"  # these need inputs in [0, 1]
    return settings


def default_epochs(data: Dataset, batch_size: int) -> int:
    steps_an_epoch = math.ceil(len(data) / batch_size)
    if data.is_images:
        return max(FEWEST_EPOCHS, math.ceil(IMAGE_STEPS / steps_an_epoch))
    return max(
        min(FEWEST_EPOCHS, math.ceil(ENOUGH_ROWS / len(data))), math.ceil(TABLE_STEPS / steps_an_epoch)
    )
