"""Arrays in safetensors files, and the format version of everything that is stored."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from relae_jax.errors import InputError
from relae_jax.host.atomic import replacing

FORMAT_VERSION = 2

Arrays = dict[str, np.ndarray]


def check_version(path: Path, version: object) -> None:
    if version not in (1, 2):
        raise InputError(
            f"{path} has format version {version}, and this relae-jax reads {FORMAT_VERSION}; upgrade"
        )


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_arrays(
    path: Path, arrays: Mapping[str, np.ndarray], metadata: dict[str, str] | None = None
) -> None:
    write_bytes(path, save({name: np.asarray(array, order="C") for name, array in arrays.items()}, metadata))


def read_arrays(path: Path, names: Iterable[str] | None = None) -> tuple[Arrays, dict[str, str]]:
    """The named arrays of a safetensors file, or all of them, and its metadata."""
    try:
        with safe_open(path, "numpy") as file:
            return {
                name: file.get_tensor(name) for name in file.keys() if not names or name in names
            }, file.metadata() or {}
    except (SafetensorError, OSError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
