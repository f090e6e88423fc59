import pickle
import warnings

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import wgi
from helpers import BAG_METHODS, awkward_cases, generated, random_bags, spread_only
from wgi.core.targets import Targets
from wgi.estimators.kernel_ridge import KernelRidgeClassifier
from wgi.estimators.landmarks import KernelMean, NearestInstance
from wgi.estimators.linear import LinearRegressor
from wgi.solvers.pooling import PoolingProblem

CLASSIFIERS = ["least-squares", "fisher", "perceptron", "svm", "logistic"]
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("case", awkward_cases())
@pytest.mark.parametrize("method", BAG_METHODS)
def test_every_method_fits_awkward_data(method, case):
    bags, y = awkward_cases()[case]
    predicted = wgi.make_method(method).fit(bags, y).predict(bags)
    assert predicted.dtype == y.dtype and np.mean(predicted == y) > 0.9


@pytest.mark.parametrize("method", ["mean-var", "lda", "joint", "convex", "softmax", "log-cov", "auto"])
def test_classes_that_differ_only_in_spread(method):
    bags, y = spread_only(60)
    assert wgi.make_method(method).fit(bags[:40], y[:40]).score(bags[40:], y[40:]) > 0.9


@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.parametrize("method", ["vote", "mean-var", "lda"])
def test_every_classifier_learns_three_classes(method, classifier):
    bags, y = generated(90, n_classes=3, informative_share=1.0, separation=6)
    model = wgi.make_method(method, classifier=classifier, class_weight="balanced").fit(bags[:60], y[:60])
    assert model.score(bags[60:], y[60:]) > 0.8


@pytest.mark.parametrize("method", ["lda", "joint", "convex", "softmax", "auto"])
def test_weighting_beats_the_plain_mean_when_few_instances_matter(method):
    bags, y = generated(600, m=6)
    ours, plain = (
        wgi.make_method(m).fit(bags[:200], y[:200]).score(bags[200:], y[200:]) for m in (method, "mean")
    )
    assert ours > plain + 0.07


@pytest.mark.parametrize("method", ["mean-cov", "auto"])
def test_order_is_seen_only_when_asked_for(method, rng):
    y = np.arange(60) % 2
    bags = [np.sort(rng.standard_normal((12, 1)), axis=0)[:: 1 - 2 * label] for label in y]
    blind, seeing = (wgi.make_method(method, ordered=flag).fit(bags[:30], y[:30]) for flag in (False, True))
    assert blind.score(bags[30:], y[30:]) < 0.75 and seeing.score(bags[30:], y[30:]) == 1


def test_position_terms_follow_the_formula():
    found = wgi.AppendPosition(2).transform([np.zeros((1, 1)), np.zeros((3, 1))])[1]
    np.testing.assert_allclose(found[:, 1:], np.cos(np.pi * np.outer([0.5, 1.5, 2.5], [1, 2]) / 3))


@pytest.mark.parametrize("method", BAG_METHODS)
def test_methods_clone_pickle_and_check_new_bags(method):
    bags, y = generated(30)
    model = clone(wgi.make_method(method)).fit(bags, y)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(list(bags)), model.predict(bags))
    with pytest.raises(ValueError, match="5 features, but the model expects 4"):
        model.predict(np.ones((2, 3, 5)))


@pytest.mark.parametrize("method", BAG_METHODS)
def test_a_dozen_easy_bags_are_enough(method):
    data = wgi.datasets.make_bags(24, n_features=2, bag_size=5, informative_share=1.0, separation=6.0)
    model = wgi.make_method(method).fit(data.bags[:12], data.labels[:12])
    assert model.score(data.bags[12:], data.labels[12:]) == 1


def test_grid_search_works_on_bags():
    search = GridSearchCV(wgi.make_method("lda"), {"pool__weighting__shrinkage": [1e-3, 0.5]}, cv=3)
    assert search.fit(*generated(90)).best_score_ > 0.7


@pytest.mark.parametrize(
    "name", [name for name in wgi.estimators.__all__ if name not in ("BiasedClassifier", "PerInstance")]
)
def test_constructors_follow_scikit_learn(name):
    for check in (
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
    ):
        getattr(estimator_checks, check)(name, getattr(wgi, name)())


@pytest.mark.parametrize(
    "model", [wgi.LeastSquaresClassifier(), wgi.LinearClassifier(), LinearRegressor()], ids=str
)
def test_the_models_of_vectors_pass_scikit_learns_checks(model):
    # The check also shuffles the rows, which moves the inner folds. With a given C, it holds.
    is_validated = getattr(model, "C", 1) is None
    expected = {"check_sample_weight_equivalence_on_dense_data": "C is validated"} if is_validated else {}
    with warnings.catch_warnings(action="ignore"):
        estimator_checks.check_estimator(model, expected_failed_checks=expected, on_skip=None)
    if is_validated:
        estimator_checks.check_sample_weight_equivalence_on_dense_data("ridge", LinearRegressor(C=1.0))


@pytest.mark.parametrize("tune", [None, {"C": [1]}])
def test_the_score_takes_each_spelling_of_a_class(tune):
    bags, y = generated(20, informative_share=1.0, separation=8)
    spelled = np.array([f"{label}.0" if place % 3 else str(label) for place, label in enumerate(y)])
    assert wgi.make_method("mean", tune=tune, inner_folds=2).fit(bags, spelled).score(bags, spelled) == 1


def test_parameters_reach_their_step_and_typos_are_named():
    model = wgi.make_method("lda", n_heads=2, C=3, classifier="svm", pool__statistic="mean")
    assert list(model.named_steps) == ["scale", "pool", "classify"]
    assert (model[1].weighting.n_heads, model[1].statistic, model[2].C, model[2].kind) == (
        2,
        "mean",
        3,
        "svm",
    )
    with pytest.raises(ValueError, match=r"no parameter 'heads'.*n_heads"):
        wgi.make_method("joint", heads=2)


def test_standardize_equals_scikit_learns_scaler_and_pca():
    bags, _ = random_bags(n=30, m=5)
    scaled = wgi.PerInstance(StandardScaler()).fit_transform(bags)
    np.testing.assert_allclose(wgi.Standardize().fit_transform(bags).instances, scaled.instances, atol=1e-12)
    reduced = wgi.PerInstance(PCA(2)).fit_transform(scaled).instances
    np.testing.assert_allclose(
        wgi.Standardize(max_features=2).fit_transform(bags).instances, reduced, atol=1e-10
    )


@pytest.mark.parametrize(
    "weighting",
    [wgi.LDAWeighting(2), wgi.JointSVM(n_heads=2, tol=1e-3), wgi.PoolingClassifier(link="linear")],
)
def test_learned_linear_heads_have_unit_length_and_positive_mean_weight(weighting):
    bags, y = generated()
    pool = wgi.GaussianIntegrator("mean_var", weighting).fit(bags, y)
    weights = pool.instance_weights(bags)
    rows = (
        np.column_stack([bags.instances, np.ones(bags.n_instances)])
        / np.repeat(bags.sizes, bags.sizes)[:, None]
    )
    np.testing.assert_allclose(np.linalg.norm(np.linalg.lstsq(rows, weights)[0], axis=0), 1)
    assert np.all(weights.sum(axis=0) > 0)
    np.testing.assert_allclose(pool.transform(bags), wgi.integrate(bags, "mean_var", weights))


def test_a_users_own_weighting_and_a_neutral_one():
    class FirstOnly:
        def fit(self, bags, y):
            pass

        def instance_weights(self, bags):
            return np.isin(np.arange(bags.n_instances), bags.offsets)[:, None]

    bags, y = generated()
    np.testing.assert_allclose(
        wgi.GaussianIntegrator("mean", FirstOnly()).fit_transform(bags), [b[0] for b in bags]
    )
    for neutral in (
        wgi.LinearWeighting(np.zeros(4), 1),
        wgi.LDAWeighting(anchor=1e12),
        wgi.PoolingClassifier(anchor=1e9),
    ):
        pooled = wgi.GaussianIntegrator("mean_var", neutral).fit_transform(bags, y)
        np.testing.assert_allclose(pooled, wgi.integrate(bags), atol=1e-5)


def test_a_weighting_may_be_a_class_in_the_users_file(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(
        "import wgi\nclass Bare: ...\n"
        "class Two(wgi.LDAWeighting):\n    def __init__(self): super().__init__(2)\n"
    )
    bags, y = generated(20)
    found = wgi.make_method("lda", weighting=f"{file}:Two").fit(bags, y).decision_function(bags)
    np.testing.assert_allclose(found, wgi.make_method("lda", n_heads=2).fit(bags, y).decision_function(bags))
    with pytest.raises(ValueError, match="Bare needs the methods fit"):
        wgi.make_method("lda", weighting=f"{file}:Bare").fit(bags, y)
    with pytest.raises(ValueError, match="n_heads belongs to the weighting"):
        wgi.make_method("lda", weighting=f"{file}:Two", n_heads=3)


def test_the_joint_svm_scores_as_its_result_does():
    bags, y = generated(n_classes=3)
    model = wgi.JointSVM(n_heads=2, tol=1e-3, warm_start=True).fit(bags, y)
    expected = wgi.solvers.JointProblem(bags, y).scores(*model.result_.point)
    np.testing.assert_allclose(model.decision_function(bags), expected, atol=1e-11)
    assert model.n_iter_ > model.fit(bags, y).n_iter_


@pytest.mark.parametrize("method", ["mean", "joint", "softmax", "auto"])
def test_a_class_weight_moves_decisions_to_that_class(method):
    bags, y = generated(200, separation=1.2)
    plain, tilted = (
        wgi.make_method(method, class_weight=w).fit(bags, y).predict(bags) for w in (None, {1: 3})
    )
    assert tilted.sum() > plain.sum() + 10


def test_voting_takes_the_commonest_prediction():
    bags, y = generated(n_classes=3)
    model = wgi.InstanceVoting(KNeighborsClassifier(3)).fit(bags, y)
    counts = np.array([np.bincount(model.classifier_.predict(bag), minlength=3) for bag in bags])
    np.testing.assert_array_equal(counts[np.arange(60), model.predict(bags)], counts.max(axis=1))
    np.testing.assert_allclose(model.predict_proba(bags), counts / bags.sizes[:, None])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("link", ["softmax", "linear"])
@pytest.mark.parametrize("statistic", ["mean", "var", "mean_var"])
def test_pooling_gradients_are_exact(statistic, link, n_classes, rng):
    arrays, y = random_bags(n_classes=n_classes)
    bags = wgi.Bags([2 * bag + 1 for bag in arrays])
    costs = rng.random(12)
    problem = PoolingProblem(
        bags, Targets.of(y, 12), costs, statistic=statistic, link=link, n_heads=2, anchor=0.7
    )
    x = 0.2 * rng.standard_normal(len(problem.initial_vector(rng)))
    forward, backward = (
        approx_fprime(x, lambda v: problem.value_and_gradient(v)[0], h) for h in (1e-6, -1e-6)
    )
    np.testing.assert_allclose(
        problem.value_and_gradient(x)[1], (forward + backward) / 2, rtol=1e-5, atol=1e-6
    )


@pytest.mark.parametrize("link", ["softmax", "linear"])
def test_the_pooling_classifier_is_logistic_regression_on_its_own_pooling(link):
    bags, y = generated(n_classes=3)
    model = wgi.PoolingClassifier(link=link, tol=1e-12).fit(bags, y)
    weights = (
        model.instance_weights(bags) if link == "softmax" else wgi.linear_weights(bags, model.q_, model.c_)
    )
    pooled = StandardScaler().fit(wgi.integrate(bags)).transform(wgi.integrate(bags, weights=weights))
    expected = LogisticRegression(tol=1e-10, max_iter=1000).fit(pooled, y).predict_proba(pooled)
    np.testing.assert_allclose(model.predict_proba(bags), expected, atol=1e-4)


@pytest.mark.parametrize("groups", [None, np.arange(24) // 3])
def test_closed_form_held_out_scores_equal_refitting(groups, rng):
    X = rng.standard_normal((24, 3))
    y = np.arange(24) % 2
    model = KernelRidgeClassifier().fit(X, y, groups=groups)
    kernel = rbf_kernel(X, gamma=model.gamma_)
    parts = np.arange(24) if groups is None else groups

    def refit(train, test):
        ones = np.ones((train.sum(), 1))
        system = np.block([[kernel[train][:, train] + model.ridge_ * np.eye(len(ones)), ones], [ones.T, 0]])
        answer = np.linalg.solve(system, np.append(2.0 * y[train] - 1, 0))
        return kernel[test][:, train] @ answer[:-1] + answer[-1]

    for part in np.unique(parts):
        np.testing.assert_allclose(
            model.held_out_scores_[parts == part, 0], refit(parts != part, parts == part)
        )
    np.testing.assert_allclose(model.decision_function(X), refit(parts >= 0, parts >= 0), atol=1e-8)


def test_few_landmarks_still_learn_a_ring(rng):
    X = rng.standard_normal((600, 2))
    y = np.linalg.norm(X, axis=1) > 1.2
    assert KernelRidgeClassifier(n_landmarks=40).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.9


def test_landmark_poolings_follow_their_definitions():
    bags, _ = random_bags()
    mean = KernelMean().fit(bags)
    nearest = NearestInstance().fit(bags)
    expected = [[rbf_kernel(a, b, gamma=mean.gamma_).mean() for b in bags] for a in bags]
    np.testing.assert_allclose(mean.transform(bags) @ mean.transform(bags).T, expected, atol=1e-4)
    expected = [np.linalg.norm(bag[:, None] - nearest.landmarks_, axis=2).min(axis=0) for bag in bags]
    np.testing.assert_allclose(nearest.transform(bags), expected, atol=1e-6)


def test_auto_reports_its_choices_and_gives_calibrated_probabilities():
    bags, y = generated(700)
    model = wgi.make_method("auto").fit(bags[:200], y[:200])
    assert sum(choice["share"] for choice in model.choices_) == pytest.approx(1)
    confidence = model.predict_proba(bags[200:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(bags[200:], y[200:]), abs=0.05)


def test_auto_validates_by_group():
    rng = np.random.default_rng(0)
    groups = np.arange(120) // 6
    bags = rng.standard_normal((20, 1, 30))[groups] + 0.1 * rng.standard_normal((120, 4, 30))
    leaky, honest = (wgi.make_method("auto").fit(bags, groups % 2, groups=g) for g in (None, groups))
    assert min(choice["held_out_accuracy"] for choice in leaky.choices_) > 0.95
    assert max(choice["held_out_accuracy"] for choice in honest.choices_) < 0.8


@pytest.mark.parametrize("y", [[0, 1], [0, 0, 1], [0, 0, 0, 1, 1, 2]])
def test_auto_accepts_classes_of_one_bag(y, rng):
    bags = rng.standard_normal((len(y), 5, 2)) + 3 * np.array(y)[:, None, None]
    np.testing.assert_allclose(wgi.make_method("auto").fit(bags, y).predict_proba(bags).sum(axis=1), 1)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_least_squares_is_the_pseudo_inverse(n_classes, rng):
    X = rng.standard_normal((40, 3))
    y = np.arange(40) % n_classes
    homogeneous = np.column_stack([np.ones(40), X])
    W = np.linalg.pinv(homogeneous) @ np.eye(n_classes)[y]
    for rows in (X, X + 1e7, np.hstack([X, X])):
        found = wgi.LeastSquaresClassifier().fit(rows, y).confidences(rows)
        np.testing.assert_allclose(found, homogeneous @ W, atol=1e-7)
    normal, distance = wgi.LeastSquaresClassifier().fit(X, y).hyperplane(0, 1)
    boundary = W[:, 1] - W[:, 0]
    np.testing.assert_allclose(np.r_[distance, normal], boundary / np.linalg.norm(boundary[1:]))


def test_the_bias_sweep_counts_every_table(rng):
    y = rng.random(50) < 0.4
    scores = rng.integers(-5, 5, 50) / 2
    sweep = wgi.bias_sweep(y, scores)
    for row in sweep.itertuples():
        said = scores + row.bias >= 0
        assert (
            sum(said & y),
            sum(said & ~y),
            sum(~said & y),
            sum(~said & ~y),
        ) == (row.TP, row.FP, row.FN, row.TN)
    np.testing.assert_allclose(sweep[["FPR", "TPR"]].T, roc_curve(y, scores, drop_intermediate=False)[:2])


def test_a_target_false_positive_rate_holds_on_new_bags():
    bags, y = generated(3000, separation=1)
    model = wgi.BiasedClassifier(wgi.make_method("mean"), false_positive_rate=0.1).fit(bags[:1000], y[:1000])
    assert model.predict(bags[1000:])[y[1000:] == 0].mean() == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", BAG_METHODS)
def test_shares_and_bias_add_up_to_the_score(method, n_classes):
    bags, y = generated(45, n_classes=n_classes, bag_size=(1, 12))
    model = wgi.make_method(method, ordered=True, **({"n_heads": 2} if method in ("lda", "softmax") else {}))
    found = wgi.explain(model.fit(bags, y), bags)
    assert len(found.weights) == bags.n_instances
    if method in ("log-cov", "auto"):
        assert found.shares is None
    else:
        totals = np.add.reduceat(found.shares, bags.offsets[:-1]) + found.bias
        np.testing.assert_allclose(totals.squeeze(), model.decision_function(bags), atol=1e-9)
