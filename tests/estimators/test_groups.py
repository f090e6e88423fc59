"""Groups stay whole in every inner split, and reach every step that makes one."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, ShuffleSplit, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import wgi
from helpers import generated
from wgi.core.kernels import gaussian_kernel, inverse_root
from wgi.core.targets import Targets
from wgi.estimators.inspection import unwrap
from wgi.estimators.kernel_ridge import KernelRidgeClassifier, KernelRidgeRegressor
from wgi.estimators.linear import LinearRegressor
from wgi.estimators.routing import fit_with_groups
from wgi.estimators.validation import inner_folds

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("n_landmarks", [20, 310])
def test_the_kernel_parts_hold_out_a_large_group_whole(n_landmarks, rng):
    groups = np.repeat(np.arange(3), [301, 20, 20])
    rows = rng.standard_normal((341, 3)) + groups[:, None]
    y = groups % 2 + 0.0
    model = KernelRidgeRegressor(n_landmarks=n_landmarks).fit(rows, y, groups=groups)
    whitening = inverse_root(gaussian_kernel(model.landmarks_, model.landmarks_, model.gamma_))
    features = gaussian_kernel(rows, model.landmarks_, model.gamma_) @ whitening
    expected = Ridge(model.ridge_).fit(features[301:], y[301:]).predict(features[:301])
    np.testing.assert_allclose(model.held_out_scores_[:301, 0], expected, atol=1e-4)


@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_a_bag_that_must_stay_in_training_keeps_its_group_there(task):
    y = np.append(2, np.arange(23) % 2)
    groups = np.arange(24) // 3
    folds = inner_folds(Targets.of(y if task == "classification" else np.eye(3)[y], 24, task), groups, 4, 0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(3, 24))
    assert not any(np.isin(groups[test], groups[train]).any() for train, test in folds)


class Watched(wgi.LinearWeighting):
    def fit(self, X, y=None, sample_weight=None, *, groups=None):
        self.groups_ = groups
        return super().fit(X, y)


@pytest.mark.parametrize("is_routed", [False, True])
def test_groups_reach_a_weighting(is_routed):
    bags, y = generated(12)
    groups = np.arange(12) // 2
    model = wgi.make_method("lda", weighting=Watched())
    with config_context(enable_metadata_routing=is_routed):
        model.fit(bags, y, np.arange(12) > 1, groups=groups)
    assert model["pool"].weighting_.groups_.tolist() == groups[2:].tolist()


def patients(rng, n_patients=16, n_features=30):
    """Noise, in which a patient's three bags are much alike."""
    groups = np.repeat(np.arange(n_patients), 3)
    centres = rng.standard_normal((n_patients, 1, n_features))
    return centres[groups] + 0.01 * rng.standard_normal((len(groups), 2, n_features)), groups


@pytest.mark.parametrize("method", ["mean", "vote"])
def test_a_ridge_is_chosen_on_whole_groups_and_whole_bags(method, rng):
    bags, groups = patients(rng)
    y = rng.standard_normal(16)[groups]

    def chosen_C(bags, y, groups=None):
        last = wgi.make_method(method, task="regression").fit(bags, y, groups=groups)[-1]
        return getattr(last, "classifier_", last).C_

    assert chosen_C(bags, y) > 3
    assert chosen_C(bags, y, groups) < 1
    assert chosen_C(bags[::3], y[::3]) < 1


@pytest.mark.parametrize("method", ["weighted", "lifted", "auto", "mean[task=regression]", "tuned"])
def test_a_copy_is_never_held_out_beside_its_original(method, rng):
    once = rng.standard_normal((24, 3, 30))
    # In another order, so that what is computed from a copy differs by rounding.
    bags = np.concatenate([once, once[:, ::-1]])
    y = np.arange(48) % 2
    if method == "tuned":
        model = wgi.make_method("mean", tune={"C": [10]}, inner_folds=3).fit(bags, y)
        assert model.trials_[0]["accuracy"] < 0.75
    elif method == "auto":
        model = wgi.make_method(method).fit(bags, y)
        assert max(choice["held_out_accuracy"] for choice in model.choices_) < 0.75
    elif method.startswith("mean"):
        assert wgi.make_method(method).fit(bags, y)[-1].C_ < 1
    else:
        assert min(row["held_out_loss"] for row in wgi.make_method(method).fit(bags, y)[-1].path_) > 0.55


@pytest.mark.parametrize("method", ["weighted", "lifted", "auto", "mean[task=regression]"])
def test_groups_that_leave_no_fold_are_named_but_copies_do_not_stop(method):
    bags, y = generated(12)
    model = wgi.make_method(method)
    with pytest.raises(ValueError, match=r"no group can be held out.* 2 training groups"):
        model.fit(bags, y, groups=y)
    with pytest.raises(ValueError, match="all training bags are in one group"):
        model.fit(bags, y, groups=["a"] * 12)
    copies = bags[[np.argmin(y), np.argmax(y)] * 6]
    assert model.fit(copies, [0, 1] * 6).score(copies, [0, 1] * 6) > 0.9


@pytest.mark.parametrize("form", [list, lambda groups: np.array(groups, dtype=object)])
def test_groups_of_mixed_types_are_named(form):
    with pytest.raises(ValueError, match="mix types: bag 1 has the text '1', but bag 0 has 1"):
        wgi.make_method("weighted").fit(*generated(12), groups=form([1, "1", 2, "b"] * 3))


@pytest.mark.parametrize("cv", [None, 4, StratifiedKFold(4), ShuffleSplit(3, test_size=0.4, random_state=0)])
@pytest.mark.parametrize("is_inside", [False, True])
def test_a_users_search_gets_folds_of_whole_groups(cv, is_inside, rng):
    bags, groups = patients(rng)
    order = rng.permutation(len(groups))
    bags = bags[order]
    groups = groups[order]
    seen = []

    def whole_groups(model, X, y):
        seen.append(np.unique_counts(y).counts % 3)
        return model.score(X, y)

    if is_inside:
        search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1]}, cv=cv, scoring=whole_groups)
        model = wgi.make_method("mean", classifier=search)
    else:
        nearest = wgi.make_method("mean", classifier=KNeighborsClassifier())
        model = GridSearchCV(nearest, {"classify__n_neighbors": [1]}, cv=cv, scoring=whole_groups)
    search = unwrap(fit_with_groups(model, bags, groups % 2, groups)).search
    assert search.best_score_ < 0.75 and not np.concatenate(seen).any()
    assert repr(search.cv) == repr(cv)


def pooled(model):
    return make_pipeline(wgi.GaussianIntegrator("mean"), model)


NESTED = {
    "through a pipeline": lambda search, last: search(pooled(search(last))),
    "through a method": lambda search, last: search(wgi.make_method("mean", classifier=search(last))),
    "around a method": lambda search, last: search(search(wgi.make_method("mean", classifier=last))),
    "as a step": lambda search, last: pooled(search(search(last))),
    "as a classifier": lambda search, last: wgi.make_method("mean", classifier=search(search(last))),
}


@pytest.mark.parametrize("kind", NESTED)
def test_a_search_within_a_search_gets_folds_of_whole_groups(kind, rng):
    bags, groups = patients(rng)
    order = rng.permutation(len(groups))
    seen = []

    def whole_groups(model, X, y):
        seen.append(not (np.unique_counts(y).counts % 3).any())
        return 0.0

    def search(model):
        return GridSearchCV(model, {}, cv=2, scoring=whole_groups, error_score="raise")

    model = NESTED[kind](search, KNeighborsClassifier(1))
    fit_with_groups(model, bags[order], groups[order] % 2, groups[order])
    # Two outer folds, and two inner ones for each of those and for the last fit.
    assert seen == [True] * 8


def test_a_comparison_keeps_copies_together_in_a_users_search(rng):
    bags = np.tile(rng.standard_normal((24, 2, 3)), (2, 1, 1))
    seen = []

    def has_pairs(model, X, y):
        seen.append((np.unique_counts([bag.sum() for bag in X]).counts == 2).all())
        return 0.0

    search = GridSearchCV(pooled(KNeighborsClassifier(1)), {}, cv=2, scoring=has_pairs)
    wgi.compare((bags, np.arange(48) % 2), {"mine": search}, folds=2)
    assert seen == [True] * 4


def test_the_ridge_takes_repeated_rows_as_weights(rng):
    rows = rng.standard_normal((20, 30))
    y = rng.standard_normal(20)
    counts = np.arange(20) % 4
    weighted = LinearRegressor().fit(rows, y, counts)
    repeated = LinearRegressor().fit(rows.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(repeated.predict(rows), weighted.predict(rows))


def test_the_kernel_classifiers_weights_are_repeats_at_the_ridge_that_it_chose(rng):
    rows = rng.standard_normal((20, 3))
    y = np.arange(20) % 2
    counts = 1 + np.arange(20) % 3
    model = KernelRidgeClassifier().fit(rows, y, counts)
    features = np.linalg.cholesky(gaussian_kernel(rows, rows, model.gamma_))
    # Its ridge is for weights of mean 1.
    ridge = Ridge(model.ridge_ * counts.mean()).fit(features.repeat(counts, axis=0), 2 * y.repeat(counts) - 1)
    np.testing.assert_allclose(model.decision_function(rows), ridge.predict(features), atol=1e-6)


@pytest.mark.parametrize("method", ["mean", "vote", "lda", "weighted"])
def test_metadata_routing_changes_no_fit(method):
    bags, y = generated(12, m=2, bag_size=3)
    weights = np.arange(12) % 3
    groups = np.arange(12) // 3
    expected = wgi.make_method(method).fit(bags, y, sample_weight=weights, groups=groups)
    keyword = "classify__sample_weight" if method == "mean" else "sample_weight"
    with config_context(enable_metadata_routing=True):
        found = wgi.make_method(method).fit(bags, y, groups=groups, **{keyword: weights})
        np.testing.assert_array_equal(found.decision_function(bags), expected.decision_function(bags))
