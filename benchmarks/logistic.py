"""`lagrangian` beside FISTA and SCS on the free-heads logistic problem at ridge 0, to a gap of 1e-4.

    python -m benchmarks.logistic DATA_FOLDER [--time-limit 60] [--data NAME]...

`lagrangian` is timed until it has proved the gap, its certificates included. The peers' certificates are
not timed. A peer that reaches the time limit counts as taking that long, and is marked with a plus.
FISTA is `proximal`: restarted, with singular-value thresholding, centred moments and an adaptive step.
"""

import sys
import time
import warnings
from statistics import geometric_mean
from typing import Any

import numpy as np

import wgi
from benchmarks.convex import PUBLIC
from benchmarks.measure import generated, parser_for, problem_of, public_data, show, target
from wgi.solvers import JointProblem, SolverWarning, Status, solve

GAP = 1e-4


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
    theirs = solve(problem, "proximal", tol=GAP, max_iter=10**6, time_limit=time_limit)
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
