"""A feature that gives the label away: a second label under any name, or a counter in a sorted file.

Such a feature has one value in each bag, or a range of values that no other bag enters. A bag's age or sex
does too, so it must also determine the label, and on too many bags for that to be chance.
"""

import math

import numpy as np
import pandas as pd
from scipy.special import gammaln

from wgi.core._engine.lazy import view_of
from wgi.core.bags import Bags
from wgi.core.errors import InputError
from wgi.core.types import Array, Floats, Ints
from wgi.datasets.dataset import Dataset
from wgi.io.faults import flag, listed
from wgi.io.options import Options
from wgi.io.roles import is_among

# The probability with which labels that are unrelated to every feature may stop the reading.
CHANCE = 1e-4
# A second label may differ from the first in this share of the bags outside the largest class.
_MISFITS = 0.05
_LEAST_RANK_CORRELATION = 0.99
# A few bags rule out most features, and a sample is evidence enough against the others.
_FIRST_BAGS = 8
_MOST_BAGS = 2000


def refuse_leaks(data: Dataset, options: Options, columns: list[str] | None) -> None:
    """`columns` is what the options call each feature, if the source has columns that they can leave out."""
    # One column of lists holds many features.
    has_columns = len(columns or ()) == data.bags.n_features
    names = columns if columns and has_columns else data.feature_names
    names = names or [str(number) for number in range(data.bags.n_features)]
    judged = np.flatnonzero([not is_among(name, options.feature_columns) for name in names])
    if found := [names[feature] for feature in _leaking(data, judged)]:
        remedy = "Remove it from the data"
        if has_columns:
            remedy = f"Leave it out with {flag('drop_columns')}, or name an id that bags share with "
            remedy += flag("group_column")
        raise InputError(
            f"the feature {listed(found)} alone tells the label of each bag, as a second label, a counter or "
            f"an id would. {remedy}. If it is a real feature, say so with {flag('feature_columns')}"
        )


def label_codes(labels: Array) -> Ints:
    """A number for each bag, which bags with the same label or labels share."""
    table = pd.DataFrame(labels)
    return table.groupby(list(table), sort=False, dropna=False).ngroup().to_numpy()


def _leaking(data: Dataset, features: Ints) -> list[int]:
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(data.labelled))
    if data.labels is None or len(chosen) <= _FIRST_BAGS:
        return []
    # Two bags of each class come first, so that a feature which tells the label differs among the first.
    codes = pd.Series(label_codes(data.labels[chosen]))
    is_first = (codes.groupby(codes).cumcount() < 2).to_numpy()
    chosen = np.concatenate([chosen[is_first], chosen[~is_first]])
    for n_bags in (np.clip(is_first.sum(), _FIRST_BAGS, _FIRST_BAGS**2), _MOST_BAGS):
        bags = np.sort(chosen[:n_bags])
        features, least, most = _ranges_apart(
            view_of(data.bags, np.isin(np.arange(len(data.bags)), bags)), features
        )
        if not len(features):
            return []
    targets = data.labels[bags].reshape(len(bags), -1).T
    if data.task != "regression":
        targets = np.array(list(map(label_codes, targets)))
    groups = None if data.groups is None else label_codes(data.groups[bags])
    needed = math.log(len(features) * len(targets) / CHANCE)
    # With one instance a bag every feature is constant, and a good one may well separate the classes.
    by_order = data.bags.n_instances > len(data.bags)

    def leaks(values: Floats, is_constant: bool, target: Array) -> bool:
        if groups is not None:
            # The bags of one patient, with one age and one diagnosis, are a single case.
            is_new = ~pd.MultiIndex.from_arrays([groups, values, target]).duplicated()
            values = values[is_new]
            target = target[is_new]
        if data.task == "regression":
            return by_order and _evidence_for_numbers(values, target) > needed
        return _evidence_for_classes(values, target, is_constant, by_order) > needed

    return [
        int(feature)
        for feature, low, high in zip(features, least.T, most.T, strict=True)
        if any(leaks(low, np.array_equal(low, high), target) for target in targets)
    ]


def _ranges_apart(bags: Bags, features: Ints) -> tuple[Ints, Floats, Floats]:
    """Those `features` in which the bags differ but never overlap, and their extremes in each bag."""
    lows = []
    highs = []
    for _, block in bags._blocks():
        values = block._rows()[:, features]
        lows.append(np.minimum.reduceat(values, block.offsets[:-1]))
        highs.append(np.maximum.reduceat(values, block.offsets[:-1]))
    least = np.concatenate(lows)
    most = np.concatenate(highs)
    is_apart = (np.sort(most, axis=0)[:-1] <= np.sort(least, axis=0)[1:]).all(axis=0)
    is_kept = is_apart & (least != least[0]).any(axis=0)
    return features[is_kept], least[:, is_kept], most[:, is_kept]


def _evidence_for_classes(values: Floats, labels: Array, is_constant: bool, by_order: bool) -> float:
    """Minus the log of a bound on the chance that shuffled labels follow `values` as simply as these do.

    That chance is at most the number of such simple rules over the number of ways to shuffle.
    """
    distinct, rows = np.unique(values, return_inverse=True)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(distinct) == 2 and len(classes) > 2:
        # It may mark one class, as a column of a one-hot code does.
        rarer = np.argmin(np.bincount(rows))
        marked = codes == np.argmax(np.bincount(codes[rows == rarer]))
        return _evidence_for_classes(values, marked, is_constant, by_order) - math.log(len(classes))
    counts = np.zeros((len(distinct), len(classes)), int)
    np.add.at(counts, (rows, codes), 1)
    sizes = counts.sum(axis=0)
    n_misfits = int(len(values) - counts.max(axis=1).sum())
    if n_misfits > _MISFITS * (len(values) - sizes.max()):
        return 0.0
    # A rule gives a class to each value, or to each run of values.
    choice = math.log(len(classes))
    log_rules = len(distinct) * choice
    n_runs = 1 + int(np.count_nonzero(np.diff(counts.argmax(axis=1))))
    if by_order and (n_runs <= len(classes) or not is_constant):
        log_cuts = _log_shuffles([n_runs - 1, len(distinct) - n_runs])
        log_rules = min(log_rules, log_cuts + n_runs * choice)
    log_misfits = _log_shuffles([n_misfits, len(values) - n_misfits]) + n_misfits * choice
    return _log_shuffles(sizes) - log_rules - log_misfits


def _evidence_for_numbers(values: Floats, target: Floats) -> float:
    """For a monotone function of the target, such as its logarithm or its excess over a threshold."""
    ties = [np.unique(side, return_counts=True)[1] for side in (values, target)]
    if len(ties[0]) <= 2:
        return _evidence_for_classes(target, values, is_constant=True, by_order=True)
    if len(ties[1]) <= 2:
        return _evidence_for_classes(values, target, is_constant=True, by_order=True)
    ranks = pd.DataFrame({"values": values, "target": target}).rank()
    if abs(ranks["values"].corr(ranks["target"])) < _LEAST_RANK_CORRELATION:
        return 0.0
    # Far fewer than the square root of all orders come this close to the sorted one.
    return min(map(_log_shuffles, ties)) / 2


def _log_shuffles(counts: Array | list[int]) -> float:
    """The log of the multinomial coefficient."""
    return float(gammaln(np.sum(counts) + 1) - gammaln(np.add(counts, 1)).sum())
