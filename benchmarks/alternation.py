"""The native alternation beside cvxpy's, over the same rounds from the same start.

python -m benchmarks.alternation [DATA_FOLDER] [--rounds 10]
"""

import sys
import warnings
from statistics import geometric_mean
from typing import Any

from benchmarks.measure import generated, parser_for, problem_of, public_data, show, target
from wgi.datasets import Dataset
from wgi.solvers import Alternating, SolverWarning, solve

SIZES = [(500, 10), (500, 40), (1000, 20), (2000, 10), (2000, 40)]
# OSQP stays at cvxpy's default accuracy. Left alone, the loop would make it work harder once it stalls.
QUICK_OSQP = Alternating("osqp", qp_options={"eps_abs": 1e-5, "eps_rel": 1e-5, "max_iter": 10_000})
SOLVERS = {"native": Alternating(), "OSQP": QUICK_OSQP, "Clarabel": Alternating("clarabel")}


def race(data: Dataset, most_rounds: int) -> tuple[dict[str, Any], dict[str, float]]:
    problem = problem_of(data)
    results = {name: solve(problem, solver, max_iter=most_rounds) for name, solver in SOLVERS.items()}
    rounds = min(result.n_iter for result in results.values())
    last = {name: result.history[2 * rounds - 1] for name, result in results.items()}
    ratios = {name: last[name].seconds / last["native"].seconds for name in ("OSQP", "Clarabel")}
    row = {"Problem": data.name, "Rounds": rounds, "Native, s": f"{last['native'].seconds:.3f}"}
    row |= {f"{name} / native": f"{ratio:.1f}" for name, ratio in ratios.items()}
    return row | {f"Objective, {name}": f"{record.objective:.5g}" for name, record in last.items()}, ratios


def main() -> int:
    parser = parser_for(__doc__, folder=True)
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", SolverWarning)
    race(generated(50, 5), 2)  # imports and caches
    tall = [race(generated(*size), arguments.rounds) for size in SIZES]
    wide = [race(data, arguments.rounds) for data in public_data(arguments.folder, ["musk1"])]
    show([row for row, _ in tall + wide])
    met = [
        target(f"{name} / native, geometric mean", geometric_mean(r[name] for _, r in tall), at_least=least)
        for name, least in (("OSQP", 50), ("Clarabel", 10))
    ]
    met += [target("The faster of the two / native, Musk1", min(r.values()), at_least=1) for _, r in wide]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
