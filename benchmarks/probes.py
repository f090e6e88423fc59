"""Probes on a frozen encoder's tokens: `weighted` and `lifted` against the mean, one token and attention.

    python -m benchmarks.probes --out DIR [--task NAME]... [--method NAME]...

It needs `torch` and `transformers`. The encoded bags and each fit's row are kept in DIR, so a run can be
resumed. Times are CPU seconds on one thread.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import torch
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_limits

import wgi
from benchmarks.attention_probe import AttentionProbe
from benchmarks.encoders import IMAGES, TEXT_TASKS, encoded
from benchmarks.fits import GAINS, Makers, Rows, accuracy, controlled, gains, rows_for
from benchmarks.measure import parser_for, show
from wgi.datasets import make_bags
from wgi.experiments.evaluate.folds import checked_folds, make_folds

PROBES: Makers = controlled() | {
    "lifted": partial(wgi.make_method, "lifted"),
    "attention": AttentionProbe,
    "whitened attention": partial(AttentionProbe, whiten=True),
}
PAIRS = [*GAINS, ("weighted", "attention"), ("weighted", "whitened attention"), ("lifted", "attention")]


def token_probe(place: int) -> Any:
    """Logistic regression on one token of each bag, tuned as the plain mean is."""
    pick = FunctionTransformer(lambda bags: wgi.Bags([bag[[place]] for bag in bags]))
    return make_pipeline(pick, PROBES["mean"]())


def warm_up(methods: Makers) -> None:
    """Keep to one thread, and fit each method once, so that no timed fit pays for imports or compiling."""
    warnings.filterwarnings("ignore", "index_reduce")
    torch.set_num_threads(1)
    threadpool_limits(1)
    data = make_bags(200, n_features=300, bag_size=5)
    for make in methods.values():
        make().fit(data.bags, data.labels)


def table(
    title: str, figure: Callable[[Rows, str], float], form: str, tasks: dict[str, Rows], mean: Any = fmean
) -> None:
    """A `figure` for each task and method, and its `mean` over the text tasks."""
    figures = {task: {method: figure(rows, method) for method in rows} for task, rows in tasks.items()}
    if texts := [figures[task] for task in tasks if task in TEXT_TASKS]:
        figures["texts"] = {method: mean([own[method] for own in texts]) for method in texts[0]}
    show(
        [{title: task} | {name: format(x, form) for name, x in own.items()} for task, own in figures.items()]
    )


def time_share(rows: Rows, method: str) -> float:
    """The method's whole fit, over the search of attention on the raw tokens."""
    return sum(row["seconds"] for row in rows[method]) / sum(
        row["search_seconds"] for row in rows["attention"]
    )


def main() -> None:
    parser = parser_for(__doc__)
    tasks = [*TEXT_TASKS, "fashion"]
    names = ["last token", *PROBES]
    parser.add_argument("--out", type=Path, required=True, help="the folder of encoded bags and rows")
    parser.add_argument("--task", action="append", choices=tasks, metavar="NAME", help="only this task")
    parser.add_argument("--method", action="append", choices=names, help="only this probe")
    parser.add_argument("--images", type=Path, default=IMAGES, help="the folder of Fashion-MNIST's files")
    arguments = parser.parse_args()
    chosen = arguments.method or names
    warm_up({name: PROBES.get(name, PROBES["mean"]) for name in chosen})
    found = {}
    for task in arguments.task or tasks:
        data = encoded(task, arguments.out, arguments.images)
        # A few sentences are in both parts, and leave the training part.
        (fold,), _ = checked_folds(data, data, make_folds(data), shared_groups=False)
        # An image's summary is its first token.
        every = PROBES | {"last token": partial(token_probe, 0 if task == "fashion" else -1)}
        methods = {name: every[name] for name in chosen}
        found[task] = rows_for(arguments.out / "probes.jsonl", task, [(data, fold)], methods)
    table("Accuracy", lambda rows, method: accuracy(rows[method]), ".1f", found)
    show([{"Gain": task} | gains(rows, PAIRS) for task, rows in found.items()])
    table("Log loss", lambda rows, method: rows[method][0]["log_loss"], ".3f", found)
    table("Seconds", lambda rows, method: rows[method][0]["seconds"], ".1f", found, geometric_mean)
    if "attention" in chosen:
        table("Share of attention's search", time_share, ".2f", found, geometric_mean)


if __name__ == "__main__":
    main()
