"""Several labels a bag, and numbers, through every named method."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.base import clone, is_regressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler

import wgi
from helpers import BAG_METHODS, literal_moments, random_bags
from wgi.estimators.inspection import class_scores, task_of
from wgi.estimators.kernel_ridge import KernelRidgeRegressor
from wgi.methods.named import method_parameters
from wgi.solvers import L1, GroupL1, Huber, JointProblem, Proximal, solve

pytestmark = pytest.mark.filterwarnings("error")
REGRESSORS = [name for name in BAG_METHODS if name != "lda"]
CASES = [*((name, "multilabel") for name in BAG_METHODS), *((name, "regression") for name in REGRESSORS)]


def sample(task, n=24, seed=0):
    """Bags whose first two features are shifted by their two labels, or by their two numbers."""
    rng = np.random.default_rng(seed)
    y = rng.standard_normal((n, 2)) if task == "regression" else (np.arange(n)[:, None] >> [0, 1]) & 1
    shifts = np.column_stack([y, np.zeros(n)])
    return wgi.Bags([0.2 * rng.standard_normal((rng.integers(2, 6), 3)) + shift for shift in shifts]), y


@pytest.mark.parametrize(("method", "task"), CASES)
def test_every_method_learns_explains_and_saves_each_task(method, task, tmp_path):
    bags, y = sample(task)
    new, truth = sample(task, seed=1)
    fitted = clone(wgi.make_method(method, task=task)).fit(bags, y)
    wgi.save(fitted, tmp_path / "model", label_names=["owl", "frog"])
    model = wgi.load(tmp_path / "model")
    np.testing.assert_array_equal(model.predict(new), fitted.predict(new))
    assert (task_of(model), model.label_names_) == (task, ["owl", "frog"])
    assert is_regressor(model) == (task == "regression") != hasattr(model, "classes_")
    # The logarithm and the lifts bend a bag's mean, in which these numbers are linear.
    assert model.score(new, truth) > (
        0.4 if method in ("log-cov", "lifted") and task == "regression" else 0.85
    )
    assert model.predict(new).dtype == truth.dtype
    why = wgi.explain(model, new)
    np.testing.assert_array_equal(why.scores, getattr(model, "decision_function", model.predict)(new))
    if method not in ("log-cov", "auto"):
        np.testing.assert_allclose(np.add.reduceat(why.shares, new.offsets[:-1]) + why.bias, why.scores)
    if hasattr(model, "predict_proba"):
        np.testing.assert_array_equal(model.predict_proba(new) >= 0.5, model.predict(new))


@pytest.mark.parametrize("method", BAG_METHODS)
def test_constant_labels_and_weightless_bags_change_no_other_score(method):
    bags, y = sample("multilabel", 14)
    expected = wgi.make_method(method).fit(bags[1:], y[1:]).decision_function(bags)
    table = pd.DataFrame({"rare": np.arange(14) == 0, "a": y[:, 0], "all": 1, "b": y[:, 1]})
    with pytest.warns(UserWarning, match="no training bag has.*absent; every training bag") as caught:
        model = wgi.make_method(method).fit(bags, table, sample_weight=np.arange(14) > 0)
    assert len(caught) == 1 and "['rare']" in str(caught[0].message)
    assert model.classes_.tolist() == list(table) and (model.predict(bags)[:, [0, 2]] == [0, 1]).all()
    np.testing.assert_allclose(model.decision_function(bags)[:, [1, 3]], expected, atol=1e-6)


@pytest.mark.parametrize("method", REGRESSORS)
def test_units_offsets_constant_targets_and_weightless_bags_change_no_prediction(method):
    bags, y = sample("regression", 14)
    expected = wgi.make_method(method, task="regression").fit(bags[1:], y[1:]).predict(bags)
    scale = np.array([1e9, 1e-6])
    offset = np.array([-1e12, 1e-3])
    moved = np.column_stack([y * scale + offset, np.full(14, 1e9)])
    moved[0] = 1e30
    model = wgi.make_method(method, task="regression").fit(bags, moved, sample_weight=np.arange(14) > 0)
    np.testing.assert_allclose((model.predict(bags)[:, :2] - offset) / scale, expected, atol=2e-3)
    np.testing.assert_allclose(model.predict(bags)[:, 2], 1e9, rtol=1e-14)


@pytest.mark.parametrize(("method", "task"), CASES)
def test_bad_targets_are_named(method, task):
    bags, y = sample(task, 8)
    spoiled = y.astype(float)
    spoiled[5, 1] = np.nan
    for bad, message in (
        (spoiled, "bag 5, in column 1, is missing"),
        (np.ones_like(y), "nothing to learn"),
        (y[:7], "8 bags but 7 targets"),
    ):
        with pytest.raises(ValueError, match=message):
            wgi.make_method(method, task=task).fit(bags, bad)
    if "class_weight" in method_parameters(method, task):
        with pytest.raises(ValueError, match="class_weight needs one class a bag"):
            wgi.make_method(method, task=task, class_weight="balanced").fit(bags, y)


def test_what_has_no_meaning_is_refused(tmp_path):
    bags, labels = sample("multilabel")
    numbers = sample("regression")[1]
    for method, params, y, message in (
        ("lda", {"task": "regression"}, numbers, "cannot serve regression"),
        (
            "mean",
            {"task": "regression", "classifier": "fisher"},
            numbers,
            "for regression: choose from ridge",
        ),
        ("mean", {"task": "regression", "classifier": LogisticRegression()}, numbers, "cannot serve"),
        ("mean", {"task": "classification"}, labels, "one label a bag"),
        ("mean", {"task": "multilabel"}, labels[:, 0], "0/1 matrix"),
        (
            "mean",
            {"task": "regression", "weighting": wgi.JointSVM()},
            numbers[:, 0],
            "look like measurements",
        ),
        ("softmax", {}, 2 * labels, "holds 0 and 1"),
        ("joint", {"task": "regression", "loss": "logistic"}, numbers, "logistic"),
        ("convex", {"loss": "huber"}, labels[:, 0], "huber"),
        ("joint", {"loss": "multinomial"}, labels, "multinomial"),
    ):
        with pytest.raises(ValueError, match=message):
            wgi.make_method(method, **params).fit(bags, y)
    model = wgi.make_method("mean").fit(bags, labels)
    with pytest.raises(ValueError, match="two classes, but the task is multilabel"):
        wgi.BiasedClassifier(model).around_fitted()
    with pytest.raises(ValueError, match="2 labels, but 1 names"):
        wgi.save(model, tmp_path / "model", label_names=["owl"])


@pytest.mark.parametrize("method", ["vote", "mean", "softmax"])
def test_predictions_have_the_shape_of_y(method):
    bags, labels = sample("multilabel")
    numbers = sample("regression")[1]
    for task, y in (
        ("regression", numbers[:, 0]),
        ("regression", numbers[:, :1]),
        ("multilabel", labels[:, :1]),
    ):
        assert wgi.make_method(method, task=task).fit(bags, y).predict(bags).shape == y.shape


@pytest.mark.parametrize("kind", ["least-squares", "fisher", "perceptron", "svm", "logistic"])
def test_each_label_gets_the_classifier_that_it_would_get_alone(kind):
    bags, y = sample("multilabel")
    rows = wgi.integrate(bags)
    model = wgi.LeastSquaresClassifier() if kind == "least-squares" else wgi.LinearClassifier(kind)
    expected = [clone(model).fit(rows, column).decision_function(rows) for column in y.T]
    np.testing.assert_allclose(model.fit(rows, y).decision_function(rows).T, expected, atol=1e-9)


def test_the_scatter_of_labels_sums_over_labels_and_pairs():
    bags, y = sample("multilabel", 8)
    moments = literal_moments(bags)
    steps = moments[:, None] - moments
    differing = (y[:, None] != y).sum(axis=2)
    expected = [np.einsum("ij,ijab,ijac->bc", n, steps, steps) / 2 for n in (differing, 2 - differing)]
    np.testing.assert_allclose(wgi.scatter_matrices(bags, y), expected)


@pytest.mark.parametrize("method", ["mean-var", "softmax"])
def test_the_regressors_are_ridge_regression_on_their_own_pooling(method):
    bags, y = sample("regression")
    model = wgi.make_method(
        method, task="regression", C=0.2, **({"tol": 1e-13} if method == "softmax" else {})
    )
    scaled = model.fit(bags, y)[0].transform(bags)
    weights = wgi.explain(model, bags).weights
    rows = StandardScaler().fit(wgi.integrate(scaled)).transform(wgi.integrate(scaled, weights=weights))
    np.testing.assert_allclose(model.predict(bags), Ridge(5).fit(rows, y).predict(rows), atol=1e-5)


def test_the_kernel_regressors_held_out_predictions_equal_refitting(rng):
    X = rng.standard_normal((12, 2))
    y = 50 + 7 * np.sin(X[:, 0])
    model = KernelRidgeRegressor().fit(X, y)
    kernel = rbf_kernel(X, gamma=model.gamma_)
    ones = np.ones((11, 1))
    system = np.block([[kernel[1:, 1:] + model.ridge_ * np.eye(11), ones], [ones.T, 0]])
    expected = np.append(kernel[0, 1:], 1) @ np.linalg.solve(system, np.append(y[1:], 0))
    assert model.held_out_scores_[0, 0] == pytest.approx(expected)


@pytest.mark.parametrize(
    "inner", [RandomForestClassifier(5, random_state=0), OneVsRestClassifier(LogisticRegression())]
)
def test_another_librarys_classifier_gives_a_score_a_label(inner):
    bags, y = sample("multilabel")
    search = GridSearchCV(wgi.make_method("mean", classifier=inner), {}, cv=2).fit(bags, y)
    model = search.best_estimator_
    assert task_of(search) == "multilabel"
    np.testing.assert_array_equal(class_scores(model, bags) > 0, model.predict(bags))


def test_a_supervised_transformer_sees_the_numbers():
    bags, y = sample("regression")
    found = wgi.PerInstance(SelectKBest(f_regression, k=1)).fit(bags, y[:, 1] ** 3).transformer_.scores_
    np.testing.assert_allclose(found, f_regression(bags.instances, np.repeat(y[:, 1] ** 3, bags.sizes))[0])


def test_a_bare_joint_regressor_solves_the_problem_as_given_and_weighs():
    bags, y = sample("regression")
    y = 5 * y[:, 0] + 3
    options = {"C": 0.3, "n_heads": 2, "loss": "huber", "ridge": 0.5}
    problem = JointProblem(bags, y, **options)
    model = wgi.JointRegressor(**options).fit(bags, y)
    np.testing.assert_allclose(model.predict(bags), problem.scores(*solve(problem).point)[:, 0], atol=1e-8)
    pool = wgi.GaussianIntegrator("mean_var", model).fit(bags, y)
    np.testing.assert_allclose(pool.instance_weights(bags), model.instance_weights(bags))


def test_probabilities_come_exactly_with_a_likelihood():
    assert not any(hasattr(wgi.JointSVM(loss=loss), "predict_proba") for loss in ("hinge", "squared_hinge"))
    for loss, n_classes, formula in (
        ("logistic", 2, lambda f: expit(np.column_stack([-f, f]))),
        ("multinomial", 2, lambda f: expit(np.column_stack([-f, f]))),
        ("logistic", 3, lambda f: expit(f) / expit(f).sum(axis=1, keepdims=True)),
        ("multinomial", 3, lambda f: softmax(f, axis=1)),
    ):
        bags, y = random_bags(n_classes=n_classes)
        model = wgi.JointSVM(loss=loss, tol=1e-3).fit(bags, y)
        np.testing.assert_allclose(model.predict_proba(bags), formula(model.decision_function(bags)))
    bags, y = sample("multilabel")
    model = wgi.JointSVM(loss="logistic", tol=1e-3).fit(bags, y)
    np.testing.assert_allclose(model.predict_proba(bags), expit(model.decision_function(bags)))


@pytest.mark.parametrize("penalty", [L1(0.5), GroupL1(0.5), "l1:0.5", "group_l1:0.5"])
def test_a_sparse_model_keeps_its_zeros_in_a_file(penalty, tmp_path):
    bags, y = sample("regression")
    params = {"loss": Huber(0.7), "solver": Proximal(), "penalty": penalty, "tol": 1e-3}
    wgi.save(wgi.JointRegressor(**params).fit(bags, y), tmp_path / "model")
    model = wgi.load(tmp_path / "model")
    assert params.items() <= model.get_params().items() and model.q_[2] == 0 and model.score(bags, y) > 0.8


def test_auto_beats_the_moments_where_labels_are_kinds_of_instance(rng):
    kinds = 2 * rng.standard_normal((4, 4))
    y = rng.random((400, 4)) < [0.4, 0.3, 0.2, 0.1]
    y[:80, 3] = np.arange(80) == 0
    sounds = (np.vstack([kinds[has], np.zeros((rng.integers(1, 9), 4))]) for has in y)
    bags = wgi.Bags([rows + rng.standard_normal(rows.shape) for rows in sounds])
    for task, targets in (("multilabel", y), ("regression", y.sum(axis=1))):
        models = [
            wgi.make_method(name, task=task).fit(bags[:80], targets[:80]) for name in ("auto", "mean-var")
        ]
        ours, plain = (
            model.score(bags[80:], targets[80:])
            if task == "regression"
            else roc_auc_score(y[80:, :3], model.decision_function(bags[80:])[:, :3])
            for model in models
        )
        assert ours > plain + 0.02


def test_auto_validates_numbers_by_group(rng):
    groups = np.arange(48) // 4
    bags = rng.standard_normal((12, 1, 12))[groups] + 0.05 * rng.standard_normal((48, 2, 12))
    y = rng.standard_normal(12)[groups]
    model = wgi.make_method("auto", task="regression")
    leaky = [choice["held_out_r2"] for choice in model.fit(bags, y).choices_]
    # Two parts have a fixed, strong regularisation, so they cannot exploit the leak in full.
    assert min(leaky) > 0.6 and np.median(leaky) > 0.8
    assert max(choice["held_out_r2"] for choice in model.fit(bags, y, groups=groups).choices_) < 0.4


@pytest.mark.parametrize("y", [[3.0, 5.0], [1.0, 1.0, 4.0], [[0, 1], [1, 0]], [[0, 0], [0, 0], [1, 1]]])
def test_auto_gives_the_mean_target_for_a_few_bags_that_are_all_alike(y):
    model = wgi.make_method("auto", task="regression" if np.ndim(y) == 1 else None)
    bags = np.ones((len(y), 2, 2))
    found = getattr(model.fit(bags, y), "predict_proba", model.predict)(bags)[0]
    np.testing.assert_allclose(found, np.mean(y, axis=0), atol=0.17 if np.ndim(y) == 2 else 1e-9)


@pytest.mark.parametrize("method", ["mean", "mean-var", "mean-cov", "log-cov", "vote"])
def test_without_a_c_the_ridge_suits_the_noise(method, rng):
    bags = rng.choice([-1, 1], (80, 1, 1)) + 0.01 * rng.standard_normal((80, 3, 30))
    noise = rng.standard_normal(80)
    line = bags.mean(axis=(1, 2))
    wide = rng.standard_normal(bags.shape)
    model = wgi.make_method(method, task="regression")
    assert model.fit(wide[:40], noise[:40]).score(wide[40:], noise[40:]) > -0.2
    assert getattr(model[-1], "classifier_", model[-1]).C_ < 1
    assert model.fit(bags[:40], line[:40]).score(bags[40:], line[40:]) > 0.9


def test_rare_bits_do_not_drown_the_common_ones(rng):
    bits = rng.random((300, 4, 300)) < np.where(np.arange(300) < 10, 0.4, 0.005)
    y = bits[:, :, :10].mean(axis=1).sum(axis=1) + 0.4 * rng.standard_normal(300)
    chosen, fixed = (
        wgi.make_method("mean", task="regression", **own).fit(bits[:200], y[:200]).score(bits[200:], y[200:])
        for own in ({}, {"C": 1.0})
    )
    assert chosen > 0.65 and fixed < 0.3
