"""The default for the hinge at a fixed rank: the better of two routes, finished by exact steps.

The alternation is soon pinned by the bags on the margin, near the head that it started from. The augmented
Lagrangian lets the margins harden slowly, so its heads can still turn, and it usually ends far lower.
"""

from dataclasses import dataclass
from typing import ClassVar

from wgi.core._engine.limits import TooLargeError
from wgi.solvers._common.algorithm import Algorithm, Rank, Support, register
from wgi.solvers._common.incumbent import Incumbent
from wgi.solvers._smooth.spectra import is_wide
from wgi.solvers.alternating import WIDEST_CERTIFIED, Alternating
from wgi.solvers.lagrangian import Lagrangian
from wgi.solvers.presolve import INVARIANCES
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point
from wgi.solvers.run import Run


@dataclass(frozen=True)
class Hybrid(Algorithm):
    """The default solver for the hinge at a fixed rank: `hybrid`.

    It runs `alternating:native` and then `lagrangian`, each to a tolerance of 1e-3, and each from its own
    start unless `solve` is given one. From the lower of their points it alternates exact steps until a round
    gains less than `tol`. The history is of the best point so far. Where the dual matrix that `lagrangian`
    needs is too large, it only alternates.
    """

    name: ClassVar[str] = "hybrid"
    default_tol: ClassVar[float] = Alternating.default_tol
    default_max_iter: ClassVar[int] = Alternating.default_max_iter
    supports: ClassVar[dict[Rank, Support]] = {"fixed": Support(("covariates", "ridge"), ("hinge",))}
    invariances = INVARIANCES
    proves_partial_optimum = True

    def minimize(self, problem: JointProblem, run: Run) -> Point:
        if not _can_afford_lagrangian(problem):
            return Alternating().minimize(problem, run)
        incumbent = Incumbent(problem, run)
        start = run.init if run.warm else None
        rough_tol = max(run.tol, Lagrangian.default_tol)
        for route in (Alternating(), Lagrangian()):
            incumbent.descend(route, start, rough_tol, run.max_iter - run.n_iter)
            if run.status is not None:
                return incumbent.point
        return Alternating().continue_from(incumbent.point, problem, run)


def _can_afford_lagrangian(problem: JointProblem) -> bool:
    try:
        Lagrangian().check_size(problem)
    except TooLargeError:
        return False
    return problem.matrix_shape[1] - 1 <= WIDEST_CERTIFIED or is_wide(problem)


register(Hybrid(), preference=-1)
