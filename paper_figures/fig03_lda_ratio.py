"""The LDA ratio and its eigenvector."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import wgi
from paper_figures.common import Settings, Tables, panels, scatter_classes, source, stack, title
from paper_figures.data import Takes
from wgi.solvers import solve_lda

CLAIM = "The top generalised eigenvector maximises the ratio of between-class to within-class scatter."
TEST = "No point of the grid may have a higher ratio than the eigenvector."
DATA = Takes(two_classes=True, most_bags=1000, most_features=2)


def compute(settings: Settings) -> Tables:
    given = DATA.one(settings)
    data = given or wgi.datasets.make_bags(200, n_features=2, bag_size=30, separation=3.0)
    bags = wgi.Standardize().fit_transform(data.bags) if given else data.bags
    between, within = wgi.scatter_matrices(bags, data.labels)

    def ratio(r: np.ndarray) -> np.ndarray:
        return (r * (between @ r)).sum(axis=0) / (r * (within @ r)).sum(axis=0)

    # r and −r have the same ratio, so the half sphere with q₁ ≥ 0 holds every direction.
    degrees = np.linspace(-90, 90, settings.size(181, quick=46))
    azimuth, elevation = (angle.ravel() for angle in np.meshgrid(degrees + 90, degrees))
    across, up = np.radians([azimuth, elevation])
    sphere = np.array([np.cos(up) * np.cos(across), np.cos(up) * np.sin(across), np.sin(up)])
    best = solve_lda(bags, data.require_labels()).r[:, 0]
    heads = []
    pooled = []
    for name, r in (("unweighted", np.array([0, 0, 1.0])), ("lda", best)):
        q0, q1, c = r if r[1] >= 0 else -r
        angles = np.degrees([np.arctan2(q1, q0), np.arcsin(c)])
        heads.append({"weighting": name, "azimuth": angles[0], "elevation": angles[1], "ratio": ratio(r)})
        means = wgi.integrate(bags, "mean", wgi.linear_weights(bags, r[:2], r[2]))
        pooled.append(pd.DataFrame(means, columns=["x0", "x1"]).assign(weighting=name, label=data.labels))
    grid = pd.DataFrame({"azimuth": azimuth, "elevation": elevation, "ratio": ratio(sphere)})
    return {"grid": grid, "heads": pd.DataFrame(heads), "pooled": stack(pooled)}


def draw(tables: Tables) -> Figure:
    grid = tables["grid"].pivot(index="elevation", columns="azimuth", values="ratio")
    heads = tables["heads"].set_index("weighting")
    figure, (sphere, *planes) = panels(1, 3, 2.4, width_ratios=[1.15, 1, 1])
    figure.colorbar(sphere.contourf(grid.columns, grid.index, grid, 12), label="Ratio")
    ticks = np.arange(-90, 91, 45)
    sphere.set(xlabel="Angle of q (degrees)", ylabel="arcsin c (degrees)", xticks=ticks + 90, yticks=ticks)
    title(sphere, 0, "All unit r")
    peak = heads.loc["lda", ["azimuth", "elevation"]]
    star = sphere.plot(*peak, "k*", mec="white", mew=0.5, ms=10, clip_on=False, label="Top eigenvector")
    for position, (name, heading) in enumerate({"unweighted": "Unweighted", "lda": "LDA"}.items()):
        ax = planes[position]
        scatter_classes(ax, tables["pooled"][tables["pooled"]["weighting"] == name], 2.5)
        ax.set(xlabel="Mean of feature 0", ylabel="Mean of feature 1")
        title(ax, position + 1, heading)
    figure.legend(handles=[*star, *ax.lines], loc="outside lower center", ncols=3)
    return figure


def finding(tables: Tables) -> str:
    ratios = tables["heads"].set_index("weighting")["ratio"]
    grid = tables["grid"]["ratio"]
    is_best = ratios["lda"] >= grid.max() * (1 - 1e-9)
    return (
        f"The top eigenvector {'maximises' if is_best else 'does not maximise'} the ratio of between-class "
        f"to within-class scatter. It reaches {ratios['lda']:.4f}, where the best of {len(grid):,} "
        f"directions on a grid has {grid.max():.4f}, and unweighted pooling {ratios['unweighted']:.4f}."
    )


def caption(tables: Tables) -> str:
    return (
        f"On {source(tables, 'generated bags of two features')}: the ratio over every direction of "
        "r = [q; c], whose top edge is unweighted, and the pooled bags before and after."
    )
