import json
import re
import sys
import time
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import wgi
from helpers import literal_objective
from wgi.datasets import make_bags
from wgi.experiments.bench.report.rows import labelled
from wgi.experiments.bench.report.run_table import run_table
from wgi.experiments.bench.timing.worker import Worker
from wgi.experiments.row_store import append_row, read_rows
from wgi.solvers import L1, GroupL1, JointProblem, SolverWarning, solve

DATA = make_bags(30, n_features=3)
BAGS = wgi.Standardize().fit_transform(DATA.bags)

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


MINE = """
import cvxpy as cp
import numba
from wgi.solvers import JointProblem

def scaled(problem, run, size=0.0, tol=None):
    assert tol in (None, run.tol)
    w, r, b = run.init
    return w + size, r, b

def boxed(bags, y, limit=1.0):
    return JointProblem(bags, y, C=2, n_heads=2, constraints=lambda w, r: [cp.abs(w) <= limit])

def negative(w, r):
    return cp.sum(w) - 1000

def kernel(x):
    return x + 1

compiled = numba.njit(kernel)

def compiles_late(problem, run):
    w, r, b = run.init
    return w, r, b + (compiled(1.0) if run.max_iter > 2 else 0)
"""


@pytest.fixture
def race(race):
    Path("mine.py").write_text(MINE)
    return race


def bench_table(rows):
    return run_table(labelled(rows))


def stored_table(folder="out"):
    return bench_table(read_rows(Path(folder, "runs.jsonl"), quiet=True))


@pytest.fixture(scope="module")
def runner():
    with closing(Worker()) as shared:
        yield shared


@pytest.fixture
def one_child(runner, monkeypatch):
    """Races share a child process until a solver ends it, since each takes seconds to start."""
    monkeypatch.setattr("wgi.experiments.bench.schedule.closing", lambda own: nullcontext(runner))


def test_rows_cover_the_grid_and_carry_their_environment(tmp_path, one_child):
    (tmp_path / "mine.py").write_text(MINE)
    solvers = ["alternating:native", "lagrangian", f"{tmp_path / 'mine.py'}:compiles_late", "nuclear:scs"]
    rows = wgi.benchmark(DATA, solvers, C=[1, 10], repeats=2, out=tmp_path, draw=False)
    ours = rows[rows["solver"].isin(solvers[:2])]
    assert len(ours) == 4 and set(ours["status"]) == {"converged"} and set(rows["repeats"]) == {2}
    assert rows["objective"][0] == pytest.approx(solve(JointProblem(BAGS, DATA.labels), solvers[0]).objective)
    first = json.loads((tmp_path / "runs.jsonl").read_text().splitlines()[0])
    assert first["versions"]["wgi"] == wgi.__version__ and first["threads"] == 1 and "blas" in first
    assert first["format"] == 4
    # SCS brings a BLAS of its own, which must not set its rows apart.
    assert rows["blas"].nunique() == 1 and rows["solver"].iloc[-1] == "nuclear:scs"
    # It compiles after its warm-up.
    w, r, b = JointProblem(BAGS, DATA.labels).initial_point()
    assert rows["objective"][2] == pytest.approx(literal_objective(BAGS, DATA.labels, 1, w, r, b + 2))


def test_time_spent_recording_does_not_get_a_solver_killed(one_child):
    class SlowToRead:
        def __array__(self, *kind, **options):
            time.sleep(0.5)
            return np.zeros(1)

    def records(problem, run):
        is_warm_up = run.max_iter <= 2
        while not is_warm_up and not run.record(*run.init[:2], SlowToRead()):
            pass
        return run.init

    # Six records take 3 s, and a solver that hangs is killed after 2.5.
    rows = wgi.benchmark(make_bags(10, n_features=2), records, time_limit=0.4, max_iter=6, repeats=1)
    assert (rows["status"][0], rows["n_iter"][0]) == ("max_iter", 6)


def test_bad_solvers_become_rows_and_the_rest_go_on(tmp_path, capfd, one_child):
    (tmp_path / "mine.py").write_text(SOLVERS)
    names = ["raises", "dies", "not_a_number", "wrong_shape", "honest"]
    solvers = {name: f"{tmp_path / 'mine.py'}:{name}" for name in names}
    solvers |= {"closure": lambda problem, run: run.init, "nuclear": "nuclear:scs"}
    solvers["hangs"] = f"{tmp_path / 'mine.py'}:hangs"
    data = make_bags(30, n_features=3)
    out = tmp_path / "out"
    stored = []

    def progress(done, total):
        stored.append(len(read_rows(out / "runs.jsonl")))

    rows = wgi.benchmark({"$a_[b]": data}, solvers, heads=1, time_limit=0.2, out=out, progress=progress)
    assert rows["status"].tolist() == [
        *("crashed", "crashed", "invalid", "invalid", "finished", "finished", "refused", "time_limit")
    ]
    assert rows["objective"].notna().tolist() == [False] * 4 + [True, True, False, False]
    start = wgi.solvers.JointProblem(data.bags, data.labels).initial_point()
    assert rows["objective"][4] == literal_objective(data.bags, data.labels, 1, *start)
    assert "boom" in rows["message"][0] and stored == list(range(1, 9))
    assert "chatter" not in capfd.readouterr().out
    assert {"profile.png", "suboptimality.pdf", "runs.md", "runs.tex"} <= {
        path.name for path in out.iterdir()
    }
    assert r"\$a\_{[}b{]}" in (out / "runs.tex").read_text()


def test_problems_and_options_sweep_and_reach_the_solve(race):
    problems = "loss=logistic,penalty=[l1:0.1,group_l1:2],ridge=0.5,heads=2"
    rows = race("proximal[max_iter=[1,3]]", problems=problems, C=0.5, init="random", seeds=[7])
    assert rows["solver"].tolist() == ["proximal[max_iter=1]", "proximal[max_iter=3]"] * 2
    for row, (penalty, limit) in zip(rows.itertuples(), product([L1(0.1), GroupL1(2)], [1, 3]), strict=True):
        problem = JointProblem(BAGS, DATA.labels, 0.5, 2, penalty=penalty, loss="logistic", ridge=0.5)
        with pytest.warns(SolverWarning):
            expected = solve(problem, "proximal", max_iter=limit, init="random", random_state=7)
        assert row.objective == pytest.approx(expected.objective)
    assert bench_table(rows)["over best %"][1::2].tolist() == ["0.00", "0.00"]


def test_the_default_solvers_are_those_that_can_honour_the_problem(race):
    rows = race(None, problems={"loss": "logistic", "penalty": L1(1.0)}, max_iter=1)
    assert rows["solver"].tolist() == ["proximal", "alternating:clarabel", "multistart"]
    assert set(race(["lagrangian", "proximal"], problems="loss=logistic", max_iter=1)["heads"]) == {1}


def test_a_users_options_problem_and_penalty_come_from_a_file(race):
    rows = race("mine.py:scaled[size=[0,0.01,0.2],tol=0.5]", problems="mine.py:boxed[limit=0.1]")
    assert rows[["C", "heads", "tol"]].drop_duplicates().to_numpy().tolist() == [[2, 2, 0.5]]
    w, r, b = JointProblem(BAGS, DATA.labels, n_heads=2).initial_point()
    assert rows["objective"][1] == pytest.approx(literal_objective(BAGS, DATA.labels, 2, w + 0.01, r, b))
    # A point that breaks the constraints is not the best, however low it lies.
    table = bench_table(
        rows.assign(objective=[10, 11, 1], history=[[[1, 1, end, None]] for end in (10, 11, 1)])
    )
    assert (
        table["over best %"].tolist() == ["0.00", "10.00", "–"] and table["status"][2] == "no_feasible_point"
    )

    rows = race("mine.py:scaled[size=[0,1]]", problems="penalty=mine.py:negative")
    best, worse = sorted(rows["objective"])
    assert worse < 0 and f"{100 * (worse - best) / -best:.2f}" in bench_table(rows)["over best %"].tolist()
    with pytest.raises(ValueError, match=r"mine.py:scaled.*keyword argument 'step'"):
        race("mine.py:scaled[step=1]")
    with pytest.raises(ValueError, match=r"mine.py:kernel failed: TypeError"):
        race("multistart", problems="mine.py:kernel")
    with pytest.raises(ValueError, match="another problem each time"):
        race(
            "multistart", problems=lambda bags, y: JointProblem(bags, np.random.default_rng().permutation(y))
        )


def test_held_out_accuracy_is_the_estimators_and_the_spread_is_over_seeds(race):
    whole = make_bags(70, n_features=3)
    data = replace(whole, split=np.where(np.arange(70) < 30, "train", "test"))
    rows = race("alternating:native", data, init="random", seeds=3, max_iter=1)
    for row in rows.itertuples():
        model = wgi.make_method("joint", init="random", max_iter=1, random_state=row.seed)
        with pytest.warns(SolverWarning):
            model.fit(whole.bags[:30], whole.labels[:30])
        assert row.held_out_accuracy == model.score(whole.bags[30:], whole.labels[30:])
    found = 100 * rows["held_out_accuracy"].to_numpy()
    assert found.std() > 0
    assert bench_table(rows)["held-out accuracy %"][0] == f"{np.median(found):.1f} ± {found.std(ddof=1):.1f}"
    # Bags that a problem has made for itself have no held-out counterpart.
    doubled = race(
        "mine.py:scaled", data, problems=lambda bags, y: JointProblem([2 * bag for bag in bags], y)
    )
    assert "held_out_accuracy" not in doubled


def test_other_data_and_other_settings_are_kept_apart(race):
    race("mine.py:scaled", tol=0.1, out="out")
    race("mine.py:scaled", tol=0.2, out="out")
    race("mine.py:scaled", make_bags(30, n_features=3, random_state=1), tol=0.2, out="out")
    race("mine.py:scaled", replace(DATA, name="renamed"), tol=0.2, out="out")
    table = stored_table()
    assert table["solver"].tolist() == [f"mine.py:scaled (tol={tol})" for tol in (0.1, 0.2, 0.2)]
    assert table["data"][0] == table["data"][1] != table["data"][2]

    for size in (1, 2):
        race(lambda problem, run, size=size: (run.init.w + size, *run.init[1:]), out="other")
    assert stored_table("other")["solver"].nunique() == 2


def test_an_edited_file_is_measured_again_and_replaces_its_earlier_runs(race):
    first = race("mine.py:scaled", seeds=2, out="out")
    Path("mine.py").write_text(MINE.replace("size=0.0", "size=1.0"))
    edited = race("mine.py:scaled", out="out")
    assert edited["objective"][0] != first["objective"][0]
    assert stored_table()["objective"].tolist() == [f"{edited['objective'][0]:.6g}"]
    Path("mine.py").write_text(MINE)
    race("mine.py:scaled", seeds=2, out="out")
    assert stored_table()["objective"].tolist() == [f"{first['objective'][0]:.6g}"]


def test_an_edit_to_a_module_that_the_file_imports_is_measured_again_and_reuse_is_told(race, caplog):
    Path("kit").mkdir()
    Path("mine.py").write_text(MINE + "def unused():\n    import kit.steps")
    Path("kit/steps.py").write_text("from sizes import SIZE")
    for name, text in (("sizes", "SIZE = 1"), ("sizes", "SIZE = 2"), ("unrelated", "")):
        Path(f"{name}.py").write_text(text)
        race("mine.py:scaled", out="out")
    assert len(read_rows(Path("out/runs.jsonl"))) == 2
    # Python shows no lower level to a program that has not set up logging.
    assert [(r.levelname, r.message[:21]) for r in caplog.records] == [("WARNING", "1 of 1 runs are taken")]


@pytest.mark.parametrize(
    "line", ["from amounts import SIZE", "SIZE = __import__('amounts').SIZE", "from elsewhere import SIZE"]
)
def test_an_edit_to_what_a_penalty_imports_in_its_body_replaces_its_runs(line, race, tmp_path, monkeypatch):
    Path("terms.py").write_text(f"def constant(w, r):\n    {line}\n    return SIZE")
    (tmp_path / "lib").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "lib")
    found = []
    for size in (1, 20, 20):
        for name in ("amounts", "lib/elsewhere"):
            Path(f"{name}.py").write_text(f"SIZE = {size}")
            sys.modules.pop(Path(name).name, None)
        found.append(race("mine.py:scaled", problems="penalty=terms.py:constant", out="out")["objective"][0])
    assert found == pytest.approx(found[0] + np.array([0, 19, 19]))
    assert stored_table()["objective"].tolist() == [f"{found[-1]:.6g}"]
    assert len(read_rows(Path("out/runs.jsonl"))) == (3 if "__import__" in line else 2)


def test_functions_run_again_and_replace_their_earlier_runs(race, monkeypatch):
    def penalty(w, r):
        from amounts import SIZE

        return SIZE

    for size in (1, 20):
        monkeypatch.setitem(sys.modules, "amounts", SimpleNamespace(SIZE=size))
        race(lambda problem, run: run.init, problems=[{"penalty": penalty}, "loss=hinge"], out="out")
    assert len(read_rows(Path("out/runs.jsonl"))) == 4
    assert sorted(stored_table()["objective"]) == ["30.5", "50.5"]


def test_each_file_gets_the_modules_beside_it_as_they_now_are(race):
    def write(folder, size):
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "amounts.py").write_text(f"SIZE = {size}")
        Path(folder, "mine.py").write_text(
            "from amounts import SIZE" + MINE.replace("size=0.0", "size=SIZE") + "def ridged(bags, y):\n"
            "    from amounts import SIZE\n    return JointProblem(bags, y, ridge=SIZE)"
        )

    write("old", 1)
    for size in (2, 0.5):
        write("new", size)
        rows = race(
            ["old/mine.py:scaled", "new/mine.py:scaled"],
            problems=["old/mine.py:ridged", "new/mine.py:ridged"],
        )
        w, r, b = JointProblem(BAGS, DATA.labels).initial_point()
        assert rows["objective"].tolist() == pytest.approx(
            [
                JointProblem(BAGS, DATA.labels, ridge=ridge).objective(w + step, r, b)
                for ridge, step in product([1, size], repeat=2)
            ]
        )


@pytest.mark.parametrize(("function", "name"), [(wgi.benchmark, "runs.csv"), (wgi.compare, "folds.csv")])
def test_a_report_never_replaces_the_data(function, name, tmp_path):
    wgi.write(DATA, tmp_path / name)
    with pytest.raises(ValueError, match="overwrite the input"):
        function(tmp_path / name, out=tmp_path)


def test_a_stopped_race_resumes_to_the_same_rows(race):
    def stop(done, total):
        if done == 3:
            raise KeyboardInterrupt

    again = partial(race, "mine.py:scaled[size=[1,2]]", seeds=2, init="random", time_limit=np.inf)
    whole = again()
    path = Path("out/runs.jsonl")
    with pytest.raises(KeyboardInterrupt):
        again(out="out", progress=stop)
    path.write_bytes(path.read_bytes()[:-20])
    timed = ["seconds", "seconds_to_threshold", "cpu_seconds", "peak_mb", "history"]
    counts = []
    resumed = again(out="out", progress=lambda done, total: counts.append(done))
    assert counts == [3, 4]
    pd.testing.assert_frame_equal(*(rows.drop(columns=timed) for rows in (whole, resumed)))
    pd.testing.assert_frame_equal(again(out="out"), resumed)
    again(out="out", rerun=True)
    assert len(read_rows(path, quiet=True)) == 8 and len(stored_table()) == 2


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_documented_solvers_prove_the_optimum_of_a_matrix_problem(race, n_classes):
    page = (Path(__file__).parents[2] / "docs" / "matrices.md").read_text(encoding="utf-8")
    Path("lab.py").write_text(re.search(r"(# lab.py\n.*?)```", page, re.DOTALL)[1], encoding="utf-8")
    solvers = ["lagrangian[tol=1e-6]", "lab.py:admm", "lab.py:frank_wolfe", "lab.py:sgd"]
    data = make_bags(100, n_features=4, n_classes=n_classes)
    rows = race(solvers, data, problems="lab.py:covariances", tol=0.02)
    assert set(rows["status"]) == {"converged"}
    assert rows["objective"].tolist() == pytest.approx([rows["objective"][0]] * 4, rel=0.02)
    assert rows["metrics"][1]["residual"][-1] < rows["metrics"][1]["residual"][0]


def test_half_a_line_from_a_killed_run_spoils_nothing_else(tmp_path):
    path = tmp_path / "runs.jsonl"
    append_row(path, {"seed": 0})
    path.write_bytes(path.read_bytes() + b'{"format": 1, "se')
    append_row(path, {"seed": 1})
    with pytest.warns(UserWarning, match="Line 2"):
        assert [row["seed"] for row in read_rows(path)] == [0, 1]


def as_matrices(bags, y, scaling="none"):
    T = np.array([bag[:2] for bag in bags])
    T = {"none": T, "centred": T - T.mean(axis=0), "scaled": T / T.std(axis=0)}[scaling]
    return JointProblem.from_matrices(T, y, n_heads=None, covariates=[bag.mean() for bag in bags])


@pytest.mark.parametrize("scaling", ["none", "centred", "scaled"])
def test_held_out_matrices_are_made_as_the_training_ones_or_not_scored(race, scaling):
    whole = make_bags(90, n_features=3)
    data = replace(whole, split=np.where(np.arange(90) < 30, "train", "test"))
    row = race("lagrangian", data, problems=partial(as_matrices, scaling=scaling)).iloc[0]
    if scaling == "scaled":
        assert "held_out_accuracy" not in row and "not each made from one bag" in row["message"]
        return
    bags = wgi.Standardize().fit(whole.bags[:30]).transform(whole.bags)
    T = np.array([bag[:2] for bag in bags])
    Z = [bag.mean() for bag in bags]
    T -= T[:30].mean(axis=0) * (scaling == "centred")
    scores = solve(as_matrices(bags[:30], whole.labels[:30], scaling)).decision_function(T[30:], Z[30:])
    accuracy = np.mean((scores >= 0) == whole.labels[30:])
    assert row["held_out_accuracy"] == row["metrics"]["holdout"][-1] == accuracy
