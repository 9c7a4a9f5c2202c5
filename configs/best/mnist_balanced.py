"""MNIST: classes, neighbourhoods and reconstruction at once. The default, wider and with warped neighbours.

    python train.py configs/best/mnist_balanced.py --out runs/mnist_balanced
    python evaluate.py runs/mnist_balanced

docs/which-model.md has its figures and its cost.
"""

from relae_jax import Study

study = Study(
    data="mnist",
    latent=32,
    hidden=(768,),
    tower=(256, 256, 256, 256),
    quiet_units=5,
    partner_noise=0.5,
    partner_warp=0.15,
    batch_size=256,
    learning_rate=0.007,
    epochs=32,
)
