"""What is noise, and what a weight means."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import wgi
from helpers import BAG_METHODS, generated, random_bags

pytestmark = pytest.mark.filterwarnings("error")


def centred(seed, n=40):
    """Classes that differ in spread, in bags whose means are zero to rounding."""
    bags, y = random_bags(seed, n=n, sizes=(8, 14))
    return [(1 + label) * (bag - bag.mean(axis=0)) for bag, label in zip(bags, y, strict=True)], y


@pytest.mark.parametrize("method", BAG_METHODS)
def test_a_zero_weight_equals_leaving_out(method):
    for seed, spelling in enumerate(["sample_weight", "classify__sample_weight"]):
        bags, y = random_bags(seed, n=20, n_classes=2 + seed)
        weights = np.random.default_rng(seed).uniform(0.5, 2, 20) if seed else np.ones(20)
        weights[[0, 7]] = 0
        bags[0] = bags[0] + 1e4
        bags[7] = bags[7] * 1e4
        kept = [bag for bag, weight in zip(bags, weights, strict=True) if weight]
        model = wgi.make_method(method, class_weight="balanced", robust=bool(seed))
        model.fit(kept, y[weights > 0], sample_weight=weights[weights > 0] if seed else None)
        expected = model.decision_function(kept)
        model.fit(bags, y, **{"sample_weight" if method == "auto" else spelling: weights})
        np.testing.assert_allclose(model.decision_function(kept), expected, atol=1e-6)


@pytest.mark.parametrize("method", ["vote", "mean-cov", "lda", "convex", "softmax", "log-cov"])
def test_a_whole_weight_equals_repeating(method, rng):
    bags, y = generated(30)
    counts = rng.integers(1, 4, 30)
    repeated = np.repeat(np.arange(30), counts)
    model = wgi.make_method(method, max_features=3, **({"tol": 1e-6} if method == "convex" else {}))
    expected = model.fit(bags[repeated], y[repeated]).decision_function(bags)
    np.testing.assert_allclose(model.fit(bags, y, counts).decision_function(bags), expected, atol=0.01)


@pytest.mark.parametrize("kind", ["least-squares", "fisher", "perceptron", "svm", "logistic"])
def test_a_linear_classifier_ignores_a_weightless_outlier(kind, rng):
    X = rng.standard_normal((30, 3))
    y = np.arange(30) % 2
    X[0] = 1e4
    found = wgi.LinearClassifier(kind).fit(X, y, np.arange(30) > 0)
    np.testing.assert_allclose(found.coef_, wgi.LinearClassifier(kind).fit(X[1:], y[1:]).coef_)


def test_weights_follow_scikit_learns_routing_too(rng):
    bags, y = generated(30)
    weights = rng.integers(0, 3, 30)
    expected = wgi.make_method("lda").fit(bags, y, weights).decision_function(bags)
    with config_context(enable_metadata_routing=True):
        model = wgi.make_method("lda")
        model[-1].set_fit_request(sample_weight=True)
        np.testing.assert_allclose(model.fit(bags, y, weights).decision_function(bags), expected)


@pytest.mark.parametrize("method", BAG_METHODS)
def test_rounding_barely_moves_the_scores(method):
    for bags, y in (centred(0), random_bags(1, n=40)):
        model = wgi.make_method(method)
        expected = model.fit(bags[:30], y[:30]).decision_function(bags[30:])
        for train in ([bag.astype(np.float32) for bag in bags[:30]], [bag.round(5) for bag in bags[:30]]):
            found = model.fit(train, y[:30]).decision_function([bag.round(4) for bag in bags[30:]])
            np.testing.assert_allclose(found, expected, atol=0.02 * max(1, np.abs(expected).max()))


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_coarse_rounding_is_noise_and_as_faint_a_signal_in_exact_data_is_not(unit):
    bags, y = centred(0)
    model = make_pipeline(wgi.GaussianIntegrator("mean"), StandardScaler(), wgi.LinearClassifier())
    assert not model.fit([unit * bag.round(2) for bag in bags], y)[-1].coef_.any()
    faint = [unit * (bag + 1e-3 * label) for bag, label in zip(bags, y, strict=True)]
    assert model.fit(faint, y).score(faint, y) == 1


def test_a_constant_that_float32_blurred_stays_constant(rng):
    values = rng.standard_normal((200, 1))
    blurred = (np.float32(values * 1e-8 + 1 / 3)).astype(np.float64)
    rows = np.hstack([blurred, 1e9 + values, 1e7 + (values > 0)])
    scaler = wgi.Standardize().fit(rows.reshape(20, 10, 3))
    assert blurred.std() > 0
    np.testing.assert_allclose(scaler.transform([rows.round(5)])[0].std(axis=0), [0, 1, 1], atol=1e-4)
    assert not scaler.transform([rows.round(5)])[0][:, 0].any()


def test_robust_scaling_streams(tmp_path, rng):
    bags = wgi.Bags(rng.standard_t(2, (300, 100, 5)))
    wgi.write(wgi.Dataset(bags), tmp_path / "shards")
    stored = wgi.read(tmp_path / "shards").bags
    scaler = wgi.Standardize(robust=True).fit(stored)
    expected = StandardScaler().fit_transform(np.clip(bags.instances, *scaler.limits_))
    assert not scaler.transform(stored).in_memory
    np.testing.assert_allclose(scaler.transform(stored).instances, expected, atol=1e-10)
    np.testing.assert_allclose(
        scaler.limits_, 2 * np.quantile(bags.instances, [0.05, 0.95], axis=0), rtol=0.25
    )


@pytest.mark.parametrize("method", BAG_METHODS)
def test_a_value_too_large_to_score_names_its_bag(method):
    bags, y = random_bags()
    model = wgi.make_method(method).fit(bags, y)
    bags[5][0, 1] = 1e300
    for call in ("predict", "decision_function", "predict_proba"):
        if hasattr(model, call):
            with pytest.raises(ValueError, match="bag 5 has values too large"):
                getattr(model, call)(bags)


@pytest.mark.parametrize("sizes", [(30, 10), (12, 6, 2)])
def test_auto_gives_the_class_shares_for_bags_that_are_all_alike(sizes, rng):
    y = np.repeat(np.arange(len(sizes)), sizes)
    for bag in (np.full((5, 3), 7.3), rng.standard_normal((5, 3))):
        model = wgi.make_method("auto").fit([bag] * len(y), y)
        np.testing.assert_allclose(model.predict_proba([bag, bag + 1]), [np.array(sizes) / len(y)] * 2)
