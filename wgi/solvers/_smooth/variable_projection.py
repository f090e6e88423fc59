"""A round for a smooth loss on wide bags, where every gradient is two passes over the instances.

It minimises over w and r alone: v and b, whose gradients cost little, are solved for at each point. L-BFGS
starts from a Kronecker-factored guess at the Hessian. Were the instances independent, with covariance Σ, the
Hessian in each score's w would be about I + κ Σ ⊗ rᵀΣr, and likewise in r.

Golub and Pereyra, The differentiation of pseudo-inverses and nonlinear least squares problems whose variables
separate (1973). Martens and Grosse, Optimizing neural networks with Kronecker-factored approximate curvature
(2015).
"""

from collections.abc import Callable

import numpy as np

from wgi.core.covariance import Covariance
from wgi.core.types import Floats, Ints
from wgi.solvers._products import Scorer
from wgi.solvers._smooth.bfgs import minimize
from wgi.solvers._smooth.rank_zero import best_linear_part, total_curvatures
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point

# A bag's instances resemble one another, so its moments vary this many times more than independent ones'.
_DEPENDENCE = 6.0


def projected_round(
    problem: JointProblem,
    point: Point,
    bags: Ints,
    scorer: Scorer,
    covariance: Covariance,
    n_steps: int,
    linear_tol: float,
    is_late: Callable[[], bool],
) -> Point:
    """The best point in `n_steps` steps from `point`. `scorer` scores `bags`, those of some cost."""
    best = point
    least = np.inf
    w, r = point[:2]
    kappa = _DEPENDENCE * total_curvatures(problem, problem.scores(*point)).mean() / problem.bags.sizes.mean()
    in_w = kappa * (covariance.form(r[None, :-1]) + np.outer(r[-1], r[-1]))
    in_r = kappa * covariance.form(w)

    def split(x: Floats) -> tuple[Floats, Floats]:
        return x[: w.size].reshape(w.shape), x[w.size :].reshape(r.shape)

    def objective(x: Floats) -> tuple[float, Floats]:
        nonlocal best, least
        scores = np.zeros(problem.y.shape)
        scores[bags], pullback = scorer(*split(x))
        found = best_linear_part(problem, Point(*split(x), *best[2:]), scores, linear_tol)
        values, gradients = problem.loss._value_and_gradient(problem.y, scores + problem._offsets(*found[2:]))
        if (value := problem.total(values) + problem._regularizer_at(found)) < least:
            best = found
            least = value
        return value, x + np.concatenate(pullback((problem.costs * gradients)[bags]), axis=None)

    def precondition(gradient: Floats) -> Floats:
        of_w, of_r = split(gradient)
        of_c = np.linalg.solve(np.eye(len(in_r)) + in_r, of_r[-1])
        return np.concatenate(
            [covariance.solve(in_w, of_w), covariance.solve(in_r, of_r[:-1]), of_c], axis=None
        )

    minimize(objective, np.concatenate([w, r], axis=None), n_steps, 0.0, precondition, is_late)
    return best
