"""Time and memory on thousands of short, wide bags, and with many classes.

    python -m benchmarks.wide DATA_FOLDER --out DIR [--part methods|rounds|classes|memory]...

The bags are `cr` under MiniLM, kept in DIR as `benchmarks.probes` keeps them. Times are CPU seconds on one
thread. The memory is read from Linux's /proc.
"""

import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import wgi
from benchmarks.alternation import svc_script
from benchmarks.attention_probe import AttentionProbe
from benchmarks.encoders import encoded
from benchmarks.measure import parser_for, peak_private_memory, problem_of, show, target, use_cpu_time
from benchmarks.weights import measured
from wgi.datasets import Dataset, make_bags
from wgi.experiments.evaluate.folds import make_folds
from wgi.solvers import Alternating, solve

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


def seconds(task: Callable[[], object]) -> float:
    started = time.process_time()
    task()
    return time.process_time() - started


def methods(data: Dataset) -> list[bool]:
    fold = make_folds(data)[0]
    small = make_bags(200, n_features=300, bag_size=5)
    rows = {"attention": measured(AttentionProbe(), data, fold)}
    for name in METHODS:
        wgi.make_method(name).fit(small.bags, small.labels)
        rows[name] = measured(wgi.make_method(name), data, fold)
    search = rows["attention"]["seconds"] = rows["attention"]["search_seconds"]
    show(
        [
            {
                "Method": name,
                "Accuracy": f"{100 * np.mean(row['right']):.1f}",
                "Seconds": f"{row['seconds']:.1f}",
            }
            for name, row in rows.items()
        ]
    )
    return [target(f"{name} / the search", rows[name]["seconds"] / search, at_most=1) for name in METHODS]


def rounds(data: Dataset) -> list[bool]:
    met = []
    # The script takes minutes at C = 1. The quick race is the best of five, in turns.
    for C, least, repeats in [(0.01, 3, 5), (1.0, 10, 1)]:
        problem = problem_of(data.training_part(), C=C)
        solvers = (Alternating(), svc_script)
        solve(problem, max_iter=1)
        turns = [
            [solve(problem, one, max_iter=3).history[5].seconds for one in solvers] for _ in range(repeats)
        ]
        ours, theirs = np.min(turns, axis=0)
        met.append(target(f"Three rounds at C = {C:g}, SVC script / native", theirs / ours, at_least=least))
    return met


def classes(_: Dataset) -> list[bool]:
    def fit(n_classes: int) -> float:
        data = make_bags(1000, n_classes=n_classes)
        return seconds(lambda: wgi.make_method("joint").fit(data.bags, data.labels))

    fit(3)
    return [target("joint with 200 classes / with 20", fit(200) / fit(20), at_most=30)]


def memory(_: Dataset) -> list[bool]:
    peak, taken = peak_private_memory("-c", LARGE_FIT)
    data = 4e-9 * N_BAGS * BAG_SIZE * N_FEATURES
    dual = 8e-9 * N_FEATURES * (N_FEATURES + 1)
    print(f"It took {taken:.0f} s. The data are {data:.2f} GB, and the dual matrix {dual:.2f} GB.")
    return [target("Private memory beside the data, GB", peak - data, at_most=2 * data + dual)]


def main() -> int:
    parser = parser_for(__doc__)
    parts: dict[str, Any] = {part.__name__: part for part in (methods, rounds, classes, memory)}
    parser.add_argument("folder", type=Path, help="the folder that holds text/cr.csv")
    parser.add_argument("--out", type=Path, required=True, help="the folder of encoded bags")
    parser.add_argument("--part", action="append", choices=parts, help="only this measure")
    arguments = parser.parse_args()
    data = encoded("cr_minilm", arguments.folder, arguments.out)
    warnings.simplefilter("ignore")
    use_cpu_time()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        met = [parts[name](data) for name in arguments.part or parts]
    return int(not all(map(all, met)))


if __name__ == "__main__":
    sys.exit(main())
