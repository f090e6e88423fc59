"""The joint SVM's margin, and its missing minimiser."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

import wgi
from paper_figures.common import GUIDE, Settings, Tables, panels, source, title
from paper_figures.data import Takes, UnsuitedDataError
from wgi.solvers import JointProblem, r_step, w_step

CLAIM = "Alternating between w and r widens the margin, and minimising ‖w‖ alone defines the joint SVM."
TEST = (
    "No round may narrow the margin, and the last must be wider than the first. The second claim fails if "
    "‖w‖ keeps falling along feasible points."
)
DATA = Takes(two_classes=True, most_bags=300)


def compute(settings: Settings) -> Tables:
    # The original is a hard margin, so the unweighted means must be separable.
    data = DATA.one(settings) or wgi.datasets.make_bags(60, bag_size=30, separation=5.0)
    problem = JointProblem(wgi.Standardize().fit_transform(data.bags), data.require_labels(), C=np.inf)
    w, r, b = problem.initial_point()
    rounds = []
    for half in range(2 * settings.size(10, quick=3)):
        step = r_step(problem, w) if half % 2 else w_step(problem, r)
        step.problem.solve("CLARABEL")
        if half == 0 and not np.isfinite(step.problem.value):
            raise UnsuitedDataError(f"a hard margin needs separable bag means, and {data.name}'s are not")
        w = step.w.value
        r = step.r.value
        b = step.b.value
        margin = problem.margins(w, r, b).min() / (np.linalg.norm(w) * np.linalg.norm(r))
        rounds.append({"round": (half + 1) / 2, "step": "wr"[half % 2], "margin": margin})
    scalings = [
        {
            "t": t,
            "norm_of_w": np.linalg.norm(w / t),
            "least_margin": problem.margins(w / t, t * r, b).min(),
            "repaired": (np.square(w / t).sum() + np.square(t * r).sum()) / 2,
        }
        for t in np.geomspace(0.01, 1000, 101)
    ]
    return {"rounds": pd.DataFrame(rounds), "scalings": pd.DataFrame(scalings)}


def has_no_minimiser(scalings: pd.DataFrame) -> bool:
    return scalings["least_margin"].min() > 1 - 1e-6 and scalings["norm_of_w"].is_monotonic_decreasing


def draw(tables: Tables) -> Figure:
    rounds = tables["rounds"]
    scalings = tables["scalings"].set_index("t")
    figure, (left, right) = panels(1, 2, 2.5)
    left.plot(rounds["round"], rounds["margin"], color="0.6")
    for (name, own), look in zip(rounds.groupby("step", sort=False), ("C0o", "C1s"), strict=True):
        left.plot(own["round"], own["margin"], look, label=f"After the {name} step")
    left.axhline(rounds["margin"].iloc[0], label="SVM on unweighted means", **GUIDE)
    left.set(xlabel="Round", ylabel="Margin at ‖w‖ = ‖r‖ = 1", ylim=(0, None))
    left.xaxis.set_major_locator(MaxNLocator(integer=True))
    left.legend(loc="best")
    title(left, 0, "The margin over the rounds")
    right.loglog(scalings["repaired"], "C0-", label="½‖w‖² + ½‖r‖², the repair")
    right.loglog(scalings["least_margin"], "k-.", label="Least y f(A); feasible from 1")
    right.loglog(scalings["norm_of_w"], "C2--", label="‖w‖, as first stated")
    right.set(xlabel="Scaling t in (w/t, t r)", ylabel="Value", ylim=(None, 1e4 * scalings["repaired"].max()))
    right.minorticks_off()
    right.legend(loc="upper center")
    title(right, 1, "Rescaling the last point")
    return figure


def finding(tables: Tables) -> str:
    margin = tables["rounds"]["margin"]
    widens = margin.diff().min() > -1e-6 and margin.iloc[-1] > margin.iloc[0]
    if has_no_minimiser(tables["scalings"]):
        first_statement = (
            "Minimising ‖w‖ alone, as the original asks, has no solution: shrinking w and growing r keeps "
            "every constraint while ‖w‖ falls toward zero."
        )
    else:
        first_statement = "Shrinking w and growing r does not give feasible points of ever smaller ‖w‖ here."
    return (
        f"The alternation {'widens' if widens else 'does not steadily widen'} the margin, from "
        f"{margin.iloc[0]:.3f} for the SVM on unweighted means to {margin.iloc[-1]:.3f}. {first_statement}"
    )


def caption(tables: Tables) -> str:
    scalings = tables["scalings"].set_index("t")
    return (
        f"A hard margin on {source(tables, 'separable generated bags')}. Along (w/t, t r) the least y f(A) "
        f"stays at {scalings['least_margin'].min():.4f} while ‖w‖ falls to "
        f"{scalings['norm_of_w'].min():.0e}. The repaired objective is least at "
        f"t = {scalings['repaired'].idxmin():.2f}."
    )
