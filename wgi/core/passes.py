"""One pass over the instances: cut the bags into blocks, run a kernel on each, and join the results.

A kernel sees whole bags in float64. Blocks run on threads; inside `running_on(cluster)` the bags are
first cut into shards, and each shard makes the same pass on a worker.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, reduce
from itertools import pairwise
from typing import Protocol, TypeVar

import numpy as np

from wgi.core.bags import Bags
from wgi.core.types import Array, Floats

T = TypeVar("T")
Span = tuple[int, int]

# Numbers in a block: with its temporaries it should stay in cache.
BLOCK_VALUES = 1 << 16
SHARD_VALUES = 1 << 24
_BLOCKS_A_TASK = 8


class Cluster(Protocol):
    """Somewhere else to run tasks."""

    def n_workers(self) -> int: ...

    def results(self, tasks: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        """Each task's position and result, in any order."""

    def merged(self, tasks: Sequence[Callable[[], T]], merge: Callable[[T, T], T]) -> T:
        """The tasks' results, merged in order."""


_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)
_inside_pass: ContextVar[bool] = ContextVar("inside_pass", default=False)


@contextmanager
def running_on(cluster: Cluster | None) -> Iterator[None]:
    token = _cluster.set(cluster)
    try:
        yield
    finally:
        _cluster.reset(token)


def n_threads() -> int:
    """The usable cores, or `OMP_NUM_THREADS` where that is fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    setting = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(setting))) if setting.isdigit() else cores


def collect(
    kernel: Callable[..., None],
    bags: Bags,
    row_shape: tuple[int, ...],
    *,
    row_an_instance: bool = False,
    by_instance: Array | None = None,
    block_scale: int = 1,
) -> Floats:
    """An array with a row for each bag (or instance), filled by `kernel(block, out[, by_instance rows])`.

    `block_scale` enlarges the blocks, for kernels that batch bags of equal size.
    """
    rows = bags.offsets if row_an_instance else np.arange(len(bags) + 1)
    out = np.empty((int(rows[-1]), *row_shape))
    values_a_bag = 0 if row_an_instance else int(np.prod(row_shape))

    def share(start: int, stop: int) -> Array | None:
        return None if by_instance is None else by_instance[bags.offsets[start] : bags.offsets[stop]]

    if shards := _shards(bags):
        cluster, spans = shards
        again = partial(collect, kernel, row_an_instance=row_an_instance, block_scale=block_scale)
        tasks = [partial(again, bags[a:b], row_shape, by_instance=share(a, b)) for a, b in spans]
        for position, part in cluster.results(tasks):
            out[rows[spans[position][0]] : rows[spans[position][1]]] = part
        return out

    def fill(spans: Sequence[Span]) -> None:
        for start, stop in spans:
            extra = () if by_instance is None else (share(start, stop),)
            kernel(bags[start:stop].load(), out[rows[start] : rows[stop]], *extra)

    deque(_in_order(fill, _tasks(bags, values_a_bag, block_scale)), maxlen=0)
    return out


def accumulate(
    kernel: Callable[..., T],
    merge: Callable[[T, T], T],
    bags: Bags,
    *,
    by_bag: Array | None = None,
    values_a_bag: int = 0,
    block_scale: int = 1,
) -> T:
    """Merge `kernel(block[, by_bag rows])` over the blocks, in memory that does not grow with them."""

    def share(start: int, stop: int) -> Array | None:
        return None if by_bag is None else by_bag[start:stop]

    if shards := _shards(bags):
        cluster, spans = shards
        again = partial(accumulate, kernel, merge, values_a_bag=values_a_bag, block_scale=block_scale)
        return cluster.merged([partial(again, bags[a:b], by_bag=share(a, b)) for a, b in spans], merge)

    def of_block(span: Span) -> T:
        extra = () if by_bag is None else (share(*span),)
        return kernel(bags[span[0] : span[1]].load(), *extra)

    def of_task(spans: Sequence[Span]) -> T:
        return reduce(merge, map(of_block, spans))

    return reduce(merge, _in_order(of_task, _tasks(bags, values_a_bag, block_scale)))


def block_spans(bags: Bags, block_values: float, values_a_bag: int = 0) -> list[Span]:
    """Runs of bags with about `block_values` numbers each, counting `values_a_bag` of output."""
    if bags.n_instances * bags.n_features + len(bags) * values_a_bag <= block_values:
        return [(0, len(bags))]
    work = bags.offsets * bags.n_features + np.arange(len(bags) + 1) * values_a_bag
    cuts = np.searchsorted(work, np.arange(0, work[-1], block_values))
    return list(pairwise(np.unique(np.append(cuts, len(bags))).tolist()))


def _shards(bags: Bags) -> tuple[Cluster, list[Span]] | None:
    cluster = _cluster.get()
    if cluster is None or _inside_pass.get():
        return None
    even_share = bags.n_instances * bags.n_features / (4 * max(1, cluster.n_workers()))
    return cluster, block_spans(bags, min(SHARD_VALUES, even_share))


def _tasks(bags: Bags, values_a_bag: int, block_scale: int) -> list[list[Span]]:
    spans = block_spans(bags, BLOCK_VALUES * block_scale, values_a_bag)
    step = max(1, _BLOCKS_A_TASK // block_scale)
    return [spans[start : start + step] for start in range(0, len(spans), step)]


def _in_order(function: Callable[[list[Span]], T], tasks: list[list[Span]]) -> Iterable[T]:
    threads = 1 if len(tasks) == 1 or _inside_pass.get() else n_threads()
    if threads == 1:
        yield from map(function, tasks)
        return
    # Few tasks are queued at a time, which bounds both memory and the wait after Ctrl-C.
    with ThreadPoolExecutor(threads, initializer=_inside_pass.set, initargs=(True,)) as pool:
        pending: deque[Future[T]] = deque()
        for task in tasks:
            pending.append(pool.submit(function, task))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
