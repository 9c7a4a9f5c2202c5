"""Paper 2, Fig. 1 and Algorithm 1: K hidden layers of N units, chosen on validation rows.

    python train.py configs/wasserstein/depth_width.py --out runs/wasserstein_depth_width
    python evaluate.py runs/wasserstein_depth_width

docs/papers.md gives the results, and the flags for a size that suits a CPU.
"""

from relae_jax import Study
from relae_jax.protocols import WASSERSTEIN

SMALL = ["iris", "hepatitis", "dermatology", "primary_tumor"]

study = Study(
    **WASSERSTEIN,
    code_activation="relu",
    wasserstein_weight=1,
    sweep={
        "data": SMALL,
        "model": ["ae-wd", "b-ae"],
        "depth": [1, 2, 3, 4, 5, 10, 15, 20],  # K layers, the last of which is the code
        "latent": [10, 20, 30, 50, 100, 200],  # N units in each
        "seed": range(5),
    },
)
