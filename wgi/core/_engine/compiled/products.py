"""Products with stored moments. `values` has a row a bag, and Ā[a, b] is in its column `places[a, b]`."""

import numpy as np

from wgi.core._engine.compiled import kernel
from wgi.core.types import Floats, Ints


@kernel
def scores(values: Floats, places: Ints, w: Floats, r: Floats) -> Floats:
    """⟨w[l] rᵀ, Āᵢ⟩: (n, L)."""
    # Products into given arrays compile four times faster.
    folded, out = np.zeros((len(w), values.shape[1])), np.empty((len(values), len(w)))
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
        # Near a hinge's optimum, most margins pull on nothing.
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
def slopes(
    moments: Floats, w: Floats, r: Floats, bags: Ints, scores: Ints, in_w: Floats, in_r: Floats
) -> None:
    """Āᵢ r and Āᵢᵀ w[l] for each pair of a bag and a score: (pairs, m, k) and (pairs, m+1, k)."""
    for pair in range(len(bags)):
        np.dot(moments[bags[pair]], r, in_w[pair])
        np.dot(moments[bags[pair]].T, w[scores[pair]], in_r[pair])
