"""Paper 1, Fig. 3, on CIFAR-10: reconstruction error against α, with BAE and GAE.

    python train.py configs/relational/alpha_cifar10.py --out runs/relational_alpha_cifar10
    python evaluate.py runs/relational_alpha_cifar10

530 runs of 400 epochs. docs/papers.md gives the results, and the flags for a size that suits a CPU.
"""

from relae_jax import Study
from relae_jax.protocols import RELATIONAL

study = Study(
    **RELATIONAL,
    data="cifar10",
    # Not in the paper. rates.py chooses this rate for rae, on validation rows.
    learning_rate=30,
    quantile=0.5,
    neighbours=5,
    sweep={"model": ["rae", "bae", "gae"], "alpha": "0:1:51"},
)
