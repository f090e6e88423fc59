"""How often the 95% intervals of `wgi.compare` give a verdict, without a real difference and with one.

Each group has its own offset and spread, and all of its bags share them. Without signal, no feature says
anything of the labels, so every verdict is false. With signal, one class has a wider spread, which the
variances show and the means do not.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GroupShuffleSplit

import wgi
from benchmarks.measure import parser_for
from wgi.experiments.tables import markdown_table

N_INSTANCES = 8
N_FEATURES = 3
REPEATS = 3
N_MODELS = 5


class Design(NamedTuple):
    """Without a `size`, the groups' sizes are log-normal. In a mixed group, the bags' labels differ."""

    n_groups: int
    size: int | None
    is_mixed: bool = False


DESIGNS = {
    "120 bags, no groups": Design(120, 1),
    "12 groups of 10": Design(12, 10),
    "40 groups of 4": Design(40, 4),
    "24 unequal groups": Design(24, None),
    "12 groups of 15, mixed labels": Design(12, 15, is_mixed=True),
}
METRICS = ("accuracy", "balanced_accuracy", "auc")


class Ridge(ClassifierMixin, BaseEstimator):
    """Ridge on the bags' `statistics`: a method that costs next to nothing, so that draws can be many."""

    def __init__(self, statistics: tuple[str, ...] = ("mean",)) -> None:
        self.statistics = statistics

    def _rows(self, bags: Any) -> Any:
        cube = bags.instances.reshape(len(bags), N_INSTANCES, N_FEATURES)
        return np.column_stack(
            [*(getattr(cube, name)(axis=1) for name in self.statistics), np.ones(len(cube))]
        )

    def fit(self, X: Any, y: Any) -> Self:
        rows = self._rows(X)
        self.classes_ = np.arange(2)
        self.coef_ = np.linalg.solve(rows.T @ rows + 0.1 * np.eye(rows.shape[1]), rows.T @ (2.0 * y - 1))
        return self

    def decision_function(self, X: Any) -> Any:
        return self._rows(X) @ self.coef_

    def predict(self, X: Any) -> Any:
        return (self.decision_function(X) >= 0).astype(int)


# The baseline; a method that shares its features; and one that shares none, whose errors agree with it least.
CHEAP = {"mean": Ridge(), "mean-var": Ridge(("mean", "std")), "var": Ridge(("std",))}
NAMED = {"mean": "mean", "mean-var": "mean-var", "var": "mean[statistic=var]"}


def draw(design: str, signal: float, seed: int) -> wgi.Dataset:
    """With half of each class's groups as its test part."""
    rng = np.random.default_rng(seed)
    n_groups, size, is_mixed = DESIGNS[design]
    sizes = size or np.ceil(rng.lognormal(1.5, 1, n_groups)).astype(int)
    groups = np.repeat(np.arange(n_groups), sizes)
    y = groups % 2
    if is_mixed:
        y = (rng.random(len(groups)) < rng.random(n_groups)[groups]).astype(int)
    offsets, log_spreads = rng.normal(size=(2, n_groups, 1, N_FEATURES))[:, groups]
    spreads = np.exp(0.3 * log_spreads + signal * y[:, None, None])
    bags = offsets + spreads * rng.normal(size=(len(groups), N_INSTANCES, N_FEATURES))
    split = np.where(groups < n_groups // 2, "train", "test")
    return wgi.Dataset(bags, y, split=split, groups=groups if len(groups) > n_groups else None)


def comparisons(data: wgi.Dataset, methods: dict[str, Any], folds: int) -> dict[str, Any]:
    repeated = wgi.compare(replace(data, split=None), methods, folds=folds, repeats=REPEATS, baseline="mean")
    # The first repeat is what a comparison without repeats gives.
    first = {name: getattr(repeated, name).query("repeat == 0") for name in ("folds", "predictions")}
    split = wgi.compare(data, methods, baseline="mean")
    return {"folds": replace(repeated, **first), "repeated folds": repeated, "one split": split}


def on_given_folds(data: wgi.Dataset, methods: dict[str, Any], folds: int) -> dict[str, Any]:
    """Test parts that overlap at random, and one test part for models that each miss a share of the rest."""
    groups = np.arange(len(data.bags)) if data.groups is None else data.groups
    is_train = data.split == "train"
    given = {
        "random splits": GroupShuffleSplit(folds, test_size=0.3, random_state=0).split(groups, groups=groups),
        "one test part": [(is_train & (groups % N_MODELS != left), ~is_train) for left in range(N_MODELS)],
    }
    whole = replace(data, split=None)
    return {name: wgi.compare(whole, methods, folds=own, baseline="mean") for name, own in given.items()}


def verdicts(
    design: str, signal: float, n_draws: int, compare: Callable[..., dict[str, Any]]
) -> pd.DataFrame:
    """A row for each draw, protocol, metric and method: whether its interval is above zero, or below."""
    rows = []
    for seed in range(n_draws):
        for protocol, comparison in compare(draw(design, signal, seed)).items():
            for metric in METRICS:
                for own in replace(comparison, metric=metric).summary[1:].itertuples():
                    is_better = own.difference_low > 0
                    rows.append((design, protocol, metric, own.method, is_better, own.difference_high < 0))
    return pd.DataFrame(rows, columns=["design", "protocol", "metric", "method", "better", "worse"])


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--draws", type=int, default=200, help="without signal; a quarter as many with it")
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--signal", type=float, default=0.7, help="the log of the ratio of the spreads")
    parser.add_argument("--design", default="", help="only the designs whose names hold this text")
    parser.add_argument("--named", action="store_true", help="wgi's own methods, which take longer")
    parser.add_argument("--given", action="store_true", help="given folds, whose test parts overlap")
    options = parser.parse_args()
    methods = NAMED if options.named else CHEAP
    compare = partial(on_given_folds if options.given else comparisons, methods=methods, folds=options.folds)
    designs = [design for design in DESIGNS if options.design in design]
    warnings.simplefilter("ignore")
    for title, signal, n_draws in (
        ("False verdicts", 0.0, options.draws),
        ("Found better", options.signal, options.draws // 4),
    ):
        rows = pd.concat(verdicts(design, signal, n_draws, compare) for design in designs)
        rows["rate"] = 100.0 * (rows["better"] if signal else rows["better"] | rows["worse"])
        table = rows.pivot_table("rate", ["design", "metric"], ["protocol", "method"], sort=False).round(1)
        table.columns = [f"{protocol}: {method}" for protocol, method in table.columns]
        print(f"{title}, in % of {n_draws} draws\n\n{markdown_table(table.reset_index())}", flush=True)


if __name__ == "__main__":
    main()
