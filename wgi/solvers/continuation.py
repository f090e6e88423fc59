"""What a held-out search needs along a path: where heads enter, and solvers that do just enough.

Multiplying C and `covariate_ridge` by t weakens the nuclear norm alone. Let θ₀ be the multipliers of the
optimum at W = 0, and σ the spectral norm of their dual matrix. For t ≤ 1/σ that point stays optimal, and t θ₀
proves it. Beyond, heads enter as variables do in the lasso. A *strength* is t σ, so the critical one is 1.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from wgi.core.checks import check_number
from wgi.solvers._common.algorithm import Algorithm, Rank, Support
from wgi.solvers._common.factors import SPARE_HEAD, grown, refactored
from wgi.solvers._smooth.inner import VariableProjection
from wgi.solvers._smooth.rank_zero import EXACT, multipliers_at_zero, rank_zero_optimum
from wgi.solvers._smooth.rounds import Rounds
from wgi.solvers._smooth.spectra import is_wide, spectrum_near
from wgi.solvers._smooth.start import Origin
from wgi.solvers.lagrangian import Lagrangian
from wgi.solvers.presolve import INVARIANCES
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point, UnsupportedProblemError
from wgi.solvers.run import Run

# Where the moments are the same in every bag, σ is rounding: below this share of the multipliers' sum.
_LEAST_SIGMA_SHARE = 1e-5
# The first point's v and b are found to within this share of `tol`.
_ORIGIN_SHARE = 1e-3
# If dropping the small heads raises the objective by more than this fraction, only far smaller ones go.
_HARMLESS_RISE = 0.05
_SAFE_CUTOFF = 1e-5


@dataclass(frozen=True, eq=False)
class CriticalPoint:
    """Where heads enter as the nuclear norm is weakened, which `critical_point` finds.

    Parameters
    ----------
    problem : JointProblem
        The problem as it was given.
    point : Point
        Its optimum at W = 0.
    factor : float
        The largest factor on its C and `covariate_ridge` at which that point is optimal at any rank.
    least_sigma : float
        A spectral norm below this is taken for rounding, so `factor` is at most its inverse.
    """

    problem: JointProblem
    point: Point
    factor: float
    least_sigma: float

    def problem_at(self, strength: float) -> JointProblem:
        """The problem with a weaker nuclear norm.

        Parameters
        ----------
        strength : float
            A multiple of the critical `factor`.

        Returns
        -------
        JointProblem
            Its optimum has heads if `strength` exceeds 1.
        """
        t = strength * self.factor
        return self.problem.replace(C=t * self.problem.C, covariate_ridge=t * self.problem.covariate_ridge)


def critical_point(
    problem: JointProblem, guess: Point | None = None, tol: float | None = None
) -> CriticalPoint:
    """Find the start of the path that leaves a problem's linear model as it is, and adds heads to it.

    Parameters
    ----------
    problem : JointProblem
        One with a free rank and a smooth loss. Without covariates, the critical factor times its C is its
        `critical_C`.
    guess : Point, optional
        The v and b to start from.
    tol : float, optional
        The relative error allowed in the objective at W = 0. Given one, the factor is only estimated on many
        wide bags.

    Returns
    -------
    CriticalPoint
        Its `point`, the critical `factor`, and `problem_at(strength)`.
    """
    Continuation().check(problem)
    # Presolving changes no singular value of the dual matrix.
    presolved = problem.presolved()
    easier = presolved.problem
    if guess is not None:
        guess = presolved.reduced(problem.checked_point(guess))
    point = rank_zero_optimum(easier, guess, tol or EXACT)
    alpha = multipliers_at_zero(easier, point)
    spectrum = easier.spectrum(alpha) if tol is None else spectrum_near(easier, alpha, point.r)
    least_sigma = _LEAST_SIGMA_SHARE * float(np.abs(spectrum.alpha).sum()) or 1.0
    factor = 1 / max(float(spectrum.values[0]), least_sigma)
    return CriticalPoint(problem, presolved.restored(point), factor, least_sigma)


def rank_zero(problem: JointProblem, run: Run) -> Point:
    """A solver that keeps W = 0, and so fits the linear model on the covariates.

    Parameters
    ----------
    problem : JointProblem
        One with a smooth loss, and no penalty, constraints or anchor.
    run : Run
        Its `tol` is the relative error allowed in the objective.

    Returns
    -------
    Point
        The best with no heads.
    """
    if not problem.loss.has("gradient"):
        raise UnsupportedProblemError(f"rank_zero needs a smooth loss, not {problem.loss.name}")
    if not problem.is_plain:
        raise UnsupportedProblemError("rank_zero needs a problem without a penalty, constraints or an anchor")
    with run.presolved() as presolved:
        point = rank_zero_optimum(presolved.problem, run.init if run.warm else None, run.tol)
    return presolved.restored(point)


@dataclass(frozen=True)
class Continuation(Algorithm):
    """One round of `Lagrangian` from the point before: a solver for a held-out search with `follow_path`.

    It first adds the heads that the dual matrix asks for. If each problem has about twice the strength of the
    last, that is near enough to the optimum for held-out scores, which settle long before the gap closes. It
    claims no convergence, and `tol` is the round's accuracy.

    Parameters
    ----------
    cutoff : float, default=0.05
        The answer drops the heads whose singular values are below this share of the largest, unless that
        would raise the objective by over 5%.
    """

    cutoff: float = SPARE_HEAD

    name: ClassVar[str] = "continuation"
    default_tol: ClassVar[float] = 1e-2
    supports: ClassVar[dict[Rank, Support]] = {"free": Support(("covariates", "ridge"), ("gradient",))}
    invariances = INVARIANCES

    def __post_init__(self) -> None:
        check_number("cutoff", self.cutoff, allow_zero=True)

    def check_size(self, problem: JointProblem) -> None:
        Lagrangian().check_size(problem)

    def minimize(self, problem: JointProblem, run: Run) -> Point:
        before = run.init
        if before.w.any():
            alpha = problem.multipliers(problem.scores(*before))
            start = grown(problem, before, spectrum_near(problem, alpha, before.r, coarse=True), run.tol)
        else:
            origin = Origin.of(problem, before if run.warm else None, _ORIGIN_SHARE * run.tol)
            start = origin.start_at(problem, origin.steepest_heads(Lagrangian.initial_rank))
        # On wide bags each step is costly, and half a round serves.
        inner = VariableProjection(n_steps=10) if is_wide(problem) else None
        rounds = Rounds(problem, run.is_late, inner=inner)
        found = rounds.next(rounds.first(start), run.tol)
        pruned = refactored(found.point, cutoff=self.cutoff)
        # Along a direction in which the matrices are large, a small head can carry large scores.
        if problem.objective(*pruned) <= found.objective + _HARMLESS_RISE * abs(found.objective):
            return pruned
        return refactored(found.point, cutoff=min(self.cutoff, _SAFE_CUTOFF))
