"""What a run used of the machine: its peak memory, its threads and the versions of its libraries."""

import ctypes
import gc
import os
import platform
import re
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from wgi import __version__

_PACKAGES = ("numpy", "scipy", "numba", "cvxpy", "osqp", "clarabel", "scs")
_RESET_PEAK = "5"
_BYTES_A_KILOBYTE = 1024


class PeakMemory:
    """How far the process's resident memory has risen since this was made. Only Linux can tell."""

    def __init__(self) -> None:
        self._start: int | None = None
        gc.collect()
        # glibc keeps what earlier runs have freed, and reusing that would not show.
        with suppress(OSError):
            ctypes.CDLL("libc.so.6").malloc_trim(0)
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text(_RESET_PEAK)
            self._start = _resident_bytes("VmRSS")

    @property
    def n_bytes(self) -> int | None:
        return None if self._start is None else max(0, _resident_bytes("VmHWM") - self._start)


def _resident_bytes(field: str) -> int:
    kilobytes = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return int(kilobytes) * _BYTES_A_KILOBYTE


@cache
def _blas() -> ThreadpoolController:
    """The BLAS that is loaded before any solver runs. One that a solver brings is a part of that solver."""
    return ThreadpoolController().select(user_api="blas")


def blas_threads_now() -> int | None:
    """None where threadpoolctl sees no BLAS, as with Apple's Accelerate."""
    return max((library["num_threads"] for library in _blas().info()), default=None)


@cache
def environment() -> dict[str, Any]:
    packages = {name: version(name) for name in _PACKAGES}
    libraries = {f"{library['internal_api']} {library['version']}" for library in _blas().info()}
    return {
        "versions": {"wgi": __version__, "python": platform.python_version(), **packages},
        "blas": ", ".join(sorted(libraries)),
        "cores": os.cpu_count(),
        "machine": platform.machine(),
    }
