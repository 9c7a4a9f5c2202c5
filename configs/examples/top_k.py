"""A top-k sparse autoencoder: only each row's k largest units reach the decoder, or come out of `encode`.

python train.py configs/examples/top_k.py
"""

import jax
import jax.numpy as jnp

from relae_jax import Study, Term, models, register_model


def keep_largest(forward, code):
    smallest_kept = jax.lax.top_k(code, forward.values["k"])[0][:, -1:]
    return jnp.where(code >= smallest_kept, code, 0)


register_model("top-k", models.BAE.add(Term("top_k", settings=("k",), code=keep_largest)), k=8)

study = Study(data="digits", model="top-k", hidden=[], latent=64, epochs=30, sweep={"k": [2, 8]})
