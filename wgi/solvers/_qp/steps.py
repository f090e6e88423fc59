"""The two steps of the alternation as `HingeQP`s, for the native method or the user's own QP solver."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from wgi.core._engine.limits import require_memory
from wgi.core.types import Array, Floats, Ints
from wgi.solvers._common.blocks import Step, block_curvature, block_linear_term, own_curvature
from wgi.solvers._qp.active_set_kernels import signed_deviations
from wgi.solvers._qp.hinge_qp import HingeQP, QPAnswer, QPSolver
from wgi.solvers._qp.screening import ScreenedSolver
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Block, Point, never_late

# A score whose w is this small beside the largest is zero, to the accuracy of the w step.
_ZERO_SHARE = 1e-7


@dataclass(frozen=True, eq=False)
class StepQP:
    """A step for some of the scores, on centred features, with x measured from its quadratic's minimum.

    With a ridge, the unknowns are those of the block in the `basis` (k, k) that makes the quadratic round.
    After them come the covariates' v for these scores, in the `v_units` that do the same. Its rows are the
    entries of y that `is_used` marks, (n, scores).
    """

    qp: HingeQP
    is_used: Array
    scores: Ints
    origin: Floats
    means: Floats
    curvature: float
    basis: Floats | None
    v_units: Floats

    def to_qp(self, unknowns: Floats, point: Point) -> tuple[Floats, Floats]:
        x = unknowns if self.basis is None else unknowns @ np.linalg.inv(self.basis)
        x = x.ravel() if point.v is None else np.append(x, point.v[self.scores].ravel() / self.v_units)
        return x - self.origin, point.b[self.scores] - self.means @ x

    def from_qp(self, x: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
        """The block's unknowns, b and v."""
        x = x + self.origin
        own = x[: len(x) - len(self.v_units)]
        v = x[len(x) - len(self.v_units) :]
        own = own if self.basis is None else (own.reshape(-1, len(self.basis)) @ self.basis).ravel()
        return own, b + self.means @ x, (v * self.v_units).reshape(len(b), -1)

    def error(self, answer: QPAnswer) -> float:
        """The duality gap, in the units of the joint objective."""
        return self.curvature * (self.qp.objective(answer.x, answer.b) - self.qp.lower_bound(answer.alpha))


class _Quadratic(NamedTuple):
    """A block's regulariser: ½ curvature ‖x‖² less a linear term, for unknowns x in any `basis` (k, k)."""

    curvature: float
    basis: Floats | None

    def rotated(self, factor: Floats) -> Floats:
        return factor if self.basis is None else factor @ self.basis


def step_qps(problem: JointProblem, block: Block, point: Point, proximal: float) -> Iterator[StepQP]:
    """One QP a score for the w step; a single QP for the r step."""
    curvature = own_curvature(problem, block, proximal)
    basis = None
    if problem.ridge:
        values, vectors = np.linalg.eigh(block_curvature(problem, block, point, proximal) / curvature)
        basis = vectors / np.sqrt(values) @ vectors.T
    quadratic = _Quadratic(curvature, basis)
    linear = quadratic.rotated(block_linear_term(problem, block, point, proximal))
    if block == "w":
        pooled = problem.pool(quadratic.rotated(point.r)).reshape(problem.n_bags, 1, -1)
        for score, own in enumerate(linear):
            yield _step_qp(problem, pooled, np.array([score]), own, quadratic)
    else:
        # A score with w = 0 does not depend on r, and its rows, all tied at the margin, would be slow.
        w = quadratic.rotated(point.w)
        sizes = np.abs(w).max(axis=(1, 2))
        scores = (sizes >= _ZERO_SHARE * max(sizes)).nonzero()[0]
        features = problem.products.adjoint(w[scores]).reshape(problem.n_bags, len(scores), -1)
        limits = _nonnegativity_rows(problem, basis, w.shape[2]) if problem.nonnegative else None
        yield _step_qp(problem, features, scores, linear, quadratic, limits)


def _step_qp(
    problem: JointProblem,
    features: Floats,
    scores: Ints,
    linear: Floats,
    quadratic: _Quadratic,
    limits: Floats | None = None,
) -> StepQP:
    """minimise ½ curvature ‖x‖² − linearᵀx + the hinge loss on `features` (n, L, d), with limits x ≥ 0."""
    curvature = quadratic.curvature
    costs = problem.costs.take(scores, axis=1)
    # Bags that cost nothing are left out, and then such entries of the others.
    is_used = costs > 0
    bags = slice(None) if is_used.all() else np.flatnonzero(is_used.any(axis=1))
    signs = problem.y.take(scores, axis=1)[bags].ravel()
    v_units = np.full(len(scores) * problem.n_covariates, np.sqrt(curvature / problem.covariate_ridge))
    if problem.covariates is not None:
        require_memory(
            4.0 * len(signs) * len(v_units), "A step with these covariates", "Leave the heads free."
        )
        # Each score has its own v.
        of_own_score = np.eye(len(scores))[:, :, None] * problem.covariates[:, None, None]
        features = np.dstack([features, of_own_score.reshape(*features.shape[:2], -1) * v_units])
        linear = np.append(linear, np.zeros(len(v_units)))
        limits = None if limits is None else np.pad(limits, [(0, 0), (0, len(v_units))])
    features = np.ascontiguousarray(features[bags])
    n, n_scores, d = features.shape
    rows = np.empty((n * n_scores, d))
    means = np.zeros((n_scores, d))
    origin = linear.ravel() / curvature
    signed_deviations(features, signs, means, rows)
    owners = np.arange(n * n_scores) % n_scores if n_scores > 1 else np.zeros(n, np.int64)
    qp = HingeQP(rows, 1 - rows @ origin, costs[bags].ravel() / curvature, signs, owners, n_scores)
    if problem.has_entry_weights:
        qp = qp.take(is_used[bags].ravel())
    if limits is not None:
        qp = _with_constraints(qp, limits, -limits @ origin)
    return StepQP(qp, is_used, scores, origin, means, curvature, quadratic.basis, v_units)


def _with_constraints(qp: HingeQP, rows: Floats, targets: Floats) -> HingeQP:
    """`qp` subject to rows x ≥ targets: rows of infinite cost, and with no bias."""
    return HingeQP(
        rows=np.concatenate([qp.rows, rows]),
        targets=np.append(qp.targets, targets),
        costs=np.append(qp.costs, np.full(len(rows), np.inf)),
        signs=np.append(qp.signs, np.zeros(len(rows))),
        scores=np.append(qp.scores, np.zeros(len(rows), np.int64)),
        n_biases=qp.n_biases,
    )


def _nonnegativity_rows(problem: JointProblem, basis: Floats | None, n_heads: int) -> Floats:
    bags = problem.bags
    basis = np.eye(n_heads) if basis is None else basis
    require_memory(
        4.0 * bags.n_instances * (bags.n_features + 4) * basis.size,
        f"Keeping the weights of {bags.n_instances:,} instances non-negative",
        "Use fewer heads, or the softmax method, whose weights are positive by construction.",
    )
    augmented = np.column_stack([bags.instances, np.ones(bags.n_instances)])
    return np.kron(augmented / np.linalg.norm(augmented, axis=1, keepdims=True), basis)


def _step_from_qps(
    problem: JointProblem,
    block: Block,
    point: Point,
    proximal: float,
    answer_of: Callable[[StepQP], QPAnswer],
) -> Step:
    """Put the answers to a step's QPs together, and measure their error by duality."""
    unknowns = []
    biases = point.b.copy()
    answered = []
    loss = 0.0
    v = np.empty((len(biases), 0)) if point.v is None else point.v.copy()
    alpha = np.zeros(problem.signs.shape)
    for part in step_qps(problem, block, point, proximal):
        answer = answer_of(part)
        x, own_b, own_v = part.from_qp(answer.x, answer.b)
        unknowns.append(x)
        biases[part.scores] = own_b
        v[part.scores] = own_v
        margin_rows = answer.alpha[part.qp.signs != 0] if problem.nonnegative else answer.alpha
        bags, columns = part.is_used.nonzero()
        alpha[bags, part.scores[columns]] = part.curvature * margin_rows
        answered.append((part, answer))
        loss += part.curvature * part.qp.loss(answer.x, answer.b)
    values = np.concatenate(unknowns).reshape(getattr(point, block).shape)
    w = values if block == "w" else point.w
    r = problem.lift(values) if block == "r" else point.r
    # The QPs' loss is the point's only if they cover every score, and `lift` has not moved it.
    is_whole = sum(len(part.scores) for part, _ in answered) == problem.n_scores and not problem.nonnegative
    return Step(
        Point(w, r, biases, v if v.size else None),
        alpha,
        lambda: sum(part.error(answer) for part, answer in answered),
        loss if is_whole else None,
    )


class DenseSteps:
    """Steps by the native methods, or by `qp_solver` if one is given."""

    def __init__(
        self,
        problem: JointProblem,
        proximal: float,
        qp_solver: QPSolver | None = None,
        is_late: Callable[[], bool] = never_late,
    ) -> None:
        self.problem = problem
        self.proximal = proximal
        self.qp_solver = qp_solver
        self._is_late = is_late
        self._native = {
            "w": [ScreenedSolver(is_late) for _ in range(problem.n_scores)],
            "r": [ScreenedSolver(is_late)],
        }

    def __call__(self, block: Block, point: Point) -> Step | None:
        def answer_of(part: StepQP) -> QPAnswer:
            if self.qp_solver is not None:
                return QPAnswer(*(np.asarray(a, dtype=np.float64).ravel() for a in self.qp_solver(part.qp)))
            score = part.scores[0] if block == "w" else 0
            guess = part.to_qp(point.w[score] if block == "w" else point.r, point)
            return self._native[block][score](part.qp, guess if point.w.any() else None)

        step = _step_from_qps(self.problem, block, point, self.proximal, answer_of)
        if self.qp_solver is None:
            step = step._replace(central_alpha=partial(self._central_alpha, block, point))
        return step if np.isfinite(np.concatenate(step.point, axis=None)).all() else None

    def _central_alpha(self, block: Block, point: Point) -> Floats:
        def answer_of(part: StepQP) -> QPAnswer:
            return ScreenedSolver(self._is_late, trusted=False)(part.qp, None)

        return _step_from_qps(self.problem, block, point, self.proximal, answer_of).alpha

    def sharpen(self) -> bool:
        if self.qp_solver is not None:
            return hasattr(self.qp_solver, "sharpen") and bool(self.qp_solver.sharpen())
        trusting = [solver for block in self._native.values() for solver in block if solver.trusted]
        for solver in trusting:
            solver.trusted = False
        return bool(trusting)
