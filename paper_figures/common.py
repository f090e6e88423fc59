"""What the figure scripts share."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from string import ascii_lowercase
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import wgi
from wgi.experiments.evaluate.metrics import paired_interval

Tables = dict[str, pd.DataFrame]
T = TypeVar("T")

# Journal widths, in inches.
ONE_COLUMN, TWO_COLUMNS = 3.5, 7.0
GUIDE: dict[str, Any] = {"color": "0.3", "linewidth": 0.7, "linestyle": ":"}


@dataclass(frozen=True)
class Settings:
    quick: bool = False
    data_files: tuple[Path, ...] = ()

    def size(self, full: T, *, quick: T) -> T:
        return quick if self.quick else full


def train_and_test(data: Any, n_train: int) -> tuple[Any, Any]:
    """A seeded split of a `wgi.Dataset`."""
    order = np.random.default_rng(0).permutation(len(data.bags))
    return data.subset(order[:n_train]), data.subset(order[n_train:])


def digits(settings: Settings) -> Any:
    """All the digits, or in a quick run a third of the threes, eights and nines."""
    data = wgi.datasets.load_digits()
    few = np.flatnonzero(np.isin(data.require_labels(), [3, 8, 9]))[::3]
    return data.subset(few) if settings.quick else data


def stack(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True)


def panels(
    rows: int, columns: int, height: float, *, width: float = TWO_COLUMNS, **options: Any
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height))
    return figure, figure.subplots(rows, columns, **options)


def two_bands(height: float, ratio: float) -> tuple[Figure, Any]:
    """A figure with an upper and a lower part, each with a grid of its own; `ratio` is of their heights."""
    figure = Figure(figsize=(TWO_COLUMNS, height))
    return figure, figure.subfigures(2, 1, height_ratios=[ratio, 1])


def title(ax: Axes, position: int, text: str) -> None:
    ax.set_title(f"({ascii_lowercase[position % 26]}) {text}")


def verdict(holds: Any, claim: str = "The claim") -> str:
    return f"{claim} {'holds' if holds else 'is false here'}"


def standing(low: Any, high: Any) -> str:
    """Of a claim that some gains are all above zero, given their intervals. A loss needs as much as a win."""
    if np.all(np.asarray(low) > 0):
        return "holds"
    return "is false" if np.any(np.asarray(high) < 0) else "is unproved"


def paired_verdict(gains: pd.DataFrame, claim: str = "The claim") -> str:
    """`gains` has a column for each gain that is claimed, and a row for each independent trial."""
    _, low, high = np.transpose([paired_interval(gains[name].to_numpy(float), 0.0) for name in gains])
    return f"{claim} {standing(low, high)}"


def listed(names: Iterable[str]) -> str:
    *first, last = list(names) or ["none"]
    return f"{', '.join(first)} and {last}" if first else last
