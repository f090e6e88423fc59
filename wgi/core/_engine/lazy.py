"""Bags whose instances are computed only when a block of them is needed, and views that copy nothing."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import partial

import numpy as np

from wgi.core._engine.compiled.sums import standardize
from wgi.core._engine.segments import cached_spans
from wgi.core._engine.sharded import ShardedArray
from wgi.core.bags import EAGER_VALUES, Bags, LazyBags, StoredBags, for_kernel, unchecked_bags
from wgi.core.types import Array, Floats, Ints
from wgi.migrations import Versioned


class MappedBags(Versioned, LazyBags):
    """`source` with `function`, which gives a block's new instances, applied on demand.

    With `as_stored`, the function takes float32 too.
    """

    def __init__(
        self, source: Bags, function: Callable[[Bags], Floats], n_features: int, as_stored: bool = False
    ) -> None:
        self.source = source
        self.function = function
        self.as_stored = as_stored
        self.offsets = source.offsets
        self.n_features = n_features

    @property
    def widest(self) -> int:
        source = self.source
        return max(self.n_features, source.widest if isinstance(source, LazyBags) else source.n_features)

    def gather(self) -> Bags:
        block = self.source._as_stored() if self.as_stored else self.source.load()
        return unchecked_bags(self.function(block), self.offsets)

    def _slice(self, start: int, stop: int) -> Bags:
        return self._over(self.source._slice(start, stop))

    def _take(self, indices: Ints) -> Bags:
        return self._over(self.source._take(indices))

    def _over(self, source: Bags) -> Bags:
        mapped = copy(self)
        mapped.source = source
        mapped.offsets = source.offsets
        return mapped


class ScaledBags(MappedBags):
    """(`source` − `mean`) / `scale`. A pass that is made many times can scale its sums instead."""

    def __init__(self, source: Bags, mean: Floats, scale: Floats) -> None:
        super().__init__(source, partial(shift_and_scale, mean, scale), source.n_features, as_stored=True)
        self.mean = mean
        self.scale = scale

    @staticmethod
    def of(bags: Bags, mean: Floats, scale: Floats) -> ScaledBags:
        """Two scalings in a row become one."""
        if isinstance(bags, ScaledBags):
            return ScaledBags(bags.source, bags.mean + mean * bags.scale, bags.scale * scale)
        return ScaledBags(bags, mean, scale)


def shift_and_scale(mean: Floats, scale: Floats, block: Bags) -> Floats:
    rows = for_kernel(block.instances)
    out = np.empty(rows.shape)
    # The kernel checks no bounds, and a stored model may be damaged.
    shift, factor = np.broadcast_to([mean, 1.0 / scale], (2, block.n_features))
    standardize(rows, for_kernel(shift), for_kernel(factor), out)
    return out


def map_instances(bags: Bags, function: Callable[[Bags], Floats], n_features: int) -> Bags:
    """Bags of the same sizes with new instances: computed now if they are few, else on demand."""
    return _computed_if_few(MappedBags(bags, function, n_features))


def scaled(bags: Bags, mean: Floats, scale: Floats) -> Bags:
    return _computed_if_few(ScaledBags(bags, mean, scale))


def projected(bags: Bags, mean: Floats, components: Floats) -> Bags:
    """(a − `mean`) along each row of `components`."""
    if isinstance(bags, ScaledBags):
        return projected(bags.source, bags.mean + mean * bags.scale, components / bags.scale)
    return _computed_if_few(
        MappedBags(bags, partial(project, mean, components), len(components), as_stored=True)
    )


def project(mean: Floats, components: Floats, block: Bags) -> Floats:
    out = np.empty((block.n_instances, len(components)))
    rows = block.instances
    for span in cached_spans(*rows.shape):
        np.matmul(rows[span] - mean, components.T, out=out[span])
    return out


def _computed_if_few(mapped: MappedBags) -> Bags:
    is_few = mapped.source.in_memory and mapped.n_instances * mapped.n_features <= EAGER_VALUES
    return mapped.gather() if is_few else mapped


def view_of(bags: Bags, mask: Array) -> Bags:
    """For one pass over `bags[mask]`: the same bags, with no copy of their instances."""
    if mask.all():
        return bags
    if isinstance(bags, MappedBags):
        return bags._over(view_of(bags.source, mask))
    if bags.in_memory:
        return bags._with_same_features(
            StoredBags(bags._instances, bags.offsets[:-1][mask], bags.sizes[mask])
        )
    return bags[mask]


def held_if_small(bags: Bags) -> Bags:
    """For many passes over `bags`: in memory if they are few, and else as they are."""
    return bags.load() if bags.n_instances * bags.n_features <= EAGER_VALUES else bags


def is_memory_mapped(bags: Bags) -> bool:
    """Whether the instances lie in a user's memory map, which no fingerprint guards as it does shards."""
    if isinstance(bags, MappedBags):
        return is_memory_mapped(bags.source)
    return not bags.in_memory and not isinstance(getattr(bags, "storage", None), ShardedArray)
