"""MNIST: classes, neighbourhoods and reconstruction at once. The contrast gets ten of the 32 units.

    python train.py configs/best/mnist_balanced.py --out runs/mnist_balanced
    python evaluate.py runs/mnist_balanced

About 75 core-seconds. Expect 2.7% test error, an MSE of 0.0064 and a recall@10 of 0.61.
"""

from relae_jax import Study

study = Study(
    data="mnist",
    model="knn-rae",
    hidden=(512, 256, 128),
    latent=32,
    activation="gelu",
    noise=0.6,
    neighbours=10,
    neighbour_weight=0.1,
    contrast_share=0.3,
    batch_size=256,
    learning_rate=0.003,
    warmup_epochs=0.3,
    epochs=20,
    precision="bfloat16",
)
