"""Accuracy of wgi's methods and of other packages, on the same folds of ten public data sets.

    python -m benchmarks.accuracy --out DIR [--method NAME]... [--data NAME]...

Each fold's row is appended to DIR/<method>.jsonl, and finished folds are skipped: a run can be resumed,
and runs of different methods can share DIR. The peers need `pip install ".[peers]"`.
"""

import sys
import time
from itertools import product
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import wgi
from benchmarks.measure import Row, parser_for, store_row, stored_rows
from wgi.datasets import Dataset, make_bags
from wgi.estimators.inspection import final_step
from wgi.estimators.routing import fit_with_groups
from wgi.experiments.evaluate.folds import Fold, make_folds
from wgi.experiments.tables import markdown_table


class Protocol(NamedTuple):
    folds: int  # 1 for a data set with its own split
    repeats: int
    ordered: bool = False


CLASSIC = ["musk1", "musk2", "elephant", "fox", "tiger"]
PROTOCOLS = {
    **dict.fromkeys([*CLASSIC, "mutagenesis_atoms"], Protocol(10, 10)),
    "corel20": Protocol(10, 1),
    "japanese_vowels": Protocol(1, 1, ordered=True),
    "arabic_digits": Protocol(1, 1, ordered=True),
    "digits": Protocol(10, 1),
}
PEERS = {"attention": "Attention", "set-kernel": "SetKernel", "riemann": "Riemann", "rbf-mean": "RbfMean"}


def make_model(method: str, *, ordered: bool = False) -> Any:
    if method not in PEERS:
        return wgi.make_method(method, ordered=ordered)
    # Imported late, so that wgi's own methods run without the peers installed.
    from benchmarks import peers

    peers.torch.set_num_threads(1)
    return getattr(peers, PEERS[method])(ordered=ordered)


def warm_up(method: str) -> None:
    """Fit once, so that no timed fit pays for imports."""
    data = make_bags(40, bag_size=5)
    model = make_model(method)
    with threadpool_limits(1):
        model.fit(data.bags, data.labels)


def run_fold(method: str, name: str, data: Dataset, fold: Fold) -> Row:
    """One fold's accuracy and times, or the `limit` that keeps the method from data of this size."""
    row: Row = {"data": name, "method": method, "repeat": fold.repeat, "fold": fold.fold}
    train = data.subset(fold.train)
    test = data.subset(fold.test)
    model = make_model(method, ordered=PROTOCOLS[name].ordered)
    with threadpool_limits(1):
        clock = time.perf_counter()
        cpu = time.process_time()
        try:
            fit_with_groups(model, train.bags, train.require_labels(), train.groups)
        except wgi.TooLargeError as error:
            return row | {"limit": str(error)}
        row["fit_seconds"] = time.perf_counter() - clock
        row["fit_cpu_seconds"] = time.process_time() - cpu
        row["accuracy"] = float(np.mean(model.predict(test.bags) == test.labels))
    if (result := getattr(final_step(model), "result_", None)) is not None:
        row |= {"gap": result.gap, "heads": result.n_heads}
    if method in PEERS:
        row["chosen"] = model.chosen_
    return row


def read_rows(out: Path) -> dict[tuple[str, str, int, int], Row]:
    """The stored rows by method, data, repeat and fold, so that a fold run twice counts once."""
    rows = [row for path in sorted(out.glob("*.jsonl")) for row in stored_rows(path)]
    return {(row["method"], row["data"], row["repeat"], row["fold"]): row for row in rows}


def run(datasets: dict[str, Dataset], methods: list[str], repeats: int, out: Path) -> None:
    finished = read_rows(out)
    folds = {
        name: make_folds(data, folds=10, repeats=min(repeats, PROTOCOLS[name].repeats), seed=0)
        for name, data in datasets.items()
    }
    # Repeat by repeat, so that a run stopped early still covers every data set.
    for repeat, name, method in product(range(repeats), datasets, methods):
        for fold in folds[name]:
            if fold.repeat == repeat and (method, name, repeat, fold.fold) not in finished:
                row = run_fold(method, name, datasets[name], fold)
                store_row(out / f"{method}.jsonl", row)
                print(row, file=sys.stderr)


def accuracy_table(rows: list[Row]) -> str:
    """Mean accuracy in percent, with a note for each cell that falls short of its protocol."""
    names = [name for name in PROTOCOLS if any(row["data"] == name for row in rows)]
    methods = sorted({row["method"] for row in rows}, key=lambda method: (method in PEERS, method))
    lines = []
    notes = []
    for method in methods:
        means = {}
        cells = {}
        short = {}
        for name in names:
            found = [row for row in rows if (row["method"], row["data"]) == (method, name)]
            if limits := [row["limit"] for row in found if "limit" in row]:
                notes.append(f"- `{method}` cannot run on {name}: {limits[0]}.")
                continue
            if len(found) < (expected := PROTOCOLS[name].folds * PROTOCOLS[name].repeats):
                short[name] = f"{name} {len(found)} of {expected}"
            if found:
                means[name] = 100 * fmean(row["accuracy"] for row in found)
                cells[name] = f"{means[name]:.1f}" + ("†" if name in short else "")
        classic = "–"
        if all(name in means for name in CLASSIC):
            classic = f"{fmean(means[name] for name in CLASSIC):.1f}"
            if short.keys() & CLASSIC:
                classic += "†"
        if method == "lifted":
            gap = max(row.get("gap", 0) for row in rows if row["method"] == method)
            notes.append(f"- The largest gap that `lifted` proved is {gap:.3g}.")
        if short:
            notes.append(f"- † `{method}` has fewer folds than the protocol: {', '.join(short.values())}.")
        lines.append([method, *(cells.get(name, "–") for name in names), classic])
    table = pd.DataFrame(lines, columns=["Method", *names, "Mean of the classic five"])
    return "\n".join([markdown_table(table), *notes]).rstrip()


def timing_table(datasets: dict[str, Dataset], methods: list[str]) -> str:
    """Each method's CPU time over `attention`'s, searches included, on each first fold."""
    ratios: dict[str, list[float]] = {}
    for name, data in datasets.items():
        fold = make_folds(data, folds=10, seed=0)[0]
        theirs, *ours = (
            run_fold(method, name, data, fold)["fit_cpu_seconds"] for method in ("attention", *methods)
        )
        ratios[name] = [theirs, *(seconds / theirs for seconds in ours)]
        print(name, ratios[name], file=sys.stderr)
    ratios["Geometric mean"] = [geometric_mean(column) for column in zip(*ratios.values(), strict=True)]
    lines = [[name, *(f"{ratio:.2f}" for ratio in row)] for name, row in ratios.items()]
    return markdown_table(
        pd.DataFrame(lines, columns=["Data", "attention, s", *(f"{name} / attention" for name in methods)])
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, help="the folder of per-fold rows")
    parser.add_argument("--method", action="append", help=f"a wgi method or one of {', '.join(PEERS)}")
    parser.add_argument(
        "--data", action="append", choices=list(PROTOCOLS), metavar="NAME", help="only this set"
    )
    parser.add_argument("--repeats", type=int, default=10, help="at most this many repeats")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--table", action="store_true", help="print the table of stored rows and fit nothing")
    mode.add_argument(
        "--timing", action="store_true", help="time the methods against attention, one fold a data set"
    )
    args = parser.parse_args()
    if args.out is None and not args.timing:
        parser.error("--out is required, except with --timing")
    if not args.table:
        usual = ["auto", "lifted"] if args.timing else ["auto", "lifted", "mean-var", *PEERS]
        methods = args.method or usual
        try:
            datasets = {name: wgi.read(name) for name in args.data or PROTOCOLS}
            for method in [*methods, "attention"] if args.timing else methods:
                warm_up(method)
        except (ValueError, OSError) as error:
            parser.error(str(error))
        if args.timing:
            print(timing_table(datasets, methods))
            return
        run(datasets, methods, args.repeats, args.out)
    rows = list(read_rows(args.out).values())
    if not rows:
        parser.error(f"there are no rows in {args.out}")
    print(accuracy_table(rows))


if __name__ == "__main__":
    main()
