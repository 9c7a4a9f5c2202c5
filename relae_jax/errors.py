"""The error that bad input raises, the helpers that word it, and the limits on input."""

import difflib
import importlib
import textwrap
from collections.abc import Iterable
from types import ModuleType

LIMITS = {
    "runs": 100_000,
    "rows": 500_000_000,
    "columns": 1_000_000,
    "categories in a column": 10_000,
    "values in an image": 3 * 1024 * 1024,
    "epochs": 1_000_000,
}
"""The largest inputs that are accepted. Anything past them is refused before memory is spent on it."""


class InputError(ValueError):
    """A mistake in settings, files or folders. The command line prints it as one line.

    >>> import relae_jax
    >>> relae_jax.Study(alpha=2)
    Traceback (most recent call last):
    relae_jax.errors.InputError: alpha must be in [0, 1], not 2
    """


def unknown(kind: str, name: object, choices: Iterable[object]) -> InputError:
    """The error for a misspelt name: the nearest choice, or else the first few."""
    names = [str(choice) for choice in choices]
    if nearest := difflib.get_close_matches(str(name), names, n=1):
        return InputError(f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?")
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return InputError(f"unknown {kind} {name!r}; choose from {listed}")


def in_brief(error: Exception) -> str:
    """Another library's message, as part of one line."""
    return textwrap.shorten(str(error), 300, placeholder=" ...") or type(error).__name__


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'{module} is not installed; in the relae-jax checkout, run: pip install ".[{extra}]"'
        ) from error


def check_limit(what: str, count: int, hint: str = "") -> None:
    if count > LIMITS[what]:
        raise InputError(f"{count:,} {what} is past the limit of {LIMITS[what]:,}{hint and '; ' + hint}")
