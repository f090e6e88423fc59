"""`wgi bench`."""

from typing import Annotated

import typer

import wgi
from wgi.cli import options
from wgi.cli.experiment_support import (
    BRACKETS,
    Font,
    FontSize,
    Math,
    Out,
    Rename,
    Rerun,
    Width,
    check_folder,
    draw,
    look_of,
    run_experiment,
)
from wgi.cli.options import Json, ReadOptions, Scheduler
from wgi.cli.output import note, print_json, print_table, show

Threshold = Annotated[
    float,
    typer.Option(
        "--threshold",
        help="In the profile, solved is this near the best objective, relatively.",
    ),
]
X = Annotated[list[str] | None, typer.Option("--x", help="Draw curves by seconds or iterations; repeatable.")]
Y = Annotated[
    list[str] | None,
    typer.Option("--y", help="Draw suboptimality, gap, holdout or a solver's own metric; repeatable."),
]


def bench(
    data: Annotated[
        list[str] | None, typer.Argument(metavar="[DATA]...", help="A built-in suite by default.")
    ] = None,
    solver: Annotated[
        list[str] | None, typer.Option(help=f"A solver's name, or file.py:function. {BRACKETS}")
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

    look = look_of(given := dict(locals()), out)
    check_number("threshold", threshold)
    check_folder(out, BENCH_FILES, options.input_files(reading, *data or []))
    datasets = [wgi.read(source, **reading) for source in data] if data else None
    given |= {"datasets": datasets, "solvers": solver, "problems": problem, "C": costs}
    rows = run_experiment(wgi.benchmark, "Racing solvers", given)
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
            draw(out, look, threshold=threshold)
