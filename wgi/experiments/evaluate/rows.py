"""The outcome of comparing methods on the same folds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wgi.experiments.evaluate.metrics import METRICS, paired_interval, terms_by_bag

BASELINE = "mean-var"


@dataclass(frozen=True, eq=False)
class Comparison:
    """`folds` has a row for each method and fold; `predictions`, one for each method, fold and test bag.

    Each `score_<class>` column is the score for that class; two classes have the later one's alone.
    Several labels, or several numeric targets, have a `label_<name>` and a `prediction_<name>` each.
    `refused` says why a method is too large to run.
    """

    folds: pd.DataFrame
    predictions: pd.DataFrame
    refused: dict[str, str]
    task: str = "classification"

    @property
    def summary(self) -> pd.DataFrame:
        """A row a method: means over the folds and, for the first metric, its spread and the paired
        difference from `mean-var` with its 95% interval.
        """
        main, *others = (metric.name for metric in METRICS[self.task])
        rows = []
        for method, own in self.folds.groupby("method", sort=False):
            difference, low, high = self._difference(str(method), main)
            rows.append(
                {"method": method, main: own[main].mean(), f"{main}_std": own[main].std()}
                | {name: own[name].mean() for name in (*others, "fit_seconds")}
                | {
                    "difference": difference,
                    "difference_low": low,
                    "difference_high": high,
                    "folds": len(own),
                }
            )
        rows += [{"method": method, "folds": 0} for method in self.refused]
        return pd.DataFrame(rows)

    def _difference(self, method: str, metric: str) -> tuple[float, float, float]:
        ours, theirs = (self.folds[self.folds["method"] == name] for name in (method, BASELINE))
        if len(theirs) != len(ours):
            return np.nan, np.nan, np.nan
        largest = np.inf if self.task == "regression" else 1.0
        if len(ours) > 1:
            differences = ours[metric].to_numpy() - theirs[metric].to_numpy()
            overlap = ours["n_test"].sum() / ours["n_train"].sum()
            resolution = 1 / ours["n_test"].mean() if self.task == "classification" else 0.0
            return paired_interval(differences[~np.isnan(differences)], overlap, resolution, largest)
        # With one split, the pairs are the test bags.
        own, base = (
            terms_by_bag(self.task, self.predictions[self.predictions["method"] == name])
            for name in (method, BASELINE)
        )
        return paired_interval(own - base, 0.0, largest=largest)
