"""Paper 2's ablation: no Wasserstein term, and its weight on a log scale.

    python train.py configs/wasserstein/ablation.py --out runs/wasserstein_ablation
    python evaluate.py runs/wasserstein_ablation --config configs/wasserstein/ablation.py

The full protocol wants a GPU, and has not been run; docs/papers.md has flags for a smaller one that
takes minutes on a CPU. There, expect no gain in accuracy at any weight, and a loss at 100.
"""

from relae_jax import Study

SMALL = ["iris", "hepatitis", "dermatology", "primary_tumor"]
WIDE = ["arrhythmia", "madelon", "secom", "isolet", "cnae9", "musk1"]

study = Study(
    folds=5,
    validation=0.2,
    scaling="minmax",
    network="dense",
    hidden=(30,),
    latent=30,  # the second hidden layer is the code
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
    sweep={
        "data": SMALL + WIDE,
        "model": ["ae-wd", "b-ae"],
        "wasserstein_weight": "0.01:100:9:log",
        "seed": range(5),
    },
)

metrics = ["margin", "wasserstein"]
