"""Several labels, numbers and many classes, on real data.

    python -m benchmarks.tasks DATA_FOLDER BIRDS_ARFF

The birds' 19 labels and their number of species a recording, in 10 folds; and one head on Corel20.
"""

import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import wgi
from benchmarks.measure import parser_for, show, target

METHODS = ["mean-var", "lifted", "auto"]


def summary(data: wgi.Dataset, methods: dict[str, Any], metrics: list[str]) -> Any:
    table = wgi.evaluate(data, methods).set_index("method")[metrics]
    show(table.round(3).reset_index().to_dict("records"))
    return table


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("folder", type=Path, help="the folder of public .npz files")
    parser.add_argument("birds", type=Path, help="miml_birds.arff")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    birds = wgi.read(arguments.birds)
    named = {name: name for name in METHODS}
    labels = summary(birds, named, ["auc", "average_precision", "hamming_loss"])

    counts = replace(birds, labels=birds.require_labels().sum(axis=1), task="regression", label_names=None)
    # At its defaults, mean-var is thrown by a few outlying recordings, so it also gets its best chance.
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-1, 4, 11)))
    tuned = wgi.make_method("mean-var", task="regression", robust=True, classifier=ridge)
    species = summary(counts, named | {"mean-var, robust and tuned": tuned}, ["rmse", "mae", "r2"])

    corel = wgi.read(arguments.folder / "corel20.npz")
    one_head = wgi.make_method("joint", loss="multinomial")
    accuracy = summary(corel, {"joint, multinomial": one_head}, ["accuracy"])["accuracy"].iloc[0]
    spreads = one_head.fit(corel.bags, corel.labels).decision_function(corel.bags).std(axis=0)
    met = [
        target("auto − mean-var, macro AUC", labels["auc"]["auto"] - labels["auc"]["mean-var"], at_least=0),
        target(
            "auto − the better mean-var, R²",
            species["r2"]["auto"] - species["r2"].filter(like="mean-var").max(),
            at_least=0,
        ),
        target("One head on Corel20, accuracy", accuracy, at_least=0.55),
        target("The least spread of a class's score there", spreads.min(), at_least=0.01),
    ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
