"""MNIST with no knowledge of images: the pixels could come in any order.

    python train.py configs/best/mnist_generic.py --out runs/mnist_generic
    python evaluate.py runs/mnist_generic

About 2 core-minutes. Expect 2.3% test error.
"""

from relae_jax import Study

study = Study(
    data="mnist",
    model="knn-rae",
    hidden=(512, 256, 128),
    latent=32,
    activation="gelu",
    noise=1.0,
    neighbours=10,
    neighbour_weight=0.3,
    contrast_share=0.5,
    batch_size=256,
    learning_rate=0.003,
    warmup_epochs=0.3,
    epochs=35,
    precision="bfloat16",
)
