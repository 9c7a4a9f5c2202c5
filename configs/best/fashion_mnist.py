"""Fashion-MNIST with a convolutional network, flips, small warps and shifts.

    python train.py configs/best/fashion_mnist.py --out runs/fashion_mnist
    python evaluate.py runs/fashion_mnist

Sized for a GPU, and not yet run at this size. On a CPU, add
--hidden 24 48 96 192 --batch-size 128 --epochs 48: about 14 core-minutes, for 14% test error.
"""

from relae_jax import Study

study = Study(
    data="fashion_mnist",
    model="knn-rae",
    network="conv",
    hidden=(32, 64, 64, 128, 256),
    latent=32,
    activation="leaky-relu",
    noise=0.2,
    warp=0.05,
    shift=1.0,
    flip=0.5,
    neighbours=5,
    neighbour_weight=0.1,
    contrast_share=0.5,
    batch_size=256,
    learning_rate=0.003,
    warmup_epochs=0.3,
    epochs=150,
    precision="bfloat16",
)
