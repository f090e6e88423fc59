"""The geometry of least squares."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import wgi
from paper_figures.common import GUIDE, Settings, Tables, panels, scatter_classes, title

CLAIM = (
    "The two-class boundary has normal w/‖w‖ and lies w₀/‖w‖ from the origin. With K classes the regions are "
    "convex, and the confidences sum to one but may leave [0, 1]."
)
TEST = (
    "Scores on the line and errors in the sum must be below 1e-9, no point between two of a region may "
    "leave it, and some confidence must leave [0, 1]."
)
DATA = "it illustrates a classifier of points in the plane, not of bags"
XY = ["x0", "x1"]


def blobs(centres: list[tuple[float, float]], rng: np.random.Generator) -> pd.DataFrame:
    labels = np.repeat(np.arange(len(centres)), 50)
    points = np.array(centres)[labels] + rng.normal(0, 0.6, (len(labels), 2))
    return pd.DataFrame(points, columns=XY).assign(label=labels)


def compute(settings: Settings) -> Tables:
    rng = np.random.default_rng(0)
    two = blobs([(0.2, 2.2), (3.4, 3.6)], rng)
    many = blobs([(-2.5, -1), (2.5, -1), (-0.5, 2.5), (0.5, -3.5)], rng)
    binary, model = (
        wgi.LeastSquaresClassifier().fit(own[XY].to_numpy(), own["label"]) for own in (two, many)
    )
    foot = -binary.distance_ * binary.normal_
    on_line = foot + np.outer([-5, 0, 5], [-binary.normal_[1], binary.normal_[0]])
    plane = pd.DataFrame([binary.normal_], columns=XY).assign(
        distance=binary.distance_, largest_score_on_line=np.abs(binary.decision_function(on_line)).max()
    )
    starts, ends = rng.uniform(-6, 6, (2, 20_000, 2))
    between = starts + rng.random((len(starts), 1)) * (ends - starts)
    first, middle, last = map(model.predict, (starts, between, ends))
    segments = {
        "inside_one_region": np.sum(first == last),
        "leaving_it": np.sum((first == last) & (middle != first)),
    }
    path = np.linspace((-4.0, -2.0), (4.0, -2.0), 81)
    confidences = (
        pd.DataFrame(model.confidences(path)).add_prefix("class ").assign(x0=path[:, 0], x1=path[:, 1])
    )
    functions = pd.DataFrame(model.coef_, columns=XY).assign(intercept=model.intercept_)
    tables = {"two": two, "many": many, "plane": plane, "functions": functions, "confidences": confidences}
    return tables | {"segments": pd.DataFrame([segments])}


def draw(tables: Tables) -> Figure:
    figure, (left, middle, right) = panels(1, 3, 2.6)
    plane = tables["plane"].iloc[0]
    many = tables["many"]
    functions = tables["functions"]
    path = tables["confidences"]
    scatter_classes(left, tables["two"], 3)
    normal = plane[XY].to_numpy()
    wgi.plots.hyperplane(normal, plane["distance"], ax=left)
    foot = -plane["distance"] * normal
    left.annotate("w/‖w‖", foot + normal, (9, -11), textcoords="offset points", ha="center")
    left.annotate("|w₀|/‖w‖", 0.4 * foot, (-4, -14), textcoords="offset points")
    left.set(xlabel="Feature 0", ylabel="Feature 1", adjustable="datalim")
    title(left, 0, "Two classes")

    stored = SimpleNamespace(
        predict=lambda X: np.argmax(
            X @ functions[XY].to_numpy().T + functions["intercept"].to_numpy(), axis=1
        )
    )
    wgi.plots.decision_regions(stored, many[XY], many["label"].astype(int), ax=middle).get_legend().remove()
    middle.plot(path["x0"], path["x1"], "k--", linewidth=0.9)
    title(middle, 1, "Several classes")
    confidences = path.set_index("x0").filter(like="class")
    for name, marker in zip(confidences, "os^D", strict=True):
        right.plot(confidences[name], marker=marker, markevery=16, label=name.capitalize())
    right.plot(confidences.sum(axis=1), "k-", label="Sum")
    right.axhline(0, **GUIDE)
    right.set(xlabel="Feature 0", ylabel="Confidence")
    title(right, 2, "Along the dashes")
    figure.legend(loc="outside lower center", handles=right.get_legend_handles_labels()[0], ncols=5)
    return figure


def finding(tables: Tables) -> str:
    is_on_line = tables["plane"]["largest_score_on_line"].iloc[0] < 1e-9
    is_convex = tables["segments"]["leaving_it"].iloc[0] == 0
    confidences = tables["confidences"].filter(like="class")
    sums_to_one = (confidences.sum(axis=1) - 1).abs().max() < 1e-9
    return (
        f"The two-class boundary {'has' if is_on_line else 'lacks'} the stated normal and distance, and with "
        f"four classes the regions are {'convex' if is_convex else 'not convex'}. The confidences "
        f"{'sum' if sums_to_one else 'do not sum'} to one, and run from {confidences.min(axis=None):.2f} to "
        f"{confidences.max(axis=None):.2f}."
    )


def caption(tables: Tables) -> str:
    error = tables["plane"]["largest_score_on_line"].iloc[0]
    segments = tables["segments"].iloc[0]
    return (
        f"In (a), + is the origin, and the score on the line is at most {error:.0e} in size. Of "
        f"{segments['inside_one_region']:,} random points between two points of one region in (b), "
        f"{segments['leaving_it']} lie outside it."
    )
