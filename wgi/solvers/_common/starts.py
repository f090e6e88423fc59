"""Where a solver starts."""

from typing import Any

import numpy as np

from wgi.core.errors import InputError
from wgi.solvers._common.factors import refactored
from wgi.solvers.lda import solve_lda
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import InvalidPointError, Point, Result, UnsupportedProblemError

_LDA_SHRINKAGE = 1e-3


def starting_point(problem: JointProblem, init: Any, rng: np.random.Generator) -> Point:
    """The point for `init`: `unweighted`, `lda` or `random`; heads r; (w, r, b); a `Result`;
    or a function `init(problem)` that gives one of these.
    """
    if callable(init):
        init = init(problem)
    if isinstance(init, str):
        return _named_start(problem, init, rng)
    if isinstance(init, Result):
        init = init.point
    if isinstance(init, tuple | list) and len(init) in (3, 4) and np.ndim(init[0]) == 3:
        start = _with_heads_of(problem, Point(*(np.asarray(part, dtype=np.float64) for part in init)))
    else:
        heads = np.asarray(init, dtype=np.float64)
        if heads.ndim not in (1, 2) or len(heads) != problem.matrix_shape[1]:
            raise InvalidPointError(
                f"init must be (w, r, b), or r with {problem.matrix_shape[1]} rows, not shape {heads.shape}"
            )
        start = problem.point_at(heads.reshape(len(heads), -1))
    if not all(np.isfinite(part).all() for part in start):
        raise InvalidPointError("init contains NaN or infinity")
    return start


def _named_start(problem: JointProblem, name: str, rng: np.random.Generator) -> Point:
    k = problem.n_heads or 1
    width = problem.matrix_shape[1]
    if name == "unweighted":
        return problem.initial_point()
    if name == "lda":
        if problem.targets.task == "regression":
            raise InputError("the lda start separates classes, so it cannot serve regression")
        if not problem.has_bags:
            raise UnsupportedProblemError("the lda start needs bags, not matrices: use the random one")
        if problem.has_entry_weights:
            raise UnsupportedProblemError("the lda start needs all of a bag's targets: use the random one")
        weights = problem.sample_weight
        found = solve_lda(problem.bags, problem.targets, min(k, width), _LDA_SHRINKAGE, sample_weight=weights)
        return problem.point_at(found.r)
    if name == "random":
        heads = rng.standard_normal((width, k))
        return problem.point_at(heads / np.linalg.norm(heads, axis=0))
    raise InputError(f"unknown start {name!r}: choose from unweighted, lda, random")


def _with_heads_of(problem: JointProblem, point: Point) -> Point:
    """A point of another number of heads keeps its leading ones, or gains zero ones."""
    has_heads = point.r.ndim == 2 and point.w.shape[2] == point.r.shape[1]
    k = problem.n_heads
    if has_heads and k is not None and k != point.r.shape[1]:
        # Mixing the heads keeps the scores, but not a constraint or a penalty on each head.
        point = refactored(point, k) if problem.is_plain else _largest_heads(point, k)
    # A start from a problem without covariates has v = 0.
    point = problem.checked_point((*point, *problem.initial_point()[len(point) :]))
    return point._replace(r=problem.lift(point.r))


def _largest_heads(point: Point, k: int) -> Point:
    sizes = np.sqrt(np.square(point.w).sum(axis=(0, 1))) * np.linalg.norm(point.r, axis=0)
    kept = np.sort(np.argsort(-sizes)[:k])
    choice = np.eye(len(sizes))[:, kept] @ np.eye(len(kept), k)
    return point._replace(w=point.w @ choice, r=point.r @ choice)
