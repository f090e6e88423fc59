"""The dual matrix's leading singular values and vectors, without the m² an instance that forming it costs.

Block Golub–Kahan–Lanczos bidiagonalisation with full reorthogonalisation, started from the present heads and
a few more directions. Each step costs about one gradient. It stops when the largest value has settled. The
values are lower estimates, so they can guide a solver but prove nothing.

Golub, Luk and Overton, A block Lanczos method for computing the singular values and corresponding singular
vectors of a matrix (1981).
"""

import numpy as np

from wgi.core.types import Floats
from wgi.solvers._products import Scorer
from wgi.solvers.result import Point

BLOCK_SIZE = 6
_FEWEST_STEPS = 5
_MOST_STEPS = 10
_SETTLED = 0.02


def projected_dual_matrix(
    scorer: Scorer, theta: Floats, point: Point, guess: Floats | None
) -> tuple[Floats, Floats]:
    """M V and V, for the stacked M = Σᵢ θᵢₗ Āᵢ and an orthonormal V that spans r and M's leading vectors.

    The columns of `guess` are directions to start from, beside r.
    """
    n_scores, m, _ = point.w.shape
    rng = np.random.default_rng(0)
    is_live = point.r.any(axis=0)
    further = rng.standard_normal((len(point.r), BLOCK_SIZE)) if guess is None else guess
    right = np.linalg.qr(np.hstack([point.r[:, is_live], further])).Q
    left = np.linalg.qr(rng.standard_normal((n_scores * m, right.shape[1]))).Q
    lefts = left
    rights = right
    images = np.empty((len(left), 0))
    largest = 0.0
    for step in range(1, _MOST_STEPS + 1):
        # A vector-Jacobian product gives both M right and Mᵀ left.
        image, preimage = scorer(left.reshape(n_scores, m, -1), right)[1](theta)
        images = np.hstack([images, image := image.reshape(len(left), -1)])
        before = largest
        largest = np.sqrt(np.linalg.eigvalsh(images.T @ images)[-1])
        if step == _MOST_STEPS or (step >= _FEWEST_STEPS and largest <= (1 + _SETTLED) * before):
            break
        left = _new_directions(image, lefts)
        right = _new_directions(preimage, rights)
        lefts = np.hstack([lefts, left])
        rights = np.hstack([rights, right])
    return images, rights


def _new_directions(block: Floats, basis: Floats) -> Floats:
    """The leading orthonormal directions of `block` outside the span of `basis`."""
    found = np.linalg.svd(block - basis @ (basis.T @ block), full_matrices=False).U[:, :BLOCK_SIZE]
    return np.linalg.qr(np.hstack([basis, found])).Q[:, basis.shape[1] :]
