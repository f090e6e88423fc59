"""Handing shards, folds and benchmark runs to a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from wgi.core._engine.passes import running_on, tree_merge
from wgi.core._engine.process_state import ignoring_warnings
from wgi.core.errors import InputError, warn
from wgi.io.faults import import_extra

T = TypeVar("T")

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 20
_POLL_SECONDS = 1.0
_JOBS_A_WORKER = 4


class DaskCluster:
    """Each job carries its data, or its shards' paths, so Dask can rerun any that a worker loses."""

    def __init__(self, client: Any) -> None:
        self.client = client

    def n_workers(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # Dask suggests scattering large data, but scattered data dies with its worker.
        with ignoring_warnings("Sending large graph"):
            return self.client.submit(function, *arguments, pure=False)

    def require_worker(self) -> None:
        if self.client.nthreads():
            return
        warn(f"The Dask scheduler has no workers: waiting {_WORKER_SECONDS} s for one.")
        try:
            self.client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise InputError(
                "the Dask scheduler has no workers: start some with `dask worker ADDRESS`"
            ) from None

    def _first_done(self, futures: list[Any]) -> Any:
        """Dask itself would wait for ever once the last worker has gone."""
        from distributed import wait

        while True:
            try:
                return next(iter(wait(futures, _POLL_SECONDS, return_when="FIRST_COMPLETED").done))
            except TimeoutError:
                self.require_worker()

    def results(self, jobs: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        waiting = enumerate(jobs)
        most = _JOBS_A_WORKER * self.n_workers()
        positions: dict[Any, int] = {}
        try:
            for _ in jobs:
                positions |= {self._submit(job): at for at, job in islice(waiting, most - len(positions))}
                future = self._first_done(list(positions))
                yield positions.pop(future), self._result(future)
        finally:
            self.client.cancel(list(positions))

    def merged(self, jobs: Sequence[Callable[[], T]], merge: Callable[[T, T], T]) -> T:
        whole = tree_merge(partial(self._submit, merge), (self._submit(job) for job in jobs))
        return self._result(whole)

    def _result(self, future: Any) -> Any:
        # A finished result can still be lost with its worker, and then it is computed again.
        while True:
            self._first_done([future])
            try:
                return future.result(timeout=_POLL_SECONDS)
            except TimeoutError:
                if future.status == "error":
                    raise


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
