"""Padded arrays, by every way in."""

import warnings

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import wgi
from helpers import padded_batch

pytestmark = pytest.mark.filterwarnings("error")

BAGS, RIGHT, MASK = padded_batch()
SIZES = MASK.sum(axis=1)
LEFT = padded_batch(left=True)[1]
ZEROS = RIGHT * MASK[:, :, None]
Y = np.arange(8) % 2


def as_lists(bags):
    return [bag.tolist() for bag in bags]


@pytest.mark.parametrize(
    ("cube", "padding"),
    [
        (RIGHT, {"mask": MASK}),
        (RIGHT, {"mask": MASK[:, :, None] == 1}),
        (RIGHT, {"lengths": SIZES.tolist()}),
        (RIGHT, {"lengths": (SIZES / 6).astype(np.float16)}),
        (LEFT, {"mask": MASK[:, ::-1], "lengths": SIZES}),
        (LEFT * MASK[:, ::-1, None], {"lengths": SIZES}),
        (np.where(MASK[:, ::-1, None], LEFT, np.nan), {"lengths": SIZES}),
        (np.where(MASK[:, :, None], RIGHT, np.inf), {"mask": MASK}),
        (np.where(MASK[:, :, None], RIGHT, np.nan), {}),
    ],
)
def test_a_mask_or_lengths_remove_the_padding(cube, padding):
    assert as_lists(wgi.Bags.from_padded(cube, **padding)) == as_lists(BAGS)


@pytest.mark.parametrize(
    ("padding", "message"),
    [
        ({"mask": 1 - MASK}, "bag 3 has no 1 in its mask"),
        ({"mask": MASK.T}, r"mask has shape \(6, 8\)"),
        ({"mask": (MASK - 1) * 1e4}, "not -10000"),
        ({"lengths": SIZES + 1}, "bag 3 has 7"),
        ({"lengths": SIZES - 2}, "bag 0 has 0"),
        ({"lengths": SIZES - 0.5}, "bag 0 has 1.5"),
        ({"lengths": SIZES[1:]}, "8 bags, but lengths"),
    ],
)
def test_what_cannot_mark_padding_is_refused(padding, message):
    with pytest.raises(ValueError, match=message):
        wgi.Bags.from_padded(RIGHT, **padding)


def test_a_mask_decides_over_lengths():
    with pytest.warns(UserWarning, match="mask is used, but lengths differ at bag 0"):
        assert as_lists(wgi.Bags.from_padded(RIGHT, MASK, np.full(8, 6))) == as_lists(BAGS)


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": RIGHT, "attention_mask": MASK},
        {"X": LEFT, "attention_mask": MASK[:, ::-1], "lengths": SIZES},
        {"X": RIGHT, "lengths": SIZES / 6},
        {"X": RIGHT, "wav_lens": SIZES / 6},
        {"X_train": RIGHT[:6], "lengths_train": SIZES[:6], "X_test": RIGHT[6:], "test_mask": MASK[6:]},
    ],
)
@pytest.mark.parametrize("features_first", [False, True])
def test_an_archives_mask_or_lengths_are_used(tmp_path, arrays, features_first):
    turned = {key: a.swapaxes(1, 2) if features_first and a.ndim == 3 else a for key, a in arrays.items()}
    np.savez(tmp_path / "a.npz", **turned)
    assert as_lists(wgi.read(tmp_path / "a.npz", features_first=features_first).bags) == as_lists(BAGS)


@pytest.mark.parametrize(
    ("name", "values"),
    [("padding_mask", 1 - MASK), ("valid", MASK), ("n", SIZES), ("rel", SIZES / 6), ("mask", Y)],
)
def test_an_unused_array_that_may_mark_padding_gets_a_warning(tmp_path, name, values):
    np.savez(tmp_path / "a.npz", X=RIGHT, ages=SIZES + 40, input_ids=MASK * 101, **{name: values})
    with pytest.warns(UserWarning, match=f"has '{name}', which may mark padding"):
        assert wgi.read(tmp_path / "a.npz").bags.n_instances == 48


def test_zero_padding_gets_a_warning_however_it_arrives(tmp_path):
    np.savez(tmp_path / "a.npz", X=ZEROS)
    np.save(tmp_path / "a.npy", ZEROS)
    for folder in ("npy", "h5"):
        (tmp_path / folder).mkdir()
    for number, bag in enumerate(ZEROS):
        np.save(tmp_path / f"npy/{number}.npy", bag)
        with h5py.File(tmp_path / f"h5/{number}.h5", "w") as file:
            file["features"] = bag[None]
    rows = ZEROS.reshape(-1, 3)
    owners = np.repeat(np.arange(8), 6)
    savemat(tmp_path / "a.mat", {"features": rows, "bag_ids": owners})
    model = wgi.make_method("mean").fit(BAGS, Y)
    ways = [(wgi.read, tmp_path / name) for name in ("a.npz", "a.npy", "a.mat", "npy", "h5")]
    ways += [(way, ZEROS) for way in (wgi.read, wgi.Dataset, wgi.Bags.from_padded, model.predict)]
    ways += [(wgi.read, pd.DataFrame(rows).assign(bag=owners)), (lambda X: model.fit(X, Y), list(ZEROS))]
    ways += [(lambda folder: wgi.convert(folder, tmp_path / "a.shards"), tmp_path / "npy")]
    for way, source in ways:
        with pytest.warns(UserWarning, match="6 of 8 bags end in rows of zeros.*from_padded"):
            way(source)
    with pytest.warns(UserWarning, match="6 of 8 bags begin with rows of zeros"):
        wgi.Bags(ZEROS[:, ::-1])


def test_a_mask_that_keeps_only_the_zeros_gets_a_warning():
    with pytest.warns(UserWarning, match="Only rows of zeros are left"):
        wgi.Bags.from_padded(ZEROS[SIZES < 6], MASK[SIZES < 6] == 0)


def test_offsets_beside_a_slides_features_get_a_warning(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(features=np.vstack(BAGS), offsets=[0, *SIZES.cumsum()])
    with pytest.warns(UserWarning, match="has 'offsets', which may mark"):
        wgi.read(tmp_path / "a.h5")


def test_zeros_that_are_data_get_no_warning(rng):
    with warnings.catch_warnings(record=True, action="always") as warned:
        wgi.Bags(rng.poisson(0.3, (40, 12, 2)))
        wgi.Bags(np.zeros((2, 3, 2)))
        wgi.Bags.from_padded(ZEROS, lengths=np.full(8, 6))
    assert warned == []


def test_a_matlab_cube_is_refused_since_its_axes_are_not_known(tmp_path):
    savemat(tmp_path / "a.mat", {"features": RIGHT, "bag_ids": np.arange(8)})
    with pytest.raises(ValueError, match="not a matrix"):
        wgi.read(tmp_path / "a.mat")
