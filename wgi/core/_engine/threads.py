"""Threads: mapping a function over a stream, and running several searches in step."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any, TypeVar

from wgi.core._engine.process_state import one_blas_thread

S = TypeVar("S")
T = TypeVar("T")

_is_pool_thread: ContextVar[bool] = ContextVar("is_pool_thread", default=False)
_END = object()


def n_threads() -> int:
    """The usable cores, or `OMP_NUM_THREADS` where that is fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    setting = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(setting))) if setting.isdigit() else cores


def threaded_map(function: Callable[[S], T], items: Sequence[S]) -> Iterator[T]:
    """`map`, in order, for a function that mostly runs without the interpreter's lock. It does not nest."""
    threads = min(len(items), n_threads())
    if threads <= 1 or _is_pool_thread.get():
        yield from map(function, items)
        return
    # Few items are queued at a time, which bounds both memory and the wait after Ctrl-C.
    with (
        one_blas_thread,
        ThreadPoolExecutor(threads, initializer=_is_pool_thread.set, initargs=(True,)) as pool,
    ):
        pending: deque[Future[T]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def in_lockstep(
    searches: Sequence[Callable[[Callable[[S], Any]], T]], answer: Callable[[list[S]], Sequence[Any]]
) -> list[T]:
    """The result of each `search(ask)`. One call of `answer`, on this thread, serves one `ask` of each.

    It lets optimisers that call a function, and cannot be paused, share each pass over the data.
    """
    if len(searches) == 1:
        return [searches[0](lambda question: answer([question])[0])]
    lines = [_Line() for _ in searches]
    with ThreadPoolExecutor(len(searches)) as pool:
        try:
            results = [pool.submit(line.run, search) for line, search in zip(lines, searches, strict=True)]
            waiting = lines
            while asked := _next_questions(waiting):
                waiting = list(asked)
                for line, reply in zip(waiting, answer(list(asked.values())), strict=True):
                    line.replies.put(reply)
        finally:
            for line in lines:
                line.replies.put(_END)
    return [result.result() for result in results]


class _Line:
    """Messages between a search and the thread that answers it. `_END` is the sender's last."""

    def __init__(self) -> None:
        self.questions: SimpleQueue[Any] = SimpleQueue()
        self.replies: SimpleQueue[Any] = SimpleQueue()

    def run(self, search: Callable[[Callable[[Any], Any]], T]) -> T:
        try:
            return search(self._ask)
        finally:
            self.questions.put(_END)

    def _ask(self, question: Any) -> Any:
        self.questions.put(question)
        reply = self.replies.get()
        if reply is _END:
            raise CancelledError
        return reply


def _next_questions(lines: list[_Line]) -> dict[_Line, Any]:
    """Wait for each search to ask or to end."""
    sent = {line: line.questions.get() for line in lines}
    return {line: question for line, question in sent.items() if question is not _END}
