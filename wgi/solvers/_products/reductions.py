"""The data of a presolved problem: in the span of the instances, centred, and in a unit near 1.

Each change is made only where it pays, which a small sample decides, so ordinary data are not copied. A
function that changes nothing gives None.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from wgi.core._engine.lazy import scaled
from wgi.core._engine.limits import memory_budget
from wgi.core.augmented_moments import augmented_moments
from wgi.core.bags import EAGER_VALUES, Bags, unchecked_bags
from wgi.core.integration import integrate
from wgi.core.types import Floats, Ints
from wgi.solvers._products import Products
from wgi.solvers._products.centred import Centred, Shifted, uncentred
from wgi.solvers._products.gathered import GatheredSource
from wgi.solvers._products.sources import BagSource, DerivedSource, MatrixSource, Source
from wgi.solvers._products.stored import StoredMatrices

# Orthonormal columns, dense or sparse. None is the identity.
Basis = Any
# ⟨Wₗ, M⟩ for each score, from w and r, where M was subtracted from every matrix.
Offset = Callable[[Floats, Floats], Floats]

# With fewer dimensions than this, none is worth removing.
_LEAST_WIDTH = 64
# The most that a rotation, and that dropping zero features, may keep of the dimensions.
_ROTATED_SHARE = 0.5
_SELECTED_SHARE = 0.8
# A centre is far from this many spreads on. Bags are not copied, so centring them slows each product.
_FAR_MATRICES = 1.5
_FAR_MOMENTS = 8.0
_FAR_INSTANCES = 3.0
# The solvers are as quick for any entries of these sizes.
_LEAST_SIZE = 1e-2
_GREATEST_SIZE = 1e3
_QR_BLOCK = 32
_SAMPLED = 16
# Fewer matrices are sampled if they have more entries than this.
_LARGE_MATRIX = 4096
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Span(NamedTuple):
    """Data whose w and r are coordinates in the `left` and `right` bases."""

    source: Source
    left: Basis = None
    right: Basis = None


class Standardized(NamedTuple):
    """Data whose matrices are (Āᵢ − M) / `unit`. Without an `offset`, M is zero."""

    source: Source
    unit: float = 1.0
    offset: Offset | None = None


class Extent(NamedTuple):
    """The typical length of a sample's centre, and the typical distance from it."""

    centre: float
    spread: float

    @staticmethod
    def of(sample: Floats) -> "Extent":
        """From medians, so that a few wild rows decide nothing."""
        rows = sample.reshape(len(sample), -1)
        steps = rows[1:] - rows[:-1]
        variance = _positive_median(np.vecdot(steps, steps)) / 2
        return Extent(max(_positive_median(np.vecdot(rows, rows)) - variance, 0.0) ** 0.5, variance**0.5)


def _positive_median(values: Floats) -> float:
    ordered = sorted(filter(None, values.tolist()))
    return ordered[len(ordered) // 2] if ordered else 0.0


def sampled(n: int, count: int = _SAMPLED) -> Ints:
    """Places below n that follow no period of the data's."""
    return np.arange(n) if n <= count else (np.arange(count) * _GOLDEN_RATIO % 1 * n).astype(np.int64)


def _sampled_instances(bags: Bags) -> Floats:
    if bags.in_memory:
        return bags._instances[sampled(bags.n_instances, 2 * _SAMPLED)].astype(np.float64)
    # One bag is read at a time, and neighbours in the sample come from different bags.
    pairs = [bag[[len(bag) // 3, -1]] for bag in map(bags.__getitem__, sampled(len(bags)))]
    return np.stack(pairs, axis=1).reshape(-1, bags.n_features)


def _can_copy(n_values: int) -> bool:
    return 8 * n_values <= memory_budget() / 4


def is_worth_rotating(n_rows: int, width: int) -> bool:
    return width >= _LEAST_WIDTH and n_rows <= _ROTATED_SHARE * width and _can_copy(2 * n_rows * width)


def rotated(rows: Floats) -> tuple[Floats, Floats]:
    """A basis that spans `rows`, and their coordinates in it. A Gram matrix would lose half the digits."""
    n_rows, width = rows.shape
    # On so tall a matrix, the recursive QR is twice as fast as `scipy.linalg.qr`.
    factored, blocks, _ = lapack.dgeqrt(min(_QR_BLOCK, n_rows), rows.T)
    basis, _ = lapack.dgemqrt(factored, blocks, np.eye(width, n_rows, order="F"), overwrite_c=True)
    return basis, np.tril(factored[:n_rows].T)


def in_span(source: Source) -> Span | None:
    if isinstance(source, BagSource):
        return _bags_in_span(source)
    if isinstance(source, MatrixSource):
        n, height, width = source.shape
        if is_worth_rotating(n * height, width):
            basis, rows = rotated(source.matrices.reshape(-1, width))
            return Span(MatrixSource(rows.reshape(n, height, -1)), right=basis)
        if is_worth_rotating(n * width, height):
            basis, columns = rotated(source.matrices.mT.reshape(-1, height))
            return Span(MatrixSource(columns.reshape(n, width, -1).mT), left=basis)
    return None


def _bags_in_span(source: BagSource) -> Span | None:
    bags = source.bags
    if is_worth_rotating(bags.n_instances, bags.n_features):
        basis, instances = rotated(bags.load().instances)
    elif (used := _used_features(bags)) is not None:
        basis = sparse.eye_array(bags.n_features, format="csc")[:, used]
        instances = bags.load().instances.take(used, axis=1)
    else:
        return None
    return Span(BagSource(unchecked_bags(instances, bags.offsets)), basis, basis)


def _used_features(bags: Bags) -> Ints | None:
    """Those that are not zero throughout, if the others are worth dropping."""
    if bags.n_features < _LEAST_WIDTH or bags.n_instances * bags.n_features > EAGER_VALUES:
        return None
    most = _SELECTED_SHARE * bags.n_features
    if np.count_nonzero(_sampled_instances(bags).any(axis=0)) > most:
        return None
    used = np.flatnonzero(bags.load().instances.any(axis=0))
    return used if 0 < len(used) <= most else None


def standardized(source: Source, may_centre: bool, may_scale: bool, n_columns: int) -> Standardized | None:
    """For solvers that multiply by about `n_columns` vectors at a time."""
    if isinstance(source, GatheredSource):
        found = standardized(source.stated, may_centre, may_scale, n_columns)
        return found and found._replace(source=GatheredSource(found.source, source.gathering))
    if isinstance(source, DerivedSource):
        return None
    if isinstance(source, BagSource):
        centre, spread = Extent.of(_sampled_instances(source.bags))
        is_far = may_centre and centre > _FAR_INSTANCES * spread
        if is_far or source.n_values(n_columns) != np.prod(source.shape):
            # Ā varies by the instances' spread in its last column, and elsewhere by that times their size.
            unit = _unit_for(spread * (1 + spread + centre), source) if may_scale else 1.0
            return _of_instances(source, n_columns, is_far, unit)
    products = source.products(n_columns)
    if not isinstance(products, StoredMatrices):
        return None
    count = _SAMPLED if products.matrices[0].size <= _LARGE_MATRIX else _SAMPLED // 3
    centre, spread = Extent.of(products.matrices[sampled(source.shape[0], count)])
    is_far = may_centre and centre > spread * (_FAR_MOMENTS if source.n_constants else _FAR_MATRICES)
    return _of_stored(source, products, is_far, _unit_for(spread, source) if may_scale else 1.0)


def _unit_for(spread: float, source: Source) -> float:
    """A power of four, so that dividing the data by it, and the factors by its root, is exact."""
    size = spread / np.sqrt(source.shape[1] * source.shape[2])
    if not size or _LEAST_SIZE <= size <= _GREATEST_SIZE:
        return 1.0
    return float(4.0 ** np.round(np.log2(size) / 2))


def _of_stored(source: Source, products: StoredMatrices, is_far: bool, unit: float) -> Standardized | None:
    if not is_far and unit == 1:
        return None
    matrices = products.matrices
    centre = np.zeros(source.shape[1:])
    offset = None
    if is_far:
        centre = np.median(matrices[sampled(len(matrices), 4 * _SAMPLED)], axis=0)
        offset = partial(_inner_products, centre)

    def formed() -> Floats:
        return (matrices - centre) / unit

    # A copy loses no digit to the centre. Moments that would lose many are left to `_of_instances`.
    is_copied = isinstance(source, MatrixSource) and _can_copy(matrices.size)
    found: Products = StoredMatrices(formed()) if is_copied else Centred(products, centre, unit)
    return Standardized(DerivedSource(source, found, formed, unit), unit, offset)


def _of_instances(source: BagSource, n_columns: int, is_far: bool, unit: float) -> Standardized | None:
    if not is_far and unit == 1:
        return None
    origin = np.zeros(source.shape[1])
    centred = source
    offset = None
    if is_far:
        origin = np.median(integrate(source.bags, "mean"), axis=0)
        centred = BagSource(scaled(source.bags, origin, np.ones(len(origin))))
        offset = partial(_scores_at, origin)

    bags = centred.bags

    def formed() -> Floats:
        return uncentred(augmented_moments(bags), origin) / unit

    products = Shifted(centred.products(n_columns), origin, unit)
    return Standardized(DerivedSource(source, products, formed, unit), unit, offset)


def _inner_products(centre: Floats, w: Floats, r: Floats) -> Floats:
    return np.tensordot(w, centre @ r)


def _scores_at(origin: Floats, w: Floats, r: Floats) -> Floats:
    """Those of a bag whose one instance is `origin`."""
    return origin @ w @ (origin @ r[:-1] + r[-1])
