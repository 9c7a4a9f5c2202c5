"""What can be told about a user's function without calling it."""

import dis
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import xxhash


def may_read_argument(function: Callable[..., Any], position: int) -> bool:
    """False only where the function's own code provably never reads this positional argument."""
    if not isinstance(function, FunctionType) or position >= function.__code__.co_argcount:
        return True
    code = function.__code__
    name = code.co_varnames[position]
    if name in code.co_cellvars or {"locals", "vars", "eval", "exec"}.intersection(code.co_names):
        return True
    loads = [step.argval for step in dis.get_instructions(code) if "LOAD_FAST" in step.opname]
    return any(name in names if isinstance(names, tuple) else name == names for names in loads)


def definition_hash(*parts: Any) -> str:
    """Changes when a function's code does, or a constant or a helper that it names. Comments do not count."""
    return xxhash.xxh3_64_hexdigest(ascii(list(_describe(parts, set()))).encode())


def _describe(part: Any, seen: set[int]) -> Iterator[Any]:
    inner: Any = ()
    if isinstance(part, bool | int | float | str | bytes | None):
        yield part
    elif isinstance(part, tuple):
        inner = part
    elif isinstance(part, frozenset):
        yield sorted(map(ascii, part))
    elif isinstance(part, CodeType):
        inner = part.co_code, part.co_names, part.co_consts
    elif isinstance(part, partial):
        inner = part.func, part.args, tuple(part.keywords.items())
    elif hasattr(part, "__wrapped__") and not isinstance(part, FunctionType):  # as by jax.jit
        inner = (part.__wrapped__,)
    elif isinstance(part, FunctionType) and "site-packages" not in part.__code__.co_filename:
        if id(part) not in seen:
            seen.add(id(part))
            named = (part.__globals__.get(name) for name in _names(part.__code__))
            defaults = part.__defaults__, tuple((part.__kwdefaults__ or {}).items())
            inner = part.__code__, defaults, *named, *inspect.getclosurevars(part).nonlocals.values()
    elif hasattr(part, "get_params") and not isinstance(part, type):  # a scikit-learn estimator
        inner = type(part), tuple(part.get_params(deep=False).items())
    elif hasattr(part, "tobytes") and not isinstance(part, type):
        yield xxhash.xxh3_64_hexdigest(part.tobytes())
    else:  # a library's code, or a container, whose contents may well be a log of the calls
        yield getattr(part, "__qualname__", type(part).__qualname__)
    for item in inner:
        yield from _describe(item, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
