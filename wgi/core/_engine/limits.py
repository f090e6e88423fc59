"""Refuse work that cannot fit in memory before it starts."""

import os
from functools import cache
from importlib import import_module
from pathlib import Path

from wgi.core.errors import InputError

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_PAGES = Path("/proc/self/statm")


class TooLargeError(InputError, MemoryError):
    """The work is past a stated limit. The message gives the estimate and an alternative."""


def memory_budget() -> float:
    """Bytes that one piece of work may take: `WGI_MEMORY_GB`, or else half of what the process may have."""
    if setting := os.environ.get("WGI_MEMORY_GB"):
        try:
            return float(setting) * 1e9
        except ValueError:
            raise InputError(f"WGI_MEMORY_GB must be a number of gigabytes, not {setting!r}") from None
    if not hasattr(os, "sysconf"):
        # Windows, the one system on which wgi requires psutil.
        return import_module("psutil").virtual_memory().total / 2
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([total, *cgroup_limits(_OWN_CGROUPS, _CGROUP_ROOT), *_room_under_ulimit()]) / 2


def _room_under_ulimit() -> list[int]:
    """What `ulimit -v` and `ulimit -d` leave. Libraries and threads take a good part before any work."""
    resource = import_module("resource")
    rooms = []
    # Each limit, and the place in Linux's `statm` of the pages that count toward it.
    for kind, place in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        limit = resource.getrlimit(kind)[0]
        if limit != resource.RLIM_INFINITY:
            pages = int(_OWN_PAGES.read_text().split()[place]) if _OWN_PAGES.exists() else 0
            rooms.append(max(0, limit - pages * resource.getpagesize()))
    return rooms


@cache
def cgroup_limits(own_groups: Path, root: Path) -> list[int]:
    """The memory limits of this process's control group and of those above it, in versions 2 and 1."""
    limits = []
    for line in own_groups.read_text().splitlines() if own_groups.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        own = Path(path.lstrip("/"))
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for group in (own, *own.parents):
            file = root / controllers / group / name
            if os.access(file, os.R_OK) and (limit := file.read_text().strip()).isdigit():
                limits.append(int(limit))
    return limits


def require_memory(n_values: float, work: str, alternative: str) -> None:
    """Raise `TooLargeError` unless `n_values` float64 numbers fit in the budget."""
    needed = 8.0 * n_values
    if needed > 1e6 and needed > (budget := memory_budget()):
        raise TooLargeError(
            f"{work} needs about {needed / 1e9:,.2f} GB, more than the limit of {budget / 1e9:,.2f} GB "
            f"(WGI_MEMORY_GB sets it). {alternative}"
        )
