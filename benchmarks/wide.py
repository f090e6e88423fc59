"""Time and memory on thousands of short, wide bags, and with many classes.

    python -m benchmarks.wide --out DIR [--part methods|rounds|classes|memory]...

The bags are `cr` under MiniLM, kept in DIR as `benchmarks.probes` keeps them. Times are CPU seconds on one
thread. The memory is read from Linux's /proc.
"""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import wgi
from benchmarks.attention_probe import AttentionProbe
from benchmarks.encoders import encoded
from benchmarks.fits import measured
from benchmarks.measure import parser_for, peak_private_memory, report, show
from benchmarks.svc import svc
from wgi.datasets import make_bags
from wgi.experiments.evaluate.folds import make_folds
from wgi.solvers import JointProblem, SolverWarning, solve

PARTS = ["methods", "rounds", "classes", "memory"]
METHODS = ["joint", "convex", "softmax", "auto"]
N_BAGS = 2000
BAG_SIZE = 30
N_FEATURES = 4096
# One instance a bag stands out along the first feature, and its second feature tells the class.
LARGE_FIT = f"""
import numpy as np, wgi
X = np.random.default_rng(0).standard_normal(({N_BAGS}, {BAG_SIZE}, {N_FEATURES}), np.float32)
y = np.arange({N_BAGS}) % 2
X[:, 0, 0] += 10
X[:, 0, 1] += 6 * y - 3
print(wgi.make_method("weighted").fit(X, y)[-1].result_)
"""


def methods(folder: Path) -> None:
    data = encoded("cr_minilm", folder)
    fold = make_folds(data)[0]
    small = make_bags(200, n_features=300, bag_size=5)
    rows = {"attention's search": measured(AttentionProbe(), data, fold)}
    search = rows["attention's search"]["search_seconds"]
    rows["attention's search"]["seconds"] = search
    for name in METHODS:
        wgi.make_method(name).fit(small.bags, small.labels)
        rows[name] = measured(wgi.make_method(name), data, fold)
    lines = []
    for name, row in rows.items():
        line = {"Method": name, "Accuracy": f"{100 * np.mean(row['right']):.1f}"}
        lines.append(line | {"Seconds": f"{row['seconds']:.1f}", "Ratio": f"{row['seconds'] / search:.1f}"})
    show(lines)


def rounds(folder: Path) -> None:
    data = encoded("cr_minilm", folder).training_part()
    problem = JointProblem(wgi.Standardize().fit_transform(data.bags), data.require_labels())

    def seconds(solver: Any, C: float) -> float:
        # A round has two records.
        return solve(problem.replace(C=C), solver, max_iter=3).history[5].seconds

    warnings.simplefilter("ignore", SolverWarning)
    solve(problem, "alternating", max_iter=1)
    # The script takes minutes at C = 1. The quick race is the best of five, in turns.
    for C, repeats in [(0.01, 5), (1.0, 1)]:
        least = np.min([[seconds(svc, C), seconds("alternating", C)] for _ in range(repeats)], axis=0)
        report(f"Three rounds at C = {C:g}, SVC script / native", least[0] / least[1])


def classes() -> None:
    def seconds(n_classes: int) -> float:
        data = make_bags(1000, n_classes=n_classes)
        started = time.process_time()
        wgi.make_method("joint").fit(data.bags, data.labels)
        return time.process_time() - started

    seconds(3)
    report("joint with 200 classes / with 20", seconds(200) / seconds(20))


def memory() -> None:
    peak, seconds = peak_private_memory("-c", LARGE_FIT)
    data = N_BAGS * BAG_SIZE * N_FEATURES * np.float32().itemsize / 1e9
    print(
        f"It took {seconds:.0f} s, and {peak - data:.2f} GB of private memory beside the data's {data:.2f}."
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the folder of encoded bags")
    parser.add_argument("--part", action="append", choices=PARTS, help="only this measure")
    arguments = parser.parse_args()
    parts = arguments.part or PARTS
    warnings.filterwarnings("ignore", "index_reduce")
    torch.set_num_threads(1)
    with threadpool_limits(1):
        if "methods" in parts:
            methods(arguments.out)
        if "rounds" in parts:
            rounds(arguments.out)
        if "classes" in parts:
            classes()
        if "memory" in parts:
            memory()


if __name__ == "__main__":
    main()
