"""The named models, as recipes of parts."""

from collections.abc import Callable
from dataclasses import replace

from relae_jax import terms
from relae_jax.core.corruptions import CORRUPTIONS
from relae_jax.core.objective import Model
from relae_jax.errors import InputError, unknown
from relae_jax.study.checks import FIELDS, TERM_SETTINGS


def relational(model: Model) -> Model:
    """(1 − α) × the reconstruction + α × the Gram error; the other terms keep their weights."""
    return model.add(replace(model.terms[0], complement="alpha")).add(terms.GRAM)


def denoising(model: Model) -> Model:
    """The encoder sees corrupted rows; every term still compares with the clean ones."""
    return replace(model, corruptions=CORRUPTIONS)


def variational(model: Model) -> Model:
    return model.add(terms.KL, variational=True)


def neighbours(model: Model) -> Model:
    """Pair each row with one of its neighbours, and keep their codes close."""
    return model.add(terms.CONTRAST, paired=True)


PARTS: dict[str, Callable[[Model], Model]] = {
    "relational": relational,
    "denoising": denoising,
    "variational": variational,
    "neighbours": neighbours,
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
    """A named model, followed by any parts: `ae-wd+relational`."""
    base, *parts = name.split("+")
    if base not in MODELS:
        raise unknown("model", base, MODELS)
    model = MODELS[base]
    for part in parts:
        if part not in PARTS:
            raise unknown("model part", part, PARTS)
        model = PARTS[part](model)
    return model


def register_model(name: str, model: Model, **defaults: float) -> None:
    """Make `model` available by `name`. Keywords declare its terms' new settings, which can be swept."""
    if taken := defaults.keys() & FIELDS.keys():
        raise InputError(f"{taken.pop()} is a built-in setting; set it in the Study")
    if missing := set(model.settings) - FIELDS.keys() - TERM_SETTINGS.keys() - defaults.keys():
        setting = missing.pop()
        raise InputError(f"give {setting} a default, as in register_model({name!r}, model, {setting}=1.0)")
    TERM_SETTINGS.update(defaults)
    MODELS[name] = model
