"""`wgi bench`."""

from typing import Annotated, Any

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
    draw,
    look_of,
)
from wgi.cli.options import Force, Json, ReadOptions, Scheduler, SharedGroups
from wgi.cli.output import note, print_json, print_table, progress_bar, show

Threshold = Annotated[
    float | None,
    typer.Option(help="Time a race to this relative suboptimality. By default --tol, or else 0.001."),
]
X = Annotated[
    list[str] | None,
    typer.Option("--x", help="Draw by seconds or iterations, or fit slopes by n_bags, n_features or C."),
]
Y = Annotated[
    list[str] | None,
    typer.Option(
        "--y",
        help="Draw suboptimality, gap, holdout or a solver's own metric; or by a size, "
        "seconds_to_threshold, seconds, cpu_seconds, peak_mb or n_iter.",
    ),
]
Table = Annotated[
    list[str] | None,
    typer.Option(help="Also rank the solvers by seconds, cpu_seconds, peak_mb, n_iter or objective."),
]


def bench(
    data: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATA]...",
            help="Files, names, file.py:function, or a sweep such as synthetic[n_bags=[100,1000]]. "
            "A built-in suite by default.",
        ),
    ] = None,
    solver: Annotated[
        list[str] | None, typer.Option(help=f"A solver's name, or file.py:function. {BRACKETS}")
    ] = None,
    problem: Annotated[
        list[str] | None,
        typer.Option(
            help="Such as loss=logistic,heads=free; lda; or file.py:function, which takes (bags, y)."
        ),
    ] = None,
    costs: Annotated[
        list[float] | None, typer.Option("--C", "-C", help="A value of C; 1 by default.")
    ] = None,
    heads: Annotated[list[str] | None, typer.Option(help="A number of heads, or free.")] = None,
    path: Annotated[
        int | None, typer.Option(metavar="N", help="Time a warm-started path over this many values of C.")
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Do not standardise the bags.")] = False,
    threshold: Threshold = None,
    seeds: Annotated[int, typer.Option(help="How many seeds.")] = 1,
    repeats: Annotated[int, typer.Option(help="Timed solves a row, while they fit in the time limit.")] = 2,
    time_limit: Annotated[float, typer.Option(help="Seconds a solve.")] = 60.0,
    tol: Annotated[float | None, typer.Option(help="By default, whatever meets the threshold.")] = None,
    max_iter: Annotated[int | None, typer.Option(help="Each solver has its own default.")] = None,
    init: Annotated[
        str | None,
        typer.Option(help="Where every solver starts: unweighted, lda, random, or file.py:function."),
    ] = None,
    holdout: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Bags to score each point on, for data with no test part."),
    ] = None,
    shared_groups: SharedGroups = False,
    out: Out = None,
    rerun: Rerun = False,
    force: Force = False,
    x: X = None,
    y: Y = None,
    table: Table = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="SOLVER", help="Show this solver's lead over the best of the others."),
    ] = None,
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
    """Time solvers to one accuracy. --solver, --problem, --C and --heads may be repeated."""
    from wgi.experiments.bench.data import is_generated
    from wgi.experiments.bench.report.files import LONG_COLUMNS, check_folder, check_plan

    look = look_of(locals(), out)
    files = [source for source in data or [] if not is_generated(source)]
    check_folder(out, options.input_files(reading, *files), force=force)
    datasets = [wgi.read(source, **reading) if source in files else source for source in data or []]
    with progress_bar("Racing solvers") as progress:
        rows = wgi.benchmark(
            datasets or None,
            solver,
            problems=problem,
            C=costs,
            heads=heads,
            path=path,
            raw=raw,
            threshold=threshold,
            seeds=seeds,
            repeats=repeats,
            time_limit=time_limit,
            tol=tol,
            max_iter=max_iter,
            init=init,
            holdout=holdout,
            shared_groups=shared_groups,
            out=out,
            rerun=rerun,
            force=force,
            draw=False,
            client=scheduler,
            progress=progress,
            check=lambda planned: check_plan(planned, out, look, baseline),
        )
    try:
        if as_json:
            print_json(rows.drop(columns=LONG_COLUMNS).to_dict("records"))
        else:
            _print_tables(rows, look, baseline)
        for row in rows[rows["message"] != ""].drop_duplicates(["solver", "message"]).itertuples():
            note(f"{row.solver} on {row.data}, {row.status}: {row.message}")
    finally:
        # A closed or full standard output must not cost the folder.
        if out is not None:
            draw(out, look, threshold=rows["threshold"].iloc[0], baseline=baseline, force=force)


def _print_tables(measured: Any, look: Any, baseline: str | None) -> None:
    """Each run's figures, then the problems by the solvers, then any slopes."""
    from wgi.experiments.bench.report.ranking import HEADLINE, rankings
    from wgi.experiments.bench.report.rows import labelled
    from wgi.experiments.bench.report.run_table import run_table, run_table_note
    from wgi.experiments.bench.report.sweeps import slope_table
    from wgi.experiments.tables import Bold

    rows = labelled(measured)
    print_table(run_table(rows))
    if sentence := run_table_note(rows):
        show(sentence)
    for quantity in dict.fromkeys([HEADLINE, *look.table]):
        for ranking in rankings(rows, quantity, baseline):
            show("")
            show(ranking.caption)
            print_table(ranking.table.map(lambda cell: f"*{cell}" if isinstance(cell, Bold) else cell))
    slopes = slope_table(rows, look)
    if not slopes.empty:
        show("")
        print_table(slopes)
