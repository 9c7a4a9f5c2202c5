"""Paper 1, Table I: nine models on both data sets, with α chosen on validation rows.

    python train.py configs/relational/table.py --out runs/relational_table
    python evaluate.py runs/relational_table

The full protocol wants a GPU, and has not been run; docs/papers.md has flags for a smaller one that
takes minutes on a CPU. There, expect each relational model to classify about as well as its base.
"""

from relae_jax import Study

study = Study(
    folds=10,
    validation=0.1,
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
    # Not in the paper. The width was chosen for bae, on validation rows.
    latent=64,
    batch_size=128,
    units="unit-free",
    relation="dot",
    quantile=0.5,
    neighbours=5,
    weight_decay=1e-6,
    kl_weight=1,
    noise=1,  # Section IV-B: Gaussian noise with the standard deviation of X, and no other corruption
    **dict.fromkeys(["mask", "swap", "warp", "shift", "crop", "flip", "colour"], 0),
    sweep={
        "data": ["mnist", "cifar10"],
        "model": ["rae", "bae", "gae", "rsae", "sae", "rdae", "dae", "rvae", "vae"],
        "alpha": [0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9],
        "learning_rate": [1, 30],  # 30 suits bae; the variational pair's linear code is unstable at it
    },
)
