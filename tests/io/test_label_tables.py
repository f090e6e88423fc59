"""Clinical tables as they come, and the bags that they leave without a label."""

import numpy as np
import pandas as pd
import pytest

import wgi
from wgi.experiments.evaluate.folds import make_folds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TABLE = "case_id,slide_id,label\np1,s3,ill\np0,s0,well\np1,s1,ill\np0,s2,well\n"


@pytest.fixture
def read(tmp_path):
    """Slide `s2` has three rows of 2s and -2s."""
    (tmp_path / "slides").mkdir()
    for number in range(4):
        np.save(tmp_path / f"slides/s{number}.npy", np.tile([number, -number], (number + 1, 1)))

    def with_table(text, **options):
        (tmp_path / "table.csv").write_text(text)
        return wgi.read(tmp_path / "slides", labels=tmp_path / "table.csv", **options)

    return with_table


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace("case_id,slide_id,label", "Patient,Slide ID,diagnosis"),
        TABLE.replace(",s", ",S"),
        TABLE.replace(",ill", ".ome.tif,ill").replace(",well", ".svs,well").replace(",s0", ",wsi/s0"),
        "Cohort A, 2024, final\n" + TABLE + "# end\n",
        TABLE + "p9,s9,ill\n",
        "#Patient,Slide No,Diagnosis\n#STRING,STRING,STRING\n#1,1,1\n" + TABLE,
    ],
)
def test_files_are_matched_by_id_and_patients_are_groups(read, text):
    data = read(text)
    assert (data.labels.tolist(), data.groups.tolist()) == (["well", "ill"] * 2, ["p0", "p1"] * 2)


def test_what_does_not_match_is_named(read):
    with pytest.warns(UserWarning) as warned:
        data = read(TABLE.replace("s3", "s7").replace("s2,well", "s2,"))
    notes = " ".join(str(warning.message) for warning in warned)
    assert "no bag in the data, left out: 's7'" in notes and "still predicted: 's2', 's3'" in notes
    assert data.labels.tolist() == ["well", "ill", None, None]
    assert data.training_part().labels.dtype.kind == "U" and data.training_part().ids.tolist() == ["s0", "s1"]
    with pytest.raises(ValueError, match="label of bag 2 is missing"):
        wgi.make_method("mean").fit(data.bags, data.labels)


@pytest.mark.parametrize(
    ("rows", "options", "known"),
    [
        ("bag,label\ns0,0\ns1,NA\ns2,1\ns3,1\n", {}, ["0", "1", "1"]),
        ("bag,label\ns0,0.5\ns1,n/a\ns2,1\ns3,2\n", {"task": "regression"}, [0.5, 1, 2]),
        ("bag,a,b\ns0,0,1\ns1,1,\ns2,1,0\ns3,1,1\n", {"label_column": ["b", "a"]}, [[1, 0], [0, 1], [1, 1]]),
        ("bag,label,split,patient\ns0,a,train,1\ns1,,,\ns2,b,train,2\ns3,a,train,3\n", {}, ["a", "b", "a"]),
    ],
)
@pytest.mark.parametrize("name", ["out.npz", "out.shards"])
def test_blank_labels_stay_blank_when_written(read, tmp_path, rows, options, known, name):
    wgi.write(data := read(rows, **options), tmp_path / name)
    for found in (data, wgi.read(tmp_path / name)):
        assert found.labelled.tolist() == [True, False, True, True]
        assert (found.labelled_part().labels.tolist(), found.label_names) == (known, data.label_names)
    with pytest.raises(ValueError, match=r"bag 's1' has no label"):
        wgi.write(data, tmp_path / "out.csv")


@pytest.mark.parametrize("source", ["slides", "slides.shards", "slides.csv"])
def test_a_patients_files_are_joined(read, tmp_path, source):
    read(TABLE.replace("s2,well", "s2,"))
    if source != "slides":
        wgi.convert(tmp_path / "slides", tmp_path / source)
    options = {"labels": tmp_path / "table.csv", "bag_column": "case_id"}
    wgi.convert(tmp_path / source, tmp_path / "out", **options)
    for data in (wgi.read(tmp_path / source, **options), wgi.read(tmp_path / "out")):
        assert (data.ids.tolist(), data.labels.tolist()) == (["p0", "p1"], ["well", "ill"])
        assert [bag[:, 0].tolist() for bag in data.bags] == [[0, 2, 2, 2], [1, 1, 3, 3, 3, 3]]
        assert data.subset([1]).carried["slide_id"].tolist() == ["s1"] * 2 + ["s3"] * 4


def test_new_patients_are_joined_without_labels_and_a_stray_file_stays_alone(read):
    data = read("case_id,slide_id\np0,s0\np0,s3\np1,s1\n", bag_column="case_id")
    assert (data.ids.tolist(), data.bags.sizes.tolist(), data.labels) == (["p0", "p1", "s2"], [5, 2, 3], None)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TABLE.replace("s2,well", "s2,ill"), {"bag_column": "case_id"}, "line 5.*bag 'p0' has two labels"),
        (TABLE + "p0,s1,well\n", {"bag_column": "case_id"}, "line 6.*bag 's1' has two case_ids"),
        (TABLE, {"bag_column": "case"}, "--bag-column.*names no column"),
        (TABLE.replace("p0,s2", ",s2"), {"group_column": "case_id"}, "line 5.*: the group is missing"),
        ("patient,label\np0,well\np1,ill\n", {}, "no id in column 'patient'"),
    ],
)
def test_a_table_that_cannot_be_meant_is_refused(read, text, options, message):
    with pytest.raises(ValueError, match=rf"table\.csv: .*{message}"):
        read(text, **options)


@pytest.mark.parametrize("options", [{}, {"bag_column": "case_id"}])
def test_a_patient_in_two_spellings_stops(read, options):
    with pytest.raises(ValueError, match=r"'case_id'.*'p0', 'P0'.*--group-column"):
        read(TABLE.replace("p0,s2", "P0,s2"), **options)


@pytest.mark.parametrize(("bag", "labels"), [(None, ["well", "ill"] * 2), ("case_id", ["well", "ill"])])
def test_a_patient_without_a_slide_is_left_out(read, bag, labels):
    with pytest.warns(
        UserWarning, match="1 row with no id, left out; the first is line 2, column 'slide_id'"
    ):
        data = read(TABLE.replace("p1,s3", "p7, ,well\np1,s3"), bag_column=bag)
    assert data.labels.tolist() == labels


def test_files_cannot_be_joined_by_a_blank_patient(read):
    with pytest.raises(ValueError, match="line 5, column 'case_id': the case_id is missing"):
        read(TABLE.replace("p0,s2", "NA,s2"), bag_column="case_id")


def test_a_slide_cannot_have_two_patients(read):
    with pytest.raises(ValueError, match=r"line 6, column 'case_id'.*two people"):
        read(TABLE + "p0,s1,ill\n")


def test_a_lone_word_may_be_the_labels_but_a_lone_persons_id_is_the_group(read):
    assert read("bag,speaker\ns0,a\ns1,b\ns2,a\ns3,b\n").labels.tolist() == list("abab")
    data = read("bag,donor_id\ns0,a\ns1,b\ns2,a\ns3,b\n")
    assert (data.labels, data.groups.tolist()) == (None, list("abab"))


@pytest.mark.parametrize("last", [4, 9])
def test_ids_from_1_are_not_matched_with_files_from_0(read, last):
    rows = "bag,label\n" + "".join(f"s{number},{number % 2}\n" for number in range(1, last + 1))
    with pytest.raises(ValueError, match=r"column 'bag' lacks 's0' and has 's4'.*from 0.*from 1"):
        read(rows)
    assert read(rows + "s0,\n").labels.tolist() == [None, "1", "0", "1"]


NUMBERED = pd.DataFrame({"bag": [1, 2, 3], "x": [10.0, 20.0, 30.0]})


@pytest.mark.parametrize(("rival", "options"), [("id", {}), ("case_id", {"bag_column": "case_id"})])
def test_rival_columns_of_ids_stop_until_one_is_chosen(rival, options):
    table = pd.DataFrame({rival: [1, 2, 3], "slide_id": [2, 3, 1], "label": ["a", "b", "c"]})
    with pytest.raises(ValueError, match=f"both column '{rival}' and column 'slide_id'.*--bag-column"):
        wgi.read(NUMBERED, labels=table, **options)
    assert wgi.read(NUMBERED, labels=table, bag_column="slide_id").labels.tolist() == ["c", "a", "b"]
    assert wgi.read(NUMBERED, labels=table, drop_columns="slide_id", **options).labels.tolist() == list("abc")


def test_data_that_have_the_patient_column_are_not_joined_by_another():
    table = pd.DataFrame({"case_id": [1, 2, 9], "slide_id": [2, 3, 1], "label": ["a", "b", "c"]})
    data = wgi.read(NUMBERED.rename(columns={"bag": "case_id"}), labels=table, bag_column="case_id")
    assert data.labels.tolist() == ["a", "b", None]


def test_a_count_is_not_taken_for_numbered_slides():
    table = pd.DataFrame({"case_id": [11, 12, 13], "stage": [2, 3, 1], "label": ["a", "b", "c"]})
    with pytest.raises(ValueError, match="no id in column 'case_id'"):
        wgi.read(NUMBERED, labels=table, bag_column="case_id")


def test_none_is_a_class_among_numbers(read):
    assert read("bag,label\ns0,1\ns1,none\ns2,2\ns3,\n").labels.tolist() == ["1", "none", "2", None]


def test_bags_without_ids_need_exactly_their_positions():
    table = pd.DataFrame({"bag": [1, 2, 3], "label": list("aba")})
    with pytest.raises(ValueError, match="no label for bag '0'"):
        wgi.read(np.ones((3, 2, 1)), labels=table)


@pytest.mark.parametrize(("third", "tested"), [("test", {8, 9, 10, 11}), ("train", {1, 2, 3, 8, 9, 10, 11})])
def test_val_and_unlabelled_bags_are_in_no_fold(third, tested):
    labels = np.array([None, *"bab", *"ab" * 4])
    data = wgi.Dataset(np.arange(24).reshape(12, 2, 1), labels, split=np.repeat(["train", "val", third], 4))
    folds = make_folds(data, folds=2)
    assert {bag for fold in folds for bag in fold.test} == tested
    assert {bag for fold in folds for bag in (*fold.train, *fold.test)} == {1, 2, 3, 8, 9, 10, 11}
    assert len(data.training_part().bags) == (3 if third == "test" else 7)


def test_numbered_slides_are_joined_by_numbered_patients():
    table = pd.DataFrame({"case_id": [1, 1, 2], "slide_id": [1, 2, 3], "label": ["a", "a", "b"]})
    data = wgi.read(NUMBERED, labels=table, bag_column="case_id")
    assert (data.labels.tolist(), data.bags.sizes.tolist()) == (["a", "b"], [2, 1])
