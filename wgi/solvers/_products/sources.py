"""Where a problem's matrices come from. Problems that differ only in their settings share one source."""

from functools import cached_property
from typing import Any

import numpy as np

from wgi.core._engine.limits import memory_budget
from wgi.core._engine.passes import BLOCK_VALUES
from wgi.core.augmented_moments import augmented_moments
from wgi.core.bags import Bags, unchecked_bags
from wgi.core.checks import as_numbers
from wgi.core.errors import InputError
from wgi.core.integration import integrate
from wgi.core.types import Array, Floats, Ints
from wgi.core.weights import linear_weights, unweighted_head
from wgi.solvers._products import Products, Scorer, moment_bounds
from wgi.solvers._products.instances import WIDE_FEATURES, InstanceProducts
from wgi.solvers._products.stored import StoredMatrices, StoredMoments

# Below this share of a feature's mean square, its variance keeps only about six digits in Ā.
_LEAST_VARIANCE_SHARE = 5e-10
_LARGEST_ENTRY = 1e100


class BagSource:
    """The augmented moments of `bags`: `shape` is (n, m, m+1). Their products are made on first use."""

    # The last row of r is c, which is no feature's.
    n_constants = 1

    def __init__(self, bags: Bags) -> None:
        self.bags = bags
        self.shape = (len(bags), bags.n_features, bags.n_features + 1)
        self.first_head = unweighted_head(bags.n_features)
        self.n_held = bags.n_instances * bags.n_features
        self.n_in_memory = self.n_held * bags.in_memory
        self._products: Products | None = None

    def n_values(self, n_columns: int) -> int:
        """How many numbers a product reads: the stored moments' or the instances', whichever is cheaper."""
        stored = int(np.prod(self.shape))
        instances = self.n_held
        # A product reads the instances once, and works on them for each column: on wide ones, eight at a
        # time.
        sharing = 8 if self.shape[1] >= WIDE_FEATURES else 1
        is_cheaper = stored <= max(instances * (0.5 + n_columns / sharing), BLOCK_VALUES)
        fits = stored <= instances or 8 * stored <= memory_budget() / 4
        return stored if is_cheaper and fits else instances

    def products(self, n_columns: int) -> Products:
        """For solvers that multiply by about `n_columns` vectors at a time."""
        if self._products is None and self.n_values(n_columns) == np.prod(self.shape):
            self._products = StoredMoments(augmented_moments(self.bags))
        self._products = self._products or InstanceProducts(self.bags)
        return self._products

    def scorer(self, chosen: Ints) -> Scorer:
        """`Products.scores` for the `chosen` bags, which reads no others."""
        if self._products is not None:
            return self._products.scores_of(chosen, False)
        return InstanceProducts(self.bags._take(chosen).load()).scores

    def least_weights(self, r: Floats) -> Floats:
        """Each head's least Aᵀq + c over the instances."""
        sizes = self.bags.sizes
        return (linear_weights(self.bags, r[:-1], r[-1]) * np.repeat(sizes, sizes)[:, None]).min(axis=0)

    def distinct_entries(self, chosen: Ints) -> tuple[Floats, Floats]:
        """A row for each of the `chosen` matrices, as separable as they are, and a bound on each entry."""
        # Separability does not depend on the origin, and a central one keeps the moments' digits.
        bags = self.bags[chosen].load()
        _, m, width = self.shape
        centre = np.median(integrate(bags, "mean"), axis=0)
        moments = augmented_moments(unchecked_bags(bags.instances - centre, bags.offsets))
        rows, columns = np.triu_indices(m, m=width)
        roots = moment_bounds(np.diagonal(moments, 0, 1, 2))[1]
        return moments[:, rows, columns], roots[:, rows] * roots[:, columns]

    def lost_precision(self, products: Products, used: Array) -> str | None:
        """Why float64 cannot hold the matrices of the `used` bags, if it cannot."""
        means = products.pool(self.first_head[:, None])[used, :, 0]
        squares = np.square(products.entry_bounds[0][used]).mean(axis=0)
        varies = np.ptp(means, axis=0) > 1e-13 * np.sqrt(squares)
        is_lost = varies & (squares - np.square(means.mean(axis=0)) < _LEAST_VARIANCE_SHARE * squares)
        cause = "lies so far from zero that its raw moments round away its spread"
        return f"feature {np.argmax(is_lost)} {cause}" if is_lost.any() else None


class MatrixSource:
    """A copy of the user's `matrices`, whose `shape` is (n, a, b). Its methods are those of `BagSource`."""

    n_constants = n_held = n_in_memory = 0

    def __init__(self, given: Any) -> None:
        self.matrices = np.array(as_numbers(given, "the array of matrices"), np.float64, order="C")
        self.matrices.flags.writeable, self.shape = False, self.matrices.shape
        if len(self.shape) != 3 or not self.matrices.size:
            raise InputError(f"matrices must have the shape (n_matrices, rows, columns), not {self.shape}")
        if (bad := ~(np.abs(self.matrices) < _LARGEST_ENTRY)).any():
            index, *entry = np.argwhere(bad)[0].tolist()
            raise InputError(f"entry {entry} of matrix {index} is NaN, infinite or too large to square")
        self._products = StoredMatrices(self.matrices)

    @cached_property
    def first_head(self) -> Floats:
        """Roughly the unit vector r for which Tᵢ r varies most: a few steps of the power method."""
        rows = (self.matrices - self.matrices.mean(axis=0)).reshape(-1, self.shape[2])
        head = np.random.default_rng(0).standard_normal(int(self.shape[2]))
        for _ in range(8):
            head = moved if (moved := rows @ head @ rows).any() else head
            head /= np.abs(head).max()
        return head / np.linalg.norm(head)

    def n_values(self, n_columns: int) -> int:
        return self.matrices.size

    def products(self, n_columns: int) -> Products:
        return self._products

    def scorer(self, chosen: Ints) -> Scorer:
        return self._products.scores_of(chosen, False)

    def distinct_entries(self, chosen: Ints) -> tuple[Floats, Floats]:
        entries = self.matrices[chosen].reshape(len(chosen), -1)
        return entries - (centre := np.median(entries, axis=0)), np.abs(entries - centre)

    def lost_precision(self, products: Products, used: Array) -> None:
        """Nothing is lost, since the matrices are held as they were given."""
