"""What a function's traced program tells without being run: its identity, its memory and its work."""

import math
import re
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import xxhash
from jax.extend.core import Literal

Program = Any
"""A jaxpr, with or without its constants."""
QUICK_COMPILE = {"xla_backend_optimization_level": 0}
"""The compiler's options for a small program that runs once."""
_ADDRESS = re.compile(r"0x[0-9a-f]+| at \S+:\d+")


def digest(function: Callable[..., Any], *arguments: Any) -> str:
    """A hash of what `function` computes. Names and comments do not count; helpers and globals do."""
    return program_digest(jax.make_jaxpr(lambda *given: function(*given))(*arguments))  # never from a cache


def program_digest(program: Program) -> str:
    effects = [
        str(equation.primitive) + _options(equation) for equation in _bare(program).eqns if equation.effects
    ]
    return _hash(*output_digests(program), *effects)


def output_digests(program: Program) -> list[str]:
    """For each output, a hash of the operations and constants that it depends on."""
    jaxpr = _bare(program)
    known = {id(v): f"constant {n}" for n, v in enumerate(jaxpr.constvars)}
    known |= {
        id(v): _hash(_content(c))
        for v, c in zip(jaxpr.constvars, getattr(program, "consts", ()), strict=False)
    }
    known |= {id(v): f"{n} {v.aval}" for n, v in enumerate(jaxpr.invars)}

    def of(variable: Any) -> str:
        return _hash(_content(variable.val)) if isinstance(variable, Literal) else known[id(variable)]

    for equation in jaxpr.eqns:
        inner = map(program_digest, _inner(equation))
        whole = _hash(equation.primitive.name, _options(equation), *inner, *map(of, equation.invars))
        known |= {id(variable): f"{whole} {n}" for n, variable in enumerate(equation.outvars)}
    return [_hash(of(variable)) for variable in jaxpr.outvars]


def peak_bytes(program: Program) -> int:
    """The most memory that its intermediate values take at once, were none fused away."""
    jaxpr = _bare(program)
    last_use = {
        id(v): at for at, equation in enumerate(jaxpr.eqns) for v in (*equation.outvars, *equation.invars)
    }
    last_use |= {id(variable): len(jaxpr.eqns) for variable in jaxpr.outvars}
    live: dict[int, int] = {}
    peak = 0
    for at, equation in enumerate(jaxpr.eqns):
        live |= {id(variable): _bytes(variable.aval) for variable in equation.outvars}
        peak = max(peak, sum(live.values()) + max(map(peak_bytes, _inner(equation)), default=0))
        live = {variable: size for variable, size in live.items() if last_use[variable] > at}
    return peak


def operations(program: Program) -> float:
    """The floating-point operations of its matrix products."""
    total = 0.0
    for equation in _bare(program).eqns:
        if equation.primitive.name == "dot_general":
            (summed_axes, _), _ = equation.params["dimension_numbers"]
            summed = math.prod(equation.invars[0].aval.shape[axis] for axis in summed_axes)
            total += 2.0 * summed * math.prod(equation.outvars[0].aval.shape)
        total += equation.params.get("length", 1) * sum(map(operations, _inner(equation)))
    return total


def _bare(program: Program) -> Program:
    return getattr(program, "jaxpr", program)


def _is_program(value: Any) -> bool:
    return hasattr(value, "eqns")


def _inner(equation: Any) -> list[Program]:
    values = (v for value in equation.params.values() for v in (value if type(value) is tuple else [value]))
    return list(filter(_is_program, values))


def _bytes(aval: Any) -> int:
    return math.prod(aval.shape) * aval.dtype.itemsize if hasattr(aval, "dtype") else 0


def _content(array: Any) -> bytes:
    is_key = hasattr(array, "dtype") and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(array) if is_key else array).tobytes()


def _options(equation: Any) -> str:
    """A call's options hold the names of functions, so only its numbers count, such as a loop's length."""
    is_call = bool(_inner(equation))
    options = {k: v for k, v in equation.params.items() if not is_call or isinstance(v, int)}
    return _ADDRESS.sub("", str(options))


def _hash(*parts: str | bytes) -> str:
    return xxhash.xxh3_64_hexdigest(b"|".join(p if isinstance(p, bytes) else p.encode() for p in parts))
