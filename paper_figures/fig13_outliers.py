"""Outliers and least squares."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import wgi
from paper_figures.common import Settings, Tables, panels, scatter_classes, stack, title
from paper_figures.wording import grouped, listed

CLAIM = "Outliers drag the least-squares boundary; Fisher's discriminant, the perceptron and the SVM resist."
TEST = "A classifier is dragged if the farthest outliers cost it more than 2 points of accuracy."
DATA = "it moves points of its own in the plane, and has no bags"
LOOKS = {"fisher": "C9-", "least-squares": "C2-", "perceptron": "C4-.", "svm": "k--"}
NAMES = {
    "least-squares": "least squares",
    "fisher": "Fisher's discriminant",
    "perceptron": "the perceptron",
    "svm": "the SVM",
}
DISTANCES = [0, 3, 6, 9, 12, 15, 18]
SHOWN = 12
DRAGGED = 0.02  # the least loss of accuracy that counts


def sample(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    y = np.arange(n) % 2
    return rng.normal(0, (0.45, 1.5), (n, 2)) + np.outer(2 * y - 1, (1.2, 0)), y


def compute(settings: Settings) -> Tables:
    rows = []
    points = []
    for seed in range(settings.size(20, quick=2)):
        rng = np.random.default_rng(seed)
        clean, y = sample(120, rng)
        test = sample(4000, rng)
        # A fifth of class 1 moves away from the boundary, on its own correct side.
        is_outlier = (y == 1) & (np.arange(len(y)) < len(y) / 5)
        for distance in DISTANCES:
            X = clean + np.outer(is_outlier, distance * np.array([0.8, -0.6]))
            if seed == 0 and distance in (0, SHOWN):
                points.append(pd.DataFrame(X, columns=["x0", "x1"]).assign(label=y, distance=distance))
            for kind in LOOKS:
                model = wgi.LinearClassifier(kind, standardize=False).fit(X, y)
                rows.append((seed, distance, kind, *model.coef_[0], model.intercept_[0], model.score(*test)))
    columns = ["seed", "distance", "classifier", "w0", "w1", "intercept", "accuracy"]
    return {"points": stack(points), "fits": pd.DataFrame(rows, columns=columns)}


def accuracies(tables: Tables) -> tuple[pd.DataFrame, pd.Series]:
    """Mean accuracy by distance and classifier, and whether each classifier is dragged."""
    accuracy = tables["fits"].pivot_table("accuracy", "distance", "classifier")[list(LOOKS)]
    return accuracy, accuracy.iloc[0] - accuracy.iloc[-1] > DRAGGED


def stroke(kind: str) -> dict[str, Any]:
    """Fisher's line lies under that of least squares, so it is wider."""
    return {"linewidth": 3.5, "zorder": 1} if kind == "fisher" else {"linewidth": 1.0}


def draw(tables: Tables) -> Figure:
    figure, (*planes, right) = panels(1, 3, 2.6)
    planes[1].sharex(planes[0])
    planes[1].sharey(planes[0])
    for position, (distance, points) in enumerate(tables["points"].groupby("distance")):
        ax = planes[position]
        scatter_classes(ax, points, 2.5)
        for fit in tables["fits"].query("seed == 0 and distance == @distance").itertuples():
            heights = np.array([-20, 20])
            across = -(fit.intercept + fit.w1 * heights) / fit.w0
            ax.plot(across, heights, LOOKS[fit.classifier], **stroke(fit.classifier))
        ax.set(xlabel="Feature 0", ylabel="Feature 1", xlim=(-5, 13), ylim=(-12, 6), yticks=range(-10, 6, 5))
        title(ax, position, f"Moved by {distance}" if distance else "No outliers")
    accuracy, _ = accuracies(tables)
    for kind, look in LOOKS.items():
        right.plot(100 * accuracy[kind], look, label=kind, **stroke(kind))
    right.set(xlabel="Distance moved", ylabel="Accuracy on clean data (%)")
    title(right, 2, f"Mean of {tables['fits']['seed'].nunique()} seeds")
    figure.legend(handles=right.lines, loc="outside lower center", ncols=4, handlelength=3)
    return figure


def finding(tables: Tables) -> str:
    accuracy, dragged = accuracies(tables)
    costs = 100 * (accuracy.iloc[0] - accuracy.iloc[-1])
    sentences = []
    if hurt := {name: f"{costs[kind]:.0f}" for kind, name in NAMES.items() if dragged[kind]}:
        losses = listed(f"{names} {points} points" for points, names in grouped(hurt).items())
        sentences.append(f"Outliers on the correct side of the boundary cost {losses} of accuracy.")
    if spared := [name for kind, name in NAMES.items() if not dragged[kind]]:
        sentences.append(f"They hardly move {listed(spared)}.")
    return " ".join(sentences)


def caption(tables: Tables) -> str:
    accuracy, _ = accuracies(tables)
    ends = listed(f"{own.iloc[0]:.1%} to {own.iloc[-1]:.1%} for {kind}" for kind, own in accuracy.items())
    fits = tables["fits"]
    angles = {kind: np.arctan2(own["w1"], own["w0"]).to_numpy() for kind, own in fits.groupby("classifier")}
    apart = np.degrees(np.abs(angles["fisher"] - angles["least-squares"]).max())
    return (
        f"A fifth of one class moves away from the boundary. At its farthest, accuracy goes from {ends}. "
        "With two classes, Fisher's direction is that of least squares: here they differ by at most "
        f"{apart:.0e} degrees."
    )
