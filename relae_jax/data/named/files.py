"""Where a named set's files come from: the user's data folder, or else a download."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from relae_jax.data.cache import cache_dir
from relae_jax.errors import InputError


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
