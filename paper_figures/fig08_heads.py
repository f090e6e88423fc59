"""More heads, up to the convex optimum."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import wgi
from paper_figures.common import (
    GUIDE,
    Settings,
    Tables,
    digits,
    error_bars,
    interval,
    panels,
    source,
    standing,
    title,
    train_and_test,
    verdict,
)
from paper_figures.data import Takes

CLAIM = "More heads lower the objective, toward the optimum of the convex problem."
TEST = (
    "On every split, multistart's objective must be lower with the most heads than with one, and its mean "
    "may not rise by 1% from one count to the next. A gain in accuracy must have a 95% interval above zero."
)
DATA = Takes(most_bags=1000)
LOOKS = {"alternating": "C0o--", "multistart": "C2s-"}


def compute(settings: Settings) -> Tables:
    data = DATA.one(settings) or digits(settings)
    n_train = min(len(data.bags) // 2, 300)
    tol = settings.size(1e-4, quick=3e-3)

    def fitted(split: int, solver: str, n_heads: int | None) -> dict[str, float]:
        train, test = train_and_test(data, n_train, split)
        model = wgi.make_method("joint", n_heads=n_heads, solver=solver, tol=tol)
        result = model.fit(train.bags, train.labels)["classify"].result_
        return {
            "split": split,
            "heads": result.n_heads if n_heads is None else n_heads,
            "solver": solver,
            "objective": result.objective,
            "bound": result.lower_bound,
            "accuracy": model.score(test.bags, test.labels),
            "overlap": len(test.bags) / len(train.bags),
        }

    splits = range(settings.size(5, quick=2))
    convex = pd.DataFrame([fitted(split, "lagrangian", None) for split in splits])
    rank = max(convex["heads"].max(), 2)
    counts = [*(count for count in settings.size((1, 2, 3, 4, 6), quick=(1,)) if count < rank), rank]
    fixed = [fitted(split, solver, count) for split in splits for solver in LOOKS for count in counts]
    return {"fixed": pd.DataFrame(fixed), "convex": convex}


def by_split(tables: Tables, solver: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Heads by splits: the objective over that split's certified bound, and the accuracy."""
    own = tables["fixed"][tables["fixed"]["solver"] == solver]
    own = own.assign(split=own.groupby("heads").cumcount())
    objective, accuracy = (
        own.pivot(index="heads", columns="split", values=name) for name in ("objective", "accuracy")
    )
    return objective / tables["convex"]["bound"], accuracy


def draw(tables: Tables) -> Figure:
    figure, (left, right) = panels(1, 2, 2.4)
    for shift, (solver, look) in zip((-0.005, 0.005), LOOKS.items(), strict=True):
        ratio, accuracy = by_split(tables, solver)
        # Side by side, so that the bars do not hide each other.
        heads = ratio.index + shift * ratio.index.max()
        error_bars(left, ratio.set_axis(heads), look, solver)
        error_bars(right, 100 * accuracy.set_axis(heads), look, solver)
    convex = 100 * tables["convex"]["accuracy"]
    left.axhline(1, label="Convex optimum", **GUIDE)
    right.axhline(convex.mean(), **GUIDE)
    right.axhspan(
        *(convex.mean() + np.nan_to_num(convex.std()) * np.array([-1, 1])), color="0.9", lw=0, zorder=0
    )
    left.set(xlabel="Heads", ylabel="Objective / certified bound", xticks=ratio.index)
    right.set(xlabel="Heads", ylabel="Held-out accuracy (%)", xticks=ratio.index)
    left.legend(loc="upper right")
    title(left, 0, "Objective")
    title(right, 1, "Accuracy")
    return figure


def caption(tables: Tables) -> str:
    convex = tables["convex"]
    ratio, accuracy = by_split(tables, "multistart")
    mean = ratio.mean(axis=1)
    plain = by_split(tables, "alternating")[0].iloc[-1].mean()
    holds = (ratio.iloc[-1] < ratio.iloc[0]).all() and mean.pct_change().max() < 0.01
    gain, low, high = interval(accuracy.iloc[-1] - accuracy.iloc[0], convex.get("overlap", [0])[0])
    return (
        f"The joint SVM on {source(tables, 'handwritten digits')}; bars and the band are one standard "
        f"deviation over {len(convex)} random splits. {verdict(holds)}: multistart goes from "
        f"{mean.iloc[0]:.2f} times the certified bound with one head to {mean.iloc[-1]:.3f} times with "
        f"{mean.index[-1]}, where the plain alternation has {plain:.3f}. A claim that they also raise its "
        f"accuracy {standing(low, high)}: {accuracy.iloc[0].mean():.1%} to {accuracy.iloc[-1].mean():.1%} "
        f"({100 * gain:+.1f} points, in an interval from {100 * low:+.1f} to {100 * high:+.1f}, which is "
        "widened because the splits share their bags). The convex optimum has "
        f"{convex['accuracy'].mean():.1%}, with up to {convex['heads'].max()} heads."
    )
