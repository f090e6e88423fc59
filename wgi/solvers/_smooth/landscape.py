"""What every smooth phase on one problem shares: its scales, its start, and its view of the dual matrix."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import cast

import numpy as np

from wgi.core._engine.passes import BLOCK_VALUES
from wgi.core.covariance import Covariance
from wgi.core.types import Floats, Ints
from wgi.solvers._common.factors import descent_directions
from wgi.solvers._products import Scorer
from wgi.solvers._products.instances import WIDE_FEATURES, InstanceProducts
from wgi.solvers._products.rows import Rows
from wgi.solvers._smooth.lanczos import BLOCK_SIZE, projected_dual_matrix
from wgi.solvers._smooth.rank_zero import rank_zero_optimum
from wgi.solvers.duality import Spectrum
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point

# A dual matrix of fewer operations is too cheap to be worth estimating.
_WIDE_OPERATIONS = 2e9
# With fewer features, the whole matrix in float32 costs no more than Lanczos steps, and misses no direction.
_LANCZOS_FEATURES = 1200
# Multipliers below these shares of their root mean square are sampled: for a bound, and for new heads alone.
_FINE = 0.03
_COARSE = 0.5
FIRST_HEADS = 8


class Landscape:
    """Each part is worked out when it is first needed. `is_wide` says that the dual matrix is costly.

    The optimum at W = 0 is found from the v and b of `guess`, to within a relative `tol`.
    """

    def __init__(
        self,
        problem: JointProblem,
        is_late: Callable[[], bool],
        guess: Point | None = None,
        tol: float = 1e-13,
    ) -> None:
        self._guess = guess
        self._tol = tol
        self.problem = problem
        self.is_late = is_late
        products = problem.products
        # What float32 would do to a score of unit-length heads. Only products with many instances gain by it.
        self.float32_error = np.inf
        self.is_wide = False
        if isinstance(products, InstanceProducts) and products.n_values > BLOCK_VALUES:
            squared_size = 1 + float(np.quantile(products.entry_bounds[0].max(axis=1), 0.9)) ** 2
            self.float32_error = 1e-8 * squared_size / problem.score_unit
            m = problem.n_features
            is_costly = m >= WIDE_FEATURES and products.n_values * m * problem.n_scores >= _WIDE_OPERATIONS
            # A ridge's bound needs every singular value above 1, and there are many.
            self.is_wide = is_costly and not problem.ridge and self.float32_error < 1e-4
        self.used = np.flatnonzero(problem.sample_weight)
        self._rough: tuple[Ints, Scorer] | None = None
        self._next_heads: Floats | None = None

    def rescaled(self, problem: JointProblem) -> "Landscape":
        """For `problem`, whose C and `covariate_ridge` are this one's times one factor."""
        other = copy(self)
        factor = problem.C / self.problem.C
        alpha, matrix, values, basis = self.at_zero
        other.problem = problem
        other.at_zero = Spectrum(factor * alpha, factor * matrix, factor * values, basis)
        return other

    def rough_scorer(self, bags: Ints) -> Scorer:
        """The scores of `bags` in float32. One such copy is kept, until other bags are asked for."""
        if self._rough is None or not np.array_equal(self._rough[0], bags):
            self._rough = None
            self._rough = bags, self.problem.products.scores_of(bags, True)
        return self._rough[1]

    def spectrum(self, alpha: Floats, point: Point | None = None, sampled: float = _FINE) -> Spectrum:
        """On wide bags an estimate about `point`, if one is given; else exact."""
        problem = self.problem
        if point is None or not self.is_wide:
            # The dual matrix may need the memory.
            self._rough = None if self.is_wide else self._rough
            return problem._spectrum(alpha)
        alpha = problem.balanced(alpha)
        theta = (alpha * problem.dual_signs)[self.used]
        if isinstance(rows := self.rough_scorer(self.used), Rows) and problem.n_features < _LANCZOS_FEATURES:
            matrix = rows.combine(_sparsified(theta, sampled)).reshape(-1, len(point.r))
            return Spectrum.of(alpha, matrix, np.eye(len(point.r)))
        matrix, basis = projected_dual_matrix(rows, theta, point, self._next_heads)
        rank = np.count_nonzero(point.r.any(axis=0))
        self._next_heads = basis[:, rank:] @ descent_directions(matrix[:, rank:], BLOCK_SIZE)[1]
        return Spectrum.of(alpha, matrix, basis)

    def spectrum_at(self, point: Point) -> Spectrum:
        """Of the multipliers that a smooth loss has at `point`."""
        return self.spectrum(self.problem._dual.multipliers_at(self.problem.scores(*point)), point, _COARSE)

    @cached_property
    def zero_point(self) -> Point:
        return rank_zero_optimum(self.problem, self._guess, self._tol)

    @cached_property
    def at_zero(self) -> Spectrum:
        """The dual matrix at W = 0, which is the loss's negative gradient in W there."""
        problem = self.problem
        zero = self.zero_point
        scores = problem.scores(*zero)
        alpha = problem.costs
        if problem.loss.has("gradient"):
            alpha = problem._dual.multipliers_at(scores)
        elif not problem.is_hinge:
            rho = np.full(problem.y.shape, problem.C / problem.score_unit)
            alpha = problem.loss._moreau_envelope(problem.y, scores, problem.costs, 0 * scores, rho)[1]
        return self.spectrum(alpha, zero)

    @cached_property
    def covariance(self) -> Covariance:
        return Covariance.of(cast(InstanceProducts, self.problem.products).bags)

    def steepest_heads(self, count: int = FIRST_HEADS) -> Floats:
        count = min(count, self.problem.n_heads or len(self.at_zero.matrix))
        return self.at_zero.in_full(descent_directions(self.at_zero.matrix, count)[1])

    @cached_property
    def leverage(self) -> Floats:
        """(n, 1): how far each bag's moments lie from the others', beside a typical bag's."""
        pooled = self.problem.pool(
            np.random.default_rng(0).standard_normal((self.problem._source.shape[2], 4))
        )
        distances = np.square(pooled - np.median(pooled, axis=0)).sum(axis=(1, 2))
        return distances[:, None] / (np.quantile(distances, 0.7) or distances.max() or 1.0)

    @cached_property
    def rho_scales(self) -> Floats:
        """Bags with outlying moments get a smaller ρ. Otherwise a few of them set the conditioning."""
        weights = np.where(self.problem.sample_weight > 0, self.problem.sample_weight, 1.0)
        return weights[:, None] * np.maximum(self.leverage, 0.3) ** -0.8 * np.ones(self.problem.n_scores)

    def start_at(self, r: Floats) -> Point:
        """The heads `r`, with w along the negative gradient, at a size that gives scores below the margin."""
        problem = self.problem
        r = r / np.maximum(np.linalg.norm(r, axis=0), np.finfo(float).tiny)
        w = self.at_zero.matrix @ self.at_zero.in_basis(r)
        # Where the gradient vanishes, any direction will do.
        w += (1e-6 * np.abs(w).max() or 1.0) * np.random.default_rng(0).standard_normal(w.shape)
        w = (w / np.linalg.norm(w, axis=0)).reshape(problem.n_scores, problem.n_features, -1)
        scores = problem.products.scores(w, r)[0]
        size = min(problem.score_unit, 0.3 * problem.score_unit / (scores.std(axis=0).max() or 1.0))
        centre = 0.0 if problem.is_hinge else self.zero_point.b
        return Point(
            w * np.sqrt(size), r * np.sqrt(size), size * scores.mean(axis=0) + centre, self.zero_point.v
        )

    def first_rho(self, point: Point) -> float:
        """A ρ at which the first round is well conditioned."""
        spread = self.problem.scores(*point).std(axis=0).max() / np.vdot(point.r, point.r)
        total_weight = self.problem.sample_weight.sum()
        return float(min(self.problem.C, 200 / (spread * total_weight))) if spread > 0 else self.problem.C


def _sparsified(theta: Floats, share: float) -> Floats:
    """`theta` with most of its small entries made zero, and the others raised so that each keeps its mean."""
    least = share * np.sqrt(np.mean(theta**2))
    is_kept = np.abs(theta) > least * np.random.default_rng(0).random(theta.shape)
    return is_kept * np.copysign(np.maximum(np.abs(theta), least), theta)
