"""The SGD rate, which paper 1 does not give: the same short search for each of its nine models.

    python train.py configs/relational/rates.py --out runs/relational_rates
    python evaluate.py runs/relational_rates

A model takes the lowest rate whose validation MSE is within 1% of its best. docs/papers.md lists them.
"""

from relae_jax import Study
from relae_jax.protocols import RELATIONAL

study = Study(
    **RELATIONAL | {"folds": None, "epochs": 10},
    validation=0.1,
    alpha=0.3,
    quantile=0.5,
    neighbours=5,
    weight_decay=1e-6,
    kl_weight=1,
    noise=1,  # Section IV-B: Gaussian noise with the standard deviation of X, and no other corruption
    **dict.fromkeys(["mask", "swap", "warp", "shift", "crop", "flip", "colour"], 0),
    sweep={
        "data": ["mnist", "cifar10"],
        "model": ["rae", "bae", "gae", "rsae", "sae", "rdae", "dae", "rvae", "vae"],
        "learning_rate": [0.3, 1, 3, 10, 30, 100, 300],
    },
)
