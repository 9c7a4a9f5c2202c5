"""MNIST: classes, neighbourhoods and reconstruction at once. The default, wider and for longer.

    python train.py configs/best/mnist_balanced.py --out runs/mnist_balanced
    python evaluate.py runs/mnist_balanced

docs/which-model.md has its figures and its cost.
"""

from relae_jax import Study

study = Study(
    data="mnist",
    latent=32,
    hidden=(512,),
    tower=(256, 256, 256),
    quiet_units=7,
    batch_size=256,
    learning_rate=0.007,
    epochs=36,
)
