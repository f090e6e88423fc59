"""`lagrangian` beside SCS and FISTA on problems of matrices at a free rank, to a relative gap of 1e-3.

    python -m benchmarks.matrices [DATA_FOLDER] [--time-limit 30]

Times are CPU times, so set OMP_NUM_THREADS=1. `lagrangian` is timed until it has proved the gap, with its
certificates and the checks of `solve`. FISTA (`proximal`) is timed until it has proved the gap too, without
those. SCS need prove nothing: it is timed, with cvxpy's compiling, at the loosest tolerance whose point is
that near the optimum. A peer that reaches the time limit counts for the time that it had, and gets a plus.
"""

import sys
import time
import warnings
from statistics import geometric_mean
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

import wgi
from benchmarks.measure import parser_for, public_data, show, target, use_cpu_time
from wgi.solvers import JointProblem, Result, SolverWarning, Status, solve

GAP = 1e-3


def covariances(data: wgi.Dataset) -> tuple[Any, Any]:
    bags = wgi.Standardize().fit_transform(data.bags)
    return np.array([np.cov(bag, rowvar=False, bias=True) for bag in bags]), data.labels


def low_rank(n: int, height: int, width: int) -> tuple[Any, Any]:
    """Gaussian matrices, labelled by a W of rank 3 with some noise."""
    rng = np.random.default_rng(0)
    T = rng.standard_normal((n, height, width))
    W = rng.normal(size=(height, 3)) @ rng.normal(size=(3, width))
    return T, np.tensordot(T, W) / np.linalg.norm(W) + 0.3 * rng.standard_normal(n) > 0


def scs(problem: JointProblem, optimum: float, time_limit: float) -> Result:
    for tol in (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7):
        result = solve(problem, "nuclear:scs", tol=tol, time_limit=time_limit)
        if result.objective <= optimum * (1 + GAP) or result.status is Status.TIME_LIMIT:
            break
    return result


def race(problem: JointProblem, time_limit: float) -> tuple[Result, float, dict[str, Result]]:
    """Our result and time, and each peer's result. Quick runs are the best of three."""
    seconds = np.inf
    fista = list[Result]()
    for _ in range(3):
        started = time.process_time()
        ours = solve(problem, "lagrangian", tol=GAP)
        seconds = min(seconds, time.process_time() - started)
        if not problem.is_hinge and sum(run.seconds for run in fista) < 2:
            fista.append(solve(problem, "proximal", tol=GAP, max_iter=10**6, time_limit=time_limit))
    if not ours.converged:
        raise RuntimeError(f"lagrangian did not prove the gap on {problem}")
    peers = {"SCS": scs(problem, ours.objective, time_limit)}
    return ours, seconds, peers | ({"FISTA": min(fista, key=lambda run: run.seconds)} if fista else {})


def main() -> int:
    parser = parser_for(__doc__, folder=True)
    parser.add_argument("--time-limit", type=float, default=30.0, help="seconds for each run of a peer")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", SolverWarning)
    digits = load_digits()
    sets = {"digit images": (digits.images / 16, digits.target), "generated, rank 3": low_rank(1000, 20, 30)}
    for data in public_data(arguments.folder, ["japanese_vowels", "arabic_digits"]):
        sets[f"covariances of {data.name}"] = covariances(data)
    for loss in ("hinge", "logistic"):
        race(JointProblem.from_matrices(*low_rank(40, 3, 4), n_heads=None, loss=loss), 5.0)  # compiling
    use_cpu_time()
    rows = []
    ratios = dict[str, list[float]]()
    for name, (T, y) in sets.items():
        for loss in ("hinge", "logistic"):
            problem = JointProblem.from_matrices(T, y, n_heads=None, loss=loss)
            ours, seconds, peers = race(problem, arguments.time_limit)
            row = {"Matrices": name, "n × a × b": " × ".join(map(str, T.shape)), "Loss": loss}
            row |= {"Rank": str(ours.n_heads), "lagrangian, s": f"{seconds:.3f}"}
            for peer, theirs in peers.items():
                ratios.setdefault(peer, []).append(ratio := theirs.seconds / seconds)
                row[f"{peer} / lagrangian"] = f"{ratio:.1f}" + "+" * (theirs.status is Status.TIME_LIMIT)
            rows.append(row)
            print(row, file=sys.stderr)
    show(rows)
    met = []
    for peer, least in (("SCS", 15), ("FISTA", 5)):
        met.append(
            target(f"{peer} / lagrangian, geometric mean", geometric_mean(ratios[peer]), at_least=least)
        )
        print(f"The least: {min(ratios[peer]):.3g}")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
