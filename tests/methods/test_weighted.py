"""The weighted method, and the machinery for wide bags beneath it."""

import json
import logging
import zipfile

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import wgi
from helpers import generated, literal_moments, with_task
from wgi.estimators import weighted
from wgi.estimators.weighted import WeightedClassifier, WeightedRegressor
from wgi.solvers import JointProblem, solve
from wgi.solvers._products.rows import Rows
from wgi.solvers._smooth import landscape
from wgi.solvers._smooth.rank_zero import rank_zero_optimum

pytestmark = pytest.mark.filterwarnings("error")


def rare(n=200, seed=0):
    options = {"bag_size": 100, "informative_share": 0.01, "separation": 5, "salience": 10}
    return wgi.datasets.make_bags(n, random_state=seed, **options)


def wide(n_classes=2, n=120):
    return generated(n, 200, n_classes, bag_size=4, informative_share=0.3, separation=12, salience=8)


@pytest.fixture
def taken_for_large(monkeypatch):
    monkeypatch.setattr(landscape, "_WIDE_OPERATIONS", 0)
    monkeypatch.setattr(weighted, "_WHITENED_BAGS", 0)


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
    assert WeightedClassifier().fit(bags, groups % 2, groups).path_[-1]["held_out_loss"] > 0.6


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
@pytest.mark.parametrize("statistic", ["mean", "mean_cov"])
def test_shares_are_exact_and_it_saves_as_version_4(task, statistic, tmp_path):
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
    assert json.loads(zipfile.ZipFile(tmp_path / "model.wgi").read("model.json"))["version"] == 4


def test_its_control_is_the_first_point_of_its_path():
    found = wgi.compare(rare(60), ["weighted[statistic=mean_var]"], baseline="controls", folds=2)
    assert found.summary["method"].tolist()[-1] == "weighted[statistic=mean_var,max_strength=1]"


def test_it_reports_its_progress(monkeypatch, caplog):
    monkeypatch.setattr("wgi.core._engine.progress._QUIET_SECONDS", 0)
    with caplog.at_level(logging.INFO, "wgi"):
        WeightedClassifier().fit(*generated(40))
    assert any(message.startswith("weighted, strength 2: ") for message in caplog.messages)


@pytest.mark.parametrize("options", [{"statistic": "log_cov"}, {"max_strength": 0.5}, {"C": -1}, {"tol": -1}])
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        WeightedClassifier(**options).fit(*generated(20))


def test_work_that_cannot_fit_is_refused_before_the_search(monkeypatch):
    monkeypatch.setenv("WGI_MEMORY_GB", "0.003")
    monkeypatch.setattr(weighted, "rank_zero_optimum", None)
    with pytest.raises(wgi.TooLargeError, match="reduce the features"):
        WeightedClassifier().fit(*wide())


@pytest.mark.parametrize(
    ("loss", "n_classes", "lanczos_from"), [("multinomial", 3, 0), ("logistic", 2, 0), ("hinge", 2, 1000)]
)
def test_on_wide_bags_few_exact_dual_matrices_prove_a_true_bound(loss, n_classes, lanczos_from, monkeypatch):
    monkeypatch.setattr(landscape, "_LANCZOS_FEATURES", lanczos_from)
    bags, y = wide(n_classes)
    covariates = wgi.integrate(bags, "mean")[:, :20] if n_classes == 3 else None
    problem = JointProblem(bags, y, 0.05, None, loss=loss, covariates=covariates)
    reference = solve(problem, tol=1e-2)
    formed = []
    combine = problem.products.combine
    monkeypatch.setattr(landscape, "_WIDE_OPERATIONS", 0)
    monkeypatch.setattr(problem.products, "combine", lambda theta: formed.append(1) or combine(theta))
    result = solve(problem, tol=1e-2)
    assert result.converged and result.gap <= 1e-2 and len(formed) <= 2 and result.w.any()
    assert result.lower_bound <= reference.objective and reference.lower_bound <= result.objective


@pytest.mark.parametrize("noise", [0, 0.1])
def test_whitening_keeps_the_signal_of_features_that_repeat_a_few(noise, monkeypatch, rng):
    monkeypatch.setattr("wgi.estimators.weighted._WHITENED_BAGS", 0)
    y = np.arange(300) % 2
    few = rng.standard_normal((300, 4, 20))
    few[:, :, 0] *= 1 + 3 * y[:, None]
    X = np.tile(few, 10) + noise * rng.standard_normal((300, 4, 200))
    assert wgi.make_method("weighted", max_strength=8).fit(X[:220], y[:220]).score(X[220:], y[220:]) > 0.75


@pytest.mark.parametrize("blank", [None, np.nan])
def test_a_missing_group_is_named(blank):
    bags, y = wide(n=12)
    with pytest.raises(ValueError, match="the group of bag 3 is missing"):
        WeightedClassifier().fit(bags, y, groups=[*"abc", blank, *"abcdabcd"])


def test_an_estimate_that_stays_too_high_does_not_hold_up_the_proof(monkeypatch):
    monkeypatch.setattr(landscape, "_WIDE_OPERATIONS", 0)
    monkeypatch.setattr(landscape, "_sparsified", lambda theta, share: 1.1 * theta)
    result = solve(JointProblem(*wide(), 0.05, None, loss="logistic"), tol=1e-2, max_iter=15)
    assert result.converged and result.n_iter < 15


@pytest.mark.parametrize("n_scores", [1, 5])
def test_the_float32_copy_gives_the_products_of_its_bags_in_their_order(n_scores, monkeypatch, rng):
    monkeypatch.setattr("wgi.solvers._products.rows._POOLED_VALUES", 0)
    bags = wgi.Bags([rng.standard_normal((size, 7)) for size in rng.integers(1, 5, 40)])
    chosen = np.arange(3, 33)
    rows = Rows.rounded(bags, chosen)
    moments = literal_moments(bags)[chosen]
    w, r, theta = (rng.standard_normal(shape) for shape in [(n_scores, 7, 2), (8, 2), (30, n_scores)])
    scores, pullback = rows(w, r)
    matrix = np.einsum("il,iac->lac", theta, moments)
    np.testing.assert_allclose(scores, np.einsum("lac,iac->il", w @ r.T, moments), atol=1e-4)
    np.testing.assert_allclose(pullback(theta)[0], matrix @ r, atol=1e-4)
    np.testing.assert_allclose(rows.combine(theta), matrix, atol=1e-4)


def test_the_start_is_the_same_with_covariates_rounded_to_float32(monkeypatch):
    bags, y = wide(3)
    problem = JointProblem(
        bags, y, 0.1, None, loss="multinomial", covariates=wgi.integrate(bags, "mean") + 50
    )
    exact = problem.objective(*rank_zero_optimum(problem))
    monkeypatch.setattr("wgi.solvers.covariates._ROUNDED_VALUES", 0)
    assert problem.objective(*rank_zero_optimum(problem, tol=1e-5)) == pytest.approx(exact, rel=1e-4)


def test_bags_too_large_to_hold_in_float64_are_streamed_to_the_same_products(monkeypatch, rng):
    bags, y = wide(3, 20)
    monkeypatch.setattr("wgi.solvers._products.instances._MOST_HELD", 0)
    monkeypatch.setattr("wgi.solvers._products.instances._COMBINED_VALUES", 3000)
    products = JointProblem(bags, y).products
    moments = literal_moments(bags)
    w = rng.standard_normal((3, 200, 2))
    r = rng.standard_normal((201, 2))
    theta = rng.standard_normal((20, 3))
    scores, pullback = products.scores(w, r)
    matrix = np.einsum("il,iac->lac", theta, moments)
    pairs = [
        (scores, np.einsum("lac,iac->il", w @ r.T, moments)),
        (products.scores(w, r)[0], scores),
        (pullback(theta)[0], matrix @ r),
        (pullback(theta)[1], (matrix.mT @ w).sum(axis=0)),
        (products.combine(theta), matrix),
        (products.pool(r), moments @ r),
        (products.jacobian_rows(w, r, np.array([7, 2]), np.array([0, 1]))[0], moments[[7, 2]] @ r),
    ]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_whitened_heads_come_back_in_the_given_units(taken_for_large, monkeypatch, rng):
    y = np.arange(200) % 2
    seen = []
    # The classes differ in the spread of one feature, which the mean cannot show.
    bags = wgi.Bags(rng.standard_normal((200, 16, 200)) * (1 + 2 * y[:, None, None] * np.eye(200)[0]))
    monkeypatch.setattr(
        weighted, "solve", lambda problem, *a, **k: seen.append(problem) or solve(problem, *a, **k)
    )
    model = WeightedClassifier(C=0.01).fit(bags, y)
    assert model.w_.any() and model.result_.gap <= 1e-2 and not np.allclose(seen[0].bags[0], bags[0])
    np.testing.assert_allclose(
        model.decision_function(bags), seen[0].scores(*model.result_.point)[:, 0], atol=1e-9
    )


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
def test_verify_checks_the_start_of_the_path_and_can_fail(task, monkeypatch):
    data = wgi.datasets.make_bags(30, n_classes=3) if task == "classification" else with_task(task)
    names = ["the path starts at the unweighted model", "heads enter at the critical strength"]
    found = wgi.verify(data.bags, data.labels, task=task)
    assert found.passed and set(names) <= set(found.errors)
    matrix = JointProblem.dual_matrix
    monkeypatch.setattr(JointProblem, "dual_matrix", lambda problem, alpha: 1.001 * matrix(problem, alpha))
    assert wgi.verify(data.bags, data.labels, task=task).errors[names[1]] > 1e-4
    monkeypatch.setattr(landscape, "rank_zero_optimum", lambda problem, *_: problem.initial_point())
    assert wgi.verify(data.bags, data.labels, task=task).errors[names[0]] > 1e-4
