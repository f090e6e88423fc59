"""Solve a tall `HingeQP` exactly through its few rows near the margin.

The other rows are summed, by class and by side of the margin. That can only lower the objective, and
changes nothing while each stays on its side; so an answer that leaves them there solves the whole QP.
(Portnoy and Koenker use the same device for quantile regression.)
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from wgi.core.types import Array, Floats
from wgi.solvers._qp.active_set import active_set
from wgi.solvers._qp.hinge_qp import HingeQP, QPAnswer
from wgi.solvers._qp.interior_point import interior_point

_Method = Callable[..., QPAnswer]

# From this many rows on, a step with no good guess first solves on one row in eight, and some of each class.
_SAMPLED_FROM = 6000
_SAMPLE_STRIDE = 8
_LEAST_SAMPLED = 50
# How far such a sample's margins are from the answer's.
_SAMPLE_SPREAD = 0.3
# It puts about √(stride · unknowns · rows) rows on the wrong side. This many times as many are kept.
_SAFETY = 6
# On fewer numbers than this, the active-set method is done before the rows could be summed.
_SCREENED_FROM = 60_000
# Its steps cost the cube of the number of biases, and it takes some for each row that can be active. Past
# these numbers, the interior-point method's few matrix products are faster.
_MOST_BIASES = 32
_MOST_ACTIVE = 256


class ScreenedSolver:
    """Solves a sequence of similar QPs, judging from each how many rows the next will need.

    The active-set method goes first. Where it gives up, or is not `trusted`, the interior-point one serves.
    """

    def __init__(self, is_late: Callable[[], bool], trusted: bool = True) -> None:
        self._is_late = is_late
        self.trusted = trusted
        self._failures = 0
        self._rests = 0
        self._n_rows: int | None = None
        self._spread = 1.0

    def __call__(self, qp: HingeQP, guess: tuple[Floats, Floats] | None) -> QPAnswer:
        n, d = qp.rows.shape
        if self._tries_active_set(qp) and n * (d + 10) < _SCREENED_FROM:
            return self._solve(qp, guess)
        fewest = _fewest_rows(qp)
        n_rows = n if guess is None else self._n_rows or n
        start = guess
        spread = self._spread
        sampling_error = fewest + int(_SAFETY * np.sqrt(_SAMPLE_STRIDE * d * n))
        if n >= _SAMPLED_FROM and n_rows > sampling_error and 2 * sampling_error < n:
            sample = _sample(qp)
            if 2 * len(sample.rows) < n:
                start = ScreenedSolver(self._is_late)(sample, None)[:2]
                n_rows = sampling_error
                spread = _SAMPLE_SPREAD
        answer = _screened(self._solve, qp, start, n_rows, spread) if start else self._solve(qp)
        if guess is not None:
            self._learn_from(qp, guess, answer)
        return answer

    def _learn_from(self, qp: HingeQP, guess: tuple[Floats, Floats], answer: QPAnswer) -> None:
        """Next time keep half as many rows again as lay within the reach of those that crossed the margin."""
        before = qp.shortfalls(*guess)
        after = qp.shortfalls(answer.x, answer.b)
        crossed = before * after < 1e-6 * np.abs(before)
        reach = np.abs(before[crossed]).max(initial=0.0)
        self._n_rows = _fewest_rows(qp) + int(1.5 * np.count_nonzero(np.abs(before) <= reach))
        self._spread = float(np.clip(reach / 3, 1e-3, 1.0))

    def _tries_active_set(self, qp: HingeQP) -> bool:
        is_small = qp.n_biases <= _MOST_BIASES and min(qp.rows.shape) <= _MOST_ACTIVE
        return self.trusted and not self._rests and is_small and bool(qp.costs.max() < np.inf)

    def _solve(
        self, qp: HingeQP, guess: tuple[Floats, Floats] | None = None, spread: float = 1.0
    ) -> QPAnswer:
        if self._tries_active_set(qp):
            if answer := active_set(qp, self._is_late, guess):
                self._failures = 0
                return answer
            # Each failure in a row rests it for longer.
            self._failures += 1
            self._rests = self._failures
        else:
            self._rests = max(0, self._rests - 1)
        is_rough = self.trusted and qp.rows.shape[1] > _MOST_ACTIVE
        return interior_point(qp, self._is_late, guess, spread, is_rough=is_rough)


def _fewest_rows(qp: HingeQP) -> int:
    """Enough for the rows that end on the margin, which are at most one for each unknown."""
    return 3 * (qp.rows.shape[1] + qp.n_biases) + 40


def _sample(qp: HingeQP) -> HingeQP:
    """A random part of each class's rows, at costs that stand for the whole."""
    chance = np.clip(_LEAST_SAMPLED / np.bincount(qp.sides)[qp.sides], 1 / _SAMPLE_STRIDE, 1.0)
    chosen = np.random.default_rng(0).random(len(chance)) < chance
    sample = qp.take(chosen)
    return replace(sample, costs=sample.costs / chance[chosen])


def _screened(
    solve: _Method, qp: HingeQP, guess: tuple[Floats, Floats], n_rows: int, spread: float
) -> QPAnswer:
    violation = qp.shortfalls(*guess)
    distance = np.abs(violation)
    is_violated = violation > 0
    kept = is_violated & np.isinf(qp.costs)
    start = guess
    while 2 * n_rows < len(distance):
        kept |= distance <= np.partition(distance, n_rows)[n_rows]
        if 2 * np.count_nonzero(kept) > len(kept):
            break
        answer = _solve_summed(solve, qp, kept, is_violated, start, spread)
        crossed = ((qp.shortfalls(answer.x, answer.b) > 0) != is_violated) & ~kept
        n_crossed = np.count_nonzero(crossed)
        if n_crossed == 0:
            return answer
        if n_crossed < n_rows:
            kept |= crossed
            start = answer[:2]
            n_rows = int(1.3 * n_rows)
        else:
            start = guess
            n_rows = 3 * n_rows
            spread = min(1.0, 3 * spread)
    return solve(qp, guess=start, spread=spread)


def _solve_summed(
    solve: _Method, qp: HingeQP, kept: Array, is_violated: Array, guess: tuple[Floats, Floats], spread: float
) -> QPAnswer:
    """Solve with the rows outside `kept` summed, and with the constraints outside it dropped."""
    n = len(kept)
    # A group is a score, a sign and a side of the margin: 6 · score + 2 · (sign + 1), and 1 if violated.
    groups = 2 * qp.sides + is_violated.astype(np.int64)
    summed_costs = np.where(kept | np.isinf(qp.costs), 0.0, qp.costs)
    totals = np.bincount(groups, summed_costs)
    used = np.flatnonzero(totals)
    shares = summed_costs / np.where(totals > 0, totals, 1.0)[groups]
    averaging = sparse.csc_array((shares, groups, np.arange(n + 1)), shape=(len(totals), n))
    indices = np.flatnonzero(kept)
    near = qp.take(indices)
    reduced = HingeQP(
        np.concatenate([near.rows, (averaging @ qp.rows)[used]]),
        np.concatenate([near.targets, np.bincount(groups, shares * qp.targets)[used]]),
        np.concatenate([near.costs, totals[used]]),
        np.concatenate([near.signs, used // 2 % 3 - 1.0]),
        np.concatenate([near.scores, used // 6]),
        qp.n_biases,
    )
    answer = solve(reduced, guess=guess, spread=spread)
    totals[used] = answer.alpha[len(indices) :]
    alpha = shares * totals[groups]
    alpha[indices] = answer.alpha[: len(indices)]
    return answer._replace(alpha=alpha)
