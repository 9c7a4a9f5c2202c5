"""Paper 1, Fig. 3, on MNIST: reconstruction error against α, with BAE and GAE.

    python train.py configs/relational/alpha_mnist.py --out runs/relational_alpha_mnist
    python evaluate.py runs/relational_alpha_mnist

530 runs of 400 epochs. The full protocol wants a GPU, and has not been run; docs/papers.md has flags for
a smaller one that takes minutes on a CPU. There, expect an MSE level with BAE's at small α, and above it
from 0.5.
"""

from relae_jax import Study

study = Study(
    data="mnist",
    folds=10,
    scaling="auto",
    # Section VI-A: tied sigmoid layers and plain SGD. Eq. 18 gives one layer for any code of 9 or more.
    network="dense",
    hidden=(),
    tied=True,
    activation="sigmoid",
    code_activation="sigmoid",
    output="sigmoid",
    init="fan-in",
    loss="squared",
    optimizer="sgd",
    schedule="constant",
    epochs=400,
    # Not in the paper. The width and rate were chosen for bae, on validation rows.
    latent=64,
    learning_rate=30,
    batch_size=128,
    units="unit-free",
    relation="dot",
    quantile=0.5,
    neighbours=5,
    sweep={"model": ["rae", "bae", "gae"], "alpha": "0:1:51"},
)
