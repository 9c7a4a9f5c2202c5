"""Arrays in safetensors files, and the format version of everything that is stored."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from relae_jax.errors import InputError
from relae_jax.host.atomic import replacing

FORMAT_VERSION = 2

Arrays = dict[str, np.ndarray]


def check_version(path: Path, version: object) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {version}, and this relae-jax reads up to {FORMAT_VERSION}; upgrade"
        )


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_arrays(
    path: Path, arrays: Mapping[str, np.ndarray], metadata: dict[str, str] | None = None
) -> None:
    """Write a safetensors file whose metadata holds a checksum of each array, and of the other metadata."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    sums = {
        "arrays": {name: _checksum(array) for name, array in arrays.items()},
        "metadata": _digest(metadata),
    }
    write_bytes(path, save(arrays, {**(metadata or {}), "checksums": json.dumps(sums)}))


def read_arrays(path: Path, names: Iterable[str] | None = None) -> tuple[Arrays, dict[str, str]]:
    """The named arrays of a safetensors file, or all of them, and its metadata. Any checksums must hold."""
    try:
        with safe_open(path, "numpy") as file:
            stored, metadata = file.keys(), file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in stored if not names or name in names}
        if "checksums" in metadata:
            sums = json.loads(metadata.pop("checksums"))
            is_whole = sums["arrays"].keys() == set(stored) and sums["metadata"] == _digest(metadata)
            altered = (sums["arrays"][name] != _checksum(array) for name, array in arrays.items())
            if not is_whole or any(altered):
                raise ValueError("its checksum is wrong")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from error
    except (SafetensorError, ValueError, KeyError) as error:
        raise InputError(
            f"cannot read {path}: it is damaged, or is not a relae-jax file ({error})"
        ) from error
    return arrays, metadata


def _checksum(array: np.ndarray) -> str:
    return f"{array.dtype} {array.shape} {xxhash.xxh3_64_hexdigest(array.reshape(-1).view(np.uint8).data)}"


def _digest(metadata: dict[str, str] | None) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(metadata or {}, sort_keys=True).encode())
