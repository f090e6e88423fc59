"""Comparing methods on the same folds."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from wgi.core._engine.compiled import working_seconds
from wgi.core._engine.lazy import map_checksum, on_same_maps
from wgi.core._engine.limits import TooLargeError
from wgi.core._engine.process_state import recording_warnings
from wgi.core.bags import Bags
from wgi.core.errors import InputError, placed, warn
from wgi.core.targets import Targets
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset, ids_of, usable_part
from wgi.estimators.base import ScoringClassifier, class_scores, decide, final_step, unwrap
from wgi.estimators.validation import fit_with_groups
from wgi.experiments.children import Progress, results
from wgi.experiments.evaluate.folds import Fold, make_folds, warn_of_leaks
from wgi.experiments.evaluate.methods import Lineup, Methods
from wgi.experiments.evaluate.metrics import columns_of
from wgi.experiments.evaluate.outcomes import Outcome, store_outcome, stored_outcomes
from wgi.experiments.evaluate.rows import BASELINE, Comparison
from wgi.experiments.identity import fingerprint, own_code
from wgi.experiments.report import COMPARISON_FILES, protect_inputs, write_comparison
from wgi.experiments.row_store import FOLD_ROWS, note_resuming
from wgi.io.files import AnyPath
from wgi.io.reading import read
from wgi.methods.alignment import as_y, columns_like, spelled_like, targets_of, with_features
from wgi.methods.brackets import spelled
from wgi.methods.metrics import class_metrics, matrix_metrics, metric_of, warn_of_imbalance
from wgi.methods.prediction import named_columns
from wgi.methods.tuning import INNER_FOLDS

_Tested = tuple[dict[str, float], dict[str, Array]]


def evaluate(data: Any, methods: Methods = None, **options: Any) -> pd.DataFrame:
    """Compare methods on the same folds, and give the summary alone.

    Parameters
    ----------
    data : Dataset, (bags, labels), or anything that `read` takes
        Its groups are kept whole, and the intervals count them. With a split of its own there is one fold.
        Bags without a label, and a `val` part, are left out.
    methods : str, list of str, or dict of titles to names or estimators, optional
        A name may carry options, and a list gives a method for each value: `joint[C=[0.1,1],n_heads=2]`.
        By default, the usual methods that can serve the task.
    **options
        The options of `compare`.

    Returns
    -------
    DataFrame
        A row a method, with its metrics, `fit_seconds`, and its `difference` from the baseline between
        `difference_low` and `difference_high`. It is `compare(data, methods, **options).summary`.
    """
    return compare(data, methods, **options).summary


def compare(
    data: Any,
    methods: Methods = None,
    *,
    test: Any = None,
    folds: int = 10,
    repeats: int = 1,
    seed: int = 0,
    ordered: bool = False,
    task: str | None = None,
    params: Mapping[str, Any] | None = None,
    tune: Mapping[str, Iterable[Any]] | None = None,
    inner_folds: int = INNER_FOLDS,
    baseline: str | None = None,
    metric: str | None = None,
    out: AnyPath | None = None,
    rerun: bool = False,
    draw: bool = True,
    jobs: int = 1,
    client: Any = None,
    progress: Progress | None = None,
) -> Comparison:
    """Fit and test each method on the same folds, with all preprocessing and tuning inside the fold.

    Parameters
    ----------
    data : Dataset, (bags, labels), or anything that `read` takes
        Its groups are kept whole, and the intervals count them. With a split of its own there is one fold.
        Bags without a label, and a `val` part, are left out.
    methods : str, list of str, or dict of titles to names or estimators, optional
        A name may carry options, and a list gives a method for each value: `joint[C=[0.1,1],n_heads=2]`.
        By default, the usual methods that can serve the task.
    test : like `data`, optional
        Test on this instead of on folds. Its features and labels are matched to those of `data` by name.
    folds : int, default=10
        The number of folds. They share out evenly each class, each label (the rarest first), or each
        target's ranks (in up to ten bins).
    repeats : int, default=1
        How often the folds are drawn.
    seed : int, default=0
        The seed of the folds and of the named methods.
    ordered : bool, default=False
        A bag's instances are a sequence, so the named methods add their position.
    task : {"classification", "multilabel", "regression"}, optional
        For data that do not say.
    params : dict, optional
        Each goes to the named methods that take it, though a baseline keeps its statistic. A key such as
        `lda.n_heads` goes to one method and prevails over `n_heads`, and options in brackets prevail over
        both.
    tune : dict of str to list, optional
        Values to choose among inside each training part, with keys as in `params`. The metric follows any
        `class_weight`. A tie goes to the task's first metric, then for classes to AUC, then to the first
        value.
    inner_folds : int, default=5
        The folds on which `tune` chooses. They keep groups whole.
    baseline : str, optional
        The method to pair the others with, which is added if it is not among them. By default it is
        `mean-var`, which is added only for `out`. `controls` pairs `joint` with `mean`, `convex` with
        `mean-cov`, `weighted` with `weighted[max_strength=1]`, and `lda` and `softmax` with their own
        statistic unweighted. A control takes the options in its method's brackets that it has, except another
        method's `max_iter`, and its classifier is otherwise logistic.
    metric : str, optional
        What the differences, their intervals and `tune` go by; by default the task's first. Classes have
        `accuracy`, `balanced_accuracy` and `auc`; several labels `auc`, `average_precision` and
        `hamming_loss`; and numbers `rmse`, `mae` and `r2`. Without it, a class with at most a fifth of the
        bags of another gets a warning.
    out : path, optional
        A folder whose `folds.jsonl` gets each fit as it finishes. A fit is not repeated if that file holds it
        for the same data, fold, settings, wgi code and versions of NumPy, SciPy and scikit-learn. A model
        that holds a function or another library's object is always fitted again.
    rerun : bool, default=False
        Repeat the fits that `out` holds.
    draw : bool, default=True
        Write the tables and plots of `report` to `out` too.
    jobs : int, default=1
        The number of processes for the folds, or -1 for all cores.
    client : distributed.Client or str, optional
        Run the folds on this Dask cluster instead.
    progress : callable, optional
        It is called with the numbers of fits done and due, as they finish.

    Returns
    -------
    Comparison
        Each fold's metrics and predictions, and their `summary`.

    Notes
    -----
    **Metrics** are computed in each fold, and the folds are averaged. AUC, average precision, RMSE, MAE and
    R² are plain means over the classes (each against the rest), labels or targets, so among several targets
    the largest counts most in RMSE and MAE. The Hamming loss is the fraction of (bag, label) pairs that are
    wrong. A label or target that is constant in a test fold is left out of its AUC, average precision or R²,
    and a fold of one class has no balanced accuracy or AUC. A fold with no value is left out of the mean.
    `fit_seconds` includes any search, but not the time in which numba compiles.

    **Intervals** over folds are t intervals with Nadeau and Bengio's correction. They have at most one degree
    of freedom for every four groups, a ratio set by simulation. Repeats test the same bags again, so they add
    degrees of freedom but do not divide the variance. On one split, the interval is the jackknife over whole
    test groups on the metric's linear approximation (DeLong's, for AUC), where unequal groups and rare
    classes count for fewer degrees of freedom.

    **Leaks** get a warning: a group in both the training and the test part, a test bag that is identical to a
    training bag, and `test` without groups where `data` has them. Bag ids count as groups if their column
    names a person or an animal, as `patient_id`, `case_id`, `speaker` and `mouse` do.

    **A scikit-learn search** may be a method, a step of one, or its `classifier`. The data's groups reach its
    splitter and any wgi method inside it, so give it a splitter such as `GroupKFold`: a plain `cv=5` ignores
    them. When you call its `fit` yourself, they reach the methods only with scikit-learn's metadata routing
    on.

    References
    ----------
    - Nadeau and Bengio, Inference for the generalization error (2003).
    - DeLong, DeLong and Clarke-Pearson, Comparing the areas under two or more correlated receiver operating
      characteristic curves: a nonparametric approach (1988).
    """
    if out is not None and draw:
        protect_inputs(out, COMPARISON_FILES, [data, test])
    task = (params or {}).get("task", task)
    train = as_dataset(data, task) if test is None else _part_of(as_dataset(data, task), "train")
    # The labels are judged once, as a whole: a fold's share of them could look otherwise.
    targets = targets_of(train, task)
    main = metric_of(targets.task, metric)
    if metric is None:
        warn_of_imbalance(targets)
    # Asking for the default changes no stored row.
    metric = None if main == metric_of(targets.task) else main.name
    lineup = Lineup(
        methods,
        # A report shows each method's difference from a baseline, so it needs one.
        BASELINE if baseline is None and out is not None else baseline,
        shared={"ordered": ordered, "random_state": seed, "task": targets.task},
        params=params or {},
        tune=tune or {},
        inner_folds=inner_folds,
        metric=metric,
    )
    if test is None:
        tested = train
        parts = make_folds(replace(train, task=targets.task), folds=folds, repeats=repeats, seed=seed)
    else:
        tested = _part_of(as_dataset(test, targets.task), "test")
        tested = with_features(tested, train.feature_names, train.bags.n_features, train.provenance)
        parts = [Fold(0, 0, np.arange(len(train.bags)), np.arange(len(tested.bags)))]
    labels = _truth(train, targets, tested)
    warn_of_leaks(train, tested, parts)
    pairs = [(name, part) for part in parts for name in lineup.models]
    work = [
        partial(_run_fold, name, lineup.models[name], train, targets, tested, labels, part)
        for name, part in pairs
    ]
    if jobs != 1 and client is None:
        checksums = [(part.bags, map_checksum(part.bags)) for part in {train, tested}]
        work = [partial(on_same_maps, checksums, job) for job in work]

    done: dict[int, Outcome | TooLargeError] = {}
    if out is not None:
        path = Path(out, FOLD_ROWS)
        test_bags = None if tested is train else tested.bags
        code = own_code(), [version(name) for name in ("numpy", "scipy", "scikit-learn")]
        test_side = test_bags, labels, ids_of(tested), tested.groups
        data_id = fingerprint(code, train.bags, targets, train.groups, test_side)
        model_ids = {name: fingerprint(name, model) for name, model in lineup.models.items()}
        runs = [fingerprint(data_id, model_ids[name], part) for name, part in pairs]
        done |= {} if rerun else stored_outcomes(path, runs)
        note_resuming(len(done), len(work), "fits", path)
    waiting = [position for position in range(len(work)) if position not in done]
    for place, outcome in results([work[position] for position in waiting], jobs, client):
        done[waiting[place]] = outcome
        if out is not None and isinstance(outcome, Outcome):
            store_outcome(path, runs[waiting[place]], outcome)
        if progress:
            progress(len(done), len(work))
    outcomes = [(name, done[position]) for position, (name, _) in enumerate(pairs)]
    grouped_by = None if tested.groups is None else tested.roles.get("group", "the data's groups")
    comparison = Comparison(
        *_gather(outcomes, len(parts)), targets.task, lineup.baselines, metric, grouped_by
    )
    if lacking := comparison.folds[main.name].isna().groupby(comparison.folds["method"]).sum().min():
        warn(
            f"The labels do not vary in {lacking} of {len(parts)} test folds, so those have no {main.name} "
            "and are left out of it: use fewer folds."
        )
    if out is not None and draw:
        write_comparison(comparison, out)
    return comparison


def as_dataset(data: Any, task: str | None = None) -> Dataset:
    if isinstance(data, tuple) and len(data) == 2:
        data = Dataset(*data)
    return usable_part(data if isinstance(data, Dataset) else read(data, task=task))


def _part_of(data: Dataset, part: str) -> Dataset:
    if not data.has_split:
        return data
    warn(f"{data.name} has a split of its own, so only its {part} part is used.")
    return data.subset(np.asarray(data.split) == part)


def _truth(train: Dataset, targets: Targets, test: Dataset) -> Array:
    """What the predictions are held against: classes as text, or else (n, columns) in the training order."""
    if targets.task != "classification":
        return columns_like(test, targets.task, train.label_names, targets.n_scores)
    if test is train:
        return targets.labels.astype(str)
    if test.require_labels().shape[1:] > (1,):
        raise InputError(f"{test.name} has several labels a bag, but {train.name} has one class")
    return spelled_like(test.require_labels(), targets.names, test.name)


def _run_fold(
    name: str, template: Any, train: Dataset, targets: Targets, tested: Dataset, labels: Array, fold: Fold
) -> Outcome | TooLargeError:
    inside = train.subset(fold.train)
    outside = tested.bags[fold.test]
    truth = labels[fold.test]
    with recording_warnings() as warned:
        try:
            started = working_seconds()
            model = fit_with_groups(clone(template), inside.bags, as_y(targets[fold.train]), inside.groups)
            seconds = working_seconds() - started
            if targets.task == "classification":
                measured, columns = _test_classes(model, outside, truth, warn_of_absent=tested is train)
            else:
                measured, columns = _test_columns(model, outside, truth, targets)
        except TooLargeError as error:
            return error
        except ValueError as error:
            raise placed(error, f"{name}, in fold {fold.fold}") from error
    place = {"method": name, "repeat": fold.repeat, "fold": fold.fold}
    row = place | {"n_train": len(fold.train), "n_test": len(fold.test)} | measured | {"fit_seconds": seconds}
    if chosen := getattr(unwrap(model).search, "best_params_", None):
        row["chosen"] = spelled(chosen)
    keys = {"bag": ids_of(tested), "group": tested.groups}
    known = {name: values[fold.test].astype(str) for name, values in keys.items() if values is not None}
    return Outcome(row, pd.DataFrame(place | known | columns), warned)


def _test_classes(model: Any, bags: Bags, truth: Array, *, warn_of_absent: bool) -> _Tested:
    scores = class_scores(model, bags)
    classes = np.asarray(model.classes_).astype(str)
    if warn_of_absent and (absent := sorted(set(truth.tolist()) - set(classes.tolist()))):
        warn(f"No bag of class {absent[0]!r} was left to train on.")
    is_ours = isinstance(final_step(model), ScoringClassifier)
    predicted = classes[decide(scores)] if is_ours else np.asarray(model.predict(bags)).astype(str)
    by_class = zip(classes[-scores.shape[1] :], scores.T, strict=True)
    columns = {"label": truth, "prediction": predicted} | {f"score_{c}": column for c, column in by_class}
    return class_metrics(truth, predicted, scores, classes), columns


def _test_columns(model: Any, bags: Bags, truth: Array, targets: Targets) -> _Tested:
    found = {"label": truth, "prediction": np.asarray(model.predict(bags)).reshape(len(bags), -1)}
    if targets.task == "multilabel":
        found["score"] = class_scores(model, bags)
    columns: dict[str, Array] = {}
    for kind, values in found.items():
        if values.shape != truth.shape or (kind == "prediction" and not np.isfinite(values).all()):
            raise InputError(f"the model must give {truth.shape[1]} finite {kind}s for each bag")
        columns |= named_columns(kind, values, targets.names)
    return matrix_metrics(targets.task, *columns_of(pd.DataFrame(columns))), columns


def _gather(
    outcomes: list[tuple[str, Any]], n_folds: int
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, str]]:
    """The folds, the predictions, and why each method that was too large is left out."""
    refused = {name: str(outcome) for name, outcome in outcomes if isinstance(outcome, TooLargeError)}
    finished = [(name, item) for name, item in outcomes if isinstance(item, Outcome) and name not in refused]
    if not finished:
        raise TooLargeError(next(iter(refused.values())))
    for name, reason in refused.items():
        warn(f"{name} was left out. {reason}")
    warned = Counter((name, *warning) for name, item in finished for warning in item.warned)
    for (name, category, message), count in warned.items():
        warn(f"{name}, in {count} of {n_folds} folds: {message}", category)
    predictions = pd.concat([item.predictions for _, item in finished], ignore_index=True)
    return pd.DataFrame([item.row for _, item in finished]), predictions, refused
