"""The one form of QP that both steps of the alternation take."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wgi.core.types import Array, Floats, Ints
from wgi.solvers.losses import balancing_factors


@dataclass(frozen=True, eq=False)
class HingeQP:
    """minimise ½‖x‖² + Σᵢ costs[i] · max(0, targets[i] − rows[i] @ x + signs[i] · b[scores[i]]).

    The unknowns are x and `n_biases` free biases b. A row of infinite cost is a constraint; its sign is 0.
    """

    rows: Floats
    targets: Floats
    costs: Floats
    signs: Floats
    scores: Ints
    n_biases: int

    @cached_property
    def sides(self) -> Ints:
        """Each row's score and sign as one number: 3 · score + sign + 1."""
        return 3 * self.scores + self.signs.astype(np.int64) + 1

    def shortfalls(self, x: Floats, b: Floats) -> Floats:
        """How far each row is below its target."""
        return self.targets - self.rows @ x + self.signs * (b[0] if self.n_biases == 1 else b[self.scores])

    def loss(self, x: Floats, b: Floats) -> float:
        """The sum in the objective, over the rows that are not constraints."""
        return float(
            np.maximum(self.shortfalls(x, b), 0.0).dot(np.where(self.costs < np.inf, self.costs, 0.0))
        )

    def objective(self, x: Floats, b: Floats) -> float:
        return float(x @ x / 2) + self.loss(x, b)

    def lower_bound(self, alpha: Floats) -> float:
        """The dual objective at `alpha`, once it is clipped and balanced to be feasible."""
        alpha = np.clip(alpha, 0.0, self.costs)
        alpha = np.where(self.signs == 0, alpha, alpha * balancing_factors(alpha * self.signs, self.scores))
        return float(alpha @ self.targets - np.square(alpha @ self.rows).sum() / 2)

    def take(self, indices: Array) -> HingeQP:
        rows = (self.rows[indices], self.targets[indices], self.costs[indices], self.signs[indices])
        return HingeQP(*rows, self.scores[indices], self.n_biases)


class QPAnswer(NamedTuple):
    """The unknowns, and the multiplier of each row."""

    x: Floats
    b: Floats
    alpha: Floats


QPSolver = Callable[[HingeQP], tuple[Floats, Floats, Floats]]
