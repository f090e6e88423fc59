"""Copies of a bag share a fold."""

import numpy as np
import pytest

import wgi
from wgi.core.targets import Targets
from wgi.estimators.copies import first_copies, join_copies
from wgi.estimators.validation import inner_folds


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("on_disk", [False, True])
def test_copies_are_the_bags_with_the_same_sorted_instances(seed, on_disk, tmp_path):
    rng = np.random.default_rng(seed)
    # Bits collide often, in whole bags and in their leading features. Their signs give both zeros.
    shapes = [(rng.integers(1, 4), 3) for _ in range(150)]
    arrays = [rng.integers(0, 2, shape) * rng.choice([-1.0, 1.0], shape) for shape in shapes]
    bags = wgi.Bags.from_offsets(np.concatenate(arrays), np.cumsum([0, *map(len, arrays)]))
    if on_disk:
        np.save(tmp_path / "rows.npy", bags.instances.astype(np.float16))
        bags = wgi.Bags.from_offsets(np.load(tmp_path / "rows.npy", mmap_mode="r"), bags.offsets)
    contents = [sorted(array.tolist()) for array in arrays]
    assert first_copies(bags).tolist() == [contents.index(content) for content in contents]


def test_groups_that_share_a_copy_become_one_and_others_are_left_alone():
    arrays = list(np.random.default_rng(0).normal(size=(6, 4, 3)))
    groups = np.array(list("aabbcd"))
    assert join_copies(wgi.Bags(arrays)) is None
    assert join_copies(wgi.Bags(arrays), groups) is groups
    arrays[4] = arrays[0][::-1]
    assert join_copies(wgi.Bags(arrays), groups).tolist() == [0, 0, 1, 1, 0, 2]


def test_inner_folds_keep_copies_together_and_classes_even():
    arrays = list(np.random.default_rng(0).normal(size=(40, 4, 3))) * 2
    y = np.arange(80) % 2
    folds = inner_folds(Targets.of(y, 80), join_copies(wgi.Bags(arrays)), 4, 0)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(80))
    for fold in folds:
        assert not set(fold.train % 40) & set(fold.test % 40)
        assert y[fold.test].mean() == 0.5
