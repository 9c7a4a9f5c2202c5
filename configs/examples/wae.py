"""A Wasserstein autoencoder: the maximum mean discrepancy makes the codes, together, look like N(0, I).

python train.py configs/examples/wae.py
"""

import jax
import jax.numpy as jnp

from relae_jax import Study, Term, models, register_model


def closeness(a, b):
    """The mean inverse multiquadric kernel between different rows."""
    scale = 2 * a.shape[1]
    kernel = scale / (scale + jnp.sum((a[:, None] - b[None]) ** 2, axis=2))
    return kernel.mean(where=~jnp.eye(len(a), dtype=bool))


def mmd(forward):
    code, prior = forward.code, jax.random.normal(forward.key, forward.code.shape)
    return closeness(code, code) + closeness(prior, prior) - 2 * closeness(code, prior)


register_model("wae", models.BAE.add(Term("mmd", mmd, weight="mmd_weight")), mmd_weight=10.0)

study = Study(data="digits", model="wae", hidden=[64], latent=8, epochs=30, sweep={"mmd_weight": [0, 10]})
