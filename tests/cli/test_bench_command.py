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


def test_a_sweep_prints_its_winners_and_slopes(cli, without_children):
    sweep = "bench synthetic[n_bags=[20,40],n_features=3] --problem lda --repeats 1"
    lines = cli(f"{sweep} --x n_bags").out.splitlines()
    assert any(line.startswith("Geometric mean") and "*" in line for line in lines)
    assert lines[-1].split()[:2] == ["lobpcg", "n_bags"] and lines[-1].endswith("2/2")
    rows = json.loads(cli(f"{sweep} --solver eigh --json").out)
    assert [(row["n_bags"], row["n_features"]) for row in rows] == [(20, 3), (40, 3)]
    assert all(row["seconds_to_threshold"] == row["seconds"] and row["cpu_seconds"] >= 0 for row in rows)


def test_a_folders_earlier_runs_complete_a_sweep(cli, tmp_path, without_children, without_pictures):
    line = "bench synthetic[n_bags={},n_features=3] --problem lda --solver eigh --repeats 1 --out o"
    cli(line.format(20))
    assert cli(line.format(40) + " --x n_bags").status == 0
    assert "| 2/2 |" in (tmp_path / "o" / "slopes.md").read_text()


def test_a_users_own_table_is_replaced_only_by_force(cli, tmp_path, without_children, without_pictures):
    (tmp_path / "table.tex").write_text("mine")
    line = "bench synthetic --problem lda --solver eigh --repeats 1 --out ."
    assert "--force" in cli(line).err and (tmp_path / "table.tex").read_text() == "mine"
    assert cli(f"{line} --force").status == 0 and cli(line).status == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bench synthetic --solver mine.py:solve", "mine.py"),
        ("bench synthetic --solver alternating:magic", "no solver 'magic'"),
        ("bench synthetic --solver lagrangian --baseline mine", "baseline must be one of"),
        ("bench synthetic --baseline mine -o o", "baseline must be one of"),
        ("bench synthetic --x n_bags -o o", "needs problems that differ in it"),
        ("bench synthetic --y seconds -o o", "drawn against a size"),
        ("bench synthetic --solver eigh", "add --problem lda"),
        ("bench synthetic --problem lda --solver lagrangian", "cannot solve the LDA ratio"),
        ("bench synthetic --problem lda -C 2", "has no C"),
        ("bench synthetic --path 1", "at least 2"),
        ("bench synthetic[bags=3]", "unexpected keyword argument 'bags'"),
        ("bench synthetic --init zero", "init must be"),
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
