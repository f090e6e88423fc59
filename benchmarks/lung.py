"""Real slides: lung adenocarcinoma against squamous-cell carcinoma, on published and on patient-wise folds.

    python -m benchmarks.lung SLIDES --labels TABLE --splits FOLDER --out DIR [--method NAME]...

The slides are TCGA's, as HIPT (Chen et al. 2022) encoded and split them. Its terms are Apache 2.0 with the
Commons Clause. Later commits hold only Git LFS pointers to the slides, so take them from an early one:

    git clone --filter=blob:none --no-checkout https://github.com/mahmoodlab/HIPT && cd HIPT
    SLIDES=3-Self-Supervised-Eval/embeddings_slide_lib/vit256mean_tcga_slide_embeddings
    TABLE=2-Weakly-Supervised-Subtyping/dataset_csv/tcga_lung_subset.csv.zip
    FOLDER=2-Weakly-Supervised-Subtyping/splits/10foldcv_subtype/tcga_lung
    git checkout c22f0ecf40fe6bba965e7c79d48808d1cf6a66c8 -- $SLIDES
    git checkout 780fafaed2e5b112bc1ed6e78852af1fe6714342 -- $TABLE $FOLDER

SLIDES may instead be an .npz file with ids, labels and groups, and then needs no TABLE. The script needs
`torch`. Each fit's row is kept in DIR, so a run can be resumed.
"""

from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import wgi
from benchmarks.fits import Rows, accuracy, rows_for
from benchmarks.measure import parser_for, show
from benchmarks.probes import PAIRS, PROBES, time_share, warm_up
from wgi.datasets import Dataset
from wgi.datasets.dataset import ids_of
from wgi.experiments.evaluate.design import Design
from wgi.experiments.evaluate.rows import Comparison


def read_slides(slides: Path, labels: Path | None) -> Dataset:
    """In order of their ids, so that either source gives the same folds. The folder has other organs too."""
    if labels is None:
        data = wgi.read(slides)
    else:
        table = pd.read_csv(labels, usecols=["case_id", "slide_id", "oncotree_code"])
        data = wgi.read(slides, labels=table, label_column="oncotree_code").labelled_part()
    data = data.subset(np.argsort(ids_of(data)))
    return replace(data, bags=data.bags.load())


def comparison_of(design: Design, rows: Rows) -> Comparison:
    """The rows as `wgi.compare` would hold them, whose interval counts patients and allows for overlaps."""
    positive = design.targets.names[1]
    folds = []
    predictions = []
    for method, own in rows.items():
        for fold, row in zip(design.folds, own, strict=True):
            test = design.tested.subset(fold.test)
            place = {"method": method, "repeat": fold.repeat, "fold": fold.fold}
            columns = {"bag": test.ids, "group": test.groups, "label": test.labels}
            predictions.append(pd.DataFrame(place | columns | {f"score_{positive}": row["probabilities"]}))
            auc = roc_auc_score(test.labels == positive, row["probabilities"])
            folds.append(place | {"n_train": len(fold.train), "n_test": len(fold.test), "auc": auc})
    table = pd.DataFrame(folds).assign(accuracy=np.nan, balanced_accuracy=np.nan, fit_seconds=np.nan)
    return Comparison(table, pd.concat(predictions, ignore_index=True), {}, metric="auc")


def show_protocol(name: str, design: Design, rows: Rows) -> None:
    comparison = comparison_of(design, rows)
    lines = []
    for own in comparison.summary.to_dict("records"):
        method = own["method"]
        line = {name: method, "AUC": f"{own['auc']:.3f}", "Accuracy": f"{accuracy(rows[method]):.1f}"}
        line["Log loss"] = f"{fmean(row['log_loss'] for row in rows[method]):.3f}"
        line["Seconds"] = f"{fmean(row['seconds'] for row in rows[method]):.1f}"
        if "attention" in rows:
            line["Share of attention's search"] = f"{time_share(rows, method):.2f}"
        lines.append(line)
    show(lines)
    for ours, theirs in PAIRS:
        if ours in rows and theirs in rows:
            paired = replace(comparison, baselines={ours: theirs}).summary.set_index("method")
            gain = paired.filter(like="difference").loc[ours]
            print("{} − {}: {:+.3f} ({:+.3f}, {:+.3f})".format(ours, theirs, *gain))
    print(*design.notes, "", sep="\n")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("slides", type=Path)
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--splits", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True, help="the folder of per-fold rows")
    parser.add_argument("--method", action="append", choices=list(PROBES), help="only this probe")
    arguments = parser.parse_args()
    methods = {name: PROBES[name] for name in arguments.method or PROBES}
    data = read_slides(arguments.slides, arguments.labels)
    warm_up(methods)
    for name, folds in {"Published splits": arguments.splits, "Patient-wise folds": 10}.items():
        design = Design.of(data, None, None, folds=folds, repeats=1, seed=0, shared_groups=True)
        fits = [(design.train, fold) for fold in design.folds]
        show_protocol(name, design, rows_for(arguments.out / "lung.jsonl", name, fits, methods))


if __name__ == "__main__":
    main()
