from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.io import savemat

import wgi
from wgi.core.errors import InputError
from wgi.io.formats.c45 import source_files

BAGS = [[[1.5, 2], [3, 4], [5, 6]], [[7, 8]]]
WEKA = """% two bags
@RELATION r
@attribute id string
@attribute bag relational
  @attribute 'f 1' numeric
  @attribute size numeric
@end bag
@attribute class {no,'é, yes'}
@data
007,"1.5,2\\n3,4\\n5,6",no
'it\\'s', '7,8' ,'é, yes' % last
"""
UEA = """@relation r
@attribute series relational
@attribute t0 numeric
@attribute t1 numeric
@attribute t2 numeric
@end series
@attribute target {no,yes}
@data
'1.5,3,5\\n2,4,6',no
'7,?,?\\n8,?,?',yes
"""
TS = "# two bags\n@problemName p\n@DIMENSIONS 2\n@classLabel true no yes\n@data\n1.5,3,5:2,4,6:no\n7:8:Yes\n"
TEXTS = {
    "weka.arff": WEKA,
    "uea.arff": UEA,
    "flat.arff": "@attribute bag {a,b}\n@attribute f real\n@attribute g real\n@attribute class {no,yes}\n"
    "@data\na,1.5,2,no\nb,7,8,yes\na,3,4,no\na,5,6,no\n",
    "series.ts": TS,
    "c.names": "no,yes. | classes\nmolecule: a,\n b.\nshape: p,q.\nf: continuous.\ng: continuous.\n",
    "c.data": "a,p,1.5,2,no.\na,q,3,4,no.\na,p,5,6,no.\nb,p,7,8,yes.\n",
    "table.csv": 'Title\nbag;label;f;g\na;no;1,5;2\na;no;3;4\n"b";yes;7;8\na;no;5;6\n',
}


def write_samples(folder):
    for name, text in TEXTS.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


@pytest.fixture
def samples(tmp_path):
    return write_samples(tmp_path)


def as_lists(data):
    return [bag.tolist() for bag in data.bags]


@pytest.mark.parametrize(
    ("name", "shape", "total"),
    [
        ("musk1.arff", (92, 476, 166), -4181318),
        ("musk1.data", (92, 476, 166), -4181318),
        ("musk1.csv", (92, 476, 166), -4181318),
        ("musk1_miproblems.mat", (92, 476, 166), -4181318),
        ("mutagenesis_atoms.arff", (188, 1618, 10), 44357.582),
        ("tiger_andrews.mat", (200, 1220, 230), 4195.072893),
        ("JapaneseVowels_TRAIN.ts", (270, 4274, 12), -1057.452303),
        ("JapaneseVowels_TEST.ts", (370, 5687, 12), -2146.513430),
        ("BasicMotions_TRAIN.ts", (40, 4000, 6), 646.184441),
        ("BasicMotions_TRAIN.arff", (40, 4000, 6), 646.184441),
    ],
)
def test_published_files_read_to_their_known_figures(shared, name, shape, total):
    bags = read_published(shared, name).bags
    assert (len(bags), bags.n_instances, bags.n_features) == shape
    assert bags.instances.sum() == pytest.approx(total, abs=1e-6)


def read_published(shared, name):
    options = {"label_column": 0, "bag_column": 1} if name.endswith(".csv") else {}
    return wgi.read(shared / "formats" / name, **options)


@pytest.mark.parametrize(
    "names",
    [
        ["../data/musk1.npz", "musk1.arff", "musk1.data", "musk1.csv", "musk1_miproblems.mat"],
        ["../data/tiger.npz", "tiger_andrews.mat"],
        ["BasicMotions_TRAIN.ts", "BasicMotions_TRAIN.arff"],
    ],
)
def test_copies_in_different_formats_give_the_same_bags(shared, names):
    first, *others = (read_published(shared, name) for name in names)
    for other in others:
        assert np.array_equal(other.bags.offsets, first.bags.offsets)
        assert np.array_equal(other.bags.instances, first.bags.instances)
        assert np.array_equal(*(np.unique(data.labels, return_inverse=True)[1] for data in (first, other)))


@pytest.mark.parametrize("name", TEXTS)
def test_each_text_format_gives_the_same_bags(samples, name):
    data = wgi.read(samples / name)
    assert as_lists(data) == BAGS
    assert data.labels[0] == "no"


def test_weka_keeps_ids_labels_and_names_as_spelled(samples):
    data = wgi.read(samples / "weka.arff")
    assert (data.ids.tolist(), data.labels.tolist()) == (["007", "it's"], ["no", "é, yes"])
    assert data.feature_names == ["f 1", "size"]
    assert wgi.read(samples / "uea.arff").feature_names is None


def test_a_persons_attribute_beside_a_weka_bag_is_the_group(tmp_path):
    changes = [("@end bag", "@end bag\n@attribute subject string"), ('",no', '",p,no'), ("' ,'", "',q,'")]
    data = read_changed(tmp_path, "weka.arff", *changes)
    assert (as_lists(data), data.groups.tolist(), data.labels[0]) == (BAGS, ["p", "q"], "no")


def test_one_of_several_arff_labels_must_be_chosen(tmp_path):
    text = (
        UEA.replace("@data", "@attribute wet {0,1}\n@data")
        .replace("',no", "',no,1")
        .replace("',yes", "',yes,0")
    )
    (tmp_path / "two.arff").write_text(text)
    with pytest.raises(ValueError, match=r"'target', 'wet'.*--label-column"):
        wgi.read(tmp_path / "two.arff")
    data = wgi.read(tmp_path / "two.arff", label_column="wet")
    assert (as_lists(data), data.labels.tolist()) == (BAGS, ["1", "0"])


@pytest.mark.parametrize("name", ["uea.arff", "flat.arff"])
def test_arff_with_every_class_unknown_has_no_labels(tmp_path, name):
    (tmp_path / name).write_text(TEXTS[name].replace(",no\n", ",?\n").replace(",yes\n", ",?\n"))
    data = wgi.read(tmp_path / name)
    assert (as_lists(data), data.labels) == (BAGS, None)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("weka.arff", "3,4", "3,4,9", "line 10: row 2 of the bag has 3 values"),
        ("weka.arff", "3,4", "?,4", "line 10, column 'f 1': the value is missing"),
        ("weka.arff", '",no', '",?', "line 10.*label is missing"),
        ("weka.arff", '",no', '",n', "line 10: 'n' is not a declared"),
        ("weka.arff", "8' ,'é, yes' % last", "", "line 11.*truncated"),
        ("weka.arff", "'it\\'s'", "007", "lines 10 and 11 both hold bag '007'"),
        ("weka.arff", "'7,8'", "''", "line 11: the bag is empty"),
        ("uea.arff", "7,?,?", "7,1,?", "line 10.*missing"),
        ("uea.arff", "\\n8,?,?", "", "line 10 has 1 feature"),
        ("series.ts", "7:8:Yes", "7:8", "line 7.*truncated"),
        ("series.ts", "7:8", "7", "line 7 has 1 feature"),
        ("series.ts", "2,4,6", "2,4", "line 6: feature 2 has 2 time steps"),
        ("series.ts", "2,4,6", "2,?,6", "line 6, feature 2, time step 2.*missing"),
        ("series.ts", "@data", "@equalLength true\n@data", "line 8.*1 time step"),
        ("series.ts", "@data", "@timeStamps true\n@data", "time stamps"),
        ("c.data", "8,yes.", "8,ye", "line 4: the label 'ye'"),
        ("c.data", "3,4", "3", "line 2 has 4 cells"),
        ("c.data", "3,4", "3,?", "line 2, column 'g'.*missing"),
    ],
)
def test_a_fault_names_the_file_and_the_line(samples, name, old, new, message):
    (samples / name).write_text(TEXTS[name].replace(old, new), encoding="utf-8")
    with pytest.raises(ValueError, match=rf"{name}: .*{message}"):
        wgi.read(samples / name)


def test_c45_files_are_companions(samples):
    assert source_files(samples / "c.data") == [samples / "c.data", samples / "c.names"]
    assert source_files(samples / "table.csv") == [samples / "table.csv"]


def test_c45_rows_are_read_without_their_names(samples):
    (samples / "c.names").unlink()
    data = wgi.read(samples / "c.data")
    assert (as_lists(data), data.labels.tolist(), data.feature_names) == (BAGS, ["no", "yes"], None)


def test_one_positive_instance_makes_a_positive_matlab_bag(tmp_path):
    features = sparse.csc_matrix([[1.5, 2], [7, 8], [3, 4], [5, 6]])
    savemat(tmp_path / "a.mat", {"features": features, "bag_ids": [4.0, 2, 4, 4], "labels": [-1, -1, 1, -1]})
    data = wgi.read(tmp_path / "a.mat")
    assert (as_lists(data), data.ids.tolist(), data.labels.tolist()) == (BAGS, [4, 2], [1, -1])


def test_other_matlab_files_are_refused_with_the_reason(tmp_path):
    savemat(tmp_path / "a.mat", {"spam": [1]})
    with pytest.raises(ValueError, match=r"a\.mat: .*needs an array.*'spam'"):
        wgi.read(tmp_path / "a.mat")
    (tmp_path / "a.mat").write_bytes(b"MATLAB 7.3".ljust(124) + b"\x00\x02IM")
    with pytest.raises(ValueError, match="'-v7'"):
        wgi.read(tmp_path / "a.mat")


def test_npz_with_hmmlearn_lengths(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.concatenate(BAGS), lengths=[3, 1], y=[b"no", b"yes"])
    data = wgi.read(tmp_path / "a.npz")
    assert (as_lists(data), data.labels.tolist()) == (BAGS, ["no", "yes"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": np.array(["a", None])}, "'y' holds pickled"),
        ({"y": [1, 2, 3]}, "2 bags, but labels has shape"),
        ({"y": [1, np.nan]}, "missing value for bag 1"),
        ({"lengths": [3, 2]}, "add up to 5"),
        ({"lengths": [4, 0]}, "bag 1 is empty"),
        ({"lengths": [2.5, 1.5]}, "whole numbers"),
        ({"X": [[1], [2], [3], [np.inf]]}, "bag 1 contains infinity"),
        ({"ids": [7, 7]}, "two bags have the id '7'"),
        ({"split": ["train", "later"]}, "bag 1.*'later'"),
        ({"offsets": [0, 3, 4]}, "both"),
    ],
)
def test_a_fault_in_an_npz_is_named(tmp_path, changes, message):
    np.savez(tmp_path / "a.npz", **{"X": np.concatenate(BAGS), "lengths": [3, 1]} | changes)
    with pytest.raises(ValueError, match=rf"a\.npz: .*{message}"):
        wgi.read(tmp_path / "a.npz")


def bag_folder(folder, save, names=("no/a", "yes/b")):
    for name, bag in zip(names, BAGS, strict=True):
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        save(folder / name, np.array(bag, dtype=float))
    return folder


@pytest.mark.parametrize(
    ("save", "options"),
    [
        (np.save, {}),
        (lambda path, bag: np.save(path, bag.T), {"features_first": True}),
        (lambda path, bag: np.savetxt(f"{path}.CSV", bag, delimiter=","), {}),
        (lambda path, bag: np.savetxt(f"{path}.csv", bag.T), {"features_first": True}),
        (lambda path, bag: pd.DataFrame(bag).to_csv(f"{path}.csv"), {}),
        (lambda path, bag: pd.DataFrame(bag).to_csv(f"{path}.csv", index=False), {}),
        (lambda path, bag: pd.DataFrame(bag, columns=["y", "z"]).to_csv(f"{path}.csv", index=False), {}),
    ],
)
def test_a_folder_has_a_file_a_bag_and_a_subfolder_a_class(tmp_path, save, options):
    bag_folder(tmp_path, save)
    for stray in (".DS_Store", "no/._a.npy", "README.md"):
        (tmp_path / stray).write_text("?")
    data = wgi.read(tmp_path, **options)
    assert (as_lists(data), data.ids.tolist(), data.labels.tolist()) == (BAGS, ["a", "b"], ["no", "yes"])
    assert data.roles["skipped"] == "1 other file: 'README.md'"


def test_bags_of_one_name_in_two_classes_stay_apart(tmp_path):
    assert wgi.read(bag_folder(tmp_path, np.save, ["no/a", "yes/a"])).ids.tolist() == ["no/a", "yes/a"]


def test_a_flat_folder_takes_labels_from_a_file_inside_it(tmp_path):
    bag_folder(tmp_path, np.save, ["a", "b"])
    assert wgi.read(tmp_path).labels is None
    (tmp_path / "labels.csv").write_text("file,class\nb.npy,yes\na.npy,no\n")
    assert wgi.read(tmp_path, labels=tmp_path / "labels.csv").labels.tolist() == ["no", "yes"]


def test_columns_of_bag_files_are_matched_by_name(tmp_path):
    (tmp_path / "a.csv").write_text("f,g\n1,2\n")
    (tmp_path / "b.csv").write_text("g,f\n4,3\n")
    assert as_lists(wgi.read(tmp_path)) == [[[1, 2]], [[3, 4]]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("yes/c.npy", np.ones((3, 5)), r"c\.npy: it has 5 features.*--features-first"),
        ("yes/c.npy", np.ones(2), r"c\.npy: .*2-D"),
        ("yes/c.npy", np.array([[1, np.nan]]), r"c\.npy: row 0, column 1.*missing"),
        ("yes/c.npy", np.array([[1, None]]), r"c\.npy: .*pickled"),
        ("yes/c.csv", "f,g\n1,2\n", r"c\.csv: its header"),
        ("c.npy", np.ones((1, 2)), "beside the class folders"),
        ("yes/more/c.npy", np.ones((1, 2)), "yes/more is a folder"),
        ("maybe/c.wav", "", "class folder maybe has no"),
    ],
)
def test_a_fault_in_a_folder_names_the_file(tmp_path, name, content, message):
    path = bag_folder(tmp_path, np.save) / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(content) if isinstance(content, str) else np.save(path, content)
    with pytest.raises(ValueError, match=message):
        wgi.read(tmp_path)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = write_samples(tmp_path_factory.mktemp("damaged"))
    data = wgi.read(folder / "table.csv")
    for name in ("a.npz", "a.parquet", "a.shards"):
        wgi.write(data, folder / name)
    pd.DataFrame({"bag": [1], "f": [2]}).to_excel(folder / "a.xlsx")
    savemat(folder / "a.mat", {"features": np.ones((2, 2)), "bag_ids": [1, 2]}, do_compression=True)
    bag_folder(folder / "bags", np.save)
    return folder


def read_with(folder, name, content):
    """The data, or None after our own error, when the file `name` holds `content`."""
    original = (folder / name).read_bytes()
    (folder / name).write_bytes(content)
    try:
        # Bags on disk are loaded before their file is put back.
        data = wgi.read(folder / Path(name).parts[0])
        return wgi.Dataset(data.bags.load())
    except ValueError as error:
        assert type(error).__module__.startswith("wgi.")
        assert str(folder) in str(error) and "\n" not in str(error)
        # Another library's complaint may be quoted, but only after our own words.
        cause = error.__context__
        assert cause is None or isinstance(cause, OSError) or raised_by_us(cause), repr(cause)
        return None
    finally:
        (folder / name).write_bytes(original)


def raised_by_us(error):
    frame = error.__traceback__
    while frame.tb_next:
        frame = frame.tb_next
    return frame.tb_frame.f_globals["__name__"].startswith("wgi.") and isinstance(error, InputError)


BINARY = ["a.npz", "a.parquet", "a.xlsx", "a.mat", "bags/no/a.npy", "a.shards/instances-00000.npy"]
SCRAPS = [
    b"",
    b"\n",
    b"\0",
    b"\xff",
    b"1e999",
    b"@data\n",
    b"@end\n",
    *(bytes([c]) for c in b",;:'\"?\\{%|@ 7x."),
]


@pytest.mark.parametrize("name", [*TEXTS, *BINARY, "a.shards/manifest.json", "a.shards/labels.npy"])
@settings(max_examples=20)
@given(
    edits=st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 6), st.sampled_from(SCRAPS)), min_size=1, max_size=3
    )
)
def test_damage_ends_in_sound_bags_or_our_own_error(originals, name, edits):
    content = bytearray((originals / name).read_bytes())
    for share, length, scrap in edits:
        start = int(share * len(content))
        content[start : start + length] = scrap
    if (data := read_with(originals, name, bytes(content))) is not None:
        assert np.isfinite(data.bags.instances).all() and data.bags.sizes.min() > 0


@pytest.mark.parametrize("name", [*BINARY, "weka.arff", "uea.arff", "series.ts", "c.data", "table.csv"])
def test_a_file_cut_inside_its_last_record_is_refused(originals, name):
    content = (originals / name).read_bytes().removesuffix(b" % last\n")
    for n_cut in (3, 4, 7):
        assert read_with(originals, name, content[:-n_cut]) is None


def read_changed(folder, name, *changes, **options):
    text = TEXTS[name]
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (folder / name).write_text(text, encoding="utf-8")
    return wgi.read(folder / name, **options)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("flat.arff", [(",", "\t")]),
        ("flat.arff", [(",", " ,\t")]),
        ("weka.arff", [('007,"1.5,2', '007\t"1.5\t2'), ('",no', '" \tno')]),
        ("weka.arff", [('",no', '",no,{1}'), ("3,4", "3,4,{1.0}")]),
        ("weka.arff", [("yes'}", "yes','}'} % not {this}")]),
        ("flat.arff", [("class", "musk")]),
        ("flat.arff", [("class", "musk"), ("attribute g", "attribute y")]),
        (
            "c.data",
            [("a,p,1.5", "| it's a \"header, of, sorts\n" * 61 + "a,p,1.5"), ("4,no.\n", "4,no. | x,y\n|\n")],
        ),
    ],
)
def test_other_valid_spellings_give_the_same_bags(samples, name, changes):
    expected = wgi.read(samples / name).labels.tolist()
    data = read_changed(samples, name, *changes)
    assert (as_lists(data), data.labels.tolist()) == (BAGS, expected)


def test_arff_weights_are_read_past_with_a_warning(samples):
    with pytest.warns(UserWarning, match="weights, which are not used"):
        assert as_lists(read_changed(samples, "flat.arff", ("2,no", "2,no,{5}"))) == BAGS


def test_a_numeric_arff_class_goes_by_value(samples):
    numeric = [("{no,yes}", "numeric"), ("2,no", "2,1"), (",no", ",1.0")]
    assert read_changed(samples, "flat.arff", *numeric, (",yes", ",1e0")).labels.tolist() == ["1", "1"]
    with pytest.raises(ValueError, match="line 7, column 'class': it is declared numeric, but holds 'yes'"):
        read_changed(samples, "flat.arff", *numeric)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("weka.arff", "'f 1' numeric", "'f 1' date yyyy", "'f 1' is declared as a date.*--drop-column"),
        ("weka.arff", "size numeric", "size {2,4,6}", "line 11: '8' is not a declared value of 'size'"),
        ("flat.arff", "f real", "f string", "'f' is declared as a string"),
        ("uea.arff", "t1 numeric", "t1 date", "declared as a date"),
    ],
)
def test_declared_arff_types_hold(samples, name, old, new, message):
    with pytest.raises(ValueError, match=message):
        read_changed(samples, name, (old, new))


def test_an_arff_date_can_be_dropped_and_an_unknown_last_attribute_is_no_label(samples):
    data = read_changed(samples, "weka.arff", ("'f 1' numeric", "'f 1' date"), drop_columns=["f 1"])
    assert as_lists(data) == [[[2], [4], [6]], [[8]]]
    data = read_changed(samples, "flat.arff", ("class", "musk"), (",no\n", ",?\n"), (",yes\n", ",?\n"))
    assert (as_lists(data), data.labels) == (BAGS, None)
