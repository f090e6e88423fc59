"""Running jobs in child processes, which end with their parent, or on a cluster."""

import os
import threading
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any

from joblib import Parallel, delayed

from wgi.core.errors import InputError
from wgi.experiments.cluster import connected

Progress = Callable[[int, int], None]

POLL_SECONDS = 0.2


def results(
    work: Sequence[Callable[[], Any]], jobs: int, client: Any
) -> Generator[tuple[int, Any], None, None]:
    """Each job's position and result, as they finish."""
    if client is not None:
        with connected(client) as cluster:
            yield from cluster.results(work)
    elif jobs == 0:
        raise InputError("jobs must be a number of processes, or -1 for all cores")
    else:
        children = {"initializer": end_with_parent, "initargs": (os.getpid(),)}
        parallel = Parallel(jobs, "loky", return_as="generator_unordered", max_nbytes=None, **children)
        yield from parallel(delayed(_with_position)(position, job) for position, job in enumerate(work))


def _with_position(position: int, job: Callable[[], Any]) -> tuple[int, Any]:
    return position, job()


def end_with_parent(parent_id: int) -> None:
    """Even with one that was killed outright: an orphan is handed to another parent."""

    def watch() -> None:
        while os.getppid() == parent_id:
            time.sleep(POLL_SECONDS)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
