"""A child process for solvers that may hang or crash. Run as a module, this file is that child."""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

import cloudpickle

_ENDED = object()


class WorkerDiedError(Exception):
    """The child process ended in the middle of a job."""


class Worker:
    """Runs generator functions one at a time, and passes on what they yield."""

    def __init__(self) -> None:
        # The same import path, so that functions pickled by name are found.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
        self._messages: queue.Queue[Any] = queue.Queue()
        self._reader = threading.Thread(
            target=_relay, args=(self._process.stdout, self._messages), daemon=True
        )
        self._reader.start()

    def start(self, job: Callable[[], Iterator[Any]]) -> None:
        assert self._process.stdin is not None
        # A dead child shows itself at the next `receive`.
        with suppress(OSError):
            pickle.dump(cloudpickle.dumps(job), self._process.stdin)
            self._process.stdin.flush()

    def receive(self, seconds: float) -> Any:
        """The job's next value. Raises `TimeoutError` or `WorkerDiedError`."""
        try:
            message = self._messages.get(timeout=min(seconds, threading.TIMEOUT_MAX))
        except queue.Empty:
            raise TimeoutError from None
        if message is _ENDED:
            raise WorkerDiedError(f"its process ended with status {self._process.wait()}")
        return message

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()


def _relay(stream: IO[bytes], messages: "queue.Queue[Any]") -> None:
    with stream, suppress(EOFError, pickle.UnpicklingError):
        while True:
            messages.put(pickle.load(stream))
    messages.put(_ENDED)


def _serve() -> None:
    # The pipes move aside, so that a solver's prints go to standard error and its reads find nothing.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    jobs: queue.Queue[Any] = queue.Queue()

    def follow_parent() -> None:
        _relay(requests, jobs)
        os._exit(0)

    threading.Thread(target=follow_parent, daemon=True).start()
    while (job := jobs.get()) is not _ENDED:
        for message in pickle.loads(job)():
            sys.stdout.flush()
            pickle.dump(message, replies)
            replies.flush()


if __name__ == "__main__":
    _serve()
