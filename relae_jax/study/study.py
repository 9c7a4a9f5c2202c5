"""A study: settings, and the axes to sweep."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from relae_jax.errors import InputError, check_limit
from relae_jax.study.checks import check_axis, check_name, check_value


class Study:
    """One run for each combination of the swept values and each fold.

    Keywords are `data`, the options of `load_data`, and the fields of `relae_jax.settings`.
    `data` is a name, a path, an array, a DataFrame or a `Dataset`.

    >>> study = Study(data="digits", latent=16, sweep={"alpha": "0:1:5", "seed": [0, 1]})
    >>> len(list(study.combinations()))
    10
    >>> study.replace(alpha=0.5).sweep
    {'seed': (0, 1)}
    """

    def __init__(self, *, sweep: Mapping[str, Any] | None = None, **settings: Any) -> None:
        self.settings = {check_name(name): check_value(name, value) for name, value in settings.items()}
        if not isinstance(sweep or {}, Mapping):
            raise InputError('sweep maps each axis to its values, as in sweep={"alpha": "0:1:11"}')
        self.sweep = {}
        for given, values in (sweep or {}).items():
            name = check_name(given, "sweep axis")
            if name in self.settings:
                raise InputError(f"{name} is both set and swept; choose one")
            self.sweep[name] = check_axis(name, values)
        folds = self.settings.get("folds") or 1
        check_limit("runs", folds * math.prod(map(len, self.sweep.values())))

    def replace(self, *, sweep: Mapping[str, Any] | None = None, **settings: Any) -> "Study":
        """A copy with these settings and axes. A setting pins its axis; an axis replaces its setting."""
        changes = Study(sweep=sweep, **settings)
        changed = changes.settings.keys() | changes.sweep.keys()
        kept = {name: value for name, value in self.settings.items() if name not in changed}
        axes = {name: values for name, values in self.sweep.items() if name not in changes.settings}
        return Study(sweep=axes | changes.sweep, **kept, **changes.settings)

    def combinations(self) -> Iterator[dict[str, Any]]:
        """The given settings of each point of the sweep; the last axis changes fastest."""
        for values in itertools.product(*self.sweep.values()):
            yield {"data": "digits"} | self.settings | dict(zip(self.sweep, values, strict=True))

    def __repr__(self) -> str:
        parts = [f"{name}={value!r}" for name, value in self.settings.items()]
        return f"Study({', '.join([*parts, f'sweep={self.sweep}'])})"
