"""The loops that numba compiles. They check nothing, so their callers must.

numba's cache notices changes to a kernel's own file only, so a kernel calls none from another file.
None returns a tuple of arrays: numba turns a Ctrl-C that arrives during such a call into a SystemError.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pickle import UnpicklingError
from time import perf_counter
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which vectorises them. NaN and infinity keep their meaning.
_compile = partial(numba.njit, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


class _LabelledFiles(IndexDataCacheFile):
    """Each file says which source and types its code is for, since the index can be wrong about that.

    Two processes that compile different types at once take the same file name, and either may write last.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, ((self._source_stamp, key), data))

    def load(self, key: Any) -> Any:
        found = super().load(key)
        return found[1] if found and found[0] == (self._source_stamp, key) else None


class _OptionalCache(FunctionCache):
    """A damaged file or a full disk costs a compilation, where numba's own cache would raise."""

    def load_overload(self, *key: Any) -> Any:
        return self._attempt(super().load_overload, *key)

    def save_overload(self, *entry: Any) -> None:
        self._attempt(super().save_overload, *entry)

    def _attempt(self, action: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return action(*arguments)
        except (OSError, EOFError, UnpicklingError):
            # The index may now name a file that is damaged, or left from other source.
            with suppress(OSError):
                self.flush()
            return None


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, and keep the code beside this file or in the user's cache."""
    compiled: Any = _compile(function)
    # Where neither place can be written, each process compiles for itself.
    with suppress(RuntimeError):
        compiled._cache = _OptionalCache(function)
        compiled._cache._cache_file.__class__ = _LabelledFiles
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """A part of a kernel, which Python never calls."""
    return cast(Function, _compile(function, no_cpython_wrapper=True, no_cfunc_wrapper=True))


class _Compiling(event.Listener):
    """A clock that runs while any thread compiles or loads a kernel, wgi's or the user's."""

    def __init__(self) -> None:
        # The past seconds, how many compilations are under way, and since when. One tuple is read at once.
        self.state = (0.0, 0, 0.0)
        self._lock = threading.Lock()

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
