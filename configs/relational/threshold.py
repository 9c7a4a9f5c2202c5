"""The sweep that paper 1 leaves out: the threshold t of Eq. 10, as a quantile of the similarities.

    python train.py configs/relational/threshold.py --out runs/relational_threshold
    python evaluate.py runs/relational_threshold --config configs/relational/threshold.py

The full protocol wants a GPU, and has not been run; docs/papers.md has flags for a smaller one that
takes minutes on a CPU. There, expect the cut to matter little, until a high one leaves too few
similarities.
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
    # Not in the paper. The width and rate were chosen for bae, on validation rows.
    latent=64,
    learning_rate=30,
    batch_size=128,
    units="unit-free",
    relation="dot",
    sweep={
        "data": ["mnist", "cifar10"],
        "model": ["rae", "bae"],
        "alpha": [0.1, 0.3, 0.5, 0.8],
        "quantile": [0, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99],
    },
)

metrics = ["gram_error"]
