"""The sweep that paper 1 leaves out: the threshold t of Eq. 10, as a quantile of the similarities.

    python train.py configs/relational/threshold.py --out runs/relational_threshold
    python evaluate.py runs/relational_threshold --config configs/relational/threshold.py

docs/papers.md gives the results, and the flags for a size that suits a CPU.
"""

from relae_jax import Study
from relae_jax.protocols import RELATIONAL

study = Study(
    **RELATIONAL,
    validation=0.1,
    sweep={
        "data": ["mnist", "cifar10"],
        "model": ["rae", "bae"],
        "alpha": [0.1, 0.3, 0.5, 0.8],
        "quantile": [0, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99],
        "learning_rate": [10, 30],  # 30 suits the median cut; with no cut or a high one, some runs saturate
    },
)

metrics = ["gram_error"]
