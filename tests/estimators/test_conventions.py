"""The estimators keep scikit-learn's conventions, and their limits, also for bags on disk."""

import tracemalloc
from dataclasses import replace
from inspect import Parameter, signature

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import IncrementalPCA
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

import wgi
from helpers import BAG_METHODS, generated, random_bags
from wgi.methods.model_file import CLASSES

pytestmark = pytest.mark.filterwarnings("error")


def frames(n=12):
    bags, y = random_bags(n=n, sizes=(3, 9))
    return [pd.DataFrame(bag, columns=list("abc")) for bag in bags], y


@pytest.fixture
def stored(tmp_path):
    bags, y = generated(30)
    wgi.write(wgi.Dataset(bags, y), tmp_path / "shards")
    return wgi.read(tmp_path / "shards")


@pytest.mark.parametrize("method", BAG_METHODS)
def test_features_are_matched_by_name_also_after_loading(method, tmp_path):
    bags, y = frames()
    wgi.save(wgi.make_method(method).fit(wgi.Bags(bags)[2:], y[2:]), tmp_path / "model")
    model = wgi.load(tmp_path / "model")
    assert model.feature_names_in_.tolist() == list("abc")
    expected = wgi.explain(model, [bag.to_numpy() for bag in bags])
    swapped = [bag[list("cab")] for bag in bags]
    np.testing.assert_array_equal(model.decision_function(swapped), expected.scores[:, 0])
    np.testing.assert_array_equal(wgi.explain(model, swapped).importance, expected.importance)
    with pytest.raises(ValueError, match=r"lacks the model's feature 'b'.*feature_columns="):
        model.predict([bag.rename(columns={"b": "d"}) for bag in bags])


WRAPPED = {
    "method": lambda data: wgi.make_method("mean").fit(data.bags, data.labels),
    "bare": lambda data: wgi.JointSVM(tol=0.1).fit(data.bags, data.labels),
    "unscaled": lambda data: wgi.make_method("mean")[1:].fit(data.bags, data.labels),
    "tuned": lambda data: wgi.make_method("mean", tune={"C": [1]}, inner_folds=2).fit(data.bags, data.labels),
    "biased": lambda data: wgi.BiasedClassifier(WRAPPED["method"](data), bias=1.0).around_fitted(),
}


@pytest.mark.parametrize("kind", WRAPPED)
def test_a_data_sets_names_and_provenance_are_matched_through_any_wrapper(kind):
    bags, y = random_bags(sizes=(3, 9))
    data = wgi.Dataset(bags, y, feature_names=list("abc"), provenance={"encoder": "UNI"})
    model = WRAPPED[kind](data)
    expected = wgi.explain(model, bags)
    wider = wgi.Dataset([bag[:, [2, 0, 0, 1]] for bag in bags], y, feature_names=list("caxb"))
    with pytest.warns(UserWarning, match="does not use the column 'x'"):
        np.testing.assert_array_equal(model.decision_function(wider.bags), expected.scores[:, 0])
    with pytest.warns(UserWarning, match="does not use the column 'x'"):
        np.testing.assert_array_equal(wgi.explain(model, wider.bags).shares, expected.shares)
    assert len(model.predict(replace(data, provenance={"encoder": "uni"}).bags)) == 12
    with pytest.raises(
        ValueError, match="encoder of the data is 'virchow', but the model was trained on 'UNI'"
    ):
        model.predict(replace(data, provenance={"encoder": "virchow"}).bags)


@pytest.mark.parametrize("kind", [kind for kind in CLASSES.values() if hasattr(kind, "fit")], ids=str)
def test_every_fit_takes_weights_third_and_groups_by_keyword(kind):
    parameters = signature(kind.fit).parameters
    assert list(parameters)[:5] == ["self", "X", "y", "sample_weight", "groups"]
    assert parameters["groups"].kind is Parameter.KEYWORD_ONLY


def test_pooled_columns_are_named():
    bags, y = frames()
    model = wgi.make_method("mean-cov", ordered=True).set_output(transform="pandas").fit(bags, y)
    table = model[:-1].transform(bags)
    scaled = model[:-2].transform(bags)
    assert table.columns.tolist() == model[:-1].get_feature_names_out().tolist()
    assert table["mean(b)"][0] == pytest.approx(scaled[0][:, 1].mean())
    assert table["cov(c,position1)"][0] == pytest.approx(np.cov(scaled[0].T)[2, 3])
    for method, params, last in (
        ("lda", {"n_heads": 2}, "head2:var(x2)"),
        ("log-cov", {"max_features": 2}, "log_cov(1,1)"),
    ):
        steps = wgi.make_method(method, **params).fit(*random_bags())[:-1]
        names = steps.get_feature_names_out()
        assert (len(names), names[-1]) == (steps.transform(bags).shape[1], last)
    assert wgi.PerInstance(StandardScaler()).fit(bags).get_feature_names_out().tolist() == list("abc")


@pytest.mark.parametrize("method", ["vote", "lda", "auto"])
def test_pandas_output_everywhere_changes_no_score(method):
    bags, y = frames()
    expected = wgi.make_method(method).fit(bags, y).decision_function(bags)
    with config_context(transform_output="pandas"):
        found = wgi.make_method(method).fit(bags, y).decision_function(bags)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("classifier", [None, KNeighborsClassifier(1)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_tied_vote_predicts_the_likeliest_class(n_classes, classifier, rng):
    model = wgi.InstanceVoting(classifier).fit(*random_bags(n_classes=n_classes))
    bags = rng.standard_normal((100, n_classes, 3))
    found = model.predict_proba(bags)
    assert (np.ptp(found, axis=1) < 1e-6).any() and found.min() >= 0
    np.testing.assert_array_equal(found.argmax(axis=1), model.predict(bags))
    np.testing.assert_allclose(found.sum(axis=1), 1)


@pytest.mark.parametrize(
    "transformer", [MiniBatchKMeans(3, random_state=0), IncrementalPCA(2, batch_size=47), StandardScaler()]
)
def test_a_transformer_fits_shards_as_it_does_memory(transformer, stored):
    weights = np.arange(30) % 3
    found, expected = (
        wgi.PerInstance(transformer).fit_transform(bags, sample_weight=weights).instances
        for bags in (stored.bags, wgi.Bags(list(stored.bags)))
    )
    np.testing.assert_allclose(found, expected, atol=1e-10)


def test_a_grid_search_leaves_shards_on_disk(stored):
    def on_disk(model, bags, y):
        return float(not bags.in_memory and len(model.predict(bags)) == len(y))

    search = GridSearchCV(wgi.make_method("mean"), {"classify__C": [1]}, cv=2, scoring=on_disk)
    assert search.fit(stored.bags, stored.labels).best_score_ == 1


def test_auto_with_many_classes_needs_no_more_memory_than_it_says(monkeypatch, rng):
    bags = rng.standard_normal((200, 2, 2))
    y = np.arange(200) // 2
    tracemalloc.start()
    wgi.make_method("auto").fit(bags, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    monkeypatch.setenv("WGI_MEMORY_GB", str(peak / 1e9))
    with pytest.raises(wgi.TooLargeError, match="auto"):
        wgi.make_method("auto").fit(bags, y)
