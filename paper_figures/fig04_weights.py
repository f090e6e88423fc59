"""What the learned weights look like."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import wgi
from paper_figures.common import GUIDE, Settings, Tables, source, stack, title, train_and_test, two_bands
from paper_figures.data import Takes
from paper_figures.wording import listed

CLAIM = "Learned linear weights are neither non-negative nor of sum one."
TEST = (
    "Both lda and joint must have a negative weight, and a bag whose weights miss a sum of one by over 1e-6."
)
DATA = Takes(two_classes=True, most_bags=600, most_features=40)
ROUNDING = 1e-6


def compute(settings: Settings) -> Tables:
    given = DATA.one(settings)
    data = given or wgi.datasets.make_bags(settings.size(1200, quick=150))
    train, test = train_and_test(data, len(data.bags) // (2 if given else 6))
    models = {name: wgi.make_method(name) for name in ("lda", "joint")}
    models["joint, ω ≥ 0"] = wgi.make_method("joint", nonnegative=True)
    models |= {name: wgi.make_method(name) for name in ("softmax", "auto")}
    owners = np.repeat(np.arange(len(train.bags)), train.bags.sizes)
    weights = []
    held_out = []
    for name, model in models.items():
        model.fit(train.bags, train.labels)
        own = wgi.explain(model, train.bags).weights[:, 0]
        weights.append(pd.DataFrame({"method": name, "bag": owners, "weight": own}))
        negative = np.mean(wgi.explain(model, test.bags).weights < -ROUNDING)
        held_out.append(
            {"method": name, "accuracy": model.score(test.bags, test.labels), "negative": negative}
        )
    return {"weights": stack(weights), "held_out": pd.DataFrame(held_out)}


def summary(tables: Tables) -> pd.DataFrame:
    weights = tables["weights"]
    sums = weights.groupby(["method", "bag"])["weight"].sum().groupby("method")
    negative = (weights["weight"] < -ROUNDING).groupby(weights["method"]).mean()
    held_out = tables["held_out"].set_index("method").rename(columns={"negative": "new_negative"})
    return held_out.assign(negative=negative, least_sum=sums.min(), greatest_sum=sums.max())


def draw(tables: Tables) -> Figure:
    found = summary(tables)
    figure, (top, bottom) = two_bands(3.2, 1.0)
    histograms = top.subplots(1, len(found))
    sums, accuracy = bottom.subplots(1, 2, sharey=True, width_ratios=[2, 1])
    for row, (name, own) in enumerate(tables["weights"].groupby("method", sort=False)):
        by_bag = own.groupby("bag")["weight"]
        wgi.plots.weights([np.zeros((size, 1)) for size in by_bag.size()], own["weight"], ax=histograms[row])
        histograms[row].set(xlabel="", ylabel="" if row else "Instances", yticks=[])
        title(histograms[row], row, str(name))
        sums.plot(by_bag.sum(), np.full(by_bag.ngroups, row), "C0|", markersize=7, alpha=0.4)
    top.supxlabel("Weight × bag size")
    sums.axvline(1, **GUIDE)
    sums.set(xlabel="Sum of a bag's weights", ylim=(len(found) - 0.5, -0.5))
    sums.set_yticks(range(len(found)), found.index)
    bars = accuracy.barh(range(len(found)), 100 * found["accuracy"], 0.7)
    accuracy.bar_label(bars, fmt="%.1f", padding=2)
    accuracy.set(xlabel="Held-out accuracy (%)", xlim=(0, 120), xticks=range(0, 101, 25))
    title(sums, len(found), "A stroke for each bag")
    title(accuracy, len(found) + 1, "Accuracy")
    return figure


def finding(tables: Tables) -> str:
    found = summary(tables)
    lda, joint, constrained = (found.loc[name] for name in ("lda", "joint", "joint, ω ≥ 0"))
    sums_to_one = (found[["least_sum", "greatest_sum"]] - 1).abs().max(axis=1) < ROUNDING
    return (
        f"{lda.negative:.0%} of lda's weights and {joint.negative:.0%} of joint's are negative, and a bag's "
        f"weights under joint sum to between {joint.least_sum:.2f} and {joint.greatest_sum:.2f}. Forbidding "
        f"negative ones takes joint's accuracy from {joint.accuracy:.1%} to {constrained.accuracy:.1%}. The "
        "weights are non-negative and sum to one only for "
        f"{listed(found.index[sums_to_one & (found['negative'] == 0)])}."
    )


def caption(tables: Tables) -> str:
    constrained = summary(tables).loc["joint, ω ≥ 0"]
    return (
        f"Weights on the training part of {source(tables, 'generated bags')}; the dotted lines mark equal "
        f"weights and a sum of one. The constraint ω ≥ 0 leaves {constrained.negative:.2%} negative in "
        f"training and {constrained.new_negative:.2%} in new bags, with sums from "
        f"{constrained.least_sum:.2f} to {constrained.greatest_sum:.2f}. For auto they are those of its "
        "softmax part."
    )
