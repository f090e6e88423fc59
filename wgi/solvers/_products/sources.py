"""Where a problem's matrices come from. Problems that differ only in their settings share one source."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from wgi.core._engine.limits import memory_budget
from wgi.core._engine.passes import BLOCK_VALUES
from wgi.core.augmented_moments import augmented_moments
from wgi.core.bags import Bags
from wgi.core.checks import as_numbers
from wgi.core.errors import InputError
from wgi.core.types import Floats, Ints
from wgi.core.weights import unweighted_head
from wgi.solvers._products import Products
from wgi.solvers._products.instances import WIDE_FEATURES, InstanceProducts
from wgi.solvers._products.pullback import Scorer
from wgi.solvers._products.stored import StoredMatrices, StoredMoments

_LARGEST_ENTRY = 1e100
_WIDE_SHARING = 8
_POWER_STEPS = 8


class BagSource:
    """The augmented moments of `bags`: `shape` is (n, m, m+1). Their products are made on first use."""

    # The last row of r is c, which is no feature's.
    n_constants = 1

    def __init__(self, bags: Bags) -> None:
        self.bags = bags
        self.shape = (len(bags), bags.n_features, bags.n_features + 1)
        self.first_head = unweighted_head(bags.n_features)
        self._products: Products | None = None
        # What `presolve` has made of them.
        self.reductions: dict[Any, Any] = {}

    def __reduce__(self) -> tuple[type, tuple[Bags]]:
        """A pickle holds the data, and none of the products that were made of them."""
        return BagSource, (self.bags,)

    @property
    def matrices(self) -> Floats:
        return augmented_moments(self.bags)

    def n_values(self, n_columns: int) -> int:
        """How many numbers a product reads: the stored moments' or the instances', whichever is cheaper."""
        stored = int(np.prod(self.shape))
        instances = self.bags.n_instances * self.bags.n_features
        # A product reads the instances once, and works on them for each column, or wide ones for several.
        sharing = _WIDE_SHARING if self.bags.n_features >= WIDE_FEATURES else 1
        is_cheaper = stored <= max(instances * (0.5 + n_columns / sharing), BLOCK_VALUES)
        fits = stored <= instances or 8 * stored <= memory_budget() / 4
        return stored if is_cheaper and fits else instances

    def products(self, n_columns: int) -> Products:
        """For solvers that multiply by about `n_columns` vectors at a time."""
        if self._products is None:
            if self.n_values(n_columns) == np.prod(self.shape):
                self._products = StoredMoments(self.matrices)
            else:
                self._products = InstanceProducts(self.bags)
        return self._products

    def scorer(self, chosen: Ints) -> Scorer:
        """`Products.scores` for the `chosen` bags, which reads no others."""
        if self._products is not None:
            return self._products.scores_of(chosen, False)
        return InstanceProducts(self.bags._take(chosen).load()).scores


class MatrixSource:
    """A copy of the user's `matrices`, whose `shape` is (n, a, b). Its methods are those of `BagSource`."""

    n_constants = 0

    def __init__(self, given: Any) -> None:
        self.matrices = np.array(as_numbers(given, "the array of matrices"), np.float64, order="C")
        self.matrices.flags.writeable = False
        self.shape = self.matrices.shape
        if len(self.shape) != 3 or not self.matrices.size:
            raise InputError(f"matrices must have the shape (n_matrices, rows, columns), not {self.shape}")
        if (bad := ~(np.abs(self.matrices) < _LARGEST_ENTRY)).any():
            index, *entry = np.argwhere(bad)[0].tolist()
            raise InputError(f"entry {entry} of matrix {index} is NaN, infinite or too large to square")
        self._products = StoredMatrices(self.matrices)
        self.reductions: dict[Any, Any] = {}

    def __reduce__(self) -> tuple[type, tuple[Floats]]:
        return MatrixSource, (self.matrices,)

    @cached_property
    def first_head(self) -> Floats:
        """Roughly the unit vector r for which Tᵢ r varies most: a few steps of the power method."""
        rows = (self.matrices - self.matrices.mean(axis=0)).reshape(-1, self.shape[2])
        head = np.random.default_rng(0).standard_normal(int(self.shape[2]))
        for _ in range(_POWER_STEPS):
            moved = rows @ head @ rows
            if moved.any():
                head = moved
            head /= np.abs(head).max()
        return head / np.linalg.norm(head)

    def n_values(self, n_columns: int) -> int:
        return self.matrices.size

    def products(self, n_columns: int) -> Products:
        return self._products

    def scorer(self, chosen: Ints) -> Scorer:
        return self._products.scores_of(chosen, False)


class DerivedSource:
    """The `stated` matrices less a common one, over `unit`. `formed()` gives them as an array."""

    def __init__(
        self, stated: "Source", products: Products, formed: Callable[[], Floats], unit: float
    ) -> None:
        self.shape: tuple[int, ...] = stated.shape
        self.n_constants: int = stated.n_constants
        self.reductions: dict[Any, Any] = {}
        self._products = products
        self._formed = formed
        self.first_head: Floats = stated.first_head
        if isinstance(stated, BagSource):
            # Centring and scaling the moments leaves each instance's weight as it is.
            self.bags = stated.bags
            # Large instances have means that are small beside their moments, so their head keeps its size.
            self.first_head = self.first_head * max(unit, 1.0) ** 0.5

    @property
    def matrices(self) -> Floats:
        return self._formed()

    def n_values(self, n_columns: int) -> int:
        return self._products.n_values

    def products(self, n_columns: int) -> Products:
        return self._products

    def scorer(self, chosen: Ints) -> Scorer:
        return self._products.scores_of(chosen, False)


Source = BagSource | MatrixSource | DerivedSource
