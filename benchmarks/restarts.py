"""A peer of `multistart`: the best of several runs of `lagrangian` from random starts.

wgi bench fox --heads 1 --solver multistart --solver benchmarks/restarts.py:restarts
"""

from typing import Any

from wgi.solvers import JointProblem, Run, solve


def restarts(problem: JointProblem, run: Run, starts: int = 10) -> tuple[Any, Any, Any]:
    results = []
    for seed in run.rng.integers(2**31, size=starts).tolist():
        results.append(solve(problem, "lagrangian", init="random", random_state=seed))
        best = min(results, key=lambda result: result.objective)
        if run.record(best.w, best.r, best.b):
            break
    return best.w, best.r, best.b
