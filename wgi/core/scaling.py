"""The spread of the instances, in mergeable passes, and what is judged against it.

- A weight of k counts a bag's instances k times, so 0 leaves them out.
- Noise is a pooled statistic that differs between bags by no more than rounding the instances moves it,
  or a feature that varies only in its last digit.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wgi.core._engine.compiled.sums import mean_and_squares
from wgi.core._engine.lazy import map_instances, scaled, view_of
from wgi.core._engine.passes import accumulate
from wgi.core._engine.sampling import rows_in_block, spaced_bags
from wgi.core._engine.segments import cached_spans
from wgi.core.bags import Bags, for_kernel, unchecked_bags
from wgi.core.checks import as_array
from wgi.core.errors import InputError
from wgi.core.extremes import Fences, ends_of, fences_of, neutralized
from wgi.core.labels import without_weightless
from wgi.core.types import Array, Floats, Ints
from wgi.migrations import former_names

__getattr__ = former_names(__name__)

SAMPLED_ROWS = 2048
# The central range leaves out this fraction at each end. It takes some distinct values to tell one.
_TAIL = 0.05
_FEWEST_DISTINCT = 8
# Robust scaling clips this many widths of the central range beyond its ends.
_CLIPPED_BEYOND = 0.5
_SAMPLED_BAGS = 32
_SAMPLED_VALUES = 1 << 18
# The rounding step, in units of the spread within bags. No data is trusted beyond about six digits,
# and a coarser step than the upper end is the data's own, as with counts.
_ROUNDING_STEPS = (1e-5, 0.03)


@dataclass(frozen=True)
class Spread:
    """The total weight, mean and sum of squared deviations of some rows."""

    count: float
    mean: Floats
    squares: Floats

    @staticmethod
    def of(rows: Floats, weights: Floats | None = None) -> Spread:
        """The `weights` must be positive."""
        count = len(rows) if weights is None else weights.sum()
        masses = np.full(len(rows), 1 / count) if weights is None else weights / count
        rows = for_kernel(rows)
        offsets = np.array([0, len(rows)])
        both = np.empty((1, 2 * rows.shape[1]))
        # Measuring from the first row leaves a constant feature with no deviation at all.
        mean_and_squares(rows, offsets, masses, rows[0].astype(np.float64), np.array([count], float), both)
        return Spread(count, *both.reshape(2, -1))

    def merge(self, other: Spread) -> Spread:
        count = self.count + other.count
        shift = other.mean - self.mean
        fraction = other.count / count
        squares = self.squares + other.squares + self.count * fraction * shift**2
        return Spread(count, self.mean + fraction * shift, squares)

    @property
    def scale(self) -> Floats:
        """The standard deviation, or 1 for a feature that is constant to rounding."""
        deviation = np.sqrt(self.squares / self.count)
        if not np.isfinite(deviation).all():
            feature = np.argmax(~np.isfinite(deviation))
            raise InputError(f"feature {feature} is too large to square in float64: rescale it")
        return np.where(deviation > 1e-14 * np.abs(self.mean), deviation, 1.0)

    @property
    def common_scale(self) -> Floats:
        """`scale` for columns in like units, where one far below the rest is rounding noise."""
        scale = self.scale
        return np.where(self.squares > 1e-26 * self.squares.max(), scale, scale.max())


def instance_spread(bags: Bags, weights: Floats | None = None) -> Spread:
    if weights is not None:
        weights, bags = without_weightless(weights, bags)
    return accumulate(_block_spread, Spread.merge, bags, by_bag=weights, as_stored=True)


def standardized(bags: Bags) -> Bags:
    """The bags with zero mean and unit variance over all of their instances."""
    spread = instance_spread(bags)
    return scaled(bags, spread.mean, spread.scale)


def _block_spread(block: Bags, weights: Floats | None = None) -> Spread:
    return Spread.of(block.instances, None if weights is None else np.repeat(weights, block.sizes))


@dataclass(frozen=True)
class Survey:
    """From one pass: the instances' spread, a random sample of them, and the `ends` of each feature."""

    spread: Spread
    sample: Floats
    ends: Floats

    @staticmethod
    def of(bags: Bags, weights: Floats) -> Survey:
        """The `weights` must be positive."""
        n_rows = min(bags.n_instances, SAMPLED_ROWS)
        rows = np.sort(np.random.default_rng(0).choice(bags.n_instances, n_rows, replace=False))
        by_bag = np.column_stack([weights, bags.offsets[:-1]])
        return accumulate(
            partial(_block_survey, rows), Survey.merge, bags, by_bag=by_bag, block_scale=4, as_stored=True
        )

    def merge(self, other: Survey) -> Survey:
        ends = np.array([np.minimum(self.ends[0], other.ends[0]), np.maximum(self.ends[1], other.ends[1])])
        with np.errstate(over="ignore", invalid="ignore"):
            return Survey(self.spread.merge(other.spread), np.vstack([self.sample, other.sample]), ends)

    def clipping(self, robust: bool) -> Floats | None:
        """Limits (2, m) that shut out float32's rounding of a constant and, if `robust`, outlying values."""
        mean = self.spread.mean
        deviation = np.sqrt(self.spread.squares / self.spread.count)
        is_noise = (deviation > 0) & (deviation < np.finfo(np.float32).eps / 2 * np.abs(mean))
        values = self.sample[:, is_noise]
        with np.errstate(over="ignore"):
            # Whole numbers are exact, and so are values with more digits than float32 has.
            is_noise[is_noise] = (values == values.astype(np.float32)).all(axis=0) & (values % 1).any(axis=0)
        if not robust and not is_noise.any():
            return None
        limits = _robust_limits(self.sample) if robust else [[-np.inf], [np.inf]]
        return np.where(is_noise, mean, limits)


class Scaling(NamedTuple):
    """What standardising learns: the `spread` of the instances that `fences` and `limits` let through.

    Bags without weight count for nothing, nor for whether all `is_within_fences`.
    """

    fences: Floats | None
    limits: Floats | None
    spread: Spread
    is_within_fences: bool

    @staticmethod
    def of(bags: Bags, weights: Floats, y: Any, robust: bool) -> Scaling:
        """`y` has the targets, or is None. `robust` limits leave no need for fences."""
        is_counted = weights > 0
        bags = view_of(bags, is_counted)
        weights = weights[is_counted]
        survey = Survey.of(bags, weights)
        fences = None
        if not robust:
            with np.errstate(over="ignore", invalid="ignore"):
                fences = fences_of(bags, survey.sample, survey.ends, _rows_of(y, is_counted))
        is_crossed = fences is not None and Fences(*fences).may_be_crossed(survey.ends).any()
        if fences is not None and is_crossed:
            bags = neutralized(bags, fences)
            survey = Survey.of(bags, weights)
        limits = survey.clipping(robust)
        spread = survey.spread if limits is None else instance_spread(clipped(bags, limits), weights)
        return Scaling(fences, limits, spread, not is_crossed)


def _rows_of(y: Any, chosen: Array) -> Array | None:
    """None unless `y` has a row a bag. It is for the steps that learn from it to say what is wrong."""
    targets = np.asarray(as_array(y), dtype=object)
    return targets[chosen] if targets.ndim in (1, 2) and len(targets) == len(chosen) else None


def _robust_limits(sample: Floats) -> Floats:
    """(2, m): each feature's central range, widened at each end by a part of its width.

    The range holds most of the values and most of the distinct values, so that it spans the rare
    values of a sparse feature too.
    """
    ordered = np.sort(np.ascontiguousarray(sample.T))
    ranks = np.cumsum(np.diff(ordered, prepend=ordered[:, :1]) > 0, axis=1)
    last = ordered.shape[1] - 1
    top = ranks[:, -1:]
    cut = int(np.ceil(_TAIL * last))
    distinct_cut = np.ceil(_TAIL * top)
    features = np.arange(len(ordered))
    low = ordered[features, np.minimum(cut, np.argmax(ranks >= distinct_cut, axis=1))]
    high = ordered[features, np.maximum(last - cut, np.argmax(ranks >= top - distinct_cut, axis=1))]
    margin = np.where(top[:, 0] + 1 >= _FEWEST_DISTINCT, _CLIPPED_BEYOND * (high - low), np.inf)
    return np.array([low - margin, high + margin])


def _block_survey(rows: Ints, block: Bags, by_bag: Floats) -> Survey:
    with np.errstate(over="ignore"):
        spread = _block_spread(block, by_bag[:, 0])
    return Survey(spread, rows_in_block(rows, block, by_bag[:, 1]), ends_of(block.instances))


def clipped(bags: Bags, limits: Floats | None) -> Bags:
    return bags if limits is None else map_instances(bags, partial(_clip, limits), bags.n_features)


def _clip(limits: Floats, block: Bags) -> Floats:
    return np.clip(block.instances, limits[0], limits[1])


def rounding_noise(bags: Bags, pool: Callable[[Bags], Floats]) -> tuple[Floats, Floats]:
    """The pooled vectors of a few of the bags, and the spread of each column that rounding could explain.

    A feature's rounding step is the least gap between its values. The bags are pooled again with errors
    of that size, so the rule holds for any statistic, and in any units.
    """
    sample = bags[spaced_bags(bags, 2, _SAMPLED_BAGS, _SAMPLED_VALUES)].load()
    rows = sample.instances
    pooled = pool(sample)
    rounded = rows.copy()
    # A few features at a time, since one long bag may be a good part of the memory.
    for features in cached_spans(bags.n_features, len(rows)):
        rounded[:, features] += _rounding_errors(rows[:, features], sample.offsets)
    moves = pool(unchecked_bags(rounded, sample.offsets)) - pooled
    return pooled, 3 * np.sqrt(np.square(moves).mean(axis=0))


def _rounding_errors(rows: Floats, offsets: Ints) -> Floats:
    sizes = np.diff(offsets)
    means = np.add.reduceat(rows, offsets[:-1]) / sizes[:, None]
    within = (rows - np.repeat(means, sizes, axis=0)).std(axis=0)
    gaps = np.diff(np.sort(rows, axis=0), axis=0)
    step = np.clip(gaps.min(axis=0, where=gaps > 0, initial=np.inf), *np.outer(_ROUNDING_STEPS, within))
    # Equal values round alike, so each error is a scrambled function of its value.
    return step * (np.sqrt(2) * (rows - rows[0]) / np.where(step > 0, step, 1.0) % 1 - 0.5)
