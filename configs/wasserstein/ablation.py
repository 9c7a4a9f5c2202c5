"""Paper 2's ablation: no Wasserstein term, and its weight on a log scale.

    python train.py configs/wasserstein/ablation.py --out runs/wasserstein_ablation
    python evaluate.py runs/wasserstein_ablation --config configs/wasserstein/ablation.py

docs/papers.md gives the results, and the flags for a size that suits a CPU.
"""

from relae_jax import Study
from relae_jax.protocols import WASSERSTEIN

SMALL = ["iris", "hepatitis", "dermatology", "primary_tumor"]
WIDE = ["arrhythmia", "madelon", "secom", "isolet", "cnae9", "musk1"]

study = Study(
    **WASSERSTEIN,
    hidden=(30,),
    latent=30,  # the second hidden layer is the code
    code_activation="relu",
    sweep={
        "data": SMALL + WIDE,
        "model": ["ae-wd", "b-ae"],
        "wasserstein_weight": "0.01:100:9:log",
        "seed": range(5),
    },
)

metrics = ["margin", "wasserstein"]
