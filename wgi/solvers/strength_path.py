"""The regularisation path that starts from the linear model on a problem's covariates.

Multiplying C and `covariate_ridge` by t weakens the nuclear norm alone. Let θ₀ be the multipliers of the
optimum at W = 0, and σ the spectral norm of their dual matrix. For t ≤ 1/σ that point stays optimal, and t θ₀
proves it. Beyond, heads enter as variables do in the lasso. A *strength* is t σ, so the critical strength is
1.

Each point is one round of the Burer–Monteiro method from the one before, with any heads that the dual matrix
asks for. That is near enough to the optimum for held-out scores, which settle long before the gap closes.

Friedman, Hastie and Tibshirani, Regularization paths for generalized linear models via coordinate descent
(2010).
"""

import numpy as np

from wgi.solvers._common.factors import SPARE_HEAD, grown, refactored
from wgi.solvers._smooth.landscape import Landscape
from wgi.solvers._smooth.phase import Schedule, SmoothPhase
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point, never_late

# A round's gradient tolerance, and its steps on wide bags.
_ACCURACY = 1e-2
_WIDE_STEPS = 10


class StrengthPath:
    """For a free-rank `problem` with covariates and a smooth loss. `start` is its optimum at W = 0.

    `critical` is 1/σ. The start is found from the v and b of `guess`, to within a relative `tol`. Without a
    `tol` it is exact; with one, σ is estimated on wide bags, from below.
    """

    def __init__(self, problem: JointProblem, guess: Point | None = None, tol: float | None = None) -> None:
        self.problem = problem
        self._landscape = Landscape(problem, never_late, guess, tol or 1e-13)
        self._landscape.is_wide &= tol is not None
        self.start = self._landscape.zero_point
        alpha, _, (sigma, *_), _ = self._landscape.at_zero
        # Where the moments are the same in every bag, σ is rounding, and no strength brings a head.
        self.least_sigma = 1e-5 * float(np.abs(alpha).sum()) or 1.0
        self.critical = 1 / max(float(sigma), self.least_sigma)

    def problem_at(self, strength: float) -> JointProblem:
        t = strength * self.critical
        problem = self.problem
        return problem.replace(C=t * problem.C, covariate_ridge=t * problem.covariate_ridge)

    def point_at(self, strength: float, before: Point) -> Point:
        """Past the critical strength: a rough solution, from that at a somewhat lower one."""
        landscape = self._landscape = self._landscape.rescaled(self.problem_at(strength))
        if before.w.any():
            start = grown(landscape.problem, before, landscape.spectrum_at(before), _ACCURACY)
        else:
            start = landscape.start_at(landscape.steepest_heads())
        phase = SmoothPhase(landscape, start, Schedule())
        phase.round(_ACCURACY, _WIDE_STEPS if landscape.is_wide else None)
        return refactored(phase.point, cutoff=SPARE_HEAD)
