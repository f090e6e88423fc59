"""Sweeping the bias: ROC and DET."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtr, ndtri

import wgi
from paper_figures.common import Settings, Tables, title, two_bands

CLAIM = "For a signal in Gaussian noise, a bias B trades misses for false alarms along the optimal curve."
TEST = "The true-positive rate must stay within 3/√n of the optimum, for n held-out vectors."
DATA = "its optimal curve is known only for its own signal and noise"
SIGNAL_NORM = 2.0
BIASES = [-0.5, 0.0, 0.5]


def compute(settings: Settings) -> Tables:
    rng = np.random.default_rng(0)
    n_train = 2000
    n_test = settings.size(10_000, quick=3000)
    signal = np.sin(np.linspace(0, 2 * np.pi, 16, endpoint=False))
    y = np.arange(n_train + n_test) % 2
    X = np.outer(y, SIGNAL_NORM * signal / np.linalg.norm(signal)) + rng.standard_normal(
        (len(y), len(signal))
    )
    scores = wgi.LeastSquaresClassifier().fit(X[:n_train], y[:n_train]).decision_function(X[n_train:])
    sweep = wgi.bias_sweep(y[n_train:], scores, np.linspace(-1.5, 1.5, 121))
    # The matched filter's score is normal with unit variance, and the signal moves it by its norm.
    sweep["optimal_TPR"] = ndtr(SIGNAL_NORM + ndtri(sweep["FPR"]))
    return {
        "scores": pd.DataFrame({"label": y[n_train:], "score": scores}),
        "sweep": sweep,
        "marked": wgi.bias_sweep(y[n_train:], scores, BIASES),
    }


def draw(tables: Tables) -> Figure:
    y = tables["scores"]["label"].astype(int)
    scores = tables["scores"]["score"]
    marked = tables["marked"]
    figure, (top, bottom) = two_bands(4.2, 1.7)
    roc, det = top.subplots(1, 2)
    wgi.plots.roc(y, scores, ax=roc, label="Least squares")
    wgi.plots.det(y, scores, ax=det)
    deviates = np.linspace(-6, 4, 200)
    optimum = f"Optimum (AUC {ndtr(SIGNAL_NORM / np.sqrt(2)):.3f})"
    for position, (ax, rate, sign) in enumerate(((roc, "TPR", 1), (det, "FNR", -1))):
        ax.plot(ndtr(deviates), ndtr(sign * (SIGNAL_NORM + deviates)), "k--", linewidth=0.8, label=optimum)
        ax.plot(marked["FPR"], marked[rate], "C2o", markersize=5)
        for bias, *point in marked[["bias", "FPR", rate]].to_numpy():
            ax.annotate(
                f"B = {bias:g}".replace("-", "−"), point, (6, -3 - 6 * sign), textcoords="offset points"
            )
        title(ax, position, ("ROC", "DET")[position])
    det.set(xlim=(0.001, 0.9), ylim=(0.001, 0.9))
    roc.legend(loc="lower right")
    names = np.array(["Noise", "Signal"])
    for position, (ax, bias) in enumerate(zip(bottom.subplots(1, len(marked)), marked["bias"], strict=True)):
        wgi.plots.confusion(names[y], names[(scores + bias >= 0).astype(int)], ax=ax)
        title(ax, 2 + position, f"B = {bias:g}".replace("-", "−"))
    return figure


def largest_error(tables: Tables) -> float:
    # With only a few false positives, the measured rate is too rough to compare at.
    sweep = tables["sweep"].query("FP >= 50")
    return float((sweep["TPR"] - sweep["optimal_TPR"]).abs().max())


def finding(tables: Tables) -> str:
    is_optimal = largest_error(tables) < 3 / np.sqrt(len(tables["scores"]))
    low = tables["marked"].iloc[0]
    high = tables["marked"].iloc[-1]
    return (
        f"Raising the bias from {low['bias']:g} to {high['bias']:g} takes misses from {low['FNR']:.1%} to "
        f"{high['FNR']:.1%}, and false alarms from {low['FPR']:.1%} to {high['FPR']:.1%}. The trade "
        f"{'follows' if is_optimal else 'strays from'} the optimal curve for a signal in Gaussian noise."
    )


def caption(tables: Tables) -> str:
    return (
        f"A sine wave of norm {SIGNAL_NORM:g} in unit white noise, on {len(tables['scores']):,} held-out "
        "vectors. Wherever there are 50 false positives or more, the true-positive rate is within "
        f"{largest_error(tables):.3f} of the optimum Φ({SIGNAL_NORM:g} + Φ⁻¹(FPR))."
    )
