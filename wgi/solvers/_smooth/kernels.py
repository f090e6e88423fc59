"""The compiled parts of a round: the L-BFGS recursion, triangular solves, and ADMM for a Newton step."""

import numpy as np

from wgi.core._engine.compiled import helper, kernel
from wgi.core.types import Array, Floats, Ints

_RELAXATION = 1.7


@helper
def _dot(a: Floats, b: Floats) -> float:
    """Over the length of `a`."""
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@helper
def _add(to: Floats, factor: float, vector: Floats) -> None:
    for j in range(len(to)):
        to[j] += factor * vector[j]


@kernel
def bfgs_direction(
    past: Floats, count: int, gradient: Floats, guess: Floats, scale: float, out: Floats
) -> float:
    """−H gradient by the two-loop recursion, and the slope along it.

    H starts from scale · P, and `guess` is P gradient.
    `past` holds `count` steps, their changes in the gradient, and P times those changes.
    """
    steps = past[0]
    changes = past[1]
    guessed = past[2]
    shares = np.empty(count)
    curvatures = np.empty(count)
    for j in range(len(out)):
        out[j] = -gradient[j]
    for k in range(count - 1, -1, -1):
        curvatures[k] = _dot(steps[k], changes[k])
        shares[k] = _dot(steps[k], out) / curvatures[k]
        _add(out, -shares[k], changes[k])
    for j in range(len(out)):
        out[j] = -scale * guess[j]
    for k in range(count):
        _add(out, -scale * shares[k], guessed[k])
    for k in range(count):
        _add(out, shares[k] - _dot(changes[k], out) / curvatures[k], steps[k])
    return _dot(gradient, out)


@kernel
def bfgs_remember(past: Floats, count: int, before: tuple[Floats, ...], after: tuple[Floats, ...]) -> float:
    """Add the step between two (x, gradient, guess) to `past`. Returns its scale, or 0 if it is too flat."""
    for part in range(3):
        for j in range(past.shape[2]):
            past[part, count, j] = after[part][j] - before[part][j]
    curvature = _dot(past[0, count], past[1, count])
    is_curved = curvature > 1e-8 * abs(_dot(past[0, count], before[1]))
    return curvature / _dot(past[1, count], past[2, count]) if is_curved else 0.0


@helper
def _solve_lower(factor: Floats, vector: Floats) -> None:
    for i in range(len(factor)):
        vector[i] = (vector[i] - _dot(vector[:i], factor[i])) / factor[i, i]


@helper
def _solve_upper(factor: Floats, vector: Floats) -> None:
    """With the transpose of the lower triangle of `factor`."""
    for i in range(len(factor) - 1, -1, -1):
        vector[i] /= factor[i, i]
        _add(vector[:i], -vector[i], factor[i])


@kernel
def solve_by_rows(
    in_w: Array, in_r: Array, in_b: Array, scores: Ints, factor: Floats, y: Floats, v: Floats
) -> None:
    """v − Jᵀ (I + J Jᵀ)⁻¹ J v in place, for v = (w, r, b). `factor` is the Cholesky factor of that matrix."""
    p = in_w.shape[1]
    s = in_r.shape[1]
    n_scores = (len(v) - s) // (p + 1)
    r = v[n_scores * p : n_scores * p + s]
    b = v[n_scores * p + s :]
    for i in range(len(y)):
        y[i] = _dot(in_w[i], v[scores[i] * p :]) + _dot(in_r[i], r) + in_b[i] * b[scores[i]]
    _solve_lower(factor, y)
    _solve_upper(factor, y)
    for i in range(len(y)):
        _add(v[scores[i] * p : (scores[i] + 1) * p], -y[i], in_w[i])
        _add(r, -y[i], in_r[i])
        b[scores[i]] -= y[i] * in_b[i]


@kernel
def solve_by_blocks(factors: Array, couplings: Array, schur: Array, own: Floats, v: Floats) -> None:
    """(L Lᵀ)⁻¹ v in place, where L has the `factors` and then `schur` on its diagonal, and `couplings` below.

    Each score's block is its w and then its b, which `own` has room for.
    """
    n_scores = len(own)
    p = own.shape[1] - 1
    s = len(schur)
    r = v[n_scores * p : n_scores * p + s]
    b = v[n_scores * p + s :]
    for score in range(n_scores):
        for j in range(p + 1):
            own[score, j] = v[score * p + j] if j < p else b[score]
        _solve_lower(factors[score], own[score])
        for j in range(p + 1):
            _add(r, -own[score, j], couplings[score, j])
    _solve_lower(schur, r)
    _solve_upper(schur, r)
    for score in range(n_scores - 1, -1, -1):
        for j in range(p + 1):
            own[score, j] -= _dot(couplings[score, j], r)
        _solve_upper(factors[score], own[score])
        for j in range(p):
            v[score * p + j] = own[score, j]
        b[score] = own[score, p]


@kernel
def sample_rows(
    design: Floats, curvatures: Floats, score: int, sizes: Floats, least: float, draws: Floats, out: Array
) -> int:
    """Fill `out` with rows whose Gram matrix estimates a score's Hessian without bias, and count them.

    A bag's chance is its curvature times its size, over `least`.
    """
    count = 0
    for i in range(len(design)):
        chance = curvatures[i, score] * sizes[i] / least
        if chance > draws[i]:
            root = np.sqrt(curvatures[i, score] / min(chance, 1.0))
            for j in range(design.shape[1]):
                out[count, j] = root * design[i, j]
            count += 1
    return count


@helper
def _threshold(matrix: Floats, amount: float, factor: float, out: Floats) -> None:
    """`factor` times a tall matrix whose singular values are lowered by `amount`, or to zero."""
    squares, vectors = np.linalg.eigh(np.dot(matrix.T, matrix))
    kept = np.empty(vectors.shape)
    for j in range(len(squares)):
        share = factor * (1 - amount / np.sqrt(max(squares[j], amount * amount)))
        for i in range(len(squares)):
            kept[j, i] = share * vectors[i, j]
    np.dot(matrix, np.dot(vectors, kept), out)


@kernel
def admm(
    W: Floats,
    places: Ints,
    factors: Floats,
    descent: Floats,
    diagonal: Floats,
    settings: tuple[float, float, float, int],
    state: Floats,
    low_rank: Floats,
    change: Floats,
    solved: Floats,
) -> tuple[int, float]:
    """Over-relaxed ADMM, as the Douglas–Rachford iteration on `state`, for a proximal Newton step from W.

    Each score has the model ½ cᵀ H c − `descent` · c, where c sums the entries of the `change` to W into
    their `places`, and `factors` are those of H + `diagonal`. It fills `solved` with c, and returns the
    iterations and the models' gain once W + `change` is near `low_rank`.
    """
    rho, ridge, residual_share, most_iterations = settings
    n_scores, size = descent.shape
    sums = np.empty(descent.size)
    excess = np.zeros(descent.size)
    iteration = 0
    while True:
        iteration += 1
        for j in range(len(sums)):
            sums[j] = 0.0
        for a in range(len(W)):
            for b in range(W.shape[1]):
                change[a, b] = 2 * low_rank[a, b] - state[a, b] - W[a, b]
                sums[places[a, b]] += change[a, b]
        gain = 0.0
        for score in range(n_scores):
            own_sums = sums[score * size :]
            for j in range(size):
                solved[score, j] = descent[score, j] + diagonal[j] * own_sums[j]
            _solve_lower(factors[score], solved[score])
            _solve_upper(factors[score], solved[score])
            for j in range(size):
                pull = diagonal[j] * (solved[score, j] - own_sums[j])
                excess[score * size + j] = pull / rho
                gain += (descent[score, j] + pull) * solved[score, j] / 2
        residuals = 0.0
        changes = 0.0
        for a in range(len(W)):
            for b in range(W.shape[1]):
                change[a, b] += excess[places[a, b]]
                residual = W[a, b] + change[a, b] - low_rank[a, b]
                residuals += residual * residual
                changes += change[a, b] * change[a, b]
        if iteration == most_iterations or not residuals > residual_share * residual_share * changes:
            return iteration, gain
        for a in range(len(W)):
            for b in range(W.shape[1]):
                state[a, b] += _RELAXATION * (W[a, b] + change[a, b] - low_rank[a, b])
        _threshold(state, 1 / rho, rho / (rho + ridge), low_rank)
