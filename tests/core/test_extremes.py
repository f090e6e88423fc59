"""Which far values are neutralised before scaling, and which are data."""

import numpy as np
import pytest
from sklearn.model_selection import KFold

import wgi

pytestmark = pytest.mark.filterwarnings("error")

Y = np.arange(200) % 2


@pytest.fixture
def bags(rng):
    """Feature 0 tells the classes apart, at best for 92% of the bags."""
    values = rng.standard_normal((200, 8, 4))
    values[:, :, 0] += Y[:, None]
    return values


@pytest.mark.parametrize("method", ["mean", "mean-var", "vote", "lda"])
@pytest.mark.parametrize("value", [-9999, 1e6])
def test_one_far_value_changes_almost_nothing(method, value, bags):
    clean = wgi.make_method(method).fit(bags, Y).predict(bags)
    spoiled = bags.copy()
    spoiled[3, 2, 0] = value
    with pytest.warns(UserWarning, match="far from its other values") as caught:
        model = wgi.make_method(method).fit(spoiled, Y)
    assert len(caught) == 1
    assert (model.predict(bags) == clean).mean() > 0.97


def test_a_code_in_every_new_bag_counts_as_missing(bags):
    model = wgi.make_method("mean-var").fit(bags, Y)
    bags[:, 0, 0] = -9999
    with pytest.warns(UserWarning, match="that counts as its median"):
        assert model.score(bags, Y) > 0.85


@pytest.mark.parametrize("share", [0.001, 0.3])
@pytest.mark.parametrize("kind", ["normal", "lognormal", "flag"])
def test_codes_count_as_the_median_however_many_there_are(share, kind, rng):
    rows = rng.random((4000, 1)) < 0.02 if kind == "flag" else getattr(rng, kind)(size=(4000, 1))
    is_missing = rng.random(rows.shape) < share
    with pytest.warns(UserWarning, match="-9999"):
        found = wgi.Standardize().fit_transform(np.where(is_missing, -9999, rows).reshape(40, 100, 1))
    filled = np.where(is_missing, np.median(rows.astype(float)), rows)
    assert np.corrcoef(found.instances.T, filled.T)[0, 1] > 0.98


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_far_instances_that_go_with_the_targets_stay(task, bags, rng):
    is_rare = np.arange(200) % 20 == 0
    bags[is_rare, 0, 1] = rng.uniform(900, 1100, 10)
    y = is_rare if task == "classification" else 5 * is_rare + rng.standard_normal(200)
    assert wgi.Standardize().fit(bags, y).scale_[1] == pytest.approx(bags[:, :, 1].std())
    with pytest.warns(UserWarning, match="counts as the end of its usual range"):
        assert wgi.Standardize().fit_transform(bags, np.arange(200) % 3).instances[:, 1].max() < 5


def test_a_first_token_and_the_values_of_a_sparse_feature_stay(rng):
    tokens = rng.standard_normal((50, 60, 4))
    tokens[:, 0, 0] = rng.normal(1700, 20, 50)
    tokens[:, :, 1:3] = 0
    tokens[7, 3, 1] = 1e4
    tokens[:2, 5, 2] = (1e-3, 50)
    rows = tokens.reshape(-1, 4)
    found = wgi.Standardize().fit(tokens).transform(tokens).instances
    np.testing.assert_allclose(found, (rows - rows.mean(axis=0)) / rows.std(axis=0))


def test_bags_on_disk_are_neutralised_as_they_stream(bags, tmp_path):
    bags[3, 2, 0] = -9999
    wgi.write(wgi.Dataset(bags), tmp_path / "shards")
    with pytest.warns(UserWarning, match="-9999"):
        found, expected = map(wgi.Standardize().fit_transform, (wgi.read(tmp_path / "shards").bags, bags))
    assert not found.in_memory
    np.testing.assert_allclose(found.instances, expected.instances)


@pytest.mark.parametrize("name", ["corel20", "elephant", "fox", "tiger", "musk1", "hockey"])
def test_the_long_tails_of_public_data_stay(shared, name):
    bags = wgi.read(shared / f"data/{name}.npz").bags
    for train, _ in KFold(5, shuffle=True, random_state=0).split(bags):
        scaler = wgi.Standardize().fit(bags[train])
        expected = (bags.instances - scaler.mean_) / scaler.scale_
        np.testing.assert_allclose(scaler.transform(bags).instances, expected, atol=1e-9)
