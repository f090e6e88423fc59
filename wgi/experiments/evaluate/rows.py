"""The outcome of comparing methods on the same folds."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from wgi.core.types import Floats
from wgi.experiments.evaluate.intervals import (
    Interval,
    balanced_terms_by_fold,
    paired_interval,
    split_interval,
    terms_by_bag,
)
from wgi.methods.metrics import METRICS, metric_of
from wgi.migrations import Versioned

BASELINE = "mean-var"
_INTERVAL = ("difference", "difference_low", "difference_high")


@dataclass(frozen=True, eq=False)
class Comparison(Versioned):
    """What `compare` found. Each parameter is also an attribute.

    Parameters
    ----------
    folds : DataFrame
        A row for each `method`, `repeat` and `fold`, with `n_train`, `n_test`, the task's metrics,
        `fit_seconds` and, for a tuned method, what was `chosen`.
    predictions : DataFrame
        A row for each method, fold and test `bag`, with its `label`, `prediction` and any `group`. Each
        `score_<class>` is the score for that class, and two classes have the later one's alone. More classes
        also have any `probability_<class>`. Several labels or targets have a `label_<name>` and a
        `prediction_<name>` each.
    refused : dict of str to str
        Why each method that is too large to run was left out.
    task : str, default="classification"
        The task of the data.
    baselines : dict of str to str, optional
        What each method is paired with. None pairs all with `mean-var`.
    metric : str, optional
        What the differences are in. None is the task's first.
    grouped_by : str, optional
        Where the test bags' groups came from.
    notes : tuple of str, default=()
        What a reader of the scores must know: why the metric is not accuracy, how many groups the two sides
        of a split share, and how many copies of test bags were left out of training.
    """

    folds: pd.DataFrame
    predictions: pd.DataFrame
    refused: dict[str, str]
    task: str = "classification"
    baselines: dict[str, str] | None = None
    metric: str | None = None
    grouped_by: str | None = None
    notes: tuple[str, ...] = ()

    def baseline_of(self, method: str) -> str | None:
        """The method that another is paired with.

        Parameters
        ----------
        method : str
            A method's title.

        Returns
        -------
        str or None
            Its baseline's title, or None if it has none.
        """
        return BASELINE if self.baselines is None else self.baselines.get(method)

    @property
    def summary(self) -> pd.DataFrame:
        """A DataFrame with a row a method, and the means of its metrics and `fit_seconds` over its `folds`.

        The comparison's metric also has its standard deviation, as in `accuracy_std`, and the paired
        `difference` from the baseline, whose 95% interval is `difference_low` to `difference_high`.
        Where they apply, there are the `baseline`, if not `mean-var`; the `metric`, if not the task's first;
        and the settings most often `chosen` by tuning, with the number of `chosen_folds`.
        """
        main = metric_of(self.task, self.metric).name
        others = [metric.name for metric in METRICS[self.task] if metric.name != main]
        rows = []
        for method, own in self.folds.groupby("method", sort=False):
            values = self._by_fold(str(method), main)
            row = {"method": method, main: values.mean(), f"{main}_std": values.std()}
            row |= {name: self._by_fold(str(method), name).mean() for name in (*others, "fit_seconds")}
            row |= dict(zip(_INTERVAL, self._difference(str(method), main), strict=True))
            row["folds"] = len(own)
            if self.baselines is not None:
                row["baseline"] = self.baselines.get(str(method))
            if choices := Counter(own["chosen"].dropna() if "chosen" in own else []):
                row["chosen"], row["chosen_folds"] = choices.most_common(1)[0]
            rows.append(row)
        rows += [{"method": method, "folds": 0} for method in self.refused]
        summary = pd.DataFrame(rows)
        if self.metric is not None:
            summary["metric"] = main
        return summary

    def _by_fold(self, method: str | None, column: str) -> pd.Series:
        own = self.folds.loc[self.folds["method"] == method, column]
        if column == "balanced_accuracy" and len(own) > 1 and self.predictions["label"].nunique() > 2:
            return pd.Series(balanced_terms_by_fold(self.predictions[self.predictions["method"] == method]))
        return own

    def _difference(self, method: str, metric: str) -> Interval:
        baseline = self.baseline_of(method)
        ours = self.folds[self.folds["method"] == method]
        theirs = self.folds[self.folds["method"] == baseline]
        if len(theirs) != len(ours) or self._by_fold(method, metric).isna().all():
            return np.nan, np.nan, np.nan
        own = self.predictions[self.predictions["method"] == method]
        base = self.predictions[self.predictions["method"] == baseline]
        largest = np.inf if self.task == "regression" else 1.0
        if len(ours) == 1:
            return self._jackknife(metric, self._terms(metric, own, base), own, largest)
        differences = self._by_fold(method, metric).to_numpy() - self._by_fold(baseline, metric).to_numpy()
        first = own[own["repeat"] == 0]
        unit = "group" if "group" in first else "bag"
        mean, low, high = paired_interval(
            differences[~np.isnan(differences)],
            ours["n_test"].sum() / ours["n_train"].sum(),
            1 / ours["n_test"].mean() if self.task == "classification" else 0.0,
            largest,
            repeats=ours["repeat"].nunique() * _folds_each(first, "bag"),
            n_groups=first[unit].nunique(),
        )
        if np.isnan(low) or _folds_each(first, unit) == 1:
            return mean, low, high
        # Folds that test the same groups agree on them, so their spread hides the luck of those groups' draw.
        moves = pd.Series(np.nan, own.index)
        for (_, fold), (_, other) in zip(own.groupby("fold"), base.groupby("fold"), strict=True):
            terms = self._terms(metric, fold, other)
            moves[fold.index] = (terms - terms.mean()) * ours["n_test"].mean() / len(fold)
        moves = moves.dropna()
        _, least, most = self._jackknife(metric, mean + moves.to_numpy(), own.loc[moves.index], largest)
        return mean, float(np.minimum(low, least)), float(np.maximum(high, most))

    def _terms(self, metric: str, own: pd.DataFrame, base: pd.DataFrame) -> Floats:
        return terms_by_bag(self.task, metric, own) - terms_by_bag(self.task, metric, base)

    def _jackknife(self, metric: str, terms: Floats, own: pd.DataFrame, largest: float) -> Interval:
        is_by_class = self.task == "classification" and metric != "accuracy"
        strata = own["label"].to_numpy(str) if is_by_class else np.zeros(len(own))
        return split_interval(terms, own["group" if "group" in own else "bag"].to_numpy(), strata, largest)


def _folds_each(predictions: pd.DataFrame, unit: str) -> float:
    """In how many folds a bag or a group is tested, on average. Only given folds make it more than 1."""
    return float(predictions.groupby(unit)["fold"].nunique().mean())
