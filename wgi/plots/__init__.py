"""Plots for your own data. Each draws on `ax`, or else on a new pyplot figure, and returns the Axes."""

from wgi.plots.classifiers import confusion, det, differences, predicted, roc
from wgi.plots.convergence import curves, suboptimality
from wgi.plots.geometry import bags, decision_regions, hyperplane, weights
from wgi.plots.instances import importance
from wgi.plots.paths import path
from wgi.plots.races import performance_profile, race, scaling
from wgi.plots.theme import style

__all__ = [
    "bags",
    "confusion",
    "curves",
    "decision_regions",
    "det",
    "differences",
    "hyperplane",
    "importance",
    "path",
    "performance_profile",
    "predicted",
    "race",
    "roc",
    "scaling",
    "style",
    "suboptimality",
    "weights",
]
