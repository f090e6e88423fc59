"""`wgi evaluate`, `wgi bench` and `wgi report`."""

from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

import typer

import wgi
from wgi.cli import options
from wgi.cli.model_commands import InnerFolds, MetricName, Tune, tuning_grid
from wgi.cli.options import Classifier, Data, Json, Ordered, ReadOptions, Scheduler, Seed, Settings
from wgi.cli.output import note, print_json, print_table, progress_bar, show
from wgi.core.errors import InputError
from wgi.io.files import require_writable

_BRACKETS = "Options go in brackets, where a list sweeps: NAME[key=1,other=[1,2]]."

Out = Annotated[
    Path | None, typer.Option("--out", "-o", metavar="DIR", help="A folder for rows, tables and plots.")
]
Rerun = Annotated[bool, typer.Option("--rerun", help="Repeat the work that --out already holds.")]
Threshold = Annotated[
    float,
    typer.Option(
        "--threshold",
        "--profile-threshold",
        help="In the profile, solved is this near the best objective, relatively.",
    ),
]
Width = Annotated[float | None, typer.Option(metavar="INCHES", help="Each figure's width.")]
Font = Annotated[str | None, typer.Option(metavar="NAME", help="The figures' font, such as serif.")]
FontSize = Annotated[
    float | None, typer.Option(metavar="POINTS", help="The figures' type size; 8 by default.")
]
Math = Annotated[
    bool, typer.Option("--math", help="Set what stands between dollar signs in names as mathematics.")
]
Rename = Annotated[
    list[str] | None,
    typer.Option(metavar="'OLD -> NEW'", help="Another name to show in the tables and plots."),
]
X = Annotated[list[str] | None, typer.Option("--x", help="Draw curves by seconds or iterations; repeatable.")]
Y = Annotated[
    list[str] | None,
    typer.Option("--y", help="Draw suboptimality, gap, holdout or a solver's own metric; repeatable."),
]


def evaluate(
    data: Data,
    method: Annotated[
        list[str] | None,
        typer.Option("--method", "-m", help=f"{options.METHOD_HELP} The first seven by default. {_BRACKETS}"),
    ] = None,
    test: Annotated[
        str | None, typer.Option(metavar="DATA", help="Test on this instead of on folds.")
    ] = None,
    test_labels: Annotated[str | None, typer.Option(help="A table of labels for --test.")] = None,
    folds: int = 10,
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
    """Compare methods on the same folds, or on the data's own split."""
    from wgi.experiments.report import COMPARISON_FILES, write_comparison

    given = dict(locals())
    params = options.method_params(settings, classifier)
    look = _look(given, out)
    _check_folder(out, COMPARISON_FILES, options.input_files(reading, data, test, test_labels))
    dataset = wgi.read(data, **reading)
    tested = None
    if test is not None:
        alike = options.for_second_source(reading | {"task": dataset.task}, data, test, test_labels)
        tested = wgi.read(test, **alike)
    elif test_labels is not None:
        raise InputError("--test-labels needs --test")
    given |= {"data": dataset, "methods": method, "test": tested, "params": params, "tune": tuning_grid(tune)}
    given["jobs"] = _default_jobs(dataset, tested is None) if jobs is None else jobs
    comparison = _run(wgi.compare, f"Evaluating {dataset.name}", given)
    try:
        if as_json:
            print_json(comparison.summary.to_dict("records"))
        else:
            _print_comparison(comparison, dataset)
    finally:
        # A closed or full standard output must not cost the folder.
        if out is not None:
            write_comparison(comparison, out, look)
            note(f"wrote tables and plots to {out}")


def _print_comparison(comparison: Any, dataset: Any) -> None:
    from wgi.experiments.evaluate.report import grouping, summary_table, verdict

    summary = comparison.summary
    first = comparison.folds.iloc[0]
    n_folds = summary["folds"].max()
    size = f"{len(dataset.bags):,} bags, {dataset.bags.n_features:,} features"
    split = f"{first.n_train:,} to train and {first.n_test:,} to test"
    show(f"{dataset.name}: {size}; {f'{n_folds} folds' if n_folds > 1 else split}")
    if sentence := grouping(comparison):
        show(sentence)
    print_table(summary_table(summary, comparison.task))
    if sentence := verdict(summary, comparison.task):
        show(sentence)


def bench(
    data: Annotated[
        list[str] | None, typer.Argument(metavar="[DATA]...", help="A built-in suite by default.")
    ] = None,
    solver: Annotated[
        list[str] | None, typer.Option(help=f"A solver's name, or file.py:function. {_BRACKETS}")
    ] = None,
    problem: Annotated[
        list[str] | None,
        typer.Option(
            help="Such as loss=logistic,penalty=l1:0.1, or file.py:function, which takes (bags, y)."
        ),
    ] = None,
    costs: Annotated[
        list[float] | None, typer.Option("--C", "-C", help="A value of C; 1 by default.")
    ] = None,
    heads: Annotated[list[str] | None, typer.Option(help="A number of heads, or free.")] = None,
    seeds: Annotated[int, typer.Option(help="How many seeds.")] = 1,
    repeats: Annotated[int, typer.Option(help="Timed solves a row, while they fit in the time limit.")] = 2,
    time_limit: Annotated[float, typer.Option(help="Seconds a solve.")] = 60.0,
    tol: Annotated[float | None, typer.Option(help="Each solver has its own default.")] = None,
    max_iter: Annotated[int | None, typer.Option(help="Each solver has its own default.")] = None,
    init: Annotated[
        str | None, typer.Option(help="Where every solver starts: unweighted, lda, or random (by the seed).")
    ] = None,
    holdout: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Bags to score each point on, for data with no test part."),
    ] = None,
    out: Out = None,
    rerun: Rerun = False,
    x: X = None,
    y: Y = None,
    threshold: Threshold = 0.01,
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
    """Race solvers on standardised data. --solver, --problem, --C and --heads may be repeated."""
    from wgi.core.checks import check_number
    from wgi.experiments.bench.table import labelled, table_note, table_of
    from wgi.experiments.report import BENCH_FILES

    look = _look(given := dict(locals()), out)
    check_number("threshold", threshold)
    _check_folder(out, BENCH_FILES, options.input_files(reading, *data or []))
    datasets = [wgi.read(source, **reading) for source in data] if data else None
    given |= {"datasets": datasets, "solvers": solver, "problems": problem, "C": costs}
    rows = _run(wgi.benchmark, "Racing solvers", given)
    try:
        if as_json:
            print_json(rows.drop(columns=["history", "metrics"]).to_dict("records"))
        else:
            print_table(table_of(shown := labelled(rows)))
            if sentence := table_note(shown):
                show(sentence)
        for row in rows[rows["message"] != ""].drop_duplicates(["solver", "message"]).itertuples():
            note(f"{row.solver} on {row.data}, {row.status}: {row.message}")
    finally:
        if out is not None:
            _draw(out, look, threshold=threshold)


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The --out of bench or evaluate.")],
    threshold: Threshold = 0.01,
    baseline: Annotated[
        str | None, typer.Option(metavar="METHOD", help="Pair a comparison's methods with this one of them.")
    ] = None,
    width: Width = None,
    font: Font = None,
    font_size: FontSize = None,
    math: Math = False,
    rename: Rename = None,
    x: X = None,
    y: Y = None,
) -> None:
    """Draw a folder's tables and plots again from its stored rows."""
    _draw(folder, _look(locals(), folder), threshold=threshold, baseline=baseline)


def _run(experiment: Callable[..., Any], title: str, given: dict[str, Any]) -> Any:
    """Call `experiment` with those of a command's options that it has by the same name. It draws nothing."""
    with progress_bar(title) as progress:
        given |= {"client": given["scheduler"], "progress": progress, "draw": False}
        return experiment(**{name: given[name] for name in signature(experiment).parameters if name in given})


def _draw(folder: Path, look: Any, **choices: Any) -> None:
    written = wgi.report(folder, **vars(look), **choices)
    note(f"wrote {', '.join(path.name for path in written)} to {folder}")


def _look(given: dict[str, Any], out: Path | None) -> Any:
    """The `Look` that a command's options ask for."""
    from wgi.experiments.report_parts import Look

    names = {}
    for text in given["rename"] or []:
        old, _, new = (part.strip() for part in text.partition("->"))
        if not (old and new):
            raise InputError(f"--rename takes 'OLD -> NEW', not {text!r}")
        names[old] = new
    curves = (given.get(axis) or () for axis in "xy")
    look = Look(given["width"], given["font"], given["font_size"], given["math"] or None, names, *curves)
    if out is None and look != Look():
        raise InputError(
            "--width, --font, --font-size, --math, --rename, --x and --y are for the files of --out"
        )
    look.check()
    return look


def _default_jobs(dataset: Any, without_test: bool) -> int:
    """Several processes where the folds outweigh starting them, and each can afford its copy of the data."""
    from wgi.core._engine.threads import n_threads

    n_values = dataset.bags.n_instances * dataset.bags.n_features
    return min(4, n_threads()) if without_test and not dataset.has_split and 5e5 < n_values < 2e7 else 1


def _check_folder(out: Path | None, names: tuple[str, ...], inputs: list[Path]) -> None:
    from wgi.experiments.report import protect_inputs

    if out is not None:
        if any(path.is_file() for path in (out, *out.parents)):
            raise InputError(f"--out must be a folder, but {out} is a file or lies in one")
        protect_inputs(out, names, inputs)
        require_writable(out, out)
