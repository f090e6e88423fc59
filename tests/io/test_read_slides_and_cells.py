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
from wgi.cli import run


def save_h5(path, options=None, **arrays):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        for key, values in arrays.items():
            file.create_dataset(key, data=values, **options or {})


@pytest.mark.parametrize("options", [{}, {"chunks": (1, 3)}, {"compression": "gzip"}])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "f2"])
@pytest.mark.filterwarnings("ignore:Features stored in chunks")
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
        ({"features": np.ones((2, 0))}, "empty"),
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
def test_anndata_takes_roles_from_obs_and_no_features(tmp_path, store):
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


def test_only_the_features_asked_for_are_read_from_anndata(tmp_path):
    wide = np.ones((400, 2000), np.float32)
    obs = pd.DataFrame({"bag": np.arange(400) // 50})
    obs = obs.assign(donor_id=obs["bag"] // 2).rename(index=str)
    pca = np.random.default_rng(0).random((400, 2))
    cells = anndata.AnnData(wide, obs, layers={"raw": wide}, obsm={"X_pca": pca, "X_big": wide})
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells.write_h5ad(tmp_path / "cells.h5ad")
    # The first reading also imports the readers.
    assert wgi.read(tmp_path / "cells.h5ad", features_key="X_pca").groups.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    tracemalloc.start()
    data = wgi.read(tmp_path / "cells.h5ad", features_key="X_pca", group_column="donor_id")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(data.bags.instances, pca) and peak < wide.nbytes / 2


def test_anndata_from_before_0_7_is_read(tmp_path):
    obs = np.array([(b"u", 7), (b"v", 7)], [("index", "S1"), ("bag", "i8")])
    save_h5(tmp_path / "old.h5ad", X=BAG, obs=obs, var=np.array([(b"f",), (b"g",)], [("index", "S1")]))
    data = wgi.read(tmp_path / "old.h5ad")
    assert (data.bags[0].tolist(), data.feature_names) == (BAG.tolist(), ["f", "g"])


def test_bfloat16_in_hdf5_is_converted_and_not_mapped(tmp_path):
    stored = h5py.h5t.IEEE_F32LE.copy()
    stored.set_fields(15, 7, 8, 0, 7)
    stored.set_precision(16)
    stored.set_size(2)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        h5py.h5d.create(file.id, b"features", stored, h5py.h5s.create_simple((2, 2)))
        file["features"][:] = BAG
        file["coords"] = BAG
    assert wgi.read(tmp_path / "a.h5").bags[0].tolist() == BAG.tolist()


@pytest.mark.parametrize("link", [h5py.SoftLink("/uni/v1"), h5py.ExternalLink("other.h5", "/v2")])
def test_linked_features_are_read(tmp_path, link):
    save_h5(tmp_path / "other.h5", first=np.ones(50), v2=BAG)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["uni/v1"] = BAG
        file["features"] = link
        file["broken"] = h5py.SoftLink("/nothing")
    assert wgi.read(tmp_path / "a.h5").bags[0].tolist() == BAG.tolist()


def test_slides_without_patches_are_left_out_with_one_warning(tmp_path):
    for name, size in {"a/s0": 0, "a/s1": 2, "b/s2": 1, "b/s3": 0}.items():
        save_h5(tmp_path / f"{name}.h5", features=BAG[:size], coords=BAG[:size])
    with pytest.warns(UserWarning, match=r"2 files with no patches, left out: 's0.h5', 's3.h5'") as warned:
        data = wgi.read(tmp_path)
    assert (data.ids.tolist(), data.labels.tolist(), len(warned)) == (["s1", "s2"], ["a", "b"], 1)
    with pytest.raises(ValueError, match="empty"):
        wgi.read(tmp_path / "a/s0.h5")


def test_a_file_that_its_writer_has_locked_is_not_called_damaged(tmp_path, monkeypatch):
    fcntl = pytest.importorskip("fcntl")
    monkeypatch.delenv("HDF5_USE_FILE_LOCKING", raising=False)
    save_h5(tmp_path / "a.h5", features=BAG)
    with (tmp_path / "a.h5").open("r+b") as file, pytest.raises(ValueError, match=r"a\.h5: it is locked"):
        fcntl.flock(file, fcntl.LOCK_EX)
        wgi.read(tmp_path)


@pytest.mark.filterwarnings("error")
def test_chunks_of_one_row_get_one_note_except_in_the_remedy(tmp_path):
    for name in "ab":
        save_h5(tmp_path / f"in/{name}.h5", {"chunks": (1, 2)}, features=BAG)
    with pytest.warns(UserWarning, match="chunks of one row.*wgi convert") as warned:
        wgi.integrate(wgi.read(tmp_path / "in").bags, "mean")
    wgi.convert(tmp_path / "in", tmp_path / "out")
    assert len(warned) == 1


def test_the_encoder_is_an_attribute_of_the_features_or_of_the_file(tmp_path):
    save_h5(path := tmp_path / "a.h5", features=BAG)
    with h5py.File(path, "a") as file:
        file["features"].attrs["encoder"] = "uni"
        file.attrs["extractor"] = np.bytes_("x")
    assert wgi.read(tmp_path).provenance == {"encoder": "uni", "extractor": "x"}


def test_a_model_refuses_other_markers_than_it_was_trained_on(tmp_path, monkeypatch, capsys, rng):
    monkeypatch.chdir(tmp_path)
    for number in range(6):
        (folder := tmp_path / f"in/{number % 2}").mkdir(parents=True, exist_ok=True)
        save_fcs(folder / f"{number}.fcs", ["FL1", "FL2"], ["CD4", "CD8"], rng.random((3, 2)))
    save_fcs(tmp_path / "swapped.fcs", ["FL1", "FL2"], ["CD8", "CD4"], rng.random((3, 2)))
    wgi.convert("in", "in.shards")
    assert run(["fit", "in.shards", "-m", "mean", "-o", "m.wgi"]) == run(["predict", "m.wgi", "in"]) == 0
    assert "marker" not in capsys.readouterr().err
    assert run(["predict", "m.wgi", "swapped.fcs"]) == 2
    assert "marker of FL1 of swapped is 'CD8', but the model was trained on 'CD4'" in capsys.readouterr().err


def raw_fcs(path, dtype, **changes):
    """Two events of two channels, under any keywords."""
    data = np.array([[1000, 2000], [300, 40]], dtype).tobytes()
    words = {
        "BYTEORD": "4,3,2,1",
        "DATATYPE": dtype[1].upper(),
        "MODE": "L",
        "NEXTDATA": 0,
        "PAR": 2,
        "TOT": 2,
    }
    words |= {"BEGINDATA": 512, "ENDDATA": (end := 511 + len(data))}
    for i in "12":
        words |= {f"P{i}N": f"FL{i}", f"P{i}B": 32, f"P{i}E": "0,0", f"P{i}R": 4000}
    text = "/" + "".join(f"${key}/{value}/" for key, value in (words | changes).items())
    header = "FCS3.1    " + "".join(f"{place:8}" for place in (58, 57 + len(text), 512, end, 0, 0))
    path.write_bytes((header + text).ljust(512).encode() + data)
    return path


@pytest.mark.parametrize(
    ("dtype", "keywords", "second"),
    [(">f4", {"P2E": "4,1"}, 2000), (">i4", {"P2E": "4,1"}, 100), ("<f4", {"BYTEORD": "1,2,3,4 "}, 2000)],
)
def test_only_whole_numbers_are_on_a_log_scale(tmp_path, dtype, keywords, second):
    assert wgi.read(raw_fcs(tmp_path / "a.fcs", dtype, **keywords)).bags[0][0].tolist() == [1000, second]


@pytest.mark.parametrize(
    ("dtype", "keyword", "value"),
    [
        (">i4", "BYTEORD", "3,4,1,2"),
        (">f4", "BYTEORD", "4,3,2,1 "),
        (">f4", "P2DATATYPE", "I"),
        (">i4", "P1B", "24"),
        (">i4", "DATATYPE", "A"),
        (">i4", "MODE", "C"),
        (">f4", "NEXTDATA", "600"),
    ],
)
def test_an_fcs_file_that_flowio_would_misread_is_refused_by_its_keyword(tmp_path, dtype, keyword, value):
    with pytest.raises(ValueError, match=rf"a\.fcs: (flowio cannot read its |it holds several.*)\${keyword}"):
        wgi.read(raw_fcs(tmp_path / "a.fcs", dtype, **{keyword: value}))
