"""More heads, up to the convex optimum."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

import wgi
from paper_figures.common import GUIDE, Settings, Tables, digits, panels, title, train_and_test, verdict

CLAIM = "More heads lower the objective, toward the optimum of the convex problem."
LOOKS = {"alternating": "C0o--", "multistart": "C2s-"}


def compute(settings: Settings) -> Tables:
    train, test = train_and_test(digits(settings), settings.size(500, quick=60))

    def fitted(solver: str, n_heads: int | None) -> dict[str, float]:
        model = wgi.make_method("joint", n_heads=n_heads, solver=solver, tol=settings.size(1e-4, quick=1e-3))
        result = model.fit(train.bags, train.labels)["classify"].result_
        return {
            "heads": result.n_heads,
            "solver": result.solver.partition(":")[0],
            "objective": result.objective,
            "bound": result.lower_bound,
            "accuracy": model.score(test.bags, test.labels),
        }

    convex = fitted("lagrangian", None)
    rank = int(convex["heads"])
    counts = [*(count for count in (1, 2, 3, 4, 6, 8) if count < rank), rank]
    fixed = [fitted(solver, count) for solver in LOOKS for count in counts]
    return {"fixed": pd.DataFrame(fixed), "convex": pd.DataFrame([convex])}


def draw(tables: Tables) -> Figure:
    convex = tables["convex"].iloc[0]
    figure, (left, right) = panels(1, 2, 2.4)
    for position, (ax, column, scale) in enumerate(((left, "objective", 1), (right, "accuracy", 100))):
        for solver, own in tables["fixed"].groupby("solver"):
            ax.plot(own["heads"], scale * own[column], LOOKS[solver], label=solver)
        ax.axhline(scale * convex[column], label=f"Convex optimum, with {convex['heads']} heads", **GUIDE)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        title(ax, position, column.capitalize())
    left.set(xlabel="Heads", ylabel="Objective", ylim=(0, None))
    right.set(xlabel="Heads", ylabel="Held-out accuracy (%)")
    left.legend(loc="best")
    return figure


def caption(tables: Tables) -> str:
    fixed, convex = tables["fixed"].set_index(["solver", "heads"]), tables["convex"].iloc[0]
    objective, accuracy = (fixed.loc["multistart", column] for column in ("objective", "accuracy"))
    gaps = fixed["objective"].groupby("solver").last() / convex["bound"] - 1
    holds = objective.pct_change().max() < 0.01 and gaps.min() < 0.02
    return (
        f"The joint SVM on handwritten digits. {verdict(holds)}: multistart goes from "
        f"{objective.iloc[0]:.1f} with one head to {objective.iloc[-1]:.1f} with {objective.index[-1]}, "
        f"{gaps['multistart']:.1%} above the certified bound of {convex['bound']:.1f}; the plain alternation "
        f"stalls {gaps['alternating']:.1%} above it. Multistart's held-out accuracy is "
        f"{accuracy.iloc[0]:.1%} with one head and at most {accuracy.max():.1%} (with {accuracy.idxmax()}), "
        f"and the convex optimum's is {convex['accuracy']:.1%}."
    )
