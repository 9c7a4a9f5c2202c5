"""Writing files safely: each appears whole or not at all, and one can be told from another."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from relae_jax.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path to write to, which takes the place of `path` only if the writing succeeds."""
    scratch = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if scratch.exists():
            scratch.unlink()


def is_same_file(first: str | Path, second: str | Path) -> bool:
    first, second = Path(first).expanduser(), Path(second).expanduser()
    return first.exists() and second.exists() and first.samefile(second)
