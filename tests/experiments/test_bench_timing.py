"""What makes a race fair: fresh state, one proved optimum, and equal work."""

import sys
import time
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import linalg, optimize

import wgi
from wgi.datasets import make_bags
from wgi.experiments.identity import installed_libraries
from wgi.experiments.row_store import read_rows
from wgi.solvers import JointProblem, ratio_matrices, solve

DATA = make_bags(30, n_features=3)
BAGS = wgi.Standardize().fit_transform(DATA.bags)
CONVEX = {"loss": "logistic", "heads": None}
PROBLEM = JointProblem(BAGS, DATA.labels, n_heads=None, loss="logistic")


@pytest.fixture(scope="module")
def optimum():
    return solve(PROBLEM, "nuclear:clarabel")


def off_by(optimum, share):
    """A point whose objective is that share above the optimum, by a shift of the bias."""
    w, r, b = optimum.point
    shift = optimize.brentq(
        lambda shift: PROBLEM.objective(w, r, b + shift) / optimum.objective - 1 - share, 0, 50
    )
    return w, r, b + shift


def test_no_run_starts_from_what_an_earlier_one_left(race):
    Path("notes.py").write_text("calls = []")
    Path("keeps.py").write_text(
        "import notes\ncalls = []\n"
        "def solver(problem, run):\n"
        "    calls.append(1), notes.calls.append(1)\n"
        "    run.record(*run.init, seen=len(calls) + len(notes.calls))\n"
        "    return run.init"
    )
    calls = []

    def closure(problem, run):
        calls.append(1)
        run.record(*run.init, seen=2 * len(calls))
        return run.init

    rows = race(["keeps.py:solver", closure], repeats=3, seeds=2)
    assert [metrics["seen"] for metrics in rows["metrics"]] == [[2]] * 4 and set(rows["repeats"]) == {3}


def test_a_solver_that_changes_the_bags_gets_no_figures(race):
    def rescales(problem, run):
        problem.bags.instances[:] *= 2
        return run.init

    row = race(rescales).iloc[0]
    assert (row["status"], row["objective"]) == ("invalid", None) and "in place" in row["message"]


def test_matrices_are_raced_as_given_and_bags_only_if_asked(race):
    T = np.array([np.cov(bag.T) for bag in DATA.bags])

    def matrices(bags, y):
        return JointProblem.from_matrices(np.stack(bags), y, n_heads=None, loss="logistic")

    expected = solve(matrices(list(T), DATA.labels), tol=1e-6).objective
    row = race("lagrangian", (list(T), DATA.labels), problems=matrices).iloc[0]
    assert row["objective"] == pytest.approx(expected, rel=1e-3) and row["raw"]

    def of_bags(bags, y):
        return JointProblem(bags, y, n_heads=None, loss="logistic")

    for raw, bags in ((False, BAGS), (True, DATA.bags)):
        found = race("lagrangian", problems=of_bags, raw=raw)["optimum"][0]
        assert found == pytest.approx(solve(of_bags(bags, DATA.labels), tol=1e-6).objective, rel=1e-5)


def test_the_best_run_is_not_taken_for_the_optimum(race, optimum):
    point = off_by(optimum, 0.09)

    def stuck(problem, run):
        while not run.record(*point):
            pass
        return point

    rows = race(stuck, problems=CONVEX, max_iter=3, out="out")
    assert rows["optimum"][0] == pytest.approx(optimum.objective, rel=1e-5) and rows["optimum_gap"][0] <= 1e-5
    assert rows["seconds_to_threshold"].isna().all()
    assert rows["suboptimality"][0] == pytest.approx(0.09, abs=1e-4)
    curve = wgi.plots.race(rows, ax=Figure().subplots()).lines[0]
    assert curve.get_marker() == "x" and curve.get_ydata()[-1] == pytest.approx(0.09, abs=1e-4)
    # A further solver is measured against the stored optimum.
    race("lagrangian", problems=CONVEX, out="out")
    assert len(read_rows(Path("out/references.jsonl"))) == 1


def test_a_run_is_timed_to_the_record_from_which_it_stays_within_the_threshold(race, optimum):
    points = [off_by(optimum, share) for share in (0.5, 5e-3, 0.1, 8e-3, 1e-5)]

    def scripted(problem, run):
        for point in points:
            run.record(*point)
        return point

    row = race(scripted, problems=CONVEX, threshold=0.01).iloc[0]
    assert row["seconds_to_threshold"] == row["history"][3][1] < row["seconds"]


@pytest.mark.parametrize(("excess", "records", "needed"), [(0.05, 0, 0.01), (30, 0, 1e-5), (30, 2, 1e-5)])
def test_a_solver_gets_the_loosest_tolerance_that_reaches_the_threshold(
    race, optimum, excess, records, needed
):
    points = {10.0**-power: off_by(optimum, excess * 10.0**-power) for power in range(1, 6)}

    def by_its_tolerance(problem, run):
        for _ in range(records):
            run.record(*run.init)
        return points[min(points, key=lambda tol: abs(np.log(tol / run.tol)))]

    row = race(by_its_tolerance, problems=CONVEX, threshold=1e-3).iloc[0]
    assert row["tol_used"] == needed and row["seconds_to_threshold"] == row["seconds"]
    # A tolerance that the user has set stands.
    assert (
        race(by_its_tolerance, problems=CONVEX, threshold=1e-3, tol=0.1)["seconds_to_threshold"].isna().all()
    )


def test_memory_and_cpu_time_are_each_runs_own(race):
    def greedy(problem, run):
        np.ones(10**7)
        return run.init

    def idle(problem, run):
        time.sleep(0.05)
        return run.init

    rows = race([greedy, idle])
    assert rows["cpu_seconds"][1] < 0.04 < rows["seconds"][1]
    if sys.platform == "linux":
        assert rows["peak_mb"][0] > 75 and rows["peak_mb"][1] < 20


def test_an_upgraded_library_runs_again(race, monkeypatch):
    monkeypatch.setattr("wgi.experiments.bench.run.installed_libraries", installed_libraries)
    monkeypatch.setattr("wgi.experiments.identity.distributions", partial(distributions, path=["site"]))
    Path("site/helper.dist-info").mkdir(parents=True)
    n_rows = []
    for version in (1, 1, 2):
        Path("site/helper.dist-info/METADATA").write_text(f"Name: helper\nVersion: {version}")
        race("alternating:native", max_iter=1, out="out")
        n_rows.append(len(read_rows(Path("out/runs.jsonl"))))
    installed_libraries.cache_clear()
    assert n_rows == [1, 1, 2]


def test_a_start_comes_from_a_file_and_an_edit_to_it_runs_again(race):
    for size in (2, 30):
        Path("starts.py").write_text(f"def start(problem):\n    return [{size}, 0, 0, 0]")
        row = race(lambda problem, run: run.init, init="starts.py:start").iloc[0]
        assert (row["init"], row["objective"]) == ("starts.py:start", pytest.approx(30 + size**2 / 2))
        race("alternating:native", init="starts.py:start", max_iter=1, out="out")
    assert len(read_rows(Path("out/runs.jsonl"))) == 2


def test_a_path_is_warm_started_timed_whole_and_judged_at_every_value(race):
    def exact(problem, run):
        found = solve(problem, tol=1e-6)
        run.record(*found.point, warm=run.warm, C=problem.C)
        return found.point

    def skips_one(problem, run):
        return run.init if 0.5 < problem.C / problem.critical_C() / 10**1.5 < 2 else exact(problem, run)

    rows = race([exact, skips_one, "lagrangian"], problems="loss=logistic", path=3)
    costs = PROBLEM.critical_C() * np.geomspace(1, 1000, 3)
    assert rows["metrics"][0]["C"] == pytest.approx(costs, rel=1e-5) and rows["metrics"][0]["warm"][-1]
    assert rows["seconds_to_threshold"].notna().tolist() == [True, False, True]
    assert rows["seconds_to_threshold"][2] == rows["seconds"][2] and rows["status"][2] == "converged"
    optima = [solve(PROBLEM.replace(C=cost), tol=1e-6).objective for cost in costs]
    assert [record[2] for record in rows["history"][2]] == pytest.approx(optima, rel=1.1e-3)
    assert wgi.plots.race(rows, ax=Figure().subplots()).lines[0].get_xdata() == pytest.approx(costs, rel=1e-5)


def test_the_ratio_is_raced_against_the_top_eigenvalue(race):
    def mean_only(between, within, run):
        return np.eye(len(within))[:, -1:]

    rows = race(["eigh", "lobpcg", mean_only], problems="lda[shrinkage=0.01]", threshold=1e-6)
    between, within = ratio_matrices(BAGS, DATA.labels, 0.01)
    top = linalg.eigvalsh(between, within)[-1]
    poor = between[-1, -1] / within[-1, -1]
    assert rows["objective"].tolist() == pytest.approx([top, top, poor])
    assert rows["seconds_to_threshold"].notna().tolist() == [True, True, False]
    assert rows["suboptimality"][2] == pytest.approx(1 - poor / top)
