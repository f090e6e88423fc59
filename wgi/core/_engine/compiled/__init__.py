"""The loops that numba compiles. Each fills arrays that its caller owns, and checks nothing.

numba's cache notices changes to a kernel's own file only, so a kernel calls none from another file.
"""

import threading
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which vectorises them. NaN and infinity keep their meaning.
_compile = partial(numba.njit, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, and keep the code beside this file or in the user's cache."""
    try:
        return cast(Function, _compile(function, cache=True))
    except RuntimeError:
        # Neither place can be written, so each process compiles for itself.
        return cast(Function, _compile(function))


def helper(function: Function) -> Function:
    """A part of a kernel, which Python never calls."""
    return cast(Function, _compile(function, no_cpython_wrapper=True, no_cfunc_wrapper=True))


class _Compiling(event.Listener):
    """A clock that runs while any thread compiles or loads a kernel, wgi's or the user's."""

    def __init__(self) -> None:
        # The past seconds, how many compilations are under way, and since when. One tuple is read at once.
        self.state, self._lock = (0.0, 0, 0.0), threading.Lock()

    def seconds_at(self, now: float) -> float:
        past, depth, since = self.state
        return past + (now - since if depth else 0.0)

    def on_start(self, change: event.Event) -> None:
        with self._lock:
            now = perf_counter()
            self.state = self.seconds_at(now), self.state[1] + (1 if change.is_start else -1), now

    on_end = on_start


_compiling = _Compiling()
event.register("numba:compiler_lock", _compiling)


def compiling_seconds() -> float:
    return _compiling.seconds_at(perf_counter())


def working_seconds() -> float:
    """`perf_counter` without the time spent compiling, which is no part of a solver's time or its limit."""
    return (now := perf_counter()) - _compiling.seconds_at(now)
