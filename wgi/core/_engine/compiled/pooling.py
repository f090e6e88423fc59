"""One head's weighted sums and their gradient, in one read of the instances each.

Both work on the deviations dₜ = aₜ − centres[i], which can be squared without losing a variance. `sums` and
`pulls` have m columns for the deviations and, if they are wider, m more for the squares.
"""

import numpy as np

from wgi.core._engine.compiled import kernel
from wgi.core.types import Array, Floats, Ints


@kernel
def weigh_and_sum(
    a: Array, offsets: Ints, centres: Floats, q: Floats, shifts: Floats, weights: Floats, sums: Floats
) -> None:
    """ωₜ = (qᵀdₜ + shifts[i]) / η or, if `shifts` is empty, softmax(qᵀdₜ); then Σₜ ωₜ [dₜ, dₜ²]."""
    m, is_softmax, has_squares = a.shape[1], len(shifts) == 0, sums.shape[1] > a.shape[1]
    for i in range(len(offsets) - 1):
        size, largest, total = offsets[i + 1] - offsets[i], -np.inf, 0.0
        centre, plain, squared = centres[i], sums[i, :m], sums[i, m:]
        for j in range(sums.shape[1]):
            sums[i, j] = 0.0
        for t in range(offsets[i], offsets[i + 1]):
            logit = 0.0
            for j in range(m):
                logit += q[j] * (a[t, j] - centre[j])
            if is_softmax:
                # The sums are kept relative to the largest logit so far, so no exponential overflows.
                if logit > largest:
                    shrinking, largest = np.exp(largest - logit), logit
                    total *= shrinking
                    for j in range(sums.shape[1]):
                        sums[i, j] *= shrinking
                weights[t], weight = logit, np.exp(logit - largest)
            else:
                weights[t] = weight = (logit + shifts[i]) / size
            total += weight
            for j in range(m):
                deviation = a[t, j] - centre[j]
                plain[j] += weight * deviation
                if has_squares:
                    squared[j] += weight * deviation * deviation
        if is_softmax:
            for j in range(sums.shape[1]):
                sums[i, j] /= total
            for t in range(offsets[i], offsets[i + 1]):
                weights[t] = np.exp(weights[t] - largest) / total


@kernel
def pull_back(
    a: Array, offsets: Ints, centres: Floats, weights: Floats, pulls: Floats, constants: Floats, out: Floats
) -> None:
    """Σₜ weightsₜ (pulls[i]ᵀ [dₜ, dₜ²] + constants[i]) [dₜ; 1]: (n, m+1)."""
    m, has_squares = a.shape[1], pulls.shape[1] > a.shape[1]
    for i in range(len(offsets) - 1):
        centre, plain, squared = centres[i], pulls[i, :m], pulls[i, m:]
        is_pulled = constants[i] != 0
        for j in range(pulls.shape[1]):
            is_pulled |= pulls[i, j] != 0
        for j in range(m + 1):
            out[i, j] = 0.0
        for t in range(offsets[i], offsets[i + 1] if is_pulled else 0):
            slope = constants[i]
            for j in range(m):
                deviation = a[t, j] - centre[j]
                slope += deviation * (plain[j] + squared[j] * deviation if has_squares else plain[j])
            slope *= weights[t]
            for j in range(m):
                out[i, j] += slope * (a[t, j] - centre[j])
            out[i, m] += slope
