"""A masked autoencoder: square patches of each image are hidden, and the loss is on those alone.

python train.py configs/examples/masked.py
"""

import jax
import jax.numpy as jnp

from relae_jax import Model, Study, Term, register_corruption, register_model

HIDDEN = -0.1  # no pixel has this value


def hide_patches(key, images, share):
    n, height, width, _ = images.shape
    hidden = jax.random.uniform(key, (n, (height + 1) // 2, (width + 1) // 2, 1)) < share
    return jnp.where(hidden.repeat(2, axis=1).repeat(2, axis=2)[:, :height, :width], HIDDEN, images)


def hidden_error(forward):
    hidden = forward.inputs == HIDDEN
    return (
        jnp.sum((forward.x_hat - forward.x) ** 2, where=hidden)
        / hidden.sum().clip(1)
        / forward.values["variance"]
    )


register_corruption("patches", hide_patches, images=True)
register_model("mae", Model((Term("hidden", hidden_error),), corruptions=("patches",)), patches=0.5)

study = Study(data="digits", model="mae", hidden=[128], latent=16, epochs=60, sweep={"patches": [0.25, 0.5]})
