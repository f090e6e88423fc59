"""Padded arrays, by every way in."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score

import wgi
from helpers import padded_batch

pytestmark = pytest.mark.filterwarnings("error")

BAGS, RIGHT, MASK = padded_batch()
SIZES = MASK.sum(axis=1)
LEFT = padded_batch(left=True)[1]
ZEROS = RIGHT * MASK[:, :, None]
# As an encoder leaves it, the padding looks like any other row.
NOISY = np.where(MASK[:, :, None], RIGHT, np.random.default_rng(0).random(RIGHT.shape, np.float32))
SHORT = SIZES < 6
Y = np.arange(8) % 2


def as_lists(bags):
    return [bag.tolist() for bag in bags]


@pytest.fixture
def read_npz(tmp_path):
    def read(padding=None, **arrays):
        np.savez(tmp_path / "a.npz", **arrays)
        return as_lists(wgi.read(tmp_path / "a.npz", padding=padding).bags)

    return read


@pytest.mark.parametrize(
    ("cube", "padding"),
    [
        (RIGHT, {"mask": MASK}),
        (RIGHT, {"mask": MASK[:, :, None] == 1}),
        (RIGHT, {"lengths": SIZES.tolist()}),
        (RIGHT, {"lengths": (SIZES / 6).astype(np.float16)}),
        (LEFT, {"mask": MASK[:, ::-1], "lengths": SIZES}),
        (LEFT, {"lengths": SIZES}),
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
        ({"mask": MASK, "lengths": np.full(8, 6)}, "gives bag 0 2 instances, but lengths gives 6"),
        ({"lengths": SIZES + 1}, "bag 3 has 7"),
        ({"lengths": SIZES - 2}, "bag 0 has 0"),
        ({"lengths": SIZES - 0.5}, "bag 0 has 1.5"),
        ({"lengths": SIZES[1:]}, "8 bags, but lengths"),
    ],
)
def test_what_cannot_mark_padding_is_refused(padding, message):
    with pytest.raises(ValueError, match=message):
        wgi.Bags.from_padded(RIGHT, **padding)


def test_a_mask_that_keeps_only_the_filler_is_refused():
    with pytest.raises(ValueError, match="only rows that are all alike"):
        wgi.Bags.from_padded(ZEROS[SHORT], MASK[SHORT] == 0)


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": NOISY, "attention_mask": MASK},
        {"X": NOISY, "attention_mask": MASK[:, :, None]},
        {"X": NOISY, "attention_mask": MASK[:, None, None, :]},
        {"X": NOISY, "padding_mask": 1 - MASK},
        {"X": NOISY, "padding_mask": MASK},
        {"X": NOISY, "mask": MASK == 0},
        {"X": NOISY, "attention_mask": MASK, "src_key_padding_mask": MASK == 0, "special_mask": MASK == 0},
        {"X": LEFT, "attention_mask": MASK[:, ::-1], "lengths": SIZES},
        {"X": NOISY, "lengths": SIZES / 6},
        {"X": NOISY, "wav_lens": SIZES / 6},
        {"X_train": NOISY[:6], "lengths_train": SIZES[:6], "X_test": NOISY[6:], "test_mask": MASK[6:]},
        {"X_train": NOISY, "attention_mask": MASK},
    ],
)
@pytest.mark.parametrize("features_first", [False, True])
def test_an_archives_mask_or_lengths_are_used(tmp_path, arrays, features_first):
    turned = {key: a.swapaxes(1, 2) if features_first and key[0] == "X" else a for key, a in arrays.items()}
    np.savez(tmp_path / "a.npz", **turned)
    assert as_lists(wgi.read(tmp_path / "a.npz", features_first=features_first).bags) == as_lists(BAGS)


def test_where_no_bag_is_full_the_sense_of_a_mask_must_show(read_npz):
    right = [bag.tolist() for bag in BAGS if len(bag) < 6]
    inverted = MASK[SHORT] == 0
    assert read_npz(X=ZEROS[SHORT], mask=inverted) == right
    assert read_npz(X=NOISY[SHORT], mask=inverted, lengths=SIZES[SHORT]) == right
    assert read_npz(X=NOISY[SHORT], padding_mask=inverted) == right
    with pytest.raises(ValueError, match=r"--padding .* mask=0 or mask=1"):
        read_npz(X=NOISY[SHORT], mask=inverted)
    assert read_npz("mask=1", X=NOISY[SHORT], mask=inverted) == right


def test_a_value_for_the_padding_does_not_put_a_mask_aside(read_npz):
    assert read_npz(0, X=NOISY, attention_mask=MASK) == as_lists(BAGS)


def test_a_mask_beside_flattened_bags_stops(read_npz):
    with pytest.raises(ValueError, match="'attention_mask' marks padding"):
        read_npz(X=np.vstack(NOISY), lengths=np.full(8, 6), attention_mask=MASK)
    assert read_npz(X=np.vstack(BAGS), lengths=SIZES, attention_mask=MASK) == as_lists(BAGS)


def test_marks_that_disagree_stop_until_one_is_named(read_npz):
    arrays = {"X": NOISY, "attention_mask": np.ones_like(MASK), "lengths": SIZES}
    with pytest.raises(ValueError, match=r"'attention_mask' and 'lengths' disagree.* bag 0.*--padding"):
        read_npz(**arrays)
    assert read_npz("lengths", **arrays) == as_lists(BAGS)
    with pytest.raises(ValueError, match="not 'lenghts'"):
        read_npz("lenghts", X=NOISY)


@pytest.mark.parametrize(
    ("name", "values"), [("real", MASK), ("n_tokens", SIZES), ("rel", SIZES / 6), ("bias", (MASK - 1) * 1e4)]
)
def test_another_array_that_may_mark_padding_stops_until_it_is_named(read_npz, name, values):
    arrays = {"X": NOISY, name: values}
    with pytest.raises(ValueError, match=f"'{name}' may mark padding.*--padding"):
        read_npz(**arrays)
    assert read_npz(name, **arrays) == as_lists(BAGS)
    assert read_npz("none", **arrays) == NOISY.tolist()


def test_arrays_that_mark_something_else_are_left_alone(read_npz, rng):
    others = {"ages": SIZES + 40, "fold": SIZES, "mask": Y, "tumour_mask": rng.random((8, 6)) < 0.5}
    others |= {"tumour_size": SIZES - 1, "input_ids": MASK * 101}
    assert read_npz(X=NOISY, n_frames=np.full(8, 6), **others) == NOISY.tolist()


@pytest.mark.parametrize("value", [0, -1])
def test_unmarked_padding_stops_however_it_arrives_and_its_value_settles_that(tmp_path, value):
    cube = np.where(MASK[:, :, None], RIGHT, value)
    np.savez(tmp_path / "a.npz", X=cube)
    np.save(tmp_path / "a.npy", cube)
    for folder in ("npy", "h5"):
        (tmp_path / folder).mkdir()
    for number, bag in enumerate(cube):
        np.save(tmp_path / f"npy/{number}.npy", bag)
        with h5py.File(tmp_path / f"h5/{number}.h5", "w") as file:
            file.update(features=bag[None], coords=bag[:, :2])
    rows = cube.reshape(-1, 3)
    owners = np.repeat(np.arange(8), 6)
    savemat(tmp_path / "a.mat", {"features": rows, "bag_ids": owners})
    series = [":".join(",".join(map(str, feature)) for feature in bag.T) for bag in cube]
    (tmp_path / "a.ts").write_text("\n".join(["@classLabel false", "@data", *series]))
    sources = [tmp_path / name for name in ("a.npz", "a.npy", "a.mat", "a.ts", "npy", "h5")]
    for source in [*sources, cube, pd.DataFrame(rows).assign(bag=owners)]:
        with pytest.raises(ValueError, match=f"6 of 8 bags end in rows of {value}.*--padding {value}"):
            wgi.read(source)
        assert as_lists(wgi.read(source, padding=str(value)).bags) == as_lists(BAGS)
        assert wgi.read(source, padding="none").bags.n_instances == 48
    slides = wgi.read(tmp_path / "h5", padding=value)
    assert np.array_equal(slides.carried["coords"], np.vstack(BAGS)[:, :2]) and not slides.bags.in_memory
    with pytest.raises(ValueError, match="end in rows"):
        wgi.convert(tmp_path / "npy", tmp_path / "a.shards")
    wgi.convert(tmp_path / "npy", tmp_path / "a.shards", padding=value)
    assert as_lists(wgi.read(tmp_path / "a.shards").bags) == as_lists(BAGS)


def test_unmarked_padding_stops_in_python():
    model = wgi.make_method("mean").fit(BAGS, Y)
    for way in (wgi.Dataset, wgi.Bags.from_padded, model.predict, lambda X: model.fit(list(X), Y)):
        with pytest.raises(ValueError, match=r"6 of 8 bags end in rows of 0.*wgi.Bags\(X, padding=0\)"):
            way(ZEROS)
    for cube, message in ((ZEROS[:, ::-1], "6 of 8 bags begin with"), (ZEROS[:1], "1 of 1 bags end in")):
        with pytest.raises(ValueError, match=message):
            wgi.Bags(cube)
    assert as_lists(wgi.Bags(list(ZEROS), padding=0)) == as_lists(BAGS)
    assert len(cross_val_score(model, wgi.Bags(ZEROS, padding="none"), Y, cv=2, error_score="raise")) == 2


def padded(rows, rng, length=30):
    """`rows` of shape (n_bags, 30, m), cut at random lengths and filled with zeros."""
    return (rows * (np.arange(30) < rng.integers(5, 20, (len(rows), 1)))[:, :, None])[:, :length]


def test_padding_shows_in_counts_in_batches_and_after_scaling(rng):
    dense = rng.normal(3, 1, (40, 30, 4))
    batches = [bag for length in (20, 25) for bag in padded(dense, rng, length)]
    cube = padded(dense, rng)
    scaled = (cube - cube.mean(axis=(0, 1))) / cube.std(axis=(0, 1))
    for bags in (padded(rng.poisson(0.5, dense.shape), rng), cube[:, :, :1], batches, scaled):
        with pytest.raises(ValueError, match="bags end in"):
            wgi.Bags(bags)


def test_empty_rows_that_are_data_are_instances(rng):
    for rate, shape in ((0.3, (40, 12, 2)), (0.02, (40, 12, 3)), (0.2, (200, 2, 2)), (0.1, (30, 40, 1))):
        counts = rng.poisson(rate, shape)
        for bags in (counts, np.log1p(counts), *counts[:40, None]):
            assert wgi.Bags(bags).n_instances == np.prod(bags.shape[:2])
    images = load_digits().images[:100] / 16
    paths = rng.standard_normal((20, 9, 3)).cumsum(axis=1)
    sentences = rng.standard_normal((20, 9, 3))
    sentences[:15, -1] = sentences[0, -1]
    plateau = rng.standard_normal((20, 30, 1))
    plateau[0, 10:] = 0.5
    for bags in (
        plateau,
        plateau[:1],
        np.pad(images, [(0, 0), (2, 2), (2, 2)]),
        paths - paths[:, :1],
        sentences,
        np.zeros((2, 3, 2)),
    ):
        assert np.array_equal(wgi.Bags(bags).instances, np.vstack(bags))
    assert wgi.Bags.from_padded(ZEROS, lengths=np.full(8, 6)).n_instances == 48


@pytest.mark.parametrize("key", ["attention_mask", "padding_mask", "lengths"])
def test_a_file_of_one_bag_is_cut_by_its_mark(tmp_path, key):
    marks = {"attention_mask": MASK, "padding_mask": MASK == 0, "lengths": SIZES}[key]
    for number in range(8):
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            file.update({"features": NOISY[[number]], key: marks[[number]], "coords": NOISY[number, :, :2]})
    data = wgi.read(tmp_path)
    assert as_lists(data.bags) == as_lists(BAGS)
    assert np.array_equal(data.carried["coords"], np.vstack(BAGS)[:, :2])
    assert as_lists(wgi.read(tmp_path / "0.h5").bags) == as_lists(BAGS[:1])


def test_a_slides_annotation_is_not_taken_for_padding(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(features=NOISY[0], mask=[0, 1, 0, 1, 1, 0], patch_size=4, tissue_mask=np.eye(5))
    with pytest.raises(ValueError, match="'mask' marks scattered rows"):
        wgi.read(tmp_path)
    assert wgi.read(tmp_path, instance_label_column="mask").bags.n_instances == 6
    assert wgi.read(tmp_path, padding="mask").bags.n_instances == 3


def test_offsets_divide_an_hdf5_file_as_they_do_an_npz_file(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(features=np.vstack(BAGS), offsets=[0, *SIZES.cumsum()])
    assert as_lists(wgi.read(tmp_path / "a.h5").bags) == as_lists(BAGS)
    with pytest.raises(ValueError, match=r"a\.h5: it holds several bags"):
        wgi.read(tmp_path)


def test_bags_do_not_follow_the_array_that_they_came_from():
    cube = NOISY.astype(float)
    made = [wgi.Bags(cube), wgi.Bags.from_padded(cube, np.ones((8, 6))), wgi.read(cube).bags]
    cube[:] = 0
    assert all(as_lists(bags) == NOISY.tolist() for bags in made)


def test_a_matlab_cube_is_refused_since_its_axes_are_not_known(tmp_path):
    savemat(tmp_path / "a.mat", {"features": RIGHT, "bag_ids": np.arange(8)})
    with pytest.raises(ValueError, match="not a matrix"):
        wgi.read(tmp_path / "a.mat")
