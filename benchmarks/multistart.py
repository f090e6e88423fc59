"""`multistart` beside one run of `lagrangian`, the best of ten from random starts, and the alternation.

    python -m benchmarks.multistart [DATA_FOLDER] [--seeds 3]

The problems have C = 1, standardised instances, and unless stated the hinge loss and one head. Times are
CPU times of whole calls, so set OMP_NUM_THREADS=1. `dbcp` needs Python 3.12, and is left out where it is
not installed.
"""

import contextlib
import io
import sys
import time
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np

import wgi
from benchmarks.measure import generated, parser_for, problem_of, public_data, show, target
from wgi.solvers import JointProblem, Result, Run, SolverWarning, Status, solve

# A data set, its number of principal components, and the least objective of earlier, longer searches.
BEST_KNOWN = [
    *(("musk1", None, 0.512), ("musk2", None, 1.129), ("elephant", None, 4.178), ("fox", None, 8.354)),
    *(("tiger", None, 3.149), ("mutagenesis_atoms", None, 91.69)),
    *(("musk1", 8, 12.79), ("musk1", 20, 0.998), ("fox", 20, 101.5)),
]
# These played no part in choosing the search's constants.
OTHERS: list[tuple[str, int, dict[str, Any]]] = [
    ("tiger", 25, {}),
    ("elephant", 35, {}),
    ("musk2", 18, {}),
    ("fox", 30, {"n_heads": 2}),
    ("elephant", 15, {"loss": "squared_hinge"}),
]
RANDOM_STARTS = 10


def dbcp(problem: JointProblem, run: Run) -> tuple[Any, Any, Any]:
    """dbcp's proximal alternation with its defaults, on Clarabel, from our start."""
    from dbcp import BiconvexProblem

    n = problem.n_bags
    m = problem.n_features
    n_scores = problem.n_scores
    w = cp.Variable((m, n_scores))
    r = cp.Variable(m + 1)
    b = cp.Variable((1, n_scores))
    bags = problem.bags
    sizes = problem.bags.sizes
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
    w.value = run.init.w[:, :, 0].T
    r.value = run.init.r[:, 0]
    b.value = run.init.b[None]
    with contextlib.redirect_stdout(io.StringIO()):
        program.solve(solver=cp.CLARABEL)
    run.status = Status.CONVERGED if program.status == "converged" else Status.MAX_ITER
    return w.value.T[:, :, None], r.value[:, None], b.value[0]


def problems(folder: Path | None) -> Iterator[tuple[str, JointProblem, float | None]]:
    yield "synthetic-500x15", problem_of(generated(500, 15)), None
    for name, width, known in [*BEST_KNOWN, *OTHERS] if folder else []:
        options = known if isinstance(known, dict) else {}
        (data,) = public_data(folder, [name])
        bags = wgi.Standardize(max_features=width).fit_transform(data.bags)
        title = ", ".join(
            [name, *[f"{width} components"] * bool(width), *map("{0[0]}={0[1]}".format, options.items())]
        )
        yield (
            title,
            JointProblem(bags, data.require_labels(), **options),
            known if isinstance(known, float) else None,
        )


def timed(problem: JointProblem, solver: str, seeds: int) -> tuple[list[Result], float]:
    """A result for each seed, and their median time."""
    results = []
    seconds = []
    for seed in range(seeds):
        started = time.process_time()
        results.append(solve(problem, solver, random_state=seed))
        seconds.append(time.process_time() - started)
    return results, float(np.median(seconds))


def main() -> int:
    parser = parser_for(__doc__, folder=True)
    parser.add_argument("--seeds", type=int, default=3, help="runs of multistart on each problem")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", SolverWarning)
    rows = []
    over_known = []
    ratios = []
    for title, problem, known in problems(arguments.folder):
        plain = solve(problem)  # this also makes the products, which every solver needs
        starts = [solve(problem, "lagrangian", init="random", random_state=i) for i in range(RANDOM_STARTS)]
        (single, *_), unit = timed(problem, "lagrangian", 3)
        ours, seconds = timed(problem, "multistart", arguments.seeds)
        objectives = [result.objective for result in ours]
        figures = {"multistart": objectives[0], "Worst seed": max(objectives), "Best known": known}
        figures |= {
            "lagrangian": single.objective,
            f"Best of {RANDOM_STARTS}": min(run.objective for run in starts),
        }
        figures |= {"Default solver": plain.objective, "Bound": ours[0].lower_bound}
        if find_spec("dbcp") and problem.is_hinge and problem.n_heads == 1:
            figures["dbcp"] = solve(problem, dbcp).objective
        row = {"Problem": title} | {name: f"{value:.4g}" for name, value in figures.items() if value}
        rows.append(row | {"Time / lagrangian's": f"{seconds / unit:.1f}"})
        print(rows[-1], file=sys.stderr)
        over_known += [max(objectives) / known] if known else []
        ratios += [seconds / unit] if known else []
    show(sorted(rows, key=len, reverse=True))
    is_near = target("Worst multistart / best known", max(over_known, default=1), at_most=1.02)
    return int(
        not (target("Worst time there / lagrangian's", max(ratios, default=1), at_most=15) and is_near)
    )


if __name__ == "__main__":
    sys.exit(main())
