"""The solvers against time."""

import pandas as pd
from matplotlib.figure import Figure

import wgi
from paper_figures.common import GUIDE, Settings, Tables, panels, stack, title, verdict
from wgi.solvers import JointProblem, solve

CLAIM = "No solver passes the certified lower bound, and with free heads the solvers reach it."
RACES = {
    "One head": (1, ["alternating:native", "alternating:clarabel", "alternating:osqp", "multistart"]),
    "Free heads": (None, ["lagrangian", "nuclear:scs", "nuclear:clarabel"]),
}
COLUMNS = ["iteration", "seconds", "objective", "bound"]


def compute(settings: Settings) -> Tables:
    data = wgi.datasets.make_bags(settings.size(600, quick=40), n_features=settings.size(12, quick=3))
    bags = wgi.Standardize().fit_transform(data.bags)
    tiny = wgi.datasets.make_bags(10, n_features=2)
    histories = []
    for race, (n_heads, solvers) in RACES.items():
        for solver in solvers:
            if not settings.quick:
                # A warm-up keeps imports out of the times.
                solve(JointProblem(tiny.bags, tiny.require_labels(), n_heads=n_heads), solver, tol=0.1)
            result = solve(JointProblem(bags, data.require_labels(), n_heads=n_heads), solver)
            rows = [*result.history, (result.n_iter, result.seconds, result.objective, result.lower_bound)]
            frame = pd.DataFrame(rows, columns=COLUMNS, dtype=float)
            histories.append(frame.assign(race=race, solver=solver, status=str(result.status)))
    return {"histories": stack(histories)}


def draw(tables: Tables) -> Figure:
    histories = tables["histories"]
    bound = histories["bound"].max()
    figure, axes = panels(2, 2, 4.5, sharex="row")
    for row, (race, runs) in enumerate(histories.groupby("race", sort=False)):
        left, right = axes[row]
        by_solver = {name: run[COLUMNS].to_numpy() for name, run in runs.groupby("solver", sort=False)}
        is_convex = RACES[race][0] is None
        wgi.plots.suboptimality(by_solver, best=bound if is_convex else None, ax=right)
        for curve, run in zip(right.lines, by_solver.values(), strict=True):
            look = {"color": curve.get_color(), "linestyle": curve.get_linestyle()}
            left.plot(run[:, 1], run[:, 2], marker="o", markevery=[-1], **look)
        left.axhline(bound, label="Certified lower bound", **GUIDE)
        left.set(xlabel="Time (s)", ylabel="Objective", ylim=(0, 1.2 * runs["objective"].max()))
        left.legend(loc="upper right")
        title(left, 2 * row, race)
        title(right, 2 * row + 1, "Above the bound" if is_convex else "Above the best found")
    return figure


def caption(tables: Tables) -> str:
    histories = tables["histories"]
    bound = histories["bound"].max()
    ends = histories.groupby(["race", "solver"], sort=False).last()
    one, free = ends.loc["One head"], ends.loc["Free heads"]
    gap = free["objective"].max() / bound - 1
    times = ", ".join(f"{solver} {seconds:.2f} s" for (_, solver), seconds in ends["seconds"].items())
    return (
        "Generated bags, C = 1, each solver at its default tolerance. "
        f"{verdict(histories['objective'].min() >= bound * (1 - 1e-9) and gap < 2e-3)}: the best bound is "
        f"{bound:.2f}, and every free-heads solver ends within {gap:.2%} of it. With one head the solvers "
        f"end between {one['objective'].min():.2f} ({one['objective'].idxmin()}) and "
        f"{one['objective'].max():.2f}; the bound is valid there too, but too low to certify them. Times of "
        f"one run: {times}."
    )
