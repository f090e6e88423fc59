"""When learned weights help: `weighted` beside its two controls, and beside `lifted`, which has ridge.

    python -m benchmarks.weights --out DIR [--data NAME]... [--method NAME]... [--repeats 10]

Each fold's row is appended to DIR/weights.jsonl, and finished folds are skipped, so a run can be resumed.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np

import wgi
from benchmarks.accuracy import PROTOCOLS, Protocol
from benchmarks.fits import GAINS, Makers, Rows, accuracy, controlled, gains, rows_for
from benchmarks.measure import Row, parser_for, show
from wgi.datasets import Dataset, make_bags
from wgi.experiments.evaluate.folds import Fold, make_folds

REAL = PROTOCOLS | {"hockey": Protocol(10, 10)}
BAG_SIZE = 100
N_TRAIN = 100
N_TEST = 300
N_DRAWS = 10
USUAL = ["mean", "start", "weighted", "lifted"]
RARE = {f"{share:.0%}, {width} features": (share, width) for width, share in product((10, 100), (0.01, 0.1))}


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


def methods(names: list[str], *, ordered: bool = False) -> Makers:
    peers: Makers = {name: partial(wgi.make_method, name, ordered=ordered) for name in ("joint", "lifted")}
    every = controlled(ordered=ordered) | peers
    return {name: every[name] for name in names}


def real_sets(path: Path, names: list[str], most_repeats: int, chosen: list[str]) -> None:
    lines = []
    for name in names:
        data = wgi.read(name)
        repeats = min(most_repeats, REAL[name].repeats)
        folds = [(data, fold) for fold in make_folds(data, folds=10, repeats=repeats, seed=0)]
        rows = rows_for(path, name, folds, methods(chosen, ordered=REAL[name].ordered))
        lines.append(line(name, rows, [*GAINS, ("weighted", "lifted")], repeats))
    show(lines)


def generated_sets(path: Path, chosen: list[str]) -> None:
    lines = []
    for name, setting in RARE.items():
        rows = rows_for(path, name, rare_bags(*setting), methods(chosen))
        lines.append(line(name, rows, [("weighted", "lifted"), ("weighted", "joint")]))
    show(lines)


def line(name: str, rows: Rows, pairs: list[tuple[str, str]], repeats: int | None = None) -> Row:
    found = {"Data": name} | {method: f"{accuracy(own):.1f}" for method, own in rows.items()}
    found |= gains(rows, pairs, repeats)
    if "weighted" in rows:
        found["Heads"] = f"{fmean(row['heads'] for row in rows['weighted']):.1f}"
    return found


def main() -> None:
    parser = parser_for(__doc__)
    names = [*REAL, "generated"]
    parser.add_argument("--out", type=Path, required=True, help="the folder of per-fold rows")
    parser.add_argument(
        "--data", action="append", choices=names, metavar="NAME", help="a set, or `generated`"
    )
    parser.add_argument("--repeats", type=int, default=10, help="of the ten folds, on the small sets")
    parser.add_argument("--method", action="append", choices=[*controlled(), "joint", "lifted"])
    args = parser.parse_args()
    path = args.out / "weights.jsonl"
    chosen = args.data or names
    if real := [name for name in chosen if name in REAL]:
        real_sets(path, real, args.repeats, args.method or USUAL)
    if "generated" in chosen:
        generated_sets(path, args.method or [*USUAL, "joint"])


if __name__ == "__main__":
    main()
