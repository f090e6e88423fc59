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


class _Compiling(threading.local, event.Listener):
    """The seconds that each thread has spent compiling kernels, or loading them."""

    seconds, depth, started = 0.0, 0, 0.0

    def on_start(self, _: Any) -> None:
        self.started, self.depth = self.started if self.depth else perf_counter(), self.depth + 1

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        self.seconds += 0.0 if self.depth else perf_counter() - self.started


_compiling = _Compiling()
event.register("numba:compiler_lock", _compiling)


def working_seconds() -> float:
    """`perf_counter` without the time spent compiling, which is no part of a solver's time or its limit."""
    return perf_counter() - _compiling.seconds
