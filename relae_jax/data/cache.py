"""Convert a source once, and keep the arrays in the user's cache folder."""

import contextlib
import os
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import platformdirs
import xxhash

from relae_jax.errors import InputError
from relae_jax.host.atomic import replacing

Images = dict[str, np.ndarray]
"""Images as stored: "x" (uint8, uint16 or float32), perhaps "y" and "ids", and the same three after "test_";
perhaps "notes", and "white" where the brightest value is not the type's greatest."""

FORMAT = 2  # raise it when a reader's output changes


def cache_dir() -> Path:
    return Path(os.environ.get("RELAE_CACHE_DIR") or platformdirs.user_cache_dir("relae-jax")).expanduser()


def cached(key: object, files: Iterable[Path], convert: Callable[[], Images]) -> Images:
    """`convert()`, or what it gave last time if none of `files` has changed since. A key has one entry."""
    path = cache_dir() / "converted" / f"{_hash(key)}.npz"
    stats = ((file, file.stat()) for file in files)
    stamp = _hash([FORMAT, *((str(file), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in stats)])
    with (
        contextlib.suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile),
        path.open("rb") as file,
        np.load(file) as stored,
    ):
        if stored["stamp"] == stamp:
            return {name: stored[name] for name in stored.files if name != "stamp"}
    arrays = convert()
    if arrays:
        # A full or read-only cache costs time, and nothing else.
        with contextlib.suppress(InputError), replacing(path) as partial:
            np.savez(partial, stamp=stamp, **arrays)  # type: ignore[arg-type]
    return arrays


def _hash(value: object) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(value).encode())
