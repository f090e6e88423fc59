"""Changes to the heads that leave the scores as they are, or drop heads that add nothing to them."""

import numpy as np
from scipy import optimize
from scipy.linalg import lapack

from wgi.core.eigen import leading_eigenpairs
from wgi.core.types import Array, Floats
from wgi.solvers.duality import Spectrum
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point

# A head whose share of the scores varies by less than this fraction of the margin is zero to rounding.
_ZERO_SCORE = 1e-5
# A rough solution has spare heads, whose singular values are below this fraction of the largest.
SPARE_HEAD = 0.05
# Below this fraction, a head is rounding.
_ZERO_HEAD = 1e-7
# A new head's length, beside that of a typical old one.
_NEW_HEAD = 0.1
# An active subspace takes up to this many further directions, whose singular values are above this.
_N_NEAR = 10
_NEAR_VALUE = 0.7


def _squared_norms(point: Point) -> tuple[Floats, Floats]:
    """Of each head's w, and of its r."""
    stacked = point.w.reshape(-1, point.r.shape[1])
    return np.vecdot(stacked.T, stacked.T), np.vecdot(point.r.T, point.r.T)


def rescaled(point: Point) -> Point:
    """Each head with equal norms of w and r, which is the least ½‖w‖² + ½‖r‖² for its product."""
    w_squares, r_squares = _squared_norms(point)
    is_live = np.minimum(w_squares, r_squares) > 0
    scales = np.divide(r_squares**0.25, w_squares**0.25, out=np.ones(len(is_live)), where=is_live)
    return point._replace(w=point.w * scales, r=point.r / scales)


def best_rescaled(problem: JointProblem, point: Point) -> Point:
    """All heads scaled by the t that minimises the regulariser at (w / t, t r), its penalty included."""
    found = optimize.minimize_scalar(
        lambda log: problem.regularizer(point.w / np.exp(log), point.r * np.exp(log)),
        bounds=(-5, 5),
        options={"xatol": 1e-7},
    )
    return point._replace(w=point.w / np.exp(found.x), r=point.r * np.exp(found.x))


def refactored(point: Point, n_heads: int | None = None, cutoff: float = 0.0) -> Point:
    """The same W = w rᵀ with orthogonal heads, largest first: the least ½‖w‖² + ½‖r‖² of any factors.

    It keeps `n_heads` of them (padding with zeros), or else those above `cutoff` times the largest.
    """
    basis, triangle = np.linalg.qr(point.r)
    left, values, right = np.linalg.svd(
        point.w.reshape(-1, point.r.shape[1]) @ triangle.T, full_matrices=False
    )
    k = n_heads or max(1, int(np.count_nonzero(values > cutoff * values[0])))
    roots = np.sqrt(values[:k])
    w = np.zeros((len(left), k))
    r = np.zeros((len(basis), k))
    w[:, : len(roots)] = left[:, :k] * roots
    r[:, : len(roots)] = basis @ right[:k].T * roots
    return point._replace(w=w.reshape(*point.w.shape[:2], k), r=r)


def numerical_rank(point: Point) -> int:
    """Count the heads whose singular values exceed 5% of the largest.

    Parameters
    ----------
    point : Point
        A point, such as `result.point`.

    Returns
    -------
    int
        The rank of its W, without the spare heads that a rough solution has.
    """
    return int(np.count_nonzero(refactored(point, cutoff=SPARE_HEAD).r.any(axis=0)))


def zero_heads(problem: JointProblem, point: Point) -> Array:
    """Which heads make no difference between bags."""
    squared_sizes = np.multiply(*_squared_norms(point))
    is_zero = squared_sizes == 0
    # Only a small head can be zero, but small heads are also what large features call for.
    for head in ((squared_sizes < (1e-3 * problem.score_unit) ** 2) & ~is_zero).nonzero()[0]:
        scores = problem.products.scores(point.w[:, :, [head]], point.r[:, [head]])[0]
        is_zero[head] = np.ptp(scores, axis=0).max() < _ZERO_SCORE * problem.score_unit
    return is_zero


def without_heads(problem: JointProblem, point: Point, dropped: Array) -> Point:
    """`point` with some heads set to zero, and the bias taking over their mean score."""
    lost = problem.products.scores(point.w * dropped, point.r)[0].mean(axis=0)
    return point._replace(w=point.w * ~dropped, r=point.r * ~dropped, b=point.b - lost)


def descent_directions(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """Up to `count` of a dual matrix's singular values, largest first, and its right vectors as columns.

    Those above 1 are the heads that would lower the objective.
    """
    return _singular_pairs(matrix.T @ matrix, count)


def _singular_pairs(gram: Floats, count: int) -> tuple[Floats, Floats]:
    squares, vectors = leading_eigenpairs(gram, count)
    return np.sqrt(np.maximum(squares, 0.0)), vectors


def _is_norm_below(gram: Floats, bound: float) -> bool:
    """For the spectral norm of a matrix with this `gram`. Cholesky costs far less than any singular value."""
    room = bound**2 * np.eye(len(gram)) - gram
    return not lapack.dpotrf(room.T, clean=False, overwrite_a=True)[1]


def grown(
    problem: JointProblem, point: Point, found: Spectrum, tol: float, noise: float | None = None
) -> Point:
    """`point` with a small new head for each singular value past the `noise` that its heads leave out."""
    point = refactored(point, cutoff=_ZERO_HEAD)
    r = point.r
    # At the optimum, the largest singular value is 1 + ridge times that of W. What is above that is noise.
    if noise is None:
        noise = found.values[0] / (1 + problem.ridge * float(r[:, 0] @ r[:, 0])) - 1
    return _with_new_heads(point, found, 1 + max(tol, noise) / 2, max(2, r.shape[1]))


def widened(point: Point, found: Spectrum) -> Point:
    """`point` with small heads in the next few singular directions, even those that would not gain yet."""
    return _with_new_heads(refactored(point, cutoff=_ZERO_HEAD), found, _NEAR_VALUE, _N_NEAR)


def _with_new_heads(point: Point, found: Spectrum, threshold: float, most: int) -> Point:
    """The heads of `point` must be orthogonal, each with the same length in w as in r."""
    w = point.w
    r = point.r
    lengths = np.maximum(np.linalg.norm(r, axis=0), np.finfo(float).tiny)
    left = w.reshape(len(found.matrix), -1) / lengths
    right = found.in_basis(r) / lengths
    rest = found.matrix - found.matrix @ right @ right.T
    rest -= left @ (left.T @ rest)
    if np.vdot(rest, rest) <= threshold**2:
        return point
    gram = rest.T @ rest
    if _is_norm_below(gram, threshold):
        return point
    values, directions = _singular_pairs(gram, most)
    count = np.count_nonzero(values > threshold)
    if count == 0:
        return point
    new_r = _NEW_HEAD * np.linalg.norm(r) / np.sqrt(r.shape[1]) * directions[:, :count]
    new_w = (rest @ new_r / values[:count]).reshape(*w.shape[:2], count)
    return point._replace(w=np.concatenate([w, new_w], axis=2), r=np.hstack([r, found.in_full(new_r)]))
