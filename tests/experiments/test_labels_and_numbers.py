"""Comparisons and races on several labels and on numbers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import wgi
from helpers import with_task
from wgi.experiments.bench.report.rows import labelled
from wgi.experiments.bench.report.run_table import run_table
from wgi.experiments.evaluate.folds import make_folds
from wgi.experiments.evaluate.intervals import terms_by_bag
from wgi.experiments.evaluate.report import verdict
from wgi.methods.metrics import METRICS, class_metrics, columns_of, matrix_metrics

SCORERS = {
    "multilabel": {"auc": "roc_auc", "average_precision": "average_precision"},
    "regression": {"rmse": "neg_root_mean_squared_error", "mae": "neg_mean_absolute_error", "r2": "r2"},
}


@pytest.mark.parametrize("task", SCORERS)
def test_figures_equal_scikit_learns_on_the_same_folds(task):
    data = with_task(task)
    folds = [(fold.train, fold.test) for fold in make_folds(data, folds=3)]
    found = wgi.evaluate(data, ["mean", "mean-var"], folds=3).iloc[0]
    scoring = SCORERS[task] | (
        {"hamming_loss": metrics.make_scorer(metrics.hamming_loss)} if task == "multilabel" else {}
    )
    ours, theirs = (
        cross_validate(wgi.make_method(name, task=task), data.bags, data.labels, cv=folds, scoring=scoring)
        for name in ("mean", "mean-var")
    )
    for name in scoring:
        assert abs(found[name]) == pytest.approx(abs(ours[f"test_{name}"].mean()))
    main = f"test_{next(iter(scoring))}"
    differences = abs(ours[main]) - abs(theirs[main])
    half = stats.t.ppf(0.975, 2) * np.sqrt(1 / 3 + 1 / 2) * differences.std(ddof=1)
    largest = 1 if task == "multilabel" else np.inf
    assert (found.difference_low, found.difference_high) == pytest.approx(
        np.clip(differences.mean() + np.array([-half, half]), -largest, largest)
    )


@pytest.mark.parametrize(("task", "size"), [("multilabel", 1), ("regression", 1e9)])
@pytest.mark.parametrize("split", [None, np.resize(["train", "test"], 120)], ids=["folds", "split"])
def test_a_method_blind_to_the_spread_is_called_worse(task, size, split):
    data = with_task(task, 120)
    data = replace(data, labels=size * data.labels, split=split)
    summary = wgi.evaluate(data, ["mean", "mean-var"], folds=5)
    assert verdict(summary, task).endswith("worse: mean.")
    main = summary["auc" if task == "multilabel" else "rmse"]
    assert summary["difference"][0] == pytest.approx(main[0] - main[1])
    assert summary["difference_low"][0] < summary["difference"][0] < summary["difference_high"][0]


@pytest.mark.parametrize(("task", "metric"), [(task, one.name) for task in METRICS for one in METRICS[task]])
def test_one_splits_variance_is_the_jackknifes(task, metric, rng):
    labels = rng.choice(3, 90, p=[0.5, 0.3, 0.2])
    truth = labels[:, None] == np.arange(3)
    scores = np.round(truth + rng.standard_normal((90, 3)), 1)
    predicted = scores if task == "regression" else scores > 0
    names = [f"{kind}_{name}" for kind in ("label", "prediction", "score") for name in range(3)]
    table = pd.DataFrame(np.hstack([truth, predicted, scores]), columns=names)
    if task == "classification":
        table = table.filter(like="score").assign(label=labels, prediction=scores.argmax(axis=1))

    def measured(kept):
        if task == "classification":
            return class_metrics(labels[kept], scores[kept].argmax(axis=1), scores[kept], np.arange(3))[
                metric
            ]
        return literal[metric](1.0 * truth[kept], scores[kept])

    def precision(y, s):
        above = s[y == 1, None] <= s
        return np.mean(above @ y / above.sum(axis=1))

    def by_column(metric):
        return lambda y, s: np.mean(list(map(metric, y.T, s.T)))

    literal = {
        "auc": by_column(lambda y, s: np.mean(1 + np.sign(s[y == 1, None] - s[y == 0])) / 2),
        "average_precision": by_column(precision),
        "hamming_loss": lambda y, s: np.mean(y != (s > 0)),
        "rmse": by_column(lambda y, s: np.sqrt(np.mean((y - s) ** 2))),
        "mae": lambda y, s: np.abs(y - s).mean(),
        "r2": by_column(lambda y, s: 1 - np.mean((y - s) ** 2) / y.var()),
    }
    terms = terms_by_bag(task, metric, table)
    assert terms.mean() == pytest.approx(measured(slice(None)))
    left_out = [measured(kept) for kept in ~np.eye(90, dtype=bool)]
    assert stats.sem(terms) == pytest.approx(np.sqrt(89 * np.var(left_out)), rel=0.08)


@pytest.mark.parametrize(("task", "metric"), [("multilabel", "hamming_loss"), ("regression", "r2")])
def test_a_verdict_knows_which_way_its_metric_points(task, metric):
    summary = wgi.evaluate(with_task(task, 120), ["mean", "mean-var"], folds=5, metric=metric)
    assert summary["difference"][0] == pytest.approx(summary[metric][0] - summary[metric][1])
    assert verdict(summary, task).endswith("worse: mean.")


def test_a_label_absent_from_a_fold_counts_in_the_hamming_loss_alone():
    table = pd.DataFrame(
        {"label_a": [0, 1], "label_b": 0, "prediction_a": [0, 1], "prediction_b": [1, 0]}
        | {"score_a": [-np.inf, 1], "score_b": [1, -1]}
    )
    found = matrix_metrics("multilabel", *columns_of(table))
    assert found == {"auc": 1, "average_precision": 1, "hamming_loss": 0.25}
    assert np.isnan(matrix_metrics("regression", *columns_of(table.filter(like="_b")))["r2"])


@pytest.mark.parametrize("seed", range(5))
def test_folds_spread_rare_labels_and_ranks(seed):
    rng = np.random.default_rng(seed)
    bags = np.arange(200.0).reshape(200, 1, 1)
    labels = np.column_stack([rng.permutation(200) < count for count in (2, 5, 5, 10, 100, 0)])
    tests = [fold.test for fold in make_folds(wgi.Dataset(bags, labels), folds=5, seed=seed)]
    assert np.ptp([labels[test].sum(axis=0) for test in tests], axis=0)[:4].max() <= 1
    assert np.ptp(list(map(len, tests))) <= 2
    numbers = rng.lognormal(0, 3, 200)
    for fold in make_folds(wgi.Dataset(bags, numbers, task="regression"), folds=5, seed=seed):
        assert np.bincount(numbers.argsort().argsort()[fold.test] // 20).tolist() == [4] * 10


@pytest.mark.parametrize("task", SCORERS)
def test_groups_stay_whole_and_repeats_differ(task):
    data = replace(with_task(task), groups=np.arange(60) // 3)
    folds = make_folds(data, folds=4, repeats=2)
    assert sorted(np.concatenate([fold.test for fold in folds[:4]])) == list(range(60))
    assert not any(set(data.groups[fold.train]) & set(data.groups[fold.test]) for fold in folds)
    assert {tuple(fold.test) for fold in folds[:4]} != {tuple(fold.test) for fold in folds[4:]}


def test_test_labels_are_matched_by_name():
    data = with_task("multilabel")
    test_bags = replace(data, bags=[-bag for bag in data.bags])

    def tested(labels, names):
        test = replace(test_bags, labels=labels, label_names=names)
        return wgi.evaluate(data, "mean-var", test=test).drop(columns="fit_seconds")

    expected = tested(data.labels, data.label_names)
    pd.testing.assert_frame_equal(tested(data.labels[:, ::-1], data.label_names[::-1]), expected)
    pd.testing.assert_frame_equal(tested(data.labels, None), expected)
    with (
        pytest.warns(UserWarning, match="never names 'owl'"),
        pytest.warns(UserWarning, match="learned 'cat'"),
    ):
        renamed = tested(data.labels, ["cat", data.label_names[1]])
    by_label = wgi.compare(data, "mean-var", test=test_bags).predictions.filter(like=data.label_names[1])
    errors = by_label.iloc[:, 0] != by_label.iloc[:, 1]
    assert renamed["hamming_loss"][0] == errors.mean()
    pd.testing.assert_frame_equal(tested(data.labels, [name.upper() for name in data.label_names]), expected)
    with pytest.raises(ValueError, match="lacks the model's label 'owl'"):
        tested(data.labels, ["cat", "dog"])


def test_other_libraries_models_are_compared_if_they_suit_the_task():
    ridge, tree = (
        make_pipeline(wgi.GaussianIntegrator(), last) for last in (Ridge(), DecisionTreeClassifier())
    )
    assert wgi.evaluate(with_task("regression"), {"ridge": ridge}, folds=2)["r2"][0] > 0.5
    assert wgi.evaluate(with_task("multilabel"), {"tree": tree}, folds=2)["auc"][0] > 0.7
    with pytest.raises(ValueError, match="cannot serve regression"):
        wgi.evaluate(with_task("regression"), {"tree": tree})


def test_a_race_takes_each_tasks_loss_and_keeps_them_apart(without_children, recwarn):
    datasets = {task: with_task(task, 20) for task in SCORERS}
    rows = wgi.benchmark(datasets, ["alternating:native", "lagrangian"], repeats=1, holdout=0.25)
    assert rows["status"].tolist() == ["converged", "converged", "refused", "converged"]
    for data, loss, row in zip(datasets.values(), ["hinge", "squared"], rows[1::2].itertuples(), strict=True):
        train, test = (data.subset(part) for part in make_folds(data, folds=4)[0][2:])
        scaler = wgi.Standardize().fit(train.bags)
        model = (wgi.JointSVM if loss == "hinge" else wgi.JointRegressor)(n_heads=None)
        model.fit(scaler.transform(train.bags), train.labels)
        assert row.objective == pytest.approx(model.result_.objective)
        if loss == "hinge":
            expected = metrics.roc_auc_score(
                test.labels, model.decision_function(scaler.transform(test.bags))
            )
        else:
            expected = metrics.root_mean_squared_error(
                test.labels, model.predict(scaler.transform(test.bags))
            )
        assert getattr(row, "held_out_auc" if loss == "hinge" else "held_out_rmse") == pytest.approx(
            expected, 1e-4
        )
    assert run_table(labelled(rows.assign(data="same")))["loss"].tolist() == ["hinge"] * 2 + ["squared"] * 2
    assert "loss" not in run_table(labelled(rows[:2]))
