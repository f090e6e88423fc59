"""Gains with their intervals, and the words for them. A loss needs as much evidence as a win."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wgi.experiments.evaluate.intervals import paired_interval, split_interval


class Gain(NamedTuple):
    """A mean gain, and the ends of its 95% interval."""

    mean: float
    low: float
    high: float

    def worded(self, above: str, unclear: str, below: str) -> str:
        """The words for an interval above zero, around it, or below it."""
        if self.low > 0:
            return above
        return below if self.high < 0 else unclear


def gain(trials: Any, overlap: float = 0.0, groups: Any = None) -> Gain:
    """From each trial's gain. `overlap` is test over training bags, where trials share bags.

    Where the trials are the test bags of one split, the interval counts their `groups`.
    """
    trials = np.asarray(trials, dtype=float)
    if groups is not None:
        return Gain(*split_interval(trials, np.asarray(groups), np.zeros(len(trials)), np.inf))
    # Accuracies come in steps, so a few trials can tie. They then count as if one had shown nothing.
    is_tied = len(trials) > 1 and np.allclose(trials, trials[0], rtol=1e-9, atol=0)
    least_spread = abs(trials[0]) / len(trials) ** 0.5 if is_tied else 0.0
    return Gain(*paired_interval(trials, overlap, least_spread, np.inf))


def gains_of(rows: pd.DataFrame, method: str) -> dict[str, Gain]:
    """A method's difference from the baseline on each data set, from tables of `wgi.evaluate`."""
    own = rows[rows["method"] == method].dropna(subset="difference")
    ends = own[["difference", "difference_low", "difference_high"]].to_numpy()
    return {name: Gain(*row) for name, row in zip(own["data"], ends, strict=True)}


def by_case(gains: Mapping[str, Gain], above: str, unclear: str, below: str) -> str:
    """Such as "helps on a and b, but hurts on c". Each of the three phrases has a `{}` for its cases."""
    clauses = []
    for phrase in (above, below, unclear):
        if cases := [name for name, own in gains.items() if own.worded(above, unclear, below) == phrase]:
            clauses.append(phrase.format(listed(cases)))
    if len(clauses) < 2:
        return clauses[0] if clauses else "could not be tested"
    return f"{', '.join(clauses[:-1])}, and {clauses[-1]}"


def helps_on(gains: Mapping[str, Gain]) -> str:
    """`by_case` for gains in accuracy on data sets."""
    return by_case(gains, "helps on {}", "makes no clear difference on {}", "hurts on {}")


def grouped(outcomes: Mapping[str, str]) -> dict[str, str]:
    """Each distinct outcome, with the names that have it, so that they can share a clause."""
    names: dict[str, list[str]] = {}
    for name, outcome in outcomes.items():
        names.setdefault(outcome, []).append(name)
    return {outcome: listed(own) for outcome, own in names.items()}


def listed(names: Iterable[str]) -> str:
    *first, last = list(names) or ["none"]
    return f"{', '.join(first)} and {last}" if first else last
