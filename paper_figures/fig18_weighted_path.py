"""The path of the weighted method."""

import pandas as pd
from matplotlib.figure import Figure

import wgi
from paper_figures.common import (
    GUIDE,
    Settings,
    Tables,
    digits,
    group_numbers,
    panels,
    source,
    title,
    train_and_test,
)
from paper_figures.data import Takes
from paper_figures.wording import gain
from wgi.solvers import JointProblem, solve

CLAIM = "Heads enter only beyond the critical strength, and those that validation keeps raise accuracy."
TEST = (
    "Solved from scratch, the problem must have no head at 0.5 and 0.95 times the critical strength, and one "
    "or more at 1.05 times. The gain in test accuracy over the path's start must have a 95% interval above "
    "zero."
)
DATA = Takes(most_bags=1800)
AROUND = (0.5, 0.95, 1.05)


def compute(settings: Settings) -> Tables:
    data = DATA.one(settings) or digits(settings)
    train, test = train_and_test(data, len(data.bags) // 2)
    model, start = (
        wgi.make_method(name, whiten=False).fit(train.bags, train.labels, groups=train.groups)
        for name in ("weighted", "weighted[max_strength=1]")
    )
    bags = model["scale"].transform(train.bags)
    last = model["classify"]
    problem = JointProblem(
        bags, train.labels, n_heads=None, loss="multinomial", covariates=wgi.integrate(bags, "mean")
    )
    heads = []
    for strength in AROUND:
        t = strength * last.critical_
        result = solve(problem.replace(C=t * last.C_, covariate_ridge=t), tol=1e-6)
        heads.append({"strength": strength, "n_heads": result.n_heads if result.w.any() else 0})
    hits = {
        "start": start.predict(test.bags) == test.labels,
        "chosen": model.predict(test.bags) == test.labels,
    }
    return {
        "path": pd.DataFrame(last.path_).assign(chosen=lambda rows: rows["strength"] == last.strength_),
        "solved": pd.DataFrame(heads),
        "test": pd.DataFrame(hits).assign(group=group_numbers(test)),
    }


def draw(tables: Tables) -> Figure:
    path = tables["path"].set_index("strength")
    solved = tables["solved"].set_index("strength")
    figure, axes = panels(1, 2, 2.4, sharex=True)
    axes[0].plot(path["n_heads"], "C0o-", label="Inner folds")
    axes[0].plot(solved["n_heads"], "C2x", markersize=4.5, label="Solved from scratch")
    axes[0].set(ylabel="Heads")
    axes[0].yaxis.get_major_locator().set_params(integer=True)
    axes[1].plot(path["held_out_loss"], "C0o-")
    axes[1].set(ylabel="Held-out loss")
    for position, (ax, heading) in enumerate(zip(axes, ("Heads entering", "Validation"), strict=True)):
        ax.axvline(1, color="0.3", linewidth=0.7, linestyle="--", label="Critical")
        ax.axvline(path["chosen"].idxmax(), label="Chosen", **GUIDE)
        ax.set_xscale("log", base=4)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
        ax.set_xlabel("Strength, in multiples of the critical one")
        title(ax, position, heading)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def finding(tables: Tables) -> str:
    solved = tables["solved"]
    test = tables["test"]
    chosen = tables["path"].query("chosen")["strength"].iloc[0]
    hits = test[["start", "chosen"]].astype(float)
    enters = ((solved["n_heads"] > 0) == (solved["strength"] > 1)).all()
    found = gain(hits["chosen"] - hits["start"], groups=test["group"])
    return (
        f"The first head {'enters' if enters else 'does not enter'} at the critical strength. Validation "
        f"chooses {chosen:g} times that, which {found.worded('raises', 'does not clearly change', 'lowers')} "
        f"test accuracy, from {hits['start'].mean():.1%} without weights to {hits['chosen'].mean():.1%}."
    )


def caption(tables: Tables) -> str:
    counts = ", ".join(f"{row.n_heads} at {row.strength:g}" for row in tables["solved"].itertuples())
    return (
        "The weighted method without its whitening, trained on half of "
        f"{source(tables, 'the handwritten digits')} and tested on the other half. "
        f"Solved from scratch, the heads number {counts}."
    )
