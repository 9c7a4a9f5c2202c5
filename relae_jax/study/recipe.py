"""The default method, as settings that follow the data's rows and columns and the code's width.

docs/which-model.md has the same rules as a table.
"""

import math
from collections.abc import Mapping
from typing import Any

from relae_jax.data.dataset import Dataset
from relae_jax.data.folds import HELD_OUT_SHARE
from relae_jax.settings import Spec
from relae_jax.study.defaults import table_latent
from relae_jax.terms import OF_QUIET_CONTRAST

SMALL, FEATURES, MAP = "rdae+affinity", "rdae+affinity+quiet", "rdae+quiet+layout"
"""The models. Their Gram term and corruptions are off until a setting turns them on."""

DENSE_ONLY = ("tied", "pretrain_epochs", "depth", "width_rule")
OF_KNN_RAE = ("neighbour_weight", "contrast_share", "neighbour_share", "kernel", "temperature")
OF_QUIET_UNITS = ("neighbours", "tower", "quiet_weight", *OF_QUIET_CONTRAST)
FEW_ROWS, MANY_ROWS, WIDE_CODE = 1000, 30_000, 64
WARM_UP_SHARE, CHECKS = 0.05, 8


def not_linear(settings: Mapping[str, Any], output: str | None) -> str | None:
    """What these settings ask for that PCA is not, if anything. `output` is the likelihood's."""
    if (output := output or settings.get("output")) not in (None, "auto", "linear"):
        return f"a {output} output"
    return None if (code := settings.get("code_activation")) in (None, "linear") else f"a {code} code"


def starts_as_pca(given: Mapping[str, Any], version: int, output: str | None) -> bool:
    """Whether the run gets `pca_recipe`. Settings that only a plain network can obey get one.

    Most count at any value, so that the runs of a sweep over them differ in nothing else.
    """
    if "network" in given:
        return given["network"] == "pca"
    plain = given.keys() & {"model", *DENSE_ONLY, *OF_KNN_RAE} or not_linear(given, output)
    return version > 1 and not plain


def pca_recipe(given: Mapping[str, Any], data: Dataset) -> dict[str, Any]:
    """The defaults of the pca network. With another model, only those of the network and its training."""
    rows, columns = _training_rows(given, data), math.prod(data.x.shape[1:])
    latent = given.get("latent", Spec.latent if data.is_images else table_latent(columns))
    quiet = given.get("quiet_units", _quiet_units(given, rows, columns, latent))
    is_map = quiet >= latent and "+quiet" in given.get("model", MAP)
    network, objective, steps = _map(rows) if is_map else _features(rows, latent)
    # The warm-up and the checks follow the default length, so that more epochs extend a stored run.
    epochs = math.ceil(steps / math.ceil(rows / given.get("batch_size", network["batch_size"])))
    settings = network | {
        "network": "pca",
        "latent": latent,
        "quiet_units": quiet if given.get("model") is None else max(quiet, 1),
        "scaling": "geometry",
        "activation": "gelu",
        "init": "lecun",
        "optimizer": "adamw",
        "schedule": "linear",
        "epochs": epochs,
        "warmup_epochs": round(WARM_UP_SHARE * epochs, 3),
    }
    if given.get("optimizer", "adamw") not in ("adam", "adamw"):
        settings["learning_rate"] = None
    if given.get("model", SMALL) not in (SMALL, FEATURES, MAP):
        del settings["weight_decay"]  # which may be the weight of one of its terms
        return settings | objective
    model = MAP if is_map else FEATURES if quiet else SMALL
    off = {"alpha": 0.0, "noise": 0.0, "swap": 0.0}
    check_every = 1 if given.get("keep_best") else math.ceil(epochs / CHECKS)
    method = {"model": model, "relation": "centred", "guard": True, "check_every": check_every}
    return settings | objective | off | method


def _quiet_units(given: Mapping[str, Any], rows: int, columns: int, latent: int) -> int:
    if latent in (2, 3) and latent < columns // 2:
        return latent
    if rows >= FEW_ROWS and columns >= 6 * latent and latent >= 8:
        return min(8, latent // 4) if rows >= MANY_ROWS else min(4, latent // 8)
    asked = given.keys() & OF_QUIET_UNITS or "+quiet" in given.get("model", "")
    return max(1, min(4, latent // 8)) if asked else 0


def _features(rows: int, latent: int) -> tuple[dict[str, Any], dict[str, Any], float]:
    """The settings of the network and its training, those of the terms, and the number of steps."""
    few = rows < FEW_ROWS
    network = {
        "hidden": (max(128 if few else 256, 4 * latent),),
        "batch_size": 128,
        "learning_rate": 0.01,
        "weight_decay": float(f"{25 / math.sqrt(rows):.3g}"),
    }
    objective = {
        "affinity_weight": 15.0 if few else 5.0,
        "perplexity": 20.0 if few else 10.0,
        "neighbours": 3,
    }
    if latent > WIDE_CODE and not few:  # its large network soon overfits
        network |= {"batch_size": 256, "learning_rate": 0.005}
        return network, objective | {"perplexity": 15.0}, min(5000, 8 * math.sqrt(rows))
    return network, objective, min(10_000, 30 * math.sqrt(rows))


def _map(rows: int) -> tuple[dict[str, Any], dict[str, Any], float]:
    network = {"hidden": (128,) * 5, "batch_size": 256, "learning_rate": 0.01, "weight_decay": 0.02}
    objective = {"quiet_weight": 1.0, "exaggeration": 2.0, "kernel_power": 1.0, "partner_noise": 1.0}
    return network, objective, min(5000, 35 * math.sqrt(rows))


def _training_rows(given: Mapping[str, Any], data: Dataset) -> int:
    """About how many rows a fold trains on."""
    held_out = 0 if given.get("all_rows") or data.test is not None else HELD_OUT_SHARE
    held_out = 1 / given["folds"] if given.get("folds") else held_out
    return math.ceil(len(data) * (1 - held_out) * (1 - given.get("validation", 0)))
