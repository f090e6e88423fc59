"""One head's weighted sums and their gradient, in one read of the instances each.

Both work on the deviations dₜ = aₜ − centres[i], which can be squared without losing a variance. `sums` and
`cotangents` have m columns for the deviations and, if they are wider, m more for the squares.
"""

import numpy as np

from wgi.core._engine.compiled import helper, kernel
from wgi.core.types import Array, Floats, Ints

_LONG_BAG_VALUES = 1 << 14


@helper
def _four_rows(n: int, first: int, size: int, m: int) -> tuple[int, int, int, int, bool, bool, bool]:
    """A bag's nth four rows, which share their loads and stores, and whether it has the last three.

    Those of a long bag come one from each quarter, since four steady streams are read faster than one.
    """
    if size * m > _LONG_BAG_VALUES:
        t = first + n
        step = (size + 3) // 4
    else:
        t = first + 4 * n
        step = 1
    u = t + step
    v = t + 2 * step
    w = t + 3 * step
    last = first + size - 1
    return t, min(u, last), min(v, last), min(w, last), u <= last, v <= last, w <= last


@kernel
def weigh_and_sum(
    a: Array, offsets: Ints, centres: Floats, q: Floats, shifts: Floats, weights: Floats, sums: Floats
) -> None:
    """ωₜ = (qᵀdₜ + shifts[i]) / η or, if `shifts` is empty, softmax(qᵀdₜ); then Σₜ ωₜ [dₜ, dₜ²]."""
    m = a.shape[1]
    is_softmax = len(shifts) == 0
    has_squares = sums.shape[1] > a.shape[1]
    for i in range(len(offsets) - 1):
        first = offsets[i]
        size = offsets[i + 1] - offsets[i]
        shift = 0.0 if is_softmax else shifts[i]
        largest = -np.inf
        total = 0.0
        centre = centres[i]
        plain = sums[i, :m]
        squared = sums[i, m:]
        for j in range(sums.shape[1]):
            sums[i, j] = 0.0
        for n in range((size + 3) // 4):
            t, u, v, w, has_u, has_v, has_w = _four_rows(n, first, size, m)
            at = a[t]
            au = a[u]
            av = a[v]
            aw = a[w]
            wt = shift
            wu = shift
            wv = shift
            ww = shift
            for j in range(m):
                c = centre[j]
                dt = at[j] - c
                du = au[j] - c
                dv = av[j] - c
                dw = aw[j] - c
                wt = wt + q[j] * dt
                wu = wu + q[j] * du
                wv = wv + q[j] * dv
                ww = ww + q[j] * dw
            if not is_softmax:
                wt = wt / size
                wu = wu / size
                wv = wv / size
                ww = ww / size
            weights[t] = wt
            weights[u] = wu
            weights[v] = wv
            weights[w] = ww
            if is_softmax:
                # The sums are kept relative to the largest logit so far, so no exponential overflows.
                top = max(max(wt, wu), max(wv, ww))
                if top > largest:
                    shrinking = np.exp(largest - top)
                    largest = top
                    total *= shrinking
                    for j in range(sums.shape[1]):
                        sums[i, j] *= shrinking
                wt = np.exp(wt - largest)
                wu = np.exp(wu - largest)
                wv = np.exp(wv - largest)
                ww = np.exp(ww - largest)
            # A row that the bag lacks is a repeat of its last, and counts for nothing.
            wu = wu * has_u
            wv = wv * has_v
            ww = ww * has_w
            total += wt + wu + wv + ww
            for j in range(m):
                c = centre[j]
                dt = at[j] - c
                du = au[j] - c
                dv = av[j] - c
                dw = aw[j] - c
                plain[j] += wt * dt + wu * du + wv * dv + ww * dw
                if has_squares:
                    squared[j] += wt * dt * dt + wu * du * du + wv * dv * dv + ww * dw * dw
        if is_softmax:
            for j in range(sums.shape[1]):
                sums[i, j] /= total
            for t in range(offsets[i], offsets[i + 1]):
                weights[t] = np.exp(weights[t] - largest) / total


@kernel
def pull_back(
    a: Array,
    offsets: Ints,
    centres: Floats,
    weights: Floats,
    cotangents: Floats,
    constants: Floats,
    out: Floats,
) -> None:
    """Σₜ weightsₜ (cotangents[i]ᵀ [dₜ, dₜ²] + constants[i]) [dₜ; 1]: (n, m+1)."""
    m = a.shape[1]
    has_squares = cotangents.shape[1] > a.shape[1]
    for i in range(len(offsets) - 1):
        centre = centres[i]
        plain = cotangents[i, :m]
        squared = cotangents[i, m:]
        is_needed = constants[i] != 0
        for j in range(cotangents.shape[1]):
            is_needed |= cotangents[i, j] != 0
        for j in range(m + 1):
            out[i, j] = 0.0
        if not is_needed:
            continue
        size = offsets[i + 1] - offsets[i]
        for n in range((size + 3) // 4):
            t, u, v, w, has_u, has_v, has_w = _four_rows(n, offsets[i], size, m)
            at = a[t]
            au = a[u]
            av = a[v]
            aw = a[w]
            st = constants[i]
            su = constants[i]
            sv = constants[i]
            sw = constants[i]
            for j in range(m):
                c = centre[j]
                p = plain[j]
                s = squared[j] if has_squares else 0.0
                dt = at[j] - c
                du = au[j] - c
                dv = av[j] - c
                dw = aw[j] - c
                st = st + dt * (p + s * dt)
                su = su + du * (p + s * du)
                sv = sv + dv * (p + s * dv)
                sw = sw + dw * (p + s * dw)
            st = st * weights[t]
            su = su * weights[u] * has_u
            sv = sv * weights[v] * has_v
            sw = sw * weights[w] * has_w
            for j in range(m):
                c = centre[j]
                dt = at[j] - c
                du = au[j] - c
                dv = av[j] - c
                dw = aw[j] - c
                out[i, j] += st * dt + su * du + sv * dv + sw * dw
            out[i, m] += st + su + sv + sw
