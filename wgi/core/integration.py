"""Integration: each bag to one vector of its weighted mean and (co)variance."""

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import ArrayLike

from wgi.core._engine.compiled.sums import mean_and_squares
from wgi.core._engine.limits import require_memory
from wgi.core._engine.passes import collect
from wgi.core._engine.segments import equal_size_batches, uniform_weights
from wgi.core.bags import Bags, BagsLike, as_bags, for_kernel
from wgi.core.checks import check_number
from wgi.core.errors import InputError
from wgi.core.types import Floats

# Blocks large enough that threads seldom wait for the interpreter, and to batch bags of equal size.
BLOCK_SCALE = 32
# The length of each statistic of m features.
STATISTICS: dict[str, Callable[[int], int]] = {
    "mean": lambda m: m,
    "var": lambda m: m,
    "cov": lambda m: m * (m + 1) // 2,
    "mean_var": lambda m: 2 * m,
    "mean_cov": lambda m: m * (m + 3) // 2,
    "log_cov": lambda m: (m + 1) * (m + 2) // 2,
}


def integrate(
    bags: BagsLike,
    statistic: str = "mean_var",
    weights: ArrayLike | None = None,
    as_printed: bool = False,
    *,
    epsilon: float = 0.1,
) -> Floats:
    r"""Pool each bag into one vector of its weighted mean and variance or covariance.

    .. math:: \mu = A\omega, \qquad
        \Sigma = \frac{\eta}{\eta - 1} (A - \mu 1^\top) \operatorname{diag}(\omega) (A - \mu 1^\top)^\top

    A has a column for each of the bag's η instances, and ω is their weights. With ω = 1/η these are
    `numpy.mean` and `numpy.cov`. A bag of one instance has Σ = 0.

    Parameters
    ----------
    bags : Bags or sequence of arrays of shape (bag_size, n_features)
        The bags.
    statistic : {"mean_var", "mean", "var", "cov", "mean_cov", "log_cov"}, default="mean_var"
        `var` is the diagonal of Σ and `cov` its upper triangle, row by row. `mean_var` and `mean_cov` put μ
        first. `log_cov` is the upper triangle of logm(Σₜ ωₜ [aₜ; 1][aₜ; 1]ᵀ + `epsilon` I), and needs ω ≥ 0.
    weights : array-like of shape (n_instances,) or (n_instances, n_heads), optional
        The weights ω, in the order of `Bags.instances`; 1/η by default. They may be negative and need not sum
        to one, so a weighted variance can be negative.
    as_printed : bool, default=False
        Divide Σ by η, as the original note does.
    epsilon : float, default=0.1
        What `log_cov` adds to every eigenvalue.

    Returns
    -------
    ndarray of shape (n_bags, n_heads * length)
        Each head's statistic in turn. For m features, the length is m for `mean` and `var`, 2m for
        `mean_var`, m(m+1)/2 for `cov`, m(m+3)/2 for `mean_cov` and (m+1)(m+2)/2 for `log_cov`.

    References
    ----------
    - On Weighted Gaussian Integration of Feature Bags (2015).
    - Arsigny, Fillard, Pennec and Ayache, Geometric means in a novel vector space structure on symmetric
      positive-definite matrices (2007).
    """
    bags = as_bags(bags)
    heads = None if weights is None else _checked_weights(weights, bags, statistic)
    length = output_length(bags, statistic, 1 if heads is None else heads.shape[1])
    epsilon = check_number("epsilon", epsilon)
    on_block = partial(_integrate_block, statistic, as_printed, epsilon)
    return collect(on_block, bags, (length,), by_instance=heads, block_scale=BLOCK_SCALE, as_stored=True)


def output_length(bags: Bags, statistic: str, n_heads: int, copies: int = 1) -> int:
    """The length of a pooled vector. Refuses where `copies` of all the vectors would not fit in memory."""
    if not isinstance(statistic, str) or statistic not in STATISTICS:
        raise InputError(f"unknown statistic {statistic!r}: choose from {', '.join(STATISTICS)}")
    is_matrix = statistic.endswith("cov")
    m = bags.n_features
    length = n_heads * STATISTICS[statistic](m)
    require_memory(
        copies * len(bags) * length + (12 * m * m if is_matrix else 0),
        f"{statistic} of {len(bags):,} bags with {m:,} features",
        "Use mean_var, or reduce the features first with PCA." if is_matrix else "Use fewer bags.",
    )
    return length


def column_names(statistic: str, features: list[str]) -> list[str]:
    """The name of each entry of one head's pooled vector."""
    if statistic == "log_cov":
        return [f"log_cov({a},{b})" for a, b in combinations_with_replacement([*features, "1"], 2)]
    return [
        f"{part}({','.join(names)})"
        for part in statistic.split("_")
        for names in combinations_with_replacement(features, 2 if part == "cov" else 1)
    ]


def _checked_weights(weights: ArrayLike, bags: Bags, statistic: str) -> Floats:
    given = np.asarray(weights, dtype=np.float64)
    if given.ndim not in (1, 2) or len(given) != bags.n_instances or given.size == 0:
        raise InputError(
            f"weights must have shape ({bags.n_instances},) or ({bags.n_instances}, heads), "
            f"a row an instance, not {given.shape}"
        )
    heads = given.reshape(len(given), -1)
    faults = {"a NaN or infinite weight": ~np.isfinite(heads)}
    if statistic == "log_cov":
        faults["a negative weight, and log_cov needs non-negative weights"] = heads < 0
    for fault, found in faults.items():
        if found.any():
            bag = np.searchsorted(bags.offsets, np.argmax(found.any(axis=1)), side="right") - 1
            raise InputError(f"bag {bag} has {fault}")
    return heads


def _integrate_block(
    statistic: str, as_printed: bool, epsilon: float, block: Bags, out: Floats, heads: Floats | None = None
) -> None:
    heads = uniform_weights(block)[:, None] if heads is None else heads
    for weights, own in zip(heads.T, np.hsplit(out, heads.shape[1]), strict=True):
        if statistic == "mean":
            own[:] = weighted_means(block, weights)
        elif statistic == "log_cov":
            _log_cov(block, weights, epsilon, own)
        else:
            fill = _mean_cov if statistic.endswith("cov") else _mean_var
            fill(block, weights, spread_factor(block, as_printed), own)


def spread_factor(block: Bags, as_printed: bool = False) -> Floats:
    """η/(η−1), or 1/(η−1) as printed, as a column; zero for a bag of one instance."""
    sizes = block.sizes
    numerator = 1 if as_printed else sizes
    return np.where(sizes > 1, numerator / np.maximum(sizes - 1, 1), 0.0)[:, None]


def weighted_means(block: Bags, weights: Floats) -> Floats:
    """Σ ω a for bags in one array: (n, m)."""
    return _sum_into(np.empty((len(block), block.n_features)), block, weights, np.empty(0))


def _sum_into(out: Floats, block: Bags, weights: Floats, factors: Floats) -> Floats:
    weights = np.require(weights, requirements=["C", "W"])
    origin = np.zeros(block.n_features)
    mean_and_squares(for_kernel(block.instances), block.offsets, weights, origin, factors, out)
    return out


def _mean_var(block: Bags, weights: Floats, factor: Floats, out: Floats) -> None:
    """Fill `out` with the variances, after the means if it has room for them."""
    shape = (len(block), 2 * block.n_features)
    factors = factor[:, 0]
    if out.shape == shape and out.flags.c_contiguous:
        _sum_into(out, block, weights, factors)
    else:
        out[:] = _sum_into(np.empty(shape), block, weights, factors)[:, -out.shape[1] :]


def _mean_cov(block: Bags, weights: Floats, factor: Floats, out: Floats) -> None:
    """Fill `out` with the covariances, after the means if it has room for them."""
    m = block.n_features
    upper = _upper_triangle(m)
    mean = weighted_means(block, weights)
    for members, rows in equal_size_batches(block):
        centred = block.instances.take(rows, axis=0) - mean[members, None]
        scaled = centred * (weights[rows] * factor[members])[:, :, None]
        out[members, -len(upper) :] = (scaled.mT @ centred).reshape(len(members), -1)[:, upper]
    if out.shape[1] > len(upper):
        out[:, :m] = mean


def _log_cov(block: Bags, weights: Floats, epsilon: float, out: Floats) -> None:
    m = block.n_features
    upper = _upper_triangle(m + 1)
    for members, rows in equal_size_batches(block):
        root = np.ones((*rows.shape, m + 1))
        root[:, :, :m] = block.instances.take(rows, axis=0)
        root *= np.sqrt(weights[rows])[:, :, None]
        out[members] = _log_of_gram(root, epsilon).reshape(len(members), -1)[:, upper]


def _log_of_gram(root: Floats, epsilon: float) -> Floats:
    """logm(RᵀR + εI) for a stack of R."""
    size, width = root.shape[1:]
    if size >= width and np.abs(root).max() ** 2 < 1e4 * epsilon:
        values, vectors = np.linalg.eigh(root.mT @ root)
        directions = vectors.mT
    else:
        # The SVD is cheaper for small bags, and keeps the small eigenvalues that squaring would lose.
        _, singular, directions = np.linalg.svd(root, full_matrices=False)
        values = singular**2
    logs = np.log1p(np.maximum(values, 0.0) / epsilon)
    return (directions.mT * logs[:, None, :]) @ directions + np.log(epsilon) * np.eye(width)


def _upper_triangle(size: int) -> np.ndarray:
    return np.flatnonzero(np.tri(size, dtype=bool).T)
