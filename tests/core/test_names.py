"""Feature names and provenance go wherever the bags go."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import wgi

NAMES = ["height", "width"]
ENCODER = {"encoder": "uni"}


def described(bags):
    return wgi.Dataset(bags, [0, 1, 0], feature_names=NAMES, provenance=ENCODER)


@pytest.mark.parametrize("storage", ["float64", "float32", "map", "shards"])
def test_they_follow_the_bags(storage, tmp_path):
    cube = np.random.default_rng(0).normal(size=(3, 2, 2))
    data = described(wgi.Bags.from_padded(cube.astype("f4") if storage == "float32" else cube))
    if storage == "map":
        np.save(tmp_path / "rows.npy", cube.reshape(6, 2))
        data = described(wgi.Bags.from_offsets(np.load(tmp_path / "rows.npy", mmap_mode="r"), [0, 2, 4, 6]))
    if storage == "shards":
        wgi.write(data, tmp_path / "data.shards")
        data = wgi.read(tmp_path / "data.shards")
    chosen = data.subset(np.array([2, 0])).bags
    for bags in (data.bags, data.bags[1:], chosen, chosen.load(), pickle.loads(pickle.dumps(chosen))):
        assert bags.feature_names == NAMES
        assert bags.provenance == ENCODER


def test_a_data_set_leaves_the_given_bags_alone():
    own = wgi.Bags(np.ones((3, 2, 2)))
    data = described(own)
    assert own.feature_names is None and own.provenance is None
    assert np.shares_memory(own.instances, data.bags.instances)


def test_a_new_data_set_inherits_them_and_none_takes_them_away():
    data = described(np.ones((3, 2, 2)))
    assert wgi.Dataset(data.bags).feature_names == NAMES
    assert wgi.Dataset(data.bags).provenance == ENCODER
    assert replace(data, provenance=None).bags.provenance is None
    assert replace(data, feature_names=None).bags.feature_names is None
