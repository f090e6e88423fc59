"""Where the Burer–Monteiro method starts. Factors at zero have no gradient, so it must start beside them."""

from typing import NamedTuple

import numpy as np

from wgi.core.types import Array, Floats
from wgi.solvers._common.factors import descent_directions, grown
from wgi.solvers._smooth.rank_zero import EXACT, multipliers_at_zero, rank_zero_optimum
from wgi.solvers._smooth.smoothing import is_smooth_and_free
from wgi.solvers._smooth.spectra import bound_near, spectrum_near
from wgi.solvers.duality import Spectrum
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point
from wgi.solvers.run import Run

# The first heads' scores vary by this share of the margin.
_FIRST_SPREAD = 0.3
# Heads that join a warm start's are shrunk by this, so that they disturb those little.
_JOINING_SIZE = 1 / 3


class Origin(NamedTuple):
    """The optimum at W = 0 and its `spectrum`, whose matrix is the loss's negative gradient in W there."""

    point: Point
    spectrum: Spectrum

    @staticmethod
    def of(problem: JointProblem, guess: Point | None = None, tol: float = EXACT) -> "Origin":
        point = rank_zero_optimum(problem, guess, tol)
        return Origin(point, spectrum_near(problem, multipliers_at_zero(problem, point), point.r))

    def steepest_heads(self, count: int) -> Floats:
        """Up to `count` heads along which the objective falls fastest."""
        matrix = self.spectrum.matrix
        return self.spectrum.in_full(descent_directions(matrix, min(count, len(matrix)))[1])

    def start_at(self, problem: JointProblem, r: Floats) -> Point:
        """The heads `r`, with w along the negative gradient, at a size that gives scores below the margin."""
        r = problem.point_at(r).r
        r = r / np.maximum(np.linalg.norm(r, axis=0), np.finfo(float).tiny)
        w = self.spectrum.matrix @ self.spectrum.in_basis(r)
        # Where the gradient vanishes, any direction will do.
        w += (1e-6 * np.abs(w).max() or 1.0) * np.random.default_rng(0).standard_normal(w.shape)
        w = (w / np.linalg.norm(w, axis=0)).reshape(problem.n_scores, problem.n_features, -1)
        scores = problem.products.scores(w, r)[0]
        size = problem.score_unit * min(1.0, _FIRST_SPREAD / (scores.std(axis=0).max() or 1.0))
        b = size * scores.mean(axis=0)
        if not problem.is_hinge:
            b += self.point.b
        return Point(w * np.sqrt(size), r * np.sqrt(size), b, self.point.v)


class Start(NamedTuple):
    """The `point` of the first round; and the `best` one known, with its objective and a first bound."""

    point: Point
    best: Point
    objective: float
    bound: float


def start_of(problem: JointProblem, run: Run, initial_rank: int, finds_heads: bool) -> Start:
    """From `run.init` as far as its heads can move, and else from the optimum at W = 0.

    An inner method that `finds_heads` by itself is given none, either at W = 0 or at a warm start.
    """
    init = run.init
    if run.warm and is_smooth_and_free(problem) and _is_live(init).all():
        return Start(init, init, problem.objective(*init), -np.inf) if finds_heads else _resumed(problem, run)
    # The gap is of the first order in the multipliers' error, and the objective of the second.
    zero = rank_zero_optimum(problem, init if run.warm else None, max(1e-5 * run.tol**2, EXACT))
    best = zero
    objective = problem.objective(*zero)
    if run.warm and (at_init := problem.objective(*init)) < objective:
        best = init
        objective = at_init
    proof = bound_near(run, objective, multipliers_at_zero(problem, zero), zero.r)
    origin = Origin(zero, proof.spectrum)
    if finds_heads:
        point = best
    elif run.warm and init.r.any():
        point = _revived(problem, init, origin)
    else:
        point = origin.start_at(problem, origin.steepest_heads(problem.n_heads or initial_rank))
    return Start(point, best, objective, proof.bound)


def _resumed(problem: JointProblem, run: Run) -> Start:
    """A smooth loss has multipliers at any point, so a warm start shows by itself which heads it lacks."""
    init = run.init
    objective = problem.objective(*init)
    alpha = problem.multipliers(problem.scores(*init))
    spectrum, bound = bound_near(run, objective, alpha, init.r, coarse=True)
    # Where the spectrum is worth estimating, a round costs more than spare heads do, so none is called noise.
    noise = None if spectrum.basis is None else 0.0
    return Start(grown(problem, init, spectrum, run.tol, noise), init, objective, bound)


def _revived(problem: JointProblem, init: Point, origin: Origin) -> Point:
    """`init`, with fresh heads for those that could not move."""
    is_live = _is_live(init)
    if is_live.all():
        return init
    fresh = origin.start_at(problem, init.r[:, init.r.any(axis=0)])
    if not is_live.any() or problem.n_heads is None:
        return fresh
    n_live = int(is_live.sum())
    w = np.concatenate([init.w[:, :, is_live], _JOINING_SIZE * fresh.w[:, :, n_live:]], axis=2)
    r = np.hstack([init.r[:, is_live], _JOINING_SIZE * fresh.r[:, n_live:]])
    return init._replace(w=w, r=r)


def _is_live(point: Point) -> Array:
    """A head with a zero factor has no gradient, so it would stay at zero."""
    return np.asarray(point.w.any(axis=(0, 1)) & point.r.any(axis=0))
