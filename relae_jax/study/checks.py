"""Turn a setting's value, typed as text or given in Python, into a checked one."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sized
from dataclasses import fields
from itertools import islice
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from relae_jax.data.options import DataOptions
from relae_jax.errors import LIMITS, InputError, check_limit, unknown
from relae_jax.settings import BUILT_IN, OWN_SETTINGS

FIELDS = {field.name: field for field in fields(DataOptions)} | BUILT_IN
DATA_OPTIONS = tuple(field.name for field in fields(DataOptions))

_SHARES = ("alpha", "quantile", "mask", "swap", "flip", "colour", "neighbour_share")
_COUNTS = ("latent", "hidden", "neighbours", "batch_size", "epochs", "halve_at", "check_every", "patience")
_POSITIVE = ("learning_rate", "decay_epochs", "ridge", "temperature", "quiet_volume", "kernel_power")
# Every other number is at least 0.
_RANGES = {
    **dict.fromkeys(_SHARES, (lambda v: 0 <= v <= 1, "in [0, 1]")),
    **dict.fromkeys((*_COUNTS, "tower", "perplexity"), (lambda v: v >= 1, "at least 1")),
    **dict.fromkeys(("validation", "momentum", "crop", "dropout"), (lambda v: 0 <= v < 1, "in [0, 1)")),
    **dict.fromkeys(_POSITIVE, (lambda v: v > 0, "above 0")),
    **dict.fromkeys(("shrinkage", "contrast_share"), (lambda v: 0 < v <= 1, "in (0, 1]")),
    "sparsity_target": (lambda v: 0 < v < 1, "in (0, 1)"),
    "depth": (lambda v: 1 <= v <= 1000, "in [1, 1000]"),
    "folds": (lambda v: v >= 2, "at least 2"),
    "seed": (lambda v: 0 <= v < 2**32, "in [0, 2^32)"),
    "threshold": (lambda v: True, "any number"),
}
_LARGEST_FLOAT32 = 3.4e38


class Range(NamedTuple):
    low: float
    high: float
    geometric: bool

    def at(self, share: float) -> float:
        low, high = self.low, self.high
        value = low * (high / low) ** share if self.geometric else low + (high - low) * share
        return float(f"{value:.12g}")  # 0.3, not 0.30000000000000004


def check_name(name: str, kind: str = "setting") -> str:
    """The setting that `name` stands for, with dashes or with underscores."""
    if not isinstance(name, str):
        hint = "; for settings that change together, give Study(runs=[{...}, {...}])"
        raise InputError(f"a {kind} is one name, not {name!r}{hint if type(name) is tuple else ''}")
    known = ["data", *FIELDS, *OWN_SETTINGS]
    if name.replace("-", "_") not in known:
        raise unknown(kind, name, known)
    return name.replace("-", "_")


def check_value(name: str, value: Any) -> Any:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if name in ("labels", "test", "test_labels") and not isinstance(value, str | None):
        raise InputError(f"a Study takes {name} as a path; for arrays, give data=load_data(x, {name}=...)")
    if name in DATA_OPTIONS and name != "label" and isinstance(value, str) and value == "none":
        return FIELDS[name].default
    if name == "data" or (name in DATA_OPTIONS and FIELDS[name].type != int | None):
        # The readers check these.
        return tuple(value) if name != "data" and isinstance(value, list) else value
    value = _convert(name, value, FIELDS[name].type if name in FIELDS else _own_kind(name, value))
    if name in ("epochs", "pretrain_epochs") and value is not None:
        check_limit("epochs", value)
    return value


def _own_kind(name: str, value: Any) -> type:
    """The type of a user's setting. Where parts declare it with several, the value's own decides."""
    kinds = {kind_of(default) for default in OWN_SETTINGS.get(name, [0.0])}
    return kinds.pop() if len(kinds) == 1 else kind_of(value)


def kind_of(value: Any) -> type:
    return type(value) if type(value) in (str, bool) else float


def as_cell(value: Any) -> Any:
    """A setting as the results table holds it. Widths are written as a sweep takes them: 512x256, or none."""
    return ("x".join(map(str, value)) or "none") if isinstance(value, list | tuple) else value


def _convert(name: str, value: Any, kind: Any) -> Any:
    if get_origin(kind) in (Union, UnionType):
        if value is None or str(value).lower() == "none":
            return None
        (kind,) = set(get_args(kind)) - {NoneType}
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise unknown(name, value, get_args(kind))
        return str(value)
    if get_origin(kind) is tuple:
        if isinstance(value, str):  # 512x256, or none
            value = [] if value.lower() in ("", "none") else re.split("[x-]", value)
        items = value if hasattr(value, "__iter__") else [value]
        return tuple(_number(name, item, int) for item in items)
    if kind is bool:
        if str(value).lower() not in ("true", "false", "1", "0"):
            raise InputError(f"{name} must be true or false, not {value!r}")
        return str(value).lower() in ("true", "1")
    if kind is str:
        if not isinstance(value, str):
            raise InputError(f"{name} must be a name, not {type(value).__name__}")
        return str(value)
    return _number(name, value, kind)


def _number(name: str, value: Any, kind: type) -> Any:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) <= _LARGEST_FLOAT32 or (kind is int and not number.is_integer()):
        raise InputError(f"{name} must be a {'whole' if kind is int else 'finite'} number, not {value!r}")
    holds, wording = _RANGES.get(name, (lambda v: v >= 0, "at least 0"))
    if name in FIELDS and not holds(number):
        raise InputError(f"{name} must be {wording}, not {number:g}")
    return kind(number)


def check_axis(name: str, values: Any) -> tuple[Any, ...]:
    """An axis's distinct values, from a sequence, `a,b,c`, `start:stop:count` or `start:stop:count:log`."""
    if isinstance(values, Mapping):
        raise InputError(f"the sweep over {name} takes a list of values; for a list of runs, give runs=[...]")
    if isinstance(values, str):
        listed = [text.strip() for text in values.split(",")]
        values = _spaced(name, values) if _is_range(name, values) else listed
    elif not isinstance(values, Sized):
        values = list(islice(values, LIMITS["runs"] + 1)) if isinstance(values, Iterable) else [values]
    if len(values) == 0:
        raise InputError(f"the sweep over {name} has no values")
    check_limit("runs", len(values))
    if name == "data" and not all(isinstance(value, str | os.PathLike) for value in values):
        raise InputError("a sweep over data takes names or paths")
    return tuple(dict.fromkeys(check_value(name, value) for value in values))


def _is_range(name: str, text: str) -> bool:
    return ":" in text and name not in ("data", "start_from", *DATA_OPTIONS)


def open_range(name: str, values: Any) -> Range | None:
    """The range `low:high` or `low:high:log`; None for anything else, such as a range with a count."""
    if not isinstance(values, str) or not _is_range(name, values):
        return values if isinstance(values, Range) else None
    ends, geometric = values.removesuffix(":log").split(":"), values.endswith(":log")
    if len(ends) != 2:
        return None
    low, high = (check_value(name, end) for end in ends)
    if not all(type(end) in (int, float) for end in (low, high)) or low >= high:
        raise InputError(f"in {name}={values}, a range needs two numbers, the lower first")
    if geometric and low <= 0:
        raise InputError(f"in {name}={values}, a log scale needs both ends above 0")
    return Range(low, high, geometric)


def _spaced(name: str, text: str) -> list[float]:
    geometric = text.endswith(":log")
    try:
        start, stop, count = map(float, text.removesuffix(":log").split(":"))
    except ValueError:
        raise InputError(f"cannot read the sweep {name}={text}; write a,b,c or start:stop:count") from None
    if not count.is_integer() or count < 1:
        raise InputError(f"in {name}={text}, the last number is a count of values, not a step")
    if geometric and min(start, stop) <= 0:
        raise InputError(f"in {name}={text}, a log scale needs both ends above 0")
    check_limit("runs", int(count))
    return [Range(start, stop, geometric).at(i / max(count - 1, 1)) for i in range(int(count))]
