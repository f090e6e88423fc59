"""Bags, weights and their Gaussians."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import wgi
from paper_figures.common import (
    Settings,
    Tables,
    group_numbers,
    panels,
    scatter_classes,
    source,
    stack,
    title,
    train_and_test,
)
from paper_figures.data import Takes
from paper_figures.wording import by_case, gain, listed

CLAIM = "Learned weights part the classes, and move each bag's Gaussian toward the instances that matter."
TEST = (
    "Each weighting's gain over no weights, in held-out accuracy and then in nearness to the informative "
    "instances, must have a 95% interval above zero."
)
DATA = Takes(two_classes=True, most_bags=600, most_features=2)
NAMES = {"unweighted": "Unweighted", "lda": "LDA", "joint": "Joint, ω ≥ 0", "softmax": "Softmax"}
XY = ["x0", "x1"]


def compute(settings: Settings) -> Tables:
    if given := DATA.one(settings):
        return measured(given, len(given.bags) // 2)
    recipe: dict[str, Any] = {
        "n_features": 2,
        "bag_size": 40,
        "informative_share": 0.15,
        "separation": 3.0,
        "salience": 4.0,
    }
    draws = [
        measured(wgi.datasets.make_bags(400, random_state=seed, **recipe), 100)
        for seed in range(settings.size(10, quick=2))
    ]
    return draws[0] | {"draws": stack(summary(draw).reset_index() for draw in draws)}


def measured(data: Any, n_train: int) -> Tables:
    train, test = train_and_test(data, n_train)
    weightings = {
        "unweighted": None,
        "lda": wgi.LDAWeighting(),
        "joint": wgi.JointSVM(nonnegative=True),
        "softmax": wgi.PoolingClassifier("mean", anchor=0.3),
    }
    targets = np.full((len(test.bags), 2), np.nan)
    if data.informative is not None:
        informative = np.asarray(data.informative).reshape(len(data.bags), -1)[test.ids]
        targets = np.array([bag[own].mean(axis=0) for bag, own in zip(test.bags, informative, strict=True)])
    # Each class's bag that is nearest 40 instances, which can be told apart.
    by_size = np.argsort(np.abs(test.bags.sizes - 40), kind="stable")
    shown = by_size[np.unique(test.labels[by_size], return_index=True)[1]]
    bags = test.bags[shown]
    instances = pd.DataFrame(bags.instances, columns=XY).assign(
        label=np.repeat(test.labels[shown], bags.sizes)
    )
    means = []
    for name, weighting in weightings.items():
        pool = wgi.GaussianIntegrator("mean", weighting).fit(train.bags, train.labels)
        classifier = wgi.LinearClassifier().fit(pool.transform(train.bags), train.labels)
        instances[name] = pool.instance_weights(bags)[:, 0]
        pooled = pool.transform(test.bags)
        frame = pd.DataFrame(pooled, columns=XY).assign(
            weighting=name, label=test.labels, group=group_numbers(test)
        )
        frame["correct"] = classifier.predict(pooled) == test.labels
        means.append(frame.assign(distance=np.linalg.norm(pooled - targets, axis=1)))
    return {"instances": instances, "means": stack(means)}


def summary(tables: Tables) -> pd.DataFrame:
    return tables["means"].groupby("weighting", sort=False)[["correct", "distance"]].mean()


def draw(tables: Tables) -> Figure:
    instances = tables["instances"]
    bags = [bag[XY].to_numpy() for _, bag in instances.groupby("label")]
    figure, axes = panels(2, 4, 3.7, height_ratios=[1.2, 1])
    for ax in axes[0, 1:]:
        ax.sharex(axes[0, 0])
        ax.sharey(axes[0, 0])
    for column, (name, heading) in enumerate(NAMES.items()):
        top, bottom = axes[:, column]
        weights = instances.sort_values("label", kind="stable")[name]
        wgi.plots.bags(bags, range(len(bags)), weights=weights, ax=top).get_legend().remove()
        top.set(xlabel="", ylabel="", ymargin=0.1)
        title(top, column, heading)
        scatter_classes(bottom, tables["means"].query("weighting == @name"), 1.5)
        for points in bottom.lines:
            # In this figure, hollow means a negative weight.
            points.set(markerfacecolor=points.get_color(), markeredgewidth=0, markersize=2.2)
        bottom.set_xlabel("Feature 0")
        bottom.locator_params(nbins=4)
    axes[0, 0].set_ylabel("Two bags\nFeature 1")
    axes[1, 0].set_ylabel("All bags' means\nFeature 1")
    figure.legend(*bottom.get_legend_handles_labels(), loc="outside lower center", ncols=2, markerscale=2)
    return figure


def by_trial(tables: Tables, column: str) -> pd.DataFrame:
    """Trials by weightings. The trials are draws or, with one data set, its held-out bags."""
    trials = tables.get("draws", tables["means"])
    trials = trials.assign(trial=trials.groupby("weighting").cumcount())
    return trials.pivot(index="trial", columns="weighting", values=column)[list(NAMES)].astype(float)


def finding(tables: Tables) -> str:
    correct = by_trial(tables, "correct")
    distance = by_trial(tables, "distance")
    groups = None if "draws" in tables else tables["means"]["group"][: len(correct)]
    learned = list(NAMES)[1:]
    accuracy = correct.mean()
    gains = {
        f"{name} ({accuracy[name]:.1%})": gain(correct[name] - correct["unweighted"], groups=groups)
        for name in learned
    }
    change = by_case(gains, "rises with {}", "does not clearly change with {}", "falls with {}")
    on_accuracy = f"Held-out accuracy is {accuracy['unweighted']:.1%} without weights, and {change}."
    if distance.isna().all(axis=None):
        return on_accuracy
    nearer = {name: gain(distance["unweighted"] - distance[name]) for name in learned}
    moves = by_case(nearer, "toward them with {}", "neither way with {}", "away with {}")
    return f"{on_accuracy} Few instances carry the label, and a bag's mean moves {moves}."


def caption(tables: Tables) -> str:
    text = (
        f"On {source(tables, 'generated bags, whose label is in the instances on the right')}. Top: a "
        "held-out bag of each class, with its mean (black edge) and covariance ellipse. Area shows weight, "
        "and negative weights are hollow; a cross is a mean whose covariance they have left indefinite. "
        "Bottom: all held-out means, each panel on its own scale."
    )
    if "draws" not in tables:
        return f"{text} The informative instances are unknown, so nearness to them is not tested."
    distance = by_trial(tables, "distance")
    return (
        f"{text} Over {len(distance)} draws, the distance from a bag's mean to that of its informative "
        f"instances averages {listed(f'{far:.1f} ({name})' for name, far in distance.mean().items())}."
    )
