"""A hand-written loop on the functional core: three values of alpha, trained at once under scan and vmap.

python configs/examples/own_loop.py
"""

import jax
import jax.numpy as jnp
import optax

import relae_jax

x = jnp.asarray(relae_jax.load_data("digits").x)
algorithm = relae_jax.autoencoder("rae", optax.adamw(3e-3), hidden=(64,), latent=8)


def train(alpha, key):
    def step(state, key):
        rows, noise = jax.random.split(key)
        return algorithm.step(state, noise, jax.random.choice(rows, x, (128,)), alpha=alpha)

    return jax.lax.scan(step, algorithm.init(key, x), jax.random.split(key, 500))


alphas = jnp.array([0.0, 0.4, 0.8])
states, infos = jax.jit(jax.vmap(train, (0, None)))(alphas, jax.random.key(0))
codes = jax.vmap(algorithm.encode, (0, None))(states, x)
print(*(f"{name}: {curves[:, -50:].mean(axis=1)}" for name, curves in infos.terms.items()), sep="\n")
