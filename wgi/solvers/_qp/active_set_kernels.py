"""A primal active-set method with long steps, for

    minimise ½‖z[:d]‖² + Σᵢ costs[i] · max(0, h[i]),   h = targets − rows @ z,

in which the unknowns past d are free biases. A row is violated (h > 0), inactive (h < 0) or active (h = 0).
A step goes toward the minimum that keeps the active rows active, by an exact line search past any number of
breakpoints; a row whose breakpoint stops it becomes active. At that minimum, an active row whose multiplier
is outside [0, cost] is released, steepest edge first, and it stops when there is none. The active rows A are
kept as an orthonormal basis Q = Tᵀ A.

Nocedal and Wright, Numerical Optimization (2006), section 16.5.
"""

import math

import numpy as np

from wgi.core._engine.compiled import helper, kernel
from wgi.core.types import Array, Floats, Ints

# A row's side is the sign of its h.
_VIOLATED = 1.0
_INACTIVE = -1.0
_ACTIVE = 0.0
# Rows that start this near their targets are moved onto them, and active.
_NEAR = 1e-7
# A row of which less than this share lies outside the active rows' span depends on them.
_INDEPENDENT = 1e-7
# The curvature lent to a bias that no active row fixes.
_BIAS_CURVATURE = 1e-13
_MULTIPLIER_TOL = 1e-10


@kernel
def signed_deviations(features: Floats, signs: Floats, means: Floats, rows: Floats) -> None:
    """Fill zeroed `means` with the mean of `features` (n, L, d), and `rows` with sign · (features − mean)."""
    n, n_scores, d = features.shape
    for i in range(n):
        for score in range(n_scores):
            _add(means[score], 1 / n, features[i, score])
    for row in range(len(rows)):
        i = row // n_scores
        score = row % n_scores
        for j in range(d):
            rows[row, j] = signs[row] * (features[i, score, j] - means[score, j])


@kernel
def with_biases(features: Floats, signs: Floats, scores: Ints, rows: Floats, columns: Floats) -> float:
    """Fill zeroed `rows`, and their transpose, with the features and each row's −unit · sign in its bias.

    Returns that unit. It is the features' size, so that neither swamps the other in a row.
    """
    n, d = features.shape
    squares = 0.0
    for i in range(n):
        for j in range(d):
            rows[i, j] = features[i, j]
            squares = squares + features[i, j] * features[i, j]
    unit = math.sqrt(squares / (n * (n if n < d else d))) if squares > 0 else 1.0
    for i in range(n):
        rows[i, d + scores[i]] = -unit * signs[i]
        for j in range(len(columns)):
            columns[j, i] = rows[i, j]
    return unit


def descend(
    rows: Floats, columns: Floats, targets: Floats, costs: Floats, d: int, z: Floats, n_steps: int
) -> Floats | None:
    """Improve `z` in place by up to `n_steps` steps. Returns the multipliers if it reaches the optimum."""
    n, width = rows.shape
    most = min(rows.shape) + 1
    # Allocating here, and not in the kernel, saves seconds of compiling.
    by_row = np.zeros((5, n))
    by_unknown = np.zeros((4, width))
    factors = np.empty((most, width)), np.empty((most, most)), np.empty((width - d, width - d + 1))
    work: tuple[Array, ...] = (
        *by_row,
        *by_unknown,
        *factors,
        np.empty(most, np.int64),
        np.empty(n, np.int64),
    )
    return by_row[0] if _descend(rows, columns, targets, costs, d, z, n_steps, *work) else None


@kernel
def _descend(
    rows: Floats,
    columns: Floats,
    targets: Floats,
    costs: Floats,
    d: int,
    z: Floats,
    n_steps: int,
    alpha: Floats,
    h: Floats,
    sides: Floats,
    rates: Floats,
    lengths: Floats,
    weighted_rows: Floats,
    gradient: Floats,
    direction: Floats,
    within: Floats,
    Q: Floats,
    T: Floats,
    system: Floats,
    active: Ints,
    breakpoints: Ints,
) -> bool:
    # A plain 0 would be a literal to numba, which would compile each helper once more for it.
    n, width = rows.shape
    count = len(z) - len(weighted_rows)
    for i in range(n):
        violation = targets[i]
        sides[i] = _INACTIVE
        for j in range(width):
            violation -= rows[i, j] * z[j]
        if -_NEAR < violation < _NEAR and count < width and _activate(rows[i], Q, T, count, within):
            _add(z, violation * T[count, count], Q[count])
            sides[i] = _ACTIVE
            active[count] = i
            count = count + 1
    np.dot(z, columns, rates)
    for i in range(n):
        h[i] = targets[i] - rates[i]
        if sides[i] != _ACTIVE and h[i] > 0:
            sides[i] = _VIOLATED
            alpha[i] = costs[i]
    np.dot(alpha, rows, weighted_rows)

    is_at_minimum = False
    for _ in range(n_steps):
        for j in range(width):
            gradient[j] = (z[j] if j < d else 0.0) - weighted_rows[j]
        _newton_direction(gradient, Q, count, system, direction, within)
        slope = 0.0
        curvature = 0.0
        for j in range(width):
            slope += gradient[j] * direction[j]
            curvature += direction[j] * direction[j] * (1.0 if j < d else _BIAS_CURVATURE)

        if is_at_minimum or count == width or not slope < 0:
            worst = _steepest_edge(T, within, active, count, costs, alpha)
            if worst < 0:
                return True
            i = active[worst]
            if alpha[i] < 0:
                sides[i] = _INACTIVE
                alpha[i] = 0.0
            else:
                sides[i] = _VIOLATED
                alpha[i] = costs[i]
            _add(weighted_rows, alpha[i], rows[i])
            _release(worst, Q, T, count, within, direction)
            active[worst] = active[count - 1]
            count = count - 1
            is_at_minimum = False
            continue

        np.dot(direction, columns, rates)
        length, n_passed, stop = _line_search(slope, curvature, h, sides, rates, costs, breakpoints, lengths)
        _add(z, length, direction)
        _add(h, -length, rates)
        for k in range(n_passed):
            i = breakpoints[k]
            sides[i] = -sides[i]
            alpha[i] = costs[i] if sides[i] == _VIOLATED else 0.0
            _add(weighted_rows, sides[i] * costs[i], rows[i])
        if stop >= 0 and _activate(rows[stop], Q, T, count, within):
            _add(weighted_rows, -alpha[stop], rows[stop])
            sides[stop] = _ACTIVE
            active[count] = stop
            count = count + 1
        is_at_minimum = n_passed == 0 and stop < 0
    return False


@helper
def _add(to: Floats, factor: float, vector: Floats) -> None:
    for j in range(len(to)):
        to[j] += factor * vector[j]


@helper
def _remove_span(vector: Floats, Q: Floats, count: int, parts: Floats) -> None:
    """Take from `vector` its part along each of the first rows of Q, and subtract that from `parts` too."""
    for k in range(count):
        part = 0.0
        for j in range(len(vector)):
            part += Q[k, j] * vector[j]
        for j in range(len(vector)):
            vector[j] -= part * Q[k, j]
        parts[k] -= part


@helper
def _newton_direction(
    gradient: Floats, Q: Floats, count: int, system: Floats, out: Floats, within: Floats
) -> None:
    """The step to the minimum along the active rows, and Q times the gradient there.

    Were the biases curved as the rest, it would be minus the gradient's part outside Q. Their own step p
    undoes that curvature, where (Q_bᵀ Q_b) p is minus the biases' entries of that part.
    """
    n_biases = len(system)
    d = len(out) - len(system)
    for j in range(len(out)):
        out[j] = -gradient[j]
        within[j] = 0.0
    _remove_span(out, Q, count, within)
    if count == len(out):
        return
    for a in range(n_biases):
        system[a, n_biases] = out[d + a]
        for b in range(n_biases):
            system[a, b] = _BIAS_CURVATURE if a == b else 0.0
            for k in range(count):
                system[a, b] += Q[k, d + a] * Q[k, d + b]
    for a in range(n_biases):
        for b in range(n_biases):
            _add(system[b], 0.0 if a == b else -system[b, a] / system[a, a], system[a])
    for a in range(n_biases):
        out[d + a] += system[a, n_biases] / system[a, a]
    _remove_span(out, Q, count, within)


@helper
def _steepest_edge(T: Floats, within: Floats, active: Ints, count: int, costs: Floats, alpha: Floats) -> int:
    """Set the active rows' multipliers. Returns the place of one to release, or −1 if all are in range."""
    worst = -1
    steepest = 0.0
    total = 0.0
    breaches = 0.0
    for k in range(count):
        multiplier = 0.0
        squared_length = 0.0
        for j in range(count):
            multiplier += T[k, j] * within[j]
            squared_length += T[k, j] * T[k, j]
        alpha[active[k]] = multiplier
        total = total + math.fabs(multiplier)
        breach = -multiplier if multiplier < 0 else multiplier - costs[active[k]]
        if breach > 0:
            breaches += breach
            if breach * breach > steepest * squared_length:
                worst = k
                steepest = breach * breach / squared_length
    return worst if breaches > _MULTIPLIER_TOL * total else -1


@helper
def _activate(row: Floats, Q: Floats, T: Floats, count: int, parts: Floats) -> bool:
    """Extend Q and T by `row` unless it is dependent. A second sweep removes the first one's rounding."""
    new = Q[count]
    before = 0.0
    after = 0.0
    for j in range(len(row)):
        new[j] = row[j]
        parts[j] = 0.0
        before = before + row[j] * row[j]
    _remove_span(new, Q, count, parts)
    _remove_span(new, Q, count, parts)
    for j in range(len(row)):
        after += new[j] * new[j]
    shrinking = 1 / math.sqrt(after)
    T[count, count] = shrinking
    for j in range(len(row)):
        new[j] *= shrinking
    for k in range(count):
        total = 0.0
        for j in range(count):
            total += T[k, j] * parts[j]
        T[k, count] = shrinking * total
        T[count, k] = 0.0
    return after > _INDEPENDENT * _INDEPENDENT * before


@helper
def _release(place: int, Q: Floats, T: Floats, count: int, normal: Floats, mixed: Floats) -> None:
    """Reflect the basis so that only its last vector draws on the row at `place`, and drop both."""
    last = count - 1
    squared_length = 0.0
    for j in range(count):
        normal[j] = T[place, j]
        squared_length = squared_length + T[place, j] * T[place, j]
        T[place, j] = T[last, j]
    length = math.copysign(math.sqrt(squared_length), normal[last])
    normal[last] += length
    factor = 1 / (length * normal[last])
    for j in range(len(mixed)):
        mixed[j] = normal[last] * Q[last, j]
    for k in range(last):
        part = 0.0
        for j in range(count):
            part += T[k, j] * normal[j]
        for j in range(count):
            T[k, j] -= factor * part * normal[j]
        for j in range(len(mixed)):
            mixed[j] += normal[k] * Q[k, j]
    for k in range(last):
        for j in range(len(mixed)):
            Q[k, j] -= factor * normal[k] * mixed[j]


@helper
def _line_search(
    slope: float,
    curvature: float,
    h: Floats,
    sides: Floats,
    rates: Floats,
    costs: Floats,
    breakpoints: Ints,
    lengths: Floats,
) -> tuple[float, int, int]:
    """The best length, how many `breakpoints` lie before it, and the row that it stops at, or else −1.

    Each breakpoint adds cost · |rate| to the slope. Like quickselect, it sorts them only about the answer.
    """
    # No step goes past the minimum of the quadratic, nor past a breakpoint that would stop it alone.
    low = 0
    high = 0
    farthest = -slope / curvature
    for i in range(len(h)):
        lengths[i] = h[i] / rates[i] if sides[i] * rates[i] > 0 else math.inf
    for i in range(len(h)):
        if lengths[i] < farthest:
            breakpoints[high] = i
            lengths[i] = lengths[i] if lengths[i] > 0 else 0.0
            high = high + 1
            if slope + costs[i] * sides[i] * rates[i] >= 0:
                farthest = lengths[i]
    while low < high:
        pivot = breakpoints[(low + high) >> 1]
        breakpoints[(low + high) >> 1] = breakpoints[high - 1]
        middle = low
        rise = 0.0
        for k in range(low, high - 1):
            i = breakpoints[k]
            # Ties go by the row's number, so that many of them still split in two.
            if lengths[i] < lengths[pivot] or (lengths[i] == lengths[pivot] and i < pivot):
                breakpoints[k] = breakpoints[middle]
                breakpoints[middle] = i
                middle = middle + 1
                rise = rise + costs[i] * sides[i] * rates[i]
        breakpoints[high - 1] = breakpoints[middle]
        breakpoints[middle] = pivot
        before = slope + rise + curvature * lengths[pivot]
        jump = costs[pivot] * sides[pivot] * rates[pivot]
        if before > 0:
            high = middle
        elif before + jump >= 0:
            return lengths[pivot], middle, pivot
        else:
            low = middle + 1
            slope = slope + rise + jump
    return -slope / curvature, low, -1
