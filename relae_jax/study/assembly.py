"""From a run's settings to its `Algorithm`: which parts they name, and which settings those read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import optax
from flax.core import FrozenDict

from relae_jax.core.algorithm import Algorithm
from relae_jax.core.likelihoods import LIKELIHOODS, Likelihood
from relae_jax.core.model import Model
from relae_jax.core.optimizers import OPTIMIZERS, Optimizer
from relae_jax.core.shortcut_check import shortcut_holds
from relae_jax.errors import InputError, unknown
from relae_jax.models import get_model, with_own_defaults
from relae_jax.settings import BUILT_IN, Hyper, Spec
from relae_jax.study.checks import DATA_OPTIONS, check_name, check_value, kind_of
from relae_jax.study.defaults import plain_defaults
from relae_jax.study.recipe import DENSE_ONLY, not_linear

HYPER = frozenset(field.name for field in fields(Hyper))
MODEL_SPEC = frozenset({"relation", "neighbours", "kernel", "gram_gradient", "quiet_units"})
"""The static settings that only some models read."""
OF_THE_TRAINER = frozenset({"batch_size", "pretrain_epochs", "start_from", "schedule"})
"""The static settings that `autoencoder` takes only where a part reads them."""
ALWAYS_READ = frozenset({"latent", "loss", "units", "implementation", "clip_norm", "dropout"})


def find_part(setting: str, name: str) -> Any:
    table: Mapping[str, Any] = OPTIMIZERS if setting == "optimizer" else LIKELIHOODS
    if name not in table:
        raise unknown(setting, name, table)
    return table[name]


@dataclass(frozen=True)
class Parts:
    model: Model
    likelihood: Likelihood
    optimizer: Optimizer

    @classmethod
    def named(cls, settings: Mapping[str, Any]) -> "Parts":
        model, loss, optimizer = (settings[name] for name in ("model", "loss", "optimizer"))
        return cls(get_model(model), find_part("loss", loss), find_part("optimizer", optimizer))

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """Those that the parts bring. An optimizer's yield where the model reads the same setting."""
        model = self.model
        optimizer = {name: v for name, v in self.optimizer.settings.items() if name not in model.settings}
        strengths = {name: 0.0 for name in model.strengths if name not in BUILT_IN}
        defaults = {**strengths, **optimizer, **self.likelihood.settings, **model.defaults}
        if taken := sorted(defaults.keys() & set(DATA_OPTIONS)):
            raise InputError(f"{taken[0]} is a built-in setting; give yours another name")
        return defaults

    def read(self, settings: Mapping[str, Any]) -> set[str]:
        """The settings that a step reads."""
        read = {*ALWAYS_READ, *self.model.settings, *self.likelihood.settings, *self.optimizer.settings}
        if self.optimizer.rate is not None:
            read |= {"learning_rate", "warmup_epochs", "schedule"}
            read |= {"decay_epochs"} if settings["schedule"] != "constant" else set()
        if self.model.paired or self.model.neighbourhoods:
            read.add("neighbours")
        if "kernel" in read and settings["kernel"] != "cosine":
            read.discard("temperature")
        return read

    def may_be_static(self, name: str) -> bool:
        """Whether this is a setting of the user's whose default is a word or a whole number."""
        model = self.model
        numbers = {*model.weights, *model.strengths, *(schedule.setting for schedule in model.schedules)}
        return name not in BUILT_IN and name not in numbers and isinstance(self.defaults[name], str | int)

    def typed(self, name: str, value: Any, static: bool) -> Any:
        """The value of a user's setting, in the type that its parts get."""
        kind = kind_of(self.defaults[name])
        if (kind is str) != isinstance(value, str):
            raise InputError(f"{name} must be a {'word' if kind is str else 'number'} here, not {value!r}")
        return type(self.defaults[name])(value) if static else float(value)

    def algorithm(self, settings: Mapping[str, Any]) -> Algorithm:
        chosen = settings["implementation"]
        if chosen == "auto":  # the kernel is a default only for shapes that have run on a GPU, and none has
            chosen = "plain" if shortcut_holds(self.model, self.likelihood, settings) else "autodiff"
        fixed: Mapping[str, Any] = FrozenDict({**settings, "implementation": chosen})
        return Algorithm(self.model, self.likelihood, self.optimizer, fixed)


def is_whole(values: Collection[Any]) -> bool:
    return all(isinstance(value, str) or float(value).is_integer() for value in values)


def autoencoder(
    model: str | Model = "rae", optimizer: str | optax.GradientTransformation = "adam", **settings: Any
) -> Algorithm:
    """One run as pure functions, for your own `jit`, `scan` and `vmap`. The trainer runs the same step.

    Args:
        model: A name, or a `Model`.
        optimizer: Any optax optimizer, which is used as it is; or a name, which takes `learning_rate`.
        **settings: Those of the network and the loss. Numbers can also be given to `init` and `step`.

    >>> import jax, optax
    >>> x = jax.random.normal(jax.random.key(0), (64, 10))
    >>> algorithm = autoencoder("rae", optax.adamw(1e-2), hidden=(16,), latent=4)
    >>> state, step = algorithm.init(jax.random.key(1), x), jax.jit(algorithm.step)
    >>> state, first = step(state, jax.random.key(2), x, alpha=0.3)
    >>> state, second = step(state, jax.random.key(3), x, alpha=0.3)
    >>> bool(second.loss < first.loss), sorted(second.terms)
    (True, ['gram', 'reconstruction'])
    >>> algorithm.decode(state, algorithm.encode(state, x)).shape
    (64, 10)
    """
    if isinstance(model, str):
        model = get_model(model)
    else:  # it may never have been registered
        own = model.settings - BUILT_IN.keys()
        model = with_own_defaults(model, {name: settings.pop(name) for name in list(settings) if name in own})
    given = {check_name(name): check_value(check_name(name), value) for name, value in settings.items()}
    if isinstance(optimizer, str):
        chosen = find_part("optimizer", optimizer)
    else:
        chosen = Optimizer.ready_made(optimizer)
    parts = Parts(model, find_part("loss", given.get("loss", "squared")), chosen)
    unless_given = {"schedule": "cosine" if "decay_epochs" in given else "constant", "precision": "float32"}
    settings = plain_defaults(unless_given | given, parts.defaults, chosen.rate)
    if settings["decay_epochs"] is None and settings["schedule"] != "constant":
        raise InputError("a schedule needs its length; give decay_epochs")
    read = parts.read(settings) | (Spec.__dataclass_fields__.keys() - MODEL_SPEC - OF_THE_TRAINER)
    if idle := sorted(given.keys() - read):
        raise InputError(f"{idle[0]} has no effect on this model and optimizer; leave it out")
    for name in read - BUILT_IN.keys():
        static = parts.may_be_static(name) and is_whole([settings[name]])
        settings[name] = parts.typed(name, settings[name], static)
    settings["precision"] = settings["precision"].replace("auto", "float32")  # the batches are not known
    check_parts(parts, settings)
    return parts.algorithm({name: settings[name] for name in sorted(read)})


def check_parts(parts: Parts, settings: Mapping[str, Any]) -> None:
    """Refuse settings that cannot go together, whatever the data."""
    if settings["depth"] and settings["width_rule"]:
        raise InputError("depth and width_rule cannot go together; choose one")
    starts_as_pca = settings["network"] == "pca"
    if starts_as_pca and (needed := not_linear(settings, parts.likelihood.output)):
        raise InputError(f"the pca network's code and output are linear, so it cannot have {needed}")
    if "quiet_units" in parts.model.settings and not settings["quiet_units"]:
        raise InputError("the part +quiet needs quiet_units of at least 1")
    for name in (*DENSE_ONLY, *(() if starts_as_pca else ["dropout"])):
        if settings[name] and settings["network"] != "dense":
            raise InputError(f"{name} is for the dense network, not for {settings['network']}")
    if (needed := parts.likelihood.output) and settings["output"] not in ("auto", needed):
        raise InputError(f"{settings['loss']} needs a {needed} output; leave output at auto")
