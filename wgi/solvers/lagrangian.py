"""The Burer–Monteiro method: the outer loops around `Rounds`, which minimise over W's low-rank factors.

Over W = w rᵀ, the least ½‖w‖² + ½‖r‖² is the nuclear norm, so at a free rank the factored problem is the
convex one, once the rank is large enough. The dual matrix's singular values above 1 show what it lacks.
"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from wgi.core._engine.limits import require_memory
from wgi.core.checks import check_count, check_number
from wgi.core.errors import InputError
from wgi.solvers._common.algorithm import Algorithm, Rank, Support, register
from wgi.solvers._common.blocks import STEP_ACCURACY, block_errors
from wgi.solvers._common.factors import refactored, zero_heads
from wgi.solvers._smooth.preconditioners import no_preconditioner, round_values
from wgi.solvers._smooth.rounds import FIXED_RANK_SMOOTHING, SCREENING, Iterate, Rounds
from wgi.solvers._smooth.smoothing import AugmentedLagrangian, is_smooth_and_free
from wgi.solvers._smooth.spectra import bound_near, is_wide
from wgi.solvers._smooth.start import Start, start_of
from wgi.solvers.alternating import Alternating
from wgi.solvers.presolve import INVARIANCES
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point, Status, relative_gap
from wgi.solvers.run import Run
from wgi.solvers.user_code import UserCode, loaded

_SUPPORT = Support(("covariates", "ridge"), ("gradient or prox", "conjugate"))
# A round that leaves this share of the gap has stalled. The forcing term then falls, to a share of its own.
_STALLED_SHARE = 0.8
_LEAST_FORCING_SHARE = 0.01
# Once it is below this share, after three such rounds, Newton's method gives way.
_NEWTON_STALLED = 0.05
# The objective has settled once a round gains less than this share of the gap.
_SETTLED_SHARE = 1e-3
# A round in the core usually divides the gap by at least this.
_CORE_FACTOR = 3.0
_MOST_ROUNDS_BEFORE_ALTERNATION = 28


@dataclass(frozen=True)
class Lagrangian(Algorithm):
    """The Burer–Monteiro method, which moves all factors at once: the solver `lagrangian`.

    In each round an inner method minimises a smooth `Subproblem`: the objective itself, or its augmented
    Lagrangian if the loss is nonsmooth. A round may leave out the bags that cannot reach their margin, and
    use rough products. The objective and the bound are taken on all the bags, exactly.

    At a free rank it adds a head for each singular value of the dual matrix above 1, stops at a relative
    duality gap of `tol`, and drops the heads that this gap does not need. At a fixed rank it ends at a
    partial optimum, where neither block can gain more than the square of `tol`, relatively. The hinge is
    finished by the alternation.

    Parameters
    ----------
    inner : "auto" or callable, default="auto"
        `inner(subproblem, preconditioner)` returns a better point. By default it is `LBFGS`. For a smooth
        loss it is `VariableProjection` on many wide bags, and `ProximalNewton` on narrow ones at a free rank.
        At a free rank on wide bags, every other round keeps within the spans of the heads, which is cheap.
    preconditioner : "auto", None or callable, default="auto"
        `preconditioner(subproblem)` returns a function that multiplies a vector by a guess at the inverse
        Hessian, or None. By default it is `GaussNewton`, or `Kronecker` for a smooth loss on many wide bags.
    smoothing : "auto" or object, default="auto"
        It makes each round's loss term, if the loss has no gradient, by a `start` and an `update` like those
        of the default, `AugmentedLagrangian`.
    initial_rank : int, default=8
        The heads that a free rank starts with.
    forcing : float, default=0.1
        A round's accuracy, as a share of the gap or of the primal error. It falls while the gap stalls.
    screening : float, default=0.7
        A round works on a copy of the bags that matter, if they are at most this share. 0 turns that off.
    patience : int, default=30
        After this many rounds in a row that gain nothing, it ends as `inexact`.

    References
    ----------
    Burer and Monteiro, A nonlinear programming algorithm for solving semidefinite programs via low-rank
    factorization (2003).

    Journée, Bach, Absil and Sepulchre, Low-rank optimization on the cone of positive semidefinite matrices
    (2010).
    """

    _: KW_ONLY
    inner: Any = "auto"
    preconditioner: Any = "auto"
    smoothing: Any = "auto"
    initial_rank: int = 8
    forcing: float = 0.1
    screening: float = SCREENING
    patience: int = 30

    name: ClassVar[str] = "lagrangian"
    default_tol: ClassVar[float] = 1e-3
    default_max_iter: ClassVar[int] = 1000
    supports: ClassVar[dict[Rank, Support]] = {
        "free": _SUPPORT,
        "fixed": _SUPPORT._replace(loss=("gradient or prox", "gradient or conjugate")),
    }
    proves_partial_optimum = True
    takes_gathered = True

    def __post_init__(self) -> None:
        _check_part("inner", self.inner, "__call__", "a function of (subproblem, preconditioner)")
        if self.preconditioner is not None:
            _check_part(
                "preconditioner", self.preconditioner, "__call__", "None or a function of a subproblem"
            )
        _check_part("smoothing", self.smoothing, "update", "an object like AugmentedLagrangian()")
        check_count("initial_rank", self.initial_rank)
        check_number("forcing", self.forcing)
        check_number("screening", self.screening, allow_zero=True)
        check_count("patience", self.patience)

    @property
    def invariances(self) -> tuple[str, ...]:
        # A user's part may know something of the problem as stated.
        parts = filter(None, map(_given, (self.inner, self.preconditioner, self.smoothing)))
        return INVARIANCES if all(type(part).__module__.startswith("wgi.") for part in parts) else ()

    def is_usual_for(self, problem: JointProblem) -> bool:
        return problem.n_heads is None or not problem.is_hinge

    def check_size(self, problem: JointProblem) -> None:
        n_heads = problem.n_heads or min(2 * self.initial_rank, problem.n_features + 1)
        remedy = "Reduce the features first with PCA."
        if problem.is_hinge:
            remedy = "Use alternating:native with few heads, or reduce the features first with PCA."
        require_memory(
            round_values(problem, n_heads),
            f"Solving for {n_heads} heads at once, with {max(problem.matrix_shape) - 1:,} features and "
            f"{problem.n_scores:,} scores,",
            remedy,
        )

    def minimize(self, problem: JointProblem, run: Run) -> Point:
        rounds = self._rounds(problem, run)
        start = start_of(problem, run, self.initial_rank, finds_heads=rounds.newton is not None)
        if run.record(*start.best, advance=False, certify=False):
            return start.best
        if problem.n_heads is None:
            return self._close_gap(rounds, start, run)
        if problem.is_hinge:
            return self._approach_then_alternate(rounds, start, run)
        return self._reach_partial_optimum(rounds, start, run)

    def _close_gap(self, rounds: Rounds, start: Start, run: Run) -> Point:
        """A free rank: take a round, bound the optimum, and add the heads that the dual matrix asks for."""
        iterate = rounds.first(start.point)
        progress = _Progress(start.best, start.objective, start.bound)
        while True:
            # Newton's last steps gain so fast that only their end is worth a proof.
            gap = min(progress.gap, run.tol / self.forcing) if rounds.newton else progress.gap
            iterate = rounds.next(iterate, self.forcing * progress.tightening * gap)
            if run.status is not None:
                return iterate.best if iterate.objective < progress.objective else progress.best
            if progress.is_worth_proving(iterate, run.tol):
                spectrum, bound = run.prove(iterate.alpha)
            else:
                objective = min(progress.objective, iterate.objective)
                spectrum, bound = bound_near(run, objective, iterate.alpha, iterate.point.r)
            progress = progress.after(iterate, bound, run)
            if run.record(*progress.best, certify=False):
                break
            if rounds.is_smooth and progress.idle_rounds == self.patience:
                run.status = Status.INEXACT
                break
            if progress.tightening < _NEWTON_STALLED:
                rounds = rounds.without_newton()
            iterate = rounds.with_heads(iterate, spectrum, run.tol)
            dual_error = relative_gap(iterate.objective, bound) - iterate.primal_error
            iterate = rounds.updated(iterate, dual_error)
        if spectrum.basis is not None:
            # A limit stopped it at an estimate.
            run.certify(spectrum.alpha)
        return progress.best

    def _approach_then_alternate(self, rounds: Rounds, start: Start, run: Run) -> Point:
        """A fixed rank and the hinge: rounds of growing ρ, then exact steps."""
        problem = rounds.problem
        iterate = rounds.first(start.point)
        best = start.best
        objective = start.objective
        while run.n_iter < _MOST_ROUNDS_BEFORE_ALTERNATION and iterate.primal_error > run.tol / 10:
            iterate = rounds.updated(rounds.next(iterate, self.forcing * iterate.primal_error))
            if iterate.objective < objective:
                best = iterate.best
                objective = iterate.objective
            if run.record(*best):
                return best
        return Alternating().continue_from(best, problem, run)

    def _reach_partial_optimum(self, rounds: Rounds, start: Start, run: Run) -> Point:
        """A fixed rank: rounds until duality proves that neither block could gain more than about tol².

        Stopping at `tol` itself would be too soon, since both blocks together can gain far more than either.
        """
        problem = rounds.problem
        iterate = rounds.first(start.point)
        best = start.best
        objective = start.objective
        goal = max(run.tol**2, 1e-10)
        idle_rounds = 0
        while run.status is None:
            before = iterate.objective
            iterate = rounds.next(iterate, self.forcing * (np.sqrt(goal) + iterate.primal_error))
            alpha = iterate.alpha
            is_best = iterate.objective <= objective
            if is_best:
                best = iterate.best
                objective = iterate.objective
            elif rounds.is_smooth:
                alpha = problem.multipliers(problem.scores(*best))
            error = float(np.max([*block_errors(problem, best, alpha).values()])) / abs(objective)
            is_idle = abs(before - iterate.objective) <= goal * abs(objective)
            idle_rounds = idle_rounds + 1 if is_idle else 0
            # A warm start with a zero head passes both blocks' tests, so it must also outlast the new rounds.
            if (is_best and error <= goal) or (is_idle and error <= max(run.tol, STEP_ACCURACY)):
                run.status = Status.INEXACT if _is_saddle(best, objective, run) else Status.CONVERGED
            elif idle_rounds == self.patience:
                run.status = Status.INEXACT
            elif is_idle and not is_best and best.w.any():
                iterate = iterate._replace(point=best)
            iterate = rounds.updated(iterate, dual_error=error - iterate.primal_error)
            run.record(*best, certify=False)
        return best

    def _rounds(self, problem: JointProblem, run: Run) -> Rounds:
        if problem.n_heads is None:
            smoothing = AugmentedLagrangian()
        elif problem.is_hinge:
            # Exact steps finish the hinge, and a soft start and a gentle rise lead them to lower optima.
            smoothing = replace(FIXED_RANK_SMOOTHING, first=0.04, increase=1.5)
        else:
            smoothing = FIXED_RANK_SMOOTHING
        preconditioner = no_preconditioner if self.preconditioner is None else _given(self.preconditioner)
        inner = _given(self.inner)
        smoothing = _given(self.smoothing) or smoothing

        def record(point: Point) -> bool:
            return run.record(*point, certify=False)

        uses_core = inner is None and is_smooth_and_free(problem) and is_wide(problem)
        return Rounds(
            problem, run.is_late, smoothing, inner, preconditioner, self.screening, record, uses_core
        )


class _Progress(NamedTuple):
    """At a free rank: the best point so far, its objective, and a bound, which may be an estimate."""

    best: Point
    objective: float
    bound: float
    # The factor on the forcing term.
    tightening: float = 1.0
    # The rounds in a row that have moved neither the objective nor the bound.
    idle_rounds: int = 0

    @property
    def gap(self) -> float:
        return min(relative_gap(self.objective, self.bound), 1.0)

    def is_worth_proving(self, iterate: Iterate, tol: float) -> bool:
        """Whether to do without an estimate of the bound."""
        if iterate.was_in_core and self.gap < _CORE_FACTOR * tol:
            return True
        # Once the objective has settled, an estimate's own error may be all that is left of the gap.
        return self.objective - iterate.objective < _SETTLED_SHARE * self.gap * abs(self.objective)

    def after(self, iterate: Iterate, latest_bound: float, run: Run) -> "_Progress":
        best = self.best
        objective = self.objective
        if iterate.objective < objective:
            best = iterate.best
            objective = iterate.objective
        has_moved = latest_bound > self.bound or objective < self.objective
        # An earlier estimate may have been too high, so it is not kept.
        proved = -np.inf if run.lower_bound is None else run.lower_bound
        bound = max(proved, latest_bound)
        if relative_gap(objective, proved) <= run.tol:
            ceiling = min(self.objective, proved + run.tol * abs(proved) / (1 + run.tol))
            best = _fewest_heads(run.problem, best, ceiling)
        if relative_gap(objective, bound) > _STALLED_SHARE * self.gap:
            tightening = max(self.tightening / 3, _LEAST_FORCING_SHARE)
        else:
            tightening = min(self.tightening * 2, 1.0)
        return _Progress(best, objective, bound, tightening, 0 if has_moved else self.idle_rounds + 1)


def _is_saddle(point: Point, objective: float, run: Run) -> bool:
    """Whether an inner method has fallen to W = 0, where a smooth loss's gap shows that a head would gain."""
    problem = run.problem
    if not (problem.loss.has("gradient") and problem.has_bound):
        return False
    return bool(zero_heads(problem, point).all()) and run.gap(objective) > max(run.tol, STEP_ACCURACY)


def _fewest_heads(problem: JointProblem, point: Point, ceiling: float) -> Point:
    """The leading heads of `point`, as few as keep the objective within `ceiling`."""
    ordered = refactored(point, point.r.shape[1])
    scores = problem.scores(*point)
    for k in range(ordered.r.shape[1], 0, -1):
        fewer = point._replace(w=ordered.w[:, :, :k], r=ordered.r[:, :k])
        loss = problem.total(problem.loss.value(problem.y, scores))
        if problem.regularizer(fewer.w, fewer.r, fewer.v) + loss > ceiling:
            break
        point = fewer
        # One head's scores cost far less than those of all the others.
        scores = scores - problem.products.scores(fewer.w[:, :, -1:], fewer.r[:, -1:])[0]
    return point


def _is_auto(part: Any) -> bool:
    return isinstance(part, str) and part == "auto"


def _given(part: Any) -> Any:
    """The caller's own part, or None for the default."""
    return None if _is_auto(part) else loaded(part)


def _check_part(name: str, part: Any, method: str, form: str) -> None:
    if isinstance(part, type):
        raise InputError(f"{name} must be an instance, not a class: write {part.__name__}()")
    if not (_is_auto(part) or isinstance(part, UserCode) or hasattr(part, method)):
        raise InputError(f'{name} must be "auto", or {form}, not {part!r}')


register(Lagrangian(), preference=1)
