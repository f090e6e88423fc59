"""The solvers against independent references."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import minimize
from scipy.special import entr, expit

import wgi
from benchmarks.svc import svc
from paper_figures.common import GUIDE, Settings, Tables, digits, panels, source, stack, title
from paper_figures.data import Takes
from paper_figures.racing import LOOKS, THRESHOLD, solvers
from paper_figures.wording import grouped, listed
from wgi.solvers import JointProblem, SolverWarning, solve

CLAIM = (
    "With free heads every solver reaches the optimum, and no lower bound passes it. With one head, "
    "multistart does as well as an independent search."
)
TEST = (
    "With free heads, each objective must come within 1e-4 of the optimum, which NumPy brackets, and no "
    "bound may pass that bracket. With one head, multistart may not end 1% above the search."
)
DATA = Takes(two_classes=True, most_bags=1000, most_features=256, public=("musk1",))
NEAR = 0.01
SECONDS = 5.0
COLUMNS = ["iteration", "seconds", "objective", "bound"]


class Literal:
    """The problems at C = 1, from their formulas. It uses none of wgi's code."""

    def __init__(self, bags: list[np.ndarray], y: np.ndarray) -> None:
        sizes = [len(bag) for bag in bags]
        self.instances = np.vstack(bags).astype(float)
        self.with_one = np.column_stack([self.instances, np.ones(len(self.instances))])
        self.owners = np.repeat(np.arange(len(bags)), sizes)
        self.shares = 1 / np.repeat(sizes, sizes)
        self.y = y

    def by_bag(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.owners, self.shares * values)

    def bracket(self, W: np.ndarray, b: float) -> tuple[float, float]:
        """A dual value and the primal one at W, for the logistic loss. The optimum lies between them."""
        margins = self.y * (self.by_bag(((self.instances @ W) * self.with_one).sum(axis=1)) - b)
        primal = np.linalg.norm(W, "nuc") + np.logaddexp(0, -margins).sum()
        # The multipliers become feasible once the classes balance, and their matrix has a norm of at most 1.
        alpha = expit(-margins)
        totals = np.where(self.y > 0, alpha[self.y > 0].sum(), alpha[self.y < 0].sum())
        alpha *= totals.min() / totals
        combined = (self.instances.T * (alpha * self.y)[self.owners] * self.shares) @ self.with_one
        alpha /= max(1.0, float(np.linalg.norm(combined, 2)))
        return (entr(alpha) + entr(1 - alpha)).sum(), primal

    def smoothed_hinge(self, x: np.ndarray, softness: float) -> tuple[float, np.ndarray]:
        """The objective with one head, and its gradient, at x = (w, r, b)."""
        w, r, b = np.split(x, [self.instances.shape[1], -1])
        values = self.instances @ w
        weights = self.with_one @ r
        slack = (1 - self.y * (self.by_bag(values * weights) - b)) / softness
        pull = self.y * expit(slack)
        spread = pull[self.owners] * self.shares
        in_w = w - (spread * weights) @ self.instances
        in_r = r - (spread * values) @ self.with_one
        return (w @ w + r @ r) / 2 + softness * np.logaddexp(0, slack).sum(), np.r_[in_w, in_r, pull.sum()]

    def search(self, n_starts: int) -> float:
        """The least objective that L-BFGS finds from random starts, as the hinge is made ever sharper."""
        found = []
        for x in np.random.default_rng(0).normal(0, 0.1, (n_starts, 2 * self.with_one.shape[1])):
            for softness in np.logspace(0, -5, 6):
                options = {"maxiter": 500}
                x = minimize(self.smoothed_hinge, x, (softness,), "L-BFGS-B", jac=True, options=options).x
            found.append(self.smoothed_hinge(x, 1e-300)[0])
        return min(found)


def history(problem: JointProblem, solver: Any, **limits: Any) -> pd.DataFrame:
    result = solve(problem, solver, time_limit=SECONDS, **limits)
    rows = [*result.history, (result.n_iter, result.seconds, result.objective, result.lower_bound)]
    return pd.DataFrame(rows, columns=COLUMNS, dtype=float).assign(status=str(result.status))


def histories(bags: Any, labels: Any) -> pd.DataFrame:
    """Each run gets a problem of its own, so that none inherits another's preparation."""
    runs = []
    for name, solver in solvers().items():
        problem = JointProblem(bags, labels, n_heads=None, loss="logistic")
        runs.append(history(problem, solver, tol=THRESHOLD, max_iter=10**6).assign(race="free", solver=name))
    for name in ("lagrangian", "multistart", "alternating"):
        runs.append(history(JointProblem(bags, labels), name).assign(race="one", solver=name))
    # The script has no rule for stopping, so it takes as many rounds as the alternation.
    rounds = int(runs[-1]["iteration"].max())
    runs.append(
        history(JointProblem(bags, labels), svc, max_iter=rounds).assign(race="one", solver="SVC script")
    )
    return stack(runs)


def compute(settings: Settings) -> Tables:
    data = DATA.one(settings)
    if data is None:
        data = digits(settings)
        data = data.subset(np.isin(data.labels, [3, 8]))
    bags = wgi.Standardize().fit_transform(data.bags)
    labels = data.require_labels()
    with warnings.catch_warnings():
        # The figure says which runs a limit has stopped.
        warnings.simplefilter("ignore", SolverWarning)
        if not settings.quick:
            # This keeps imports and the loading of compiled code out of the times.
            small = wgi.datasets.make_bags(20, n_features=2)
            histories(small.bags, small.labels)
        runs = histories(bags, labels)
        best = solve(
            JointProblem(bags, labels, n_heads=None, loss="logistic"), tol=1e-8, time_limit=4 * SECONDS
        )
    literal = Literal(list(bags), np.where(labels == np.unique(labels)[1], 1.0, -1.0))
    lower, upper = literal.bracket(best.w[0] @ best.r.T, best.b[0])
    references = {"lower": [lower], "upper": [upper], "search": [literal.search(settings.size(10, quick=2))]}
    return {"histories": runs, "references": pd.DataFrame(references)}


def relative(tables: Tables) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The runs with free heads and with one: how far each objective lies above its reference."""
    reference = tables["references"].iloc[0]
    free = tables["histories"].query("race == 'free'")
    one = tables["histories"].query("race == 'one'")
    free = free.assign(
        above=free["objective"] / reference["lower"] - 1, below=1 - free["bound"] / reference["upper"]
    )
    return free, one.assign(above=one["objective"] / reference["search"] - 1)


def draw(tables: Tables) -> Figure:
    free, one = relative(tables)
    figure, axes = panels(1, 3, 2.9)
    curves = {}
    for ax, runs, column in zip(axes, (free, free, one), ("above", "below", "above"), strict=True):
        for solver, run in runs.groupby("solver", sort=False):
            # A run that a limit has stopped ends in a hollow mark.
            is_stopped = run["status"].iloc[0] == "time_limit"
            marks = {"markevery": [-1], "markersize": 4.5, "mfc": "white" if is_stopped else None}
            # In steps, since a slope between two records would show progress that nobody measured.
            (curves[solver],) = ax.semilogx(
                run["seconds"], run[column], LOOKS[str(solver)], drawstyle="steps-post", **marks
            )
        # The axis is linear near zero, so that a point past its reference is drawn as such.
        linear = NEAR if runs is one else THRESHOLD / 100
        ax.set_yscale("symlog", linthresh=linear, linscale=0.5)
        ax.set_ylim(min(2 * runs[column].min(), -linear / 4), 2 * max(runs[column].max(), linear))
        ax.axhline(0, **GUIDE)
        first, last = np.log10([runs["seconds"].min(), runs["seconds"].max()])
        ax.set(xlabel="Time (s)", xlim=(10 ** np.floor(first), 10 ** np.ceil(last + 0.1)))
        ax.minorticks_off()
    axes[2].yaxis.set_major_formatter(lambda value, _: f"{value:,.0%}".replace("-", "−"))
    axes[0].set_ylabel("Above the optimum, relative")
    axes[1].set_ylabel("Below the optimum, relative")
    axes[2].set_ylabel("Above the search")
    for position, heading in enumerate(("Free heads", "Their bounds", "One head")):
        title(axes[position], position, heading)
    figure.legend(curves.values(), curves, loc="outside lower center", ncols=4, handlelength=3)
    return figure


def on_free_heads(runs: pd.DataFrame) -> str:
    # The runs' own gaps are relative to the objective, and end just inside THRESHOLD.
    reached = runs[runs["above"] <= 1.01 * THRESHOLD].groupby("solver")["seconds"].first().sort_values()
    short = runs.groupby("solver", sort=False).last().drop(reached.index)
    sentences = []
    if len(reached):
        times = listed(f"{solver} in {seconds:.2g} s" for solver, seconds in reached.items())
        sentences.append(f"With free heads, the optimum is reached by {times}.")
    for solver, end in short.iterrows():
        sentences.append(
            f"After {end['seconds']:.2g} s, {solver} is still {100 * end['above']:.3g}% above it."
        )
    if wrong := list(runs.loc[runs["below"] < -1e-12, "solver"].unique()):
        sentences.append(f"The lower bound of {listed(wrong)} passes it, which is a fault.")
    else:
        sentences.append("No lower bound passes it.")
    return " ".join(sentences)


def on_one_head(runs: pd.DataFrame) -> str:
    places = {}
    for solver, above in runs.groupby("solver", sort=False)["above"].last().sort_values().items():
        side = "above" if above > 0 else "below"
        places[str(solver)] = "within 1% of it" if abs(above) < NEAR else f"{abs(above):.0%} {side} it"
    ends = []
    for place, names in grouped(places).items():
        ends.append(f"{names} {'end' if ' and ' in names else 'ends'} {place}")
    return f"With one head the yardstick is an independent search: {listed(ends)}."


def finding(tables: Tables) -> str:
    free, one = relative(tables)
    return f"{on_free_heads(free)} {on_one_head(one)}"


def caption(tables: Tables) -> str:
    reference = tables["references"].iloc[0]
    return (
        f"On {source(tables, 'the digits 3 and 8')}, with C = 1: the logistic loss with free heads, and the "
        f"hinge with one. The references share no code with wgi. The optimum is {reference['upper']:.6g} to "
        f"within a relative {1 - reference['lower'] / reference['upper']:.0e}, by NumPy's primal and dual "
        "values at a tightly solved point. The search is SciPy's L-BFGS on a smoothed hinge from random "
        f"starts, and its {reference['search']:.4f} is no proved optimum. A hollow mark ends a run that the "
        f"limit of {SECONDS:g} s has stopped."
    )
