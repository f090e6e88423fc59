"""The weighted method."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import wgi
from helpers import generated, literal_moments, with_task
from wgi.estimators.inspection import class_scores
from wgi.estimators.weighted import WeightedClassifier, WeightedRegressor
from wgi.solvers import JointProblem

pytestmark = pytest.mark.filterwarnings("error")


def rare(n=200, seed=0):
    options = {"bag_size": 100, "informative_share": 0.01, "separation": 5, "salience": 10}
    return wgi.datasets.make_bags(n, random_state=seed, **options)


def wide(n_classes=2, n=120):
    return generated(n, 200, n_classes, bag_size=4, informative_share=0.3, separation=12, salience=8)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("statistic", ["mean", "mean_var"])
def test_the_control_is_logistic_regression_on_the_statistic_and_is_proved(n_classes, statistic):
    bags, y = generated(60, n_classes=n_classes)
    model = WeightedClassifier(statistic=statistic, max_strength=1).fit(bags, y)
    pooled = wgi.integrate(bags, statistic)
    plain = LogisticRegression(tol=1e-10, max_iter=5000).fit(pooled, y, np.full(len(y), model.C_))
    np.testing.assert_allclose(model.v_, plain.coef_, rtol=1e-4, atol=1e-4)
    assert not model.w_.any() and model.result_.gap < 1e-5 and [row["n_heads"] for row in model.path_] == [0]


def test_the_control_for_numbers_is_ridge_regression():
    data = with_task("regression")
    model = WeightedRegressor(statistic="var", max_strength=1).fit(data.bags, data.labels)
    pooled = wgi.integrate(data.bags, "var")
    expected = Ridge(1 / model.C_).fit(pooled, data.labels).predict(pooled)
    np.testing.assert_allclose(model.predict(data.bags), expected, atol=1e-5)


def test_heads_find_rare_instances_and_the_gap_holds_by_the_literal_formulas():
    data = rare()
    model = wgi.make_method("weighted").fit(data.bags[:100], data.labels[:100])
    assert model.score(data.bags[100:], data.labels[100:]) > 0.88
    last = model[-1]
    bags = model[:-1].transform(data.bags[:100])
    assert [row["strength"] for row in last.path_[:3]] == [1, 2, 4] and last.path_[1]["n_heads"] > 0
    result = last.result_
    t = last.strength_ * last.critical_
    y = 2.0 * data.labels[:100] - 1
    moments = literal_moments(bags)
    W = result.w[0] @ result.r.T
    u = t * last.C_
    alpha = result.dual[:, 0]
    scores = np.tensordot(moments, W) + moments[:, :, -1] @ result.v[0] - result.b
    np.testing.assert_allclose(model.decision_function(data.bags[:100]), scores, atol=1e-9)
    primal = (
        np.linalg.norm(W, "nuc") + t * np.square(result.v).sum() / 2 + u * np.logaddexp(0, -y * scores).sum()
    )
    matrix = np.tensordot(alpha * y, moments, 1)
    p = alpha / u
    dual = -u * (p * np.log(p) + (1 - p) * np.log1p(-p)).sum() - np.square(matrix[:, -1]).sum() / (2 * t)
    assert np.linalg.norm(matrix, 2) <= 1 and abs(alpha @ y) < 1e-9 and dual <= primal <= dual / 0.99


def test_without_signal_it_seldom_leaves_the_start():
    draws = [np.random.default_rng(seed).standard_normal((40, 5, 6)) for seed in range(8)]
    assert sum(WeightedClassifier().fit(bags, np.arange(40) % 2).strength_ > 1 for bags in draws) <= 1


def test_groups_keep_copies_from_vouching_for_heads(rng):
    groups = np.repeat(np.arange(20), 4)
    bags = rng.standard_normal((20, 6, 8))[groups] + 0.01 * rng.standard_normal((80, 6, 8))
    assert WeightedClassifier().fit(bags, groups % 2).path_[-1]["held_out_loss"] < 0.3
    assert WeightedClassifier().fit(bags, groups % 2, groups=groups).path_[-1]["held_out_loss"] > 0.6


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
@pytest.mark.parametrize("statistic", ["mean", "mean_cov"])
def test_shares_are_exact_and_it_saves(task, statistic, tmp_path):
    data = (
        wgi.datasets.make_bags(60, n_features=4, n_classes=3) if task == "classification" else with_task(task)
    )
    model = wgi.make_method("weighted", task=task, statistic=statistic).fit(data.bags, data.labels)
    wgi.save(model, tmp_path / "model.wgi")
    found = wgi.explain(model, data.bags)
    loaded = wgi.load(tmp_path / "model.wgi")
    np.testing.assert_allclose(
        np.add.reduceat(found.shares, data.bags.offsets[:-1]) + found.bias, found.scores
    )
    np.testing.assert_array_equal(wgi.explain(loaded, data.bags).scores, found.scores)
    assert loaded[-1].path_ == model[-1].path_ and loaded[-1].result_.gap <= 1e-2
    assert statistic != "mean" or model[-1].strength_ > 1


def test_its_control_is_the_first_point_of_its_path():
    found = wgi.compare(rare(60), ["weighted[statistic=mean_var]"], baseline="controls", folds=2)
    assert found.summary["method"].tolist()[-1] == "weighted[statistic=mean_var,max_strength=1]"


@pytest.mark.parametrize("options", [{"statistic": "log_cov"}, {"max_strength": 0.5}, {"C": -1}, {"tol": -1}])
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        WeightedClassifier(**options).fit(*generated(20))


def test_work_that_cannot_fit_is_refused_with_advice_that_it_can_take(monkeypatch):
    bags, y = wide()
    monkeypatch.setenv("WGI_MEMORY_GB", "0.003")
    with pytest.raises(wgi.TooLargeError, match="Reduce the features") as caught:
        wgi.make_method("weighted").fit(bags, y)
    assert "alternating" not in str(caught.value)


def with_levels(rng, n_bags, signal, size=5):
    """Each bag has a level that its six channels share. The target moves the first one's mean or spread."""
    y = np.arange(n_bags) % 2
    bags = rng.standard_normal((n_bags, 20, 6))
    if signal == "spread":
        bags[:, :, 0] *= 1 + 1.5 * y[:, None]
    else:
        bags[:, :, 0] += y[:, None]
    return bags + size * rng.standard_normal((n_bags, 1, 1)), y


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("signal", "task", "least"),
    [("mean", "classification", 0.9), ("mean", "regression", 0.7), ("spread", "classification", 0.85)],
)
def test_neither_search_gives_up_on_a_flat_start(signal, task, least, seed):
    bags, y = with_levels(np.random.default_rng(seed), 300, signal)
    model = wgi.make_method("weighted", task=task).fit(bags[:100], y[:100])
    assert model.score(bags[100:], y[100:]) > least


def test_small_heads_stay_on_the_path_where_a_level_is_far_larger_than_the_signal(rng):
    bags, y = with_levels(rng, 300, "spread", size=20)
    assert wgi.make_method("weighted").fit(bags[:100], y[:100]).score(bags[100:], y[100:]) > 0.85


def test_where_no_direction_can_hide_a_flat_path_ends_at_once(rng):
    y = np.arange(1000) % 2
    bags = rng.standard_normal((1000, 4, 3)) + 0.3 * y[:, None, None]
    assert [row["strength"] for row in WeightedClassifier().fit(bags, y).path_] == [1, 2]


@pytest.mark.parametrize("method", ["weighted", "lifted", "auto", "mean[task=regression]"])
def test_a_method_that_validates_ignores_the_scale_of_the_weights(method, rng):
    bags, y = with_levels(rng, 24, "mean", size=1)
    weights = 1.0 + np.arange(24) % 3
    usual, tiny = (wgi.make_method(method).fit(bags, y, weights * scale) for scale in (1, 2.0**-20))
    np.testing.assert_allclose(class_scores(tiny, bags), class_scores(usual, bags), atol=1e-6)


@pytest.mark.parametrize("method", ["weighted", "lifted[tol=1e-7]", "mean[task=regression]"])
def test_the_chosen_cost_is_for_the_given_weights(method, rng):
    bags, y = with_levels(rng, 24, "mean", size=1)
    weights = np.full(24, 1 / 64)
    validated = wgi.make_method(method).fit(bags, y, weights)
    given = wgi.make_method(method, C=validated[-1].C_).fit(bags, y, weights)
    np.testing.assert_allclose(class_scores(given, bags), class_scores(validated, bags), atol=1e-2)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_many_wide_bags_keep_their_signal_as_their_leading_directions_shrink(noise, rng):
    y = np.arange(1100) % 2
    few = rng.standard_normal((1100, 2, 20))
    few[:, :, 0] *= 1 + 3 * y[:, None]
    X = np.tile(few, 10) + noise * rng.standard_normal((1100, 2, 200))
    model = wgi.make_method("weighted", C=0.001, max_strength=4).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.75
    before, after = (np.linalg.svdvals(model[:count].transform(X[:1000]).instances) for count in (1, 2))
    assert before[0] > 1.1 * before[19] and after[0] == pytest.approx(after[19], rel=1e-3)
    assert not wgi.ShrinkLeading().fit(X[:999]).factors_.size


def test_without_whitening_the_weights_are_linear_in_each_instance_alone():
    data = rare(100)
    plain, usual = (
        wgi.make_method("weighted", whiten=whiten).fit(data.bags, data.labels) for whiten in (False, True)
    )
    assert list(plain.named_steps) == ["scale", "classify"] and plain[-1].strength_ > 1
    bag = data.bags[0]
    for model in (plain, usual):
        whole, half = (wgi.explain(model, [part]).weights * len(part) for part in (bag, bag[:50]))
        assert np.allclose(whole[:50], half) == (model is plain)
    with pytest.raises(ValueError, match="epsilon belongs to a step that whiten=False leaves out"):
        wgi.make_method("weighted", whiten=False, epsilon=0.1)


@pytest.mark.parametrize("blank", [None, np.nan])
def test_a_missing_group_is_named(blank):
    bags, y = wide(n=12)
    with pytest.raises(ValueError, match="the group of bag 3 is missing"):
        WeightedClassifier().fit(bags, y, groups=[*"abc", blank, *"abcdabcd"])


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
def test_verify_checks_the_start_of_the_path_and_can_fail(task, monkeypatch):
    data = wgi.datasets.make_bags(30, n_classes=3) if task == "classification" else with_task(task)
    names = ["the path starts at the unweighted model", "heads enter at the critical strength"]
    found = wgi.verify(data.bags, data.labels, task=task)
    assert found.passed and set(names) <= set(found.errors)
    matrix = JointProblem.dual_matrix
    monkeypatch.setattr(JointProblem, "dual_matrix", lambda problem, alpha: 1.001 * matrix(problem, alpha))
    assert wgi.verify(data.bags, data.labels, task=task).errors[names[1]] > 1e-4
