"""What the figures of races share: `lagrangian` and its peers on the logistic loss with free heads."""

from typing import Any

import pandas as pd

import wgi
from benchmarks.lbfgs import Lbfgs
from benchmarks.newton import Newton
from paper_figures.data import Settings

OURS = "lagrangian"
THRESHOLD = 1e-4
LOOKS = {
    OURS: "C0o-",
    "L-BFGS": "C1s--",
    "Newton": "C2^-.",
    "FISTA": "C3v:",
    "multistart": "kD:",
    "alternating": "C4P--",
    "SVC script": "C5X-.",
}


def solvers() -> dict[str, Any]:
    return {OURS: OURS, "L-BFGS": Lbfgs(), "Newton": Newton(), "FISTA": "proximal"}


def race(datasets: dict[str, Any], settings: Settings, **options: Any) -> pd.DataFrame:
    """The rows of `wgi.benchmark`."""
    rows = wgi.benchmark(
        datasets,
        solvers(),
        problems="loss=logistic,heads=free",
        threshold=THRESHOLD,
        max_iter=10**6,
        repeats=settings.size(3, quick=1),
        **options,
    )
    # A peer's fault must not pass for a win.
    for run in rows[rows["status"].isin(["crashed", "invalid"])].itertuples():
        raise RuntimeError(f"{run.solver} failed on {run.data}: {run.message}")
    return rows


def against_best_peer(seconds: pd.Series) -> str:
    """How `lagrangian` fares, from each solver's seconds, which are NaN where it did not get there."""
    peers = seconds.drop(OURS).dropna()
    if pd.isna(seconds[OURS]):
        return "no solver finishes" if peers.empty else f"{peers.idxmin()} finishes, and {OURS} does not"
    if peers.empty:
        return f"only {OURS} finishes, in {seconds[OURS]:.2g} s"
    ratio = peers.min() / seconds[OURS]
    if ratio >= 1:
        return f"{OURS} is {ratio:.1f} times as fast as the best peer, {peers.idxmin()}"
    return f"{peers.idxmin()} is {1 / ratio:.1f} times as fast as {OURS}"
