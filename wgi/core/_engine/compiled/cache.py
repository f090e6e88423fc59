"""numba's cache of compiled code, made safe for a full disk and for processes that compile at once.

With `cache=True` alone, either makes the first call of a kernel raise, and the second leaves a cache that
fails in every later run. numba has no public way to mend that, so this file alone uses its inner classes.
"""

from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile


def enable_caching(compiled: Any) -> None:
    """Keep the code beside its source or in the user's cache. Where neither can be written, keep none."""
    with suppress(RuntimeError):
        compiled._cache = _OptionalCache(compiled.py_func)
        compiled._cache._cache_file.__class__ = _LabelledFiles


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
