from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import logm

import wgi
from helpers import awkward_cases, literal_moments, random_bags
from wgi.core.scatter import total_scatter
from wgi.solvers import identities

STATISTICS = ["mean", "var", "cov", "mean_var", "mean_cov"]
seeds = st.integers(0, 10_000)


def literal_statistic(bag, weights, statistic, as_printed=False):
    size, m = bag.shape
    mean = bag.T @ weights
    centred = bag.T - mean[:, None]
    factor = 0 if size == 1 else (1 if as_printed else size) / (size - 1)
    covariance = factor * centred @ np.diag(weights) @ centred.T
    parts = {"mean": mean, "var": np.diag(covariance), "cov": covariance[np.triu_indices(m)]}
    return np.concatenate([parts[name] for name in statistic.split("_")])


@given(seeds, st.integers(1, 5), st.sampled_from(STATISTICS), st.booleans(), st.integers(1, 3))
def test_weighted_statistics_follow_the_formula(seed, m, statistic, as_printed, n_heads):
    bags = wgi.Bags(random_bags(seed, m=m)[0])
    weights = np.random.default_rng(seed).standard_normal((bags.n_instances, n_heads))
    expected = [
        np.concatenate([literal_statistic(bag, head, statistic, as_printed) for head in own.T])
        for bag, own in zip(bags, np.split(weights, bags.offsets[1:-1]), strict=True)
    ]
    np.testing.assert_allclose(wgi.integrate(bags, statistic, weights, as_printed), expected, atol=1e-10)


@given(seeds)
def test_neutral_weights_give_numpy_mean_and_covariance(seed):
    bags, _ = random_bags(seed, sizes=(2, 9))
    expected = [np.r_[bag.mean(axis=0), np.cov(bag.T)[np.triu_indices(3)]] for bag in bags]
    for weights in (None, wgi.linear_weights(bags, np.zeros(3), 1.0)):
        np.testing.assert_allclose(wgi.integrate(bags, "mean_cov", weights), expected, atol=1e-12)


@given(seeds)
def test_weighted_mean_is_linear_in_r(seed):
    bags, _ = random_bags(seed)
    r = np.random.default_rng(seed).standard_normal(4)
    moments = wgi.augmented_moments(bags)
    np.testing.assert_allclose(moments, literal_moments(bags), atol=1e-12)
    pooled = wgi.integrate(bags, "mean", wgi.linear_weights(bags, r[:-1], r[-1]))
    np.testing.assert_allclose(pooled, moments @ r, atol=1e-11)


@given(seeds, st.integers(2, 4))
def test_scatter_equals_the_pair_sums(seed, n_classes):
    bags, y = random_bags(seed, n=11, n_classes=n_classes)
    moments = literal_moments(bags)
    expected = np.zeros((2, 4, 4))
    for i, j in combinations(range(len(y)), 2):
        expected[int(y[i] == y[j])] += (moments[i] - moments[j]).T @ (moments[i] - moments[j])
    np.testing.assert_allclose(wgi.scatter_matrices(bags, y), expected, atol=1e-11 * expected.max())


WIDE_BAGS = {
    "plain": lambda bag, label: bag,
    "centred": lambda bag, label: bag - bag.mean(axis=0),
    "mixed units": lambda bag, label: bag * np.logspace(-4, 4, bag.shape[1]),
    "far from zero": lambda bag, label: bag + 1e5,
    "alike in a class": lambda bag, label: 1e-5 * bag + label + 1,
}


@pytest.mark.parametrize("change", WIDE_BAGS)
def test_the_scatter_of_short_wide_bags_keeps_its_digits_in_every_column(change):
    bags, y = random_bags(n=13, m=130, sizes=(2, 9), n_classes=3)
    bags[0] = np.random.default_rng(1).standard_normal((140, 130))
    bags = [WIDE_BAGS[change](bag, label) for bag, label in zip(bags, y, strict=True)]
    weights = np.arange(1, 14) % 4 / 2
    moments = literal_moments(bags)
    expected = np.zeros((2, 131, 131))
    for i, j in combinations(range(len(y)), 2):
        step = moments[i] - moments[j]
        expected[int(y[i] == y[j])] += weights[i] * weights[j] * step.T @ step
    for found, literal in zip(total_scatter(wgi.Bags(bags), y, weights)[:2], expected, strict=True):
        # The last column of centred bags is only rounding.
        units = np.sqrt(np.diag(literal)) + 1e-6 * (change == "centred")
        assert np.abs((found - literal) / np.outer(units, units)).max() < 1e-8


@pytest.mark.parametrize("offset", [30.0, 1e4, 1e8])
@pytest.mark.parametrize("statistic", ["var", "cov"])
def test_a_large_offset_keeps_the_variance(offset, statistic):
    bags = [bag + offset for bag in random_bags(sizes=(2, 30))[0]]
    expected = wgi.integrate([bag - offset for bag in bags], statistic)
    np.testing.assert_allclose(wgi.integrate(bags, statistic), expected, atol=1e-11)


def test_one_feature_with_a_large_offset_keeps_its_variance():
    offset = np.eye(12)[3] * 1e8
    bags = [bag + offset for bag in random_bags(m=12, sizes=(2, 30))[0]]
    expected = [np.var(bag - offset, axis=0, ddof=1) for bag in bags]
    np.testing.assert_allclose(wgi.integrate(bags, "var"), expected, atol=1e-11)


@pytest.mark.parametrize("m", [2, 12])
def test_log_cov_is_the_matrix_logarithm(m, rng):
    bags = wgi.Bags(random_bags(m=m)[0])
    weights = rng.random(bags.n_instances)
    for bag, own, found in zip(
        bags, np.split(weights, bags.offsets[1:-1]), wgi.integrate(bags, "log_cov", weights), strict=True
    ):
        rows = np.column_stack([bag, np.ones(len(bag))])
        expected = logm(rows.T @ np.diag(own) @ rows + 0.1 * np.eye(m + 1))
        np.testing.assert_allclose(found, expected[np.triu_indices(m + 1)], atol=1e-10)


def test_log_cov_refuses_negative_weights():
    with pytest.raises(ValueError, match="bag 1 has a negative weight"):
        wgi.integrate([np.eye(2), np.eye(2)], "log_cov", [1, 1, -1, 1])


def test_small_integers_do_not_overflow():
    bag = np.array([[300, -300], [200, 100]], dtype=np.int16)
    np.testing.assert_allclose(wgi.augmented_moments([bag]), literal_moments([bag.astype(float)]))


def test_results_do_not_depend_on_where_the_blocks_end():
    """Copies of a few bags fill several blocks of every pass, and each meets the ends at another place."""
    few, y = random_bags(n=30, n_classes=3)
    few = wgi.Bags([np.repeat(bag, 40, axis=0) for bag in few])
    copies = 1 + 2_500_000 // few.instances.size
    many = few[np.tile(np.arange(30), copies)]

    def by_row(bags):
        weights = wgi.linear_weights(bags, [1, -1, 0.5], 1)
        pooled = [wgi.integrate(bags, statistic, weights) for statistic in STATISTICS]
        scaled = wgi.Standardize(max_features=2).fit_transform(bags).instances
        return [weights, scaled, *pooled, wgi.augmented_moments(bags)]

    for found, expected in zip(by_row(many), by_row(few), strict=True):
        assert (
            np.abs(found.reshape(copies, *expected.shape) - expected).max() < 1e-10 * np.abs(expected).max()
        )
    scatter = np.array(wgi.scatter_matrices(many, np.tile(y, copies)))
    np.testing.assert_allclose(scatter / copies**2, wgi.scatter_matrices(few, y), rtol=1e-9)


def test_every_form_of_bags_gives_the_same_sequence(rng):
    cube = rng.standard_normal((4, 5, 3))
    objects = np.empty(4, dtype=object)
    objects[:] = list(cube)
    forms = [wgi.Bags(form) for form in (cube, cube.tolist(), objects, wgi.Bags(cube))]
    forms += [wgi.Bags(cube.mT, features_first=True), wgi.Bags(list(cube.mT), features_first=True)]
    for bags in [*forms, wgi.Bags.from_offsets(cube.reshape(-1, 3), [0, 5, 10, 15, 20])]:
        np.testing.assert_array_equal(list(bags), cube)
        for key in (-1, slice(1, 3), slice(None, None, -2), [3, 0, 0], np.array([True, False, True, False])):
            np.testing.assert_array_equal(list(bags[key]), cube[key])


@pytest.mark.parametrize(
    ("bags", "message"),
    [
        ([np.ones((2, 3)), np.ones((0, 3))], "bag 1 is empty"),
        ([np.ones((2, 3)), []], "bag 1 is empty"),
        ([np.ones((2, 2)), [[1, 1], [1, np.nan]]], "bag 1 contains NaN at instance 1, feature 1"),
        ([[[np.inf]]], "bag 0 contains infinity"),
        ([np.ones((2, 3)), np.ones((3, 2))], "bag 1 has 2 features.*transposed"),
        ([np.ones((2, 2)), [[1, 2], [3]]], "bag 1 is not a rectangular"),
        ([[["a"]]], "bag 0 must hold real numbers"),
        ([np.ones((1, 1), dtype=complex)], "bag 0 must hold real numbers"),
        (np.ones((4, 3)), "bag 0 has shape"),
        ([pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame({"b": [2], "a": [1]})], "bag 1 has other columns"),
        ([], "no bags"),
    ],
)
def test_bad_bags_are_named(bags, message):
    with pytest.raises(ValueError, match=message):
        wgi.Bags(bags)


@pytest.mark.parametrize(
    ("offsets", "message"),
    [([0, 2, 2, 4], "bag 1 is empty"), ([0, 3], "from 0 to"), ([0, 3, 2, 4], "fall"), ([0, 1.5, 4], "whole")],
)
def test_bad_offsets_are_named(offsets, message):
    with pytest.raises(ValueError, match=message):
        wgi.Bags.from_offsets(np.ones((4, 2)), offsets)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 1, 1], "one class"),
        ([0, 1], "3 bags but 2 labels"),
        ([0, np.nan, 1], "label of bag 1"),
        (["a", "b", np.nan], "label of bag 2"),
        (["a", None, "b"], "label of bag 1"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        wgi.scatter_matrices(np.ones((3, 2, 2)), y)


@pytest.mark.parametrize("case", awkward_cases())
def test_verify_passes_on_awkward_data(case):
    found = wgi.verify(*awkward_cases()[case])
    assert found.passed, str(found)
    assert len(found.checks) == 11


def test_verify_catches_a_wrong_covariance(monkeypatch):
    def as_printed(bags, statistic, weights, **options):
        return wgi.integrate(bags, statistic, weights, as_printed=True, **options)

    monkeypatch.setattr(identities, "integrate", as_printed)
    failed = [check.name.split()[-1] for check in wgi.verify(*random_bags()).checks if not check.passed]
    assert failed == ["var", "cov", "mean_var", "mean_cov"]


def test_digits_are_the_inked_pixels():
    from sklearn.datasets import load_digits

    images = load_digits().images
    data = wgi.datasets.load_digits()
    np.testing.assert_array_equal(data.bags.sizes, (images > 0).sum(axis=(1, 2)))
    rebuilt = np.zeros((8, 8))
    bag = data.bags[5]
    rebuilt[bag[:, -2].astype(int), bag[:, -1].astype(int)] = 16 * bag[:, 4]
    np.testing.assert_array_equal(rebuilt, images[5])


def test_only_the_marked_instances_carry_the_label():
    data = wgi.datasets.make_bags(400, bag_size=20, informative_share=0.25)
    np.testing.assert_array_equal(data.informative.reshape(400, 20).sum(axis=1), 5)
    labels = np.repeat(data.labels, 20)
    instances = data.bags.instances
    gaps = [
        np.linalg.norm(instances[chosen & (labels == 1)].mean(0) - instances[chosen & (labels == 0)].mean(0))
        for chosen in (data.informative, ~data.informative)
    ]
    np.testing.assert_allclose(gaps, [2, 0], atol=0.15)
