"""The compiled products with Ā, straight from the instances.

Those are `a`, in which bag i is the rows `offsets[i]` to `offsets[i + 1]`. Four are read at a time, as in
`compiled.sums`.
"""

import numpy as np

from wgi.core._engine.compiled import kernel
from wgi.core.types import Array, Floats, Ints


@kernel
def moment_products(a: Array, offsets: Ints, vectors: Floats, out: Floats) -> None:
    """Σₜ ãₜ (ãₜᵀ v) / η with ã = [a; 1], for each row v of `vectors`: (n, k, m+1)."""
    m = a.shape[1]
    for i in range(len(offsets) - 1):
        first = offsets[i]
        last = offsets[i + 1] - 1
        share = 1.0 / (offsets[i + 1] - offsets[i])
        for k in range(len(vectors)):
            for j in range(m + 1):
                out[i, k, j] = 0.0
            for t in range(first, last + 1, 4):
                u = min(t + 1, last)
                v = min(t + 2, last)
                w = min(t + 3, last)
                at = a[t]
                au = a[u]
                av = a[v]
                aw = a[w]
                wt = vectors[k, m]
                wu = vectors[k, m]
                wv = vectors[k, m]
                ww = vectors[k, m]
                for j in range(m):
                    q = vectors[k, j]
                    wt = wt + q * at[j]
                    wu = wu + q * au[j]
                    wv = wv + q * av[j]
                    ww = ww + q * aw[j]
                wt = share * wt
                # A row that the bag lacks is a repeat of its last, and counts for nothing.
                wu = share * wu if u > t else 0.0
                wv = share * wv if v > u else 0.0
                ww = share * ww if w > v else 0.0
                for j in range(m):
                    out[i, k, j] += wt * at[j] + wu * au[j] + wv * av[j] + ww * aw[j]
                out[i, k, m] += wt + wu + wv + ww


@kernel
def instance_jacobian(
    a: Floats, offsets: Ints, w: Floats, r: Floats, bags: Ints, scores: Ints, in_w: Floats, in_r: Floats
) -> None:
    """Āᵢ r and Āᵢᵀ w[l] for each pair of a bag and a score: (pairs, m, k) and (pairs, m+1, k)."""
    m = a.shape[1]
    for pair in range(len(bags)):
        rows = a[offsets[bags[pair]] : offsets[bags[pair] + 1]]
        weights = np.dot(rows, r[:m])
        values = np.dot(rows, w[scores[pair]])
        for k in range(r.shape[1]):
            in_r[pair, m, k] = 0.0
            for t in range(len(rows)):
                weights[t, k] = (weights[t, k] + r[m, k]) / len(rows)
                values[t, k] = values[t, k] / len(rows)
                in_r[pair, m, k] += values[t, k]
        np.dot(rows.T, weights, in_w[pair])
        np.dot(rows.T, values, in_r[pair, :m])


@kernel
def line_terms(
    here: Array, step: Array, offsets: Ints, order: Ints, linear: Floats, quadratic: Floats
) -> None:
    """The scores along a `step` from `here`, which are projections. The j-th bag's go in row `order[j]`.

    A score is the mean over a bag of its own row of each instance's projection times the last row.
    """
    last = here.shape[1] - 1
    for i in range(len(order)):
        for score in range(last):
            crossed = 0.0
            squared = 0.0
            for t in range(offsets[i], offsets[i + 1]):
                for k in range(here.shape[2]):
                    crossed += step[t, score, k] * here[t, last, k] + here[t, score, k] * step[t, last, k]
                    squared += step[t, score, k] * step[t, last, k]
            linear[order[i], score] = crossed / (offsets[i + 1] - offsets[i])
            quadratic[order[i], score] = squared / (offsets[i + 1] - offsets[i])


@kernel
def in_projections(here: Array, coefficients: Floats, offsets: Ints, order: Ints, out: Array) -> None:
    """The gradient in the projections of their scores times `coefficients`."""
    last = here.shape[1] - 1
    for i in range(len(order)):
        for t in range(offsets[i], offsets[i + 1]):
            for k in range(here.shape[2]):
                out[t, last, k] = 0.0
            for score in range(last):
                coefficient = coefficients[order[i], score] / (offsets[i + 1] - offsets[i])
                for k in range(here.shape[2]):
                    out[t, score, k] = coefficient * here[t, last, k]
                    out[t, last, k] += coefficient * here[t, score, k]


@kernel
def largest_entries(matrices: Floats, rows: Floats, columns: Floats) -> None:
    """The greatest size of an entry in each row and in each column. `columns` must start at zero."""
    for i in range(len(matrices)):
        for a in range(matrices.shape[1]):
            largest = 0.0
            for b in range(matrices.shape[2]):
                size = abs(matrices[i, a, b])
                largest = max(largest, size)
                columns[i, b] = max(columns[i, b], size)
            rows[i, a] = largest
