"""A model is a list of weighted loss terms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import optax
from flax.core import FrozenDict
from jax import Array

from relae_jax.core.corruptions import CORRUPTIONS
from relae_jax.errors import InputError, unknown

if TYPE_CHECKING:
    from relae_jax.core.forward import ForwardPass


@dataclass(frozen=True)
class Term:
    """One loss of a model, and whatever it needs of its own.

    Attributes:
        name: Its curve's name.
        loss: `loss(forward)` gives the unweighted scalar. None for a term that only changes the code.
        weight: The setting that multiplies it.
        complement: A setting s; the term is multiplied by 1 − s.
        settings: The other settings that its functions read.
        fit: `fit(sample, settings)` is called before training, on preprocessed training rows
            (n, features). The arrays that it returns join `forward.values`.
        init: `init(key, architecture)` gives parameters, `forward.own`, that train with the network.
        state: `state(key, architecture)` gives `forward.state`, which gets no gradient.
        update: `update(forward)` gives the state for the next step.
        code: `code(forward, code)` changes the code (n, latent) on its way to the decoder, and in `encode`.
        own_loss: `own_loss(forward)` is what its parameters minimize in place of the model's loss.
        optimizer: Its parameters' own: an optax optimizer, or a function that makes one from settings.

    `init`, `state` and `optimizer` are also given the settings and fitted values that their further
    parameters name.

    >>> import jax.numpy as jnp
    >>> l1 = Term("l1", lambda forward: jnp.abs(forward.code).mean(), weight="l1_weight")
    >>> l1.multiplier({"l1_weight": 0.5})
    0.5
    """

    name: str
    loss: "Callable[[ForwardPass], Array] | None" = None
    weight: str | None = None
    complement: str | None = None
    settings: tuple[str, ...] = ()
    fit: Callable[[Any, Mapping[str, Any]], Mapping[str, Any]] | None = None
    init: Callable[..., Any] | None = None
    state: Callable[..., Any] | None = None
    update: "Callable[[ForwardPass], Any] | None" = None
    code: "Callable[[ForwardPass, Array], Array] | None" = None
    own_loss: "Callable[[ForwardPass], Array] | None" = None
    optimizer: optax.GradientTransformation | Callable[..., optax.GradientTransformation] | None = None

    def __post_init__(self) -> None:
        settings = (self.settings,) if isinstance(self.settings, str) else tuple(self.settings)
        object.__setattr__(self, "settings", settings)
        if not self.name or self.name == "loss" or "/" in self.name:
            raise InputError(f"a term cannot be called {self.name!r}: `loss` is the sum, and / is reserved")
        if not isinstance(self.weight or "", str) or not isinstance(self.complement or "", str):
            raise InputError(f"the weight of term {self.name!r} is a setting's name, such as 'my_weight'")
        for part, needed in (("update", "state"), ("own_loss", "init"), ("optimizer", "init")):
            if getattr(self, part) and not getattr(self, needed):
                raise InputError(f"term {self.name!r} has `{part}`, so it needs `{needed}` too")

    @property
    def trains_apart(self) -> bool:
        return bool(self.own_loss or self.optimizer)

    @property
    def own_curve(self) -> str:
        """The name under which `own_loss` is reported."""
        return f"{self.name}_own"

    def multiplier(self, values: Mapping[str, Any]) -> Array | float:
        weight = values[self.weight] if self.weight else 1.0
        return weight * (1 - values[self.complement]) if self.complement else weight


@dataclass(frozen=True)
class Schedule:
    """`setting` is multiplied by `factor(time, **settings)`, where the time is in epochs."""

    setting: str
    factor: Callable[..., Array]
    settings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Model:
    """Terms, the first of which is the reconstruction, and what the forward pass must do for them.

    Attributes:
        corruptions: The names of those applied to the encoder's input, or "all".
        variational: The code is drawn from a Gaussian.
        paired: Each row comes with a partner, one of its neighbours, which is encoded but not decoded.
            "unencoded" leaves that to the terms, which find it in `forward.rows[:, 1]`.
        neighbourhoods: Each row comes with all of its neighbours.
        schedules: From `with_schedule`.
        defaults: Of its own settings, from `register_model`.

    >>> from relae_jax import terms
    >>> model = Model((terms.RECONSTRUCTION,)).add(terms.KL, variational=True)
    >>> warmed = model.with_schedule("kl_weight", lambda time, warm_up: time / warm_up, warm_up=10.0)
    >>> sorted(warmed.settings)
    ['kl_weight', 'warm_up']
    """

    terms: tuple[Term, ...]
    corruptions: tuple[str, ...] | Literal["all"] = ()
    variational: bool = False
    paired: bool | Literal["unencoded"] = False
    neighbourhoods: bool = False
    schedules: tuple[Schedule, ...] = ()
    defaults: Mapping[str, Any] = FrozenDict()

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", tuple(self.terms))
        object.__setattr__(self, "defaults", FrozenDict(self.defaults))
        if self.corruptions != "all":
            listed = (self.corruptions,) if isinstance(self.corruptions, str) else tuple(self.corruptions)
            object.__setattr__(self, "corruptions", listed)
        names = [*(term.name for term in self.terms), *(t.own_curve for t in self.terms if t.own_loss)]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"two terms of this model are called {repeated[0]!r}; rename one")

    def add(self, term: Term, **changes: Any) -> "Model":
        """This model with one more term, which replaces any of the same name."""
        terms = {old.name: old for old in self.terms} | {term.name: term}
        return replace(self, terms=tuple(terms.values()), **changes)

    def with_schedule(self, setting: str, factor: Callable[..., Array], **defaults: float) -> "Model":
        """This model with a numeric setting multiplied by `factor(epochs so far)`, such as an optax schedule.

        Keywords declare settings that `factor` is given too, with their defaults.
        """
        if setting not in self.settings:
            raise unknown("setting of this model", setting, sorted(self.settings))
        schedule = Schedule(setting, factor, tuple(defaults))
        numbers = {name: float(value) for name, value in defaults.items()}
        return replace(self, schedules=(*self.schedules, schedule), defaults={**self.defaults, **numbers})

    @property
    def strengths(self) -> tuple[str, ...]:
        """The settings that control its corruptions."""
        known = tuple(name for corruption in CORRUPTIONS.values() for name in corruption.strengths)
        if self.corruptions == "all":
            return known
        if strangers := [name for name in self.corruptions if name not in known]:
            raise unknown("corruption", strangers[0], known)
        return self.corruptions

    @property
    def weights(self) -> frozenset[str]:
        """The settings that multiply its terms."""
        return frozenset(name for term in self.terms for name in (term.weight, term.complement) if name)

    @property
    def settings(self) -> frozenset[str]:
        """The settings that this model reads. Runs that differ only in others are trained once."""
        parts: list[Term | Schedule] = [*self.terms, *self.schedules]
        return self.weights.union(self.strengths, *(part.settings for part in parts))

    @property
    def curves(self) -> tuple[str, ...]:
        """The names of the losses that a step reports."""
        own = (term.own_curve for term in self.terms if term.own_loss)
        return (*(term.name for term in self.terms if term.loss), *own)
