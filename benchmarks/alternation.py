"""The native alternation beside libsvm's and cvxpy's, over the same rounds from the same start.

python -m benchmarks.alternation [DATA_FOLDER] [--rounds 10]
"""

import sys
import warnings
from statistics import geometric_mean
from typing import Any

import numpy as np
from sklearn.svm import SVC

from benchmarks.measure import generated, parser_for, problem_of, public_data, show, target
from wgi.datasets import Dataset, make_bags
from wgi.solvers import Alternating, JointProblem, Run, SolverWarning, solve

SIZES = [(500, 10), (500, 40), (1000, 20), (2000, 10), (2000, 40)]
# OSQP stays at cvxpy's default accuracy. Left alone, the loop would make it work harder once it stalls.
QUICK_OSQP = Alternating("osqp", qp_options={"eps_abs": 1e-5, "eps_rel": 1e-5, "max_iter": 10_000})


def svc_script(problem: JointProblem, run: Run) -> tuple[Any, Any, Any]:
    """The fastest simple script: both steps by scikit-learn's SVC, at its default tolerance, unchecked."""
    y = problem.signs[:, 0]
    r = run.init.r
    while True:
        svm = SVC(kernel="linear", C=problem.C).fit(problem.pool(r)[:, :, 0], y)
        scale = np.sqrt(np.linalg.norm(r) / np.linalg.norm(svm.coef_))
        w = scale * svm.coef_[:, :, None]
        run.record(w, r / scale, -svm.intercept_, advance=False)
        svm = SVC(kernel="linear", C=problem.C).fit(problem.adjoint(w)[:, 0, :, 0], y)
        scale = np.sqrt(np.linalg.norm(w) / np.linalg.norm(svm.coef_))
        w = w / scale
        r = scale * svm.coef_.T
        if run.record(w, r, -svm.intercept_):
            return w, r, -svm.intercept_


PEERS: dict[str, Any] = {"SVC script": svc_script, "Clarabel": Alternating("clarabel"), "OSQP": QUICK_OSQP}
# The two fast solvers are timed several times, in turns.
REPEATS = 5
DRAWS = range(12)


def race(data: Dataset, most_rounds: int) -> dict[str, Any]:
    """Each peer's time over the native one's, and the objectives, after the rounds that all have taken."""
    problem = problem_of(data)
    solvers = {"native": Alternating(), **PEERS}
    turns = [*PEERS, "native", *["SVC script", "native"] * (REPEATS - 1)]
    results = [(name, solve(problem, solvers[name], max_iter=most_rounds)) for name in turns]
    rounds = min(result.n_iter for _, result in results)
    ends = [(name, result.history[2 * rounds - 1]) for name, result in results]
    best = dict(sorted(ends, key=lambda end: -end[1].seconds))
    row = {"Problem": data.name, "Rounds": rounds, "Native, ms": 1e3 * best["native"].seconds}
    row |= {f"{name} / native": best[name].seconds / best["native"].seconds for name in PEERS}
    return row | {f"Objective, {name}": best[name].objective for name in solvers}


def excess_over_script(n_bags: int, n_features: int, seed: int, rounds: int) -> float:
    """In percent of its objective. Its loose steps perturb its path, so one draw can differ either way."""
    problem = problem_of(make_bags(n_bags, n_features=n_features, random_state=seed))
    ours, theirs = (solve(problem, solver, max_iter=rounds) for solver in (Alternating(), svc_script))
    return 100 * (ours.objective / theirs.objective - 1)


def main() -> int:
    parser = parser_for(__doc__, folder=True)
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", SolverWarning)
    race(generated(50, 5), 2)  # imports and caches
    tall = [race(generated(*size), arguments.rounds) for size in SIZES]
    wide = [race(data, arguments.rounds) for data in public_data(arguments.folder, ["musk1", "tiger"])]
    rows = tall + wide
    show([{key: shown(key, value) for key, value in row.items()} for row in rows])
    for name in PEERS:
        print(f"{name} / native, all: {geometric_mean(row[f'{name} / native'] for row in rows):.3g}")
    speed = "SVC script / native"
    met = [target(f"{speed}, tall", geometric_mean(row[speed] for row in tall), at_least=15)]
    met += [target(f"{speed}, {row['Problem']}", row[speed], at_least=1.5) for row in wide]
    excess = np.array([excess_over_script(*size, seed, arguments.rounds) for size in SIZES for seed in DRAWS])
    error = excess.std(ddof=1) / np.sqrt(len(excess))
    print(f"Native objective over the script's, in {len(excess)} draws: {excess.mean():+.2f} ± {error:.2f}%,")
    print(f"from {excess.min():+.1f} to {excess.max():+.1f}%; lower in {np.sum(excess < 0)}")
    met.append(target("That excess, in standard errors", excess.mean() / error, at_most=2))
    return int(not all(met))


def shown(key: str, value: Any) -> Any:
    return (
        format(value, ".5g" if key.startswith("Objective") else ".1f") if isinstance(value, float) else value
    )


if __name__ == "__main__":
    sys.exit(main())
