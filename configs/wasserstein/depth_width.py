"""Paper 2, Fig. 1 and Algorithm 1: K hidden layers of N units, chosen on validation rows.

    python train.py configs/wasserstein/depth_width.py --out runs/wasserstein_depth_width
    python evaluate.py runs/wasserstein_depth_width

The full protocol wants a GPU, and has not been run; docs/papers.md has flags for a smaller one that
takes minutes on a CPU. There, expect shallow networks to do best, and the width to matter little.
"""

from relae_jax import Study

SMALL = ["iris", "hepatitis", "dermatology", "primary_tumor"]

study = Study(
    folds=5,
    validation=0.2,
    scaling="minmax",
    network="dense",
    activation="relu",
    code_activation="relu",
    output="linear",
    optimizer="adam",
    keep_best="error",  # Algorithm 2, on validation rows; this uses labels
    # Not in the paper. The rate and warm-up were chosen for b-ae, on validation rows.
    learning_rate=0.003,
    warmup_epochs=20,  # without it, more ReLU units die on the wide sets
    schedule="constant",
    batch_size=64,
    epochs=500,
    check_every=10,
    tied=False,
    init="xavier",
    loss="squared",
    units="unit-free",
    wasserstein_weight=1,
    sweep={
        "data": SMALL,
        "model": ["ae-wd", "b-ae"],
        "depth": [1, 2, 3, 4, 5, 10, 15, 20],  # K layers, the last of which is the code
        "latent": [10, 20, 30, 50, 100, 200],  # N units in each
        "seed": range(5),
    },
)
