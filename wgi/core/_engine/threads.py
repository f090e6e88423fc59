"""Mapping a function over a stream on a few threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")

_is_pool_thread: ContextVar[bool] = ContextVar("is_pool_thread", default=False)


def n_threads() -> int:
    """The usable cores, or `OMP_NUM_THREADS` where that is fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    setting = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(setting))) if setting.isdigit() else cores


def threaded_map(function: Callable[[S], T], items: Iterable[S], most_threads: int) -> Iterator[T]:
    """`map`, in order, for a function that mostly runs without the interpreter's lock. It does not nest."""
    threads = 1 if most_threads == 1 or _is_pool_thread.get() else min(most_threads, n_threads())
    if threads == 1:
        yield from map(function, items)
        return
    # Few items are queued at a time, which bounds both memory and the wait after Ctrl-C.
    with ThreadPoolExecutor(threads, initializer=_is_pool_thread.set, initargs=(True,)) as pool:
        pending: deque[Future[T]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
