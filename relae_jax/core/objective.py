"""The objective: the weighted sum of a model's terms over one forward pass.

That sum is the definition. Unless `implementation` is "autodiff", the stock reconstruction and Gram terms
take a shortcut to the same value and gradient, through `kernels.last_layer`.
"""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array

from relae_jax import losses
from relae_jax.core.forward import ForwardPass
from relae_jax.core.likelihoods import LIKELIHOODS, Likelihood
from relae_jax.core.model import Model, Term
from relae_jax.errors import InputError
from relae_jax.kernels.last_layer import Form, Target, fused_loss, output_loss
from relae_jax.networks.architecture import Architecture

HAND_DERIVED = {name: LIKELIHOODS[name] for name in ("squared", "cross-entropy")}


def reconstruction_error(forward: ForwardPass) -> Array:
    """The likelihood's error, in the run's units."""
    own = forward.params.get("likelihood")
    error = forward.likelihood.mean_error(forward.x, forward.x_hat, forward.logits, own, forward.values)
    return forward.per_row(forward.x.shape[1] * error, forward.likelihood.unit)


def gram_error(forward: ForwardPass) -> Array:
    """How far the thresholded similarities between rows move, in the run's units."""
    values = forward.values
    x = losses.relate(forward.x, values["relation"], values["mean"])
    x_hat = losses.relate(forward.x_hat, values["relation"], values["mean"])
    revive = values["gram_gradient"] == "reviving"
    return _gram_scale(forward) * losses.gram_loss(x, x_hat, values["cut"], revive=revive)


def objective(model: Model, forward: ForwardPass) -> tuple[Array, dict[str, Array]]:
    """The weighted loss, and each term unweighted."""
    total: Array = jnp.float32(0)
    terms: dict[str, Array] = {}
    if form := last_layer_form(model, forward.likelihood, forward.network.architecture, forward.values):
        total, terms = _last_layer(model, forward, form)
    for term in model.terms:
        if term.loss and term.name not in terms:
            terms[term.name] = scalar_loss(term.loss, term, forward)
            total += term.multiplier(forward.values) * terms[term.name]
    return total, terms


def scalar_loss(loss: Callable[[ForwardPass], Array], term: Term, forward: ForwardPass) -> Array:
    value = loss(forward.seen_by(term))
    if value is None or jnp.shape(value) != ():
        given = "nothing" if value is None else f"an array of shape {jnp.shape(value)}"
        raise InputError(f"term {term.name!r} must give one number, but gave {given}; return a mean")
    return jnp.asarray(value, jnp.float32)


def last_layer_form(
    model: Model, likelihood: Likelihood, a: Architecture, settings: Mapping[str, Any]
) -> Form | None:
    """The shortcut's form; None where there is to be none."""
    stock = {term.loss for term in model.terms} & {reconstruction_error, gram_error}
    known = likelihood is HAND_DERIVED.get(settings["loss"])
    if settings["implementation"] == "autodiff" or not stock or not known:
        return None
    if gram_error not in stock:
        return Form(a.output, settings["loss"], None, a.precision)
    revive = settings["gram_gradient"] == "reviving"
    return Form(a.output, settings["loss"], settings["relation"], a.precision, revive)


def _gram_scale(forward: ForwardPass) -> Array | float:
    """From the mean over pairs to the run's units."""
    literal = forward.values["units"] == "literal"
    return float(len(forward.x)) ** 2 if literal else 1 / forward.values["gram_variance"]


def _last_layer(model: Model, forward: ForwardPass, form: Form) -> tuple[Array, dict[str, Array]]:
    """`objective` for the stock terms alone."""
    n, values = float(len(forward.x)), forward.values
    stock = reconstruction_error, gram_error
    scales = (
        forward.per_row(1 / n, forward.likelihood.unit),
        _gram_scale(forward) / n**2 if form.relation else 0,
    )
    weights = [sum(term.multiplier(values) for term in model.terms if term.loss is loss) for loss in stock]
    cut = values["cut"] if form.relation else 0.0
    target = Target(forward.x, weights[0] * scales[0], weights[1] * scales[1], cut, values["mean"])
    if values["implementation"] == "fused":
        total, errors = fused_loss(*forward.bound.last_layer, target, form)
    else:
        total, errors = output_loss(forward.logits, target, form)
    unweighted = {loss: error * scale for loss, error, scale in zip(stock, errors, scales, strict=True)}
    return total, {term.name: unweighted[term.loss] for term in model.terms if term.loss in unweighted}
