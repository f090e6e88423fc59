"""When learned weights help: `weighted` beside its control, and beside plain ridge on the same moments.

    python -m benchmarks.weights --out DIR [--data NAME]... [--repeats 10]

Each fold's row is appended to DIR/weights.jsonl, and finished folds are skipped, so a run can be resumed.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import wgi
from benchmarks.accuracy import PROTOCOLS, Protocol
from benchmarks.measure import Row, parser_for, show, store_row, stored_rows
from benchmarks.ridge_moments import RidgeMoments
from wgi.datasets import Dataset, make_bags
from wgi.experiments.evaluate.folds import Fold, make_folds
from wgi.experiments.evaluate.intervals import Interval, paired_interval

REAL = PROTOCOLS | {"hockey": Protocol(10, 10)}
BAG_SIZE = 100
N_TRAIN = 100
N_TEST = 300
N_DRAWS = 10
RARE = {f"{share:.0%}, {width} features": (share, width) for width, share in product((10, 100), (0.01, 0.1))}

Makers = dict[str, Callable[[], Any]]


def makers(*, ordered: bool = False) -> Makers:
    return {
        "weighted": lambda: wgi.make_method("weighted", ordered=ordered),
        "control": lambda: wgi.make_method("weighted", ordered=ordered, max_strength=1),
        "ridge": lambda: RidgeMoments(ordered=ordered),
    }


def rare_bags(share: float, n_features: int) -> Iterator[tuple[Dataset, Fold]]:
    """Draws of bags whose informative instances together hold the same evidence, whatever their share."""
    for seed in range(100, 100 + N_DRAWS):
        data = make_bags(
            N_TRAIN + N_TEST,
            n_features=n_features,
            bag_size=BAG_SIZE,
            informative_share=share,
            separation=5 / np.sqrt(share * BAG_SIZE),
            salience=10,
            random_state=seed,
        )
        data = replace(data, split=np.repeat(["train", "test"], [N_TRAIN, N_TEST]))
        yield data, make_folds(data)[0]._replace(fold=seed)


def measured(model: Any, data: Dataset, fold: Fold) -> Row:
    train = data.subset(fold.train)
    test = data.subset(fold.test)
    clock = time.process_time()
    model.fit(train.bags, train.labels)
    row = {"seconds": time.process_time() - clock, "n_train": len(train.bags)}
    if hasattr(model, "steps") and hasattr(last := model[-1], "result_"):
        row |= {"heads": int(last.result_.w.any(axis=(0, 1)).sum()), "gap": last.result_.gap}
    if hasattr(model, "search_seconds"):
        row["search_seconds"] = model.search_seconds
    return row | {"right": (model.predict(test.bags) == test.labels).astype(int).tolist()}


def rows_for(path: Path, name: str, folds: Iterable[tuple[Dataset, Fold]], methods: Makers) -> dict[str, Any]:
    """Each method's row for each fold, from the file where it is there already."""
    stored = {tuple(row["key"]): row for row in stored_rows(path)}
    rows: dict[str, list[Row]] = {method: [] for method in methods}
    for data, fold in folds:
        for method, make in methods.items():
            key = (name, method, fold.repeat, fold.fold)
            if key not in stored:
                stored[key] = {"key": key} | measured(make(), data, fold)
                store_row(path, stored[key])
            rows[method].append(stored[key])
    return rows


def accuracies(rows: list[Row]) -> Any:
    return np.array([fmean(row["right"]) for row in rows])


def difference(ours: list[Row], theirs: list[Row], repeats: int | None = None) -> Interval:
    """In points, with `wgi.compare`'s 95% interval. Rows are `repeats` of folds, or else independent."""
    if len(ours) == 1:
        found = paired_interval(np.subtract(ours[0]["right"], theirs[0]["right"]), 0.0)
    else:
        n_test = fmean(len(row["right"]) for row in ours)
        n_train = fmean(row["n_train"] for row in ours)
        gains = accuracies(ours) - accuracies(theirs)
        overlap = n_test / n_train if repeats else 0.0
        found = paired_interval(gains, overlap, 1 / n_test, repeats=repeats or 1)
    return 100 * found[0], 100 * found[1], 100 * found[2]


def line(name: str, rows: dict[str, list[Row]], against: Iterable[str], repeats: int | None = None) -> Row:
    found = {"Data": name} | {method: f"{100 * accuracies(own).mean():.1f}" for method, own in rows.items()}
    for other in against:
        gain = difference(rows["weighted"], rows[other], repeats)
        found[f"weighted − {other}"] = "{:+z.1f} ({:+z.1f}, {:+z.1f})".format(*gain)
    return found | {"Heads": f"{fmean(row['heads'] for row in rows['weighted']):.1f}"}


def real_sets(path: Path, names: list[str], most_repeats: int) -> None:
    lines = []
    for name in names:
        data = wgi.read(name)
        repeats = min(most_repeats, REAL[name].repeats)
        folds = [(data, fold) for fold in make_folds(data, folds=10, repeats=repeats, seed=0)]
        rows = rows_for(path, name, folds, makers(ordered=REAL[name].ordered))
        lines.append(line(name, rows, ["control", "ridge"], repeats))
    show(lines)


def generated_sets(path: Path) -> None:
    methods = makers() | {name: partial(wgi.make_method, name) for name in ("joint", "lifted")}
    rows = {name: rows_for(path, name, rare_bags(*setting), methods) for name, setting in RARE.items()}
    show([line(name, own, ["ridge", "joint"]) for name, own in rows.items()])


def main() -> None:
    parser = parser_for(__doc__)
    names = [*REAL, "generated"]
    parser.add_argument("--out", type=Path, required=True, help="the folder of per-fold rows")
    parser.add_argument(
        "--data", action="append", choices=names, metavar="NAME", help="a set, or `generated`"
    )
    parser.add_argument("--repeats", type=int, default=10, help="of the ten folds, on the small sets")
    args = parser.parse_args()
    path = args.out / "weights.jsonl"
    chosen = args.data or names
    if real := [name for name in chosen if name in REAL]:
        real_sets(path, real, args.repeats)
    if "generated" in chosen:
        generated_sets(path)


if __name__ == "__main__":
    main()
