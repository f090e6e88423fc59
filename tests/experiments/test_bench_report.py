"""The tables and figures of a race, from rows whose figures are known."""

import re
import warnings
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import wgi
from wgi.experiments.bench.report.ranking import rankings
from wgi.experiments.bench.report.rows import labelled
from wgi.experiments.bench.report.run_table import run_table, run_table_latex
from wgi.experiments.row_store import append_row, read_rows
from wgi.experiments.tables import Bold, markdown_table

OPTIMUM = 10.0


@pytest.fixture(scope="module")
def real_rows():
    """Filled by the first test that needs it, since `race` lasts for one test."""
    return []


@pytest.fixture
def row(race, real_rows):
    """Makes the row of a run that ends `excess` above a proved optimum after `seconds`."""
    if not real_rows:
        race("lagrangian", problems="loss=logistic,heads=free", out="real")
        real_rows += read_rows(Path("real/runs.jsonl"))
    (real,) = real_rows

    def make(solver, data, seconds, excess=0.0, status="converged", **more):
        objective = OPTIMUM * (1 + excess)
        history = [[1, seconds / 10, 2 * OPTIMUM, None], [2, seconds, objective, None]]
        named = {"solver": solver, "solver_id": solver, "data": data, "data_id": data}
        figures = {"seconds": seconds, "objective": objective, "history": history, "status": status}
        return real | named | figures | {"reference": [[OPTIMUM, OPTIMUM]]} | more

    return make


@pytest.fixture
def figures(monkeypatch):
    """The figures that a report saves, by name."""
    saved = {}

    def keep(figure, path, **options):
        saved[path.stem] = figure
        path.touch()

    monkeypatch.setattr("wgi.experiments.report_parts.save_figure", keep)
    return saved


def report(rows, **options):
    for one in rows:
        append_row(Path("out/runs.jsonl"), one)
    return wgi.report("out", **options)


def test_no_mean_leaves_out_a_problem_that_a_solver_did_not_finish(row):
    rows = [row("ours", "a", 1.0), row("slow", "a", 0.5), row("short", "a", 0.1, 0.042, "finished")]
    rows += [row("ours", "b", 4.0), row("slow", "b", 61.0, 0.3, "time_limit"), row("short", "b", 8.0)]
    (ranking,) = rankings(labelled(rows), baseline="ours")
    assert ranking.table.to_numpy().tolist() == [
        ["a", "1.0", "0.50", "+4.2%", "0.50"],
        ["b", "4.0", ">60", "8.0", "2.0"],
        ["Geometric mean", "2.0", ">5.5", "–", "1.0"],
        ["Reached", "2/2", "1/2", "1/2", ""],
    ]
    assert [cell for cell in ranking.table.to_numpy().ravel() if isinstance(cell, Bold)] == [
        "0.50",
        "4.0",
        "2.0",
    ]
    assert "within 0.001 of the proved optimum" in ranking.caption

    # One that was stopped after little time may yet be the fastest.
    rows[4] = row("slow", "b", 1.0, 0.3, "max_iter")
    table = rankings(labelled(rows))[0].table
    assert table["slow"][1:3].tolist() == [">1.0", ">0.71"]
    assert not any(isinstance(cell, Bold) for cell in table["ours"])
    assert "2 of 6 runs did not reach" in rankings(labelled(rows), "seconds")[0].caption


def test_a_run_that_ends_short_of_the_threshold_wins_no_table_of_costs(row):
    rows = [row("ours", "a", 1.0), row("peer", "a", 2.0), row("short", "a", 0.1, 0.042, "finished")]
    rows += [row("ours", "b", 4.0), row("peer", "b", 8.0), row("short", "b", 0.4)]
    (ranking,) = rankings(labelled(rows), "seconds", baseline="ours")
    assert markdown_table(ranking.table).splitlines()[2:] == [
        "| a | **1.0** | 2.0 | 0.10 | 2.0 |",
        "| b | 4.0 | 8.0 | **0.40** | 0.10 |",
        "| Geometric mean | **2.0** | 4.0 | 0.20 | 0.45 |",
    ]


def test_a_run_that_was_made_for_another_threshold_gives_only_a_bound(row):
    rows = [row("earlier", "a", 1.0, 5e-4), row("later", "a", 2.0, threshold=1e-6)]
    assert rankings(labelled(rows))[0].table.iloc[0].tolist() == ["a", ">1.0", "2.0"]
    rows.append(row("silent", "a", 3.0, history=[[1, 3.0, OPTIMUM, None]]))
    assert rankings(labelled(rows, 0.1))[0].table.iloc[0].tolist() == ["a", "1.0", "2.0", "<3.0"]


def test_a_path_that_misses_a_value_is_not_drawn_as_solved(row, figures):
    def path(solver, costs, excess):
        history = [[1, 1.0, OPTIMUM * (1 + excess), None] for _ in costs]
        along = {"path": len(costs), "Cs": costs, "reference": [[OPTIMUM, OPTIMUM]] * len(costs)}
        return row(solver, "a", 1.0, history=history, **along)

    report([path("mine", [0.1, 1.0], 0.09), path("mine", [0.01, 0.1, 1.0], 0.0)])
    short, solved = figures["path"].axes
    assert short.artists[0].texts[0].get_text() == "up to 9% off" and not solved.artists
    assert (
        "path of 3" in solved.get_title("left") and "each of 3 values" in Path("out/table-2.tex").read_text()
    )


def test_a_report_takes_another_threshold_and_blames_no_solver_for_a_race_it_missed(row, figures):
    rows = [row("mine_1", "a", 1.0, 0.02), row("peer", "a", 2.0), row("third", "b", 3.0)]
    assert "| a | +2.0% | **2.0** |" in markdown_table(rankings(labelled(rows))[0].table)
    report(rows, threshold=0.03, math=True, rename={"peer": r"$\alpha$"}, table="objective")
    assert "| a | 10.20 | **10.00** |" in Path("out/table-objective.md").read_text()
    latex = Path("out/table.tex").read_text()
    assert r"data & mine\_1 & $\alpha$ \\" in latex and r"a & \textbf{1.0} & 2.0 \\" in latex
    assert "third" in Path("out/table-2.tex").read_text()
    assert [len(ax.lines) for ax in figures["profile"].axes] == [2, 1]


def test_nine_problems_fit_a_column_with_one_legend(row, figures):
    width = 3.3
    sets = ["musk1", "mutagenesis_atoms", "japanese_vowels"]
    solvers = {"lagrangian": 0.01, "proximal": 1.0, "benchmarks/peers.py:newton[inner=60]": 50.0}
    grid = product(sets, [0.1, 1.0, 10.0], solvers)
    report([row(solver, data, solvers[solver], C=cost) for data, cost, solver in grid], width=width)
    latex = Path("out/table.tex").read_text()
    assert latex.count("musk1") == 1 and r"\emph{musk1}" in latex
    figure = figures["suboptimality"]
    figure.draw_without_rendering()
    assert figure.get_figwidth() == width and figure.get_figheight() < 4.7 and len(figure.axes) == 9
    (legend,) = figure.legends
    assert len(legend.texts) == 4 and not any(ax.get_legend() for ax in figure.axes)
    assert [ax.get_title() for ax in figure.axes[:3]] == ["C = 0.1", "C = 1", "C = 10"]
    boxes = [
        part.get_window_extent() for part in [legend, *(text for ax in figure.axes for text in ax.texts)]
    ]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(figure.bbox.padded(1).contains(*corner) for box in boxes for corner in box.corners())


def test_slopes_are_fitted_to_the_runs_that_reached_the_threshold(row, figures):
    rows = []
    for n in (10, 100, 1000):
        size = {"n_bags": n, "peak_mb": n**0.5}
        rows.append(row("linear", f"synthetic[n_bags={n}]", n / 100, **size))
        stop = (0.5, "time_limit") if n == 1000 else ()
        rows.append(row("square", f"synthetic[n_bags={n}]", min(n**2 / 1000, 60), *stop, **size))
    report(rows, x="n_bags")
    slopes = Path("out/slopes.md").read_text()
    assert "| 1.00 | 0.50 | 3/3 |" in slopes and "| 2.00 | 0.50 | 2/3 |" in slopes
    crosses = [line for line in figures["time-n_bags"].axes[0].lines if line.get_marker() == "x"]
    assert crosses[0].get_xydata().tolist() == [[1000, 60]] and "peak_mb-n_bags" in figures
    with pytest.raises(ValueError, match="differ in it"):
        wgi.report("out", x="C")


@pytest.mark.parametrize("blown", [1e7, None])
def test_a_diverged_seed_is_counted_apart(blown, row):
    rows = [row("sgd", "a", 1.0, 0.1, "finished", seed=seed) for seed in range(3)]
    rows[2] |= {"objective": blown, "history": [[1, 1.0, blown, None]]}
    rows = labelled(rows)
    line = run_table(rows).iloc[0]
    assert line["status"] == "finished (2), diverged (1)" and line["over best %"] == "10.00 ± 0.00"
    assert re.search(r"sgd .* finished \(2\) \\\\\n( & )+diverged \(1\)", run_table_latex(rows, False))
    ax = wgi.plots.race(rows, ax=Figure().subplots())
    assert ax.artists[0].texts[0].get_text() == "1 of 3 diverged" and ax.get_ylim()[1] < 100


def test_a_run_whose_loose_tolerance_took_all_its_time_counts_as_stopped(row):
    (ranking,) = rankings(labelled([row("ours", "a", 1.0), row("slow", "a", 60.1, 0.004)]))
    assert ranking.table.iloc[0].tolist() == ["a", "1.0", ">60"]


def test_a_curve_by_time_falls_only_at_a_record(row):
    ax = wgi.plots.race(labelled([row("ours", "a", 1.0, 1e-4)]), ax=Figure().subplots())
    (curve,) = [line for line in ax.lines if line.get_label() == "ours"]
    assert curve.get_drawstyle() == "steps-post"


def test_times_from_two_machines_are_not_ranked_in_silence(row):
    # As an error it comes before the figures, which are most of a report's time.
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="differ in their cores"):
        report([row("one", "a", 1.0, cores=2), row("other", "a", 1.0, cores=8)])


def test_each_recorded_quantity_is_drawn_by_each_axis(race, figures):
    def halves(problem, run):
        while not run.record(*run.init, alpha=problem.costs, residual=0.1**run.n_iter):
            pass
        return run.init

    rows = race([halves, "alternating:native"], max_iter=3, out="out")
    wgi.report("out", x="iterations", y=["gap", "residual"])
    ours, theirs = figures["residual-iterations"].axes[0].lines[:2]
    np.testing.assert_allclose(ours.get_xydata(), [[1, 1], [2, 0.1], [3, 0.01]])
    assert not len(theirs.get_xydata())
    gaps = [line.get_ydata()[-1] for line in figures["gap-iterations"].axes[0].lines[:2]]
    assert gaps == pytest.approx(rows["gap"])
    with pytest.raises(ValueError, match=r"takes suboptimality, gap, residual\. For holdout"):
        wgi.report("out", y="holdout")
    with pytest.raises(ValueError, match="one of seconds, iterations"):
        wgi.report("out", x="epochs")


def markdown_cells(path):
    table = path.read_text("utf-8").split("\n\n")[0]
    header, _, *lines = (line.strip("| ").split(" | ") for line in table.splitlines())
    return pd.DataFrame(lines, columns=header)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_older_rows_keep_their_figures_and_are_never_ranked(race, row, version):
    folder = Path(__file__).parent / "stored" / f"format-{version}"
    old = read_rows(folder / "runs.jsonl")
    Path("runs.md").write_text(markdown_table(run_table(labelled(old))), "utf-8")
    released = markdown_cells(folder / "runs.md")
    pd.testing.assert_frame_equal(markdown_cells(Path("runs.md"))[released.columns], released)
    assert not rankings(labelled(old))

    both = labelled([*old, row("new", old[0]["data"], 1.0)])
    assert both["seconds_to_threshold"].notna().tolist() == [False] * len(old) + [True]
    assert both["solver"].str.endswith("(older timing)").sum() == len(old)
    assert rankings(both)[0].table.columns.tolist() == ["data", "new"]
