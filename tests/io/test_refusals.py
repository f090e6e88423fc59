"""What is not read gets its true cause, and a remedy."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import wgi
from wgi.cli import run


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("a.txt", lambda path: path.write_text("0 qid:0 1:0.5 2:-1\n1 qid:1 2:3\n"), "SVMlight.*load_svm"),
        ("a.dat", lambda path: path.write_text("# made up\n+1 1:0.5 7:1e-3 # a\n"), "SVMlight"),
        ("a.npz", lambda path: sparse.save_npz(path, sparse.eye(3, format="csr")), "sparse.*from_offsets"),
        ("a.npy", lambda path: np.save(path, np.zeros((2, 2, 2), "V2")), "bfloat16.*float32"),
        ("a.npz", lambda path: np.savez(path, X=np.zeros((2, 2, 2), "V2")), "'X' seems to be bfloat16"),
        *(
            (
                name,
                lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\nsize 7\n"),
                "LFS",
            )
            for name in ("a.csv", "a.npz", "a.parquet")
        ),
    ],
)
def test_a_file_is_refused_by_its_cause(tmp_path, name, save, message):
    save(tmp_path / name)
    with pytest.raises(ValueError, match=message):
        wgi.read(tmp_path / name)


def test_a_clinical_table_and_a_slide_table_must_be_merged():
    bags = pd.DataFrame({"bag": ["a", "a", "b"], "f": [2, 1, 3]})
    slides = pd.DataFrame({"PATIENT": ["p", "q"], "FILENAME": ["a.h5", "b.h5"]})
    clinic = pd.DataFrame({"PATIENT": ["q", "p"], "outcome": ["yes", "no"]})
    for labels in (clinic, [slides, clinic]):
        with pytest.raises(ValueError, match=r"two tables.*pandas\.merge"):
            wgi.read(bags, labels=labels)
    with pytest.warns(UserWarning, match="no labels.*two tables"):
        wgi.read(bags, labels=slides)
    assert wgi.read(bags, labels=pd.merge(slides, clinic)).labels.tolist() == ["no", "yes"]


def test_two_tables_of_labels_are_both_named(capsys):
    assert run(["info", "digits", "--labels", "slides.csv", "--labels", "clinic.csv"]) != 0
    assert "not both slides.csv and clinic.csv" in capsys.readouterr().err
    with pytest.raises(ValueError, match="takes a path or a DataFrame, not int values"):
        wgi.read("digits", labels=[0, 1])


def test_sparse_bags_that_would_not_fit_dense_are_refused_at_once(monkeypatch):
    monkeypatch.setenv("WGI_MEMORY_GB", "0.3")
    with pytest.raises(wgi.TooLargeError, match="sparse bags dense"):
        wgi.Bags([sparse.eye(10, 1 << 20, format="csr")] * 50)
    with pytest.raises(wgi.TooLargeError, match="sparse bags dense"):
        wgi.Bags.from_offsets(sparse.eye(500, 1 << 20, format="csr"), [0, 500])
    assert wgi.Bags([sparse.eye(2, 3, format="csr")])[0].tolist() == [[1, 0, 0], [0, 1, 0]]
