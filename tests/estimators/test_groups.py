"""Groups stay whole in every inner split, and reach every step that makes one."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.linear_model import Ridge

import wgi
from helpers import generated
from wgi.core.kernels import gaussian_kernel, inverse_root
from wgi.core.targets import Targets
from wgi.estimators import linear
from wgi.estimators.kernel_ridge import KernelRidgeRegressor
from wgi.estimators.validation import inner_folds
from wgi.methods.catalogue import METHODS

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("n_landmarks", [20, 310])
def test_the_kernel_parts_hold_out_a_large_group_whole(n_landmarks, rng, monkeypatch):
    monkeypatch.setattr("wgi.estimators.kernel_ridge._RIDGES", [0.1])
    groups = np.repeat(np.arange(3), [301, 20, 20])
    rows = rng.standard_normal((341, 3)) + groups[:, None]
    y = groups % 2 + 0.0
    model = KernelRidgeRegressor(n_landmarks=n_landmarks).fit(rows, y, groups)
    whitening = inverse_root(gaussian_kernel(model.landmarks_, model.landmarks_, model.gamma_))
    features = gaussian_kernel(rows, model.landmarks_, model.gamma_) @ whitening
    expected = Ridge(0.1).fit(features[301:], y[301:]).predict(features[:301])
    np.testing.assert_allclose(model.held_out_scores_[:301, 0], expected, atol=1e-4)


@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_a_bag_that_must_stay_in_training_keeps_its_group_there(task):
    y = np.append(2, np.arange(23) % 2)
    groups = np.arange(24) // 3
    folds = inner_folds(Targets.of(y if task == "classification" else np.eye(3)[y], 24, task), groups, 4, 0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(3, 24))
    assert not any(np.isin(groups[test], groups[train]).any() for train, test in folds)


@pytest.mark.parametrize("is_routed", [False, True])
def test_groups_reach_a_weighting(is_routed, monkeypatch):
    bags, y = generated(12)
    groups = np.arange(12) // 2
    seen = []
    monkeypatch.setattr(
        wgi.JointSVM, "_validated_start", lambda self, problem, data: seen.append(data.groups)
    )
    model = wgi.make_method("lda", weighting=wgi.JointSVM(init="validated", tol=0.1))
    with config_context(enable_metadata_routing=is_routed):
        model.fit(bags, y, np.arange(12) > 1, groups)
    assert seen[0].tolist() == groups[2:].tolist()


@pytest.mark.parametrize(
    ("method", "groups", "expected"),
    [
        ("mean", [0, 0, 1, 1], [0, 0, 1, 1]),
        ("vote", [0, 0, 1, 1], [0, 0, 0, 0, 1, 1, 1, 1]),
        ("vote", None, [0, 0, 1, 1, 2, 2, 3, 3]),
    ],
)
def test_a_ridge_is_chosen_on_whole_groups_and_whole_bags(method, groups, expected, rng, monkeypatch):
    seen = []
    monkeypatch.setattr(linear, "tuning_folds", lambda targets, groups, seed: seen.append(groups) or [])
    wgi.make_method(method, task="regression").fit(rng.random((4, 2, 2)), np.arange(4), groups=groups)
    assert seen[0].tolist() == expected


@pytest.mark.parametrize("weights", [np.linspace(0.5, 2, 12), [1, 2, 2] * 4, [0, 2, 3, 4] + [1] * 8])
def test_weights_in_the_place_of_groups_get_a_warning(weights):
    for model in (wgi.make_method("auto"), wgi.BiasedClassifier(wgi.make_method("mean"))):
        with pytest.raises(UserWarning, match="look like weights"):
            model.fit(*generated(12), weights)


def test_groups_that_are_named_or_usual_get_none():
    bags, y = generated(12)
    model = wgi.BiasedClassifier(wgi.make_method("mean"))
    for groups in (np.arange(12.0) // 2, list("aabb") * 3, None):
        assert model.fit(bags, y, groups).bias_ == 0
    assert model.fit(bags, y, groups=[1, 2, 2] * 4).bias_ == 0


@pytest.mark.parametrize("method", METHODS)
def test_metadata_routing_changes_no_fit(method, monkeypatch):
    monkeypatch.setattr("wgi.estimators.validation._TUNING_FOLDS", 2)
    bags, y = generated(12, m=2, bag_size=3)
    weights = np.arange(12) % 3
    groups = np.arange(12) // 3
    expected = wgi.make_method(method).fit(bags, y, sample_weight=weights, groups=groups)
    keyword = "classify__sample_weight" if method == "mean" else "sample_weight"
    with config_context(enable_metadata_routing=True):
        found = wgi.make_method(method).fit(bags, y, groups=groups, **{keyword: weights})
        np.testing.assert_array_equal(found.decision_function(bags), expected.decision_function(bags))
