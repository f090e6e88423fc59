import csv
import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import wgi
from wgi.io.formats import shards
from wgi.io.options import Options
from wgi.io.reading import open_source

TARGETS = ["out.npz", "out.CSV", "out.tsv", "out.parquet", "out.shards"]
AWKWARD = [
    "007",
    "7",
    "NA",
    "=1+1",
    "'=x",
    "-1",
    "a,b",
    'a"b',
    "a;b",
    "a\tb",
    "a\nb",
    "$x_[1]",
    "1,234",
    "bag",
]
texts = st.sampled_from(AWKWARD) | st.text("ab1 ,;'\"=é.|#", min_size=1, max_size=4).filter(
    lambda t: t == t.strip()
)


@st.composite
def datasets(draw):
    sizes = draw(st.lists(st.integers(1, 3), min_size=1, max_size=4))
    n_bags = len(sizes)
    n_features = draw(st.integers(1, 3))
    values = draw(
        arrays(float, (sum(sizes), n_features), elements=st.floats(allow_nan=False, allow_infinity=False))
    )

    def maybe(cells, size=n_bags, unique=False):
        return draw(st.none() | st.lists(cells, min_size=size, max_size=size, unique=unique).map(np.array))

    names = maybe(texts.filter(lambda text: text != "1"), n_features, unique=True)
    # Of 007 and 7, only ids stay apart.
    words = texts.filter(lambda text: not re.fullmatch(r"007|a\tb|.* .*|1*\.1*|.*\.", text))
    return wgi.Dataset(
        wgi.Bags.from_offsets(values, np.cumsum([0, *sizes])),
        labels=maybe(draw(st.sampled_from([words, st.integers(-2, 2)]))),
        ids=maybe(texts, unique=True),
        feature_names=None if names is None else names.tolist(),
        split=maybe(st.sampled_from(["train", "test"])),
        groups=maybe(words),
    )


def assert_same(found, expected, as_text=False):
    assert found.bags.offsets.tolist() == expected.bags.offsets.tolist()
    assert found.bags.instances.tobytes() == expected.bags.instances.tobytes()
    assert found.feature_names == expected.feature_names
    for name in ("labels", "ids", "split", "groups"):
        if (values := getattr(expected, name)) is None:
            assert getattr(found, name) is None or name == "ids"
        else:
            assert getattr(found, name).tolist() == (values.astype(str) if as_text else values).tolist()


@pytest.mark.parametrize("name", TARGETS)
@settings(max_examples=15)
@given(data=datasets())
def test_what_is_written_reads_back_exactly(tmp_path_factory, name, data):
    path = tmp_path_factory.getbasetemp() / name
    wgi.write(data, path)
    assert_same(wgi.read(path, task="classification"), data, as_text=name.lower().endswith("sv"))


@pytest.mark.parametrize("name", TARGETS)
def test_many_shards_keep_every_bit(tmp_path, name):
    data = wgi.datasets.make_bags(50)
    shards.write_shards(data, tmp_path / "first.shards", "float64", shard_values=3000)
    wgi.convert(tmp_path / "first.shards", tmp_path / name)
    assert_same(wgi.read(tmp_path / name), data, as_text=name.lower().endswith("sv"))


def test_other_programs_read_the_files_and_run_no_formula(tmp_path):
    data = wgi.Dataset(wgi.Bags([[[1.0], [-2.0]]]), np.array(["=1+1"], dtype=object), feature_names=["@f"])
    for name in ("a.csv", "a.npz", "a.parquet"):
        wgi.write(data, tmp_path / name)
    rows = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert rows == [["bag", "label", "'@f"], ["0", "'=1+1", "1.0"], ["0", "'=1+1", "-2.0"]]
    with np.load(tmp_path / "a.npz", allow_pickle=False) as saved:
        assert (saved["instances"].tolist(), saved["labels"].tolist()) == ([[1], [-2]], ["=1+1"])
    assert pd.read_parquet(tmp_path / "a.parquet").to_numpy().tolist() == [[0, "=1+1", 1], [0, "=1+1", -2]]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_feature_with_the_name_of_a_role_reads_back_as_a_feature(tmp_path, suffix):
    names = ["label", "Class", "id", "split", "y", "Unnamed: 0", "target:g", "time", "feature:f", "f"]
    wgi.write(wgi.Dataset(np.ones((1, 2, 10)), feature_names=names), tmp_path / f"a{suffix}")
    assert wgi.read(tmp_path / f"a{suffix}").feature_names == names


@pytest.mark.parametrize("name", ["", "f"])
@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_feature_name_that_would_be_misread_is_refused(tmp_path, name, suffix):
    data = wgi.Dataset(wgi.Bags([[[1, 2]]]), feature_names=["f", name])
    with pytest.raises(ValueError, match="cannot write"):
        wgi.write(data, tmp_path / f"a{suffix}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ids", [["a", "a"], ["a", "a "], ["a", ""], ["a", None]])
def test_ids_that_csv_would_merge_or_lose_are_refused(tmp_path, ids):
    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(ValueError, match="cannot write"):
        wgi.write(wgi.Dataset(wgi.Bags([[[1]], [[2]]]), ids=np.array(ids)), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "old"


@pytest.fixture
def table(rng):
    """A table that takes several chunks and several shards."""
    bag = np.sort(rng.integers(40, size=600))
    return pd.DataFrame({"bag": bag, "label": bag % 2, **dict(zip("fgh", rng.random((3, 600)), strict=True))})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_streamed_shards_hold_the_bags_that_pandas_groups(tmp_path, table, suffix, shuffled, dtype):
    table = table.sample(frac=1, random_state=0) if shuffled else table
    getattr(table, f"to_{suffix}")(tmp_path / f"in.{suffix}")
    pieces = open_source(tmp_path / f"in.{suffix}", Options(chunk_bytes=4000))
    shards.stream_shards(pieces, tmp_path / "out", dtype, shard_values=400)

    data = pickle.loads(pickle.dumps(wgi.read(tmp_path / "out")))
    expected = list(table.groupby("bag", sort=False))
    assert data.ids.astype(int).tolist() == [bag for bag, _ in expected]
    assert data.labels.astype(int).tolist() == [bag % 2 for bag, _ in expected]
    assert all(map(np.array_equal, data.bags, (rows[list("fgh")].astype(dtype) for _, rows in expected)))
    assert not data.bags.in_memory
    others = {path.name for path in (tmp_path / "out").iterdir() if not path.name.startswith("instances-")}
    assert others == {"manifest.json", "offsets.npy", "ids.npy", "labels.npy"}
    assert np.load(tmp_path / "out/instances-00002.npy").flags.c_contiguous


@pytest.mark.parametrize("kind", ["csv", "parquet", "folder"])
def test_data_too_large_to_read_are_still_converted(tmp_path, monkeypatch, kind):
    values = np.arange(80_000.0).reshape(2, 10_000, 4)
    source = tmp_path / f"in.{kind}"
    if kind == "folder":
        source.mkdir()
        for number, bag in enumerate(values):
            np.save(source / f"{number}.npy", bag)
    else:
        wgi.write(wgi.Dataset(wgi.Bags(values)), source)
    monkeypatch.setenv("WGI_MEMORY_GB", "0.0001")
    with pytest.raises(wgi.TooLargeError, match="wgi convert"):
        wgi.read(source)
    wgi.convert(source, f"{tmp_path}/out.v2/")
    assert np.array_equal(list(wgi.read(tmp_path / "out.v2").bags), values)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_late_fault_has_reads_message_and_leaves_the_old_output(tmp_path, table):
    wgi.convert(table, tmp_path / "out")
    (tmp_path / "in.csv").write_text(table.to_csv(index=False) + "0,1,1,1,1\n")
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=r"line 602.*two labels") as reading:
        wgi.read(tmp_path / "in.csv")
    with pytest.raises(ValueError) as converting:
        wgi.convert(tmp_path / "in.csv", tmp_path / "out")
    assert str(converting.value) == str(reading.value)
    assert contents(tmp_path) == before


def test_an_interruption_leaves_the_old_output(tmp_path, table, monkeypatch):
    def interrupt(*_, **options):
        raise KeyboardInterrupt

    wgi.convert(table, tmp_path / "out")
    before = contents(tmp_path)
    monkeypatch.setattr(shards, "ShardedArray", interrupt)
    with pytest.raises(KeyboardInterrupt):
        wgi.convert(table[:50], tmp_path / "out")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("in.csv", {}, "overwrite the input"),
        ("labels.csv", {"labels": "labels.csv"}, "overwrite the input"),
        ("mine", {}, "other files"),
        ("old", {}, "would delete notes.txt"),
        ("out.xlsx", {}, "suffix"),
        ("nowhere/out.npz", {}, "does not exist"),
        ("out.csv", {"dtype": "float32"}, "--dtype.*text"),
        ("out", {"dtype": "int8"}, "--dtype"),
        ("out", {"dtype": "float32"}, "too large for float32"),
    ],
)
def test_a_bad_target_is_refused_and_nothing_changes(tmp_path, monkeypatch, target, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text("bag,f\na,1e300\n")
    (tmp_path / "labels.csv").write_text("bag,label\na,b\n")
    (tmp_path / "mine").mkdir()
    wgi.convert("in.csv", "old")
    for folder in ("mine", "old"):
        (tmp_path / folder / "notes.txt").write_text("keep")
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=message):
        wgi.convert("in.csv", target, **options)
    assert contents(tmp_path) == before


def spoil(path):
    values = np.load(path)
    values[-1, 1] = np.nan
    np.save(path, values)


def make_newer(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 3}))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("instances-00001.npy", lambda path: path.unlink(), "No such file"),
        ("instances-00000.npy", lambda path: path.unlink(), "No such file"),
        ("manifest.json", lambda path: path.unlink(), "No such file"),
        ("labels.npy", lambda path: path.unlink(), "No such file"),
        ("instances-00001.npy", lambda path: path.write_bytes(path.read_bytes()[:-8]), "truncated"),
        ("instances-00001.npy", lambda path: np.save(path, np.load(path)[1:]), "the manifest says"),
        ("instances-00001.npy", spoil, r"row \d+, column 1 .*missing"),
        ("manifest.json", make_newer, "newer wgi"),
    ],
)
def test_damage_to_a_shard_folder_is_named(tmp_path, name, damage, message):
    shards.write_shards(wgi.datasets.make_bags(3), tmp_path / "out", "float64", shard_values=1)
    damage(tmp_path / "out" / name)
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        wgi.read(tmp_path / "out")


def stored_type(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path).dtypes.iloc[-1]
    return (np.load(path)["instances"] if path.suffix else np.load(path / "instances-00000.npy")).dtype


@pytest.mark.parametrize("name", ["out", "out.npz", "out.parquet"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_type_of_the_numbers_is_kept_unless_another_is_given(tmp_path, rng, name, dtype):
    values = rng.standard_normal((3, 4, 2)).astype(dtype)
    wgi.write(wgi.Dataset(values).subset([2, 0]), tmp_path / name)
    wgi.convert(tmp_path / name, tmp_path / "again")
    wgi.write(wgi.read(tmp_path / "again"), tmp_path / "third.npz")
    assert [stored_type(tmp_path / file) for file in (name, "again", "third.npz")] == [dtype] * 3
    assert np.array_equal(list(wgi.read(tmp_path / "third.npz").bags), values[[2, 0]])
    other = np.float64 if dtype is np.float32 else np.float32
    wgi.convert(tmp_path / "again", tmp_path / name, dtype=other)
    assert stored_type(tmp_path / name) == other


def test_one_float64_file_among_float32_ones_is_not_rounded(tmp_path):
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in/a.npy", np.ones((1, 1), np.float32))
    np.save(tmp_path / "in/b.npy", [[0.1]])
    shards.stream_shards(open_source(tmp_path / "in", Options()), tmp_path / "out", None, shard_values=1)
    assert wgi.read(tmp_path / "out").bags.instances.tolist() == [[1], [0.1]]


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="only Linux lists a process's maps")
def test_no_folder_is_moved_or_removed_while_it_is_mapped(tmp_path, monkeypatch, rng):
    """Windows refuses that."""
    touched = []

    def watched(action):
        def checked(path, *others, **options):
            touched.append((Path(path).name, f"{path}/" in Path("/proc/self/maps").read_text()))
            return action(path, *others, **options)

        return checked

    for owner, name in ((shutil, "rmtree"), (Path, "rename"), (Path, "replace")):
        monkeypatch.setattr(owner, name, watched(getattr(owner, name)))
    rows = pd.DataFrame({"bag": list("aabbcc"), "f": rng.random(6)})
    table = pd.DataFrame({"case_id": list("pqp"), "slide_id": list("abc"), "label": [0, 1, 0]})
    wgi.convert(rows, tmp_path / "out", labels=table, bag_column="case_id")
    data = wgi.read(tmp_path / "out")
    wgi.write(data, tmp_path / "out")
    assert ("out", False) in touched and [name for name, is_mapped in touched if is_mapped] == []
    assert data.bags[1].ravel().tolist() == rows["f"][2:4].tolist()
