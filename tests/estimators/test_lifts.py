"""The lifts against their formulas, and the `lifted` method built on them."""

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline

import wgi
from helpers import awkward_cases, generated, literal_moments, random_bags

pytestmark = pytest.mark.filterwarnings("error")


def test_with_every_instance_a_landmark_the_lift_is_kernel_pca(rng):
    bags = wgi.Bags(rng.standard_normal((10, 3, 4)))
    kernel = rbf_kernel(bags.instances, gamma=0.7 / bags.instances.var(axis=0).sum())
    centring = np.eye(30) - 1 / 30
    values, vectors = np.linalg.eigh(centring @ kernel @ centring)
    expected = vectors[:, -5:] * values[-5:] @ vectors[:, -5:].T * 30 / values[-5:].sum()
    found = wgi.KernelLift(gamma=0.7, n_components=5).fit_transform(bags).instances
    np.testing.assert_allclose(found @ found.T, expected, atol=1e-4)


def test_landmarks_are_drawn_evenly_across_bags(rng):
    bags = [100 + rng.standard_normal((5000, 1)), *rng.standard_normal((19, 50, 1))]
    lift = wgi.KernelLift(n_landmarks=200).fit(bags)
    assert 2 <= np.sum(lift.landmarks_ + lift.centre_ > 50) <= 25


@pytest.mark.parametrize("sizes", [(1, 4), (8, 20)])
def test_half_whitening_is_the_literal_formula_at_a_median_distance_of_one(sizes):
    bags, _ = random_bags(n=11, m=4, sizes=sizes)
    whiten = wgi.HalfWhiten(constant=0.3, epsilon=1e-3).fit(bags)
    found = whiten.transform(bags)
    unit = np.mean([np.square(bag).sum(axis=1).mean() for bag in bags])
    for bag, own in zip(bags, found, strict=True):
        rows = np.column_stack([bag, np.full(len(bag), 0.3 * np.sqrt(unit))])
        root = fractional_matrix_power(rows.T @ rows / len(bag) + 1e-3 * unit * np.eye(5), -0.25)
        np.testing.assert_allclose(own, whiten.scale_ * rows @ root, atol=1e-9)
    moments = literal_moments(found)[:, :, :-1]
    assert np.median(np.linalg.norm(moments - moments.mean(axis=0), axis=(1, 2))) == pytest.approx(1)


def test_half_whitening_can_standardise_and_can_leave_later_features_alone():
    bags = [np.column_stack([bag, np.zeros(len(bag))]) for bag in random_bags(n=11, m=4, sizes=(1, 20))[0]]
    plain = wgi.HalfWhiten().fit_transform(bags).instances
    found = wgi.HalfWhiten(standardize=True).fit_transform(bags).instances
    variances = plain.var(axis=0)
    deviations = np.sqrt(np.maximum(variances, 0.05 * variances.mean()))
    np.testing.assert_allclose(found, (plain - plain.mean(axis=0)) / deviations, atol=1e-9)

    whiten = wgi.HalfWhiten(n_whitened=2).fit(bags)
    leading = wgi.HalfWhiten().fit_transform([bag[:, :2] for bag in bags])
    for bag, first, own in zip(bags, leading, whiten.transform(bags), strict=True):
        others = bag[:, 2:] * whiten.carried_scale_ * min(len(bag), 2) ** 0.25
        np.testing.assert_allclose(own, np.hstack([first, others]), atol=1e-9)


def test_the_mixed_lift_has_kernel_features_then_principal_directions_then_the_features(rng):
    bags = wgi.Bags(rng.standard_normal((10, 3, 6)) * [9, 1, 5, 1, 1, 1])
    kernel, linear, carried = np.hsplit(
        wgi.MixedLift(n_components=3, n_leading=5).fit_transform(bags).instances, [3, 5]
    )
    np.testing.assert_allclose(kernel, wgi.KernelLift(n_components=3).fit_transform(bags).instances)
    expected = PCA(2).fit_transform(bags.instances)
    np.testing.assert_allclose(np.abs(linear), np.abs(expected) / np.sqrt(expected.var(axis=0).sum()))
    np.testing.assert_array_equal(carried, bags.instances)
    assert wgi.MixedLift(n_components=3).fit_transform(bags).n_features == 3 + 6


def test_many_wide_bags_get_directions_whose_variances_are_the_principal_deviations(rng):
    bags = wgi.Bags(rng.standard_normal((1000, 1, 200)) * np.r_[90, 60, 30, np.ones(197)])
    linear = wgi.MixedLift(n_leading=3).fit_transform(bags).instances[:, :3]
    deviations = PCA(3).fit_transform(bags.instances).std(axis=0)
    np.testing.assert_allclose(linear.var(axis=0), deviations / deviations.sum(), rtol=1e-4)


def test_lifts_stream_from_disk_and_save(tmp_path):
    data = wgi.datasets.make_bags(40, n_features=3)
    wgi.write(data, tmp_path / "shards")
    on_disk = wgi.read(tmp_path / "shards").bags
    lifts = make_pipeline(wgi.KernelLift(n_landmarks=30, n_components=6), wgi.HalfWhiten())
    expected = lifts.fit_transform(data.bags)
    lazy = lifts.fit_transform(on_disk)
    assert not lazy.in_memory
    np.testing.assert_allclose(lazy[[7, 2]].instances, expected[[7, 2]].instances, atol=1e-9)
    model = make_pipeline(*lifts, wgi.make_method("lda")).fit(on_disk, data.labels)
    wgi.save(model, tmp_path / "model")
    assert wgi.load(tmp_path / "model").score(data.bags, data.labels) == model.score(on_disk, data.labels)


@pytest.mark.parametrize(
    "lift", [wgi.KernelLift(), wgi.MixedLift(), wgi.HalfWhiten(), wgi.HalfWhiten(standardize=True)], ids=str
)
def test_lifts_take_wide_and_constant_bags(lift, rng):
    for bags in (rng.standard_normal((6, 2, 2000)), np.full((4, 3, 2), 7.3), np.zeros((1, 1, 1))):
        lifted = lift.fit_transform(bags).instances
        assert np.isfinite(lifted).all() and (np.ptp(lifted, axis=0).max() > 1e-6) == (np.ptp(bags) > 0)


@pytest.mark.parametrize("size", [40, 73, 100])
def test_the_lift_keeps_all_its_components_where_their_variances_tie(size):
    lifted = wgi.KernelLift(n_components=30).fit_transform(np.eye(size)[:, None]).instances
    np.testing.assert_allclose(lifted.T @ lifted / size, np.eye(30) / 30, atol=1e-8)


@pytest.mark.parametrize("case", ["one-instance bags", "constant and repeated", "8 to 1"])
def test_lifted_is_certified_on_awkward_data(case):
    bags, y = awkward_cases()[case]
    model = wgi.make_method("lifted", n_components=12).fit(bags, y)
    assert model[-1].result_.converged and model[-1].result_.gap <= 1e-2 and model.score(bags, y) > 0.95


# The moments of few bags are written in their span, and those of many are held in float32.
@pytest.mark.parametrize("n_bags", [30, 1100])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_lifted_is_ridge_on_the_literal_moments_and_brackets_that_optimum(task, n_bags):
    bags, y = generated(n_bags, m=8, bag_size=3)
    options = {"n_components": 3, "n_leading": 6, "n_whitened": 6, "n_moments": 7}
    model = wgi.make_method("lifted", task=task, C=2, ridge=4, tol=1e-8, **options).fit(bags, y)
    moments = literal_moments(model[:-1].transform(bags))
    rows = np.hstack([moments[:, :7, :7].reshape(n_bags, -1) / 2, moments[:, :, -1]])
    if task == "regression":
        plain = Ridge(1 / 2).fit(rows, y)
        scores = plain.predict(rows)
        optimum = (np.square(plain.coef_).sum() / 2 + np.square(scores - y).sum()) / y.var()
    else:
        plain = LogisticRegression(tol=1e-10, max_iter=5000).fit(rows, y, np.full(n_bags, 2.0))
        scores = plain.decision_function(rows)
        optimum = np.square(plain.coef_).sum() / 2 + 2 * np.logaddexp(0, (1 - 2 * y) * scores).sum()
    why = wgi.explain(model, bags)
    np.testing.assert_allclose(why.scores[:, 0], scores, atol=2e-3)
    np.testing.assert_allclose(np.add.reduceat(why.shares, bags.offsets[:-1]) + why.bias, why.scores)
    result = model[-1].result_
    assert result.converged and [result.lower_bound, result.objective] == pytest.approx([optimum] * 2)


def test_lifted_finds_a_rare_instance_among_few_features():
    options = {"bag_size": 100, "informative_share": 0.01, "separation": 5, "salience": 10}
    data = wgi.datasets.make_bags(200, **options, random_state=0)
    model = wgi.make_method("lifted").fit(data.bags[:100], data.labels[:100])
    assert model.score(data.bags[100:], data.labels[100:]) > 0.9


def test_lifted_separates_bags_with_equal_means_and_variances_and_is_calibrated(rng):
    y = np.arange(400) % 2
    bags = np.where(
        y[:, None, None],
        rng.choice([-1.0, 1.0], (400, 4, 1)) * 0.9 + 0.436 * rng.standard_normal((400, 4, 1)),
        rng.standard_normal((400, 4, 1)),
    )
    found = wgi.make_method("lifted").fit(bags[:200], y[:200]).predict_proba(bags[200:])[:, 1]
    assert roc_auc_score(y[200:], found) > 0.7
    assert abs(np.maximum(found, 1 - found).mean() - np.mean((found > 0.5) == y[200:])) < 0.08
    assert log_loss(y[200:], found) < np.log(2)


def test_lifted_validates_with_groups_whole(rng):
    groups = np.arange(60) // 5
    bags = 3 * rng.standard_normal((12, 1, 6))[groups] + 0.1 * rng.standard_normal((60, 3, 6))
    leaky, honest = (
        min(
            row["held_out_loss"]
            for row in wgi.make_method("lifted", n_components=12)
            .fit(bags, groups % 2, groups=given)[-1]
            .path_
        )
        for given in (None, groups)
    )
    assert leaky < 0.1 and honest > 0.5


def test_lifted_takes_a_given_c_and_a_loss_that_is_not_smooth():
    bags, y = generated(24)
    model = wgi.make_method("lifted", n_components=5, C=2, ridge=0.5, loss="hinge").fit(bags, y)
    assert [row["C"] for row in model[-1].path_] == [2] and model[-1].result_.gap <= 1e-2
    assert model.score(bags, y) > 0.9


def test_autos_importance_finds_the_instances_that_carry_the_label():
    data = wgi.datasets.make_bags(100, n_features=4, separation=4)
    why = wgi.explain(wgi.make_method("auto").fit(data.bags[:60], data.labels[:60]), data.bags)
    toward_label = why.importance[:, 0] * np.repeat(2 * data.labels - 1, data.bags.sizes)
    assert why.shares is None and "lifted" in why.meaning
    assert roc_auc_score(data.informative, toward_label) > 0.8


def test_a_label_of_one_bag_leaves_the_other_labels_probabilities_alone():
    bags, y = generated(40, m=3, separation=4)
    model = wgi.make_method("lifted", n_components=8).fit(bags, np.column_stack([y, np.arange(40) == 3]))
    common, rare = model.predict_proba(bags).T
    assert np.abs(common - y).mean() < 0.15 and rare.mean() < 0.15


def test_lifts_before_a_named_method_keep_its_shares_and_name_an_overflowing_bag():
    bags, y = generated(20, m=3)
    model = make_pipeline(wgi.HalfWhiten(), wgi.make_method("joint")).fit(bags, y)
    why = wgi.explain(model, bags)
    np.testing.assert_allclose(np.add.reduceat(why.shares, bags.offsets[:-1]) + why.bias, why.scores)
    with pytest.raises(ValueError, match="bag 1 has values too large"):
        model.predict([bags[0], 1e200 * bags[1]])


def test_an_overflowing_bag_is_named_where_the_bags_are_whitened_on_demand(tmp_path):
    bags, y = generated(20, m=3)
    model = wgi.make_method("weighted").fit(bags, y)
    model[0].fences_ = None
    wgi.write(wgi.Dataset([bags[0], 1e200 * bags[1]]), tmp_path / "shards")
    with pytest.raises(ValueError, match="bag 1 has values too large"):
        model.predict(wgi.read(tmp_path / "shards").bags)
