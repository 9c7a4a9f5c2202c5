"""Flags from dataclasses, with one-line errors, and config files."""

import io
import re
import runpy
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import tyro

from relae_jax.errors import InputError, unknown

Flags = TypeVar("Flags")


def parse(kind: type[Flags], command: str, arguments: Sequence[str]) -> tuple[Flags, dict[str, Any]]:
    """The flags, and the values of just those that were typed. Nested dataclasses give flat flags."""
    names = flag_names(kind)
    typed = set()
    for flag in (argument.partition("=")[0] for argument in arguments if argument.startswith("--")):
        name = flag[2:].replace("-", "_")
        name = name if name in names else name.removeprefix("no_")
        if name not in (*names, "help"):
            raise unknown("flag", flag, (f"--{name.replace('_', '-')}" for name in names))
        typed.add(name)
    try:
        with redirect_stderr(io.StringIO()) as message:
            flags = tyro.cli(
                kind, prog=f"relae {command}", args=arguments, config=(tyro.conf.OmitArgPrefixes,)
            )
    except SystemExit as stop:
        if not stop.code:  # the help has been printed
            raise
        text = re.sub(r"\x1b\[[\d;]*m|╭.*|[│─╰╯]", " ", message.getvalue())  # tyro draws a coloured box
        raise InputError(re.split("Argument helptext|For full helptext", text)[0].strip()) from None
    return flags, {name: value for name, value in _values(flags) if name in typed}


def flag_names(kind: Any) -> list[str]:
    return [field.name for field in _leaves(kind)]


def _leaves(kind: Any) -> Iterator[Any]:
    for field in fields(kind):
        yield from _leaves(field.type) if is_dataclass(field.type) else [field]


def _values(flags: Any) -> Iterator[tuple[str, Any]]:
    for name, value in vars(flags).items():
        yield from _values(value) if is_dataclass(value) else [(name, value)]


def listed_in(config: dict[str, Any], name: str) -> list[str]:
    """A config's `baselines` or `metrics`: one name or several, and not a module that it imported."""
    own = config.get(name)
    names = [own] if isinstance(own, str) else own if isinstance(own, list | tuple) else []
    return [part for item in names for part in item.split(",")]


def run_config(path: Path) -> dict[str, Any]:
    """Run a Python config file, which may register models and networks, and return what it defines."""
    if not path.is_file():
        raise InputError(f"the config file {path} does not exist")
    if path.suffix != ".py":
        raise InputError(f"{path} is not a Python config file; to train on it, write --data {path}")
    try:
        return runpy.run_path(str(path))
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: {error.msg}") from None
