"""Refuse work that cannot fit in memory before it starts."""

import os
from pathlib import Path

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class TooLargeError(ValueError, MemoryError):
    """The work is past a stated limit. The message gives the estimate and an alternative."""


def memory_budget() -> float:
    """Bytes that one piece of work may take: `WGI_MEMORY_GB`, or else half of the machine's memory."""
    if setting := os.environ.get("WGI_MEMORY_GB"):
        try:
            return float(setting) * 1e9
        except ValueError:
            raise ValueError(f"WGI_MEMORY_GB must be a number of gigabytes, not {setting!r}") from None
    if not hasattr(os, "sysconf"):
        return 8e9
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        total = min(total, int(limit))
    return total / 2


def require_memory(n_values: float, work: str, alternative: str) -> None:
    """Raise `TooLargeError` unless `n_values` float64 numbers fit in the budget."""
    needed = 8.0 * n_values
    if needed > 1e6 and needed > (budget := memory_budget()):
        raise TooLargeError(
            f"{work} needs about {needed / 1e9:,.2f} GB, more than the limit of {budget / 1e9:,.2f} GB "
            f"(WGI_MEMORY_GB sets it). {alternative}"
        )
