"""Defaults that follow the data or another setting."""

import math
from typing import Any

from relae_jax.data.dataset import Dataset
from relae_jax.validation import DATA_OPTIONS, FIELDS

QUICK_SWEEP = {"alpha": "0:1:6"}
"""What `train.py` sweeps on digits when it is given no study."""

TABLE_RECIPE: dict[str, Any] = {"relation": "centred"}
"""Where the defaults for tables differ from those in `settings.py`."""

LEARNING_RATES = {"adam": 2e-3, "sgd": 0.2, "momentum": 0.02}
STEPS, FEWEST_EPOCHS = 3000, 10

_PLAIN = {name: field.default for name, field in FIELDS.items() if name not in DATA_OPTIONS}


def with_defaults(given: dict[str, Any], data: Dataset) -> dict[str, Any]:
    """Every training setting: those given, and the defaults for this kind of data."""
    settings = dict(_PLAIN)
    if not data.is_images:
        settings |= TABLE_RECIPE | {"latent": max(1, min(16, data.x.shape[1] // 2))}
    if given.get("network") == "conv":
        settings["hidden"] = (32, 64, 128)
    settings |= given
    if settings["learning_rate"] is None:
        settings["learning_rate"] = LEARNING_RATES[settings["optimizer"]]
    if settings["code_activation"] is None:
        bounded = settings["activation"] in ("sigmoid", "tanh")
        settings["code_activation"] = settings["activation"] if bounded else "linear"
    if settings["epochs"] is None:
        steps_an_epoch = math.ceil(len(data) / settings["batch_size"])
        settings["epochs"] = max(FEWEST_EPOCHS, math.ceil(STEPS / steps_an_epoch))
    if settings["decay_epochs"] is None:
        settings["decay_epochs"] = float(settings["epochs"])
    return settings
