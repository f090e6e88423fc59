"""The Burer–Monteiro method: L-BFGS on W's low-rank factors, in an augmented Lagrangian if need be.

Over W = w rᵀ, the least ½‖w‖² + ½‖r‖² is the nuclear norm, so at a free rank the factored problem is the
convex one. After each round of `SmoothPhase`, the rank grows by the dual matrix's singular vectors whose
values exceed 1. It stops at a relative duality gap of `tol`. At a fixed rank it stops when neither block's
duality gap exceeds `tol`², except that the hinge is finished by block coordinate descent.

Burer and Monteiro, A nonlinear programming algorithm for solving semidefinite programs via low-rank
factorization (2003). Journée, Bach, Absil and Sepulchre, Low-rank optimization on the cone of positive
semidefinite matrices (2010).
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from wgi.core.types import Array
from wgi.solvers._common.algorithm import Algorithm, Rank, Support, register
from wgi.solvers._common.blocks import STEP_ACCURACY, block_errors
from wgi.solvers._common.factors import grown, refactored
from wgi.solvers._smooth.landscape import FIRST_HEADS, Landscape
from wgi.solvers._smooth.phase import Schedule, SmoothPhase, spare_values
from wgi.solvers.alternating import Alternating
from wgi.solvers.duality import Spectrum
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point, Status, relative_gap
from wgi.solvers.run import Run

_FIXED_HEAD_ROUNDS = 20
# Rounds in a row that move neither the objective nor its bound, after which float64 has no more to give.
_IDLE_ROUNDS = 30
# A round's gradient tolerance, as a share of the gap. A gap that barely moves may need the smaller one.
_LOOSEST = 0.1
_TIGHTEST = 1e-3
# An estimated gap is too small, so the dual matrix is formed only once it is within this share of `tol`.
_PROVING_SHARE = 0.8
_SETTLED_SHARE = 1e-3
_SUPPORT = Support(("covariates", "ridge"), ("gradient or prox", "conjugate"))
# At a free rank, a soft first round finds the heads sooner, and ρ soon grows.
_FREE_RANK = Schedule(first=1 / 3)
_FIXED_RANK = Schedule()
# Exact steps finish the hinge, and a gentle rise leads them to better partial optima.
_BEFORE_ALTERNATION = Schedule(increase=1.5)


@dataclass(frozen=True)
class Lagrangian(Algorithm):
    """The Burer–Monteiro method, which moves all factors at once: the solver `lagrangian`.

    Each round is a run of preconditioned L-BFGS, inside an augmented Lagrangian if the loss is nonsmooth. It
    leaves out the bags that cannot reach their margin, and may search wide bags in float32. The objective
    and the bound are taken on all the bags, in float64.

    At a free rank it adds a head for each singular value of the dual matrix above 1, stops at a relative
    duality gap of `tol`, and drops the heads that this gap does not need. At a fixed rank it ends at a
    partial optimum, where neither block can gain more than the square of `tol`, relatively. The hinge is
    finished by the alternation.

    References
    ----------
    Burer and Monteiro, A nonlinear programming algorithm for solving semidefinite programs via low-rank
    factorization (2003).
    """

    name: ClassVar[str] = "lagrangian"
    default_tol: ClassVar[float] = 1e-3
    default_max_iter: ClassVar[int] = 1000
    supports: ClassVar[dict[Rank, Support]] = {
        "free": _SUPPORT,
        "fixed": _SUPPORT._replace(loss=("gradient or prox", "gradient or conjugate")),
    }
    proves_partial_optimum = True

    def is_usual_for(self, problem: JointProblem) -> bool:
        return problem.n_heads is None or not problem.is_hinge

    def check_size(self, problem: JointProblem) -> None:
        spare_values(problem, problem.n_heads or min(2 * FIRST_HEADS, problem.n_features + 1))

    def _solve(self, problem: JointProblem, run: Run) -> Point:
        landscape = Landscape(
            problem, run.is_late, run.init if run.warm else None, max(1e-5 * run.tol**2, 1e-13)
        )
        if problem.n_heads is None:
            return _close_gap(landscape, run)
        best = _better_start(landscape, run)
        start = _first_point(landscape, run)
        if run._record(best, None if landscape.is_wide else landscape.at_zero.alpha, advance=False):
            return best
        if problem.is_hinge:
            return _hand_to_alternation(SmoothPhase(landscape, start, _BEFORE_ALTERNATION), best, run)
        return _settle(SmoothPhase(landscape, start, _FIXED_RANK), best, run)


register(Lagrangian(), preference=1)


def _close_gap(landscape: Landscape, run: Run) -> Point:
    """A free rank: bound the optimum, add the heads that the dual matrix asks for, and take a round.

    On wide bags the bound is only estimated, until it seems good enough.
    """
    problem = landscape.problem
    is_smooth = landscape.problem.loss.has("gradient")

    def bounded(found: Spectrum, objective: float) -> tuple[Spectrum, float]:
        if found.basis is not None:
            estimate = problem._dual.certificate(found, problem.products.entry_bounds).bound
            if relative_gap(objective, estimate) > _PROVING_SHARE * run.tol:
                return found, estimate
            found = landscape.spectrum(found.alpha)
        return found, run._tighten(found)

    is_resumed = run.warm and is_smooth and _live_heads(run.init).all()
    best = run.init if is_resumed else _better_start(landscape, run)
    objective = problem.objective(*best)
    idle = 0
    slack = _LOOSEST
    found, bound = bounded(landscape.spectrum_at(best) if is_resumed else landscape.at_zero, objective)
    if run._record(best, advance=False):
        return best
    # A round on wide bags costs more than spare heads do, so no singular value is put down to noise.
    noise = 0.0 if landscape.is_wide else None
    start = grown(problem, best, found, run.tol, noise) if is_resumed else _first_point(landscape, run)
    phase = SmoothPhase(landscape, start, _FREE_RANK)
    while run.status is None:
        gap = min(relative_gap(objective, bound), 1.0)
        phase.round(slack * gap)
        recorded = objective
        if phase.objective < objective:
            best = phase.best
            objective = phase.objective
        # Once the objective has settled, an estimate's own error may be all that is left of the gap.
        is_settled = recorded - objective < _SETTLED_SHARE * gap * abs(objective)
        found, latest = bounded(
            landscape.spectrum(phase.alpha, None if is_settled else phase.point), objective
        )
        idle = 0 if latest > bound or objective < recorded else idle + 1
        # An estimate may have been too high, so it is not kept.
        proved = -np.inf if run.lower_bound is None else run.lower_bound
        bound = max(proved, latest)
        is_stalled = relative_gap(objective, bound) > 0.8 * gap
        slack = float(np.clip(slack / 3 if is_stalled else 2 * slack, _TIGHTEST, _LOOSEST))
        if relative_gap(objective, proved) <= run.tol:
            best = _fewest_heads(problem, best, min(recorded, proved + run.tol * abs(proved) / (1 + run.tol)))
        if not run._record(best):
            phase.point = grown(problem, phase.point, found, run.tol)
            phase.update_rho(relative_gap(phase.objective, latest) - phase.primal_error)
            run.status = Status.INEXACT if phase.is_smooth and idle == _IDLE_ROUNDS else None
    if found.basis is not None:
        run.certify(found.alpha)
    return best


def _better_start(landscape: Landscape, run: Run) -> Point:
    problem = landscape.problem
    zero = landscape.zero_point
    return run.init if run.warm and problem.objective(*run.init) < problem.objective(*zero) else zero


def _live_heads(point: Point) -> Array:
    """A head with a zero factor has no gradient, so it would stay at zero."""
    return point.w.any(axis=(0, 1)) & point.r.any(axis=0)


def _hand_to_alternation(phase: SmoothPhase, best: Point, run: Run) -> Point:
    """Fixed heads and the hinge: rounds of growing ρ, then exact steps."""
    problem = phase.problem
    objective = phase.problem.objective(*best)
    while run.n_iter < _FIXED_HEAD_ROUNDS and phase.primal_error > run.tol / 10:
        phase.round(_LOOSEST * phase.primal_error)
        phase.update_rho()
        if phase.objective < objective:
            best = phase.best
            objective = phase.objective
        if run._record(best, phase.alpha):
            return best
    return Alternating().continue_from(best, problem, run)


def _settle(phase: SmoothPhase, best: Point, run: Run) -> Point:
    """Fixed heads: rounds until duality proves that neither block could gain more than about tol².

    Stopping at `tol` itself would be too soon, since the two blocks together can gain far more than either.
    """
    problem = phase.problem
    objective = phase.problem.objective(*best)
    idle = 0
    goal = max(run.tol**2, 1e-10)
    while run.status is None:
        before = phase.objective
        phase.round(np.sqrt(goal) / 10 + _LOOSEST * phase.primal_error)
        if phase.objective <= objective:
            best = phase.best
            objective = phase.objective
            alpha = phase.alpha
        else:
            alpha = problem._dual.multipliers_at(problem.scores(*best)) if phase.is_smooth else phase.alpha
        error = float(np.max([*block_errors(problem, best, alpha).values()])) / abs(objective)
        idle = idle + 1 if abs(before - phase.objective) <= goal * abs(objective) else 0
        # A warm start with a zero head passes both blocks' tests, so it must also outlast the new rounds.
        if (error <= goal and best is phase.best) or (idle and error <= max(run.tol, STEP_ACCURACY)):
            run.status = Status.CONVERGED
        elif idle == _IDLE_ROUNDS:
            run.status = Status.INEXACT
        elif idle and objective < phase.objective and best.w.any():
            phase.point = best
        phase.update_rho(error - phase.primal_error)
        run._record(best)
    return best


def _first_point(landscape: Landscape, run: Run) -> Point:
    problem = landscape.problem
    w, r = run.init[:2]
    if run.warm and r.any():
        is_live = _live_heads(run.init)
        if is_live.all():
            return run.init
        fresh = landscape.start_at(problem.point_at(r[:, r.any(axis=0)]).r)
        if not is_live.any() or problem.n_heads is None:
            return fresh
        n_live = int(is_live.sum())
        w = np.concatenate([w[:, :, is_live], fresh.w[:, :, n_live:] / 3], axis=2)
        return run.init._replace(w=w, r=np.hstack([r[:, is_live], fresh.r[:, n_live:] / 3]))
    return landscape.start_at(problem.point_at(landscape.steepest_heads(problem.n_heads or FIRST_HEADS)).r)


def _fewest_heads(problem: JointProblem, point: Point, ceiling: float) -> Point:
    """The leading heads of `point`, as few as keep the objective within `ceiling`."""
    w, r = refactored(point, point.r.shape[1])[:2]
    for k in range(r.shape[1], 0, -1):
        fewer = point._replace(w=w[:, :, :k], r=r[:, :k])
        if problem.objective(*fewer) > ceiling:
            break
        point = fewer
    return point
