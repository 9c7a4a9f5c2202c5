"""A β-VAE whose KL weight warms up. A larger β keeps less information in the code.

python train.py configs/examples/beta_vae.py
"""

import jax.numpy as jnp

from relae_jax import Study, models, register_model


def rising(time, kl_warmup):
    return jnp.minimum(time / kl_warmup, 1)


register_model("beta-vae", models.get_model("vae").with_schedule("kl_weight", rising, kl_warmup=10.0))

study = Study(
    data="digits", model="beta-vae", hidden=[64], latent=8, epochs=30, sweep={"kl_weight": [0.1, 4]}
)
