"""Multistart local search for the joint problem at a fixed rank, which has many partial optima.

It first runs the default solver as that would run alone, and solves the problem at a free rank, which gives
the lower bound. Then come short runs of the augmented Lagrangian: from randomised roundings of the free
solution, from random heads, and from perturbations of the best heads so far (basin hopping). Successive
halving narrows those to one. A local solver finishes from the best point, and stops by its own rule.

Wales and Doye, Global optimization by basin-hopping (1997).
Jamieson and Talwalkar, Non-stochastic best arm identification and hyperparameter optimization (2016).
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from wgi.core._engine.limits import TooLargeError, require_memory
from wgi.core.checks import check_count
from wgi.core.types import Floats
from wgi.solvers._common.algorithm import Algorithm, Rank, Support, default_solver, preferred, register
from wgi.solvers._common.factors import refactored
from wgi.solvers._common.incumbent import Incumbent
from wgi.solvers._common.settings import FACTOR_TERMS, MATRIX_TERMS, TERMS
from wgi.solvers._common.starts import starting_point
from wgi.solvers._smooth.rounds import FIXED_RANK_SMOOTHING, Iterate, Rounds
from wgi.solvers._smooth.start import Origin
from wgi.solvers.alternating import Alternating
from wgi.solvers.hybrid import Hybrid
from wgi.solvers.lagrangian import Lagrangian
from wgi.solvers.presolve import INVARIANCES
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point, Status
from wgi.solvers.run import Run

# A start's trial doubles ρ each round until the primal error is this small. The order of the starts then
# says much about their order at the end.
_TRIAL_ERROR = 0.15
# The first ρ is adjusted until a trial takes the usual number of rounds. From a stiffer start a head cannot
# turn before the margins pin it, and from a softer one all heads end alike.
_FEWEST_ROUNDS = 3
_USUAL_ROUNDS = 4
_MOST_ROUNDS = 12
# The fresh starts, and the hops, grow with the rounds that the first run took, within these limits.
_FEWEST_TRIALS = 6
_MOST_TRIALS = 20
# The hops leave from this many of the best starts in turn.
_N_LEADERS = 3
# The LDA start costs m³ a bag. Past this many operations a bag it would outweigh the rest of the search.
_MOST_LDA_OPERATIONS = 2e7


class _Rung(NamedTuple):
    """A stage of successive halving: how many starts go on, and for how many rounds."""

    n_kept: int
    n_rounds: int


_RUNGS = (_Rung(4, 2), _Rung(2, 2), _Rung(1, 3))


@dataclass(frozen=True)
class Multistart(Algorithm):
    """A search among many starts at a fixed rank, which reports the free problem's lower bound.

    It first runs the default solver, so it is never worse than that or `lagrangian`. It then tries 13 to
    38 starts for a few rounds each: randomised roundings of the free solution, the LDA start (up to 271
    features), random heads, and perturbations of the best so far. Successive halving picks one to finish.
    It proves nothing about the best point of that rank, and another seed may find a lower one.

    `max_iter` limits each run of a local solver, and `n_iter` counts the rounds of all of them. The history
    is of the best point so far.

    Parameters
    ----------
    n_random : int, default=3
        Random starts beyond those that it chooses itself. Penalties and constraints are not smooth, so with
        them there is no search: these starts, the LDA start and the free solution's leading heads each go
        straight to the local solver.

    References
    ----------
    Wales and Doye, Global optimization by basin-hopping (1997).

    Jamieson and Talwalkar, Non-stochastic best arm identification and hyperparameter optimization (2016).
    """

    n_random: int = 3

    name: ClassVar[str] = "multistart"
    default_tol: ClassVar[float] = Alternating.default_tol
    default_max_iter: ClassVar[int] = Alternating.default_max_iter
    supports: ClassVar[dict[Rank, Support]] = {"fixed": Support(TERMS)}
    invariances = INVARIANCES
    proves_partial_optimum = True
    solves_free_rank = True

    def __post_init__(self) -> None:
        check_count("n_random", self.n_random, at_least=0)

    def objection(self, problem: JointProblem) -> str | None:
        if objection := super().objection(problem):
            return objection
        return None if preferred(problem) else "needs a local solver for it"

    def check_size(self, problem: JointProblem) -> None:
        default_solver(problem).check_size(problem)
        n_values = 4.0 * (problem.y.size + sum(part.size for part in problem.initial_point()))
        require_memory(self.n_random * n_values, f"Keeping {self.n_random:,} starts", "Lower n_random.")

    def minimize(self, problem: JointProblem, run: Run) -> Point:
        default = default_solver(problem)
        # The search takes the place of the default's second route.
        local = Alternating() if isinstance(default, Hybrid) else default
        incumbent = Incumbent(problem, run)
        rough_tol = max(run.tol, local.default_tol)
        first = incumbent.descend(default, run.init if run.warm else None, rough_tol)
        free = None if _is_over(run) else _free_solution(problem, run)
        heads = self._heads(problem, run, free)
        if Lagrangian().objection(problem):
            for r in heads:
                incumbent.descend(local, problem.point_at(r), rough_tol)
        elif not _is_over(run):
            if run.warm:
                first = incumbent.descend(default, None, rough_tol)
            n_trials = int(np.clip(1.25 * first.n_iter, _FEWEST_TRIALS, _MOST_TRIALS))
            winner = _search(problem, run, [incumbent.point.r, *heads], free, n_trials)
            incumbent.descend(local, winner, rough_tol)
        status = (
            Status.TIME_LIMIT if _is_over(run) else incumbent.descend(local, incumbent.point, run.tol).status
        )
        if run.status is not Status.CONVERGED:
            run.status = status
        return incumbent.point

    def _heads(self, problem: JointProblem, run: Run, free: Point | None) -> Iterator[Floats]:
        if free is not None:
            yield refactored(free, problem.n_heads).r
        names = ["random"] * self.n_random
        if problem.n_features**3 <= _MOST_LDA_OPERATIONS:
            names.insert(0, "lda")
        for name in names:
            # Data on which the heuristic is undefined just goes without its start.
            with suppress(ValueError):
                if not run.is_late():
                    yield starting_point(problem, name, run.rng).r


register(Multistart())


def _is_over(run: Run) -> bool:
    return run.status is Status.CONVERGED or run.is_late()


def _free_solution(problem: JointProblem, run: Run) -> Point | None:
    """At a free rank and without penalties or constraints. Its multipliers go to `run`."""
    dropped = dict.fromkeys([*FACTOR_TERMS, *MATRIX_TERMS]) | {"anchor": 0.0}
    free = problem.replace(n_heads=None, **dropped)
    with suppress(TooLargeError):
        if not Lagrangian().objection(free):
            inner = run.inner(free, None, tol=Lagrangian.default_tol, max_iter=Lagrangian.default_max_iter)
            point = Lagrangian()(free, inner)
            run.certify(inner.dual)
            return point
    return None


def _outlook(iterate: Iterate) -> float:
    """The objective less what further rounds would remove, so that starts at different stages compare."""
    return iterate.objective - min(iterate.primal_error, _TRIAL_ERROR) * abs(iterate.objective)


def _advanced(rounds: Rounds, iterate: Iterate, n_rounds: int) -> Iterate:
    for _ in range(n_rounds):
        if not rounds.is_late():
            accuracy = Lagrangian.forcing * (iterate.primal_error + Lagrangian.default_tol)
            iterate = rounds.updated(rounds.next(iterate, accuracy))
    return iterate


def _search(problem: JointProblem, run: Run, heads: list[Floats], free: Point | None, n_trials: int) -> Point:
    """The winner among short trials from `heads`, from random heads, and from hops."""
    origin = Origin.of(problem)
    width, n_heads = heads[0].shape
    smoothing = replace(FIXED_RANK_SMOOTHING, first=0.5, increase=2.0)

    def trial(r: Floats) -> Iterate:
        nonlocal smoothing
        rounds = Rounds(problem, run.is_late, smoothing)
        start = origin.start_at(problem, r[:, r.any(axis=0)])
        n_rounds = _FEWEST_ROUNDS
        iterate = _advanced(rounds, rounds.first(start), n_rounds)
        while iterate.primal_error > _TRIAL_ERROR and n_rounds < _MOST_ROUNDS:
            iterate = _advanced(rounds, iterate, 1)
            n_rounds += 1
        smoothing = replace(smoothing, first=smoothing.first * 2 ** ((n_rounds - _USUAL_ROUNDS) / 2))
        return iterate

    # Two starts in three round the free solution, and the third is wholly random.
    while len(heads) < n_trials + _N_LEADERS:
        basis = free.r if free is not None and len(heads) % 3 else np.eye(width)
        heads.append(basis @ run.rng.standard_normal((basis.shape[1], n_heads)))
    iterates = [trial(r) for r in heads]
    for hop in range(3 * n_trials // 4):
        r = sorted(iterates, key=_outlook)[hop % _N_LEADERS].best.r
        iterates.append(trial(r + np.linalg.norm(r, axis=0) * run.rng.normal(0, width**-0.5, r.shape)))
    rounds = Rounds(problem, run.is_late, smoothing)
    for rung in _RUNGS:
        kept = sorted(iterates, key=_outlook)[: rung.n_kept]
        iterates = [_advanced(rounds, iterate, rung.n_rounds) for iterate in kept]
    return iterates[0].best
