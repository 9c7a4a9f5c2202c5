"""Paper 1, Table I: nine models on both data sets, with α chosen on validation rows.

    python train.py configs/relational/table.py --out runs/relational_table
    python evaluate.py runs/relational_table

docs/papers.md gives the results, and the flags for a size that suits a CPU.
"""

from relae_jax import Study
from relae_jax.protocols import RELATIONAL

MODELS = ["rae", "bae", "gae", "rsae", "sae", "rdae", "dae", "rvae", "vae"]
# Each model's SGD rate, as rates.py chooses it on validation rows.
RATES = {"mnist": [30, 100, 100, 30, 100, 30, 100, 3, 3], "cifar10": [30, 30, 30, 30, 30, 30, 30, 1, 1]}

study = Study(
    **RELATIONAL,
    validation=0.1,
    # Not in the paper.
    quantile=0.5,
    neighbours=5,
    weight_decay=1e-6,
    kl_weight=1,
    noise=1,  # Section IV-B: Gaussian noise with the standard deviation of X, and no other corruption
    **dict.fromkeys(["mask", "swap", "warp", "shift", "crop", "flip", "colour"], 0),
    runs=[
        {"data": data, "model": model, "learning_rate": rate}
        for data, rates in RATES.items()
        for model, rate in zip(MODELS, rates, strict=True)
    ],
    sweep={"alpha": [0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]},
)
