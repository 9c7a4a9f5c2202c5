"""MNIST with a convolutional network, small warps and shifts.

    python train.py configs/best/mnist.py --out runs/mnist
    python evaluate.py runs/mnist

Sized for a GPU, and not yet run at this size. On a CPU, add
--hidden 32 64 128 192 --batch-size 128 --epochs 26: about 10 core-minutes, for 0.9% test error.
"""

from relae_jax import Study

study = Study(
    data="mnist",
    model="knn-rae",
    network="conv",
    hidden=(32, 64, 64, 128, 256),
    latent=32,
    activation="leaky-relu",
    noise=0.3,
    warp=0.15,
    shift=1.5,
    neighbours=5,
    neighbour_weight=0.5,
    batch_size=256,
    learning_rate=0.002,
    warmup_epochs=0.3,
    epochs=100,
    precision="bfloat16",
)
