"""Handing shards, folds and benchmark runs to a Dask cluster."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from wgi.core.passes import running_on, tree_merge

T = TypeVar("T")

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 20
_JOBS_A_WORKER = 4


class DaskCluster:
    """Each job carries its data, or its shards' paths, so Dask can rerun any that a worker loses."""

    def __init__(self, client: Any) -> None:
        self.client = client

    def n_workers(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with warnings.catch_warnings():
            # Dask suggests scattering large data, but scattered data dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(function, *arguments, pure=False)

    def results(self, jobs: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        from distributed import as_completed

        waiting, finished, positions = enumerate(jobs), as_completed(loop=self.client.loop), {}

        def start(count: int) -> None:
            for position, job in islice(waiting, count):
                future = self._submit(job)
                positions[future] = position
                finished.add(future)

        try:
            start(_JOBS_A_WORKER * self.n_workers())
            for future in finished:
                start(1)
                yield positions.pop(future), future.result()
        finally:
            self.client.cancel(list(positions))

    def merged(self, jobs: Sequence[Callable[[], T]], merge: Callable[[T, T], T]) -> T:
        return tree_merge(partial(self._submit, merge), (self._submit(job) for job in jobs)).result()


@contextmanager
def connected(client: Any) -> Iterator[DaskCluster]:
    """The cluster of a Dask client, or of a scheduler's address."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("a cluster needs Dask: install wgi with its `dask` extra") from None
    with ExitStack() as stack:
        if isinstance(client, str):
            try:
                client = stack.enter_context(Client(client, timeout=_CONNECT_SECONDS, set_as_default=False))
            except (OSError, ValueError) as error:
                raise ValueError(f"cannot reach a Dask scheduler at {client}: {error}") from None
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise ValueError(
                "the Dask scheduler has no workers: start some with `dask worker ADDRESS`"
            ) from None
        yield DaskCluster(client)


@contextmanager
def distribute(client: Any) -> Iterator[None]:
    """Within this block, every pass over instances runs shard by shard on a Dask cluster.

    `client` is a `distributed.Client` or a scheduler's address; None changes nothing. Workers need wgi
    installed and, for bags on disk, the shard folder at the same path.
    """
    with ExitStack() as stack:
        if client is not None:
            stack.enter_context(running_on(stack.enter_context(connected(client))))
        yield
