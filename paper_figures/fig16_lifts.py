"""What the lifts add to two moments."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline

import wgi
from paper_figures.common import TWO_COLUMNS, Settings, Tables, against, gain_lines, samples, stack, title
from paper_figures.data import PUBLIC_CLASSES, Takes
from paper_figures.wording import gains_of, grouped, helps_on, listed

CLAIM = "After the lifts, two moments tell apart bags that they otherwise cannot."
TEST = "The gain in accuracy over no lift must have a 95% interval above zero."
DATA = Takes(several=True, most_bags=1000, public=PUBLIC_CLASSES)
SHOWN = 10
RADIUS = 1.38
LOOKS = {"HalfWhiten": "C1s", "KernelLift": "C0o", "both": "C2^", "lifted": "kD"}


def rings(n_bags: int, size: int = 40) -> Any:
    """Class 0 is normal, and class 1 is a noisy ring with the same mean and covariance."""
    rng = np.random.default_rng(0)
    labels = np.arange(n_bags) % 2
    points = rng.standard_normal((n_bags, size, 2))
    ring = RADIUS * points / np.linalg.norm(points, axis=2, keepdims=True)
    ring += rng.normal(0, np.sqrt(1 - RADIUS**2 / 2), points.shape)
    return wgi.Dataset(wgi.Bags(np.where(labels[:, None, None], ring, points)), labels, name="rings")


def on_moments(*lifts: Any) -> Any:
    """Ridge on the mean and covariance. It picks its own penalty, so no lift gains by its scale."""
    ridge = RidgeClassifierCV(np.logspace(-6, 6, 25))
    return make_pipeline(wgi.Standardize(), *lifts, wgi.GaussianIntegrator("mean_cov"), ridge)


def compute(settings: Settings) -> Tables:
    own = rings(*settings.size((200, 40), quick=(40, 25)))
    kernel = wgi.KernelLift(**settings.size({}, quick={"n_landmarks": 32, "n_components": 12}))
    models = {
        "HalfWhiten": on_moments(wgi.HalfWhiten()),
        "KernelLift": on_moments(kernel),
        "both": on_moments(kernel, wgi.HalfWhiten()),
        "lifted": wgi.make_method(
            "lifted", lift__n_landmarks=kernel.n_landmarks, lift__n_components=kernel.n_components
        ),
    }
    folds = settings.size(5, quick=2)
    results = stack(
        against(on_moments(), models, data, folds) for data in [own, *DATA.choose(settings).datasets]
    )
    few = own.bags[: 2 * SHOWN]
    labels = np.repeat(own.labels[: len(few)], few.sizes)
    return {
        "instances": pd.DataFrame(few.instances, columns=["x0", "x1"]).assign(label=labels),
        "results": results,
    }


def draw(tables: Tables) -> Figure:
    results = tables["results"]
    figure = Figure(figsize=(TWO_COLUMNS, max(3.4, 1.2 + 0.45 * results["data"].nunique())))
    axes = figure.subplot_mosaic("ac;bc", width_ratios=[1, 2.4])
    for position, (name, (_, own)) in enumerate(
        zip(("Normal", "Ring"), tables["instances"].groupby("label"), strict=True)
    ):
        ax = wgi.plots.bags([own[["x0", "x1"]].to_numpy()], ax=axes["ab"[position]])
        ax.collections[0].set(sizes=[3], color="0.55", linewidth=0)
        ax.set(xlim=(-3.2, 3.2), ylim=(-3.2, 3.2), aspect="equal", xlabel="Feature 0" if position else "")
        ax.tick_params(labelbottom=position > 0)
        ax.lines[-1].set_markersize(3)
        title(ax, position, name)
    gain_lines(axes["c"], results, LOOKS)
    axes["c"].set_xlabel("Accuracy gained over no lift (points)")
    title(axes["c"], 2, "Gain from each lift")
    figure.legend(*axes["c"].get_legend_handles_labels(), loc="outside lower right", ncols=len(LOOKS))
    return figure


def finding(tables: Tables) -> str:
    rings = tables["results"].query("data == 'rings'").set_index("method")["accuracy"]
    real = tables["results"].query("data != 'rings'")
    text = (
        f"Rings and normal clouds have the same two moments, so a model of those is right on "
        f"{rings['control']:.0%} of them. After half whitening it is right on {rings['HalfWhiten']:.0%}, and "
        f"after the kernel lift on {rings['KernelLift']:.0%}."
    )
    if real.empty:
        return text
    outcomes = grouped({lift: helps_on(gains_of(real, lift)) for lift in LOOKS})
    if len(outcomes) == 1:
        return f"{text} Lifting {next(iter(outcomes))}."
    return text + "".join(f" With {lifts}, lifting {outcome}." for outcome, lifts in outcomes.items())


def caption(tables: Tables) -> str:
    results = tables["results"]
    plain = results[results["method"] == "control"].itertuples()
    return (
        f"Left: {SHOWN} bags of each class of the generated rings. Each lift is followed by ridge on the "
        "bags' moments, with its penalty chosen by leave-one-out; lifted is the named method, with both "
        "lifts and the features themselves. Lines are paired 95% intervals, over folds or a set's own "
        f"split. With no lift, accuracy is {listed(f'{row.accuracy:.1%} on {row.data}' for row in plain)}."
        + samples(tables)
    )
