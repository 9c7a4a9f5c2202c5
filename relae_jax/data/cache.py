"""Where files are kept: the user's data folder, and a cache of downloads and converted images."""

import contextlib
import os
import sys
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
    path = cache_dir() / "converted" / f"{xxhash.xxh3_128_hexdigest(ascii(key).encode())}.npz"
    stats = [(str(file), (s := file.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for file in files]
    stamp = xxhash.xxh3_128_hexdigest(ascii([FORMAT, stats]).encode())
    with (
        contextlib.suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile),
        path.open("rb") as file,
        np.load(file) as stored,
    ):
        if stored["stamp"] == stamp:
            return {name: stored[name] for name in stored.files if name != "stamp"}
    if arrays := convert():  # a full or read-only cache costs time, and nothing else
        with contextlib.suppress(InputError), replacing(path) as partial:
            np.savez(partial, stamp=stamp, **arrays)  # type: ignore[arg-type]
    return arrays


def in_data_dir(places: Iterable[str]) -> list[Path]:
    """Those of these relative paths that exist under RELAE_DATA_DIR."""
    folder = os.environ.get("RELAE_DATA_DIR")
    return [path for place in places if folder and (path := Path(folder).expanduser() / place).exists()]


def download(url: str, place: str, file_name: str, sha256: str | None = None) -> Path:
    """The file at `url`, fetched once. `place` is the folder of RELAE_DATA_DIR that could hold it instead."""
    path = cache_dir() / "downloads" / place / file_name
    if path.exists() and sha256 is None:
        return path

    import pooch

    pooch.get_logger().setLevel("WARNING")
    fetch = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=30)
    try:
        return Path(pooch.retrieve(url, sha256, file_name, path.parent, downloader=fetch))
    except (OSError, ValueError) as error:
        why = (error.strerror or type(error).__name__) if isinstance(error, OSError) else "wrong checksum"
        why = why if (reply := getattr(error, "response", None)) is None else f"HTTP {reply.status_code}"
        fix = f"try again, or put {file_name} in $RELAE_DATA_DIR/{place}"
        raise InputError(f"cannot download {url} ({why}); {fix}") from error
