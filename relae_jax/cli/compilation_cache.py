"""The commands keep compiled programs on disk. The library leaves its caller's JAX as it is."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

MOST_BYTES = 1 << 30


def use_compilation_cache(arguments: Sequence[str]) -> None:
    """Set it up for the JAX that this process is about to load, unless the user has chosen a place.

    A cluster gets none: only its first process would write, and the others may have homes of their own.
    """
    flags = {argument.partition("=")[0] for argument in arguments}
    needless = flags & {"-h", "--help", "--distributed", "--coordinator"}
    if needless or "jax" in sys.modules or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    from relae_jax.data.cache import cache_dir

    folder = cache_dir() / "programs"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(MOST_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        os.environ.setdefault("JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES", "none")  # a GPU's has no bound
