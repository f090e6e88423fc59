"""`wgi evaluate` and `wgi report`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import wgi
from wgi.cli import options
from wgi.cli.bench_command import Table, Threshold, X, Y
from wgi.cli.experiment_support import (
    BRACKETS,
    Font,
    FontSize,
    Math,
    Out,
    Rename,
    Rerun,
    Width,
    draw,
    look_of,
)
from wgi.cli.options import (
    Classifier,
    Data,
    Force,
    IgnoreProvenance,
    InnerFolds,
    Json,
    MetricName,
    Ordered,
    ReadOptions,
    Scheduler,
    Seed,
    Settings,
    SharedGroups,
    Tune,
)
from wgi.cli.output import note, print_json, print_table, progress_bar, show
from wgi.core.errors import InputError

# Several processes pay where the folds outweigh starting them, and each can afford its copy of the data.
_FEWEST_VALUES_FOR_JOBS = 500_000
_MOST_VALUES_FOR_JOBS = 20_000_000
_MOST_JOBS = 4


def evaluate(
    data: Data,
    method: Annotated[
        list[str] | None,
        typer.Option("--method", "-m", help=f"{options.METHOD_HELP} The first seven by default. {BRACKETS}"),
    ] = None,
    test: Annotated[
        str | None, typer.Option(metavar="DATA", help="Test on this instead of on folds.")
    ] = None,
    test_labels: Annotated[str | None, typer.Option(help="A table of labels for --test.")] = None,
    shared_groups: SharedGroups = False,
    ignore_provenance: IgnoreProvenance = False,
    folds: Annotated[int | None, typer.Option(help="The number of folds; 10 by default.")] = None,
    fold_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column that says which fold tests each bag.")
    ] = None,
    splits: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="CLAM's splits_0.csv and so on, with ids under train and test."),
    ] = None,
    repeats: int = 1,
    seed: Seed = 0,
    jobs: Annotated[int | None, typer.Option(help="Processes for the folds; -1 for all cores.")] = None,
    ordered: Ordered = False,
    classifier: Classifier = None,
    settings: Settings = None,
    tune: Tune = None,
    inner_folds: InnerFolds = 5,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="METHOD",
            help="What the others are paired with: mean-var by default, or controls for each one's own.",
        ),
    ] = None,
    metric: MetricName = None,
    out: Out = None,
    rerun: Rerun = False,
    force: Force = False,
    width: Width = None,
    font: Font = None,
    font_size: FontSize = None,
    math: Math = False,
    rename: Rename = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Compare methods on the same folds: drawn, given, or the data's own split."""
    from wgi.experiments.evaluate.given_folds import clam_folds, column_folds
    from wgi.experiments.report import check_comparison_folder, write_comparison
    from wgi.io.options import Options
    from wgi.io.reading import read_with
    from wgi.methods.alignment import read_to_score

    look = look_of(locals(), out)
    params = options.method_params(settings, classifier)
    grid = options.tuning_grid(tune)
    if test is None and test_labels is not None:
        raise InputError("--test-labels needs --test")
    if sum(given is not None for given in (folds, fold_column, splits)) > 1:
        raise InputError("give only one of --folds, --fold-column and --splits")
    if out is not None:
        check_comparison_folder(
            out, options.input_files(reading, data, test, test_labels, splits), force=force
        )
    dataset = read_with(data, Options(**reading, fold_column=fold_column))
    chosen: Any = 10 if folds is None else folds
    if fold_column is not None:
        chosen = column_folds(dataset, fold_column)
    elif splits is not None:
        chosen = clam_folds(dataset, splits, reading.get("encoding", "utf-8"))
    tested = None
    if test is not None:
        alike = options.for_second_source(reading | {"task": dataset.task}, data, test, test_labels)
        tested = read_to_score(test, dataset.feature_names, **alike)
        if ignore_provenance:
            tested = replace(tested, provenance=None)
    with progress_bar(f"Evaluating {dataset.name}") as progress:
        comparison = wgi.compare(
            dataset,
            method,
            test=tested,
            shared_groups=shared_groups,
            folds=chosen,
            repeats=repeats,
            seed=seed,
            ordered=ordered,
            params=params,
            tune=grid,
            inner_folds=inner_folds,
            baseline=baseline,
            metric=metric,
            out=out,
            rerun=rerun,
            draw=False,
            jobs=_default_jobs(dataset, tested) if jobs is None else jobs,
            client=scheduler,
            progress=progress,
        )
    try:
        if as_json:
            print_json(comparison.summary.to_dict("records"))
            for sentence in comparison.notes:
                note(sentence)
        else:
            _print_comparison(comparison, dataset)
    finally:
        # A closed or full standard output must not cost the folder.
        if out is not None:
            write_comparison(comparison, out, look)
            note(f"wrote tables and plots to {out}")


def _print_comparison(comparison: Any, dataset: Any) -> None:
    from wgi.experiments.evaluate.report import remarks, summary_table, verdict

    summary = comparison.summary
    first = comparison.folds.iloc[0]
    n_folds = summary["folds"].max()
    size = f"{len(dataset.bags):,} bags, {dataset.bags.n_features:,} features"
    if n_folds > 1:
        show(f"{dataset.name}: {size}; {n_folds} folds")
    else:
        show(f"{dataset.name}: {size}; {first.n_train:,} to train and {first.n_test:,} to test")
    for sentence in remarks(comparison):
        show(sentence)
    print_table(summary_table(summary, comparison.task))
    if sentence := verdict(summary, comparison.task):
        show(sentence)


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The --out of bench or evaluate.")],
    threshold: Threshold = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="The method or solver to set the others against.")
    ] = None,
    width: Width = None,
    font: Font = None,
    font_size: FontSize = None,
    math: Math = False,
    rename: Rename = None,
    x: X = None,
    y: Y = None,
    table: Table = None,
    force: Force = False,
) -> None:
    """Draw a folder's tables and plots again from its stored rows."""
    draw(folder, look_of(locals(), folder), threshold=threshold, baseline=baseline, force=force)


def _default_jobs(dataset: Any, tested: Any) -> int:
    from wgi.core._engine.threads import n_threads

    has_folds = tested is None and not dataset.has_split
    n_values = dataset.bags.n_instances * dataset.bags.n_features
    if has_folds and _FEWEST_VALUES_FOR_JOBS < n_values < _MOST_VALUES_FOR_JOBS:
        return min(_MOST_JOBS, n_threads())
    return 1
