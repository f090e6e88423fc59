"""Bags as named arrays: the layout that .npz, HDF5 and tensor files, and in part shard folders, share."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgi.core._engine.lazy import held_if_small
from wgi.core.bags import Bags, offsets_of
from wgi.core.checks import whole_numbers
from wgi.core.errors import InputError
from wgi.core.labels import TASKS
from wgi.core.padding import LENGTH_KEYS, MASK_KEYS, PADDING_NAME, warn_of_unused
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset, joined_parts, with_gaps
from wgi.io.faults import listed, quoted, require_count
from wgi.io.fields import checked_fields, plain_array
from wgi.io.notes import warn_of_spare_ids
from wgi.io.options import INSTANCE_OPTIONS, Options
from wgi.io.stream import require_room
from wgi.io.tables.columns import CARRY_MARK, names_an_id
from wgi.io.tables.tasks import with_task

BAG_FIELDS = ("labels", "ids", "split", "groups")
FEATURE_KEYS = ("instances", "X", "last_hidden_state", "hidden_states", "embeddings", "embedding", "features")
TRAINING_KEYS = ("X_train", "x_train", "X_TRAIN")


def cube_bags(cube: Array, name: str, options: Options, **padding: Array) -> Bags:
    if cube.ndim != 3 or cube.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must hold real numbers in the shape (bags, instances, features), "
            f"not {cube.dtype} in {cube.shape}" + ": a row of numbers is not a bag" * (cube.ndim == 2)
        )
    cube = cube.swapaxes(1, 2) if options.features_first else cube
    try:
        return held_if_small(Bags.from_padded(cube, **padding))
    except ValueError as error:
        raise InputError(f"in {name}, {error}") from None


class _Archive:
    """A file's arrays by name, each loaded by its function. It remembers those that were used."""

    def __init__(self, members: Mapping[str, Callable[[], Array]], path: Path) -> None:
        self.members = members
        self.path = path
        self.used = set[str]()

    def load(self, key: str) -> Array:
        self.used.add(key)
        array = self.members[key]()
        require_room(array.size, self.path)
        return array

    def peek(self, key: str) -> Array:
        """An array that may well be the user's own; an empty one if it is absent or cannot be read."""
        try:
            return self.members[key]()
        except (KeyError, ValueError):
            return np.empty(0)

    def padded(self, key: str, cube: Array, options: Options, part: str = "") -> tuple[Bags, str]:
        """The bags of `cube`, cut by its part's mask or lengths; and the key of the array that decided."""
        found = {}
        for kind, names in (("mask", MASK_KEYS), ("lengths", LENGTH_KEYS)):
            keys = [joined.strip("_") for name in names for joined in (f"{name}_{part}", f"{part}_{name}")]
            # A mask with an entry a bag, or one for each value, marks something else than padding.
            if keys := [k for k in keys if k in self.members and (kind != "mask" or self.peek(k).ndim == 2)]:
                found[kind] = keys[0]
        bags = cube_bags(cube, key, options, **{kind: self.load(k) for kind, k in found.items()})
        return bags, next(iter(found.values()), key)

    def names(self, key: str) -> list[str] | None:
        return [str(name) for name in plain_array(self.load(key).ravel())] if key in self.members else None

    def find(self, *spellings: str) -> str | None:
        found = [key for key in spellings if key in self.members]
        if len(found) > 1:
            raise InputError(f"it has both {found[0]!r} and {found[1]!r}: keep one")
        return found[0] if found else None

    def require(self, *spellings: str) -> str:
        if (key := self.find(*spellings)) is None:
            wanted = " or ".join(map(repr, spellings[:3]))
            present = listed(list(self.members)) or "none"
            raise InputError(f"it needs an array {wanted}, but has {present}")
        return key


def read_archive(
    members: Mapping[str, Callable[[], Array]], path: Path, options: Options, kind: str
) -> Dataset:
    """The data in a file of named arrays, whatever its `kind`. `members` has a function that loads each."""
    archive = _Archive(members, path)
    task = options.task
    if (stated := str(archive.peek("task"))) in TASKS:
        archive.used.add("task")
        task = task or stated
    named = options.features_key or archive.find("instances", "X")
    if not named and archive.find(*TRAINING_KEYS):
        data, labels = _parts(archive, options)
    else:
        data, labels = _whole(archive, archive.require(*[named] if named else FEATURE_KEYS), options, task)
    data = replace(data, feature_names=archive.names("feature_names"))
    side = _side_keys(archive, options, data.bags.n_instances)
    data = with_side_arrays(data, {name: archive.load(key) for name, key in side.items()})
    labels = data.labels if labels is None else labels
    data = with_task(replace(data, labels=None, task=None), labels, task)
    # Beside classes, `label_names` is the user's own.
    if data.label_names and "label_names" in members:
        data = replace(data, label_names=archive.names("label_names"))
    roles = {"format": kind} | data.roles
    if unused := [key for key in members if key not in archive.used]:
        roles["dropped"] = f"arrays {listed(unused)}"
    warn_of_unused(path, [key for key in unused if _may_mark_padding(archive, key, data.bags)])
    ids = {key: archive.peek(key) for key in unused if names_an_id(key.removesuffix("s"))}
    by_bag = {key: values for key, values in ids.items() if values.shape == (len(data.bags),)}
    warn_of_spare_ids(data, pd.DataFrame(by_bag), "save it as `groups`")
    return replace(data, roles=roles)


def _may_mark_padding(archive: _Archive, key: str, bags: Bags) -> bool:
    """By its name or, beside bags that all have one length, by its values."""
    if PADDING_NAME.search(key):
        return True
    if np.ptp(bags.sizes) or (values := archive.peek(key)).dtype.kind not in "biuf" or not values.size:
        return False
    if values.shape[1:] == (bags.sizes[0],):
        return np.array_equal(np.unique(values), (0, 1))
    return values.ndim == 1 and 0 < values.min() < values.max() and values.max() in (1, bags.sizes[0])


def _whole(archive: _Archive, key: str, options: Options, task: str | None) -> tuple[Dataset, Array | None]:
    """The data, and their labels as they are stored."""
    instances = archive.load(key)
    if instances.ndim == 3:
        bags, cuts = archive.padded(key, instances, options)
    else:
        options.allow_only("a 2-D array of instances", "features_key", *INSTANCE_OPTIONS)
        cuts = archive.require("offsets", "lengths")
        offsets = archive.load(cuts)
        if cuts == "lengths":
            offsets = offsets_of(whole_numbers(offsets, "lengths", "one for each bag"))
            if instances.shape[:1] != (offsets[-1],):
                raise InputError(f"lengths add up to {offsets[-1]}, but {key} has shape {instances.shape}")
        bags = Bags.from_offsets(instances, offsets)
    keys = {name: archive.find(name) for name in BAG_FIELDS}
    keys["labels"] = archive.find("labels", "y") or (archive.find("targets") if task else None)
    arrays = {name: archive.load(key) for name, key in keys.items() if key}
    labels = _checked_labels(arrays.pop("labels", None), len(bags))
    words = {"bag": cuts, "label": keys["labels"], "split": keys["split"], "group": keys["groups"]}
    roles = {word: f"array {quoted(key)}" for word, key in words.items() if key}
    fields = checked_fields(arrays, len(bags), "labelled" in archive.members)
    return Dataset(bags, roles=roles, **fields), labels


def _checked_labels(labels: Array | None, n_bags: int) -> Array | None:
    if labels is None or (labels.ndim == 2 and labels.shape[1] > 1 and len(labels) == n_bags):
        return labels
    return checked_fields({"labels": labels}, n_bags)["labels"]


def _parts(archive: _Archive, options: Options) -> tuple[Dataset, Array | None]:
    """`X_train` and `y_train`, and likewise any `val` and `test` parts."""
    parts = {}
    labels = []
    for part, ends in {"train": ["train"], "val": ["val", "valid"], "test": ["test"]}.items():
        x, y = (
            archive.find(*(f"{first}_{e}" for first in letters for end in ends for e in (end, end.upper())))
            for letters in ("Xx", "yY")
        )
        if x:
            bags = archive.padded(x, archive.load(x), options, part=x[2:])[0]
            parts[part] = Dataset(bags)
            require_count(bags.n_features, "feature", x, parts["train"].bags.n_features, "the training part")
            labels.append(_checked_labels(archive.load(y) if y else None, len(bags)))
    data = replace(joined_parts(parts), roles={"split": f"the arrays' names: {', '.join(parts)}"})
    if not (given := [part for part in labels if part is not None]):
        return data, None
    known = np.repeat([part is not None for part in labels], [len(part.bags) for part in parts.values()])
    return data, with_gaps(np.concatenate(given), known, None)


def _side_keys(archive: _Archive, options: Options, n_instances: int) -> dict[str, str]:
    """The key of each of `side_arrays` in the archive."""
    keys = {key: key for key in archive.members if key.startswith(CARRY_MARK)}
    if "labelled" in archive.members and "known_labels" in archive.members:
        keys |= {key: key for key in ("labelled", "known_labels")}
    for name, key in (("instance_labels", "instance_labels"), (CARRY_MARK + "coords", "coords")):
        # An array of that name but of another length is the user's own.
        shape = archive.peek(key).shape
        keys |= {name: key} if (shape[:1] if key == "coords" else shape) == (n_instances,) else {}
    keys |= {CARRY_MARK + str(key): archive.require(str(key)) for key in options.carry_columns}
    if options.instance_label_column is not None:
        keys["instance_labels"] = archive.require(str(options.instance_label_column))
    return keys


def bag_arrays(data: Dataset) -> dict[str, Array]:
    """The arrays with an entry a bag. Labels with gaps are among the `side_arrays` instead."""
    names = [name for name in BAG_FIELDS if name != "labels" or data.labelled.all()]
    return {name: values for name in names if (values := getattr(data, name)) is not None}


def side_arrays(data: Dataset) -> dict[str, Array]:
    """What only some data have, under names that a wgi which knows nothing of it leaves alone."""
    arrays = {CARRY_MARK + name: values for name, values in (data.carried or {}).items()}
    if data.instance_labels is not None:
        arrays["instance_labels"] = data.instance_labels
    if data.labels is not None and not data.labelled.all():
        arrays |= {"labelled": data.labelled, "known_labels": data.labels[data.labelled]}
    return {name: plain_array(values) if values.ndim == 1 else values for name, values in arrays.items()}


def with_side_arrays(data: Dataset, arrays: dict[str, Array], **fields: Any) -> Dataset:
    carried = {key.removeprefix(CARRY_MARK): arrays[key] for key in arrays if key.startswith(CARRY_MARK)}
    if (known := arrays.get("labelled")) is not None:
        labels = arrays.get("known_labels", known[:0])
        if known.dtype != bool or known.shape != (len(data.bags),) or labels.shape[:1] != (known.sum(),):
            raise InputError("labelled must mark a bag for each of known_labels")
        fields["labels"] = with_gaps(labels, known, fields.get("task"))
    return replace(data, instance_labels=arrays.get("instance_labels"), carried=carried, **fields)
