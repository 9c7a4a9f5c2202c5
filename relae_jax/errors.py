"""The error that bad input raises, and the helpers that word it."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """A mistake in settings, files or folders. The command line prints it as one line."""


def unknown(kind: str, name: object, choices: Iterable[object]) -> InputError:
    """The error for a misspelt name: the nearest choice, or else the first few."""
    names = [str(choice) for choice in choices]
    if nearest := difflib.get_close_matches(str(name), names, n=1):
        return InputError(f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?")
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return InputError(f"unknown {kind} {name!r}; choose from {listed}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'{module} is not installed; in the relae-jax checkout, run: pip install ".[{extra}]"'
        ) from error
