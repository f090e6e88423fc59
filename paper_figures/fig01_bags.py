"""Bags, weights and their Gaussians."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import wgi
from paper_figures.common import (
    Settings,
    Tables,
    listed,
    paired_verdict,
    panels,
    stack,
    title,
    train_and_test,
)

CLAIM = "Learned weights part the classes, and move each bag's Gaussian toward the instances that matter."
NAMES = {"unweighted": "Unweighted", "lda": "LDA", "joint": "Joint, ω ≥ 0", "softmax": "Softmax"}
NEARER = 0.95  # a distance must fall below this share of the unweighted one to count
XY = ["x0", "x1"]


def compute(settings: Settings) -> Tables:
    data = wgi.datasets.make_bags(
        400, n_features=2, bag_size=40, informative_share=0.15, separation=3.0, salience=4.0
    )
    train, test = train_and_test(data, 100)
    weightings = {
        "unweighted": None,
        "lda": wgi.LDAWeighting(),
        "joint": wgi.JointSVM(nonnegative=True),
        "softmax": wgi.PoolingClassifier("mean", anchor=0.3),
    }
    informative = np.asarray(data.informative).reshape(len(data.bags), -1)[test.ids]
    targets = np.array([bag[own].mean(axis=0) for bag, own in zip(test.bags, informative, strict=True)])
    shown = np.unique(test.labels, return_index=True)[1]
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
        frame = pd.DataFrame(pooled, columns=XY).assign(weighting=name, label=test.labels)
        frame["correct"] = classifier.predict(pooled) == test.labels
        means.append(frame.assign(distance=np.linalg.norm(pooled - targets, axis=1)))
    return {"instances": instances, "means": stack(means)}


def summary(tables: Tables) -> pd.DataFrame:
    found = tables["means"].groupby("weighting", sort=False)[["correct", "distance"]].mean()
    return found.assign(no_nearer=found["distance"] > NEARER * found["distance"]["unweighted"])


def draw(tables: Tables) -> Figure:
    instances, found = tables["instances"], summary(tables)
    bags = [bag[XY].to_numpy() for _, bag in instances.groupby("label")]
    failures = found.query("no_nearer").index.drop("unweighted")
    figure, axes = panels(2, 4, 3.9, sharex=True, sharey="row", height_ratios=[1.3, 1])
    for column, (name, heading) in enumerate(NAMES.items()):
        top, bottom = axes[:, column]
        wgi.plots.bags(bags, [0, 1], weights=instances[name], ax=top).get_legend().remove()
        top.set(xlabel="", ylabel="", ymargin=0.1)
        title(top, column, f"{heading}: no nearer" if name in failures else heading)
        for label, own in tables["means"].query("weighting == @name").groupby("label"):
            bottom.plot(own["x0"], own["x1"], "os"[label], markersize=1.8, mew=0, label=f"Class {label}")
        title(bottom, len(NAMES) + column, f"{found.loc[name, 'correct']:.1%} correct")
        bottom.set_xlabel("Feature 0")
    axes[0, 0].set_ylabel("Two bags\nFeature 1")
    axes[1, 0].set_ylabel("All bags' means\nFeature 1")
    figure.legend(*bottom.get_legend_handles_labels(), loc="outside lower center", ncols=2, markerscale=2.5)
    return figure


def caption(tables: Tables) -> str:
    found = summary(tables)
    plain, learned = found.loc["unweighted"], found.drop("unweighted")
    by_weighting = tables["means"].groupby("weighting")["correct"]
    correct = pd.DataFrame({name: own.to_numpy(float) for name, own in by_weighting})
    gains = correct[learned.index].sub(correct["unweighted"], axis=0)
    away = learned.index[learned["no_nearer"]]
    exception = f" It is false for {listed(away)}, whose signed weights part the classes without that."
    return (
        "Top: a held-out bag of each class, with its mean (black edge) and covariance ellipse. Only the "
        "instances on the right carry the label. Area shows weight, and negative weights are hollow; a cross "
        "is a mean whose covariance they have left indefinite, with no ellipse. Bottom: all held-out means. "
        f"{paired_verdict(gains, 'The first claim')}: accuracy goes from "
        f"{plain['correct']:.1%} to at least {learned['correct'].min():.1%}. The second holds for "
        f"{listed(learned.index.difference(away))}: the distance from a bag's mean to that of its "
        "informative instances averages "
        f"{listed(f'{far:.1f} ({name})' for name, far in found['distance'].items())}."
        + (exception if len(away) else "")
    )
