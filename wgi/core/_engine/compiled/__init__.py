"""The loops that numba compiles. They check nothing, so their callers must.

numba's cache notices changes to a kernel's own file only, so a kernel calls none from another file.
None returns a tuple of arrays: numba turns a Ctrl-C that arrives during such a call into a SystemError.
"""

import threading
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple, TypeVar, cast

import numba
from numba.core import event

from wgi.core._engine.compiled.cache import enable_caching

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which vectorises them. NaN and infinity keep their meaning.
_compile = partial(numba.njit, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, and keep the code for later runs."""
    compiled = _compile(function)
    enable_caching(compiled)
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """A part of a kernel, which Python never calls."""
    return cast(Function, _compile(function, no_cpython_wrapper=True, no_cfunc_wrapper=True))


class _Reading(NamedTuple):
    """The `past` seconds of compiling, how many compilations are `under_way`, and `since` when."""

    past: float
    under_way: int
    since: float


class _CompilingClock(event.Listener):
    """A clock that runs while any thread compiles or loads a kernel, wgi's or the user's."""

    def __init__(self) -> None:
        # Replaced whole, so that it is read without the lock.
        self._reading = _Reading(0.0, 0, 0.0)
        self._lock = threading.Lock()

    def seconds_at(self, now: float) -> float:
        past, under_way, since = self._reading
        return past + (now - since) if under_way else past

    def on_start(self, change: event.Event) -> None:
        self._count(1)

    def on_end(self, change: event.Event) -> None:
        self._count(-1)

    def _count(self, change: int) -> None:
        with self._lock:
            now = perf_counter()
            self._reading = _Reading(self.seconds_at(now), self._reading.under_way + change, now)


_compiling = _CompilingClock()
event.register("numba:compiler_lock", _compiling)


def compiling_seconds() -> float:
    return _compiling.seconds_at(perf_counter())


def working_seconds() -> float:
    """`perf_counter` without the time spent compiling, which is no part of a solver's time or its limit."""
    now = perf_counter()
    return now - _compiling.seconds_at(now)
