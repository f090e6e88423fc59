import pickle
import tracemalloc

import anndata
import flowio
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import wgi


def save_h5(path, options=None, **arrays):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        for key, values in arrays.items():
            file.create_dataset(key, data=values, **options or {})


@pytest.mark.parametrize("options", [{}, {"chunks": (1, 3)}, {"compression": "gzip"}])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "f2"])
def test_slides_stay_on_disk_in_their_own_type(tmp_path, rng, options, dtype):
    bags = [rng.standard_normal((size, 3)).astype(dtype) for size in (4, 1, 6, 2)]
    for number, bag in enumerate(bags):
        save_h5(tmp_path / f"in/s{number}.h5", options, features=bag)
    data = wgi.read(tmp_path / "in")
    assert not data.bags.in_memory and data.bags.storage[0:4].itemsize == np.dtype(dtype).itemsize
    fold = pickle.loads(pickle.dumps(data.subset([3, 0, 2, 2])))
    assert np.array_equal(fold.bags.instances, np.concatenate([bags[i] for i in (3, 0, 2, 2)]))
    wgi.convert(tmp_path / "in", tmp_path / "out")
    assert np.load(tmp_path / "out/instances-00000.npy").dtype == np.float32

    save_h5(tmp_path / "in/s0.h5", options, features=2 * bags[0])
    with pytest.raises(ValueError, match=r"s0\.h5 has changed"):
        fold.bags[1]


def test_memory_does_not_hold_the_slides(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    slide = np.ones((500, 256), np.float32)
    for number in range(60):
        save_h5(tmp_path / f"s{number:02}.h5", features=number * slide)
    wgi.integrate(wgi.read(tmp_path).bags[:1], "mean")
    tracemalloc.start()
    means = wgi.integrate(wgi.read(tmp_path).bags, "mean")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.allclose(means[:, 0], range(60)) and peak < 30 * slide.nbytes


BAG = np.array([[1.5, 2], [0.5, -1]], np.float32)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": np.ones((2, 3))}, "3 features, but a.h5 has 2"),
        ({"feats": BAG}, "no array 'features', but 'feats'.*--features-key"),
        ({"features": np.ones((0, 2))}, "empty"),
        ({"features": np.ones(2)}, "2-D"),
        ({"features": [[1, np.nan]]}, "row 0, column 1.*missing"),
        ({"features": BAG, "coords": np.ones((3, 2))}, "'coords' has shape"),
        (0, "truncated"),
        (-4, "truncated"),
    ],
)
def test_a_faulty_slide_is_named(tmp_path, arrays, message):
    save_h5(tmp_path / "a.h5", features=BAG, coords=BAG)
    if isinstance(arrays, int):
        (tmp_path / "b.h5").write_bytes((tmp_path / "a.h5").read_bytes()[:arrays])
    else:
        save_h5(tmp_path / "b.h5", **arrays)
    with pytest.raises(ValueError, match=rf"b\.h5: .*{message}"):
        wgi.read(tmp_path)


def test_other_arrays_of_a_slide_follow_its_bag(tmp_path):
    for number in range(3):
        save_h5(
            tmp_path / f"{number}.h5", feats=BAG[None], coords=BAG + number, marked=[number, 0], ink=[7, 8]
        )
    (tmp_path / "process_list.csv").write_text("slide_id,status\n")
    options = {"features_key": "feats", "instance_label_column": "marked", "carry_columns": ["ink"]}
    data = wgi.read(tmp_path, **options).subset([2, 0, 1]).subset([True, False, True])
    assert np.array_equal(data.carried["coords"], np.vstack([BAG + 2, BAG + 1]))
    assert (data.instance_labels.tolist(), data.carried["ink"].tolist()) == ([2, 0, 1, 0], [7, 8, 7, 8])
    assert wgi.read(tmp_path / "1.h5", **options).ids.tolist() == ["1"]


def save_fcs(path, channels, markers=None, events=((1.5, 2, 0), (0.5, -1, 1))):
    with path.open("wb") as file:
        flowio.create_fcs(file, np.ravel(events).tolist(), channels, markers)


def test_fcs_channels_are_matched_by_name_and_time_is_carried(tmp_path):
    save_fcs(tmp_path / "a.fcs", ["FL1", "FL2", "Time"])
    save_fcs(tmp_path / "b.FCS", ["Time", "FL2", "FL1"])
    # As many instruments do, state the end of the data one byte too far.
    content = (tmp_path / "a.fcs").read_bytes()
    end = len(content) - 1
    (tmp_path / "a.fcs").write_bytes(content.replace(b"%d" % end, b"%d" % (end + 1)) + b"\0")
    data = wgi.read(tmp_path)
    assert [bag.tolist() for bag in data.bags] == [BAG.tolist(), [[0, 2], [1, -1]]]
    assert (data.feature_names, data.carried["Time"].tolist()) == (["FL1", "FL2"], [0, 1, 1.5, 0.5])


@pytest.mark.parametrize(
    ("channels", "markers", "cut", "message"),
    [
        ("ABD", None, None, "has 'D' and lacks 'C'"),
        ("ABC", ["CD3", "CD19", "CD8"], None, "channel 'B' holds 'CD19', but that of a.fcs holds 'CD4'"),
        ("ABC", None, -12, "truncated"),
        ("ABC", None, 0, "truncated"),
    ],
)
def test_a_faulty_fcs_file_is_named(tmp_path, channels, markers, cut, message):
    save_fcs(tmp_path / "a.fcs", list("ABC"), ["CD3", "CD4", "CD8"])
    save_fcs(path := tmp_path / "b.fcs", list(channels), markers)
    path.write_bytes(path.read_bytes()[:cut])
    with pytest.raises(ValueError, match=rf"b\.fcs: .*{message}"):
        wgi.read(tmp_path)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_takes_roles_from_obs_and_no_features(tmp_path, monkeypatch, store):
    monkeypatch.setattr("wgi.io.formats.single_cells.BATCH_VALUES", 4)
    values = np.array([[1, 0], [0, 2], [3, 4], [5, 0], [0, 6]], np.float32)
    obs = {"sample_id": list("abacb"), "status": ["ill", "well", "ill", None, "well"], "age": [5, 6, 5, 7, 6]}
    cells = anndata.AnnData(
        store(values),
        pd.DataFrame(obs, index=list("vwxyz")),
        pd.DataFrame(index=["CD3", "ID"]),
        obsm={"X_pca": values[:, :1] + 1, "spatial": 10 * values},
    )
    with anndata.settings.override(**dict.fromkeys({"allow_write_nullable_strings"}, True)):
        cells.write_h5ad(path := tmp_path / "cells.h5ad")
    with pytest.warns(UserWarning, match="no label for 1 bag.*'c'"):
        data = wgi.read(path, label_column="status", carry_columns=["age"])
    assert np.array_equal(data.bags.instances, values[[0, 2, 1, 4, 3]]) and data.feature_names == [
        "CD3",
        "ID",
    ]
    assert (data.ids.tolist(), data.labels.tolist()) == (list("abc"), ["ill", "well", None])
    assert data.carried["spatial_x"].tolist() == [10, 30, 0, 0, 50] and data.carried["age"][-1] == 7
    assert wgi.read(path, features_key="X_pca").bags[0].tolist() == [[2], [4]]
    with pytest.raises(ValueError, match=r"cells\.h5ad: .*'pca'.*'X_pca'"):
        wgi.read(path, features_key="pca")
