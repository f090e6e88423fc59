"""Which instances the model relies on."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

import wgi
from paper_figures.common import (
    GUIDE,
    ONE_COLUMN,
    Settings,
    Tables,
    digits,
    panels,
    source,
    stack,
    title,
    train_and_test,
    two_bands,
)
from paper_figures.data import Takes
from paper_figures.wording import listed

CLAIM = "The model tells which instances matter: those with large weights, or large shares of the score."
TEST = (
    "Removing the fifth with the largest shares must cost more than removing a random fifth. Where the "
    "informative instances are known, weights and shares are compared by how well they rank them."
)
DATA = Takes(most_bags=2000)


def compute(settings: Settings) -> Tables:
    given = DATA.one(settings)
    data = given or digits(settings)
    train, test = train_and_test(data, len(data.bags) // 2)
    model = wgi.make_method("convex").fit(train.bags, train.labels)
    sizes = test.bags.sizes
    cuts = test.bags.offsets[1:-1]
    explanation = wgi.explain(model, test.bags)
    scores = explanation.scores
    shares = explanation.shares
    if scores.shape[1] == 1:
        scores = np.hstack([-scores, scores])
        shares = np.hstack([-shares, shares])
    shares = shares[np.arange(sizes.sum()), np.repeat(scores.argmax(axis=1), sizes)]

    # Taking away the evidence for a wrong prediction mends it, so on unknown data any change counts.
    wanted = model.predict(test.bags) if given else test.labels
    removal = []
    for order, keys in (("Largest share", -shares), ("Random", np.random.default_rng(0).random(len(shares)))):
        ranked = [bag[np.argsort(key)] for bag, key in zip(test.bags, np.split(keys, cuts), strict=True)]
        for removed in (0, 0.05, 0.1, 0.2, 0.3):
            accuracy = model.score([bag[round(removed * len(bag)) :] for bag in ranked], wanted)
            removal.append({"order": order, "removed": removed, "accuracy": accuracy})
    if given:
        return {"removal": pd.DataFrame(removal)}

    pixels = pd.DataFrame(test.bags.instances, columns=data.feature_names).rename(columns={"ink_1_1": "ink"})
    pixels = pixels.assign(share=shares, digit=np.repeat(test.labels, sizes))
    totals = pixels.groupby(["digit", "row", "column"])[["ink", "share"]].sum()
    means = totals.div(pd.Series(test.labels).value_counts(), axis=0, level="digit").reset_index()
    finding = stack(recovery(seed, settings.size(200, quick=60)) for seed in range(settings.size(8, quick=1)))
    return {"pixels": means, "removal": pd.DataFrame(removal), "recovery": finding}


def recovery(seed: int, n_train: int) -> pd.DataFrame:
    """How well weights, and shares toward the predicted class, rank the informative instances of new bags."""
    data = wgi.datasets.make_bags(2 * n_train, bag_size=20, random_state=seed)
    new = data.bags[n_train:]
    informative = np.asarray(data.informative)[data.bags.offsets[n_train] :]
    rows = []
    for method in ("lda", "joint", "softmax", "auto"):
        model = wgi.make_method(method).fit(data.bags[:n_train], data.require_labels()[:n_train])
        explanation = wgi.explain(model, new)
        keys = {"weight": explanation.weights[:, 0]}
        if explanation.shares is not None:
            keys["share"] = explanation.shares[:, 0] * np.repeat(np.sign(explanation.scores), new.sizes)
        rows += [(seed, method, by, roc_auc_score(informative, key)) for by, key in keys.items()]
    return pd.DataFrame(rows, columns=["seed", "method", "by", "auc"])


def draw_removal(ax: Axes, removal: pd.DataFrame) -> None:
    for (order, own), look in zip(removal.groupby("order"), ("C2o-", "C3s--"), strict=True):
        ax.plot(100 * own["removed"], 100 * own["accuracy"], look, label=order)
    ax.set(xlabel="Instances removed from a bag (%)", ylabel="Held-out accuracy (%)", ylim=(0, 102))
    ax.legend(loc="lower left")


def draw(tables: Tables) -> Figure:
    if "pixels" not in tables:
        figure, ax = panels(1, 1, 2.3, width=ONE_COLUMN)
        draw_removal(ax, tables["removal"])
        ax.set_ylabel("Predictions unchanged (%)")
        return figure
    figure, (top, bottom) = two_bands(3.9, 0.75)
    by_digit = tables["pixels"].groupby("digit")
    limit = tables["pixels"]["share"].abs().max()
    images = top.subplots(2, by_digit.ngroups, subplot_kw={"xticks": [], "yticks": [], "aspect": "equal"})
    for pair, (_, own) in zip(images.T, by_digit, strict=True):
        for ax, column, colours, ends in zip(
            pair, ("ink", "share"), ("Greys", "RdBu_r"), ((0, 1), (-limit, limit)), strict=True
        ):
            image = np.zeros((8, 8))
            image[own["row"].astype(int), own["column"].astype(int)] = own[column]
            mesh = ax.pcolormesh(image[::-1], cmap=colours, clim=ends)
            ax.spines[:].set_visible(True)
        # In grey, colour alone would not tell the sign.
        against = own[own["share"] < -limit / 20]
        ax.plot(against["column"] + 0.5, 7.5 - against["row"], "k_", markersize=2, markeredgewidth=0.6)
    images[0, 0].set_ylabel("Ink")
    images[1, 0].set_ylabel("Share")
    top.colorbar(mesh, ax=images, label="Mean share", pad=0.01, aspect=15)
    top.suptitle(
        "(a) Held-out digits, and each pixel's share of the winning score", x=0.04, ha="left", size="medium"
    )

    left, right = bottom.subplots(1, 2)
    draw_removal(left, tables["removal"])
    title(left, 1, "Removing pixels")
    methods = list(tables["recovery"]["method"].unique())
    for (by, own), shift, look in zip(
        tables["recovery"].groupby("by"), (0.12, -0.12), ("C2s", "C0o"), strict=True
    ):
        right.plot(
            own["method"].map(methods.index) + shift, own["auc"], look, alpha=0.7, mew=0, label=f"By {by}"
        )
    right.axhline(0.5, label="Chance", **GUIDE)
    right.set(
        xlabel="Method (a point for each seed)", ylabel="AUC", ylim=(0, 1.03), xlim=(-0.5, len(methods) - 0.5)
    )
    right.set_xticks(range(len(methods)), methods)
    right.legend(loc="lower right")
    title(right, 2, "Finding informative instances")
    return figure


def finding(tables: Tables) -> str:
    removal = tables["removal"].pivot(index="removed", columns="order", values="accuracy")
    largest, random = removal.loc[0.2, ["Largest share", "Random"]]
    measure = "accuracy" if "recovery" in tables else "the share of unchanged predictions"
    removing = (
        f"Shares {'show' if largest < random else 'do not show'} what a prediction rests on: removing the "
        f"fifth of the instances with the largest takes {measure} from {removal.iloc[0, 0]:.1%} to "
        f"{largest:.1%}, and a random fifth to {random:.1%}."
    )
    if "recovery" not in tables:
        return removing
    # Only the methods that have both compare.
    auc = tables["recovery"].pivot_table("auc", "method", "by").dropna().mean()
    return (
        f"{removing} In generated bags, whose informative instances stand out whatever their class, "
        f"{auc.idxmax()}s find those instances better than {auc.idxmin()}s do, with a mean AUC of "
        f"{auc.max():.2f} against {auc.min():.2f}."
    )


def caption(tables: Tables) -> str:
    model = f"The convex model on one split of {source(tables, 'the digits')}."
    if "recovery" not in tables:
        return model
    auc = tables["recovery"].groupby(["by", "method"], sort=False)["auc"].mean()
    weight, share = (
        listed(f"{value:.2f} for {name}" for name, value in auc[by].items()) for by in ("weight", "share")
    )
    return (
        f"{model} In (a), a dash marks a negative share. In (c), the weights have a mean AUC of {weight}; "
        f"the shares toward the predicted class, {share}. An informative instance that happens to speak for "
        "the other class has a large weight and a negative share."
    )
