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
    panels,
    source,
    title,
    train_and_test,
)
from paper_figures.data import Takes
from paper_figures.wording import Gain, gain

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
    spread = np.nan_to_num(convex.std())
    right.axhspan(convex.mean() - spread, convex.mean() + spread, color="0.9", lw=0, zorder=0)
    left.set(xlabel="Heads", ylabel="Objective / certified bound", xticks=ratio.index)
    right.set(xlabel="Heads", ylabel="Held-out accuracy (%)", xticks=ratio.index)
    left.legend(loc="upper right")
    title(left, 0, "Objective")
    title(right, 1, "Accuracy")
    return figure


def accuracy_gain(tables: Tables) -> Gain:
    """Of the most heads over one. The splits share their bags, which widens the interval."""
    _, accuracy = by_split(tables, "multistart")
    return gain(accuracy.iloc[-1] - accuracy.iloc[0], tables["convex"]["overlap"][0])


def finding(tables: Tables) -> str:
    ratio, accuracy = by_split(tables, "multistart")
    mean = ratio.mean(axis=1)
    lowers = (ratio.iloc[-1] < ratio.iloc[0]).all() and mean.pct_change().max() < 0.01
    unclear = f"a change that {ratio.shape[1]} overlapping splits are too few to prove"
    certainty = accuracy_gain(tables).worded("a clear gain", unclear, "a clear loss")
    return (
        f"More heads {'lower' if lowers else 'do not steadily lower'} the objective, from {mean.iloc[0]:.2f} "
        f"times the certified bound with one to {mean.iloc[-1]:.3f} times with {mean.index[-1]}. Held-out "
        f"accuracy goes from {accuracy.iloc[0].mean():.1%} to {accuracy.iloc[-1].mean():.1%}, {certainty}."
    )


def caption(tables: Tables) -> str:
    convex = tables["convex"]
    plain = by_split(tables, "alternating")[0].iloc[-1].mean()
    found = accuracy_gain(tables)
    return (
        f"The joint SVM on {source(tables, 'handwritten digits')}; bars and the band are one standard "
        f"deviation over {len(convex)} random splits. The numbers above are multistart's: with the most "
        f"heads, the alternation ends at {plain:.3f} times the bound. The gain in accuracy has an interval "
        f"from {100 * found.low:+.1f} to {100 * found.high:+.1f} points. The convex optimum has "
        f"{convex['accuracy'].mean():.1%}, with up to {convex['heads'].max()} heads."
    )
