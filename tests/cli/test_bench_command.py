import json

import pytest


def test_bench_prints_a_row_for_each_run(cli, without_children):
    rows = json.loads(
        cli("bench synthetic --solver multistart --heads 1 --heads free --repeats 1 --json").out
    )
    assert [(row["status"], row["objective"] is None) for row in rows] == [
        ("converged", False),
        ("refused", True),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bench synthetic --solver mine.py:solve", "mine.py"),
        ("bench synthetic --solver alternating:magic", "no solver 'magic'"),
        ("bench synthetic --heads 0", "heads"),
        ("bench synthetic --solver multistart[steps=2]", "no option 'steps': it takes n_random, tol"),
        ("bench synthetic --solver alternating[rescale=maybe]", "rescale of alternating must be like True"),
        ("bench synthetic --solver lagrangian[tol=-1]", "tol must be"),
        ("bench synthetic --problem los=logistic", "no option 'los'"),
        ("bench synthetic --problem loss=logistic -C inf", "needs a finite C"),
        ("bench synthetic --problem loss=squared -o o", "synthetic: the squared loss does not suit"),
        ("bench synthetic --problem penalty=l2:1", "penalty must be"),
        ("bench synthetic --holdout 25", "from 0.05 to 0.95"),
        ("bench synthetic --threshold 0 -o o", "threshold"),
        ("bench synthetic --font nowhere -o o", "not installed"),
        ("bench synthetic --width 3", "for the files of --out"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(cli, tmp_path, line, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcome = cli(line)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1) and message in outcome.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
