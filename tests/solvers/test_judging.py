"""`solve` believes nothing that a solver writes, and its limits hold inside a step."""

import _thread
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import wgi
from helpers import generated, literal_moments, never_rises, spread_only
from wgi.solvers import (
    Alternating,
    JointProblem,
    Multistart,
    Nuclear,
    SolverWarning,
    Status,
    UnsupportedProblemError,
    solve,
)
from wgi.solvers._common import clock
from wgi.solvers._qp.cvxpy_backend import interruptibly
from wgi.solvers._qp.interior_point import interior_point
from wgi.solvers._qp.steps import step_qps

pytestmark = pytest.mark.filterwarnings("error")


def claiming(status, answer=None):
    def solver(problem, run):
        run.status = status
        return answer or run.init

    return solver


@pytest.fixture(scope="module")
def convex():
    problem = JointProblem(*generated(30), n_heads=None)
    return problem, solve(problem, "nuclear:clarabel").objective


@given(seed=st.integers(0, 1000), size=st.sampled_from([1e-3, 1, 1e3, 1e300]))
def test_no_solver_can_raise_its_own_bound(convex, seed, size):
    problem, optimum = convex
    alpha = size * np.random.default_rng(seed).random((30, 1))

    def boasts(problem, run):
        run.certify(alpha)
        run.tol = 10.0
        run.record(*run.init, alpha=alpha)
        run.dual[:] *= 1e3
        run.prove(alpha).spectrum.alpha[:] *= 1e3
        with pytest.raises(AttributeError):
            run.lower_bound = 1e3
        run.history.append((1, 0.0, 1.0, 1e3))
        run.status = Status.CONVERGED
        return run.init

    result = solve(problem, boasts)
    assert result.status == Status.FINISHED and result.lower_bound == pytest.approx(result.dual.sum())
    assert [record.bound <= optimum for record in result.history] == [True] and result.lower_bound <= optimum


@pytest.mark.parametrize("C", [1.0, np.inf])
def test_a_partial_optimum_is_checked_by_taking_both_steps(C):
    problem = JointProblem(*spread_only(20), C)
    w, r, b = solve(problem).point
    assert solve(problem, claiming(Status.CONVERGED, (w, r, b))).converged
    assert solve(problem, claiming(Status.CONVERGED, (2 * w, r, 2 * b))).status == Status.FINISHED


def test_infeasible_needs_a_certificate():
    bags, y = spread_only(20)
    assert solve(JointProblem(bags, y), claiming(Status.INFEASIBLE)).status == Status.FINISHED
    for outlier in (1.0, 1e7, 1e9):
        bags[0][0] = outlier
        with pytest.warns(SolverWarning, match="one may exist"):
            result = solve(JointProblem(bags, y, np.inf), claiming(Status.INFEASIBLE))
        assert result.status == Status.NO_FEASIBLE_POINT


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e4, 0), (1e-4, 1)])
def test_overlapping_classes_have_a_certificate_in_any_units(scale, offset, rng):
    problem = JointProblem(offset + scale * rng.standard_normal((80, 5, 3)), np.arange(80) % 2, np.inf)
    with pytest.warns(SolverWarning, match="found the problem infeasible"):
        assert solve(problem, claiming(Status.INFEASIBLE)).status == Status.INFEASIBLE


@pytest.mark.parametrize("certify", [True, False])
def test_lost_precision_is_said_and_nothing_is_claimed(certify, rng):
    # The bias that goes with this offset keeps only one or two digits of a score.
    problem = JointProblem.from_matrices(1e15 + rng.standard_normal((30, 3, 4)), np.arange(30) % 2)
    with pytest.warns(SolverWarning, match="lost precision"):
        result = solve(problem, certify=certify)
    assert not result.converged and result.lower_bound is None and result.dual is None


def test_the_dual_allows_for_rounding():
    bags, y = generated(40, m=2)
    bags = [1e7 * bag for bag in bags]
    problem = JointProblem([*bags, *(bag[::-1] for bag in bags)], [*y, *(1 - y)])
    pulls = problem.feasible_dual(problem.costs) * problem.signs
    matrix = np.einsum("i,iac->ac", pulls[::-1, 0], literal_moments(problem.bags)[::-1])
    assert np.linalg.norm(matrix, 2) <= 1


def test_a_problem_is_frozen_and_replace_makes_another():
    problem = JointProblem(*generated(20))
    fresh = JointProblem(*generated(20), 100, 2, nonnegative=True)
    replaced = problem.replace(C=100, n_heads=2, nonnegative=True)
    assert solve(replaced, tol=1e-2).objective == solve(fresh, tol=1e-2).objective
    assert (problem.C, problem.n_heads, problem.costs.max()) == (1, 1, 1)

    for name in ("C", "objective"):
        with pytest.raises(AttributeError, match=r"frozen.*replace"):
            setattr(problem, name, 1e-9)
    for array in (problem.sample_weight, problem.costs, problem.y):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    with pytest.raises(TypeError, match="cannot be subclassed"):
        type("Mine", (JointProblem,), {})
    with pytest.raises(TypeError, match=r"replace takes C, .*not loss"):
        problem.replace(loss="logistic")


@pytest.mark.parametrize(
    "terms",
    [
        {"penalty": lambda w, r: cp.norm1(r - cp.Variable())},
        {"constraints": lambda w, r: [r <= cp.Variable()]},
    ],
)
def test_terms_with_a_variable_of_their_own_are_refused(terms):
    with pytest.raises(UnsupportedProblemError, match="Variable of its own"):
        solve(JointProblem(*generated(20), **terms))


def test_a_back_ends_options_are_honoured_or_named(convex):
    problem, _ = convex
    assert solve(problem, Nuclear("scs", {"eps_abs": 1e-9, "eps_rel": 1e-9}), tol=1e-2).gap < 1e-6
    for back_end in ("osqp", "scs", "clarabel"):
        with pytest.raises(ValueError, match="option eps_absolute=1"):
            solve(problem.replace(n_heads=1), Alternating(back_end, qp_options={"eps_absolute": 1}))


@pytest.mark.parametrize(("scale", "offset", "C"), [(30, 100, 1.0), (1, 0, 1000.0)])
def test_a_penalty_on_W_is_solved_to_the_optimum_and_not_to_the_back_ends_word(scale, offset, C):
    y = np.arange(20) % 2
    bags = np.random.default_rng(0).standard_normal((20, 4, 3)) + 0.4 * y[:, None, None]
    problem = JointProblem(
        scale * bags + offset, y, C, None, loss="logistic", matrix_penalty=lambda W: 0.3 * cp.sum(cp.abs(W))
    )
    result = solve(problem)
    assert result.converged
    assert result.objective == pytest.approx(solve(problem, "nuclear:clarabel").objective, rel=1e-2)
    with pytest.warns(SolverWarning, match="try the solver nuclear:clarabel"):
        assert solve(problem, Nuclear("scs", {"eps_abs": 1e-2, "eps_rel": 1e-2})).status == Status.INEXACT


def test_a_penalty_that_leaves_no_W_is_solved_too():
    problem = JointProblem(*generated(20), n_heads=None, matrix_penalty=lambda W: 100 * cp.sum(cp.abs(W)))
    with pytest.warns(SolverWarning, match="same score.*weaken"):
        assert solve(problem, tol=1e-8).converged


def test_multistart_keeps_a_history_of_the_best_so_far():
    # Whether its last round still gains, and so meets the limit, depends on the point that the search found.
    with warnings.catch_warnings(action="ignore", category=SolverWarning):
        result = solve(JointProblem(*generated(n_classes=3)), "multistart", tol=0, max_iter=1)
    assert result.n_iter == 3 and {record.iteration for record in result.history} >= {1, 2, 3}
    assert never_rises(result) and result.history[-1].objective == result.objective


def test_a_step_stops_at_the_time_limit():
    problem = JointProblem(*generated())
    asked = []
    qp = next(step_qps(problem, "w", problem.initial_point(), 0.0)).qp
    early = interior_point(qp, lambda: asked.append(1) or len(asked) == 2)
    assert len(asked) == 2 and qp.objective(*early[:2]) > qp.objective(*interior_point(qp, bool)[:2])


def test_recording_is_off_the_clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(clock, "working_seconds", lambda: now[0])
    monkeypatch.setattr(clock, "process_time", lambda: 2 * now[0])

    def slow_to_judge(w, r):
        now[0] += 100
        return cp.Constant(0.0)

    def one_second_a_round(problem, run):
        while not run.record(*run.init):
            now[0] += 1
        return run.init

    with pytest.warns(SolverWarning, match="time limit"):
        result = solve(JointProblem(*generated(20), penalty=slow_to_judge), one_second_a_round, time_limit=5)
    assert [record.seconds for record in result.history] == [0, 1, 2, 3, 4, 5]
    assert (result.seconds, result.cpu_seconds) == (5, 10)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_the_back_ends_that_trap_it():
    script = """
import os, subprocess, wgi
from wgi.solvers import *
data, options = wgi.datasets.make_bags(60), {"eps_abs": 1e-30, "eps_rel": 1e-30}
scs = Nuclear("scs", options | {"max_iters": 10**8})
osqp = Alternating("osqp", qp_options=options | {"max_iter": 10**8})
for heads, solver in (None, scs), (1, osqp):
    problem = JointProblem(data.bags, data.labels, n_heads=heads)
    solver.check(problem)
    subprocess.Popen(f"sleep 1; kill -INT {os.getpid()}", shell=True)
    try:
        solve(problem, solver, time_limit=20)
    except KeyboardInterrupt:
        print("stopped by Ctrl-C")
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert done.stdout.count("stopped by Ctrl-C") == 2, done.stderr


def test_solves_in_threads_leave_the_process_as_it_was():
    problem = JointProblem(*generated(20))
    solve(problem, "alternating:osqp", tol=1e-2)
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = threadpool_info(), list(warnings.filters), warnings.showwarning
        list(pool.map(lambda name: solve(problem, name, tol=1e-2), ["alternating:osqp", None] * 6))
        assert (threadpool_info(), list(warnings.filters), warnings.showwarning) == before


def test_a_bound_that_does_not_fit_in_memory_is_left_out(monkeypatch, rng):
    monkeypatch.setenv("WGI_MEMORY_GB", "0.004")
    result = solve(JointProblem(rng.standard_normal((12, 13, 300)), np.arange(12) % 3), tol=1e-2)
    assert result.converged and result.lower_bound is None


def test_free_heads_keep_to_the_memory_limit_or_are_refused_at_once(monkeypatch):
    problem = JointProblem(*generated(200, m=80, n_classes=3, bag_size=8), n_heads=None)
    monkeypatch.setenv("WGI_MEMORY_GB", "0.003")
    with pytest.raises(wgi.TooLargeError, match="heads at once"):
        solve(problem)
    monkeypatch.setenv("WGI_MEMORY_GB", "0.012")
    tracemalloc.start()
    with pytest.warns(SolverWarning, match="iteration limit"):
        solve(problem, max_iter=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6


def test_neither_the_origin_nor_a_damped_step_passes_for_a_partial_optimum():
    problem = JointProblem(*generated(30))
    w, r, b = problem.initial_point()
    assert solve(problem, claiming(Status.CONVERGED, (w, 0 * r, b))).status == Status.FINISHED
    assert solve(problem, Alternating(proximal=1e8)).status == Status.FINISHED
    assert solve(problem, Alternating(proximal=0.1), tol=1e-3).converged


@pytest.mark.parametrize(
    ("options", "solver"),
    [({"n_heads": 20_000, "loss": "logistic"}, None), ({"n_heads": 20_000}, None), ({}, Multistart(10**8))],
)
def test_options_that_would_not_fit_are_refused_at_once(options, solver, monkeypatch):
    monkeypatch.setenv("WGI_MEMORY_GB", "2")
    with pytest.raises(wgi.TooLargeError, match=r"20,000 heads|n_random"):
        solve(JointProblem(*generated(20), **options), solver)


def test_a_refusal_comes_before_any_product_is_made(monkeypatch):
    monkeypatch.setattr("wgi.solvers._products.sources.BagSource.products", None)
    with pytest.raises(UnsupportedProblemError, match=r"not\. Set n_heads"):
        solve(JointProblem(*generated(20), anchor=1).replace(n_heads=None))


def test_every_wait_for_cvxpy_has_a_time_out_as_ctrl_c_on_windows_needs(monkeypatch):
    waits = []
    wait = threading.Condition.wait

    def watched(condition, timeout=None):
        waits.append(timeout)
        return wait(condition, timeout)

    # A thread's own start waits too, for a moment.
    monkeypatch.setattr(threading.Thread, "start", lambda thread: _thread.start_new_thread(thread.run, ()))
    monkeypatch.setattr(threading.Condition, "wait", watched)
    interruptibly(lambda: time.sleep(0.05))
    assert waits and None not in waits
