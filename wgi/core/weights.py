"""Weighting functions: a number for each instance."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from wgi.core._engine.passes import collect
from wgi.core.bags import Bags, BagsLike, as_bags
from wgi.core.errors import InputError
from wgi.core.types import Floats


def linear_weights(bags: BagsLike, q: ArrayLike, c: ArrayLike) -> Floats:
    r"""A weight for every instance, linear in its features.

    .. math:: \Omega(A) = (A^\top q + c 1) / \eta

    A has a column for each of the bag's η instances. At q = 0 and c = 1 all weights are 1/η.

    Parameters
    ----------
    bags : Bags or sequence of arrays of shape (bag_size, n_features)
        The bags.
    q : array-like of shape (n_features,) or (n_features, n_heads)
        The coefficients of each weighting, or head.
    c : float or array-like of shape (n_heads,)
        The constant of each head.

    Returns
    -------
    ndarray of shape (n_instances,) or (n_instances, n_heads)
        The weights, in the order of `Bags.instances`. They may be negative and need not sum to one.

    References
    ----------
    On Weighted Gaussian Integration of Feature Bags (2015).
    """
    bags = as_bags(bags)
    slopes, constants = checked_head(q, c, bags.n_features)
    on_block = partial(_linear_weights, slopes, constants)
    return collect(on_block, bags, slopes.shape[1:], row_an_instance=True, block_scale=4)


def checked_head(q: ArrayLike, c: ArrayLike, n_features: int) -> tuple[Floats, Floats]:
    slopes = np.asarray(q, dtype=np.float64)
    constants = np.asarray(c, dtype=np.float64)
    if slopes.ndim not in (1, 2) or len(slopes) != n_features:
        raise InputError(f"q has shape {slopes.shape}, but the bags have {n_features} features")
    if constants.ndim > 1 or constants.size not in (1, slopes[0].size):
        raise InputError(f"c must hold one number a head of q {slopes.shape}, not shape {constants.shape}")
    if not (np.isfinite(slopes).all() and np.isfinite(constants).all()):
        raise InputError("q and c must be finite")
    return slopes, constants


def _linear_weights(q: Floats, c: Floats, block: Bags, out: Floats) -> None:
    np.matmul(block.instances, q, out=out)
    out += c
    sizes = block.sizes
    np.divide(out.T, np.repeat(sizes.astype(np.float64), sizes), out=out.T)


def softmax_within_bags(block: Bags, logits: Floats) -> Floats:
    """Weights (N, k) that are positive and sum to one in each bag."""
    starts = block.offsets[:-1]
    sizes = block.sizes
    weights = np.exp(logits - np.repeat(np.maximum.reduceat(logits, starts), sizes, axis=0))
    weights /= np.repeat(np.add.reduceat(weights, starts), sizes, axis=0)
    return weights


def unweighted_head(n_features: int) -> Floats:
    """r = [q; c] at q = 0, c = 1."""
    return np.append(np.zeros(n_features), 1.0)


def canonical_heads(r: Floats, mean_instance: Floats) -> Floats:
    """Each head of `r` (m+1, k) at unit length, signed so that the bags' mean total weight is positive.

    `mean_instance` is the mean of the training bags' means. Where the total weight is zero to rounding,
    the largest entry is made positive. A zero head becomes the unweighted one.
    """
    lengths = np.linalg.norm(r, axis=0)
    heads = np.where(lengths > 0, r / np.where(lengths > 0, lengths, 1), unweighted_head(len(r) - 1)[:, None])
    augmented = np.append(mean_instance, 1.0)
    total = augmented @ heads
    largest = heads[np.abs(heads).argmax(axis=0), np.arange(heads.shape[1])]
    is_zero = np.abs(total) <= 1e-12 * np.maximum(1.0, np.abs(augmented) @ np.abs(heads))
    return heads * np.sign(np.where(is_zero, largest, total))
