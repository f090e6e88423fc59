"""`lagrangian` beside SCS on the free-heads problem, both to within 1e-3 of the optimum.

    python -m benchmarks.convex [DATA_FOLDER] [--time-limit 100]

SCS is timed at the loosest of its tolerances 1e-3, 1e-4, …, 1e-8 that gets it that near. Where the time
limit stops it, it counts as having taken that long, and the ratio has a plus.
"""

import sys
from statistics import geometric_mean
from typing import Any

import wgi
from benchmarks.measure import generated, parser_for, public_data, show, target
from wgi.datasets import Dataset
from wgi.experiments.bench.run import built_in_suite

PUBLIC = [
    *("musk1", "musk2", "elephant", "fox", "tiger"),
    *("mutagenesis_atoms", "corel20", "japanese_vowels", "arabic_digits"),
]


def scs_seconds(data: Dataset, optimum: float, time_limit: float) -> float:
    for tol in (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8):
        run = wgi.benchmark(data, "nuclear:scs", repeats=3, tol=tol, time_limit=time_limit).iloc[0]
        if run.status == "time_limit":
            return time_limit
        if run.objective <= optimum * (1 + 1e-3):
            return min(float(run.seconds), time_limit)
    raise RuntimeError(f"SCS ended far from the optimum of {data.name}, as {run.status}. {run.message}")


def main() -> int:
    parser = parser_for(__doc__, folder=True)
    parser.add_argument("--time-limit", type=float, default=100.0, help="seconds for each run of SCS")
    arguments = parser.parse_args()
    suite = [*built_in_suite(), generated(1000, 20), generated(2000, 10), wgi.datasets.load_digits()]
    rows: list[dict[str, Any]] = []
    gaps = []
    ratios = []
    finished = []
    for data in suite + public_data(arguments.folder, PUBLIC):
        ours = wgi.benchmark(data, "lagrangian", repeats=3, time_limit=600).iloc[0]
        theirs = scs_seconds(data, ours.objective, arguments.time_limit)
        gaps.append(ours.gap)
        ratios.append(theirs / ours.seconds)
        plus = "+" * (theirs == arguments.time_limit)
        finished += [] if plus else ratios[-1:]
        rows.append(
            {"Problem": data.name, "Objective": f"{ours.objective:.5g}", "Proved gap": f"{ours.gap:.1e}"}
            | {"Heads": ours.heads_found, "lagrangian, s": f"{ours.seconds:.3f}"}
            | {"SCS, s": f"{theirs:.2f}{plus}", "SCS / lagrangian": f"{ratios[-1]:.1f}{plus}"}
        )
        print(rows[-1], file=sys.stderr)
    show(rows)
    is_proved = target("Largest proved gap", max(gaps), at_most=1e-3)
    is_fast = target("SCS / lagrangian, geometric mean", geometric_mean(ratios), at_least=15)
    print(f"Where SCS finishes: {geometric_mean(finished):.3g}")
    return int(not (is_proved and is_fast))


if __name__ == "__main__":
    sys.exit(main())
