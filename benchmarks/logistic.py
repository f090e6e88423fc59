"""`lagrangian` beside FISTA and SCS on the free-heads logistic problem at ridge 0, to a gap of 1e-4.

    python -m benchmarks.logistic DATA_FOLDER [--time-limit 60] [--data NAME]...

`lagrangian` is timed until it has proved the gap, its certificates included. The peers' certificates are
not timed. A peer that reaches the time limit counts as taking that long, and is marked with a plus.
"""

import sys
import time
import warnings
from itertools import count
from statistics import geometric_mean
from typing import Any

import numpy as np

import wgi
from benchmarks.convex import PUBLIC
from benchmarks.measure import generated, parser_for, problem_of, public_data, show, target
from wgi.core.types import Floats
from wgi.solvers import JointProblem, Run, SolverWarning, Status, solve

GAP = 1e-4


def fista(problem: JointProblem, run: Run) -> tuple[Floats, Floats, Floats]:
    """Accelerated proximal gradient on W with singular-value thresholding, made as fast as we could.

    It has centred moments, a step of its own for the bias, a line search whose step also grows, adaptive
    restarts, one product each way a step, and thresholding through the smaller Gram matrix.
    """
    y, costs, loss, products = problem.y, problem.costs, problem.loss, problem.products
    n_scores, m = problem.n_scores, problem.n_features
    mean = products.combine(np.full((problem.n_bags, 1), 1 / problem.n_bags))[0]
    spread = np.square(problem.pool(np.eye(m + 1)[:, -1]) - mean[:, -1:]).sum() / problem.n_bags

    def thresholded(stacked: Floats, amount: float) -> tuple[Floats, Floats]:
        squares, vectors = np.linalg.eigh(stacked.T @ stacked)
        kept = squares >= min(amount**2, squares[-1])
        values = np.sqrt(np.maximum(squares[kept], 1e-300))
        r = vectors[:, kept] * np.sqrt(np.maximum(values - amount, 0.0))
        return (stacked @ r / values).reshape(n_scores, m, -1), r

    now = before = (np.zeros((n_scores, m, m + 1)), np.zeros(n_scores), np.zeros_like(y))
    step, momentum, look = 1.0, 1.0, 1.0
    for iteration in count(1):
        following = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        W, b, f = (
            new + (momentum - 1) / following * (new - old) for new, old in zip(now, before, strict=True)
        )
        values, slopes = loss._value_and_gradient(y, f)
        value, slopes = problem.total(values), costs * slopes
        gradient = products.combine(slopes) - slopes.sum(axis=0)[:, None, None] * mean
        step *= 1.1
        while True:
            w, r = thresholded((W - step * gradient).reshape(-1, m + 1), step)
            new_W, new_b = w @ r.T, b + step * spread * slopes.sum(axis=0)
            bias = new_b + np.tensordot(new_W, mean)
            new_f = problem.scores(w, r, bias)
            distance = np.square(new_W - W).sum() + np.square(new_b - b).sum() / spread
            excess = problem.total(loss.value(y, new_f)) - value - np.vdot(slopes, new_f - f)
            if excess <= distance / (2 * step) + 1e-14 * value:
                break
            step /= 2
        momentum = 1.0 if np.vdot(W - new_W, new_W - now[0]) > 0 else following
        before, now = now, (new_W, new_b, new_f)
        if iteration >= look or run.is_late():
            look = 1.03 * iteration
            if run.record(w, r, bias):
                break
    return w, r, bias


def scs_seconds(data: wgi.Dataset, optimum: float, time_limit: float) -> float:
    """At its loosest tolerance whose point is within the gap of the optimum. It need not prove that."""
    for tol in (1e-3, 1e-4, 1e-5, 1e-6):
        try:
            result = solve(logistic_problem(data), "nuclear:scs", tol=tol, time_limit=time_limit)
        except wgi.TooLargeError:
            return np.nan
        if result.objective <= optimum * (1 + GAP) or result.seconds >= time_limit:
            return min(result.seconds, time_limit)
    return result.seconds


def logistic_problem(data: wgi.Dataset) -> JointProblem:
    problem: JointProblem = problem_of(data, n_heads=None, loss="logistic")
    return problem.replace()  # with its moments made, which every solver needs


def race(data: wgi.Dataset, time_limit: float) -> tuple[dict[str, Any], dict[str, float]]:
    problem = logistic_problem(data)
    times: list[float] = []
    while len(times) < 3 and sum(times) < 5:
        started = time.perf_counter()
        ours = solve(problem, "lagrangian", tol=GAP)
        times.append(time.perf_counter() - started)
    theirs = solve(problem, fista, tol=GAP, time_limit=time_limit)
    near = [record.seconds for record in theirs.history if record.objective <= ours.objective * (1 + GAP)]
    seconds = {
        "FISTA": theirs.seconds,
        "FISTA, unproved": min(near, default=theirs.seconds),
        "SCS": scs_seconds(data, ours.objective, time_limit),
    }
    ratios = {name: value / min(times) for name, value in seconds.items() if np.isfinite(value)}
    if ours.status is not Status.CONVERGED:
        raise RuntimeError(f"lagrangian did not prove the gap on {data.name}")
    row = {"Problem": data.name, "Proved gap": f"{ours.gap:.0e}", "Heads": ours.n_heads}
    row |= {"lagrangian, s": f"{min(times):.2f}"}
    row |= {name: f"{ratio:.1f}" + "+" * (seconds[name] >= time_limit) for name, ratio in ratios.items()}
    print(row, file=sys.stderr)
    return row, ratios


def main() -> int:
    parser = parser_for(__doc__, folder=True)
    parser.add_argument("--time-limit", type=float, default=60.0, help="seconds for each run of a peer")
    parser.add_argument("--data", action="append", metavar="NAME", help="only this set")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", SolverWarning)
    race(generated(50, 5), 5.0)  # imports and caches
    problems = public_data(arguments.folder, arguments.data or [*PUBLIC, "hockey"]) or [generated(500, 15)]
    rows, ratios = zip(*(race(data, arguments.time_limit) for data in problems), strict=True)
    show(list(rows))
    met = [
        target(
            f"{name} / lagrangian, geometric mean",
            geometric_mean(r[name] for r in ratios if name in r),
            at_least=least,
        )
        for name, least in (("FISTA", 5), ("FISTA, unproved", 1), ("SCS", 20))
    ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
