"""Padded arrays, compressed and commented text, and columns that are no features."""

import warnings

import numpy as np
import pandas as pd
import pytest

import wgi

ROWS = "a,x,1,2\nb,y,3,4\na,x,0,6\n"
TEXT = "bag,label,f,g\n" + ROWS
BAGS = [[[1, 2], [0, 6]], [[3, 4]]]


def as_lists(data):
    return [bag.tolist() for bag in data.bags]


def notes_on(*source, **options):
    with warnings.catch_warnings(record=True, action="always") as warned:
        data = wgi.read(*source, **options)
    return data, " ".join(str(warning.message) for warning in warned)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "GZ"])
def test_compressed_text_reads_as_plain_text_unless_cut_short(tmp_path, suffix):
    (tmp_path / "a.csv").write_text(TEXT)
    pd.read_csv(tmp_path / "a.csv").to_csv(path := tmp_path / f"a.csv.{suffix}", index=False)
    assert (as_lists(wgi.read(path)), wgi.read(path).name) == (BAGS, "a")
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(ValueError, match=rf"a\.csv\.{suffix}: it is truncated"):
        wgi.read(path)


@pytest.mark.parametrize(
    "text",
    [
        "% it's \"quoted\n" * 80 + TEXT,
        "# one, two, three, four\n" + TEXT.replace("b,y", "#comment\n  # bag b, or so\nb,y") + "#",
        "# made up\n# " + TEXT,
        "#" + TEXT,
        ("# " + TEXT).replace(",", " ") + "% 4 5 6\n",
    ],
)
def test_comments_are_left_out_and_a_marked_header_is_not(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    data = wgi.read(tmp_path / "a.txt")
    assert (as_lists(data), data.feature_names) == (BAGS, ["f", "g"])


@pytest.mark.parametrize("ids", [["#1", "#2"], ["# 1", "b"], ["a", "%"], ["a\n# b", "c"]])
def test_an_id_that_starts_like_a_comment_is_kept(tmp_path, ids):
    wgi.write(wgi.Dataset(BAGS, ids=ids), tmp_path / "a.csv")
    data = notes_on(tmp_path / "a.csv")[0]
    assert (as_lists(data), data.ids.tolist()) == (BAGS, ids)


def test_a_first_row_with_the_class_patient_is_no_header(tmp_path):
    (tmp_path / "a.csv").write_text("a,patient,1\nb,control,2\n")
    assert notes_on(tmp_path / "a.csv", bag_column=0, label_column=1)[0].ids.tolist() == ["a", "b"]


def test_padding_is_cut_and_any_other_nan_is_an_error(tmp_path):
    cube = np.array([BAGS[0], [[3, 4], [np.nan] * 2]])
    np.savez(tmp_path / "parts.npz", X_train=cube, y_train=[0, 1], X_test=cube[1:])
    np.savez(tmp_path / "zeros.npz", X=np.nan_to_num(cube).swapaxes(1, 2), lengths=[2, 1])
    np.save(tmp_path / "cube.npy", cube)
    assert as_lists(wgi.read(cube)) == as_lists(wgi.read(tmp_path / "cube.npy")) == BAGS
    assert as_lists(wgi.read(tmp_path / "zeros.npz", features_first=True)) == BAGS
    assert [bag.tolist() for bag in wgi.Bags(cube)] == BAGS
    data = notes_on(tmp_path / "parts.npz")[0]
    assert (data.labels.tolist(), data.split.tolist()) == ([0, 1, None], ["train", "train", "test"])
    for faulty in (cube[:, ::-1], np.where(cube == 6, np.nan, cube), cube[:, 1:]):
        with pytest.raises(ValueError, match="contains NaN"):
            wgi.read(faulty)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.npz", "a.shards"])
@pytest.mark.filterwarnings("ignore:The carried 'code' is kept as text")
def test_instance_labels_and_carried_columns_follow_their_rows(tmp_path, name):
    (tmp_path / "in.csv").write_text("bag;t;f;code;Instance Label\na;0,5;1;007;1\nb;0;2;=x;\na;1;0;7;0\n")
    wgi.convert(tmp_path / "in.csv", tmp_path / name, carry_columns=["t", "code"])
    data = wgi.read(tmp_path / name)
    assert (as_lists(data), data.feature_names) == ([[[1], [0]], [[2]]], ["f"])
    assert {key: values.tolist() for key, values in data.carried.items()} == {
        "t": [0.5, 1, 0],
        "code": ["007", "7", "=x"],
    }
    np.testing.assert_array_equal(data.subset([1, 0]).instance_labels, [np.nan, 1, 0])


def test_each_file_of_a_folder_has_its_own_decimal_mark(tmp_path):
    (tmp_path / "a.csv").write_text("t;f\n0,5;1,5\n")
    (tmp_path / "b.txt.csv").write_text("f,t\n2.5,1.5\n0,2\n")
    assert wgi.read(tmp_path, carry_columns=["t"]).carried["t"].tolist() == [0.5, 1.5, 2]


SLIDES = (12, 52, 4, 115.75)
CELLS = (6, 141, 3, 229.5)
POSTS = {"bag_column": 0, "label_column": 1, "instance_label_column": 3, "drop_columns": [2]}


@pytest.mark.parametrize(
    ("name", "options", "figures", "note"),
    [
        ("instance_labels.csv", {}, (12, 52, 8, 211.5), ""),
        ("commented.txt", POSTS, (12, 52, 8, 211.5), ""),
        ("slides_h5", {"labels": "slides.csv"}, SLIDES, ""),
        ("slides_npy", {"labels": "slides_val.csv"}, SLIDES, ""),
        ("slides_h5", {"labels": "slides_extra.csv"}, SLIDES, "'s12', 's13'"),
        ("slides_h5", {"labels": "slides_blank.csv"}, SLIDES, "'s11'"),
        ("slides_h5", {"labels": "slides.csv", "bag_column": "case_id"}, (6, *SLIDES[1:]), ""),
        ("cells_fcs", {"labels": "cells.csv"}, CELLS, ""),
        ("cells_txt", {"features_first": True}, CELLS, ""),
        ("cube.npz", {}, (12, 60, 2, 71.75), ""),
        ("padded.npz", {}, (12, 51, 2, 49), ""),
        ("frames", {"drop_columns": ["name"], "carry_columns": ["frameTime"]}, (8, 34, 2, 35.75), ""),
        ("frames", {"drop_columns": ["name"]}, (8, 34, 2, 35.75), ""),
    ],
)
def test_the_sample_files_read_as_stated(shared, monkeypatch, name, options, figures, note):
    monkeypatch.chdir(shared / "faults/files")
    data, notes = notes_on(name, **options)
    assert (len(data.bags), *data.bags.instances.shape, data.bags.instances.sum()) == pytest.approx(figures)
    assert note in notes and bool(note) == bool(notes)


def test_times_with_another_decimal_mark_than_the_features_get_a_note(tmp_path):
    (tmp_path / "a.csv").write_text("bag;t;x\na;0,5;1.5\na;0,75;0.5\n")
    with pytest.warns(UserWarning, match="'t' is kept as text, because of '0,5'"):
        assert wgi.read(tmp_path / "a.csv", carry_columns=["t"]).bags[0].tolist() == [[1.5], [0.5]]
