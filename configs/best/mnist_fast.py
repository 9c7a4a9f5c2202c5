"""MNIST: UMAP's error in seconds, with no knowledge of images.

    python train.py configs/best/mnist_fast.py --out runs/mnist_fast
    python evaluate.py runs/mnist_fast

About 10 seconds on two cores. Expect 3.9% test error.
"""

from relae_jax import Study

study = Study(
    data="mnist",
    model="knn-rae",
    hidden=(256, 128, 128),
    latent=32,
    activation="gelu",
    noise=1.0,
    neighbours=5,
    neighbour_weight=0.15,
    contrast_share=0.4,
    batch_size=128,
    learning_rate=0.005,
    warmup_epochs=0.2,
    epochs=4,
    precision="bfloat16",
)
