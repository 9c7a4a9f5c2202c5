"""A classifier's head on the code, trained on the rows that have a label while all rows are reconstructed.

python train.py configs/examples/semi_supervised.py
"""

import flax.linen as nn
import jax.numpy as jnp
import optax

from relae_jax import Study, Term, models, register_model


def start(key, architecture):
    return nn.Dense(architecture.targets).init(key, jnp.zeros(architecture.latent))


def misclassification(forward):
    logits = nn.Dense(forward.network.architecture.targets).apply(forward.own, forward.code)
    errors = optax.softmax_cross_entropy_with_integer_labels(logits, forward.y)
    return errors.sum(where=forward.labelled) / forward.labelled.sum().clip(1)


head = Term("head", misclassification, weight="head_weight", init=start)
register_model("headed", models.BAE.add(head), head_weight=1.0)

study = Study(data="digits", model="headed", hidden=[64], latent=2, epochs=60, sweep={"head_weight": [0, 1]})
