"""How users' functions get their settings: by the names of their parameters."""

import inspect
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
from jax import Array

from relae_jax.errors import InputError


class UnknownValue(InputError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


class Values(Mapping[str, Any]):
    """Several mappings read as one, the first that has a name winning. `read` notes the names asked for."""

    def __init__(self, *layers: Mapping[str, Any], read: set[str] | None = None) -> None:
        self.layers, self.read = layers, set() if read is None else read

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        for layer in self.layers:
            if name in layer:
                return layer[name]
        raise UnknownValue(
            f"no value is called {name!r}; list it in the term's settings, or return it from fit"
        )

    def __contains__(self, name: object) -> bool:
        return any(name in layer for layer in self.layers)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(name for layer in self.layers for name in layer))

    def __len__(self) -> int:
        return len(list(self))

    def overlaid(self, changes: Mapping[str, Any]) -> "Values":
        return Values(changes, *self.layers, read=self.read)


def named_parameters(function: Callable[..., Any], skip: int) -> list[str]:
    """The names of the parameters that follow the first `skip`."""
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def call(function: Callable[..., Any], *arguments: Any, offered: Mapping[str, Any]) -> Any:
    """`function(*arguments)`, with those of the `offered` values that its other parameters name."""
    names = named_parameters(function, len(arguments))
    return function(*arguments, **{name: offered[name] for name in names if name in offered})


def is_off(value: Any) -> bool:
    """Whether a setting is 0 for certain, so that what it controls can stay out of the program."""
    return isinstance(value, int | float) and value == 0


def stream_of(name: str) -> int:
    """A part's random stream follows its name, so adding a part leaves the others' draws as they are."""
    return zlib.crc32(name.encode()) >> 1


def key_for(key: Array, name: str) -> Array:
    return jax.random.fold_in(key, stream_of(name))
