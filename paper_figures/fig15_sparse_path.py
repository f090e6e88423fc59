"""A path of sparse weightings."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import wgi
from paper_figures.common import GUIDE, Settings, Tables, group_numbers, panels, source, title, train_and_test
from paper_figures.data import Takes
from paper_figures.wording import gain, listed
from wgi.solvers import L1, JointProblem, solve_path

CLAIM = "An L1 penalty sets entries of q to exactly zero, and the sparse weighting is the more accurate."
TEST = (
    "Some entry of q must be exactly zero on the path. The chosen strength's gain in test accuracy over the "
    "weakest must have a 95% interval above zero."
)
DATA = Takes(two_classes=True, most_bags=2000)
# More lines than this cannot be told apart in grey.
NAMED = 3
MOST_LISTED = 5


def compute(settings: Settings) -> Tables:
    given = DATA.one(settings)
    size, width = settings.size((2000, 30), quick=(400, 6))
    data = given or wgi.datasets.make_bags(size, n_features=width, separation=2.5)
    train, held_out = train_and_test(data, len(data.bags) // (2 if given else 8))
    # The strength is chosen on bags other than those that judge it.
    parts = dict(zip(("validation", "test"), train_and_test(held_out, len(held_out.bags) // 2), strict=True))
    scale = wgi.Standardize().fit(train.bags)
    strengths = len(train.bags) * np.geomspace(1, 1e-4, settings.size(25, quick=7))
    problem = JointProblem(scale.transform(train.bags), train.labels, loss="logistic", penalty=L1(1.0))
    names = data.feature_names or [f"x{feature}" for feature in range(data.bags.n_features)]
    heads = []
    hits = []
    for strength, result in zip(strengths, solve_path(problem, strengths=strengths), strict=True):
        heads += [(strength, *entry) for entry in zip([*names, "c"], result.r[:, 0], strict=True)]
        for part, own in parts.items():
            bags = scale.transform(own.bags)
            pooled = wgi.integrate(bags, "mean", wgi.linear_weights(bags, result.r[:-1, 0], result.r[-1, 0]))
            predicted = problem.classes[(pooled @ result.w[0, :, 0] >= result.b[0]).astype(int)]
            hits += [
                (strength, part, *hit)
                for hit in zip(predicted == own.labels, group_numbers(own), strict=True)
            ]
    return {
        "heads": pd.DataFrame(heads, columns=["strength", "feature", "value"]),
        "held_out": pd.DataFrame(hits, columns=["strength", "part", "correct", "group"]),
    }


def along_path(tables: Tables) -> tuple[dict[float, np.ndarray], list[str], pd.DataFrame]:
    """Each strength's r = [q; c], the features' names, and the accuracies; the strongest comes first."""
    heads = {
        strength: own["value"].to_numpy() for strength, own in tables["heads"].groupby("strength", sort=False)
    }
    names = tables["heads"]["feature"].iloc[: len(next(iter(heads.values()))) - 1].tolist()
    return heads, names, tables["held_out"].pivot_table("correct", "strength", "part").iloc[::-1]


def draw(tables: Tables) -> Figure:
    heads, names, accuracy = along_path(tables)
    figure, (left, right) = panels(1, 2, 2.7, width_ratios=[1.3, 1], sharex=True)
    results: list[Any] = [SimpleNamespace(r=r[:, None], n_heads=1) for r in heads.values()]
    wgi.plots.path(list(heads), results, feature_names=names, xlabel="Strength of the penalty", ax=left)
    named = left.get_legend_handles_labels()[0][:NAMED]
    for curve in left.lines:
        if curve.get_marker() in (".", "x") and curve.get_color() not in [own.get_color() for own in named]:
            curve.set(color="0.8", linewidth=0.6, markersize=2, zorder=1)
            curve.set_linestyle("-" if curve.get_marker() == "." else "")
    left.legend(handles=named, loc="upper right", handlelength=3)
    for part, look in (("validation", "C3s--"), ("test", "C0o-")):
        right.plot(100 * accuracy[part], look, markersize=2.5, label=part.capitalize())
    right.axvline(accuracy["validation"].idxmax(), label="Chosen", **GUIDE)
    right.set(xlabel="Strength of the penalty", ylabel="Accuracy (%)")
    right.legend(loc="lower left")
    for position, (ax, heading) in enumerate(((left, "The weighting"), (right, "Held-out bags"))):
        title(ax, position, heading, pad=28)
    return figure


def finding(tables: Tables) -> str:
    heads, names, accuracy = along_path(tables)
    counts = {strength: np.count_nonzero(r[:-1]) for strength, r in heads.items()}
    strongest = accuracy.index[0]
    weakest = accuracy.index[-1]
    chosen = accuracy["validation"].idxmax()
    hits = tables["held_out"].query("part == 'test'").groupby("strength")
    ours = hits.get_group(chosen)
    theirs = hits.get_group(weakest)
    found = gain(ours["correct"].to_numpy(float) - theirs["correct"].to_numpy(float), groups=ours["group"])
    return (
        f"As the L1 penalty grows, the weighting goes from {counts[weakest]} of its {len(names)} features to "
        f"{counts[strongest] or 'none'}. The strength that validation chooses keeps "
        f"{counts[chosen] or 'none'}, and is {found.worded('more', 'not clearly more', 'less')} accurate "
        f"than the weakest: {accuracy.loc[chosen, 'test']:.1%} against {accuracy.loc[weakest, 'test']:.1%}."
    )


def caption(tables: Tables) -> str:
    heads, names, accuracy = along_path(tables)
    used = [np.flatnonzero(r[:-1]) for r in heads.values()]
    last = [names[feature] for feature in next((own for own in used if len(own)), [])]
    if len(last) > MOST_LISTED:
        last = [*last[:MOST_LISTED], "others"]
    data = source(tables, "generated bags whose informative instances stand out in x0")
    return (
        f"One head and the logistic loss, on {data}, with one split. A cross marks where a feature leaves; "
        f"last to leave: {listed(last)}. At the strongest penalty, test accuracy is "
        f"{accuracy['test'].iloc[0]:.1%}."
    )
