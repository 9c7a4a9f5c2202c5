"""A VQ-VAE: each code snaps to the nearest word of a codebook, which follows the codes by a moving average.

python train.py configs/examples/vq_vae.py
"""

import jax
import jax.numpy as jnp

from relae_jax import Study, Term, models, register_model


def follow(forward):  # the state is the codebook (words, latent); a word that no row chose stays
    uses, decay = jax.nn.one_hot(nearest(forward), len(forward.state)).T, forward.values["decay"]
    counts = uses.sum(axis=1, keepdims=True)
    return forward.state + (1 - decay) * (uses @ forward.encoded - counts * forward.state) / counts.clip(1)


def nearest(forward):
    return jnp.sum((forward.encoded[:, None] - forward.state) ** 2, axis=2).argmin(axis=1)


term = Term(
    "commitment",
    lambda forward: jnp.mean((forward.encoded - forward.state[nearest(forward)]) ** 2),
    weight="commitment_weight",
    settings=("words", "decay"),
    state=lambda key, architecture, words: 0.1 * jax.random.normal(key, (words, architecture.latent)),
    update=follow,
    code=lambda forward, code: forward.state[nearest(forward)] + (code - jax.lax.stop_gradient(code)),
)
register_model("vq-vae", models.BAE.add(term), words=32, decay=0.9, commitment_weight=0.25)

study = Study(data="digits", model="vq-vae", hidden=[64], latent=8, epochs=30, sweep={"decay": [0.5, 0.9]})
