"""Changes to what the whole process shares, BLAS threads and warning filters, undone also among threads.

Threads that each saved and restored such a setting would restore one another's changes. So the first
thread in saves it, and the last one out restores it.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
Warned = list[tuple[type[Warning], str]]

# Below this many numbers a product, threads cost more than they save.
_THREADED_VALUES = 2e7

_recorded: ContextVar[Warned | None] = ContextVar("recorded", default=None)


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    """`variable` has `value` inside, in this thread alone."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class _Shared:
    """The context `make()`, held for as long as any thread is inside this one."""

    def __init__(self, make: Callable[[], AbstractContextManager[Any]]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._stack.enter_context(self._make())
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._stack.close()


@contextmanager
def _routed_warnings() -> Iterator[None]:
    """Each warning goes to its thread's record if there is one, and else where it went before."""
    with warnings.catch_warnings():
        show = warnings.showwarning

        def route(message: Any, category: type[Warning], *place: Any, **options: Any) -> None:
            if (record := _recorded.get()) is None:
                show(message, category, *place, **options)
            elif (category, str(message)) not in record:
                record.append((category, str(message)))

        warnings.showwarning = route
        yield


@cache
def _controller() -> ThreadpoolController:
    # It knows only the libraries that are loaded by now, and SciPy has a BLAS of its own.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


one_blas_thread = _Shared(lambda: _controller().limit(limits=1, user_api="blas"))
_warning_state = _Shared(_routed_warnings)


def blas_threads(n_values: float) -> AbstractContextManager[None]:
    """One thread for work whose products each read fewer than twenty million numbers."""
    return nullcontext() if n_values > _THREADED_VALUES else one_blas_thread


@contextmanager
def ignoring_warnings(pattern: str) -> Iterator[None]:
    with _warning_state:
        warnings.filterwarnings("ignore", pattern)
        yield


@contextmanager
def recording_warnings() -> Iterator[Warned]:
    """This thread's distinct warnings, kept instead of shown."""
    record: Warned = []
    with _warning_state, setting(_recorded, record):
        warnings.simplefilter("always")
        yield record
