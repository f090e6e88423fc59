"""A path of sparse weightings."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import wgi
from paper_figures.common import (
    GUIDE,
    Settings,
    Tables,
    group_numbers,
    interval,
    listed,
    panels,
    source,
    standing,
    title,
    train_and_test,
    verdict,
)
from paper_figures.data import Takes
from wgi.solvers import L1, JointProblem, solve_path

CLAIM = "An L1 penalty sets entries of q to exactly zero, and the sparse weighting is the more accurate."
TEST = (
    "Some entry of q must be exactly zero on the path. The chosen strength's gain in test accuracy over the "
    "weakest must have a 95% interval above zero."
)
DATA = Takes(two_classes=True, most_bags=2000)
# More lines than this cannot be told apart in grey.
NAMED = 3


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


def caption(tables: Tables) -> str:
    heads, names, accuracy = along_path(tables)
    used = {strength: np.flatnonzero(r[:-1]) for strength, r in heads.items()}
    chosen = accuracy["validation"].idxmax()
    weakest = accuracy.index[-1]
    hits = tables["held_out"].query("part == 'test'").groupby("strength")
    ours = hits.get_group(chosen)
    theirs = hits.get_group(weakest)
    gains = ours["correct"].to_numpy(float) - theirs["correct"].to_numpy(float)
    _, low, high = interval(gains, groups=ours.get("group"))
    last = next((features for features in used.values() if len(features)), used[weakest])
    counts = [len(features) for features in used.values()]
    data = source(tables, "generated bags whose informative instances stand out in x0")
    return (
        f"One head and the logistic loss, on {data}, with one split. "
        f"A cross marks where a feature leaves. {verdict(min(counts) < len(names), 'The first claim')}: "
        f"{counts[-1]} of {len(names)} features are in use at the weakest penalty and {counts[0]} at the "
        f"strongest; last to leave: {listed(names[feature] for feature in last[:5])}"
        f"{', among others' * (len(last) > 5)}. The second {standing(low, high)}: the strength chosen on "
        f"validation bags keeps {len(used[chosen])}, and has a test accuracy of "
        f"{accuracy.loc[chosen, 'test']:.1%}, against {accuracy.loc[weakest, 'test']:.1%} at the weakest "
        f"penalty and {accuracy['test'].iloc[0]:.1%} at the strongest."
    )
