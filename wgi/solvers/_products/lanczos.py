"""The dual matrix's leading singular values and vectors, without the m² an instance that forming it costs.

Block Golub–Kahan–Lanczos bidiagonalisation with full reorthogonalisation, started from the present heads and
a few random directions. Each step costs about one gradient. It stops when the largest value has settled. The
values are lower estimates, so they can guide a solver but prove nothing.

Golub, Luk and Overton, A block Lanczos method for computing the singular values and corresponding singular
vectors of a matrix (1981).
"""

import numpy as np

from wgi.core.types import Floats
from wgi.solvers._products import Sketch
from wgi.solvers._products.pullback import Scorer

_BLOCK_SIZE = 6
_FEWEST_STEPS = 5
_MOST_STEPS = 10
# The largest value has settled once a step raises it by less than this fraction.
_SETTLED = 0.02


def lanczos_sketch(scorer: Scorer, theta: Floats, r: Floats) -> Sketch:
    """`Products.sketch` for the augmented moments that `scorer` multiplies by."""
    n_scores = theta.shape[1]
    m = len(r) - 1
    rng = np.random.default_rng(0)
    heads = r[:, r.any(axis=0)]
    further = rng.standard_normal((m + 1, _BLOCK_SIZE))
    right = np.linalg.qr(np.hstack([heads, further])).Q
    left = np.linalg.qr(rng.standard_normal((n_scores * m, right.shape[1]))).Q
    lefts = left
    rights = right
    images = np.empty((len(left), 0))
    largest = 0.0
    for step in range(1, _MOST_STEPS + 1):
        # A vector-Jacobian product gives both M right and Mᵀ left.
        _, pullback = scorer(left.reshape(n_scores, m, -1), right)
        image, preimage = pullback(theta)
        image = image.reshape(len(left), -1)
        images = np.hstack([images, image])
        before = largest
        largest = np.sqrt(np.linalg.eigvalsh(images.T @ images)[-1])
        if step == _MOST_STEPS or (step >= _FEWEST_STEPS and largest <= (1 + _SETTLED) * before):
            break
        left = _new_directions(image, lefts)
        right = _new_directions(preimage, rights)
        lefts = np.hstack([lefts, left])
        rights = np.hstack([rights, right])
    return Sketch(images, rights)


def _new_directions(block: Floats, basis: Floats) -> Floats:
    """The leading orthonormal directions of `block` outside the span of `basis`."""
    found = np.linalg.svd(block - basis @ (basis.T @ block), full_matrices=False).U[:, :_BLOCK_SIZE]
    return np.linalg.qr(np.hstack([basis, found])).Q[:, basis.shape[1] :]
