"""Intervals that count groups, and the metric that they are in."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import wgi
from benchmarks import intervals
from wgi.cli import run
from wgi.experiments.evaluate.intervals import paired_interval, split_interval
from wgi.experiments.evaluate.report import verdict


def test_false_verdicts_are_rare_and_real_differences_are_found():
    methods = {name: intervals.CHEAP[name] for name in ("mean", "var")}
    compare = partial(intervals.comparisons, methods=methods, folds=4)
    null = intervals.verdicts("12 groups of 10", 0.0, 12, compare)
    assert (null["better"] | null["worse"]).mean() <= 0.08
    assert intervals.verdicts("40 groups of 4", 1.0, 2, partial(compare, folds=6))["better"].all()


def test_one_splits_interval_is_the_t_interval_of_equal_groups_and_the_jackknifes_of_unequal_ones(rng):
    values = rng.normal(size=6).repeat(10) + rng.normal(size=60)
    for size in (1, 10):
        expected = stats.ttest_1samp(values.reshape(-1, size).mean(axis=1), 0).confidence_interval()
        assert split_interval(values, np.arange(60) // size, np.zeros(60), np.inf)[1:] == pytest.approx(
            expected
        )
    groups = np.repeat(range(4), sizes := np.array([30, 15, 10, 5]))
    moves = np.array([values[groups != group].mean() for group in range(4)]) - values.mean()
    half = stats.t.ppf(0.975, 60**2 / (sizes @ sizes) - 1) * np.sqrt(3 / 4 * moves @ moves)
    assert split_interval(values, groups, np.zeros(60), np.inf)[2] == pytest.approx(values.mean() + half)


def test_three_groups_that_agree_prove_nothing_and_one_gives_no_interval():
    assert split_interval(np.ones(300), np.arange(300) // 100, np.zeros(300), 1)[1] < 0
    assert np.isnan(split_interval(np.ones(300), np.zeros(300), np.zeros(300), 1)[1])


def test_repeating_the_same_folds_of_a_few_groups_adds_no_certainty(rng):
    once = rng.normal(size=8)
    _, low, high = paired_interval(once, 1 / 7, largest=np.inf, n_groups=8)
    _, *repeated = paired_interval(np.tile(once, 20), 1 / 7, largest=np.inf, repeats=20, n_groups=8)
    assert np.ptp(repeated) > 0.9 * (high - low)


def test_the_command_names_its_groups_and_metric_and_a_report_keeps_them(
    tmp_path, monkeypatch, capsys, without_pictures
):
    monkeypatch.chdir(tmp_path)
    data = intervals.draw("12 groups of 10", 0.0, 0)
    wgi.write(data, "bags.npz")
    assert run(["evaluate", "bags.npz", "-m", "mean", "--metric", "auc", "--out", "out"]) == 0
    grouped, *_, sentence = capsys.readouterr().out.splitlines()[1:]
    assert grouped == "Grouped by array 'groups': 6 groups tested."
    assert sentence == "Against unweighted mean-var by AUC, no clear difference: mean."
    written = (tmp_path / "out/summary.md").read_text(encoding="utf-8")
    wgi.report("out")
    assert (tmp_path / "out/summary.md").read_text(encoding="utf-8") == written and grouped in written
    by_bag = wgi.evaluate(replace(data, groups=None), ["mean", "mean-var"], metric="auc")
    by_group = pd.read_csv("out/summary.csv")
    widths = [(one["difference_high"] - one["difference_low"])[0] for one in (by_group, by_bag)]
    assert widths[0] > 2 * widths[1]


def test_with_a_rare_class_balanced_accuracy_decides_the_verdict_and_the_tuning(rng, caplog):
    y = np.arange(540) < 20
    data = wgi.Dataset(rng.normal(size=(540, 1, 1)) + 1.5 * y[:, None, None], y)
    options = {"methods": ["mean[class_weight=balanced]"], "baseline": "mean", "folds": 5}
    assert "mean, worse" in verdict(wgi.evaluate(data, metric="accuracy", **options), "classification")
    assert not caplog.text
    summary = wgi.evaluate(data, **options)
    assert "True has only 3.7% of the bags, so the metric is balanced accuracy" in caplog.text
    assert "by balanced accuracy, better" in verdict(summary, "classification")
    assert wgi.plots.differences(summary).get_xlabel() == "Balanced accuracy minus mean's (points)"
    tuned = {"folds": 2, "inner_folds": 2, "tune": {"class_weight": [None, "balanced"]}}
    assert wgi.evaluate(data, "mean", **tuned)["chosen"][0] == "class_weight=balanced"
    assert wgi.evaluate(data, "mean", metric="accuracy", **tuned)["chosen"][0] == "class_weight=None"


def test_a_class_that_few_folds_hold_counts_in_full_in_balanced_accuracy(rng):
    y = np.repeat([0, 1, 2], [20, 20, 2])
    # The third class looks like the first, so it is never found.
    data = wgi.Dataset(rng.normal(size=(42, 1, 1)) / 10 + (y == 1)[:, None, None], y)
    assert wgi.evaluate(data, "mean", folds=5)["balanced_accuracy"][0] == pytest.approx(2 / 3)
    whole = wgi.compare(wgi.datasets.make_bags(30, n_classes=3), "mean", folds=3, metric="balanced_accuracy")
    assert whole.summary["balanced_accuracy_std"][0] == pytest.approx(whole.folds["balanced_accuracy"].std())


def test_a_metric_that_no_fold_can_measure_is_told():
    data = replace(intervals.draw("12 groups of 10", 0.0, 0), split=None).subset(np.arange(40))
    with pytest.warns(UserWarning, match="4 of 4 test folds.*use fewer folds"):
        summary = wgi.evaluate(data, intervals.CHEAP, baseline="mean", folds=4, metric="balanced_accuracy")
    assert summary["difference"].isna().all()
