"""Voting against integration."""

from itertools import product
from time import process_time

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

import wgi
from paper_figures.common import Settings, Tables, panels, title, train_and_test
from paper_figures.wording import by_case, gain, listed

CLAIM = "Integration is cheaper than voting and may be more accurate; weights help when few instances matter."
TEST = (
    "A gain in accuracy must have a 95% interval above zero: every pooled method's over voting, and each "
    "weighted method's over each unweighted one. Voting must be the slowest on the largest bags."
)
DATA = "it varies the share of informative instances and the bags' size, which only a generator can"
LOOKS = {"vote": "C2v-", "mean-var": "C3^-", "mean-cov": "kD:", "lda": "C1s--", "joint": "C0o-."}
WEIGHTED = ["lda", "joint"]
METHODS = list(LOOKS)


def compute(settings: Settings) -> Tables:
    shares = settings.size([0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0], quick=[0.1, 1.0])
    accuracy = []
    cost = []
    for share, seed in product(shares, range(settings.size(10, quick=2))):
        data = wgi.datasets.make_bags(
            settings.size(1000, quick=400), bag_size=20, informative_share=share, random_state=seed
        )
        train, test = train_and_test(data, 200)
        for method in METHODS:
            score = wgi.make_method(method).fit(train.bags, train.labels).score(test.bags, test.labels)
            accuracy.append({"share": share, "seed": seed, "method": method, "accuracy": score})
    # Each method has run by now, so nothing is compiled or imported on the clock. The least time counts.
    for size in settings.size([10, 30, 100, 300, 1000, 3000], quick=[10, 40]):
        data = wgi.datasets.make_bags(200, bag_size=size)
        for method, repeat in product(METHODS, range(settings.size(3, quick=1))):
            started = process_time()
            wgi.make_method(method).fit(data.bags, data.labels).predict(data.bags)
            cost.append(
                {"bag_size": size, "method": method, "repeat": repeat, "seconds": process_time() - started}
            )
    return {"accuracy": pd.DataFrame(accuracy), "cost": pd.DataFrame(cost)}


def least_seconds(tables: Tables) -> pd.DataFrame:
    return tables["cost"].pivot_table("seconds", "bag_size", "method", aggfunc="min", sort=False)


def draw(tables: Tables) -> Figure:
    seconds = least_seconds(tables)
    figure, (left, right) = panels(1, 2, 2.6)
    for method in seconds:
        look = LOOKS[method]
        by_share = tables["accuracy"].query("method == @method").groupby("share")["accuracy"]
        mean = 100 * by_share.mean()
        spread = 100 * by_share.std()
        (curve,) = left.plot(100 * mean.index, mean, look, label=method)
        left.fill_between(
            100 * mean.index, mean - spread, mean + spread, color=curve.get_color(), alpha=0.15, lw=0
        )
        right.loglog(seconds[method], look)
    left.set(xlabel="Informative instances (%)", ylabel="Held-out accuracy (%)")
    left.legend(loc="lower right", handlelength=3)
    right.set(xlabel="Instances in a bag", ylabel="CPU time to fit and predict (s)")
    right.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
    right.minorticks_off()
    title(left, 0, "Accuracy")
    title(right, 1, "Cost")
    return figure


def by_seed(tables: Tables) -> pd.DataFrame:
    return tables["accuracy"].pivot_table("accuracy", ["share", "seed"], "method", sort=False)


def widest_share(tables: Tables) -> float:
    """The share of informative instances at which the methods differ most."""
    accuracy = by_seed(tables).groupby("share").mean()
    return float((accuracy.max(axis=1) - accuracy.min(axis=1)).idxmax())


def finding(tables: Tables) -> str:
    trials = by_seed(tables)
    share = widest_share(tables)
    apart = trials.loc[share]
    over_voting = {method: gain(apart[method] - apart["vote"]) for method in METHODS[1:]}
    voting = by_case(over_voting, "is less accurate than {}", "is level with {}", "is more accurate than {}")
    least_share = trials.index[0][0]
    few = trials.loc[least_share]
    weights = []
    for method in WEIGHTED:
        gains = {control: gain(few[method] - few[control]) for control in ("mean-var", "mean-cov")}
        weights.append(f"{method} {by_case(gains, 'beats {}', 'is level with {}', 'loses to {}')}")
    seconds = least_seconds(tables)
    slower = seconds["vote"].iloc[-1] / seconds.iloc[-1].drop("vote")
    dearer = seconds.columns[seconds.iloc[0] > seconds["vote"].iloc[0]]
    exception = f" On bags of {seconds.index[0]} it is faster than {listed(dearer)}." if len(dearer) else ""
    return (
        f"When {share:.0%} of the instances are informative, voting {voting}. When {least_share:.0%} are, "
        f"{'; '.join(weights)}. On bags of {seconds.index[-1]:,}, voting takes {slower.min():.1f} to "
        f"{slower.max():.1f} times as long as the others.{exception}"
    )


def caption(tables: Tables) -> str:
    share = widest_share(tables)
    apart = by_seed(tables).loc[share]
    return (
        "Generated bags, made so that a linear weighting can find the informative instances; bands are one "
        f"standard deviation over {len(apart)} seeds. The methods differ most with {share:.0%} informative: "
        f"{listed(f'{score:.1%} for {method}' for method, score in apart.mean().items())}."
    )
