"""`Dataset`: bags with everything that a file says about them, and the facts that `wgi info` shows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from wgi.core.bags import Bags, StoredBags, described, offsets_of, unchecked_bags
from wgi.core.checks import as_array
from wgi.core.errors import InputError, warn
from wgi.core.labels import check_task
from wgi.core.scaling import instance_spread
from wgi.core.targets import Targets
from wgi.core.types import Array, Ints
from wgi.datasets.carried import Carried, Runs, all_rows
from wgi.migrations import Versioned


class _OfTheBags:
    """The default of what the bags may already say. It is not None, so that None can take that away."""

    def __repr__(self) -> str:
        return "<that of the bags>"


_OF_THE_BAGS: Any = _OfTheBags()


@dataclass(frozen=True, eq=False)
class Dataset(Versioned):
    """Bags, with their labels and all else that their source says about them.

    Each parameter is also an attribute, which is None where the source has no such thing. A data set
    cannot be changed, but `dataclasses.replace` makes another.

    Parameters
    ----------
    bags : Bags or sequence of arrays of shape (bag_size, n_features)
        The bags. As an attribute they carry the data set's `feature_names` and `provenance`.
    labels : array-like of shape (n_bags,) or (n_bags, n_labels), optional
        Classes, a 0/1 matrix for `multilabel`, or numbers for `regression`. A bag that lacks its class has
        None here, and one that lacks its labels or numbers has NaN.
    ids : array-like of shape (n_bags,), optional
        The bags' names. Without them, output numbers the bags from 0.
    feature_names : list of str, optional
        A name for each feature, by which a model finds its features in new data. By default, the bags' own.
    split : array-like of shape (n_bags,), optional
        Each bag's part: `train`, `val` or `test`.
    groups : array-like of shape (n_bags,), optional
        Such as each bag's patient or speaker. Folds never divide a group between training and testing.
    name : str, default="data"
        What messages and tables call the data.
    roles : dict of str to str, optional
        How the source was understood, such as which column held the labels.
    informative : ndarray of shape (n_instances,), optional
        In generated data, true for the instances that carry the label.
    task : {"classification", "multilabel", "regression"}, optional
        Without it, a 0/1 matrix is multilabel, and any other labels are classes.
    label_names : list of str, optional
        For `multilabel` and `regression`, a name for each column of `labels`.
    instance_labels : array-like of shape (n_instances,), optional
        Each instance's own label, against which explanations are scored. No model sees them.
    carried : mapping of str to arrays of shape (n_instances, ...), optional
        Columns such as coordinates and times, which follow their instances. No model sees them.
    provenance : dict of str to str, optional
        What measured the features, where the files state it: each channel's marker, or the encoder. Models
        keep it, and refuse data of another provenance. By default, the bags' own.
    """

    bags: Bags
    labels: Array | None = None
    ids: Array | None = None
    feature_names: list[str] | None = _OF_THE_BAGS
    split: Array | None = None
    groups: Array | None = None
    name: str = "data"
    roles: dict[str, str] = field(default_factory=dict)
    informative: Array | None = None
    task: str | None = field(default=None, kw_only=True)
    label_names: list[str] | None = field(default=None, kw_only=True)
    instance_labels: Array | None = field(default=None, kw_only=True)
    carried: Mapping[str, Array] | None = field(default=None, kw_only=True)
    provenance: dict[str, str] | None = field(default=_OF_THE_BAGS, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "bags", self.bags if isinstance(self.bags, Bags) else Bags(self.bags))
        self._settle_task()
        self._settle_instance_columns()
        for name, values in self._by_bag().items():
            object.__setattr__(self, name, exact_array(values))
            if len(values) != len(self.bags):
                raise InputError(f"there are {len(self.bags)} bags but {len(values)} {name} entries")
        self._settle_features()

    def _settle_features(self) -> None:
        """The bags carry the names and the provenance, since a model is given the bags alone."""
        if self.feature_names is _OF_THE_BAGS:
            object.__setattr__(self, "feature_names", self.bags.feature_names)
        if self.provenance is _OF_THE_BAGS:
            object.__setattr__(self, "provenance", self.bags.provenance)
        names = None if self.feature_names is None else list(self.feature_names)
        if names is not None and len(names) != self.bags.n_features:
            raise InputError(f"there are {self.bags.n_features} features but {len(names)} feature names")
        object.__setattr__(self, "bags", described(self.bags, names, self.provenance))

    def _settle_task(self) -> None:
        check_task(None, self.task)
        given = np.asarray(as_array(self.labels))
        names = None
        known = ~_gaps(given) if given.shape[:1] == (len(self.bags),) else np.ones(len(self.bags), bool)
        is_matrix = given.ndim == 2 and given.shape[1] > 1 and len(given) == len(known)
        if self.task is None and is_matrix and np.isin(given[known], (0, 1)).all():
            object.__setattr__(self, "task", "multilabel")
        if self.labels is not None and self.task not in (None, "classification"):
            names = ["target"] if self.label_names is None and given.ndim == 1 else self.label_names
            filled = self.labels if known.all() else np.where(known, given.T, 0).T
            targets = Targets.of(filled, len(self.bags), self.task, names)
            names = [str(name) for name in targets.names]
            if len(set(names)) < len(names):
                raise InputError(f"two label columns are called {max(names, key=names.count)!r}")
            object.__setattr__(self, "labels", with_gaps(targets.values[known], known, self.task))
        object.__setattr__(self, "label_names", names)

    def _settle_instance_columns(self) -> None:
        carried = Carried.of(self.carried)
        shapes = {f"the carried {name!r}": storage.shape[:1] for name, storage in carried.storages.items()}
        if self.instance_labels is not None:
            object.__setattr__(self, "instance_labels", np.asarray(as_array(self.instance_labels)))
            shapes["instance_labels"] = np.shape(self.instance_labels)
        for name, shape in shapes.items():
            if shape != (self.bags.n_instances,):
                raise InputError(f"there are {self.bags.n_instances} instances, but {name} has shape {shape}")
        object.__setattr__(self, "carried", carried or None)

    def _by_bag(self) -> dict[str, Array]:
        columns = {"labels": self.labels, "ids": self.ids, "split": self.split, "groups": self.groups}
        return {name: values for name, values in columns.items() if values is not None}

    def _by_instance(self, starts: Ints, sizes: Ints) -> dict[str, Any]:
        """The fields with a row an instance, for runs of `sizes` instances from `starts` on."""
        labels = self.instance_labels
        return {
            "informative": None,
            "instance_labels": None if labels is None else all_rows(Runs(labels, starts, sizes)),
            "carried": Carried.of(self.carried).runs(starts, sizes),
        }

    def subset(self, indices: Array) -> Dataset:
        """Choose some of the bags.

        Parameters
        ----------
        indices : ndarray of int, or of bool and shape (n_bags,)
            The bags' positions, or a mask.

        Returns
        -------
        Dataset
            Those bags, with all that is known of them except `informative`.
        """
        columns: dict = {name: values[indices] for name, values in self._by_bag().items()}
        if self.labels is not None and not self.labelled.all():
            columns["labels"] = _natural(columns["labels"])
        bags = self.bags[indices]
        return replace(
            self, bags=bags, **columns, **self._by_instance(self.bags.offsets[:-1][indices], bags.sizes)
        )

    def _where(self, mask: Array) -> Dataset:
        return self if mask.all() else self.subset(mask)

    @property
    def labelled(self) -> Array:
        """For each bag, whether it has its label; of shape (n_bags,)."""
        return np.zeros(len(self.bags), bool) if self.labels is None else ~_gaps(self.labels)

    def labelled_part(self) -> Dataset:
        """Leave out the bags that lack their label.

        Returns
        -------
        Dataset
            The bags that have a label; all of them, if none has.
        """
        return self._where(self.labelled) if self.labelled.any() else self

    def training_part(self) -> Dataset:
        """The bags that `wgi fit` trains on.

        Returns
        -------
        Dataset
            The labelled bags marked `train`, if there is a `test` part too. Otherwise all labelled bags, less
            a `val` part unless there is nothing else.
        """
        return self._where(is_usable(self) & (self.split == "train") if self.has_split else is_usable(self))

    @property
    def has_split(self) -> bool:
        """Whether there are labelled bags in both a `train` and a `test` part."""
        parts = np.array([], str) if self.split is None else self.split[is_usable(self)]
        return bool((parts == "train").any() and (parts == "test").any())

    def require_labels(self) -> Array:
        """The labels, or a ValueError that names a bag without one.

        Returns
        -------
        ndarray of shape (n_bags,) or (n_bags, n_labels)
            The attribute `labels`.
        """
        if self.labels is None:
            raise InputError(f"{self.name} has no labels: name their column or give a file of labels")
        if not (known := self.labelled).all():
            bag = ids_of(self).tolist()[np.argmin(known)]
            hint = ": use its labelled_part()" if known.any() else ""
            raise InputError(f"the label of bag {bag!r} of {self.name} is missing{hint}")
        return self.labels


def is_usable(data: Dataset) -> Array:
    """The bags to train or test on: those with a label, less a `val` part unless there is nothing else."""
    known = data.labelled if data.labelled.any() else np.ones(len(data.bags), bool)
    others = known if data.split is None else known & (data.split != "val")
    return others if others.any() else known


def usable_part(data: Dataset) -> Dataset:
    """The bags that are `is_usable`, with a warning that counts the others."""
    usable = is_usable(data)
    counts = {
        "in the val part": (data.labelled & ~usable).sum(),
        "without a label": (~data.labelled & ~usable).sum(),
    }
    if left := " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count):
        warn(f"Of the bags of {data.name}, {left}: neither trained nor tested on.")
    return data._where(usable)


def _gaps(labels: Array) -> Array:
    missing = pd.isna(labels) if labels.dtype.kind in "fO" else np.zeros(len(labels), bool)
    return np.asarray(missing.all(axis=tuple(range(1, missing.ndim))))


def _natural(labels: Array) -> Array:
    """Classes in their own type again, once no None is among them."""
    return np.array(labels.tolist()) if labels.dtype == object and not _gaps(labels).any() else labels


def with_gaps(labels: Array, known: Array, task: str | None) -> Array:
    """The `labels` of the `known` bags, among None or NaN for the others."""
    if known.all():
        return labels
    is_class = task in (None, "classification") and labels.ndim == 1
    spread = np.full((len(known), *labels.shape[1:]), None if is_class else np.nan)
    spread[known] = labels
    return spread


def ids_of(data: Dataset) -> Array:
    """Bags without ids are numbered from 0."""
    return np.arange(len(data.bags)) if data.ids is None else data.ids


def joined_parts(parts: dict[str, Dataset]) -> Dataset:
    """Data sets with the same columns and no ids, one after another, with their keys as the split."""
    every = list(parts.values())
    first = every[0]
    instances = np.concatenate([part.bags.instances for part in every])
    bags = unchecked_bags(instances, offsets_of(np.concatenate([part.bags.sizes for part in every])))
    labels = None if first.labels is None else np.concatenate([part.require_labels() for part in every])
    split = np.repeat(list(parts), [len(part.bags) for part in every])
    return replace(first, bags=bags, labels=labels, split=split)


def joined_bags(data: Dataset, owners: Ints, ids: Array, part_name: str) -> Dataset:
    """`data` with bag i made a part of bag `owners[i]`. Its old id is carried as `part_name`."""
    order = np.argsort(owners, kind="stable")
    firsts = np.searchsorted(owners[order], np.arange(len(ids)))
    sizes = data.bags.sizes[order]
    offsets = offsets_of(np.add.reduceat(sizes, firsts))
    fields = data._by_instance(data.bags.offsets[order], sizes)
    for name in ("labels", "split", "groups"):
        if (values := getattr(data, name)) is not None:
            fields[name] = values[order[firsts]]
            if (differs := (fields[name][owners] != values).reshape(len(values), -1).any(axis=1)).any():
                raise InputError(
                    f"the parts of bag {ids.tolist()[owners[np.argmax(differs)]]!r} differ in {name}"
                )
    parts = {part_name: Runs(ids_of(data).astype(str), order, sizes, step=0)}
    fields["carried"] = Carried(parts | fields["carried"].storages)
    if isinstance(old := data.bags, StoredBags):
        bags: Bags = StoredBags(Runs(old.storage, old.starts[order], sizes), offsets[:-1], np.diff(offsets))
    else:
        bags = unchecked_bags(old[order].instances, offsets)
    return replace(data, bags=bags, ids=ids, **fields)


def exact_array(values: Any) -> Array:
    """NumPy would round a list of whole numbers on both sides of 2⁶³ to floats."""
    values = as_array(values)
    array = np.asarray(values)
    is_rounded = array.dtype.kind == "f" and array.size and all(isinstance(v, Integral) for v in values)
    return np.array(values, dtype=np.uint64 if array.min() >= 0 else object) if is_rounded else array


def describe(data: Dataset) -> dict[str, Any]:
    sizes = data.bags.sizes
    labelled = data.labelled
    labels = None if data.labels is None or not labelled.any() else data.labels[labelled]
    class_sizes = _counts(None if data.label_names else labels)
    with np.errstate(over="ignore", invalid="ignore"):
        constant = np.flatnonzero(instance_spread(data.bags).squares == 0).tolist()
    return {
        "name": data.name,
        "bags": len(data.bags),
        "instances": data.bags.n_instances,
        "features": data.bags.n_features,
        "task": data.task,
        **_label_facts(data, labels),
        "unlabelled": 0 if data.labels is None else int((~labelled).sum()),
        "classes": len(class_sizes),
        "class_sizes": class_sizes,
        "bag_sizes": _figures(sizes, "min", "median", "max"),
        "feature_names": data.feature_names,
        "constant_features": [data.feature_names[i] for i in constant] if data.feature_names else constant,
        "split": _counts(data.split),
        "groups": len(_counts(data.groups)),
        "instance_labels": _counts(data.instance_labels),
        "carried": list(data.carried or ()),
        "roles": data.roles,
    }


def _label_facts(data: Dataset, labels: Array | None) -> dict[str, Any]:
    if labels is None or data.label_names is None:
        return {}
    columns = dict(zip(data.label_names, labels.reshape(len(labels), -1).T, strict=True))
    if data.task == "multilabel":
        sizes = {name: int(column.sum()) for name, column in columns.items()}
        each = _figures(labels.sum(axis=1, dtype=int), "min", "mean", "max")
        return {"label_sizes": sizes, "labels_a_bag": each}
    return {"targets": {name: _figures(columns[name], "min", "mean", "max", "std") for name in columns}}


def _figures(values: Array, *names: str) -> dict[str, float]:
    """NumPy's functions of these names."""
    return {name: getattr(np, name)(values).item() for name in names}


def _counts(values: Array | None) -> dict[str, int]:
    """How often each value occurs, blanks aside."""
    if values is None:
        return {}
    distinct, counts = np.unique(values[~_gaps(values)], return_counts=True)
    return {str(value): int(count) for value, count in zip(distinct, counts, strict=True) if str(value)}
