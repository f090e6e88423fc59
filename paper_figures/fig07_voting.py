"""Voting against integration."""

from itertools import product
from time import process_time

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

import wgi
from paper_figures.common import (
    Settings,
    Tables,
    listed,
    paired_verdict,
    panels,
    title,
    train_and_test,
    verdict,
)

CLAIM = "Integration is cheaper than voting and may be more accurate; weights help when few instances matter."
LOOKS = {"vote": "C2v-", "mean-var": "C3^-", "lda": "C1s--", "joint": "C0o-"}
METHODS = list(LOOKS)


def compute(settings: Settings) -> Tables:
    shares = settings.size([0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0], quick=[0.1, 0.3, 1.0])
    accuracy, cost = [], []
    for share, seed in product(shares, range(settings.size(10, quick=2))):
        data = wgi.datasets.make_bags(1000, bag_size=20, informative_share=share, random_state=seed)
        train, test = train_and_test(data, 200)
        for method in METHODS:
            score = wgi.make_method(method).fit(train.bags, train.labels).score(test.bags, test.labels)
            accuracy.append({"share": share, "seed": seed, "method": method, "accuracy": score})
    for size in settings.size([10, 30, 100, 300, 1000, 3000], quick=[30, 300]):
        data = wgi.datasets.make_bags(200, bag_size=size)
        for method, repeat in product(METHODS, range(settings.size(3, quick=1))):
            started = process_time()
            wgi.make_method(method).fit(data.bags, data.labels).predict(data.bags)
            cost.append(
                {"bag_size": size, "method": method, "repeat": repeat, "seconds": process_time() - started}
            )
    return {"accuracy": pd.DataFrame(accuracy), "cost": pd.DataFrame(cost)}


def least_seconds(tables: Tables) -> pd.DataFrame:
    return tables["cost"].pivot_table("seconds", "bag_size", "method", aggfunc="min")[METHODS]


def draw(tables: Tables) -> Figure:
    seconds = least_seconds(tables)
    figure, (left, right) = panels(1, 2, 2.6)
    for method, look in LOOKS.items():
        by_share = tables["accuracy"].query("method == @method").groupby("share")["accuracy"]
        mean, spread = 100 * by_share.mean(), 100 * by_share.std()
        label = f"{method} (unweighted)" if method == "mean-var" else method
        (curve,) = left.plot(100 * mean.index, mean, look, label=label)
        left.fill_between(
            100 * mean.index, mean - spread, mean + spread, color=curve.get_color(), alpha=0.2, lw=0
        )
        right.loglog(seconds[method], look)
    left.set(xlabel="Informative instances (%)", ylabel="Held-out accuracy (%)")
    left.legend(loc="lower right")
    right.set(xlabel="Instances in a bag", ylabel="CPU time to fit and predict (s)")
    right.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
    right.minorticks_off()
    title(left, 0, "Accuracy")
    dearest = seconds.idxmax(axis=1).loc[lambda method: method != "vote"]
    exception = f": claim false for {listed(dearest.unique())} up to {dearest.index.max()}"
    title(right, 1, f"Cost{exception}" if len(dearest) else "Cost")
    return figure


def caption(tables: Tables) -> str:
    accuracy = tables["accuracy"].pivot_table("accuracy", "share", "method")[METHODS]
    seconds = least_seconds(tables)
    share = (accuracy.max(axis=1) - accuracy.min(axis=1)).idxmax()
    widest, speedup = accuracy.loc[share], seconds["vote"].iloc[-1] / seconds.iloc[-1].drop("vote")
    by_seed = tables["accuracy"].pivot_table("accuracy", ["share", "seed"], "method")
    apart, few = by_seed.loc[share], by_seed.loc[accuracy.index[0]]
    gains = (
        few[["lda", "joint"]].sub(few["mean-var"], axis=0).assign(pooled=apart["mean-var"] - apart["vote"])
    )
    dearer = seconds.columns[seconds.iloc[0] > seconds["vote"].iloc[0]]
    exception = f" For bags of {seconds.index[0]} it is false of {listed(dearer)}." if len(dearer) else ""
    return (
        "Generated bags, made so that a linear weighting can find the informative instances; bands are one "
        f"standard deviation over {tables['accuracy']['seed'].nunique()} seeds. "
        f"{paired_verdict(gains, 'The claim on accuracy')}: the methods differ most with {share:.0%} "
        "informative, at "
        f"{listed(f'{score:.1%} for {method}' for method, score in widest.items())}. With every instance "
        f"informative, all reach {accuracy.iloc[-1].min():.1%}. "
        f"{verdict(speedup.min() > 1, 'The claim on cost')} for bags of {seconds.index[-1]:,}, where voting "
        "takes "
        f"{listed(f'{ratio:.1f} times as long as {method}' for method, ratio in speedup.items())}.{exception}"
    )
