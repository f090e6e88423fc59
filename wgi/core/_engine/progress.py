"""How far a long fit has come, as INFO records of the logger `wgi`."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from types import SimpleNamespace
from typing import TypeVar

from wgi.core._engine.process_state import setting

T = TypeVar("T")

LOGGER = logging.getLogger("wgi")
_QUIET_SECONDS = 2.0


@dataclass
class _Stage:
    name: str
    last_word: float
    n_passes: int = 0


_stage: ContextVar[_Stage | None] = ContextVar("stage", default=None)


@contextmanager
def stage(name: str, silence: float = 0.0) -> Iterator[None]:
    """Count the passes over the instances that are made inside, and report them under `name`."""
    with setting(_stage, _Stage(name, monotonic() + silence)):
        yield


@contextmanager
def listening(show: Callable[[str], None], least: int = logging.INFO) -> Iterator[None]:
    """Hand the message of each record of at least that level to `show`."""
    handler = logging.StreamHandler(SimpleNamespace(write=show))
    level = LOGGER.level
    handler.terminator = ""
    handler.setLevel(least)
    LOGGER.addHandler(handler)
    LOGGER.setLevel(least)
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(level)


def report(message: str, current: _Stage | None = None) -> None:
    """Log `message` under the stage's name, unless that has spoken in the last few seconds."""
    current = current or _stage.get()
    if current and monotonic() - current.last_word >= _QUIET_SECONDS:
        current.last_word = monotonic()
        LOGGER.info("%s, %s", current.name, message)


def reported(results: Iterator[T], bags_done: list[int]) -> Iterator[T]:
    """The `results` of one pass's tasks, with a record every few seconds."""
    current = _stage.get() or _Stage("reading", monotonic())
    current.n_passes += 1
    for result, done in zip(results, bags_done, strict=True):
        report(f"pass {current.n_passes}: {done} of {bags_done[-1]} bags", current)
        yield result
