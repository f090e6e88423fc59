"""A user's whole method, or weighting, from the command line."""

import json
from pathlib import Path

import pandas as pd
import pytest

import wgi

MINE = """
import wgi
from own_settings import STATISTIC
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline


def method(C=1.0, random_state=None):
    assert random_state is not None
    return make_pipeline(wgi.Standardize(), wgi.GaussianIntegrator(STATISTIC), wgi.LinearClassifier(C=C))


def foreign():
    return make_pipeline(wgi.GaussianIntegrator(), GaussianNB())


def nothing():
    pass


class Weighting(wgi.LDAWeighting):
    def fit(self, X, y):
        assert STATISTIC
        return super().fit(X, y)
"""


@pytest.fixture
def cli(cli):
    Path("mine.py").write_text(MINE)
    Path("own_settings.py").write_text("STATISTIC = 'mean'")
    return cli


def aucs(outcome):
    assert outcome.status == 0, outcome.err
    return {row["method"]: row["auc"] for row in json.loads(outcome.out)}


def test_a_users_method_and_weighting_run_in_processes_and_resume_until_edited(cli, without_pictures):
    ours = ["mean[C=0.01]", "lda"]
    theirs = ["mine.py:method[C=0.01]", "lda[weighting=mine.py:Weighting]"]
    line = (
        f"evaluate data.csv -m {' -m '.join(ours + theirs)} --baseline lda --folds 2 --json --out o --jobs 2"
    )
    first = aucs(cli(line))
    assert [first[name] for name in theirs] == [first[name] for name in ours]
    again = cli(line)
    assert "8 of 8 fits are taken" in again.err and aucs(again) == first
    Path("own_settings.py").write_text("STATISTIC = 'mean_var'")
    edited = cli(line)
    expected = aucs(cli("evaluate data.csv -m mean-var[C=0.01] --folds 2 --json"))
    assert "4 of 8 fits are taken" in edited.err and [aucs(edited)[theirs[0]]] == list(expected.values())


def test_a_users_options_are_swept_set_and_tuned(cli):
    line = (
        "evaluate data.csv -m mine.py:method[C=[1,2]] -m mine.py:method --tune C=3 --folds 2 --inner-folds 2"
    )
    summary = pd.DataFrame(json.loads(cli(f"{line} --json").out))
    assert summary["method"].tolist() == ["mine.py:method[C=1]", "mine.py:method[C=2]", "mine.py:method"]
    assert summary["chosen"].tolist()[2] == "C=3"


def test_a_users_method_of_wgis_parts_is_saved_and_predicts_without_the_file(cli):
    assert cli("fit data.csv -m mine.py:method --set C=0.01 -o theirs").status == 0
    cli("fit data.csv -m mean --set C=0.01 -o ours")
    Path("mine.py").unlink()
    assert cli("predict theirs data.csv").out == cli("predict ours data.csv").out != ""
    assert wgi.load("theirs")[-1].C == 0.01


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate data.csv -m mine.py", "file.py:function"),
        ("evaluate data.csv -m absent.py:method", "absent.py"),
        ("evaluate data.csv -m mine.py:absent", "no function 'absent'"),
        ("evaluate data.csv -m mine.py:nothing", "must return a scikit-learn estimator"),
        ("evaluate data.csv -m mine.py:method[k=1]", "takes C, random_state"),
        ("fit data.csv -m mine.py:foreign -o m", "GaussianNB"),
    ],
)
def test_a_mistake_is_one_line(cli, line, message):
    outcome = cli(line)
    assert outcome.status == 2 and message in outcome.err.splitlines()[-1] and not Path("m").exists()
