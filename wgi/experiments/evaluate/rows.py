"""The outcome of comparing methods on the same folds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wgi.experiments.evaluate.metrics import paired_interval

BASELINE = "mean-var"


@dataclass(frozen=True, eq=False)
class Comparison:
    """`folds` has a row for each method and fold; `predictions`, one for each method, fold and test bag.

    Each `score_<class>` column is the score for that class; two classes have the later one's alone.
    `refused` says why a method is too large to run.
    """

    folds: pd.DataFrame
    predictions: pd.DataFrame
    refused: dict[str, str]

    @property
    def summary(self) -> pd.DataFrame:
        """A row a method: means over the folds, the spread of accuracy, and the paired difference from
        `mean-var` with its 95% interval.
        """
        rows = []
        for method, own in self.folds.groupby("method", sort=False):
            difference, low, high = self._difference(str(method))
            rows.append(
                {"method": method, "accuracy": own["accuracy"].mean(), "accuracy_std": own["accuracy"].std()}
                | {name: own[name].mean() for name in ("balanced_accuracy", "auc", "fit_seconds")}
                | {
                    "difference": difference,
                    "difference_low": low,
                    "difference_high": high,
                    "folds": len(own),
                }
            )
        rows += [{"method": method, "folds": 0} for method in self.refused]
        return pd.DataFrame(rows)

    def _difference(self, method: str) -> tuple[float, float, float]:
        ours, theirs = (self.folds[self.folds["method"] == name] for name in (method, BASELINE))
        if len(theirs) != len(ours):
            return np.nan, np.nan, np.nan
        if len(ours) > 1:
            overlap = ours["n_test"].sum() / ours["n_train"].sum()
            return paired_interval(
                ours["accuracy"].to_numpy() - theirs["accuracy"].to_numpy(),
                overlap,
                1 / ours["n_test"].mean(),
            )
        # With one split, the pairs are the test bags.
        is_right = (self.predictions["label"] == self.predictions["prediction"]).to_numpy(dtype=float)
        by_method = self.predictions["method"].to_numpy()
        return paired_interval(is_right[by_method == method] - is_right[by_method == BASELINE], 0.0)
