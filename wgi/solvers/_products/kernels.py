"""The compiled products with Ā.

Stored matrices are `values`, with a row a bag and Ā[a, b] in its column `places[a, b]`. Instances are `a`, in
which bag i is the rows `offsets[i]` to `offsets[i + 1]`; four are read at a time, as in `compiled.sums`.
"""

import numpy as np

from wgi.core._engine.compiled import kernel
from wgi.core.types import Array, Floats, Ints


@kernel
def scores(values: Floats, places: Ints, w: Floats, r: Floats) -> Floats:
    """⟨w[l] rᵀ, Āᵢ⟩: (n, L)."""
    # Products into given arrays compile four times faster.
    folded = np.zeros((len(w), values.shape[1]))
    out = np.empty((len(values), len(w)))
    W = np.empty(places.shape)
    for score in range(len(w)):
        np.dot(w[score], r.T, W)
        for a in range(places.shape[0]):
            for b in range(places.shape[1]):
                folded[score, places[a, b]] += W[a, b]
    if len(w) == 1:
        np.dot(values, folded[0], out.reshape(len(out)))
    else:
        np.dot(values, folded.T, out)
    return out


@kernel
def combine(values: Floats, places: Ints, coefficients: Floats) -> Floats:
    """Σᵢ coefficients[i, l] Āᵢ: (L, m, m+1)."""
    sums = np.zeros((coefficients.shape[1], values.shape[1]))
    out = np.empty((len(sums), places.shape[0], places.shape[1]))
    n_used = 0
    for i in range(len(values)):
        for score in range(len(sums)):
            n_used += 0 if coefficients[i, score] == 0 else 1
    if 3 * n_used > coefficients.size and len(sums) > 1:
        np.dot(coefficients.T, values, sums)
    else:
        # Near a hinge's optimum, most multipliers are zero.
        for i in range(len(values)):
            for score in range(len(sums)):
                coefficient = coefficients[i, score]
                if coefficient != 0:
                    for column in range(values.shape[1]):
                        sums[score, column] += coefficient * values[i, column]
    for score in range(len(sums)):
        for a in range(places.shape[0]):
            for b in range(places.shape[1]):
                out[score, a, b] = sums[score, places[a, b]]
    return out


@kernel
def pull_back(
    values: Floats, places: Ints, coefficients: Floats, w: Floats, r: Floats, in_w: Floats, in_r: Floats
) -> None:
    """The gradients of Σ coefficients · `scores` in w and in r."""
    combined = combine(values, places, coefficients).reshape(-1, len(r))
    np.dot(combined, r, in_w.reshape(-1, r.shape[1]))
    np.dot(combined.T, w.reshape(-1, r.shape[1]), in_r)


@kernel
def stored_jacobian(
    moments: Floats, w: Floats, r: Floats, bags: Ints, scores: Ints, in_w: Floats, in_r: Floats
) -> None:
    """Āᵢ r and Āᵢᵀ w[l] for each pair of a bag and a score: (pairs, m, k) and (pairs, m+1, k)."""
    for pair in range(len(bags)):
        np.dot(moments[bags[pair]], r, in_w[pair])
        np.dot(moments[bags[pair]].T, w[scores[pair]], in_r[pair])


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
                wt = wu = wv = ww = vectors[k, m]
                for j in range(m):
                    q = vectors[k, j]
                    wt = wt + q * at[j]
                    wu = wu + q * au[j]
                    wv = wv + q * av[j]
                    ww = ww + q * aw[j]
                wt = share * wt
                wu = share * wu * (u > t)
                wv = share * wv * (v > u)
                ww = share * ww * (w > v)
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
