"""When learned weights help."""

import warnings
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit

import wgi
from paper_figures.common import (
    GUIDE,
    Settings,
    Tables,
    against,
    gain_lines,
    panels,
    samples,
    stack,
    title,
    two_bands,
)
from paper_figures.data import PUBLIC_CLASSES, Takes
from paper_figures.wording import gain, gains_of, grouped, helps_on, listed

CLAIM = "Learned weights beat the same model without them."
TEST = "The gain in accuracy over the control must have a 95% interval above zero."
DATA = Takes(several=True, most_bags=1000, public=PUBLIC_CLASSES)
CONTROLS = {"joint": "mean", "convex": "mean-cov", "weighted": "weighted[max_strength=1]"}
LOOKS = {"joint": "C0o-", "convex": "C2s--", "weighted": "k^-."}
BAG_SIZE = 50
# One setting varies at a time, round these.
USUAL = {"share": 10, "salience": 6, "features": 30}
SWEEPS = {"share": [2, 10, 40, 100], "salience": [0, 3, 6, 10], "features": [3, 10, 30, 60]}
AXES = {"share": "Informative (%)", "salience": "How far they stand out", "features": "Features"}


def tuned(method: str, quick: bool) -> Any:
    """Weighted or not, a method has the same loss, and the same search for C on a third of its bags."""
    if method.startswith("weighted"):
        # It and its control validate C themselves, alike.
        return wgi.make_method(method)
    model = wgi.make_method(method, **({"loss": "multinomial"} if method in CONTROLS else {}))
    # mean-cov standardises its many columns, so it wants a smaller C.
    grid = np.array([0.003, 0.03, 0.3, 3.0]) / (10 if method == "mean-cov" else 1)
    if quick:
        return model.set_params(classify__C=grid[2])
    held_out = StratifiedShuffleSplit(1, test_size=1 / 3, random_state=0)
    return GridSearchCV(
        model, {"classify__C": grid}, scoring="neg_log_loss", cv=held_out, error_score="raise"
    )


def accuracies(share: int, salience: int, features: int, seed: int, quick: bool) -> dict[str, float]:
    """The informative instances together hold the same evidence, whatever their share."""
    n_train = 40 if quick else 100
    data = wgi.datasets.make_bags(
        4 * n_train,
        n_features=features,
        bag_size=BAG_SIZE,
        informative_share=share / 100,
        separation=5 / np.sqrt(share / 100 * BAG_SIZE),
        salience=salience,
        random_state=seed,
    )
    bags = data.bags
    y = data.require_labels()
    return {
        method: np.mean(
            tuned(method, quick).fit(bags[:n_train], y[:n_train]).predict(bags[n_train:]) == y[n_train:]
        )
        for method in [*CONTROLS, *CONTROLS.values()]
    }


def compute(settings: Settings) -> Tables:
    with warnings.catch_warnings():
        # The grid's smallest C may rightly give no model at all.
        warnings.filterwarnings("ignore", ".*w = 0")
        return measure(settings)


def measure(settings: Settings) -> Tables:
    rows = []
    measured = cache(accuracies)
    sweeps = settings.size(SWEEPS, quick={"share": [10, 100], "salience": [0], "features": [30]})
    for sweep, values in sweeps.items():
        for value, seed in product(values, range(settings.size(6, quick=2))):
            found = measured(**USUAL | {sweep: value}, seed=seed, quick=settings.quick)
            rows.append({"sweep": sweep, "value": value, "seed": seed} | found)
    real = [
        against(
            tuned(control, settings.quick),
            {method: tuned(method, settings.quick)},
            data,
            settings.size(5, quick=2),
        )
        for data in DATA.choose(settings).datasets
        for method, control in CONTROLS.items()
    ]
    return {"generated": pd.DataFrame(rows)} | ({"real": stack(real)} if real else {})


def gains(tables: Tables, method: str) -> pd.DataFrame:
    """For each sweep and value, the mean gain in points over the control, and its interval."""
    rows = tables["generated"].set_index(["sweep", "value"])
    by_cell = (100 * (rows[method] - rows[CONTROLS[method]])).groupby(["sweep", "value"])
    return pd.DataFrame({cell: gain(own) for cell, own in by_cell}, ["gain", "low", "high"]).T


def draw(tables: Tables) -> Figure:
    if "real" in tables:
        height = 0.7 + 0.3 * tables["real"]["data"].nunique()
        figure, (top, bottom) = two_bands(2.3 + height, 2.3 / height)
        axes = top.subplots(1, len(SWEEPS), sharey=True)
        real = bottom.subplots()
        gain_lines(real, tables["real"], LOOKS)
        real.set_xlabel("Accuracy gained (points)")
        title(real, len(SWEEPS), "Real data")
    else:
        figure, axes = panels(1, len(SWEEPS), 2.3, sharey=True)
    for position, (sweep, ax) in enumerate(zip(SWEEPS, axes, strict=True)):
        for shift, (method, look) in zip((-0.08, 0, 0.08), LOOKS.items(), strict=True):
            own = gains(tables, method).loc[sweep]
            places = np.arange(len(own))
            label = f"{method} − {CONTROLS[method]}"
            ax.errorbar(
                places + shift,
                own["gain"],
                own["high"] - own["gain"],
                fmt=look,
                elinewidth=0.7,
                capsize=1.5,
                label=label,
            )
        ax.axhline(0, **GUIDE)
        ax.set_xticks(places, own.index)
        ax.set_xlabel(AXES[sweep])
        title(ax, position, ("Share", "Salience", "Width")[position])
    axes[0].set_ylabel("Accuracy gained (points)")
    axes[0].figure.legend(
        *ax.get_legend_handles_labels(), loc="outside upper center", ncols=len(LOOKS), handlelength=2.5
    )
    return figure


def distinct_gains(tables: Tables, method: str) -> pd.DataFrame:
    """The usual setting is in every sweep, and counts once."""
    own = gains(tables, method)
    return own.drop([cell for cell in list(USUAL.items())[1:] if cell in own.index])


def finding(tables: Tables) -> str:
    helped = {}
    harms = []
    for method in CONTROLS:
        own = distinct_gains(tables, method)
        helped[method] = str((own["low"] > 0).sum())
        if n_losses := (own["high"] < 0).sum():
            harms.append(f"{method} in {n_losses}")
    helps = ", ".join(f"{methods} in {count}" for count, methods in grouped(helped).items())
    sentences = [f"Of {len(own)} generated settings, weights clearly help {helps}."]
    if harms:
        sentences.append(f"They hurt {listed(harms)}.")
    if "real" in tables:
        outcomes = grouped({method: helps_on(gains_of(tables["real"], method)) for method in CONTROLS})
        sentences += [f"For {methods}, weighting {outcome}." for outcome, methods in outcomes.items()]
    return " ".join(sentences)


def extremes(tables: Tables, method: str) -> str:
    own = distinct_gains(tables, method)["gain"]
    ends = []
    for sweep, value in (own.idxmin(), own.idxmax()):
        ends.append(f"{own[sweep, value]:+z.1f} ({sweep} {value}{'%' if sweep == 'share' else ''})")
    return f"from {ends[0]} to {ends[1]} for {method}"


def caption(tables: Tables) -> str:
    return (
        "Each weighted method minus its unweighted control, with the same loss and an equal search for C. "
        f"Generated bags of {BAG_SIZE} instances suit a linear weighting, so they are its best case; unless "
        f"varied, {USUAL['share']}% are informative and stand out by {USUAL['salience']} deviations in one "
        f"of {USUAL['features']} features. Lines are 95% intervals over "
        f"{tables['generated']['seed'].nunique()} draws, or over a real set's folds or own split. In points, "
        f"the gains on generated bags run {listed(extremes(tables, method) for method in CONTROLS)}."
        + samples(tables)
    )
