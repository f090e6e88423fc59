"""Labels that are not what a classifier would take them for."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR

import wgi
from helpers import random_bags
from wgi.core.targets import Targets
from wgi.estimators.inspection import class_scores
from wgi.estimators.training import bag_weights
from wgi.methods.named import METHODS

pytestmark = pytest.mark.filterwarnings("error")
CLASSIFIERS = [
    *(wgi.make_method(name) for name in METHODS),
    wgi.make_method("mean", classifier=SVC()),
    *(wgi.JointSVM(), wgi.PoolingClassifier(), wgi.InstanceVoting(), wgi.LinearClassifier()),
    *(wgi.LeastSquaresClassifier(), wgi.BiasedClassifier(wgi.JointSVM())),
]


@pytest.mark.parametrize("y", [np.linspace(0, 1, 12), np.arange(30), (np.arange(120) / 8).astype(str)])
def test_measurements_are_refused_before_the_bags_are_read(y):
    for model in CLASSIFIERS:
        with pytest.raises(ValueError, match='task="classification"'):
            model.fit(None, y)


@pytest.mark.parametrize("method", ["vote", "lda", "softmax", "auto"])
def test_a_given_task_makes_each_number_a_class(method, tmp_path):
    bags = random_bags(sizes=(1, 2))[0]
    y = np.arange(12) / 4
    wgi.save(wgi.make_method(method, task="classification").fit(bags, y), tmp_path / "model")
    np.testing.assert_array_equal(clone(wgi.load(tmp_path / "model")).fit(bags, y).classes_, y)
    with pytest.raises(ValueError, match="unknown task 'ranking'"):
        wgi.make_method(method, task="ranking")


@pytest.mark.parametrize("y", [np.arange(12), np.arange(4) / 4, np.arange(30) // 2 / 4])
def test_few_or_repeated_numbers_are_classes(y):
    assert len(wgi.make_method("mean").fit(random_bags(n=len(y))[0], y).classes_) == len(set(y))


def test_a_pipeline_that_does_not_classify_takes_measurements():
    bags = random_bags(n=30)[0]
    y = np.linspace(0, 1, 30)
    assert wgi.make_method("mean")[:-1].fit(bags, y).transform(bags).shape == (30, 3)
    assert len(set(wgi.make_method("mean", classifier=SVR()).fit(bags, y).predict(bags))) == 30


@pytest.mark.parametrize("method", ["vote", "mean"])
@pytest.mark.parametrize("doubtful", ["Speech", "speech ", "NA"])
def test_a_doubtful_class_stops_unless_the_task_is_given(method, doubtful):
    bags, codes = random_bags(n_classes=3)
    y = np.array([doubtful, "speech", "music"])[codes]
    with pytest.raises(ValueError, match=f"'{doubtful}'.*task=\"classification\""):
        wgi.make_method(method).fit(bags, y)
    assert doubtful in wgi.make_method(method, task="classification").fit(bags, y).classes_


def test_equal_numbers_and_unicode_forms_are_one_class():
    targets = Targets.of(["0.0", "cafe\u0301", "0", "caf\u00e9", "1"], 5)
    assert (targets.names.tolist(), targets.values.tolist()) == (["0", "1", "caf\u00e9"], [0, 2, 0, 2, 1])


def test_a_list_of_scalar_tensors_is_labels():
    labels = list(pytest.importorskip("torch").tensor([1, 0, 1]))
    assert Targets.of(labels, 3).labels.tolist() == [1, 0, 1]


def test_scores_for_pairs_of_classes_are_refused():
    bags, y = random_bags(n_classes=3)
    pairs = SVC(decision_function_shape="ovo")
    for method in ("vote", "mean"):
        with pytest.raises(ValueError, match="ovo"):
            wgi.make_method(method, classifier=pairs).fit(bags, y)
    with pytest.raises(ValueError, match="ovo"):
        class_scores(make_pipeline(wgi.GaussianIntegrator(), pairs).fit(bags, y), bags)
    assert class_scores(wgi.make_method("mean", classifier=pairs).fit(bags, y > 0), bags).shape == (12, 1)


def test_balancing_counts_the_weights():
    found = bag_weights(Targets.of([0, 0, 1, 1], 4), "balanced", [9, 9, 1, 1])
    np.testing.assert_allclose(found, 5)


def test_large_ids_in_a_list_are_not_rounded():
    ids = [2**63 + 1, 2**63 + 2, 5]
    assert wgi.Dataset(np.ones((3, 1, 1)), ids=ids).ids.tolist() == ids
