"""Paper 2, Table 2 and Figs. 2 to 4: accuracy and AUC on ten UCI sets, with tests and projections.

    python train.py configs/wasserstein/table.py --out runs/wasserstein_table
    python evaluate.py runs/wasserstein_table --config configs/wasserstein/table.py

The full protocol wants a GPU, and has not been run; docs/papers.md has flags for a smaller one that
takes minutes on a CPU. There, expect no significant difference between the methods.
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
