"""Finding copies of a bag, which must stay on one side of every fold."""

from functools import partial

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wgi.core._engine.lazy import MappedBags, view_of
from wgi.core._engine.passes import accumulate
from wgi.core.bags import Bags
from wgi.core.types import Array, Ints

# Unless the features are counts or bits, this many tell nearly all bags apart.
_GLANCED_FEATURES = 2
# SplitMix64's multipliers.
_MULTIPLIERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


class Copies(np.ndarray):
    """Groups that nobody gave: a number for each bag, which only its copies share."""


def join_copies(bags: Bags, groups: Array | None = None) -> Array | None:
    """The groups to keep whole in folds, so that no bag is tested after training on a copy of it.

    Copies have the same instances, in any order. Without any, this is `groups` itself. Otherwise it is a
    number for each bag, in which groups that share a copy are one; they are `Copies` if none were given.
    """
    n_bags = len(bags)
    positions = np.arange(n_bags)
    originals = first_copies(bags)
    if (originals == positions).all():
        return groups
    if groups is None:
        return originals.view(Copies)
    _, firsts, codes = np.unique(np.asarray(groups), return_index=True, return_inverse=True)
    if (codes[originals] == codes).all():
        return groups
    links = coo_array((np.ones(n_bags), (codes, codes[originals])), shape=(len(firsts), len(firsts)))
    joined = connected_components(links, directed=False)[1][codes]
    return joined.view(Copies) if isinstance(groups, Copies) else joined


def first_copies(bags: Bags) -> Ints:
    """For each bag, the position of the first that has the same instances in any order.

    Only bags that share their size are read, and only those that also agree in a few features are read whole.
    """
    while isinstance(bags, MappedBags):
        # Copies stay copies under a map, so it need not be computed.
        bags = bags.source
    keys = bags.sizes.astype(np.uint64)
    for n_features in (_GLANCED_FEATURES, bags.n_features):
        _, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
        is_shared = counts[codes] > 1
        if not is_shared.any():
            return np.arange(len(bags))
        # Gathering most of the bags would cost more than reading all in place.
        is_read = is_shared if 2 * is_shared.sum() < len(bags) else np.ones(len(bags), dtype=bool)
        keys[is_read] += _leading_hashes(view_of(bags, is_read), n_features)
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[codes]


def bag_hashes(bags: Bags) -> Array:
    """64 bits for each bag, which only its copies share, in any data set."""
    return bags.sizes.astype(np.uint64) + _leading_hashes(bags, bags.n_features)


def _leading_hashes(bags: Bags, n_features: int) -> Array:
    return accumulate(partial(_hashes, n_features), np.append, bags, block_scale=4, as_stored=True)


def _hashes(n_features: int, block: Bags) -> Array:
    """64 bits for each bag's leading features. A sum of whole numbers is exact in any order."""
    # Adding 0 turns −0 into 0.
    bits = np.add(block.instances[:, :n_features], 0.0, dtype=np.float64).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    factors = _mixed(np.arange(1, bits.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    return np.add.reduceat(_mixed(bits @ factors + factors[0]), block.offsets[:-1])


def _mixed(values: Array) -> Array:
    for multiplier in _MULTIPLIERS:
        values = (values ^ (values >> np.uint64(31))) * np.uint64(multiplier)
    return values ^ (values >> np.uint64(31))
