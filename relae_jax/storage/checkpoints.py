"""A group's two newest checkpoints, written by orbax and checked by a hash."""

import logging
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
import xxhash

from relae_jax.errors import InputError
from relae_jax.storage.files import Arrays


def _checkpointer() -> ocp.Checkpointer:
    """One that waits for no other process: the arrays are whole, on this host."""
    alone = ocp.options.MultiprocessingOptions(jax.process_index(), {jax.process_index()})
    handler = ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _digest(arrays: Arrays) -> np.ndarray:
    digest = xxhash.xxh3_128()
    for name in sorted(arrays):
        digest.update(np.ascontiguousarray(arrays[name]).data)
    return np.frombuffer(digest.digest(), np.uint8)


def _finished(folder: Path) -> list[Path]:
    """Oldest first. Orbax gives a checkpoint its plain number only once it is complete."""
    return sorted((path for path in folder.glob("*") if path.name.isdigit()), key=lambda path: int(path.name))


def _keep_only(folder: Path, kept: list[Path]) -> None:
    for path in set(folder.glob("*")) - {*kept, *folder.glob("*.damaged")}:
        shutil.rmtree(path, ignore_errors=True)


def save(folder: Path, arrays: Arrays, previous: Path | None) -> Path:
    """Write the next checkpoint, and keep `previous`, the last sound one. Any after that are set aside."""
    existing = _finished(folder)
    path = folder / str(int(existing[-1].name) + 1 if existing else 1)
    try:
        _checkpointer().save(path, arrays | {"digest": _digest(arrays)})
    except (OSError, ValueError) as error:  # tensorstore reports a full disk as a ValueError
        _keep_only(folder, existing)
        message = str(error)
        cause = "no space left on the disk" if "No space left" in message else message.split("[")[0].strip()
        raise InputError(f"cannot save a checkpoint in {folder}: {cause}; the last one is whole") from error
    first_damaged = existing.index(previous) + 1 if previous in existing else 0
    for damaged in existing[first_damaged:]:
        damaged.rename(damaged.with_name(f"{damaged.name}-{uuid.uuid4().hex[:8]}.damaged"))
    _keep_only(folder, [path, previous or path])
    return path


def restore(folder: Path, warn: Callable[[str], None]) -> tuple[Arrays, Path] | None:
    """The newest sound checkpoint, and its path."""
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # it logs at length about each damaged file
    paths = _finished(folder)
    for path in reversed(paths):
        try:
            arrays = _checkpointer().restore(path)
            if np.array_equal(arrays.pop("digest"), _digest(arrays)):
                return arrays, path
        except (MemoryError, PermissionError):
            raise
        except Exception:  # damage shows up as many kinds of error, all with the same remedy
            pass
        remedy = "starting these runs again" if path == paths[0] else "falling back to the one before"
        warn(f"checkpoint {path} is damaged; {remedy}")
    return None
