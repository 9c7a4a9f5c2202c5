"""The settings that all of a paper's configs share. docs/papers.md gives the reasons for them."""

from typing import Any

RELATIONAL: dict[str, Any] = {
    "folds": 10,
    "scaling": "auto",
    # Section VI-A: tied sigmoid layers and plain SGD. Eq. 18 gives one layer for any code of 9 or more.
    "network": "dense",
    "hidden": (),
    "tied": True,
    "activation": "sigmoid",
    "code_activation": "sigmoid",
    "output": "sigmoid",
    "init": "fan-in",
    "loss": "squared",
    "optimizer": "sgd",
    "schedule": "constant",
    "epochs": 400,
    # Not in the paper. The width was chosen for bae, on validation rows.
    "latent": 64,
    "batch_size": 128,
    "units": "unit-free",
    "relation": "dot",
}

WASSERSTEIN: dict[str, Any] = {
    "folds": 5,
    "validation": 0.2,
    "scaling": "minmax",
    "network": "dense",
    "activation": "relu",
    "output": "linear",
    "optimizer": "adam",
    "keep_best": "error",  # Algorithm 2, on validation rows; this uses labels
    # Not in the paper. The rate and warm-up were chosen for b-ae, on validation rows.
    "learning_rate": 0.003,
    "warmup_epochs": 20,  # without it, more ReLU units die on the wide sets
    "schedule": "constant",
    "batch_size": 64,
    "epochs": 500,
    "check_every": 10,
    "tied": False,
    "init": "xavier",
    "loss": "squared",
    "units": "unit-free",
    "precision": "float32",  # and so the exact Wasserstein term
}
