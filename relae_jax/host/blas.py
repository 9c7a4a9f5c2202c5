"""Keep small host-side linear algebra on one thread."""

from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module

from threadpoolctl import ThreadpoolController

WIDE = 1024


def threads_for(width: int) -> AbstractContextManager[object]:
    """One BLAS thread, unless matrices are over `WIDE`.

    Small products gain little from more, and the idle threads then spin while XLA wants the cores.
    """
    return _thread_pools().limit(limits=1 if width <= WIDE else None, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    import_module("scipy.linalg")  # JAX's LAPACK, which must be loaded to be found
    return ThreadpoolController()
