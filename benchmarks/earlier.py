"""`lagrangian` beside that of another checkout, on Arabic Digits and as the features grow.

    git worktree add ../earlier 29a3f79
    python -m benchmarks.earlier ../earlier [DATA_FOLDER]

Each solve has a process of its own, on one thread, and the two checkouts take turns. It needs Linux's /proc.
"""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import wgi
from benchmarks.measure import generated, parser_for, peak_private_memory, public_data, show, target
from wgi.datasets import Dataset

REPEATS = 2
# It keeps to the first release's interface. The rough solve pays for imports and for loading the kernels.
SOLVE = """
import pathlib, numpy as np, sys, time, wgi
data = np.load(sys.argv[1])
bags, labels = wgi.Bags.from_offsets(data["instances"], data["offsets"]), data["labels"]
wgi.solvers.solve(wgi.solvers.JointProblem(bags, labels, n_heads=None), tol=0.1)
started = time.perf_counter()
result = wgi.solvers.solve(wgi.solvers.JointProblem(bags, labels, n_heads=None), "lagrangian")
assert result.gap <= 1e-3
pathlib.Path(sys.argv[2]).write_text(str(time.perf_counter() - started))
"""


def costs(data: Dataset, checkouts: list[Path]) -> list[tuple[float, float]]:
    """Each checkout's least seconds, the moments included, and its peak private GB."""
    bags, environment = wgi.Standardize().fit_transform(data.bags), os.environ | {"OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as scratch:
        problem, answer = Path(scratch, "problem.npz"), Path(scratch, "seconds")
        np.savez(problem, instances=bags.instances, offsets=bags.offsets, labels=np.asarray(data.labels, str))

        def cost(checkout: Path) -> tuple[float, float]:
            gb, _ = peak_private_memory("-c", SOLVE, str(problem), str(answer), cwd=checkout, env=environment)
            return float(answer.read_text()), gb

        turns = [[cost(checkout) for checkout in checkouts] for _ in range(REPEATS)]
    return [min(runs) for runs in zip(*turns, strict=True)]


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("folder", type=Path, nargs="?", help="the folder of public .npz files")
    arguments = parser.parse_args()
    rows: list[dict[str, Any]] = []
    for data in [
        generated(1000, 20),
        generated(1000, 200),
        *public_data(arguments.folder, ["arabic_digits"]),
    ]:
        (ours, our_gb), (theirs, their_gb) = costs(data, [Path(__file__).parents[1], arguments.checkout])
        rows.append(
            {"Problem": data.name, "Seconds": f"{ours:.2f}", "Earlier, s": f"{theirs:.2f}"}
            | {"GB": f"{our_gb:.2f}", "Earlier, GB": f"{their_gb:.2f}"}
        )
    show(rows)
    return int(bool(arguments.folder) and not target("Arabic Digits / earlier", ours / theirs, at_most=1 / 3))


if __name__ == "__main__":
    sys.exit(main())
