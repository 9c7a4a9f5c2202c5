"""The named models, as recipes of parts."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from relae_jax import terms
from relae_jax.core.model import Model
from relae_jax.data.options import DataOptions
from relae_jax.errors import InputError, unknown
from relae_jax.settings import BUILT_IN, OWN_SETTINGS, STATISTICS, declare


def relational(model: Model) -> Model:
    """(1 − α) × the reconstruction + α × the Gram error; the other terms keep their weights."""
    return model.add(replace(model.terms[0], complement="alpha")).add(terms.GRAM)


def denoising(model: Model) -> Model:
    """The encoder sees corrupted rows; every term still compares with the clean ones."""
    return replace(model, corruptions="all")


def variational(model: Model) -> Model:
    return model.add(terms.KL, variational=True)


def neighbours(model: Model) -> Model:
    """Pair each row with one of its neighbours, and keep their codes close."""
    return model.add(terms.CONTRAST, paired=True)


def quiet(model: Model) -> Model:
    """The same contrast on a few units, which are too faint to move the code's Euclidean neighbours."""
    return model.add(terms.QUIET_CONTRAST, paired=model.paired or "unencoded")


PARTS: dict[str, Callable[[Model], Model]] = {
    "relational": relational,
    "denoising": denoising,
    "variational": variational,
    "neighbours": neighbours,
    "affinity": lambda model: model.add(terms.AFFINITY),
    "quiet": quiet,
    "layout": lambda model: model.add(terms.LAYOUT),
    "weight-decay": lambda model: model.add(terms.WEIGHT_DECAY),
    "sparsity": lambda model: model.add(terms.SPARSITY),
    "contraction": lambda model: model.add(terms.CONTRACTION),
    "wasserstein": lambda model: model.add(terms.WASSERSTEIN),
    "mahalanobis": lambda model: model.add(terms.MAHALANOBIS),
    "bhattacharyya": lambda model: model.add(terms.BHATTACHARYYA),
}

BAE = Model((terms.RECONSTRUCTION,))
SAE = BAE.add(terms.WEIGHT_DECAY)

MODELS = {
    "bae": BAE,
    "gae": Model((terms.NEIGHBOURHOOD,), neighbourhoods=True),
    "sae": SAE,
    "dae": denoising(BAE),
    "vae": variational(BAE),
    "cae": BAE.add(terms.CONTRACTION),
    "rae": relational(BAE),
    "rsae": relational(SAE),
    "rdae": relational(denoising(BAE)),
    "rvae": relational(variational(BAE)),
    "ae-wd": BAE.add(terms.WASSERSTEIN),
    "b-ae": BAE,
    "m-ae": BAE.add(terms.MAHALANOBIS),
    "ae-bd": BAE.add(terms.BHATTACHARYYA),
    "knn-rae": neighbours(denoising(BAE)),
}


def get_model(name: str) -> Model:
    """A named model, followed by any parts: `ae-wd+relational`.

    >>> get_model("ae-wd+relational").curves
    ('reconstruction', 'wasserstein', 'gram')
    """
    base, *parts = name.split("+")
    if base not in MODELS:
        raise unknown("model", base, MODELS)
    model = MODELS[base]
    for part in parts:
        if part not in PARTS:
            raise unknown("model part", part, PARTS)
        model = PARTS[part](model)
    return model


def register_model(name: str, model: Model, **defaults: Any) -> None:
    """Make `model` available by `name`. Keywords declare its terms' new settings, which can be swept.

    A float is swept in one program. A word, or a whole number that is not a weight, is static: the terms
    get the Python value, and each value compiles apart.

    >>> import jax.numpy as jnp, relae_jax
    >>> l1 = relae_jax.Term("l1", lambda forward: jnp.abs(forward.code).mean(), weight="l1_weight")
    >>> relae_jax.register_model("l1-rae", get_model("rae").add(l1), l1_weight=0.01)
    >>> study = relae_jax.Study(model="l1-rae+denoising", sweep={"l1_weight": "1e-3:1:4:log"})
    """
    if not isinstance(model, Model) or "+" in name:
        raise InputError(
            "register_model takes a name with no +, and a Model such as get_model('rae').add(term)"
        )
    model = with_own_defaults(model, defaults)
    declare(model.defaults)
    MODELS[name] = model


def with_own_defaults(model: Model, defaults: dict[str, Any]) -> Model:
    """`model` with a default for each setting of its own. One that another part has declared keeps that."""
    own = model.settings - BUILT_IN.keys() - set(model.strengths)
    inherited = {name: OWN_SETTINGS[name][-1] for name in own if name in OWN_SETTINGS}
    defaults = {**inherited, **model.defaults, **defaults}
    if taken := sorted(defaults.keys() & DataOptions.__dataclass_fields__.keys()):
        raise InputError(f"{taken[0]} is a built-in setting; give yours another name")
    if hidden := sorted(own.intersection(STATISTICS)):
        raise InputError(f"{hidden[0]} is a statistic of the training rows; give the setting another name")
    if missing := sorted(own - defaults.keys()):
        raise InputError(f"give {missing[0]} a default, as in register_model(name, model, {missing[0]}=1.0)")
    return replace(model, defaults=defaults)
