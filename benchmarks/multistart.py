"""`multistart` with one head, beside the plain alternation, 50 random starts, OSQP and `dbcp`.

    python -m benchmarks.multistart [DATA_FOLDER] [--time-limit 20]

`dbcp` needs Python 3.12 and is left out where it is not installed. An OSQP run that reaches the time
limit counts as taking that long, which understates our speed-up. "Rough OSQP" stays at cvxpy's
default accuracy, so it stops sooner, often without converging.
"""

import contextlib
import io
import sys
import warnings
from importlib.util import find_spec
from statistics import fmean, geometric_mean
from typing import Any

import cvxpy as cp
import numpy as np

import wgi
from benchmarks.alternation import QUICK_OSQP
from benchmarks.measure import generated, parser_for, problem_of, public_data, show, target
from wgi.experiments.bench.run import built_in_suite
from wgi.solvers import JointProblem, Run, SolverWarning, Status, solve

PUBLIC = ["musk1", "elephant", "fox", "tiger", "mutagenesis_atoms", "japanese_vowels"]
RANDOM_STARTS = 50
OSQP_RUNS: dict[str, Any] = {"OSQP": "alternating:osqp", "Rough OSQP": QUICK_OSQP}


def dbcp(problem: JointProblem, run: Run) -> tuple[Any, Any, Any]:
    """dbcp's proximal alternation with its defaults, on Clarabel, from our start."""
    from dbcp import BiconvexProblem

    n, m, n_scores = problem.n_bags, problem.n_features, problem.n_scores
    w, r, b = cp.Variable((m, n_scores)), cp.Variable(m + 1), cp.Variable((1, n_scores))
    bags, sizes = problem.bags, problem.bags.sizes
    if len(bags) * m < bags.n_instances * 4:
        pooled = cp.reshape(wgi.augmented_moments(bags).reshape(n * m, m + 1) @ r, (n, m), order="C")
        scores = pooled @ w
    else:
        # For wide bags, the instances make a far smaller program than the moments do.
        averaging = np.repeat(np.eye(n) / sizes, sizes, axis=1)
        weights = cp.reshape(bags.instances @ r[:-1] + r[-1], (-1, 1), order="C") @ np.ones((1, n_scores))
        scores = averaging @ cp.multiply(weights, bags.instances @ w)
    loss = cp.sum(
        cp.multiply(problem.costs, cp.pos(1 - cp.multiply(problem.signs, scores - np.ones((n, 1)) @ b)))
    )
    program = BiconvexProblem(cp.Minimize((cp.sum_squares(w) + cp.sum_squares(r)) / 2 + loss), [w], [r])
    w.value, r.value, b.value = run.init.w[:, :, 0].T, run.init.r[:, 0], run.init.b[None]
    with contextlib.redirect_stdout(io.StringIO()):
        program.solve(solver=cp.CLARABEL)
    run.status = Status.CONVERGED if program.status == "converged" else Status.MAX_ITER
    return w.value.T[:, :, None], r.value[:, None], b.value[0]


def main() -> int:
    parser = parser_for(__doc__, folder=True)
    parser.add_argument(
        "--time-limit", type=float, default=20.0, help="seconds for OSQP; dbcp gets twice that"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", SolverWarning)
    for solver in ("multistart", QUICK_OSQP):
        solve(problem_of(generated(50, 5)), solver)  # imports and caches
    rows, over_plain, over_random = [], [], []
    speed_ups: dict[str, list[float]] = {name: [] for name in OSQP_RUNS}
    for data in [*built_in_suite(), generated(1000, 20), *public_data(arguments.folder, PUBLIC)]:
        problem = problem_of(data)
        ours, plain = solve(problem, "multistart"), solve(problem)
        best = min(
            solve(problem, init="random", random_state=seed).objective for seed in range(RANDOM_STARTS)
        )
        over_plain.append(ours.objective / plain.objective)
        over_random.append(ours.objective / best)
        row = {
            "Problem": data.name,
            "multistart": f"{ours.objective:.5g}",
            "Alternation": f"{plain.objective:.5g}",
        }
        row |= {f"Best of {RANDOM_STARTS}": f"{best:.5g}", "multistart, s": f"{ours.seconds:.2f}"}
        for name, solver in OSQP_RUNS.items():
            theirs = solve(problem, solver, time_limit=arguments.time_limit)
            speed_ups[name].append(theirs.seconds / ours.seconds)
            row[f"{name} / multistart"] = f"{speed_ups[name][-1]:.1f}" + "+" * (
                theirs.status is Status.TIME_LIMIT
            )
        if find_spec("dbcp"):
            peer = wgi.benchmark(data, {"dbcp": dbcp}, repeats=1, time_limit=2 * arguments.time_limit).iloc[0]
            has_point = peer.objective is not None
            row |= (
                {"dbcp": f"{peer.objective:.5g}", "dbcp, s": f"{peer.seconds:.1f}"}
                if has_point
                else {"dbcp": peer.status}
            )
        rows.append(row)
        print(row, file=sys.stderr)
    show(rows)
    met = [
        target("Worst multistart / plain alternation", max(over_plain), at_most=1),
        target(
            "Share within 0.5% of the best random start", fmean(r <= 1.005 for r in over_random), at_least=0.9
        ),
        target("OSQP / multistart, geometric mean", geometric_mean(speed_ups["OSQP"]), at_least=5),
    ]
    print(f"Rough OSQP / multistart, geometric mean: {geometric_mean(speed_ups['Rough OSQP']):.3g}")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
