"""Sums over each bag's instances. Bag i is the rows `offsets[i]` to `offsets[i + 1]` of `a`.

`a` is float32 or float64, and every sum is float64. Loops take four rows t, u, v, w at a time, which keeps
more reads in flight. Past a bag's end, its last row stands in with no weight.
"""

import numpy as np

from wgi.core._engine.compiled import kernel
from wgi.core.types import Array, Floats, Ints

# Each read brings a centre some 15 digits nearer, and no number past 1e154 can be squared.
_MOST_READS = 12


@kernel
def mean_and_squares(
    a: Array, offsets: Ints, weights: Floats, origin: Floats, factors: Floats, out: Floats
) -> None:
    """μ = origin + Σₜ ωₜ (aₜ − origin) and then, if `out` is 2m wide, factors[i] · Σₜ ωₜ (aₜ − μ)².

    One read sums ω d and ω d², with d = a − centre, about the bag's first instance. If moving the centre to
    μ then cancels two digits, the bag is read again about μ.
    """
    m = a.shape[1]
    has_squares = out.shape[1] > a.shape[1]
    centre = np.empty(m)
    plain = np.empty(m)
    squared = np.empty(m)
    for i in range(len(offsets) - 1):
        first = offsets[i]
        last = offsets[i + 1] - 1
        for j in range(m):
            centre[j] = a[first, j] if has_squares else origin[j]
        for _ in range(_MOST_READS):
            total = 0.0
            has_cancelled = False
            for j in range(m):
                plain[j] = 0.0
                squared[j] = 0.0
            for t in range(first, last + 1, 4):
                u = min(t + 1, last)
                v = min(t + 2, last)
                w = min(t + 3, last)
                wt = weights[t]
                wu = weights[u] * (u > t)
                wv = weights[v] * (v > u)
                ww = weights[w] * (w > v)
                # An unsigned index is not checked for wrapping round, which saves a quarter on narrow rows.
                at = a[np.uint64(t)]
                au = a[np.uint64(u)]
                av = a[np.uint64(v)]
                aw = a[np.uint64(w)]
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
            for j in range(m):
                out[i, j] = origin[j] + (plain[j] + total * (centre[j] - origin[j]))
            for j in range(m if has_squares else 0):
                shift = out[i, j] - centre[j]
                centre[j] = out[i, j]
                about_mean = squared[j] - shift * (2 * plain[j] - shift * total)
                out[i, m + j] = factors[i] * about_mean
                has_cancelled |= abs(squared[j]) > 100 * abs(about_mean)
            if not has_cancelled:
                break


@kernel
def moments(a: Array, offsets: Ints, out: Floats) -> None:
    """Ā = Σₜ aₜ [aₜ; 1]ᵀ / η: (n, m, m+1)."""
    m = a.shape[1]
    for i in range(len(offsets) - 1):
        first = offsets[i]
        size = offsets[i + 1] - offsets[i]
        rows = np.empty((size, m))
        scaled = np.empty((size, m + 1))
        share = 1.0 / size
        for t in range(size):
            for j in range(m):
                rows[t, j] = a[first + t, j]
                scaled[t, j] = share * a[first + t, j]
            scaled[t, m] = share
        np.dot(rows.T, scaled, out[i])


@kernel
def least_and_greatest(a: Array, offsets: Ints, out: Floats) -> None:
    """Of each feature in each bag: (n, 2, m)."""
    m = a.shape[1]
    least = np.empty(m, a.dtype)
    greatest = np.empty(m, a.dtype)
    for i in range(len(offsets) - 1):
        last = offsets[i + 1] - 1
        for j in range(m):
            least[j] = a[last, j]
            greatest[j] = a[last, j]
        for t in range(offsets[i], last, 4):
            at = a[np.uint64(t)]
            au = a[np.uint64(t + 1)]
            av = a[np.uint64(min(t + 2, last))]
            aw = a[np.uint64(min(t + 3, last))]
            for j in range(m):
                least[j] = min(least[j], at[j], au[j], av[j], aw[j])
                greatest[j] = max(greatest[j], at[j], au[j], av[j], aw[j])
        for j in range(m):
            out[i, 0, j] = least[j]
            out[i, 1, j] = greatest[j]


@kernel
def standardize(a: Array, shift: Floats, factor: Floats, out: Floats) -> None:
    """(a − shift) · factor, in one pass where NumPy makes two."""
    for t in range(len(a)):
        for j in range(a.shape[1]):
            out[t, j] = (a[t, j] - shift[j]) * factor[j]
