"""The solvers against independent references."""

import cvxpy as cp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import minimize
from scipy.special import expit

import wgi
from paper_figures.common import Settings, Tables, listed, panels, source, stack, title, verdict
from paper_figures.data import Takes, UnsuitedDataError
from wgi.solvers import JointProblem, solve

CLAIM = (
    "With free heads the solvers reach the optimum, and their lower bounds never pass it. With one head they "
    "come within 1% of an independent search."
)
TEST = (
    "With free heads, every objective must end within 0.2% of the reference, and no bound may pass it by "
    "1e-7. With one head, none may end 1% above it."
)
DATA = Takes(two_classes=True, most_bags=600, most_features=12)
RACES = {
    "One head": (1, ["alternating:native", "alternating:clarabel", "alternating:osqp", "multistart"]),
    "Free heads": (None, ["lagrangian", "nuclear:scs", "nuclear:clarabel"]),
}
LOOKS = ["C0o-", "C1s--", "C2^-.", "kD:", "C4v-", "C6P--", "C8X-."]
COLUMNS = ["iteration", "seconds", "objective", "bound"]
# The references' own accuracy, which is also the foot of the plots.
ACCURACY = 1e-7


def moments(bags: list[np.ndarray]) -> np.ndarray:
    """Each bag's mean of a [a; 1]ᵀ. Like the two references, it uses none of wgi's code."""
    return np.array([bag.T @ np.column_stack([bag, np.ones(len(bag))]) / len(bag) for bag in bags])


def convex_reference(A: np.ndarray, y: np.ndarray) -> float:
    """The optimum with free heads, as the value of the dual semidefinite program."""
    alpha = cp.Variable(len(y))
    combined = cp.reshape(cp.multiply(alpha, y) @ A.reshape(len(y), -1), A.shape[1:], order="C")
    limits = [alpha >= 0, alpha <= 1, y @ alpha == 0, cp.sigma_max(combined) <= 1]
    program = cp.Problem(cp.Maximize(cp.sum(alpha)), limits)
    program.solve("SCS", eps=ACCURACY / 100)
    if program.status != cp.OPTIMAL:
        raise UnsuitedDataError(f"its reference could not be solved on this data ({program.status})")
    return program.value


def one_head_reference(A: np.ndarray, y: np.ndarray, n_starts: int) -> float:
    """The least objective that BFGS finds from random starts, as a smoothed hinge is made ever sharper."""
    m = A.shape[1]
    rng = np.random.default_rng(0)
    found = []

    def smoothed(x: np.ndarray, softness: float) -> tuple[float, np.ndarray]:
        w = x[:m]
        r = x[m:-1]
        b = x[-1]
        pooled = A @ r
        slack = (1 - y * (pooled @ w - b)) / softness
        pull = y * expit(slack)
        value = (w @ w + r @ r) / 2 + softness * np.logaddexp(0, slack).sum()
        return value, np.r_[w - pull @ pooled, r - w @ np.tensordot(pull, A, 1), pull.sum()]

    for x in rng.standard_normal((n_starts, 2 * m + 2)):
        for softness in np.logspace(-1, -7, 4):
            x = minimize(smoothed, x, (softness,), "BFGS", jac=True).x
        found.append(smoothed(x, 1e-300)[0])
    return min(found)


def compute(settings: Settings) -> Tables:
    size, width = settings.size((600, 12), quick=(24, 2))
    data = DATA.one(settings) or wgi.datasets.make_bags(size, n_features=width)
    bags = wgi.Standardize().fit_transform(data.bags)
    labels = data.require_labels()
    histories = []
    for race, (n_heads, solvers) in RACES.items():
        for solver in solvers:
            if not settings.quick:
                # A run on the same problem keeps imports and compiling out of the times.
                solve(JointProblem(bags, labels, n_heads=n_heads), solver)
            result = solve(JointProblem(bags, labels, n_heads=n_heads), solver)
            rows = [*result.history, (result.n_iter, result.seconds, result.objective, result.lower_bound)]
            frame = pd.DataFrame(rows, columns=COLUMNS, dtype=float)
            histories.append(frame.assign(race=race, solver=solver, status=str(result.status)))
    A = moments(list(bags))
    y = np.where(labels == np.unique(labels)[1], 1.0, -1.0)
    values = [one_head_reference(A, y, settings.size(10, quick=2)), convex_reference(A, y)]
    return {
        "histories": stack(histories),
        "references": pd.DataFrame({"race": list(RACES), "objective": values}),
    }


def reference_values(tables: Tables) -> pd.Series:
    """Numbers stored without references are held against the best objective among them."""
    return tables.get("references", tables["histories"]).groupby("race")["objective"].min()


def relative(tables: Tables) -> pd.DataFrame:
    """The histories, with how far each objective lies above its reference, and each bound below."""
    histories = tables["histories"]
    reference = histories["race"].map(reference_values(tables))
    return histories.assign(
        above=histories["objective"] / reference - 1, below=1 - histories["bound"] / reference
    )


def draw(tables: Tables) -> Figure:
    figure, (one, free, bounds) = panels(1, 3, 2.9, sharex=True, sharey=True)
    for ((race, solver), run), look in zip(
        relative(tables).groupby(["race", "solver"], sort=False), LOOKS, strict=True
    ):
        for ax, column in [(one, "above")] if race == "One head" else [(free, "above"), (bounds, "below")]:
            distance = run[column].clip(lower=ACCURACY)
            ax.loglog(run["seconds"], distance, look, markevery=[-1], markersize=4.5, label=solver)
    for position, heading in enumerate(("One head: objective", "Free heads: objective", "Free heads: bound")):
        title(figure.axes[position], position, heading)
        figure.axes[position].set_xlabel("Time (s)")
    first, last = np.log10(one.get_xlim())
    one.set(ylabel="Relative distance from the reference", xlim=(10 ** np.floor(first), 10 ** np.ceil(last)))
    one.minorticks_off()
    figure.legend(handles=[*one.lines, *free.lines], loc="outside lower center", ncols=4, handlelength=3)
    return figure


def caption(tables: Tables) -> str:
    if "references" not in tables:
        return "The claim is not tested: these stored numbers have no reference but the best objective found."
    runs = relative(tables)
    references = reference_values(tables)
    ends = runs.groupby(["race", "solver"], sort=False).last()
    one = ends.loc["One head", "above"]
    free = ends.loc["Free heads", "above"]
    highest = runs["bound"].max() / references["Free heads"] - 1
    stopped = ends["status"].droplevel("race").loc[lambda status: status != "converged"]
    reaches = free.abs().max() < 2e-3 and highest < ACCURACY
    return (
        f"On {source(tables, 'generated bags')}, with C = 1 and default tolerances. The references share no "
        "code with wgi: the dual semidefinite program in SCS for free heads "
        f"({references['Free heads']:.4f}), and SciPy's BFGS on a smoothed hinge from random starts for one "
        f"head ({references['One head']:.4f}, not a proved optimum). Anything nearer than {ACCURACY:.0e}, or "
        f"better, is drawn there. {verdict(reaches, 'The first claim')}: the objectives end within "
        f"{free.abs().max():.0e} of the optimum, and the highest bound differs from it by {highest:+.0e}. "
        f"{verdict(one.max() < 0.01, 'The second')}: the solvers end at "
        f"{listed(f'{value:+z.2%} ({solver})' for solver, value in one.items())}."
        + "".join(f" {solver} ended with the status {status}." for solver, status in stopped.items())
    )
