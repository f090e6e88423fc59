"""The model that a proximal Newton step minimises: the nuclear norm plus a quadratic in W, by ADMM."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from wgi.core._engine.limits import require_memory
from wgi.core.types import Floats
from wgi.solvers._smooth import kernels
from wgi.solvers._smooth.bfgs import ROUNDING
from wgi.solvers._smooth.rank_zero import covariates_of
from wgi.solvers._smooth.subproblem import Subproblem
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point

# ADMM's penalty is this multiple of the nuclear norm's mean curvature.
_PENALTY = 2.0
_MOST_ITERATIONS = 60
# It stops at residuals of this share of the step, which cost at most this share of the step's gain.
_RESIDUAL_SHARE = 0.04
_GAIN_SHARE = 0.03
# A Hessian samples the bags by their part in its trace, to about this many for each unknown.
_BAGS_AN_UNKNOWN = 30
# A Hessian's diagonal is raised by this many roundings, which keeps it positive definite.
_ROUNDINGS = 20
# It is summed in float32 while its mean eigenvalue is below this multiple of the penalty.
_ROUGH_CONDITION = 1e6


def n_unknowns(problem: JointProblem) -> int:
    """The order of each score's Hessian."""
    height, width = problem.matrix_shape
    mirrored = problem.products.is_symmetric * height * (height - 1) // 2
    return height * width - mirrored + 1 + problem.n_covariates


class State(NamedTuple):
    """The stacked W and the `linear` part of a `Model`, with the scores, multipliers and objective there."""

    W: Floats
    linear: Floats
    scores: Floats
    theta: Floats
    penalty: float
    objective: float


class Step(NamedTuple):
    """Changes to a state, the gain that the model expects, and the regulariser's subgradient after it."""

    W: Floats
    linear: Floats
    scores: Floats
    gain: float
    subgradient: Floats


class Model:
    """The problem as a linear model of the centred `design`: the matrices' distinct entries, 1, and Z.

    So a score's `linear` part is its value at the mean bag, and then its v.
    """

    def __init__(self, subproblem: Subproblem) -> None:
        problem = subproblem.problem
        size = n_unknowns(problem)
        require_memory(
            3.0 * size * (problem.n_bags + problem.n_scores * size),
            f"ProximalNewton with {size:,} unknowns a score",
            "Leave the inner method to the solver.",
        )
        self.problem = problem
        self.term = subproblem.term
        self.packed = problem.products.packed
        self.n_entries = len(self.packed.upper)
        covariates = covariates_of(problem).values
        self.design = np.column_stack([self.packed.values, np.ones(problem.n_bags), covariates])
        self.centre = np.ones(problem.n_bags) @ self.design / problem.n_bags
        self.centre[self.n_entries] = 0.0
        self.design -= self.centre
        self.ridges = np.append(0.0, np.full(problem.n_covariates, problem.covariate_ridge))
        self.counts = 1 + self.packed.is_mirrored
        entries = self.design[:, : self.n_entries]
        self.squared_norms = np.vecdot(entries, entries)
        self.sizes = np.maximum(self.squared_norms / (np.median(self.squared_norms) or 1.0), 1.0)
        self.draws = np.random.default_rng(0).random(problem.n_bags)
        # The unknown that each entry of the stacked W adds to, among those of all the scores.
        self.places = np.concatenate(self.packed.places + size * np.arange(problem.n_scores)[:, None, None])

        start = subproblem.point
        W = np.concatenate(start.w) @ start.r.T
        linear = np.column_stack([-start.b] if start.v is None else [-start.b, start.v])
        linear[:, 0] += self._coefficients(W, linear) @ self.centre
        self.first = self._state(W, linear, subproblem.scores)

    def _coefficients(self, W: Floats, linear: Floats) -> Floats:
        return np.concatenate([self.packed.folded(W.reshape(len(linear), -1)), linear], axis=1)

    def _penalty(self, W: Floats) -> float:
        return float(lapack.dgesdd(W, compute_uv=False)[1].sum() + self.problem.ridge * np.vdot(W, W) / 2)

    def _state(self, W: Floats, linear: Floats, scores: Floats) -> State:
        loss, theta = self.term(scores)
        penalty = self._penalty(W)
        return State(
            W, linear, scores, theta, penalty, loss + penalty + np.vdot(self.ridges * linear, linear) / 2
        )

    def moved(self, now: State, step: Step, length: float) -> State:
        linear = now.linear + length * step.linear
        return self._state(now.W + length * step.W, linear, now.scores + length * step.scores)

    def point_of(self, now: State) -> Point:
        left, values, right, _ = lapack.dgesdd(now.W, full_matrices=False)
        roots = np.sqrt(values[: max(1, np.count_nonzero(values > ROUNDING * values[0]))])
        w = (left[:, : len(roots)] * roots).reshape(len(now.linear), -1, len(roots))
        b = self._coefficients(now.W, now.linear) @ self.centre - now.linear[:, 0]
        return Point(w, right[: len(roots)].T * roots, b, now.linear[:, 1:] if len(self.ridges) > 1 else None)

    def step(self, now: State, curvatures: Floats, subgradient: Floats | None) -> Step:
        """To the least point of the model about `now`. The last step's `subgradient` is a guess."""
        ridge = self.problem.ridge
        descent = now.theta.T @ self.design
        descent[:, self.n_entries :] -= self.ridges * now.linear

        mean_eigenvalue = float((self.squared_norms @ curvatures).mean()) / self.n_entries or 1.0
        size = _norm(now.W)
        if subgradient is None:
            in_W = descent.take(self.places)
            left, values, right, _ = lapack.dgesdd(in_W - ridge * now.W, full_matrices=False)
            excess = left * np.maximum(values - 1, 0.0) @ right
            subgradient = in_W - excess
            # W may be zero, so its size after a gradient step counts.
            size += _norm(excess) / mean_eigenvalue
        slope = _PENALTY * max(_norm(subgradient), 1.0)
        rho = slope / max(size, slope / (mean_eigenvalue + ridge))

        diagonal = np.append(rho / self.counts, self.ridges)
        is_rough = mean_eigenvalue < min(_ROUGH_CONDITION * rho, 1e25)
        factors = self._factors(curvatures, diagonal, np.float32 if is_rough else np.float64)
        return self._admm(now, descent, factors, diagonal, rho, subgradient)

    def _factors(self, curvatures: Floats, diagonal: Floats, kind: type[np.floating]) -> Floats:
        """The Cholesky factor of each score's Hessian plus a `diagonal`, in its lower triangle."""
        size = len(diagonal)
        factors = np.empty((curvatures.shape[1], size, size))
        rows = np.empty(self.design.shape, kind)
        least = np.einsum("il->l", curvatures) / (_BAGS_AN_UNKNOWN * size)
        for score, factor in enumerate(factors):
            count = kernels.sample_rows(
                self.design, curvatures, score, self.sizes, least[score], self.draws, rows
            )
            factor[:] = rows[:count].T @ rows[:count]
        own_diagonals = factors.reshape(len(factors), -1)[:, :: size + 1]
        own_diagonals += diagonal + _ROUNDINGS * np.finfo(kind).eps * own_diagonals
        failures = [lapack.dpotrf(factor.T, clean=False, overwrite_a=True)[1] for factor in factors]
        if kind is np.float32 and (any(failures) or not np.isfinite(own_diagonals).all()):
            return self._factors(curvatures, diagonal, np.float64)
        return factors

    def _admm(
        self,
        now: State,
        descent: Floats,
        factors: Floats,
        diagonal: Floats,
        rho: float,
        subgradient: Floats,
    ) -> Step:
        # The kernel takes a tall matrix.
        is_wide = len(now.W) < now.W.shape[1]
        W, subgradient, places = (
            np.array(part.T if is_wide else part, order="C") for part in (now.W, subgradient, self.places)
        )
        state = W + subgradient / rho
        low_rank = W.copy()
        change = np.empty_like(W)
        solved = np.empty_like(descent)
        share = _RESIDUAL_SHARE
        iterations = _MOST_ITERATIONS
        while True:
            settings = (rho, self.problem.ridge, share, iterations)
            taken, gain = kernels.admm(
                W, places, factors, descent, diagonal, settings, state, low_rank, change, solved
            )
            iterations -= taken
            linear = solved[:, self.n_entries :]
            subgradient = rho * (state - low_rank)
            after = self._penalty(W + change)
            gain += now.penalty - after - np.vdot(self.ridges * linear, linear) / 2
            # Stray singular values cost at first order, so small residuals are not enough.
            stray = after - self._penalty(low_rank) - np.vdot(subgradient, W + change - low_rank)
            if not (iterations and stray > _GAIN_SHARE * gain):
                break
            share /= 3
        # The step is not to `low_rank`, whose error lies where the loss curves most.
        scores = self.design @ solved.T
        return Step(
            change.T if is_wide else change, linear, scores, gain, subgradient.T if is_wide else subgradient
        )


def _norm(matrix: Floats) -> float:
    return float(np.vdot(matrix, matrix)) ** 0.5
