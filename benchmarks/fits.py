"""What the benchmarks of `weighted` share: its controls, a stored row for each fit, and paired gains."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.metrics import log_loss

import wgi
from benchmarks.measure import Row, store_row, stored_rows
from wgi.datasets import Dataset
from wgi.estimators.routing import fit_with_groups
from wgi.experiments.evaluate.folds import Fold
from wgi.experiments.evaluate.intervals import Interval, paired_interval

Makers = dict[str, Callable[[], Any]]
# Each method's row for each fold.
Rows = dict[str, list[Row]]

# The gain of whitening, and then that of the weights.
GAINS = [("start", "mean"), ("weighted", "start")]


def controlled(*, ordered: bool = False) -> Makers:
    """`weighted` with neither whitening nor weights, with one of the two, and with both."""
    weighted = partial(wgi.make_method, "weighted", ordered=ordered)
    return {
        "mean": partial(weighted, whiten=False, max_strength=1),
        "start": partial(weighted, max_strength=1),
        "unwhitened": partial(weighted, whiten=False),
        "weighted": weighted,
    }


def measured(model: Any, data: Dataset, fold: Fold) -> Row:
    """The log loss is that of the model's own probabilities: nothing is calibrated on the test part."""
    train = data.subset(fold.train)
    test = data.subset(fold.test)
    clock = time.process_time()
    fit_with_groups(model, train.bags, train.require_labels(), train.groups)
    row = {"seconds": time.process_time() - clock, "n_train": len(train.bags)}
    if hasattr(model, "steps") and hasattr(last := model[-1], "result_"):
        row |= {"heads": int(last.result_.w.any(axis=(0, 1)).sum()), "gap": last.result_.gap}
    if hasattr(model, "search_seconds"):
        row["search_seconds"] = model.search_seconds
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(test.bags)
        row["log_loss"] = log_loss(test.labels, probabilities, labels=np.unique(train.require_labels()))
        if probabilities.shape[1] == 2:
            row["probabilities"] = probabilities[:, 1].tolist()
    return row | {"right": (model.predict(test.bags) == test.labels).astype(int).tolist()}


def rows_for(path: Path, name: str, folds: Iterable[tuple[Dataset, Fold]], methods: Makers) -> Rows:
    """A row is taken from the file if it is there already."""
    stored = {tuple(row["key"]): row for row in stored_rows(path)}
    rows: Rows = {method: [] for method in methods}
    for data, fold in folds:
        for method, make in methods.items():
            key = (name, method, fold.repeat, fold.fold)
            if key not in stored:
                stored[key] = {"key": key} | measured(make(), data, fold)
                store_row(path, stored[key])
            rows[method].append(stored[key])
    return rows


def accuracy(rows: list[Row]) -> float:
    """In percent."""
    return 100 * fmean(fmean(row["right"]) for row in rows)


def difference(ours: list[Row], theirs: list[Row], repeats: int | None = None) -> Interval:
    """In points, with `wgi.compare`'s 95% interval. Rows are `repeats` of folds, or else independent."""
    if len(ours) == 1:
        found = paired_interval(np.subtract(ours[0]["right"], theirs[0]["right"]), 0.0)
    else:
        n_test = fmean(len(row["right"]) for row in ours)
        n_train = fmean(row["n_train"] for row in ours)
        by_fold = [
            fmean(own["right"]) - fmean(other["right"]) for own, other in zip(ours, theirs, strict=True)
        ]
        overlap = n_test / n_train if repeats else 0.0
        found = paired_interval(np.array(by_fold), overlap, 1 / n_test, repeats=repeats or 1)
    return 100 * found[0], 100 * found[1], 100 * found[2]


def gains(rows: Rows, pairs: list[tuple[str, str]], repeats: int | None = None) -> Row:
    """A cell for each of the `pairs` of methods that both have rows."""
    cell = "{:+z.1f} ({:+z.1f}, {:+z.1f})"
    return {
        f"{ours} − {theirs}": cell.format(*difference(rows[ours], rows[theirs], repeats))
        for ours, theirs in pairs
        if ours in rows and theirs in rows
    }
