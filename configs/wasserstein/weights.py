"""The weights of AE-WD's three rivals, over the range that `ablation.py` gives to its own.

    python train.py configs/wasserstein/weights.py --out runs/wasserstein_weights
    python evaluate.py runs/wasserstein_weights

docs/papers.md gives the results, and the flags for a size that suits a CPU.
"""

from relae_jax import Study
from relae_jax.protocols import WASSERSTEIN

SMALL = ["iris", "hepatitis", "dermatology", "primary_tumor"]
WIDE = ["arrhythmia", "madelon", "secom", "isolet", "cnae9", "musk1"]
WEIGHTS = {"m-ae": "mahalanobis_weight", "ae-bd": "bhattacharyya_weight", "bae+sparsity": "sparsity_weight"}

study = Study(
    **WASSERSTEIN,
    hidden=(30,),
    latent=30,  # the second hidden layer is the code
    code_activation="relu",
    shrinkage=0.1,
    ridge=0.1,
    sparsity_target=0.05,
    runs=[{"model": model, name: w} for model, name in WEIGHTS.items() for w in (0.01, 0.1, 1, 10, 100)],
    sweep={"data": SMALL + WIDE, "seed": range(5)},
)
