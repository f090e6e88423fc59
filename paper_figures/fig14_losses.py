"""The six losses."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import wgi
from paper_figures.common import Settings, Tables, error_bars, panels, source, stack, title, train_and_test
from paper_figures.data import CLASSES, NUMBERS, Takes
from paper_figures.wording import gain, listed
from wgi.solvers import JointProblem, solve

CLAIM = (
    "Every loss is solved to a proved gap. The hinge and Huber's loss resist wrong targets better than the "
    "squared hinge and the squared loss."
)
TEST = (
    "Every final gap must be within the one asked for. With the most wrong targets, the error that a loss "
    "saves on its squared rival must have a 95% interval above zero."
)
DATA = Takes((CLASSES, NUMBERS), most_bags=600, most_features=40)
LOOKS = {
    CLASSES: {"hinge": "C0o-", "squared_hinge": "C2s--", "logistic": "C1^-.", "multinomial": "kx:"},
    NUMBERS: {"squared": "C2s--", "huber": "C0o-"},
}
# The linear loss, and its square.
RIVALS = {CLASSES: ("hinge", "squared_hinge"), NUMBERS: ("huber", "squared")}
GAP = 1e-4
# A wrong number is off by this many standard deviations.
BLUNDER = 10


def generated(task: str, n_bags: int) -> Any:
    data = wgi.datasets.make_bags(n_bags, n_features=6, n_classes=3, separation=5.0)
    if task == CLASSES:
        return replace(data, task=task)
    noise = np.random.default_rng(0).normal(0, 0.1, n_bags)
    return replace(data, labels=[bag[:, 0] @ bag[:, 1] / len(bag) for bag in data.bags] + noise, task=task)


def spoiled(y: np.ndarray, task: str, share: float, seed: int) -> np.ndarray:
    """`y` with a share of its classes changed to others, or of its numbers thrown far off."""
    rng = np.random.default_rng(seed)
    y = y.copy()
    wrong = rng.permutation(len(y))[: round(share * len(y))]
    if task == NUMBERS:
        y[wrong] += BLUNDER * rng.choice([-1, 1], y[wrong].shape)
    else:
        classes, codes = np.unique(y, return_inverse=True)
        y[wrong] = classes[(codes[wrong] + rng.integers(1, len(classes), len(wrong))) % len(classes)]
    return y


def shapes(task: str) -> pd.DataFrame:
    """Each loss of one score f, for a target of +1 or, with numbers, of 0."""
    f = np.linspace(-3, 3, 121)
    y = np.full((len(f), 1), 1.0 if task == CLASSES else 0.0)
    values = {
        loss: JointProblem([[[0.0]], [[1.0]]], [0, 1], loss=loss).loss.value(y, f[:, None]).ravel()
        for loss in LOOKS[task]
    }
    return pd.DataFrame(values, f).rename_axis("f").melt(var_name="loss", ignore_index=False).reset_index()


def compute(settings: Settings) -> Tables:
    given = DATA.one(settings)
    datasets = [given] if given else [generated(task, settings.size(600, quick=60)) for task in LOOKS]
    gaps = []
    trials = []
    for data in datasets:
        task = data.task
        y = data.labels
        # Huber's bend, and C, are then in units of the targets' spread.
        data = replace(data, labels=(y - y.mean(axis=0)) / y.std(axis=0)) if task == NUMBERS else data
        bags = wgi.Standardize().fit_transform(data.bags)
        for loss in LOOKS[task]:
            result = solve(JointProblem(bags, data.labels, n_heads=None, loss=loss), tol=GAP)
            rows = [*result.history, (result.n_iter, 0, result.objective, result.lower_bound)]
            frame = pd.DataFrame(rows, columns=["iteration", "seconds", "objective", "bound"], dtype=float)
            gaps.append(frame.drop(columns="seconds").assign(task=task, loss=loss))
        shares = settings.size([0, 0.05, 0.1, 0.2, 0.3], quick=[0, 0.2])
        for split, share, loss in product(range(settings.size(10, quick=2)), shares, LOOKS[task]):
            train, test = train_and_test(data, len(data.bags) // 2, split)
            options = {"standardize_targets": False} if task == NUMBERS else {}
            model = wgi.make_method("convex", task=task, loss=loss, **options)
            found = model.fit(train.bags, spoiled(train.labels, task, share, split)).predict(test.bags)
            if task == CLASSES:
                error = np.mean(found != test.labels)
            else:
                error = np.sqrt(np.mean((found - test.labels) ** 2))
            trials.append({"task": task, "loss": loss, "split": split, "wrong": share, "error": error})
    curves = stack(shapes(data.task).assign(task=data.task) for data in datasets)
    return {"shapes": curves, "gaps": stack(gaps), "trials": pd.DataFrame(trials)}


def draw(tables: Tables) -> Figure:
    tasks = tables["shapes"]["task"].unique()
    figure, axes = panels(len(tasks), 3, 2.1 * len(tasks), squeeze=False)
    for row, task in enumerate(tasks):
        shape, proof, noise = axes[row]
        is_numeric = task == NUMBERS
        for loss, look in LOOKS[task].items():
            curve, run, trials = (
                tables[name].query(f"loss == '{loss}'") for name in ("shapes", "gaps", "trials")
            )
            curve = curve[curve["value"] <= 5]
            shape.plot(curve["f"], curve["value"], look, markevery=(10 if "x" in look else 0, 20), label=loss)
            run = run.groupby("iteration").last()
            gap = (1 - run["bound"] / run["objective"]).clip(lower=GAP / 100)
            proof.semilogy(gap, look, markevery=[-1])
            errors = trials.pivot(index="wrong", columns="split", values="error").rename(lambda x: 100 * x)
            error_bars(noise, errors * (1 if is_numeric else 100), look, loss)
        shape.set(xlabel="Residual, f − y" if is_numeric else "Margin, y f", ylabel="Loss", ylim=(-0.2, 8))
        shape.legend(loc="upper right", handlelength=2.5, borderaxespad=0)
        proof.set(xlabel="Iteration", ylabel="Relative duality gap")
        proof.minorticks_off()
        proof.locator_params(axis="x", integer=True, nbins=5)
        noise.set(
            xlabel="Share in training (%)", ylabel="Held-out " + ("RMSE" if is_numeric else "error (%)")
        )
        for column, heading in enumerate(
            ("Numbers" if is_numeric else "Classes", "Certificate", "Wrong targets")
        ):
            title(axes[row, column], 3 * row + column, heading)
    return figure


def worst_errors(tables: Tables, task: str) -> pd.DataFrame:
    """Splits by losses, with the most wrong targets."""
    trials = tables["trials"]
    own = trials[(trials["task"] == task) & (trials["wrong"] == trials["wrong"].max())]
    return own.pivot(index="split", columns="loss", values="error")


def written(error: float, task: str) -> str:
    return f"{error:.2f}" if task == NUMBERS else f"{error:.1%}"


def finding(tables: Tables) -> str:
    ends = tables["gaps"].groupby("loss").last()
    gaps = 1 - ends["bound"] / ends["objective"]
    if short := list(gaps.index[gaps > GAP * (1 + 1e-6)]):
        proof = f"The gap of {GAP:.0e} was not proved for {listed(short)}."
    else:
        proof = f"Every loss is solved to a proved gap of {GAP:.0e}."
    clauses = []
    for task in tables["trials"]["task"].unique():
        linear, square = RIVALS[task]
        errors = worst_errors(tables, task)
        # The splits are halves of the same bags, so the interval is widened.
        saved = gain(errors[square] - errors[linear], overlap=1.0)
        relation = saved.worded("errs less than", "is not clearly apart from", "errs more than")
        ours, theirs = (written(errors[loss].mean(), task) for loss in (linear, square))
        metric = "an RMSE of " if task == NUMBERS else ""
        clauses.append(f"{linear} {relation} {square} ({metric}{ours} against {theirs})")
    wrong = tables["trials"]["wrong"].max()
    return f"{proof} With {wrong:.0%} of the training targets wrong, {', and '.join(clauses)}."


def caption(tables: Tables) -> str:
    return (
        f"Free heads and C = 1, on {source(tables, 'generated bags with three classes, or with numbers')}. "
        f"A wrong training target is another class, or a number off by {BLUNDER} deviations. For numbers, "
        "the error is the RMSE in deviations of the target. Bars are one deviation over "
        f"{tables['trials']['split'].nunique()} splits. Multinomial is drawn for two classes, where it is "
        "logistic."
    )
