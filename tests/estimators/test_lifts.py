"""The lifts against their formulas, and the `lifted` method built on them."""

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline

import wgi
from helpers import awkward_cases, generated, literal_moments, random_bags
from wgi.solvers import JointProblem, solve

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


@pytest.mark.parametrize("lift", [wgi.KernelLift(), wgi.HalfWhiten()], ids=str)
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


def test_lifteds_bound_is_below_clarabels_optimum_of_the_problem_it_reports():
    bags, y = generated(40, m=3)
    model = wgi.make_method("lifted", n_components=3).fit(bags, y)
    last = model[-1]
    problem = JointProblem(
        model[:-1].transform(bags), y, last.C_, None, loss="squared_hinge", ridge=last.ridge_
    )
    assert last.result_.lower_bound <= solve(problem, "nuclear:clarabel").objective <= last.result_.objective
    assert {"C": last.C_, "ridge": last.ridge_}.items() <= last.path_[
        -2 + (last.path_[-1]["C"] == last.C_)
    ].items()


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


def test_a_given_c_or_ridge_replaces_the_paths():
    bags, y = generated(24)
    last = wgi.make_method("lifted", n_components=5, C=2, ridge=0.5, loss="hinge").fit(bags, y)[-1]
    assert [(row["C"], row["ridge"]) for row in last.path_] == [(2, 0.5)] and last.result_.gap <= 1e-2
    with pytest.raises(ValueError, match="pairs"):
        wgi.make_method("lifted", path=[1, 2]).fit(bags, y)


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
