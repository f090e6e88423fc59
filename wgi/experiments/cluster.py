"""Handing shards, folds and benchmark runs to a Dask cluster.

It uses Dask's own executor. joblib's Dask backend would wait for ever once the last worker has gone, and
scatters a job's data, which then dies with its worker.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from wgi.core._engine.passes import running_on, tree_merge
from wgi.core._engine.process_state import ignoring_warnings
from wgi.core.errors import InputError, warn
from wgi.io.faults import import_extra

T = TypeVar("T")

_CONNECT_SECONDS = 10
_JOBS_A_WORKER = 4


@dataclass(frozen=True)
class DaskCluster:
    """Each job carries its data, or its shards' paths, so Dask can rerun any that a worker loses.

    Every `poll_seconds` of waiting it looks for a worker, and gives up after `worker_seconds` without one.
    """

    client: Any
    worker_seconds: float = 20.0
    poll_seconds: float = 1.0

    def n_workers(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def require_worker(self) -> None:
        if self.client.nthreads():
            return
        warn(f"The Dask scheduler has no workers: waiting {self.worker_seconds:g} s for one.")
        try:
            self.client.wait_for_workers(1, timeout=self.worker_seconds)
        except TimeoutError:
            raise InputError(
                "the Dask scheduler has no workers: start some with `dask worker ADDRESS`"
            ) from None

    def results(self, jobs: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        executor = self.client.get_executor(pure=False)
        waiting = enumerate(jobs)
        most = _JOBS_A_WORKER * self.n_workers()
        positions: dict[Future[T], int] = {}
        try:
            for _ in jobs:
                with _sending_data():
                    for position, job in islice(waiting, most - len(positions)):
                        positions[executor.submit(_run_packed, _packed(job))] = position
                finished = self._first_finished(positions)
                yield positions.pop(finished), finished.result()
        finally:
            executor.shutdown(wait=False)

    def merged(self, jobs: Sequence[Callable[[], T]], merge: Callable[[T, T], T]) -> T:
        submit = partial(self.client.submit, pure=False)
        with _sending_data():
            whole = tree_merge(partial(submit, merge), (submit(_run_packed, _packed(job)) for job in jobs))
        fetched = self.client.get_executor(pure=False).submit(_itself, whole)
        return self._first_finished([fetched]).result()

    def _first_finished(self, futures: Iterable[Future[T]]) -> Future[T]:
        while not (finished := wait(futures, self.poll_seconds, FIRST_COMPLETED).done):
            self.require_worker()
        future = finished.pop()
        if future.cancelled():
            raise InputError("the Dask scheduler dropped a job: it may have stopped")
        return future


def _packed(job: Callable[[], Any]) -> bytes:
    """Dask would unpickle a job on arrival, where a module that is missing ends the worker, not the job."""
    return import_extra("cloudpickle", "dask", "a cluster").dumps(job)


def _run_packed(job: bytes) -> Any:
    return pickle.loads(job)()


def _itself(value: T) -> T:
    return value


def _sending_data() -> AbstractContextManager[None]:
    """Dask suggests scattering large data."""
    return ignoring_warnings("Sending large graph")


@contextmanager
def connected(client: Any) -> Iterator[DaskCluster]:
    """The cluster of a Dask client, or of a scheduler's address."""
    connect = import_extra("distributed", "dask", "a cluster").Client
    with ExitStack() as stack:
        if isinstance(client, str):
            try:
                client = stack.enter_context(connect(client, timeout=_CONNECT_SECONDS, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(f"cannot reach a Dask scheduler at {client}: {error}") from None
        cluster = DaskCluster(client)
        cluster.require_worker()
        yield cluster


@contextmanager
def distribute(client: Any) -> Iterator[None]:
    """Run every pass over instances on a Dask cluster, shard by shard, within a `with` block.

    Workers need wgi installed and, for bags on disk, the shard folder at the same path. The work of a worker
    that is lost is done again by another.

    Parameters
    ----------
    client : distributed.Client, str or None
        A client, or a scheduler's address. None changes nothing.

    Yields
    ------
    None
        The block gets no value.
    """
    with ExitStack() as stack:
        if client is not None:
            stack.enter_context(running_on(stack.enter_context(connected(client))))
        yield
