"""A primal active-set method with long steps, for

    minimise ½‖z[:d]‖² + Σᵢ costs[i] · max(0, h[i]),   h = targets − rows @ z,

in which the unknowns past d are free biases. Each row is short of its target, clear of it, or held on it.
A step goes toward the minimum that keeps the held rows, past any number of kinks, to the least point on
that line; a row whose kink stops it is then held. At the minimum, a held row whose multiplier is outside
[0, cost] is let go. The held rows are kept as Qᵀ R, so each change costs one pass over Q.
"""

import math

import numpy as np

from wgi.core._engine.compiled import helper, kernel
from wgi.core.types import Floats, Ints

# A row's side is the sign of its h.
_SHORT, _CLEAR, _HELD = 1.0, -1.0, 0.0
# Rows that start this near their targets are moved onto them, and held.
_NEAR = 1e-7
# A row of which less than this share lies outside the held rows' span depends on them.
_INDEPENDENT = 1e-7
# The curvature lent to a bias that no held row fixes.
_BIAS_CURVATURE = 1e-13
_MULTIPLIER_TOL = 1e-10


def descend(rows: Floats, targets: Floats, costs: Floats, d: int, z: Floats, n_steps: int) -> Floats | None:
    """Improve `z` in place by up to `n_steps` steps. Returns the multipliers if it reaches the optimum."""
    (n, width), most = rows.shape, min(rows.shape) + 1
    # Allocating here, and not in the kernel, saves seconds of compiling.
    by_row, by_unknown = np.zeros((5, n)), np.zeros((4, width + 1))
    factors = np.empty((most, width)), np.empty((most, most)), np.empty((width - d, width - d + 1))
    work = (*by_row, *by_unknown[:, :width], *factors, np.empty(most, np.int64), np.empty(n, np.int64))
    return by_row[0] if _descend(rows, rows.T.copy(), targets, costs, d, z, n_steps, *work) else None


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
    pull: Floats,
    gradient: Floats,
    direction: Floats,
    within: Floats,
    Q: Floats,
    R: Floats,
    system: Floats,
    held: Ints,
    kinks: Ints,
) -> bool:
    (n, width), count = rows.shape, np.int64(0)
    for i in range(n):
        shortfall, sides[i] = targets[i] - _dot(rows[i], z), _CLEAR
        if abs(shortfall) < _NEAR and count < width and _hold(rows[i], Q, R, count, within):
            _add(z, shortfall / R[count, count], Q[count])
            sides[i], held[count], count = _HELD, i, count + 1
    np.dot(z, columns, rates)
    for i in range(n):
        h[i] = targets[i] - rates[i]
        if sides[i] != _HELD and h[i] > 0:
            sides[i], alpha[i] = _SHORT, costs[i]
    np.dot(alpha, rows, pull)

    is_at_minimum = False
    for _ in range(n_steps):
        for j in range(width):
            gradient[j] = (z[j] if j < d else 0.0) - pull[j]
        _newton_direction(gradient, Q, count, system, direction, within)
        slope, curvature = _dot(gradient, direction), 0.0
        for j in range(width):
            curvature += direction[j] * direction[j] * (1.0 if j < d else _BIAS_CURVATURE)

        if is_at_minimum or count == width or not slope < 0:
            worst, excess, largest = 0, 0.0, 0.0
            for k in range(count - 1, -1, -1):
                for later in range(k + 1, count):
                    within[k] -= R[k, later] * within[later]
                alpha[held[k]] = within[k] = within[k] / R[k, k]
                breach = -within[k] if within[k] < 0 else within[k] - costs[held[k]]
                if breach > excess:
                    worst, excess = k, breach
                largest += abs(within[k])
            if excess <= _MULTIPLIER_TOL * largest / (count + 1):
                return True
            i = held[worst]
            sides[i], alpha[i] = (_CLEAR, 0.0) if alpha[i] < 0 else (_SHORT, costs[i])
            _add(pull, alpha[i], rows[i])
            _let_go(np.int64(worst), Q, R, held, count)
            count, is_at_minimum = count - 1, False
            continue

        np.dot(direction, columns, rates)
        length, n_passed, stop = _line_search(slope, curvature, h, sides, rates, costs, kinks, lengths)
        _add(z, length, direction)
        _add(h, -length, rates)
        for k in range(n_passed):
            i = kinks[k]
            sides[i] = -sides[i]
            alpha[i] = costs[i] * (sides[i] == _SHORT)
            _add(pull, sides[i] * costs[i], rows[i])
        if stop >= 0 and _hold(rows[stop], Q, R, count, within):
            _add(pull, -alpha[stop], rows[stop])
            sides[stop], held[count], count = _HELD, stop, count + 1
        is_at_minimum = n_passed == 0 and stop < 0
    return False


@helper
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@helper
def _add(to: Floats, factor: float, vector: Floats) -> None:
    for j in range(len(to)):
        to[j] += factor * vector[j]


@helper
def _newton_direction(
    gradient: Floats, Q: Floats, count: int, system: Floats, out: Floats, within: Floats
) -> None:
    """The step to the minimum along the held rows, and Q times the gradient there.

    Were the biases curved as the rest, it would be minus the gradient's part outside Q. Their own step p
    undoes that curvature, where (Q_bᵀ Q_b) p is minus the biases' entries of that part.
    """
    n_biases, d = len(system), len(out) - len(system)
    for j in range(len(out)):
        out[j], within[j] = -gradient[j], 0.0
    _remove_span(out, Q, count, within)
    for a in range(n_biases):
        system[a, n_biases] = out[d + a]
        for b in range(n_biases):
            system[a, b] = _BIAS_CURVATURE * (a == b)
            for k in range(count):
                system[a, b] += Q[k, d + a] * Q[k, d + b]
    for a in range(n_biases):
        for b in range(n_biases):
            ratio = system[b, a] / system[a, a] * (a != b)
            for c in range(a, n_biases + 1):
                system[b, c] -= ratio * system[a, c]
    for a in range(n_biases):
        out[d + a] += system[a, n_biases] / system[a, a]
    _remove_span(out, Q, count, within)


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
def _hold(row: Floats, Q: Floats, R: Floats, count: int, parts: Floats) -> bool:
    """Extend Q and R by `row` unless it is dependent. A second sweep removes the first one's rounding."""
    new = Q[count]
    for j in range(len(row)):
        new[j], parts[j] = row[j], 0.0
    _remove_span(new, Q, count, parts)
    _remove_span(new, Q, count, parts)
    for k in range(count):
        R[k, count] = -parts[k]
    R[count, count] = norm = math.sqrt(_dot(new, new))
    for j in range(len(row)):
        new[j] /= norm
    return norm * norm > _INDEPENDENT**2 * _dot(row, row)


@helper
def _let_go(place: int, Q: Floats, R: Floats, held: Ints, count: int) -> None:
    """Delete a column of R, and make it triangular again by Givens rotations."""
    for k in range(count):
        for column in range(place if place >= k else k - 1, count - 1):
            R[k, column] = R[k, column + 1]
    for k in range(place, count - 1):
        held[k] = held[k + 1]
        norm = math.sqrt(R[k, k] * R[k, k] + R[k + 1, k] * R[k + 1, k])
        cos, sin = R[k, k] / norm, R[k + 1, k] / norm
        for j in range(k, count - 1):
            R[k, j], R[k + 1, j] = cos * R[k, j] + sin * R[k + 1, j], cos * R[k + 1, j] - sin * R[k, j]
        for j in range(Q.shape[1]):
            Q[k, j], Q[k + 1, j] = cos * Q[k, j] + sin * Q[k + 1, j], cos * Q[k + 1, j] - sin * Q[k, j]


@helper
def _line_search(
    slope: float,
    curvature: float,
    h: Floats,
    sides: Floats,
    rates: Floats,
    costs: Floats,
    kinks: Ints,
    lengths: Floats,
) -> tuple[float, int, int]:
    """The best length, how many kinks lie before it, and the row at whose kink it lies, or else −1.

    Each kink adds cost · |rate| to the slope. Like quickselect, it sorts `kinks` only about the answer.
    """
    low, high, farthest = 0, 0, -slope / curvature
    for i in range(len(h)):
        kinks[high] = i
        high += (sides[i] * rates[i] > 0) & (sides[i] * (h[i] - farthest * rates[i]) < 0)
    for k in range(high):
        length = h[kinks[k]] / rates[kinks[k]]
        lengths[kinks[k]] = length if length > 0 else 0.0
    while low < high:
        pivot, kinks[(low + high) // 2] = kinks[(low + high) // 2], kinks[high - 1]
        middle, rise = low, 0.0
        for k in range(low, high - 1):
            i = kinks[k]
            # Ties go by the row's number, so that many of them still split in two.
            if lengths[i] < lengths[pivot] or (lengths[i] == lengths[pivot] and i < pivot):
                kinks[k], kinks[middle] = kinks[middle], i
                middle, rise = middle + 1, rise + costs[i] * abs(rates[i])
        kinks[high - 1], kinks[middle] = kinks[middle], pivot
        before, jump = slope + rise + curvature * lengths[pivot], costs[pivot] * abs(rates[pivot])
        if before > 0:
            high = middle
        elif before + jump >= 0:
            return lengths[pivot], middle, pivot
        else:
            low, slope = middle + 1, slope + rise + jump
    return -slope / curvature, low, -1
