"""What a file's other arrays, and a folder's names, say of the bags: their groups and their encoder."""

import pickle

import h5py
import numpy as np
import pandas as pd
import pytest

import wgi

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X = np.random.default_rng(0).standard_normal((12, 4, 3))
WHO = np.arange(12) // 2
Y = WHO % 2


def save(path, **arrays):
    path.parent.mkdir(exist_ok=True, parents=True)
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".pt":
        torch = pytest.importorskip("torch", reason="PyTorch is not installed")
        torch.save({key: a if isinstance(a, str) else torch.tensor(a) for key, a in arrays.items()}, path)
    else:
        with h5py.File(path, "w") as file:
            file.update({key: a for key, a in arrays.items() if not isinstance(a, str)})
            file.attrs.update({key: a for key, a in arrays.items() if isinstance(a, str)})
    return path


@pytest.mark.parametrize("suffix", [".npz", ".h5", ".pt"])
@pytest.mark.parametrize(
    "arrays",
    [
        {"X": X, "y": Y, "group": WHO},
        {"X": X, "y": Y, "patient_id": WHO[:, None]},
        {"X": np.vstack(X), "lengths": np.full(12, 4), "y": Y, "subjects": np.repeat(WHO, 4)},
        {"X_train": X, "y_train": Y, "groups": WHO},
        {"X_train": X[:8], "X_test": X[8:], "groups_train": WHO[:8], "groups_test": WHO[8:]},
        {"X_train": X[:8], "X_test": X[8:], "train_subject_ids": WHO[:8], "test_subject_ids": WHO[8:]},
    ],
)
def test_a_group_or_a_person_among_the_arrays_gives_the_groups(tmp_path, suffix, arrays):
    assert wgi.read(save(tmp_path / f"a{suffix}", **arrays)).groups.tolist() == WHO.tolist()


def test_another_repeating_id_stops_until_it_is_named_or_dropped(tmp_path):
    path = save(tmp_path / "a.npz", X_train=X, y_train=Y, site_id_train=WHO)
    with pytest.raises(ValueError, match=r"array 'site_id' repeats.*--group-column.*--drop-column"):
        wgi.read(path)
    assert wgi.read(path, group_column="site_id").groups.tolist() == WHO.tolist()
    assert wgi.read(path, drop_columns=["site_id"]).groups is None
    with pytest.raises(ValueError, match="names no array: 'sight'"):
        wgi.read(path, drop_columns=["sight"])


def test_bags_of_a_part_without_groups_are_each_their_own(tmp_path):
    data = wgi.read(save(tmp_path / "a.npz", X_train=X[:8], X_test=X[8:], groups_train=WHO[:8]))
    assert pd.factorize(data.groups)[0].tolist() == [*WHO[:8], 4, 5, 6, 7]


@pytest.mark.parametrize("suffix", [".h5", ".pt"])
def test_each_file_may_state_its_patient_and_its_encoder(tmp_path, suffix):
    for number, bag in enumerate(X):
        save(tmp_path / f"{number:02}{suffix}", features=bag, patient_id=f"p{WHO[number]}", encoder="uni")
    data = wgi.read(tmp_path)
    assert data.groups.tolist() == [f"p{who}" for who in WHO]
    assert data.provenance == {"encoder": "uni"}
    save(tmp_path / f"11{suffix}", features=X[11], patient_id="p5", encoder="virchow")
    with pytest.raises(ValueError, match=rf"'virchow' in .*11{suffix} but 'uni' in .*00{suffix}.*--encoder"):
        wgi.read(tmp_path)
    assert wgi.read(tmp_path, encoder="one").provenance == {"encoder": "one"}


@pytest.mark.parametrize(("name", "options"), [("group", {}), ("site", {"group_column": "site"})])
def test_each_file_may_state_its_group(tmp_path, name, options):
    for number, bag in enumerate(X):
        save(tmp_path / f"{number:02}.h5", features=bag, **{name: f"g{WHO[number]}"})
    assert wgi.read(tmp_path, **options).groups.tolist() == [f"g{who}" for who in WHO]


@pytest.mark.parametrize("suffix", [".npz", ".parquet", ".shards", ".csv"])
def test_every_written_format_keeps_the_encoder(tmp_path, suffix):
    wgi.convert(save(tmp_path / "a.h5", X=X, y=Y, encoder="uni"), tmp_path / f"out{suffix}")
    data = wgi.read(tmp_path / f"out{suffix}")
    assert data.provenance == {"encoder": "uni"} and data.carried is None


def test_text_says_what_it_loses_and_does_not_mix_encoders(tmp_path):
    with pytest.warns(UserWarning, match="does not keep 'marker of FL1'"):
        wgi.write(wgi.Dataset(X, provenance={"marker of FL1": "CD4", "encoder": "uni"}), tmp_path / "a.csv")
    table = pd.read_csv(tmp_path / "a.csv")
    table.loc[40:, "carry:encoder"] = "conch"
    with pytest.raises(ValueError, match="'conch' in some rows but 'uni'"):
        wgi.read(table)


@pytest.mark.parametrize(
    ("folders", "name", "sizes", "are_classes"),
    [
        (("uni", "conch"), "{}", ([4, 4, 4], [2, 3, 1]), False),
        (("first", "second"), "{}", ([4, 2, 3], [4, 2, 3]), False),
        (("first", "second"), "slide{}", ([4, 4, 4], [4, 4, 4]), False),
        (("cat", "dog"), "clip_{}", ([4, 4, 4], [4, 4, 4]), True),
        (("cat", "dog"), "s{}", ([4, 2, 3], [3, 4, 2]), True),
    ],
)
def test_two_encoders_folders_are_not_classes(tmp_path, folders, name, sizes, are_classes):
    for folder, own_sizes, bags in zip(folders, sizes, (X[:3], X[3:6]), strict=True):
        (tmp_path / folder).mkdir()
        for number, size in enumerate(own_sizes):
            np.save(tmp_path / folder / name.format(number), bags[number, :size])
    if not are_classes:
        with pytest.raises(ValueError, match=r"same file names.*--task"):
            wgi.read(tmp_path)
    assert set(wgi.read(tmp_path, task=None if are_classes else "classification").labels) == set(folders)


def test_train_and_test_folders_are_a_split(tmp_path):
    for number, part in enumerate(["Test", "train", "train"]):
        save(tmp_path / part / f"{number}.h5", features=X[number])
    data = wgi.read(tmp_path)
    assert data.split.tolist() == ["test", "train", "train"] and data.labels is None


@pytest.mark.parametrize("suffix", [".npz", ".h5", ".pt"])
def test_a_row_with_a_label_is_not_a_bag(tmp_path, suffix):
    path = save(tmp_path / f"a{suffix}", embeddings=X[:, 0], labels=Y)
    with pytest.raises(ValueError, match="'offsets' or 'lengths'"):
        wgi.read(path)
    if suffix == ".pt":
        assert wgi.read(path, drop_columns=["labels"]).bags.sizes.tolist() == [12]


@pytest.mark.parametrize("kind", ["link", "virtual"])
def test_a_change_behind_a_link_is_refused(tmp_path, kind):
    target = save(tmp_path / "store/a.h5", features=X[0])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if kind == "link":
            file["features"] = h5py.ExternalLink(target, "features")
        else:
            layout = h5py.VirtualLayout((4, 3), float)
            layout[:] = h5py.VirtualSource(str(target), "features", (4, 3))
            file.create_virtual_dataset("features", layout)
    bags = wgi.read(tmp_path / "a.h5").bags
    save(target, features=X[1])
    with pytest.raises(ValueError, match="links 'features' has changed"):
        pickle.loads(pickle.dumps(bags))[0]
    assert np.array_equal(wgi.read(tmp_path / "a.h5").bags[0], X[1])


@pytest.mark.parametrize(
    "suffix", [".npz", ".npy", ".h5", ".safetensors", ".mat", ".fcs", ".csv", ".parquet"]
)
def test_a_git_lfs_pointer_is_called_one(tmp_path, suffix):
    (tmp_path / f"a{suffix}").write_text(
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    )
    source = tmp_path / f"a{suffix}" if suffix in (".npz", ".mat", ".parquet") else tmp_path
    with pytest.raises(ValueError, match=f"a{suffix}: .*Git LFS pointer"):
        wgi.read(source)
