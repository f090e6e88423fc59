"""The mean and spread of all instances in one mergeable pass, and standardising by them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from wgi.core.bags import Bags
from wgi.core.lazy import map_instances
from wgi.core.passes import accumulate
from wgi.core.types import Floats


@dataclass(frozen=True)
class Spread:
    """The count, mean and sum of squared deviations of some rows."""

    count: int
    mean: Floats
    squares: Floats

    @staticmethod
    def of(rows: Floats) -> Spread:
        # Measuring from the first row leaves a constant feature with no deviation at all.
        centred = rows - rows[0]
        shift = np.einsum("ij->j", centred) / len(rows)
        centred -= shift
        return Spread(len(rows), rows[0] + shift, np.einsum("ij,ij->j", centred, centred))

    def merge(self, other: Spread) -> Spread:
        count = self.count + other.count
        shift, share = other.mean - self.mean, other.count / count
        squares = self.squares + other.squares + self.count * share * shift**2
        return Spread(count, self.mean + share * shift, squares)

    @property
    def scale(self) -> Floats:
        """The standard deviation, or 1 for a feature that is constant to rounding."""
        deviation = np.sqrt(self.squares / self.count)
        if not np.isfinite(deviation).all():
            feature = np.argmax(~np.isfinite(deviation))
            raise ValueError(f"feature {feature} is too large to square in float64: rescale it")
        return np.where(deviation > 1e-14 * np.abs(self.mean), deviation, 1.0)

    @property
    def common_scale(self) -> Floats:
        """`scale` for columns in like units, where one far below the rest is rounding noise."""
        scale = self.scale
        return np.where(self.squares > 1e-26 * self.squares.max(), scale, scale.max())


def instance_spread(bags: Bags) -> Spread:
    return accumulate(_block_spread, Spread.merge, bags)


def standardized(bags: Bags) -> Bags:
    """The bags with zero mean and unit variance over all of their instances."""
    spread = instance_spread(bags)
    return map_instances(bags, partial(shift_and_scale, spread.mean, spread.scale), bags.n_features)


def shift_and_scale(mean: Floats, scale: Floats, block: Bags) -> Floats:
    centred = block.instances - mean
    centred *= 1.0 / scale
    return centred


def _block_spread(block: Bags) -> Spread:
    return Spread.of(block.instances)
