"""MNIST with a dense network, small warps and shifts.

    python train.py configs/best/mnist_dense.py --out runs/mnist_dense
    python evaluate.py runs/mnist_dense

About 3 core-minutes. Expect 1.2% test error.
"""

from relae_jax import Study

study = Study(
    data="mnist",
    model="knn-rae",
    hidden=(512, 256, 256, 128),
    latent=32,
    activation="gelu",
    noise=0.3,
    warp=0.2,
    shift=1.5,
    neighbours=5,
    neighbour_weight=1.0,
    batch_size=256,
    learning_rate=0.003,
    warmup_epochs=0.3,
    epochs=55,
    precision="bfloat16",
)
