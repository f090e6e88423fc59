"""One pass over the instances: cut the bags into blocks, run a block function on each, and join the results.

A block function sees whole bags in float64 or, with `as_stored`, in float32 where they lie so. A few blocks
make a task, and tasks run on threads. Inside `running_on(cluster)`, runs of tasks go to workers as shards.
The blocks and the order of merging are the same either way, so the results are too, bit for bit.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from wgi.core._engine.limits import require_memory
from wgi.core._engine.process_state import setting
from wgi.core._engine.progress import reported, stage
from wgi.core._engine.threads import threaded_map
from wgi.core.bags import Bags, cuts_of
from wgi.core.types import Array, Floats, Ints

T = TypeVar("T")

# Numbers in a block: with its temporaries it should stay in cache.
BLOCK_VALUES = 1 << 16
_BLOCKS_A_TASK = 8
# A worker gets several shards, so that a slow one delays little, and none has more numbers than this.
_SHARDS_A_WORKER = 4
_SHARD_VALUES = 1 << 24


class Cluster(Protocol):
    """Somewhere else to run shards."""

    def n_workers(self) -> int: ...

    def results(self, jobs: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        """Each job's position and result, in any order."""

    def merged(self, jobs: Sequence[Callable[[], T]], merge: Callable[[T, T], T]) -> T:
        """The `tree_merge` of the jobs' results."""


_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)
running_on = partial(setting, _cluster)


@dataclass(frozen=True)
class _Plan:
    """Block i is `bags[cuts[i]:cuts[i + 1]]`. `beside` has a row a bag or a row an instance."""

    bags: Bags
    beside: Array | None
    cuts: Ints
    blocks_a_task: int
    as_stored: bool

    @staticmethod
    def of(bags: Bags, beside: Array | None, values_a_bag: int, block_scale: int, as_stored: bool) -> "_Plan":
        """Blocks of equal work, where a bag costs its own numbers and `values_a_bag` more."""
        cuts = np.array([0, len(bags)])
        block_values = BLOCK_VALUES * block_scale
        if bags.n_instances * bags.n_features + len(bags) * values_a_bag > block_values:
            work = bags.offsets * bags.n_features + np.arange(len(bags) + 1) * values_a_bag
            cuts = cuts_of(work, block_values)
        return _Plan(bags, beside, cuts, max(1, _BLOCKS_A_TASK // block_scale), as_stored)

    def rows(self, values: Array, start: int, stop: int) -> Array:
        """Those of `bags[start:stop]`, where `values` has a row a bag or a row an instance."""
        if len(values) == len(self.bags):
            return values[start:stop]
        return values[self.bags.offsets[start] : self.bags.offsets[stop]]

    def map_blocks(self, on_block: Callable[..., T], cuts: Ints, out: Floats | None = None) -> Iterator[T]:
        """`on_block` of each block between `cuts`, with its rows of `out` and of `beside`."""
        for start, stop in pairwise(cuts.tolist()):
            chosen = self.bags[start:stop]
            block = chosen._as_stored() if self.as_stored else chosen.load()
            rows = [self.rows(values, start, stop) for values in (out, self.beside) if values is not None]
            yield on_block(block, *rows)

    def map_tasks(self, on_task: Callable[[Ints], T]) -> Iterator[T]:
        """`on_task` of each task's cuts, in order, on threads."""
        tasks = self._runs_of(self.blocks_a_task)
        if len(tasks) == 1:
            return map(on_task, tasks)
        # Passes inside a task are part of this one, and keep silent.
        silently = stage("", silence=math.inf)
        results = threaded_map(silently(on_task), tasks)
        return reported(results, [int(cuts[-1]) for cuts in tasks])

    def shards(self, n_workers: int) -> list["_Shard"]:
        """Runs of a power of two of tasks, each of which is a whole branch of the merge tree."""
        n_values = self.bags.n_instances * self.bags.n_features
        n_shards = max(_SHARDS_A_WORKER * n_workers, n_values / _SHARD_VALUES, 1)
        n_tasks = (len(self.cuts) - 1) / self.blocks_a_task
        tasks_a_shard = 2 ** int(math.log2(max(1, n_tasks / n_shards)))
        shards = []
        for cuts in self._runs_of(self.blocks_a_task * tasks_a_shard):
            start = int(cuts[0])
            stop = int(cuts[-1])
            beside = None if self.beside is None else self.rows(self.beside, start, stop)
            plan = replace(self, bags=self.bags[start:stop], beside=beside, cuts=cuts - start)
            shards.append(_Shard(start, stop, plan))
        return shards

    def _runs_of(self, n_blocks: int) -> list[Ints]:
        return [self.cuts[first : first + n_blocks + 1] for first in range(0, len(self.cuts) - 1, n_blocks)]


class _Shard(NamedTuple):
    """One job for a cluster: the `plan` of the bags from `start` to `stop`."""

    start: int
    stop: int
    plan: _Plan


def collect(
    on_block: Callable[..., None],
    bags: Bags,
    row_shape: tuple[int, ...],
    *,
    row_an_instance: bool = False,
    by_instance: Array | None = None,
    block_scale: int = 1,
    as_stored: bool = False,
    dtype: type = np.float64,
) -> Floats:
    """An array with a row for each bag (or instance), filled by `on_block(block, out[, by_instance rows])`.

    `block_scale` enlarges the blocks, for functions that batch bags of equal size.
    """
    n_rows = bags.n_instances if row_an_instance else len(bags)
    width = math.prod(row_shape)
    require_memory(n_rows * width, f"An array of {n_rows:,} by {width:,}", "Use fewer heads or bags.")
    plan = _Plan.of(bags, by_instance, 0 if row_an_instance else width, block_scale, as_stored)
    on_shard = partial(_collect_shard, on_block, row_shape, dtype, row_an_instance)
    cluster = _cluster.get()
    if cluster is None:
        return on_shard(plan)
    shards = plan.shards(cluster.n_workers())
    out: Floats = np.empty((n_rows, *row_shape), dtype)
    for position, filled in cluster.results([partial(on_shard, shard.plan) for shard in shards]):
        plan.rows(out, shards[position].start, shards[position].stop)[:] = filled
    return out


def accumulate(
    on_block: Callable[..., T],
    merge: Callable[[T, T], T],
    bags: Bags,
    *,
    by_bag: Array | None = None,
    values_a_bag: int = 0,
    block_scale: int = 1,
    as_stored: bool = False,
) -> T:
    """Merge `on_block(block[, by_bag rows])` over the blocks, holding only a few results at a time."""
    plan = _Plan.of(bags, by_bag, values_a_bag, block_scale, as_stored)
    on_shard = partial(_accumulate_shard, on_block, merge)
    cluster = _cluster.get()
    if cluster is None:
        return on_shard(plan)
    return cluster.merged(
        [partial(on_shard, shard.plan) for shard in plan.shards(cluster.n_workers())], merge
    )


def tree_merge(merge: Callable[[T, T], T], items: Iterable[T]) -> T:
    """Merge neighbours in pairs, then pairs of pairs, and so on."""
    branches: list[T] = []
    for count, item in enumerate(items, start=1):
        while count % 2 == 0:
            item = merge(branches.pop(), item)
            count = count // 2
        branches.append(item)
    return reduce(lambda right, left: merge(left, right), reversed(branches))


def _collect_shard(
    on_block: Callable[..., None], shape: tuple, dtype: type, row_an_instance: bool, plan: _Plan
) -> Floats:
    out = np.empty((plan.bags.n_instances if row_an_instance else len(plan.bags), *shape), dtype)
    list(plan.map_tasks(lambda cuts: list(plan.map_blocks(on_block, cuts, out))))
    return out


def _accumulate_shard(on_block: Callable[..., T], merge: Callable[[T, T], T], plan: _Plan) -> T:
    return tree_merge(merge, plan.map_tasks(lambda cuts: reduce(merge, plan.map_blocks(on_block, cuts))))
