"""Several labels, numbers and many classes, on real data.

    python -m benchmarks.tasks

The birds' 19 labels and their number of species a recording, in 10 folds; and one head on Corel20.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import wgi
from benchmarks.measure import parser_for, show

METHODS = ["mean-var", "lifted", "auto"]


def show_metrics(data: wgi.Dataset, methods: dict[str, Any], metrics: list[str]) -> None:
    show(wgi.evaluate(data, methods)[["method", *metrics]].round(3).to_dict("records"))


def main() -> None:
    parser_for(__doc__).parse_args()
    birds = wgi.read("birds")
    named = {name: name for name in METHODS}
    show_metrics(birds, named, ["auc", "average_precision", "hamming_loss"])

    counts = replace(birds, labels=birds.require_labels().sum(axis=1), task="regression", label_names=None)
    # At its defaults, mean-var is thrown by a few outlying recordings, so it also gets its best chance.
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-1, 4, 11)))
    tuned = wgi.make_method("mean-var", task="regression", robust=True, classifier=ridge)
    show_metrics(counts, named | {"mean-var, robust and tuned": tuned}, ["rmse", "mae", "r2"])

    one_head = wgi.make_method("joint", loss="multinomial")
    show_metrics(wgi.read("corel20"), {"joint, multinomial": one_head}, ["accuracy"])


if __name__ == "__main__":
    main()
