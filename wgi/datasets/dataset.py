"""`Dataset`: bags with everything that a file says about them, and the facts that `wgi info` shows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wgi.core.bags import Bags, offsets_of, unchecked_bags
from wgi.core.labels import check_task
from wgi.core.scaling import instance_spread
from wgi.core.targets import Targets
from wgi.core.types import Array


@dataclass(frozen=True, eq=False)
class Dataset:
    """Bags, and for each bag its label, id, part of the split and group; None where the source has none.

    `split` holds `train` or `test`. Bags of one group are never divided between training and testing.
    `roles` says how the source was understood, such as which column held the labels.
    `informative` marks, in generated data, the instances that carry the label.

    `task` is None where neither the source nor the user said; the labels are then classes. For `multilabel`
    they are a 0/1 matrix (bags, labels), and for `regression` numbers, (bags,) or (bags, targets).
    `label_names` names the columns of those two.
    """

    bags: Bags
    labels: Array | None = None
    ids: Array | None = None
    feature_names: list[str] | None = None
    split: Array | None = None
    groups: Array | None = None
    name: str = "data"
    roles: dict[str, str] = field(default_factory=dict)
    informative: Array | None = None
    task: str | None = field(default=None, kw_only=True)
    label_names: list[str] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "bags", self.bags if isinstance(self.bags, Bags) else Bags(self.bags))
        self._settle_task()
        for name, values in self._by_bag().items():
            object.__setattr__(self, name, _exact(values))
            if len(values) != len(self.bags):
                raise ValueError(f"there are {len(self.bags)} bags but {len(values)} {name} entries")
        if self.feature_names is not None and len(self.feature_names) != self.bags.n_features:
            raise ValueError(
                f"there are {self.bags.n_features} features but {len(self.feature_names)} feature names"
            )

    def _settle_task(self) -> None:
        check_task(None, self.task)
        given, names = np.asarray(self.labels), None
        if self.task is None and given.ndim == 2 and given.shape[1] > 1 and np.isin(given, (0, 1)).all():
            object.__setattr__(self, "task", "multilabel")
        if self.labels is not None and self.task not in (None, "classification"):
            names = ["target"] if self.label_names is None and given.ndim == 1 else self.label_names
            targets = Targets.of(self.labels, len(self.bags), self.task, names)
            names = [str(name) for name in targets.names]
            if len(set(names)) < len(names):
                raise ValueError(f"two label columns are called {max(names, key=names.count)!r}")
            object.__setattr__(self, "labels", targets.values)
        object.__setattr__(self, "label_names", names)

    def _by_bag(self) -> dict[str, Array]:
        columns = {"labels": self.labels, "ids": self.ids, "split": self.split, "groups": self.groups}
        return {name: values for name, values in columns.items() if values is not None}

    def subset(self, indices: Array) -> Dataset:
        """The bags at `indices` (or where a mask is true), with their labels, ids, split and groups."""
        columns: dict = {name: values[indices] for name, values in self._by_bag().items()}
        return replace(self, bags=self.bags[indices], informative=None, **columns)

    def training_part(self) -> Dataset:
        """The bags marked `train`, if the data has both parts of a split; else all of it."""
        return self.subset(self.split == "train") if self.has_split and self.split is not None else self

    @property
    def has_split(self) -> bool:
        return self.split is not None and bool((self.split == "train").any() and (self.split == "test").any())

    def require_labels(self) -> Array:
        if self.labels is None:
            raise ValueError(f"{self.name} has no labels: name their column or give a file of labels")
        return self.labels


def ids_of(data: Dataset) -> Array:
    """Bags without ids are numbered from 0."""
    return np.arange(len(data.bags)) if data.ids is None else data.ids


def joined_parts(parts: dict[str, Dataset]) -> Dataset:
    """Data sets with the same columns and no ids, one after another, with their keys as the split."""
    first, *_ = every = list(parts.values())
    instances = np.concatenate([part.bags.instances for part in every])
    bags = unchecked_bags(instances, offsets_of(np.concatenate([part.bags.sizes for part in every])))
    labels = None if first.labels is None else np.concatenate([part.require_labels() for part in every])
    return replace(
        first, bags=bags, labels=labels, split=np.repeat(list(parts), [len(p.bags) for p in every])
    )


def _exact(values: Array) -> Array:
    """NumPy would round a list of whole numbers on both sides of 2⁶³ to floats."""
    array = np.asarray(values)
    is_rounded = array.dtype.kind == "f" and array.size and all(type(value) is int for value in values)
    return np.array(values, dtype=np.uint64 if array.min() >= 0 else object) if is_rounded else array


def describe(data: Dataset) -> dict[str, Any]:
    sizes, class_sizes = data.bags.sizes, _counts(None if data.label_names else data.labels)
    with np.errstate(over="ignore", invalid="ignore"):
        constant = np.flatnonzero(instance_spread(data.bags).squares == 0).tolist()
    return {
        "name": data.name,
        "bags": len(data.bags),
        "instances": data.bags.n_instances,
        "features": data.bags.n_features,
        "task": data.task,
        **_label_facts(data),
        "classes": len(class_sizes),
        "class_sizes": class_sizes,
        "bag_sizes": {"min": int(sizes.min()), "median": float(np.median(sizes)), "max": int(sizes.max())},
        "feature_names": data.feature_names,
        "constant_features": [data.feature_names[i] for i in constant] if data.feature_names else constant,
        "split": _counts(data.split),
        "groups": len(_counts(data.groups)),
        "roles": data.roles,
    }


def _label_facts(data: Dataset) -> dict[str, Any]:
    if data.labels is None or data.label_names is None:
        return {}
    columns = dict(zip(data.label_names, data.labels.reshape(len(data.bags), -1).T, strict=True))
    if data.task == "multilabel":
        counts = data.labels.sum(axis=1)
        return {
            "label_sizes": {name: int(column.sum()) for name, column in columns.items()},
            "labels_a_bag": {
                "min": int(counts.min()),
                "mean": float(counts.mean()),
                "max": int(counts.max()),
            },
        }
    figures = ("min", "mean", "max", "std")
    return {
        "targets": {
            name: {f: float(getattr(values, f)()) for f in figures} for name, values in columns.items()
        }
    }


def _counts(values: Array | None) -> dict[str, int]:
    if values is None:
        return {}
    return {
        str(value): int(count) for value, count in zip(*np.unique(values, return_counts=True), strict=True)
    }
