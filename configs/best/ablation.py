"""What each part of knn-rae adds to the plain autoencoder on MNIST: one small network, three seeds.

    python train.py configs/best/ablation.py --out runs/ablation
    python evaluate.py runs/ablation

About 70 core-seconds. Expect 10% test error from bae and 6% from knn-rae.
"""

from relae_jax import Study

study = Study(
    data="mnist",
    hidden=(128, 128),
    latent=32,
    activation="gelu",
    alpha=0.3,
    relation="centred",
    noise=0.6,
    neighbours=10,
    neighbour_weight=0.1,
    contrast_share=0.3,
    batch_size=128,
    learning_rate=0.003,
    warmup_epochs=0.3,
    epochs=6,
    precision="bfloat16",
    sweep={"model": ["bae", "rae", "dae", "bae+neighbours", "knn-rae"], "seed": range(3)},
)
