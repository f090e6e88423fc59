"""Isolated extremes, such as a −9999 among values near 1, which would flatten a scaled feature.

A feature's usual range ends at the first wide gap in its values. Beyond that gap, a code for a missing value
counts as the feature's median, and any other value as the end of the usual range. Far values belong to the
usual range if they go with the targets, as rare informative instances do, or if most bags have one, as with a
language model's first token.
"""

from __future__ import annotations

import operator
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from wgi.core._engine.compiled.sums import least_and_greatest
from wgi.core._engine.lazy import map_instances
from wgi.core._engine.passes import accumulate, collect
from wgi.core.bags import Bags, for_kernel
from wgi.core.errors import warn
from wgi.core.types import Array, Floats, Ints

# With either sign, these stand for a missing value where they lie `CODE_GAP` usual ranges from all others.
MISSING_CODES = (999.0, 9_999.0, 99_999.0, 999_999.0, 9_999_999.0)
CODE_GAP = 3.0
# Any other value needs this gap, or up to `_HEAVIEST_TAIL` times more where the tail is long already.
_GAP = 10.0
_HEAVIEST_TAIL = 10.0
# A larger value cannot be squared, and is refused where it is used.
_LARGEST = 1e150
# A feature that varies by less than this share of its value is a constant with rounding errors.
_ROUNDING = 1e-5
_FEWEST_ROWS = 32
_SORTED_ROWS = 256
# Blocks so large that a pass costs little more than reading them.
_BLOCK_SCALE = 32
# Far values go with the targets if at least this many bags have one, and chance is this many deviations away.
_FEWEST_BAGS = 3
_DEVIATIONS = 3.5


class Fences(NamedTuple):
    """Each feature's usual range, `low` to `high`, and the fences beyond which a value is isolated.

    An estimator keeps them as one array of shape (5, n_features).
    """

    lower: Floats
    low: Floats
    median: Floats
    high: Floats
    upper: Floats

    def neutralized(self, rows: Array) -> Floats:
        is_beyond = ((rows < self.lower) | (rows > self.upper)) & (np.abs(rows) < _LARGEST)
        bounded = np.where(is_beyond, np.clip(rows, self.low, self.high), rows)
        return np.where(self._is_far(rows) & _is_code(rows), self.median, bounded)

    def may_be_crossed(self, ends: Floats) -> Array:
        """For each feature, given its least and greatest values."""
        may_be_code = self._is_far(ends) & (np.abs(ends) >= MISSING_CODES[0])
        return np.asarray(((ends < self.lower) | (ends > self.upper) | may_be_code).any(axis=0))

    def _is_far(self, rows: Array) -> Array:
        margin = CODE_GAP * (self.high - self.low)
        return (rows < self.low - margin) | (rows > self.high + margin)


def ends_of(rows: Array) -> Floats:
    """(2, m): each feature's least and greatest value."""
    ends = np.empty((1, 2, rows.shape[1]))
    least_and_greatest(for_kernel(rows), np.array([0, len(rows)]), ends)
    return ends[0]


def fences_of(bags: Bags, sample: Floats, ends: Floats, y: Array | None) -> Floats | None:
    """The `Fences` of training bags, from a `sample` of their instances and the `ends` of all.

    The bags are read again only if some feature reaches far beyond its central range.
    """
    if len(sample) < _FEWEST_ROWS:
        return None
    rows = sample[:: max(1, len(sample) // _SORTED_ROWS)].copy()
    is_coded = _is_code(ends).any(axis=0)
    for j in np.flatnonzero(is_coded):
        is_code = _is_code(rows[:, j])
        if is_code.mean() < 0.5:
            rows[is_code, j] = np.median(rows[~is_code, j])
    rows.sort(axis=0)
    places = np.round(np.array([0.05, 0.25, 0.5, 0.75, 0.95]) * (len(rows) - 1)).astype(int)
    bottom, first_quartile, median, third_quartile, top = rows[places]
    # The rare values of a sparse feature are its content, however far apart they lie.
    varies = (first_quartile < third_quartile) & (top - bottom > _ROUNDING * np.abs(median))
    width = np.where(varies, top - bottom, np.inf)
    low, high = ends.copy()
    suspects = np.flatnonzero(is_coded | (high > top + _GAP * width) | (low < bottom - _GAP * width))
    if len(suspects):
        by_bag = collect(partial(_ends_by_bag, suspects), bags, (2, len(suspects)), as_stored=True)
        targets = [] if y is None else list(y.reshape(len(y), -1).T)
        for place, j in enumerate(suspects):
            high[j] = _usual_end(by_bag[:, 1, place], bottom[j], top[j], width[j], targets)
            low[j] = -_usual_end(-by_bag[:, 0, place], -top[j], -bottom[j], width[j], targets)
    lower = low - _least_gap(top - low, width)
    upper = high + _least_gap(high - bottom, width)
    return np.array(Fences(lower, low, median, high, upper))


def _is_code(values: Array) -> Array:
    return np.isin(np.abs(values), MISSING_CODES)


def _least_gap(span: Floats, width: Floats) -> Floats:
    """What isolates a value beyond the others' `span`, where the central range has this `width`."""
    return np.where(np.isfinite(width), _GAP * span * np.minimum(span / width, _HEAVIEST_TAIL), np.inf)


def _ends_by_bag(features: Ints, block: Bags, out: Floats) -> None:
    least_and_greatest(for_kernel(block.instances[:, features]), block.offsets, out)


def _usual_end(greatest: Floats, bottom: float, top: float, width: Floats, targets: list[Array]) -> float:
    """The upper end of a feature's usual range, given each bag's `greatest` value and the central range."""
    values = np.unique(np.append(greatest[greatest > top], top))
    spans = values[:-1] - bottom
    is_code = _is_code(values[1:])
    is_gap = np.diff(values) > np.where(is_code, CODE_GAP * spans, _least_gap(spans, width))
    for place in np.flatnonzero(is_gap):
        is_far = greatest > values[place]
        is_common = is_far.mean() >= 0.5 and not is_code[place]
        if not is_common and not any(_goes_with(is_far, target) for target in targets):
            return float(values[place])
    return float(values[-1])


def _goes_with(is_far: Array, target: Array) -> bool:
    """Whether the bags that have far values differ from the others in a class, a label or a number."""
    n_bags = len(is_far)
    if not _FEWEST_BAGS <= is_far.sum() < n_bags:
        return False
    is_numeric = all(isinstance(value, Real) for value in target)
    distinct, codes = np.unique(target.astype(float if is_numeric else str), return_inverse=True)
    if len(distinct) == 1:
        return False
    if is_numeric and len(distinct) > np.sqrt(n_bags):
        correlations = np.corrcoef(is_far, codes)[0, 1]
    else:
        shares = np.bincount(codes) / n_bags
        covariances = np.bincount(codes, is_far - is_far.mean()) / n_bags
        correlations = covariances / (is_far.std() * np.sqrt(shares * (1 - shares)))
    # A correlation of r among n bags lies r √n deviations from none.
    return bool(np.abs(correlations).max() * np.sqrt(n_bags) > _DEVIATIONS)


def neutralized(bags: Bags, fences: Floats) -> Bags:
    """`bags` with no value beyond the fences."""
    return map_instances(bags, partial(_neutralize, fences), bags.n_features)


def _neutralize(fences: Floats, block: Bags) -> Floats:
    return Fences(*fences).neutralized(block.instances)


def within_fences(bags: Bags, fences: Floats | None) -> Bags:
    """`bags` themselves if no value is isolated, which takes a pass. Else `neutralized`, with a warning."""
    if fences is None:
        return bags
    on_block = partial(_isolated_in, fences)
    found = accumulate(on_block, operator.or_, bags, block_scale=_BLOCK_SCALE, as_stored=True)
    if not found:
        return bags
    # The message names no bag, since a fold numbers its bags anew.
    feature = min(found)
    value = found[feature]
    name = repr(bags.feature_names[feature]) if bags.feature_names else feature
    substitute = "its median" if _is_code(value) else "the end of its usual range"
    others = f" So it is with {len(found) - 1:,} more of the features." if len(found) > 1 else ""
    warn(f"Feature {name} has {value:g}, far from its other values: that counts as {substitute}.{others}")
    return neutralized(bags, fences)


def _isolated_in(fences: Floats, block: Bags) -> dict[int, Any]:
    """An isolated value of each feature that has one."""
    features = np.flatnonzero(Fences(*fences).may_be_crossed(ends_of(block.instances)))
    if not len(features):
        return {}
    values = block.instances[:, features].astype(np.float64)
    is_isolated = Fences(*fences[:, features]).neutralized(values) != values
    return {
        int(feature): column[is_own][0]
        for feature, column, is_own in zip(features, values.T, is_isolated.T, strict=True)
        if is_own.any()
    }
