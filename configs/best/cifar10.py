"""CIFAR-10 with a convolutional network, crops, flips and colour changes.

    python train.py configs/best/cifar10.py --out runs/cifar10
    python evaluate.py runs/cifar10

Sized for a GPU, and not yet run at this size. On a CPU, add
--hidden 24 48 96 192 --batch-size 128 --epochs 35: about 15 core-minutes, for 47% test error
on a lossy JPEG copy of the images.
"""

from relae_jax import Study

study = Study(
    data="cifar10",
    model="knn-rae",
    network="conv",
    hidden=(64, 128, 128, 256, 256, 512),
    latent=32,
    activation="leaky-relu",
    noise=0.0,
    crop=0.4,
    flip=0.5,
    colour=0.6,
    kernel="cosine",
    temperature=0.2,
    neighbours=1,
    neighbour_share=0.0,  # photographs with like pixels seldom show like things: pair two views of one
    neighbour_weight=2.0,
    batch_size=256,
    learning_rate=0.002,
    warmup_epochs=0.3,
    epochs=300,
    precision="bfloat16",
)
