"""The time that counts against a solver: none of compiling, recording or callbacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import process_time

from wgi.core._engine.compiled import compiling_seconds, working_seconds


class Clock:
    """A stopwatch of wall and processor time, with a `limit` on the first. Nested runs share one."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self._started = working_seconds()
        self._cpu_started = _working_cpu_seconds()

    @property
    def seconds(self) -> float:
        return working_seconds() - self._started

    @property
    def cpu_seconds(self) -> float:
        # Compiling is measured by the wall, so on a busy machine too much may have been taken off.
        return max(_working_cpu_seconds() - self._cpu_started, 0.0)

    @contextmanager
    def stopped(self) -> Iterator[float]:
        """Leave out a stretch of time. It gives the `seconds` before that."""
        seconds = self.seconds
        cpu_seconds = self.cpu_seconds
        try:
            yield seconds
        finally:
            self._cpu_started = _working_cpu_seconds() - cpu_seconds
            self._started = working_seconds() - seconds


def _working_cpu_seconds() -> float:
    return process_time() - compiling_seconds()
