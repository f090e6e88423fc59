import json
import time

import numpy as np
import pytest

import wgi
from helpers import literal_objective
from wgi.datasets import make_bags
from wgi.experiments.row_store import append_row, read_rows

SOLVERS = """
import os
import numpy as np

def honest(problem, run):
    print("chatter")
    return problem.initial_point()

def raises(problem, run):
    raise RuntimeError("boom")

def dies(problem, run):
    os._exit(3)

def hangs(problem, run):
    sum(range(10**15))  # never lets go of the interpreter lock

def not_a_number(problem, run):
    return [np.nan * part for part in run.init]

def wrong_shape(problem, run):
    return 1, 2, 3
"""


def test_bad_solvers_become_rows_and_the_rest_go_on(tmp_path, capfd):
    (tmp_path / "mine.py").write_text(SOLVERS)
    names = ["raises", "dies", "hangs", "not_a_number", "wrong_shape", "honest"]
    solvers = {name: f"{tmp_path / 'mine.py'}:{name}" for name in names}
    solvers |= {"closure": lambda problem, run: run.init, "nuclear": "nuclear:scs"}
    data, out, stored = make_bags(30, n_features=3), tmp_path / "out", []

    def progress(done, total):
        stored.append(len(read_rows(out / "runs.jsonl")))

    rows = wgi.benchmark({"$a_[b]": data}, solvers, heads=1, time_limit=0.2, out=out, progress=progress)
    assert rows["status"].tolist() == [
        *("crashed", "crashed", "time_limit", "invalid", "invalid", "finished", "finished", "refused")
    ]
    assert rows["objective"].notna().tolist() == [False] * 5 + [True, True, False]
    start = wgi.solvers.JointProblem(data.bags, data.labels).initial_point()
    assert rows["objective"][5] == literal_objective(data.bags, data.labels, 1, *start)
    assert "boom" in rows["message"][0] and stored == list(range(1, 9))
    assert "chatter" not in capfd.readouterr().out
    assert {"profile.png", "suboptimality.pdf", "runs.md", "runs.tex"} <= {
        path.name for path in wgi.report(out)
    }
    assert r"\$a\_{[}b{]}" in (out / "runs.tex").read_text()


def test_time_spent_recording_does_not_get_a_solver_killed():
    class SlowToRead:
        def __array__(self, *kind, **options):
            time.sleep(0.5)
            return np.zeros(1)

    def records(problem, run):
        while not run.record(*run.init[:2], SlowToRead()):
            pass
        return run.init

    # Seven records take 3.5 s, and a solver that hangs is killed after 2.5.
    rows = wgi.benchmark(make_bags(10, n_features=2), records, time_limit=0.4, max_iter=7, repeats=1)
    assert (rows["status"][0], rows["n_iter"][0]) == ("max_iter", 7)


def test_rows_cover_the_grid_and_carry_their_environment(tmp_path):
    data = make_bags(30, n_features=3)
    rows = wgi.benchmark(
        data, ["alternating:native", "lagrangian"], C=[1, 10], seeds=2, repeats=2, out=tmp_path
    )
    assert len(rows) == 8 and set(rows["status"]) == {"converged"} and set(rows["repeats"]) == {2}
    problem = wgi.solvers.JointProblem(wgi.Standardize().fit_transform(data.bags), data.labels)
    assert rows["objective"][0] == pytest.approx(wgi.solvers.solve(problem).objective)
    first = json.loads((tmp_path / "runs.jsonl").read_text().splitlines()[0])
    assert first["versions"]["wgi"] == wgi.__version__ and first["threads"] == 1 and "blas" in first


def test_half_a_line_from_a_killed_run_spoils_nothing_else(tmp_path):
    path = tmp_path / "runs.jsonl"
    append_row(path, {"seed": 0})
    path.write_bytes(path.read_bytes() + b'{"format": 1, "se')
    append_row(path, {"seed": 1})
    with pytest.warns(UserWarning, match="Line 2"):
        assert [row["seed"] for row in read_rows(path)] == [0, 1]
