"""Paper 2's table with a code of 2, on the four sets that a code of 30 hardly compresses.

    python train.py configs/wasserstein/narrow_code.py --out runs/wasserstein_narrow_code
    python evaluate.py runs/wasserstein_narrow_code --config configs/wasserstein/narrow_code.py

docs/papers.md gives the results.
"""

from relae_jax import Study
from relae_jax.protocols import WASSERSTEIN

SMALL = ["iris", "hepatitis", "dermatology", "primary_tumor"]

study = Study(
    **WASSERSTEIN,
    hidden=(30,),
    latent=2,
    code_activation="linear",
    wasserstein_weight=1,
    mahalanobis_weight=1,
    shrinkage=0.1,
    bhattacharyya_weight=1,
    ridge=0.1,
    sparsity_weight=0.1,
    sparsity_target=0.05,
    sweep={
        "data": SMALL,
        "model": ["ae-wd", "b-ae", "m-ae", "ae-bd", "bae+sparsity"],  # the last is the paper's SAE
        "seed": range(5),
    },
)

baselines = ["itml", "issml", "mmd-isomap"]
metrics = ["margin"]
