"""Comparing methods on the same folds."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from wgi.core._engine.lazy import is_memory_mapped
from wgi.core._engine.limits import TooLargeError
from wgi.core.bags import Bags
from wgi.core.errors import InputError, warn
from wgi.experiments.children import Progress, results
from wgi.experiments.evaluate.design import Design
from wgi.experiments.evaluate.methods import Lineup, Methods
from wgi.experiments.evaluate.outcomes import Outcome, outcome_of, store_outcome, stored_outcomes
from wgi.experiments.evaluate.rows import BASELINE, Comparison
from wgi.experiments.identity import fingerprint
from wgi.experiments.report import check_comparison_folder, write_comparison
from wgi.experiments.row_store import FOLD_ROWS, note_resuming
from wgi.io.files import AnyPath
from wgi.methods.metrics import default_metric, default_metric_note, metric_of
from wgi.methods.tuning import INNER_FOLDS


def evaluate(data: Any, methods: Methods = None, **options: Any) -> pd.DataFrame:
    """Compare methods on the same folds, and give the summary alone.

    Parameters
    ----------
    data : Dataset, (bags, labels), or anything that `read` takes
        Its groups are kept whole, and the intervals count them. With a split of its own there is one fold.
        Bags without a label, and a `val` part, are left out.
    methods : str, list of str, or dict of titles to names or estimators, optional
        A name may carry options, and a list gives a method for each value: `joint[C=[0.1,1],n_heads=2]`.
        A name may also be `file.py:function`, a function that returns an estimator.
        By default, the usual methods that can serve the task.
    **options
        The options of `compare`.

    Returns
    -------
    DataFrame
        A row a method, with its metrics, `fit_seconds`, and its `difference` from the baseline between
        `difference_low` and `difference_high`. It is `compare(data, methods, **options).summary`.
        The comparison's notes go to the logger `wgi`.
    """
    comparison = compare(data, methods, **options)
    for note in comparison.notes:
        # At this level it shows in a program that has not set up logging.
        logging.getLogger("wgi").warning(note)
    return comparison.summary


def compare(
    data: Any,
    methods: Methods = None,
    *,
    test: Any = None,
    shared_groups: bool = False,
    folds: Any = 10,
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
    force: bool = False,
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
        A name may also be `file.py:function`, a function that returns an estimator.
        By default, the usual methods that can serve the task.
    test : like `data`, optional
        Test on this instead of on folds. Its features and labels are matched to those of `data` by name.
    shared_groups : bool, default=False
        Go on where the data's split, `test` or a given fold has a group on both sides, as a within-subject
        design or a published split may. The notes then say how many. Otherwise that is an error.
    folds : int, splitter, list of (train, test) pairs, or path, default=10
        The number of folds. They share out evenly each class, each label (the rarest first), or each
        target's ranks (in up to ten bins). Or the folds themselves, which replace any split of the data's: a
        scikit-learn splitter, which gets the labels and groups; pairs of positions or masks among all the
        bags; or a folder of CLAM's `splits_0.csv` and so on, whose `val` parts are not used.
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
        `hamming_loss`; and numbers `rmse`, `mae` and `r2`. Where a class has at most a fifth of the
        training bags of another, the default is `balanced_accuracy`.
    out : path, optional
        A folder whose `folds.jsonl` gets each fit as it finishes. A fit is not repeated if that file holds it
        for the same data, fold, settings, wgi code and versions of NumPy, SciPy and scikit-learn. A model
        that holds a function or another library's object is always fitted again, unless it is named as
        `file.py:name`: then an edit to that file or a module of yours that it imports, or another version of
        any library, fits it again.
    rerun : bool, default=False
        Repeat the fits that `out` holds.
    draw : bool, default=True
        Write the tables and plots of `report` to `out` too.
    force : bool, default=False
        Replace files in `out` that have a report's names, but are not an earlier comparison's.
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

    The AUC of three or more classes ranks the bags by each class's probability or, for a model that has none,
    by the margin of its score over the best other class's. Their balanced accuracy is the mean over the
    classes of each one's mean recall, so that a class that few folds hold still counts in full.

    **Intervals** over folds are t intervals with Nadeau and Bengio's correction. They have at most one degree
    of freedom for every four groups, a ratio set by simulation. Repeats test the same bags again, so they add
    degrees of freedom but do not divide the variance. On one split, the interval is the jackknife over whole
    test groups on the metric's linear approximation (DeLong's, for AUC), where unequal groups and rare
    classes count for fewer degrees of freedom. Given folds count as so many repeats as they test a bag on
    average. Where several test one group, the interval is at least the jackknife's over all their test bags.

    **Leaks.** Folds keep a group whole, and the copies of a bag together. A given test part stays whole, and
    its copies are left out of training. Its groups are matched to the training part's whatever their case,
    punctuation and leading zeros; if only one side has groups, that needs `shared_groups` too. Bag ids count
    as groups if their column names a person or an animal, as `patient_id`, `speaker` and `mouse` do.

    **A scikit-learn search** may be a method, a step of one, or its `classifier`. The data's groups reach its
    splitter and any wgi method inside it, and a plain `cv=5` becomes five folds that keep them whole.

    References
    ----------
    - Nadeau and Bengio, Inference for the generalization error (2003).
    - DeLong, DeLong and Clarke-Pearson, Comparing the areas under two or more correlated receiver operating
      characteristic curves: a nonparametric approach (1988).
    """
    if out is not None and draw:
        check_comparison_folder(out, [data, test], force=force)
    task = (params or {}).get("task", task)
    design = Design.of(data, test, task, folds=folds, repeats=repeats, seed=seed, shared_groups=shared_groups)
    task = design.targets.task
    notes = list(design.notes)
    if metric is None and (note := default_metric_note(design.training_targets)):
        notes.append(note)
    main = metric_of(task, metric or default_metric(design.training_targets))
    lineup = Lineup(
        methods,
        # A report shows each method's difference from a baseline, so it needs one.
        BASELINE if baseline is None and out is not None else baseline,
        shared={"ordered": ordered, "random_state": seed, "task": task},
        params=params or {},
        tune=tune or {},
        inner_folds=inner_folds,
        metric=main.name,
    )
    path = None if out is None else Path(out, FOLD_ROWS)
    outcomes = _outcomes(design, lineup, path, rerun=rerun, jobs=jobs, client=client, progress=progress)
    comparison = Comparison(
        *_gather(outcomes, len(design.folds)),
        task=task,
        baselines=lineup.baselines,
        metric=None if main == metric_of(task) else main.name,
        grouped_by=design.grouped_by,
        notes=tuple(notes),
    )
    n_lacking = comparison.folds[main.name].isna().groupby(comparison.folds["method"]).sum().min()
    is_over_classes = main.name == "balanced_accuracy" and len(design.targets.names) > 2
    if n_lacking and not is_over_classes:
        warn(
            f"The labels do not vary in {n_lacking} of {len(design.folds)} test folds, so those have no "
            f"{main.name} and are left out of it: use fewer folds."
        )
    if out is not None and draw:
        write_comparison(comparison, out)
    return comparison


def _outcomes(
    design: Design,
    lineup: Lineup,
    path: Path | None,
    *,
    rerun: bool,
    jobs: int,
    client: Any,
    progress: Progress | None,
) -> list[tuple[str, Outcome | TooLargeError]]:
    """Each method's title and outcome on each fold. The file `path` gets the new ones, and has the old."""
    pairs = [(title, fold) for fold in design.folds for title in lineup.entries]
    work = [partial(outcome_of, title, lineup.entries[title], design, fold) for title, fold in pairs]
    if jobs != 1 and client is None:
        mapped = [part.bags for part in {design.train, design.tested} if is_memory_mapped(part.bags)]
        known = fingerprint(mapped)
        work = [partial(_on_same_maps, mapped, known, job) for job in work]

    done: dict[int, Outcome | TooLargeError] = {}
    if path is not None:
        data_id = design.fingerprint()
        model_ids = {title: fingerprint(title, entry.identity) for title, entry in lineup.entries.items()}
        runs = [fingerprint(data_id, model_ids[title], fold) for title, fold in pairs]
        if not rerun:
            done.update(stored_outcomes(path, runs))
        note_resuming(len(done), len(work), "fits", path)
    waiting = [position for position in range(len(work)) if position not in done]
    with closing(results([work[position] for position in waiting], jobs, client)) as finished:
        for place, outcome in finished:
            position = waiting[place]
            done[position] = outcome
            if path is not None and isinstance(outcome, Outcome):
                store_outcome(path, runs[position], outcome)
            if progress:
                progress(len(done), len(work))
    return [(title, done[position]) for position, (title, _) in enumerate(pairs)]


def _on_same_maps(mapped: list[Bags], known: str, job: Callable[[], Any]) -> Any:
    """`job()` in a child process, to which joblib sends a memory map as the name of its file."""
    if fingerprint(mapped) != known:
        raise InputError("a memory-mapped file has changed since it was opened: read the data again")
    return job()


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
