"""Whether the hand-derived last layer still equals the terms that it stands for.

Somebody who edits `losses.gram_loss` then trains with the edit, by autodiff, and not with the old formula.
"""

import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from relae_jax import losses
from relae_jax.core.calling import Values
from relae_jax.core.forward import Batch, ForwardPass
from relae_jax.core.likelihoods import Likelihood
from relae_jax.core.model import Model, Term
from relae_jax.core.objective import gram_error, last_layer_form, objective, reconstruction_error
from relae_jax.host.tracing import QUICK_COMPILE
from relae_jax.kernels.last_layer import Form
from relae_jax.networks.architecture import Architecture
from relae_jax.networks.network import Network

_TINY = Architecture("dense", (5,), (), 2, output="sigmoid", precision="highest")
_STOCK = Term("reconstruction", reconstruction_error), Term("gram", gram_error)


def shortcut_holds(model: Model, likelihood: Likelihood, settings: Mapping[str, Any]) -> bool:
    form = last_layer_form(model, likelihood, _TINY, settings)
    definitions = losses.gram_loss, losses.squared_error, losses.cross_entropy, losses.relate
    return form is None or _agree(form, likelihood, settings["units"], definitions)


@cache
def _agree(form: Form, likelihood: Likelihood, units: str, definitions: tuple[Any, ...]) -> bool:
    """Compare both forms' values and gradients on a tiny batch. `definitions` only key the cache."""
    waves = np.sin(np.arange(70, dtype=np.float32) ** 2).reshape(2, 7, 5)
    x, logits = 0.5 + 0.5 * waves[0], 0.5 + 2 * waves[1]
    values = {"loss": form.loss, "units": units, "relation": form.relation, "mean": x.mean(axis=0)}
    values |= {"cut": {"dot": 1.4, "cosine": 0.75}.get(form.relation or "", 0.02)}
    values |= {"gram_gradient": "reviving" if form.revive else "literal"}
    values |= {"variance": 0.3, "entropy": 0.6, "gram_variance": 0.2}
    model, network = Model(_STOCK if form.relation else _STOCK[:1]), Network.named(_TINY)

    def loss(logits: Array, implementation: str) -> Array:
        parts: Any = dict.fromkeys(field.name for field in fields(ForwardPass))  # the stock terms read few
        parts |= {"network": network, "likelihood": likelihood, "params": {}, "batch": Batch(x[:, None])}
        parts |= {"values": Values({"implementation": implementation}, values), "logits": logits}
        forward = ForwardPass(**parts | {"x_hat": jax.nn.sigmoid(logits)})
        return objective(model, forward)[0]

    def both(logits: Array) -> list[Array]:
        return [jnp.append(*jax.value_and_grad(loss)(logits, how)) for how in ("plain", "autodiff")]

    with ThreadPoolExecutor(1) as thread:  # which is outside any trace of the caller's
        shortcut, definition = thread.submit(jax.jit(both, compiler_options=QUICK_COMPILE), logits).result()
    agree = np.allclose(shortcut, definition, rtol=1e-3, atol=1e-4 * np.abs(definition).max())
    if not agree:
        warnings.warn(
            "the stock losses were edited, so they train by autodiff and not by the shortcut", stacklevel=2
        )
    return agree
