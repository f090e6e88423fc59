"""The inner methods, which minimise a round's `Subproblem`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wgi.core.checks import check_count
from wgi.core.types import Floats
from wgi.solvers._products.pullback import Gradients, Pullback, Scorer
from wgi.solvers._smooth.bfgs import minimize
from wgi.solvers._smooth.rank_zero import best_linear_part
from wgi.solvers._smooth.spectra import bags_of_some_cost
from wgi.solvers._smooth.subproblem import InverseHessian, Preconditioner, Subproblem, ridge_gradients
from wgi.solvers.result import Point, UnsupportedProblemError

# v and b are solved for to within this share of a round's accuracy, since their error spoils the gradient.
_LINEAR_SHARE = 1 / 300
_CORE_STEPS = 25


@dataclass(frozen=True)
class LBFGS:
    """Preconditioned L-BFGS on all the unknowns at once: the usual inner method of `Lagrangian`.

    Parameters
    ----------
    n_steps : int, default=30
        The most steps in a round. It remembers them all.

    References
    ----------
    Nocedal, Updating quasi-Newton matrices with limited storage (1980).
    """

    n_steps: int = 30

    def __post_init__(self) -> None:
        check_count("n_steps", self.n_steps)

    def __call__(self, subproblem: Subproblem, preconditioner: Preconditioner) -> Point:
        x = minimize(
            subproblem,
            subproblem.start,
            self.n_steps,
            subproblem.gradient_tol,
            preconditioner(subproblem),
            is_late=subproblem.is_late,
            has_changed=subproblem.update_multipliers,
            line_search=subproblem.line_search,
        )
        return subproblem.point_of(x)


@dataclass(frozen=True)
class VariableProjection:
    """L-BFGS on w and r alone, with v and b solved for at each point: an inner method for wide bags.

    There a gradient in w and r takes two passes over the instances, and one in v and b costs little. It needs
    a smooth loss.

    Parameters
    ----------
    n_steps : int, default=20
        The steps in a round.

    References
    ----------
    Golub and Pereyra, The differentiation of pseudo-inverses and nonlinear least squares problems whose
    variables separate (1973).
    """

    n_steps: int = 20

    def __post_init__(self) -> None:
        check_count("n_steps", self.n_steps)

    def __call__(self, subproblem: Subproblem, preconditioner: Preconditioner) -> Point:
        problem = subproblem.problem
        if not problem.loss.has("gradient"):
            raise UnsupportedProblemError(f"VariableProjection needs a smooth loss, not {problem.loss.name}")
        scorer = problem.products.scores_of(bags_of_some_cost(problem), subproblem.is_rough)
        return _projected_lbfgs(subproblem, scorer, preconditioner(subproblem), self.n_steps)


def minimize_core(subproblem: Subproblem, preconditioner: Preconditioner) -> Point:
    """`VariableProjection` within the spans of the heads, where each score is linear in a small core matrix.

    One pass over the instances forms that linear model, and the steps read them no more. Hsieh and Olsen,
    Nuclear norm minimization via active subspace selection (2014).
    """
    problem = subproblem.problem
    start = subproblem.point
    left = np.linalg.qr(np.concatenate(start.w)).Q
    right = np.linalg.qr(start.r).Q
    bags = bags_of_some_cost(problem)
    design = problem.products.core(bags, left.reshape(*start.w.shape[:2], -1), right)
    design = design.reshape(len(bags) * problem.n_scores, -1)

    def scorer(w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        core_w = left.T @ np.concatenate(w)
        core_r = right.T @ r

        def gradients(theta: Floats) -> Gradients:
            in_core = (theta.ravel().astype(design.dtype) @ design).reshape(len(core_w), -1)
            return (left @ (in_core @ core_r)).reshape(w.shape), right @ (in_core.T @ core_w)

        scores = design @ (core_w @ core_r.T).ravel().astype(design.dtype)
        return scores.reshape(len(bags), -1), Pullback.by_scores(scorer, w, r, gradients)

    def onto_spans(w: Floats, r: Floats) -> Gradients:
        return (left @ (left.T @ np.concatenate(w))).reshape(w.shape), right @ (right.T @ r)

    return _projected_lbfgs(subproblem, scorer, preconditioner(subproblem), _CORE_STEPS, onto_spans)


def _projected_lbfgs(
    subproblem: Subproblem,
    scorer: Scorer,
    whole_inverse: InverseHessian | None,
    n_steps: int,
    onto: Callable[[Floats, Floats], Gradients] = lambda w, r: (w, r),
) -> Point:
    """The best point of L-BFGS on w and r, whose steps go `onto` a subspace, with v and b solved for."""
    problem = subproblem.problem
    start = subproblem.point
    bags = bags_of_some_cost(problem)
    linear_tol = _LINEAR_SHARE * subproblem.accuracy
    if not subproblem.is_rough:
        # Near the optimum the gap is of the first order in that error, and the objective of the second.
        linear_tol *= subproblem.accuracy
    best = start
    least = np.inf

    def factors_of(x: Floats) -> tuple[Floats, Floats]:
        return x[: start.w.size].reshape(start.w.shape), x[start.w.size :].reshape(start.r.shape)

    def objective(x: Floats) -> tuple[float, Floats]:
        nonlocal best, least
        w, r = factors_of(x)
        own_scores, pullback = scorer(w, r)
        scores = np.zeros(problem.y.shape)
        scores[bags] = own_scores
        guess = best._replace(w=w, r=r)
        point = best_linear_part(problem, guess, scores, linear_tol)
        if point.v is not None:
            scores += problem.covariates @ point.v.T
        value, theta = subproblem.term(scores - point.b)
        value += problem.regularizer(w, r, point.v)
        if value < least:
            best = point
            least = value
        in_w, in_r = pullback(theta[bags])
        of_w, of_r = ridge_gradients(problem.ridge, w, r)
        return value, x + np.concatenate([of_w - in_w, of_r - in_r], axis=None)

    zero = Point(*map(np.zeros_like, start))

    def inverse_hessian(gradient: Floats) -> Floats:
        # With v and b minimised out, the inverse Hessian is that block of the whole one.
        assert whole_inverse is not None
        in_w, in_r = factors_of(gradient)
        step = subproblem.point_of(whole_inverse(subproblem.vector_of(zero._replace(w=in_w, r=in_r))))
        return np.concatenate(onto(step.w, step.r), axis=None)

    x = np.concatenate([start.w, start.r], axis=None)
    guess = None if whole_inverse is None else inverse_hessian
    minimize(objective, x, n_steps, 0.0, guess, is_late=subproblem.is_late)
    return best
