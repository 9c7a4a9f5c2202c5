"""A Huber likelihood, which outlying cells sway less than they do the squared error, and a metric to show it.

python train.py configs/examples/huber.py && python evaluate.py runs/huber --config configs/examples/huber.py
"""

import numpy as np
import optax

from relae_jax import Study, register_likelihood, register_metric

register_likelihood("huber", optax.huber_loss, delta=0.1)
register_metric(
    "median_error", lambda x, code, x_hat, y: np.median(np.abs(x_hat - x)), higher_is_better=False
)

study = Study(
    data="digits",
    model="bae",
    loss="huber",
    hidden=[64],
    latent=8,
    epochs=60,
    sweep={"delta": [0.02, 10]},  # the second is the squared error
    metrics=["median_error"],
)
