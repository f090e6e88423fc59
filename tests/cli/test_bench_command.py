import json

import pytest

pytestmark = pytest.mark.filterwarnings("ignore:The label 'NA' is read as a class")


def test_bench_prints_a_row_for_each_run(cli, without_children):
    rows = json.loads(cli("bench data.csv --solver multistart --heads 1 --heads free --repeats 1 --json").out)
    assert [(row["status"], row["objective"] is None) for row in rows] == [
        ("converged", False),
        ("refused", True),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bench data.csv --solver mine.py:solve", "mine.py"),
        ("bench data.csv --solver alternating:magic", "no solver 'magic'"),
        ("bench data.csv --heads 0", "heads"),
        ("bench data.csv --solver multistart[steps=2]", "no option 'steps': it takes n_random, tol"),
        ("bench data.csv --solver alternating[rescale=maybe]", "rescale of alternating must be like True"),
        ("bench data.csv --solver lagrangian[tol=-1]", "tol must be"),
        ("bench data.csv --problem los=logistic", "no option 'los'"),
        ("bench data.csv --problem loss=logistic -C inf", "needs a finite C"),
        ("bench data.csv --problem loss=squared -o o", "data: the squared loss does not suit"),
        ("bench data.csv --problem penalty=l2:1", "penalty must be"),
        ("bench data.csv --holdout 25", "from 0.05 to 0.95"),
        ("bench data.csv --threshold 0 -o o", "threshold"),
        ("bench data.csv --font nowhere -o o", "not installed"),
        ("bench data.csv --width 3", "for the files of --out"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(cli, tmp_path, line, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcome = cli(line)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1) and message in outcome.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
