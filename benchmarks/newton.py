"""A peer: proximal Newton (Lee, Sun and Saunders 2014), for the logistic loss at a free rank.

    wgi bench corel20 --problem loss=logistic,heads=free --solver benchmarks/newton.py:Newton

It works in the span of the centred matrices, where each score has a Hessian of its own, and minimises each
quadratic model with the nuclear norm by ADMM. That suits many narrow bags. The script proves nothing:
`run.record` finds its duality gap, off the clock, and says when to stop.
"""

from typing import Any

import numpy as np
from scipy.linalg.blas import ssyrk

from wgi.solvers import JointProblem, Run, UnsupportedProblemError

# ADMM's over-relaxation, how often it looks at its residuals, and its most steps for one model.
_RELAXATION = 1.7
_CHECK_EVERY = 5
_MOST_INNER_STEPS = 300
# A bag is left out of a Hessian if it adds less than this share of what the average bag adds to the trace.
_NEGLIGIBLE = 1e-2
# A bag that is far on the wrong side has a slope but no curvature, which would leave the model unbounded.
_LEAST_RIGHT = 0.02
_LEAST_STEP = 1e-4


class Span:
    """The centred matrices, flattened, as `coordinates @ basis.T`. The basis is orthonormal."""

    def __init__(self, matrices: Any) -> None:
        rows = matrices.reshape(len(matrices), -1)
        self.mean = rows.mean(axis=0)
        rows = rows - self.mean
        is_tall = len(rows) >= rows.shape[1]
        values, vectors = np.linalg.eigh(rows.T @ rows if is_tall else rows @ rows.T)
        kept = values > 1e-11 * values[-1]
        if is_tall:
            self.basis = vectors[:, kept]
            self.coordinates = rows @ self.basis
        else:
            roots = np.sqrt(values[kept])
            self.basis = rows.T @ (vectors[:, kept] / roots)
            self.coordinates = vectors[:, kept] * roots
        self.squared_norms = np.square(self.coordinates).sum(axis=1)
        # The Hessians need only be roughly right, and single precision halves their time.
        self.rough = self.coordinates.astype(np.float32)


class Model:
    """The loss to second order about some scores, in the span, with the biases minimised out."""

    def __init__(self, span: Span, slopes: Any, curvatures: Any) -> None:
        totals = curvatures.sum(axis=0)
        self.centres = curvatures.T @ span.coordinates / totals[:, None]
        self.bias_steps = slopes.sum(axis=0) / totals
        self.gradient = slopes.T @ span.coordinates - slopes.sum(axis=0)[:, None] * self.centres
        hessians = []
        for own, centre in zip(curvatures.T, self.centres.astype(np.float32), strict=True):
            traces = own * span.squared_norms
            bags = np.flatnonzero(traces > _NEGLIGIBLE * traces.mean())
            scaled = span.rough[bags] - centre
            scaled *= np.sqrt(own[bags, None], dtype=np.float32)
            hessians.append(ssyrk(1.0, scaled.T, lower=True))
        values, self.vectors = np.linalg.eigh(np.array(hessians, np.float64))
        self.values = np.maximum(values, 0)

    def prox_step(self, displacement: Any, rho: float) -> Any:
        """The d that minimises the model at a step of d, plus rho/2 times |d - displacement|²."""
        rotated = ((rho * displacement - self.gradient)[:, None] @ self.vectors)[:, 0] / (self.values + rho)
        return (self.vectors @ rotated[:, :, None])[:, :, 0]


class Newton:
    """`forcing` is how small ADMM's residuals must be, as a share of the Newton step."""

    def __init__(self, forcing: float = 0.03) -> None:
        self.forcing = forcing
        self.targets: Any = None

    def __call__(self, problem: JointProblem, run: Run) -> tuple[Any, Any, Any]:
        if problem.loss.name != "logistic" or problem.n_heads or problem.terms:
            raise UnsupportedProblemError("it takes the logistic loss at a free rank, with no other term")
        start = run.init.w @ run.init.r.T
        W = start.reshape(len(start), -1)
        # The problems of one path share their targets and their data, and ADMM's state carries over.
        if problem.y is not self.targets:
            self.targets = problem.y
            self.span = Span(problem.matrices)
            self.width = start.shape[2]
            self.rho = 1.0
            self.multipliers = np.zeros_like(W)
        span = self.span
        y = problem.y
        costs = problem.costs
        biases = run.init.b - W @ span.mean
        scores = span.coordinates @ (W @ span.basis).T - biases
        loss, wrong = logistic(y * scores, costs)
        objective = loss + self.nuclear_norm(W)
        while True:
            curvatures = costs * wrong * np.maximum(1 - wrong, _LEAST_RIGHT) + 1e-12
            model = Model(span, -costs * y * wrong, curvatures)
            direction = self.minimise(model, W, run) - W
            in_span = direction @ span.basis
            bias_direction = (model.centres * in_span).sum(axis=1) + model.bias_steps
            score_direction = span.coordinates @ in_span.T - bias_direction
            step = 1.0
            while step > _LEAST_STEP:
                new_scores = scores + step * score_direction
                loss, new_wrong = logistic(y * new_scores, costs)
                new_objective = loss + self.nuclear_norm(W + step * direction)
                if new_objective <= objective * (1 + 1e-12):
                    W = W + step * direction
                    biases = biases + step * bias_direction
                    scores = new_scores
                    wrong = new_wrong
                    objective = new_objective
                    break
                step /= 2
            w, r = factors(W.reshape(start.shape))
            b = biases + W @ span.mean
            if run.record(w, r, b):
                return w, r, b

    def nuclear_norm(self, W: Any) -> float:
        return float(np.linalg.norm(W.reshape(-1, self.width), "nuc"))

    def minimise(self, model: Model, W: Any, run: Run) -> Any:
        """ADMM on the model about W plus the nuclear norm, with its penalty set to balance the residuals."""
        basis = self.span.basis
        low_rank = W
        scaled_dual = self.multipliers / self.rho
        for count in range(1, _MOST_INNER_STEPS + 1):
            target = low_rank - scaled_dual
            displacement = (target - W) @ basis
            smooth = target + (model.prox_step(displacement, self.rho) - displacement) @ basis.T
            shifted = scaled_dual + low_rank + _RELAXATION * (smooth - low_rank)
            previous = low_rank
            low_rank = threshold_singular_values(shifted.reshape(-1, self.width), 1 / self.rho)
            low_rank = low_rank.reshape(W.shape)
            scaled_dual = shifted - low_rank
            if count % _CHECK_EVERY:
                continue
            primal = np.linalg.norm(smooth - low_rank)
            dual = np.linalg.norm(low_rank - previous)
            if max(primal, dual) <= self.forcing * np.linalg.norm(low_rank - W) or run.is_late():
                break
            if dual > 0:
                imbalance = primal * np.linalg.norm(scaled_dual) / (dual * np.linalg.norm(low_rank) + 1e-300)
                factor = np.clip(np.sqrt(imbalance), 0.2, 5)
            else:
                factor = 5
            self.rho *= factor
            scaled_dual /= factor
        self.multipliers = self.rho * scaled_dual
        # The other iterate errs where the loss curves most, and a step toward it often fails.
        return smooth


def logistic(margins: Any, costs: Any) -> tuple[float, Any]:
    """The loss, and each entry's probability of the wrong sign, from one exponential."""
    small = np.exp(-np.abs(margins))
    loss = np.vdot(costs, np.log1p(small) - np.minimum(margins, 0))
    return float(loss), np.where(margins < 0, 1.0, small) / (1 + small)


def threshold_singular_values(matrix: Any, amount: float) -> Any:
    """By the eigenvectors of its Gram matrix, which is faster than its SVD."""
    squares, vectors = np.linalg.eigh(matrix.T @ matrix)
    kept = squares > amount**2
    vectors = vectors[:, kept]
    return (matrix @ vectors * (1 - amount / np.sqrt(squares[kept]))) @ vectors.T


def factors(W: Any) -> tuple[Any, Any]:
    """The w and r of least norm whose product is W."""
    left, values, right = np.linalg.svd(np.vstack(W), full_matrices=False)
    rank = max(1, np.count_nonzero(values > 1e-9 * values[0]))
    roots = np.sqrt(values[:rank])
    return (left[:, :rank] * roots).reshape(*W.shape[:2], rank), right[:rank].T * roots
