"""Plain ridge on the second moments: a linear model of one long row a bag, whose coefficients are heads."""

from functools import partial

import numpy as np

from wgi.core._engine.passes import collect
from wgi.core._engine.segments import equal_size_batches
from wgi.core.bags import Bags
from wgi.core.integration import integrate, output_length
from wgi.core.types import Floats, Ints
from wgi.estimators.joint_model import leading_features
from wgi.solvers.covariates import Covariates

# Up to this many bags, it pays to write their rows in a basis of the rows' own span.
_MOST_SPANNED = 1000
# A squared singular value below this fraction of the largest is rounding.
_ROUNDING = 1e-13


class MomentRows:
    """Each bag's second moments in its first `count` features over √`ridge`, and then its `statistic`.

    The upper triangle stands for the moments, with √2 off the diagonal. So half the squared norm of a row's
    coefficients is (ridge/2) ‖W‖² + ½ ‖v‖². `covariates` has the same inner products as the centred rows.
    """

    def __init__(self, bags: Bags, count: int, statistic: str, ridge: float) -> None:
        self.count = count
        first, second = np.triu_indices(count)
        self.factors = np.where(first == second, 1.0, np.sqrt(2)) / np.sqrt(ridge)
        width = len(self.factors) + output_length(bags, statistic, 1, copies=4)
        fill = partial(_fill_rows, count, first * count + second, self.factors, statistic)
        are_few = len(bags) <= _MOST_SPANNED
        self.rows = collect(fill, bags, (width,), block_scale=32, dtype=np.float64 if are_few else np.float32)
        self.mean = self.rows.mean(axis=0)
        self.rows -= self.mean
        self.covariates = Covariates(self.rows)
        self.combinations = None
        if are_few and len(bags) < width:
            squares, vectors = np.linalg.eigh(self.rows @ self.rows.T)
            lengths = np.sqrt(np.where(squares > _ROUNDING * squares[-1], squares, np.inf))
            self.combinations = vectors / lengths
            self.covariates = Covariates(self.combinations * squares)

    def model(self, coefficients: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """From those of `covariates`: w, q, the statistic's v, and what centring took off the scores."""
        if self.combinations is not None:
            coefficients = coefficients @ self.combinations.T @ self.rows
        of_moments, v = np.hsplit(coefficients, [len(self.factors)])
        W = np.zeros((len(v), self.count, self.count))
        W[:, *np.triu_indices(self.count)] = of_moments * self.factors / 2
        W = W + W.mT
        _, values, heads = np.linalg.svd(W.reshape(-1, self.count), full_matrices=False)
        q = heads[: max(1, np.count_nonzero(values > _ROUNDING * values[0]))].T
        return W @ q, q, v, coefficients @ self.mean


def _fill_rows(count: int, places: Ints, factors: Floats, statistic: str, block: Bags, out: Floats) -> None:
    leading = leading_features(block, count).load()
    for members, rows in equal_size_batches(leading):
        batch = leading.instances[rows]
        moments = (batch.mT @ (batch / rows.shape[1])).reshape(len(batch), -1)
        out[members, : len(places)] = moments.take(places, axis=1) * factors
    out[:, len(places) :] = integrate(block, statistic)
