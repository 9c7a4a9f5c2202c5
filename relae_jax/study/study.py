"""A study: settings, and the runs that vary them."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from relae_jax.errors import InputError, check_limit
from relae_jax.study.checks import Range, check_axis, check_name, check_value, open_range

_PARTS = ("optimizer", "loss")


class Study:
    """One run for each of `runs`, each sample, each combination of the swept values, and each fold.

    Args:
        sweep: Each axis with its values, or with a range `low:high` or `low:high:log` to sample from.
        runs: A list of settings that change together. They override the study's own.
        samples: How many quasi-random points to draw from the ranges. More points begin with the same ones.
        baselines, metrics: What `evaluate` adds to its default ones.
        **settings: `data` (a name, a path, an array, a DataFrame or a `Dataset`), the options of
            `load_data`, and the fields of `relae_jax.settings`.

    >>> study = Study(data="digits", latent=16, sweep={"alpha": "0:1:5", "seed": [0, 1]})
    >>> len(list(study.combinations()))
    10
    >>> study.replace(alpha=0.5).sweep
    {'seed': (0, 1)}
    >>> rivals = Study(runs=[{"alpha": 0.1}, {"alpha": 0.6, "model": "rdae"}], sweep={"seed": [0, 1]})
    >>> len(list(rivals.combinations()))
    4
    >>> [run["alpha"] for run in Study(sweep={"alpha": "0:1"}, samples=3).combinations()]
    [0.5, 0.75, 0.25]
    """

    def __init__(
        self,
        *,
        sweep: Mapping[str, Any] | None = None,
        runs: Sequence[Mapping[str, Any]] | None = None,
        samples: int | None = None,
        baselines: str | Iterable[str] = (),
        metrics: str | Iterable[str] = (),
        **settings: Any,
    ) -> None:
        self.settings, self.runs = _checked(settings), _checked_runs(runs)
        self.baselines, self.metrics = ([n] if isinstance(n, str) else list(n) for n in (baselines, metrics))
        sweep = _checked_sweep(sweep)
        self.sweep: dict[str, tuple[Any, ...]] = {}
        self.ranges: dict[str, Range] = {}
        for given, values in sweep.items():
            name = check_name(given, "sweep axis")
            if name in self.settings:
                raise InputError(f"{name} is both set and swept; choose one")
            if any(name in run for run in self.runs):
                raise InputError(f"{name} is both in runs and swept; choose one")
            if sampled := open_range(name, values):
                self.ranges[name] = sampled
            else:
                self.sweep[name] = check_axis(name, values)
        self.samples = _checked_samples(samples, self.ranges)
        repeats = (self.settings.get("folds") or 1) * (len(self.runs) or 1) * (self.samples or 1)
        check_limit("runs", repeats * math.prod(map(len, self.sweep.values())))
        self._check_parts()

    @property
    def axes(self) -> list[str]:
        """The settings that vary between runs."""
        listed = dict.fromkeys(name for run in self.runs for name in run)
        return [*listed, *self.ranges, *self.sweep]

    def replace(self, *, sweep: Mapping[str, Any] | None = None, **changes: Any) -> "Study":
        """A copy with these settings and axes. A setting pins its axis; an axis replaces its setting."""
        sweep = _checked_sweep(sweep)
        kept = {"baselines": self.baselines, "metrics": self.metrics, "samples": self.samples}
        named = {name: changes.pop(name) for name in (*kept, "runs") if name in changes}
        settings = _checked(changes)
        axes = {check_name(name, "sweep axis"): values for name, values in sweep.items()}
        changed = settings.keys() | axes.keys()
        runs = [{name: v for name, v in run.items() if name not in changed} for run in self.runs]
        distinct = [run for number, run in enumerate(runs) if run not in runs[:number]] if changed else runs
        taken = {*settings, *(name for run in _checked_runs(named.get("runs")) for name in run)}
        axes = {name: v for name, v in {**self.ranges, **self.sweep}.items() if name not in taken} | axes
        if not any(open_range(name, values) for name, values in axes.items()):
            kept["samples"] = None
        settings = {name: value for name, value in self.settings.items() if name not in changed} | settings
        return Study(sweep=axes, **{**kept, "runs": distinct or None, **named}, **settings)  # type: ignore[arg-type]

    def combinations(self) -> Iterator[dict[str, Any]]:
        """The given settings of each run but its fold; the last axis changes fastest."""
        grid = itertools.product(self.runs or [{}], self._points(), *self.sweep.values())
        for run, point, *values in grid:
            swept = dict(zip(self.sweep, values, strict=True))
            yield {"data": "digits"} | self.settings | run | point | swept

    def __repr__(self) -> str:
        parts = self.settings | {"sweep": {**self.ranges, **self.sweep}}
        parts |= {name: value for name in ("runs", "samples") if (value := getattr(self, name))}
        return f"Study({', '.join(f'{name}={value!r}' for name, value in parts.items())})"

    def _points(self) -> list[dict[str, Any]]:
        """The Sobol sequence, less its first point, a corner. Unscrambled, it is the same in any release."""
        if not self.samples:
            return [{}]
        from scipy.stats import qmc

        names = sorted(self.ranges)
        shares = qmc.Sobol(len(names), scramble=False).random_base2(self.samples.bit_length())

        def value(name: str, share: float) -> Any:
            number = self.ranges[name].at(share)
            return round(number) if isinstance(self.ranges[name].low, int) else number

        return [
            {n: value(n, s) for n, s in zip(names, point, strict=True)}
            for point in shares[1 : self.samples + 1]
        ]

    def _check_parts(self) -> None:
        named = [(name, value) for run in (self.settings, *self.runs) for name, value in run.items()]
        named += [(name, value) for name in _PARTS for value in self.sweep.get(name, ())]
        for name, value in named:
            if name in _PARTS:
                from relae_jax.study.assembly import find_part  # this loads JAX

                find_part(name, value)


def _checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    names = map(check_name, settings)
    return {name: check_value(name, value) for name, value in zip(names, settings.values(), strict=True)}


def _checked_sweep(sweep: Any) -> Mapping[str, Any]:
    if not isinstance(sweep or {}, Mapping):
        raise InputError('sweep maps each axis to its values, as in sweep={"alpha": "0:1:11"}')
    return sweep or {}


def _checked_runs(runs: Any) -> list[dict[str, Any]]:
    if runs is None:
        return []
    listed = list(runs) if isinstance(runs, Iterable) and not isinstance(runs, str | Mapping) else []
    if not listed or not all(isinstance(run, Mapping) for run in listed):
        raise InputError('runs is a list of settings, as in runs=[{"alpha": 0.1}, {"model": "bae"}]')
    check_limit("runs", len(listed))
    checked = list(map(_checked, listed))
    if not all(isinstance(run.get("data", ""), str) for run in checked):
        raise InputError("data that differs between runs is given by name or path")
    return checked


def _checked_samples(samples: Any, ranges: Mapping[str, Range]) -> int | None:
    if samples is None and ranges:
        name = next(iter(ranges))
        raise InputError(f"the range of {name} has no count; write start:stop:count, or give --samples N")
    if samples is None:
        return None
    if isinstance(samples, bool) or not hasattr(samples, "__index__") or samples < 1:
        raise InputError(f"samples must be a whole number, at least 1, not {samples!r}")
    if not ranges:
        raise InputError(
            "samples are drawn from ranges with no count, as in --sweep learning_rate=1e-4:1e-1:log"
        )
    return int(samples)
