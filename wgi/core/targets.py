"""`Targets`: what a model learns about each bag, whether a class, several labels or numbers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wgi.core.labels import TASKS, checked_sample_weight, checked_weights, encode_labels, one_against_rest
from wgi.core.types import Array, Floats

_LARGEST_TARGET = 1e100


@dataclass(frozen=True, eq=False)
class Targets:
    """Checked targets of one `task`.

    | task           | values                            | names                  |
    | classification | (n,) positions among `names`      | the sorted classes     |
    | multilabel     | (n, labels) of 0 and 1            | a name for each column |
    | regression     | (n,) or (n, targets) of numbers   | a name for each column |

    Columns without names are numbered from 0.
    """

    task: str
    values: Array
    names: Array

    @staticmethod
    def of(y: Any, n_bags: int, task: str | None = None, names: ArrayLike | None = None) -> Targets:
        """Without a `task`, a matrix of several columns is multilabel, and anything else is classes."""
        if isinstance(y, Targets):
            y, task, names = y.labels, task or y.task, y.names
        if task is None:
            task = "multilabel" if np.ndim(y) == 2 and np.shape(y)[1] > 1 else "classification"
        if task == "classification":
            classes, codes = encode_labels(y, n_bags)
            return Targets(task, codes, classes)
        if task not in TASKS:
            raise ValueError(f"unknown task {task!r}: choose from {', '.join(TASKS)}")
        values = _numbers(y, n_bags, task)
        if task == "multilabel":
            values = _indicators(values)
        width = values[0].size
        names = np.asarray(getattr(y, "columns", np.arange(width)) if names is None else names)
        if names.shape != (width,):
            raise ValueError(f"y has {width} columns but there are {names.size} label names")
        return Targets(task, values, names)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, bags: Any) -> Targets:
        return replace(self, values=self.values[bags])

    @property
    def labels(self) -> Array:
        """As the user gives them, and as `predict` returns them."""
        return self.names[self.values] if self.task == "classification" else self.values

    @property
    def n_scores(self) -> int:
        """One for each class, label or target, except that two classes share one."""
        return 1 if self.task == "classification" and len(self.names) == 2 else len(self.names)

    @property
    def matrix(self) -> Floats:
        """What each score aims at, (n, scores): ±1, or the numbers."""
        if self.task == "classification":
            return one_against_rest(self.values, len(self.names))
        columns = self.values.reshape(len(self), -1).astype(np.float64)
        return 2 * columns - 1 if self.task == "multilabel" else columns

    def checked_weights(self, sample_weight: ArrayLike | None) -> Floats:
        """A weight a bag, with some weight in every class."""
        if self.task == "classification":
            return checked_sample_weight(sample_weight, self.values, self.names)
        return checked_weights(sample_weight, len(self))


def _numbers(y: Any, n_bags: int, task: str) -> Floats:
    if y is None:
        raise ValueError(f"targets are needed: {task} requires y to be passed, but the target y is None")
    try:
        values = np.array(y, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the targets of {task} must be a table of numbers: {error}") from None
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(f"y must have a number or a row for each bag, but has shape {values.shape}")
    if len(values) != n_bags:
        raise ValueError(f"there are {n_bags} bags but {len(values)} targets")
    if (bad := ~(np.abs(values) < _LARGEST_TARGET)).any():
        place = tuple(np.argwhere(bad)[0])
        fault = "too large to square" if np.isfinite(values[place]) else "missing, NaN or infinite"
        column = f", in column {place[1]}," if values.ndim == 2 else ""
        raise ValueError(f"the target of bag {place[0]}{column} is {fault}")
    return values


def _indicators(values: Floats) -> Array:
    if values.ndim != 2:
        raise ValueError(
            "multilabel needs a 0/1 matrix with a column for each label, but y has one value a bag"
        )
    if (bad := (values != 0) & (values != 1)).any():
        bag, column = np.argwhere(bad)[0]
        raise ValueError(
            f"a matrix of labels holds 0 and 1, but bag {bag} has {values[bag, column]:g} in column {column}. "
            "Numbers need the regression task, whose losses are squared and huber"
        )
    return values.astype(np.int64)
