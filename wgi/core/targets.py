"""`Targets`: what a model learns about each bag, whether a class, several labels or numbers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax

from wgi.core.checks import as_array
from wgi.core.errors import InputError, warn
from wgi.core.labels import check_task, checked_weights, encode_labels
from wgi.core.scaling import Spread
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
            return Targets.of(y.labels, n_bags, task or y.task, y.names)
        y = as_array(y)
        if task is None:
            task = "multilabel" if np.ndim(y) == 2 and np.shape(y)[1] > 1 else "classification"
        if task == "classification":
            classes, codes = encode_labels(y, n_bags)
            return Targets(task, codes, classes)
        check_task(None, task)
        values = _numbers(y, n_bags, task)
        if task == "multilabel":
            values = _indicators(values)
        width = values[0].size
        names = np.asarray(getattr(y, "columns", np.arange(width)) if names is None else names)
        if names.shape != (width,):
            raise InputError(f"y has {width} columns but there are {names.size} label names")
        return Targets(task, values, names)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, bags: Any) -> Targets:
        return replace(self, values=self.values[bags])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Code that knows nothing of `Targets` sees the labels."""
        return np.array(self.labels, dtype=dtype)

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
            # Each class against the rest. The one score of two classes is the later one's.
            return np.where(self.values[:, None] == np.arange(len(self.names))[-self.n_scores :], 1.0, -1.0)
        columns = self.values.reshape(len(self), -1).astype(np.float64)
        return 2 * columns - 1 if self.task == "multilabel" else columns

    def checked_weights(self, sample_weight: ArrayLike | None) -> Floats:
        """A weight a bag, with some weight in every class."""
        weights = checked_weights(sample_weight, len(self))
        if self.task == "classification" and (empty := np.bincount(self.values, weights) == 0).any():
            raise InputError(f"every bag of class {self.names.tolist()[np.argmax(empty)]!r} has zero weight")
        return weights

    @property
    def varying(self) -> Array:
        """For each score, whether its target differs between the bags by more than rounding."""
        matrix = self.matrix
        return np.ptp(matrix, axis=0) > 1e-15 * np.abs(matrix).max(axis=0)

    def to_learn(self, weights: Floats, standardize: bool = True) -> tuple[Targets, Units]:
        """The columns that vary, with numbers standardised by the positive `weights`; and the way back."""
        if self.task == "classification":
            return self, Units(np.ones(self.n_scores, bool), np.ones(self.n_scores), np.zeros(self.n_scores))
        matrix = self.matrix
        learned = self.varying
        if not learned.any():
            kind = "target" if self.task == "regression" else "labels"
            raise InputError(f"every bag has the same {kind}, so there is nothing to learn")
        values = self.values.reshape(len(self), -1)[:, learned]
        scale = np.ones(learned.sum())
        offset = np.where(learned, 0.0, matrix[0])
        if self.task == "multilabel":
            # The log-odds after half a bag more of each kind.
            offset *= np.log(2 * len(self) + 1)
            self._warn_of_constant_labels(offset)
        elif standardize:
            spread = Spread.of(values, weights)
            scale = np.sqrt(spread.squares / spread.count)
            offset[learned] = spread.mean
            values = (values - spread.mean) / scale
        return Targets(self.task, values, self.names[learned]), Units(learned, scale, offset)

    def _warn_of_constant_labels(self, scores: Floats) -> None:
        faults = [
            f"{who} training bag has {self.names[found].tolist()}, which will be predicted as {state}"
            for who, found, state in (("no", scores < 0, "absent"), ("every", scores > 0, "present"))
            if found.any()
        ]
        if faults:
            warn(f"Some labels cannot be learned: {'; '.join(faults)}.")


@dataclass(frozen=True, eq=False)
class Units:
    """The user's scores are `offset`, plus `scale` times a learned score in each column that is `learned`."""

    learned: Array
    scale: Floats
    offset: Floats

    def restored(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """A linear model, with a row for each learned score, as one of the user's scores."""
        rows = np.zeros((len(self.offset), *coef.shape[1:]))
        offset = self.offset.copy()
        rows[self.learned] = (coef.T * self.scale).T
        offset[self.learned] += self.scale * intercept
        return rows, offset

    def reduced(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """Undo `restored`."""
        return (coef[self.learned].T / self.scale).T, (intercept - self.offset)[self.learned] / self.scale


def _numbers(y: Any, n_bags: int, task: str) -> Floats:
    if y is None:
        raise InputError(f"targets are needed: {task} requires y to be passed, but the target y is None")
    try:
        values = np.array(y, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the targets of {task} must be a table of numbers: {error}") from None
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"y must have a number or a row for each bag, but has shape {values.shape}")
    if len(values) != n_bags:
        raise InputError(f"there are {n_bags} bags but {len(values)} targets")
    if (bad := ~(np.abs(values) < _LARGEST_TARGET)).any():
        place = tuple(np.argwhere(bad)[0])
        fault = "too large to square" if np.isfinite(values[place]) else "missing, NaN or infinite"
        column = f", in column {place[1]}," if values.ndim == 2 else ""
        raise InputError(f"the target of bag {place[0]}{column} is {fault}")
    return values


def _indicators(values: Floats) -> Array:
    if values.ndim != 2:
        raise InputError(
            "multilabel needs a 0/1 matrix with a column for each label, but y has one value a bag"
        )
    if (bad := (values != 0) & (values != 1)).any():
        bag, column = np.argwhere(bad)[0]
        raise InputError(
            f"a label matrix holds 0 and 1, but bag {bag} has {values[bag, column]:g} in column {column}. "
            "Numbers need the regression task, whose losses are squared and huber"
        )
    return values.astype(np.int64)


def probabilities(scores: Floats) -> Floats:
    """(n, classes) from (n, scores). Two classes have one score, for the later class."""
    if scores.shape[1] == 1:
        return expit(np.hstack([-scores, scores]))
    return softmax(scores, axis=1)
