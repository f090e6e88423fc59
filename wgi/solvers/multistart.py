"""Several starts, a smooth phase that slides past the alternation's stalls, and an exact polish."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from wgi.core.checks import check_count
from wgi.core.types import Floats
from wgi.solvers._common.algorithm import Algorithm, first_that_honours
from wgi.solvers._common.factors import descent_directions, refactored
from wgi.solvers._common.starts import starting_point
from wgi.solvers._smooth.phase import Landscape, SmoothPhase
from wgi.solvers.alternating import Alternating
from wgi.solvers.lagrangian import Lagrangian
from wgi.solvers.problem import FEASIBILITY_TOL, JointProblem
from wgi.solvers.proximal import Proximal
from wgi.solvers.result import Point, Status, UnsupportedProblemError
from wgi.solvers.run import Run

# Each heat: the steps of its rounds of the smooth phase, and the share of the starts that go on from it.
_HEATS = (((10, 10), 0.34), ((20, 20), 0.0), ((20,) * 6, 0.0))
_CONVEX_ROUNDS = (10, 10, 10)
_SPARE_HEADS = 4
# The LDA start costs m³ a bag. Past this many operations a bag it would outweigh the rest of the search.
_MOST_LDA_OPERATIONS = 2e7


@dataclass(frozen=True)
class Multistart(Algorithm):
    """The best of the default solver and of a race between starts: unweighted, LDA, the leading heads
    of a rough convex solution, and `n_random` random ones. It is deterministic for a seed.

    Extra constraints and penalties are not smooth, so with them each start goes straight to the alternation.
    `max_iter` limits each alternation, and `n_iter` counts the rounds of all of them.
    """

    n_random: int = 3

    name: ClassVar[str] = "multistart"
    default_tol: ClassVar[float] = Alternating.default_tol
    default_max_iter: ClassVar[int] = Alternating.default_max_iter

    def __post_init__(self) -> None:
        check_count("n_random", self.n_random, at_least=0)

    def check(self, problem: JointProblem) -> None:
        super().check(problem)
        if problem.n_heads is None:
            raise UnsupportedProblemError("multistart needs a number of heads: for free heads use lagrangian")
        local_solver(problem)

    def _solve(self, problem: JointProblem, run: Run) -> Point:
        best, least, status = run.init, (True, np.inf), None

        def offer(point: Point, alpha: Floats | None) -> None:
            """Record the best point so far, at the rounds of all the starts together."""
            nonlocal best, least
            rank = (problem.violation(*point) > FEASIBILITY_TOL, problem.objective(*point))
            if rank <= least:
                best, least = point, rank
            run.n_iter = rounds_before + inner.n_iter
            run.record(*best, alpha, advance=False)

        for start in self._finalists(problem, run):
            rounds_before, inner = run.n_iter, run.inner(problem, start, listener=offer)
            point = local_solver(problem)(problem, inner)
            offer(point, inner.dual)
            status = inner.status if best is point else status
            if run.status in (Status.CONVERGED, Status.TIME_LIMIT):
                return best
        run.status = status
        return best

    def _finalists(self, problem: JointProblem, run: Run) -> Iterator[Point]:
        yield run.init
        if not (problem.is_plain and (problem.is_hinge or isinstance(local_solver(problem), Lagrangian))):
            yield from self._starts(problem, run)
            return
        landscape = Landscape(problem, run.is_late)
        heads = [problem.initial_point().r, *(start.r for start in self._starts(problem, run))]
        starts = [landscape.start_at(r) for r in (*heads, _convex_heads(landscape, run))]
        phases = [SmoothPhase(landscape, start) for start in starts]
        for rounds, share in _HEATS:
            for phase in phases:
                _advance(phase, rounds, run)
            phases = sorted(phases, key=lambda phase: phase.objective)[: max(1, round(share * len(starts)))]
        yield phases[0].best

    def _starts(self, problem: JointProblem, run: Run) -> Iterator[Point]:
        if problem.n_features**3 <= _MOST_LDA_OPERATIONS and not run.is_late():
            # Bags on which the heuristic is undefined just go without this start.
            with suppress(ValueError):
                yield starting_point(problem, "lda", run.rng)
        for _ in range(self.n_random):
            yield starting_point(problem, "random", run.rng)


def local_solver(problem: JointProblem) -> Algorithm:
    """The fastest solver that can honour a problem with fixed heads."""
    smooth = () if problem.is_hinge else (Lagrangian(), Proximal())
    return first_that_honours(problem, Alternating(), *smooth, Alternating("clarabel"))


def _advance(phase: SmoothPhase, rounds: tuple[int, ...], run: Run) -> None:
    # Several heads have more unknowns to settle.
    effort = 1 if phase.problem.n_heads == 1 else 2
    for n_steps in rounds:
        if not run.is_late():
            phase.round(0.1 * phase.primal_error, effort * n_steps)
            phase.stiffness *= 3


def _convex_heads(landscape: Landscape, run: Run) -> Floats:
    """The leading heads of a rough solution with spare heads, which stands in for the convex one."""
    k = landscape.problem.n_heads or 1
    directions = descent_directions(landscape.slope_at_zero, k + _SPARE_HEADS)[1]
    phase = SmoothPhase(landscape, landscape.start_at(directions))
    _advance(phase, _CONVEX_ROUNDS, run)
    return refactored(phase.point, k).r
