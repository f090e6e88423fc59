"""The user's data: reading it, and fitting it to what a figure can show."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.decomposition import PCA
from sklearn.model_selection import GroupShuffleSplit, train_test_split

import wgi
from wgi.datasets.dataset import is_usable

T = TypeVar("T")

PUBLIC_CLASSES = ("musk1", "elephant", "japanese_vowels")
CLASSES = "classification"
LABELS = "multilabel"
NUMBERS = "regression"
_HOLDS = {CLASSES: "classes", LABELS: "several labels a bag", NUMBERS: "numeric targets"}
_FEWEST_BAGS = 12
_FEWEST_IN_CLASS = 6
_QUICK_BAGS = 60


class UnsuitedDataError(ValueError):
    """A figure cannot be drawn on this data, for the reason given. It is drawn on its own instead."""


@dataclass(frozen=True)
class Settings:
    quick: bool = False
    data_files: tuple[Path | str, ...] = ()
    public: bool = False
    task: str | None = None
    reviews: Path | None = None

    def size(self, full: T, *, quick: T) -> T:
        return quick if self.quick else full

    @cached_property
    def given(self) -> list[Any]:
        """The data of `--data`."""
        return [_read(source, self.task) for source in self.data_files]

    def offered(self, public: tuple[str, ...]) -> list[Any]:
        """With `--public` the sets of these names, and then the data of `--data`."""
        found = [_read(name, None) for name in public] if self.public else []
        found += self.given
        names = [data.name for data in found]
        if len(set(names)) < len(names):
            raise ValueError(f"two data sets would be called {max(names, key=names.count)}: rename one")
        return found


def _read(source: Path | str, task: str | None) -> Any:
    data = wgi.read(source, task=task)
    if not (usable := is_usable(data)).all():
        data = data.subset(usable)
    data.require_labels()
    # The name must stay plain text in a spreadsheet and in a plot.
    name = re.sub(r"^\W|[^\w .-]", "_", Path(source).stem or data.name)
    return replace(data, name=name, task=data.task or CLASSES, informative=None)


class Chosen(NamedTuple):
    """The data sets as a figure takes them, a phrase that says so for each, and why others were left out."""

    datasets: list[Any]
    phrases: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Takes:
    """What a figure can be drawn on. Larger data is cut down to fit, and the caption says how.

    `public` names the sets that `--public` gives it. In a figure of one set, `--data` takes their place.
    """

    tasks: tuple[str, ...] = (CLASSES,)
    several: bool = False
    two_classes: bool = False
    most_bags: int | None = None
    most_features: int | None = None
    public: tuple[str, ...] = ()

    def one(self, settings: Settings) -> Any:
        """The data set to draw on, or None for the figure's own."""
        return next(iter(self.choose(settings).datasets), None)

    def choose(self, settings: Settings) -> Chosen:
        is_taken = settings.given and not self.several
        offered = settings.given if is_taken else settings.offered(self.public)
        if len(offered) > 1 and not self.several:
            return Chosen([], [], [f"it shows one data set, and {len(offered)} were given"])
        chosen = Chosen([], [], [])
        for data in offered:
            try:
                fitted, changes = self._fitted(data, settings.quick)
            except UnsuitedDataError as error:
                chosen.notes.append(str(error))
                continue
            chosen.datasets.append(fitted)
            chosen.phrases.append(data.name + (f" ({'; '.join(changes)})" if changes else ""))
        return chosen

    def _fitted(self, data: Any, quick: bool) -> tuple[Any, list[str]]:
        if data.task not in self.tasks:
            wanted = " or ".join(_HOLDS[task] for task in self.tasks)
            raise UnsuitedDataError(f"it needs {wanted}, and {data.name} has {_HOLDS[data.task]}")
        changes = []
        if self.two_classes and len(np.unique(data.labels)) > 2:
            classes, counts = np.unique(data.labels, return_counts=True)
            pair = np.sort(classes[np.argsort(-counts, kind="stable")[:2]])
            data = data.subset(np.isin(data.labels, pair))
            changes.append(f"its largest classes, {pair[0]} and {pair[1]}")
        if not self.several:
            _require_enough(data)
        most = _QUICK_BAGS if quick else self.most_bags or len(data.bags)
        if data.task == CLASSES:
            most = max(most, _FEWEST_IN_CLASS * len(np.unique(data.labels)))
        if len(data.bags) > most:
            data = replace(data.subset(sample(data, most)), split=None)
            changes.append(f"a sample of {len(data.bags):,} bags")
        if self.most_features and data.bags.n_features > self.most_features:
            scaled = wgi.Standardize().fit_transform(data.bags)
            bags = wgi.PerInstance(PCA(self.most_features, random_state=0)).fit_transform(scaled)
            data = replace(data, bags=bags, feature_names=[f"PC {i + 1}" for i in range(bags.n_features)])
            changes.append(f"its first {bags.n_features} principal components")
        return data, changes


def _require_enough(data: Any) -> None:
    if len(data.bags) < _FEWEST_BAGS or data.bags.n_features < 2:
        raise UnsuitedDataError(f"it needs {_FEWEST_BAGS} bags and 2 features, and {data.name} has fewer")
    if data.task == CLASSES:
        classes, counts = np.unique(data.labels, return_counts=True)
        if len(classes) < 2 or counts.min() < _FEWEST_IN_CLASS:
            raise UnsuitedDataError(
                f"it needs two classes or more, each of {_FEWEST_IN_CLASS} bags, and class "
                f"{classes[counts.argmin()]} of {data.name} has {counts.min()} of {counts.sum()}"
            )


def sample(data: Any, size: int) -> np.ndarray:
    """About `size` bags, with the classes in proportion, though a rare one keeps a few."""
    order = np.random.default_rng(0).permutation(len(data.bags))
    if data.task != CLASSES:
        return order[:size]
    by_class = [order[data.labels[order] == label] for label in np.unique(data.labels)]
    return np.concatenate([own[: max(len(own) * size // len(order), _FEWEST_IN_CLASS)] for own in by_class])


def train_and_test(data: Any, n_train: int, seed: int = 0) -> tuple[Any, Any]:
    """A seeded split of a `wgi.Dataset`, which keeps groups whole or else classes in proportion."""
    bags = np.arange(len(data.bags))
    if data.groups is not None:
        n_groups = len(np.unique(data.groups))
        if n_groups < 2:
            raise UnsuitedDataError(f"it holds bags out, and all of {data.name}'s are in one group")
        count = int(np.clip(round(n_groups * n_train / len(bags)), 1, n_groups - 1))
        splitter = GroupShuffleSplit(1, train_size=count, test_size=n_groups - count, random_state=seed)
        train, test = next(splitter.split(bags, groups=data.groups))
    else:
        classes = data.labels if data.task in (None, CLASSES) else None
        train, test = train_test_split(bags, train_size=n_train, stratify=classes, random_state=seed)
    return data.subset(train), data.subset(test)


def digits(settings: Settings) -> Any:
    """All the digits, or in a quick run a tenth of the threes, eights and nines."""
    data = wgi.datasets.load_digits()
    few = np.flatnonzero(np.isin(data.require_labels(), [3, 8, 9]))[::10]
    return data.subset(few) if settings.quick else data
