"""An adversarial autoencoder: a critic learns to tell codes from N(0, I), and the encoder to fool it.

python train.py configs/examples/adversarial.py
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from relae_jax import Study, Term, models, register_model

critic = nn.Sequential([nn.Dense(64), nn.relu, nn.Dense(1)])


def start(key, architecture):
    return critic.init(key, jnp.zeros(architecture.latent))


def fooling(forward):
    return nn.softplus(-critic.apply(forward.own, forward.code)).mean()


def judging(forward):
    prior = jax.random.normal(forward.key, forward.code.shape)
    real, fake = critic.apply(forward.own, prior), critic.apply(forward.own, forward.code)
    return (nn.softplus(-real) + nn.softplus(fake)).mean()


term = Term("critic", fooling, "critic_weight", init=start, own_loss=judging, optimizer=optax.adam(2e-2, 0.5))
register_model("aae", models.BAE.add(term), critic_weight=0.1)

study = Study(data="digits", model="aae", hidden=[64], latent=4, epochs=60, sweep={"critic_weight": [0, 0.1]})
