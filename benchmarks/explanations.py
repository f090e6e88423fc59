"""How well weights and shares rank held-out instances whose own labels are known.

    python -m benchmarks.explanations --out DIR

Each fold's row is appended to DIR/explanations.jsonl, and finished folds are skipped.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

import wgi
from benchmarks.measure import Row, parser_for, show, store_row, stored_rows
from wgi.datasets import Dataset
from wgi.experiments.evaluate.folds import Fold, make_folds

METHODS = ["weighted", "lda", "joint", "convex", "softmax", "lifted", "auto"]
WITNESSES = (3, 8, 9)
N_BAGS = 200
BAG_SIZE = 10

Parts = list[tuple[Dataset, Fold]]


def hockey() -> Parts:
    data = wgi.read("hockey")
    data = replace(data, informative=data.instance_labels == 1)
    return [(data, fold) for fold in make_folds(data, folds=10)]


def digit_bags(witness: int) -> Parts:
    """Bags of images, of which every other one holds one or two of `witness`. No test image is trained on."""
    images, digits = load_digits(return_X_y=True)
    rng = np.random.default_rng(witness)
    labels = np.arange(2 * N_BAGS) % 2
    chosen = []
    for pool in np.array_split(rng.permutation(len(digits)), 2):
        witnesses = pool[digits[pool] == witness]
        others = pool[digits[pool] != witness]
        for count in labels[:N_BAGS] * rng.integers(1, 3, N_BAGS):
            drawn = rng.choice(witnesses, count, replace=False)
            chosen.append(np.append(drawn, rng.choice(others, BAG_SIZE - count, replace=False)))
    data = Dataset(
        wgi.Bags(list(images[chosen])),
        labels,
        split=np.repeat(["train", "test"], N_BAGS),
        informative=(digits[chosen] == witness).ravel(),
    )
    return [(data, make_folds(data)[0])]


def explained(method: str, data: Dataset, fold: Fold) -> Row:
    """A number for each held-out instance, of each kind that `method` gives."""
    train = data.subset(fold.train)
    test = data.subset(fold.test)
    model = wgi.make_method(method).fit(train.bags, train.labels)
    found = wgi.explain(model, test.bags)
    sizes = test.bags.sizes
    truth = np.split(np.asarray(data.informative), data.bags.offsets[1:-1])
    # Relative to no weighting, so that bags of different sizes compare.
    weights = found.weights * np.repeat(sizes, sizes)[:, None]
    if weights.shape[1] > 1:
        # Each head counts by the size of the classifier that reads it.
        weights = np.linalg.norm(weights * np.linalg.norm(model[-1].w_[0], axis=0), axis=1)
    return {
        "accuracy": model.score(test.bags, test.labels),
        "truth": np.concatenate([truth[bag] for bag in fold.test]).tolist(),
        "sizes": sizes.tolist(),
        "weights": weights.ravel().tolist(),
        "shares": None if found.importance is None else found.importance[:, 0].tolist(),
    }


def aucs(rows: list[Row], kind: str) -> str:
    """Pooled over all instances, and in brackets the mean within each bag that holds both kinds."""
    if rows[0][kind] is None:
        return "–"
    truth, values, sizes = (np.concatenate([row[key] for row in rows]) for key in ("truth", kind, "sizes"))
    by_bag = zip(*(np.split(column, np.cumsum(sizes)[:-1]) for column in (truth, values)), strict=True)
    within = fmean(roc_auc_score(own, found) for own, found in by_bag if own.any() and not own.all())
    return f"{roc_auc_score(truth, values):.2f} ({within:.2f})"


def lines(path: Path, name: str, parts: Parts) -> Iterator[Row]:
    stored = {(row["data"], row["method"], row["fold"]): row for row in stored_rows(path)}
    for method in METHODS:
        rows: list[Row] = []
        for data, fold in parts:
            if (row := stored.get((name, method, fold.fold))) is None:
                row = {"data": name, "method": method, "fold": fold.fold} | explained(method, data, fold)
                store_row(path, row)
            rows.append(row)
        yield {
            "Data": name,
            "Method": method,
            "Bag accuracy": f"{100 * fmean(row['accuracy'] for row in rows):.0f}",
            "Weights": aucs(rows, "weights"),
            "Shares": aucs(rows, "shares"),
        }


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the folder of per-fold rows")
    args = parser.parse_args()
    path = args.out / "explanations.jsonl"
    sets = {"hockey": hockey()}
    sets |= {f"witness {witness}": digit_bags(witness) for witness in WITNESSES}
    show([line for name, parts in sets.items() for line in lines(path, name, parts)])


if __name__ == "__main__":
    main()
