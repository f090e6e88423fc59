"""Options in brackets, tuning, and groups in searches."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

import wgi
from helpers import generated, with_task
from wgi.cli import run
from wgi.core.targets import Targets
from wgi.estimators.inspection import class_scores
from wgi.estimators.routing import fit_with_groups
from wgi.estimators.validation import inner_folds
from wgi.methods.brackets import variants

COSTS = [1e-4, 0.03, 10]


def test_brackets_give_every_combination_and_keep_the_spelling():
    found = variants(
        "a[1]/b.py:f[ x = [1e-1, free], p=l1:0.1, t=((1,2),(3,4)), d={\"a,]\": [1]}, s=['1',no] ]"
    )
    assert [(one.options["x"], one.options["s"]) for one in found] == [
        (0.1, "1"),
        (0.1, False),
        (None, "1"),
        (None, False),
    ]
    assert found[0].options == {"x": 0.1, "p": "l1:0.1", "t": ((1, 2), (3, 4)), "d": {"a,]": [1]}, "s": "1"}
    assert found[0].title.startswith("a[1]/b.py:f[x=1e-1,p=l1:0.1,")
    assert variants("a[1]/b.py:f")[0].name == "a[1]/b.py:f" and variants("joint[]")[0].title == "joint"
    assert wgi.make_method("Joint[C=0.5]", C=2, n_heads=3)[-1].get_params().items() >= {
        ("C", 0.5),
        ("n_heads", 3),
    }


@pytest.mark.parametrize(
    "text", ["a[x=1", "a[x]", "a[x=]", "a[x=[]]", "a[x=[1]", "a[x=1]]", "a[x=1,x=2]", "a[x=1]b", "a[x=[1]2]"]
)
def test_malformed_brackets_are_refused(text):
    with pytest.raises(ValueError, match="x"):
        variants(text)


@pytest.mark.parametrize(
    ("task", "name", "scoring"),
    [
        ("classification", "accuracy", "accuracy"),
        ("classification", "balanced_accuracy", "balanced_accuracy"),
        ("multilabel", "auc", "roc_auc"),
        ("multilabel", "average_precision", "average_precision"),
        ("regression", "mae", "neg_mean_absolute_error"),
        ("regression", "rmse", "neg_root_mean_squared_error"),
    ],
)
def test_tuning_agrees_with_a_grid_search_on_the_same_folds_and_saves(task, name, scoring, tmp_path):
    data = wgi.datasets.make_bags(60, n_features=3) if task == "classification" else with_task(task)
    bags = data.bags
    y = data.labels
    groups = np.arange(60) // 4
    metric = None if name in ("accuracy", "auc", "rmse") else name
    tuned = wgi.make_method("mean-var", task=task, tune={"C": COSTS}, inner_folds=3, metric=metric).fit(
        bags, y, groups=groups
    )

    folds = inner_folds(Targets.of(y, 60, task), groups, 3, 0)
    search = GridSearchCV(
        wgi.make_method("mean-var", task=task), {"classify__C": COSTS}, scoring=scoring, cv=folds
    )
    search.fit(bags, y)
    assert [trial[name] for trial in tuned.trials_] == pytest.approx(
        np.abs(search.cv_results_["mean_test_score"])
    )
    assert tuned.trials_[COSTS.index(tuned.best_params_["C"])][name] == pytest.approx(abs(search.best_score_))
    plain = wgi.make_method("mean-var", task=task, **tuned.best_params_).fit(bags, y)

    wgi.save(tuned, tmp_path / "tuned")
    loaded = wgi.load(tmp_path / "tuned")
    np.testing.assert_allclose(class_scores(loaded, bags), class_scores(plain, bags))
    np.testing.assert_allclose(wgi.explain(loaded, bags).shares, wgi.explain(plain, bags).shares)
    assert loaded.trials_ == tuned.trials_ and hasattr(loaded, "predict_proba") == (task != "regression")


def test_with_a_rare_class_tuning_goes_by_balanced_accuracy():
    y = np.arange(200) < 16
    bags = np.random.default_rng(0).normal(size=(200, 1, 1)) + y[:, None, None]
    for metric, chosen in ((None, "balanced"), ("accuracy", None)):
        model = wgi.make_method(
            "mean", tune={"class_weight": [None, "balanced"]}, inner_folds=2, metric=metric
        )
        assert model.fit(bags, y).best_params_ == {"class_weight": chosen}
    with pytest.raises(ValueError, match="choose from accuracy, balanced_accuracy, auc"):
        model.set_params(metric="rmse").fit(bags, y)


def test_the_auc_of_three_classes_is_that_of_the_probabilities():
    bags, y = generated(45, n_classes=3)
    tuned = wgi.make_method("mean", tune={"C": [1]}, inner_folds=3, metric="auc").fit(bags, y)
    folds = inner_folds(Targets.of(y, 45), None, 3, 0)
    expected = cross_val_score(wgi.make_method("mean"), bags, y, scoring="roc_auc_ovr", cv=folds)
    assert tuned.trials_[0]["auc"] == pytest.approx(expected.mean())


def test_tuning_sees_neither_the_test_bags_nor_part_of_a_group(monkeypatch):
    # Each bag holds its own number, and a group is four in a row.
    data = wgi.Dataset(
        np.arange(32.0)[:, None, None] + np.eye(2), np.arange(32) // 4 % 2, groups=np.arange(32) // 4
    )
    seen = []
    fit = wgi.Standardize.fit

    def watched(self, bags, *rest, **options):
        seen.append({int(bag.min()) for bag in bags})
        return fit(self, bags, *rest, **options)

    monkeypatch.setattr(wgi.Standardize, "fit", watched)
    predictions = wgi.compare(data, "mean", folds=2, tune={"C": [1, 2]}, inner_folds=2).predictions
    assert [len(bags) for bags in seen] == [8, 8, 8, 8, 16] * 2
    for place, bags in enumerate(seen):
        tested = set(predictions["bag"][predictions["fold"] == place // 5].astype(int))
        assert not bags & tested and len({bag // 4 for bag in bags}) == len(bags) / 4


def test_a_weight_of_zero_is_leaving_the_bag_out():
    bags, y = generated(40)
    weights = np.resize([0, 1, 3], 40)
    first, second = (
        wgi.make_method("mean", tune={"C": COSTS}, inner_folds=2).fit(bags[kept], y[kept], weights[kept])
        for kept in (weights >= 0, weights > 0)
    )
    assert first.trials_ == second.trials_


def test_an_unfinished_inner_solve_is_reported():
    with pytest.warns(wgi.solvers.SolverWarning) as caught:
        wgi.make_method("joint", tune={"max_iter": [1]}, inner_folds=2).fit(*generated(20))
    assert str(caught[0].message).startswith("While trying max_iter=1:")


def test_a_tuned_model_goes_through_every_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = wgi.datasets.make_bags(40, n_features=2)
    wgi.write(data, "bags.npz")
    tuning = "fit bags.npz -m mean-var[classifier=svm] --tune C=0.01,1 --inner-folds 2"
    assert run(f"{tuning} --json -o model".split()) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (
        facts["chosen"]
        == max(facts["trials"], key=lambda trial: (trial["accuracy"], trial["auc"]))["settings"]
    )
    assert run(f"{tuning} --target-fpr 0.2 -o biased".split()) == 0
    assert "held-out accuracy" in capsys.readouterr().out
    outputs = []
    for line in (
        "predict biased bags.npz",
        "predict model bags.npz --target-fpr 0.2 --train bags.npz",
        "explain biased bags.npz",
    ):
        assert run(line.split()) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1] and "share" in outputs[2]


def searched(estimator, grid):
    return GridSearchCV(estimator, grid, cv=GroupKFold(2), error_score="raise")


@pytest.mark.parametrize(
    "model",
    [
        searched(wgi.make_method("joint"), {"classify__C": [1]}),
        searched(wgi.JointSVM(init="validated"), {"C": [1]}),
        searched(wgi.BiasedClassifier(wgi.make_method("joint")), {"bias": [0]}),
        make_pipeline(wgi.Standardize(), searched(wgi.make_method("joint"), {"classify__C": [1]})),
    ],
)
def test_groups_reach_a_search_and_the_method_inside_it(model, monkeypatch):
    seen = []
    monkeypatch.setattr(wgi.JointSVM, "_start", lambda self, problem, data: seen.append(data.groups))
    bags, y = generated(24, m=2)
    fit_with_groups(model, bags, y, np.arange(24) // 6)
    assert [np.unique(groups, return_counts=True)[1].tolist() for groups in seen] == [[6, 6], [6, 6], [6] * 4]


@pytest.mark.parametrize("method", ["auto", "lifted", "mean"])
def test_with_routing_a_search_of_ones_own_passes_groups_to_the_method(method):
    model = wgi.make_method(method, tune={"C": [1]} if method == "mean" else None)
    with config_context(enable_metadata_routing=True):
        assert get_routing_for_object(GridSearchCV(model, {})).consumes("fit", ["groups"]) == {"groups"}


def test_a_comparison_gives_a_search_its_groups_and_reports_its_choice():
    data = replace(wgi.datasets.make_bags(40), groups=np.arange(40) // 5)
    methods = {
        "outside": searched(wgi.make_method("mean"), {"classify__C": [2]}),
        "inside": wgi.make_method("mean", classifier=searched(wgi.LinearClassifier(), {"C": [2]})),
    }
    voting = wgi.make_method("vote", classifier=searched(wgi.LinearClassifier(), {"C": [2]}))
    assert voting.fit(data.bags, data.labels, groups=data.groups)[-1].classifier_.n_splits_ == 2
    summary = wgi.evaluate(data, methods, folds=2)
    assert summary["chosen"].tolist() == ["classify__C=2", "C=2"] and summary["auc"].nunique() == 1
