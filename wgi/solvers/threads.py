"""How many BLAS threads a solver gets."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# Below this many numbers a product, threads cost more than they save.
_THREADED_VALUES = 2e7


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def blas_threads(n_values: float) -> AbstractContextManager[Any]:
    """One thread for work whose products each read fewer than twenty million numbers."""
    return nullcontext() if n_values > _THREADED_VALUES else _controller().limit(limits=1, user_api="blas")
