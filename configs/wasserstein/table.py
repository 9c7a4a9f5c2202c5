"""Paper 2, Table 2 and Figs. 2 to 4: accuracy and AUC on ten UCI sets, with tests and projections.

    python train.py configs/wasserstein/table.py --out runs/wasserstein_table
    python evaluate.py runs/wasserstein_table --config configs/wasserstein/table.py

docs/papers.md gives the results.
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
    wasserstein_weight=1,
    mahalanobis_weight=1,
    shrinkage=0.1,
    bhattacharyya_weight=1,
    ridge=0.1,
    sparsity_weight=0.1,
    sparsity_target=0.05,
    sweep={
        "data": SMALL + WIDE,
        "model": ["ae-wd", "b-ae", "m-ae", "ae-bd", "bae+sparsity"],  # the last is the paper's SAE
        "seed": range(5),
    },
)

baselines = ["itml", "issml", "mmd-isomap"]
metrics = ["margin", "wasserstein"]
