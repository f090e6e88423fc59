"""Probes on a frozen encoder's tokens: `weighted` against the mean, the last token and attention.

    python -m benchmarks.probes --out DIR [--task NAME]... [--ridge]

It needs `torch` and `transformers`. The encoded bags and each fit's row are kept in DIR, so a run can be
resumed. Times are CPU seconds on one thread.
"""

import warnings
from collections.abc import Callable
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
from benchmarks.measure import parser_for, report, show
from benchmarks.weights import difference, line, makers, rows_for
from wgi.datasets import make_bags
from wgi.experiments.evaluate.folds import make_folds


def linear_probe(summary: Callable[[Any], Any]) -> Any:
    """Logistic regression, tuned as `weighted` tunes its start, on one `summary` vector of each bag."""
    pool = FunctionTransformer(lambda bags: wgi.Bags([summary(bag)[None] for bag in bags]))
    return make_pipeline(pool, makers()["control"]())


def rows_of(task: str, arguments: Any) -> dict[str, Any]:
    data = encoded(task, arguments.out, arguments.images)
    # An image's summary is its first token.
    place = 0 if task == "fashion" else -1
    methods = makers()
    methods["mean"] = lambda: linear_probe(lambda bag: bag.mean(axis=0))
    methods["last token"] = lambda: linear_probe(lambda bag: bag[place])
    methods |= {"attention": AttentionProbe, "lifted": lambda: wgi.make_method("lifted")}
    if not arguments.ridge:
        del methods["ridge"]
    return rows_for(arguments.out / "probes.jsonl", task, [(data, make_folds(data)[0])], methods)


def times(task: str, rows: dict[str, Any]) -> dict[str, Any]:
    seconds = {
        method: own[0]["seconds"] for method, own in rows.items() if method not in ("control", "ridge")
    }
    seconds["its search"] = rows["attention"][0]["search_seconds"]
    return {"Data": task} | seconds | {"weighted / search": seconds["weighted"] / seconds["its search"]}


def main() -> None:
    parser = parser_for(__doc__)
    tasks = [*TEXT_TASKS, "fashion"]
    parser.add_argument("--out", type=Path, required=True, help="the folder of encoded bags and rows")
    parser.add_argument("--task", action="append", choices=tasks, metavar="NAME", help="only this task")
    parser.add_argument("--images", type=Path, default=IMAGES, help="the folder of Fashion-MNIST's files")
    parser.add_argument("--ridge", action="store_true", help="also plain ridge on the moments, which is slow")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "index_reduce")
    torch.set_num_threads(1)
    with threadpool_limits(1):
        warm_up = make_bags(200, n_features=300)
        for model in (wgi.make_method("weighted"), wgi.make_method("lifted"), AttentionProbe()):
            model.fit(warm_up.bags, warm_up.labels)
        rows = {task: rows_of(task, arguments) for task in arguments.task or tasks}
    others = ["control", "attention", "ridge"] if arguments.ridge else ["control", "attention"]
    show([line(task, own, others) for task, own in rows.items()])
    timed = [times(task, own) for task, own in rows.items()]
    show([{key: value if key == "Data" else f"{value:.3g}" for key, value in row.items()} for row in timed])
    report("weighted / attention's search", geometric_mean(row["weighted / search"] for row in timed))
    if texts := [own for task, own in rows.items() if task in TEXT_TASKS]:
        for other in others:
            gain = fmean(difference(own["weighted"], own[other])[0] for own in texts)
            report(f"weighted − {other}, over the texts", gain)


if __name__ == "__main__":
    main()
