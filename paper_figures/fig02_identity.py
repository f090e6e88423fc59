"""The unweighted identity."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import wgi
from paper_figures.common import ONE_COLUMN, Settings, Tables, panels

CLAIM = "At q = 0 and c = 1, weighted integration gives the ordinary mean and covariance."
TEST = "Every relative error must be below 1e-12."
DATA = "it checks an identity, over bag sizes of its own choosing"
ROUNDING = 1e-12
N_FEATURES = 5


def compute(settings: Settings) -> Tables:
    rng = np.random.default_rng(0)
    rows = []
    for size in np.unique(np.geomspace(2, settings.size(10_000, quick=300), 14).astype(int)):
        bags = rng.normal(1.0, 2.0, (20, size, N_FEATURES))
        weights = wgi.linear_weights(bags, np.zeros(N_FEATURES), 1.0)
        covariances = np.array([np.cov(bag.T)[np.triu_indices(N_FEATURES)] for bag in bags])
        pairs = {
            "mean": (wgi.integrate(bags, "mean", weights), bags.mean(axis=1)),
            "covariance": (wgi.integrate(bags, "cov", weights), covariances),
            "as_printed": (wgi.integrate(bags, "cov", weights, as_printed=True), covariances),
        }
        errors = {name: np.linalg.norm(a - b) / np.linalg.norm(b) for name, (a, b) in pairs.items()}
        rows.append({"bag_size": size} | errors)
    return {"errors": pd.DataFrame(rows)}


def draw(tables: Tables) -> Figure:
    errors = tables["errors"].set_index("bag_size").clip(lower=1e-17)
    figure, ax = panels(1, 1, 2.5, width=ONE_COLUMN)
    for column, name, look in (
        ("as_printed", "Covariance as printed", "C2^-"),
        ("covariance", "Covariance, repaired", "C0.-"),
        ("mean", "Mean", "ks:"),
    ):
        ax.loglog(errors[column], look, label=name, mfc="none" if column == "mean" else None)
    ax.set(xlabel="Instances in a bag, η", ylabel="Relative error against NumPy", ylim=(3e-18, 30))
    ax.set_yticks(np.logspace(-16, 0, 5))
    ax.minorticks_off()
    ax.legend(loc="center")
    return figure


def finding(tables: Tables) -> str:
    errors = tables["errors"]
    ours = errors[["mean", "covariance"]].max(axis=None)
    printed = errors["as_printed"]
    agreement = "equal NumPy's to rounding" if ours < ROUNDING else f"differ from NumPy's by up to {ours:.0e}"
    return (
        f"With no weighting, wgi's mean and covariance {agreement}. The covariance as originally printed is "
        f"off by {printed.min():.0%} to {printed.max():.2%}."
    )


def caption(tables: Tables) -> str:
    errors = tables["errors"]
    misfit = (errors["as_printed"] - (1 - 1 / errors["bag_size"])).abs().max()
    return (
        "The relative error of the mean and the repaired covariance is at most "
        f"{errors[['mean', 'covariance']].max(axis=None):.0e}; an error of zero is drawn at 1e-17. That of "
        f"the printed covariance is 1 − 1/η, to within {misfit:.0e}."
    )
