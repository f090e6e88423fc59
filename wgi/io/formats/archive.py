"""Bags as named arrays: the layout that .npz, HDF5 and tensor files, and in part shard folders, share."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from wgi.core._engine.lazy import held_if_small
from wgi.core.bags import Bags, masked_bags, offsets_of
from wgi.core.checks import whole_numbers
from wgi.core.errors import InputError, placed
from wgi.core.labels import TASKS
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset, joined_parts, with_gaps
from wgi.io.faults import flag, listed, quoted, require_count
from wgi.io.options import INSTANCE_OPTIONS, Options
from wgi.io.roles import CARRY_MARK, ID_KINDS, Kind, is_among, kind_of
from wgi.io.rules.fields import checked_fields, plain_array
from wgi.io.rules.groups import offer_ids
from wgi.io.rules.labels import with_task
from wgi.io.rules.padding import marked_rows, refuse_masked_rows, unpadded
from wgi.io.rules.provenance import ENCODER_KEYS
from wgi.io.stream import require_room

BAG_FIELDS = ("labels", "ids", "split", "groups")
FEATURE_KEYS = ("instances", "X", "last_hidden_state", "hidden_states", "embeddings", "embedding", "features")
TRAINING_KEYS = ("X_train", "x_train", "X_TRAIN")
# Each part of a split, and how an array's name may spell it.
_PARTS = {"train": "train", "val": "val|valid", "test": "test"}

Members = Mapping[str, Callable[[], Array]]


class Archive:
    """A file's arrays by name, each loaded by its function. It remembers those that were used."""

    def __init__(self, members: Members, path: Path) -> None:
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

    def names(self, key: str) -> list[str] | None:
        return [str(name) for name in plain_array(self.load(key).ravel())] if key in self.members else None

    def find(self, *spellings: str) -> str | None:
        found = [key for key in spellings if key in self.members]
        if len(found) > 1:
            raise InputError(f"it has both {found[0]!r} and {found[1]!r}: keep one")
        return found[0] if found else None

    def require(self, *spellings: str) -> str:
        key = self.find(*spellings)
        if key is None:
            wanted = " or ".join(map(repr, spellings[:3]))
            held = listed(list(self.members)) or "none"
            remedy = f": name the features with {flag('features_key')}" if spellings == FEATURE_KEYS else ""
            raise InputError(f"it needs an array {wanted}, but has {held}{remedy}")
        return key

    def whole_key(self, options: Options) -> str | None:
        """The key of the features, or None if there is an array of them for each of the `parts`."""
        if named := options.features_key or self.find("instances", "X"):
            return self.require(named)
        return None if self.find(*TRAINING_KEYS) else self.require(*FEATURE_KEYS)

    def parts(self) -> dict[str, dict[str, str]]:
        """For each part of a split that has features, its keys by their plain names, such as `X` and `y`."""
        names = {part: _names_in(part, self.members) for part in _PARTS}
        return {part: keys for part, keys in names.items() if "X" in keys}

    def provenance(self) -> dict[str, str]:
        """The rows of `provenance`, as `write` stores it, and any text under an encoder's key."""
        stated = {}
        for key in ENCODER_KEYS:
            value = self.peek(key)
            if value.size == 1 and value.dtype.kind in "US":
                self.used.add(key)
                stated[key] = str(plain_array(value.ravel())[0])
        pairs = self.peek("provenance")
        if pairs.dtype.kind == "U" and pairs.shape[1:] == (2,):
            self.used.add("provenance")
            stated |= dict(pairs.tolist())
        return stated


def cube_bags(
    cube: Array, name: str, options: Options, archive: Archive, others: Mapping[str, str]
) -> Dataset:
    """The bags of a padded batch. `others` has the archive's key for each array that may mark its padding."""
    if cube.ndim != 3 or cube.dtype.kind not in "biuf" or not cube.size:
        hint = ": a row of numbers is not a bag" if cube.ndim == 2 else ""
        raise InputError(
            f"{name} must hold real numbers in the shape (bags, instances, features), "
            f"not {cube.dtype} in {cube.shape}{hint}"
        )
    cube = cube.swapaxes(1, 2) if options.features_first else cube
    try:
        marked = marked_rows(cube, others, lambda key: archive.peek(others[key]), options)
        keys = [others[key] for key in marked.keys]
        archive.used.update(keys)
        roles = {"padding": f"array {quoted(keys[0])}"} if keys else {}
        data = Dataset(masked_bags(cube, marked.kept, keeps_float32=True), roles=roles)
        data = unpadded(data, options, is_marked=bool(keys))
        data.bags.check_finite()
    except InputError as error:
        raise placed(error, f"in {name}") from None
    return replace(data, bags=held_if_small(data.bags))


def read_archive(members: Members, path: Path, options: Options, kind: str) -> Dataset:
    """The data in a file of named arrays, whatever its `kind`. `members` has a function that loads each."""
    names = {*members, *(name for part in _PARTS for name in _names_in(part, members))}
    if options.optional:
        options = options.only(names.__contains__)
    # A test file need not have the id that the training file drops.
    dropped = [str(name) for name in options.drop_columns if kind_of(str(name)) is None]
    if unknown := [name for name in dropped if not is_among(name, names)]:
        raise InputError(
            f"{flag('drop_columns')} names no array: {unknown[0]!r}; it has {listed(list(members))}"
        )
    archive = Archive(_without(members, options.drop_columns), path)
    task = options.task
    if (stated := str(archive.peek("task"))) in TASKS:
        archive.used.add("task")
        task = task or stated
    if key := archive.whole_key(options):
        data, labels, spare = _whole(archive, key, options, task)
    else:
        data, labels, spare = _parts(archive, options)
    data = replace(
        data, feature_names=archive.names("feature_names"), provenance=archive.provenance() or None
    )
    data = with_side_arrays(data, _side_arrays_in(archive, spare, options, data.bags))
    labels = data.labels if labels is None else labels
    data = with_task(replace(data, labels=None, task=None), labels, task)
    # Beside classes, `label_names` is the user's own.
    if data.label_names and "label_names" in archive.members:
        data = replace(data, label_names=archive.names("label_names"))
    data = _with_groups(data, spare, options)
    ids = _spare_ids(spare, data.bags)
    roles = {"format": kind} | data.roles
    if unused := [key for key in members if key not in archive.used and key not in ids]:
        roles["dropped"] = f"arrays {listed(unused)}"
    return offer_ids(replace(data, roles=roles), ids, "array {}")


def _spare_ids(spare: Archive, bags: Bags) -> dict[str, Array]:
    """The unused arrays that are named as ids, and have an entry a bag or an entry an instance."""
    ids = {}
    for key in spare.members:
        if key not in spare.used and kind_of(key) in ID_KINDS:
            values = spare.peek(key)
            if values.size in (len(bags), bags.n_instances) and values.squeeze().ndim <= 1:
                ids[key] = values.ravel()
    return ids


def _without(members: Members, dropped: Collection[str | int]) -> Members:
    """To drop `groups` is to drop `groups_train` and `groups_test`."""
    keys = {
        key for part in _PARTS for name, key in _names_in(part, members).items() if is_among(name, dropped)
    }
    return {key: load for key, load in members.items() if key not in keys and not is_among(key, dropped)}


def _with_groups(data: Dataset, spare: Archive, options: Options) -> Dataset:
    """`data` with the array that `options` names as its groups, or else one that is named so."""
    bags = data.bags
    if options.group_column is not None:
        key = spare.require(str(options.group_column))
    else:
        named = [key for key in spare.members if kind_of(key) is Kind.GROUP]
        fitting = [key for key in named if spare.peek(key).size in (len(bags), bags.n_instances)]
        key = "groups" if "groups" in named else spare.find(*fitting) or ""
    if not key:
        return data
    groups = spare.load(key)
    if groups.shape == (bags.n_instances,):
        by_bag = groups[bags.offsets[:-1]]
        groups = by_bag if (np.repeat(by_bag, bags.sizes) == groups).all() else groups
    checked = checked_fields({"groups": groups}, len(bags))
    return replace(data, roles=data.roles | {"group": f"array {quoted(key)}"}, **checked)


def _whole(
    archive: Archive, key: str, options: Options, task: str | None
) -> tuple[Dataset, Array | None, Archive]:
    """The data, their labels as they are stored, and the arrays among which to look for the rest."""
    instances = archive.load(key)
    keys = {name: archive.find(name) for name in ("ids", "split")}
    keys["labels"] = archive.find("labels", "y") or (archive.find("targets") if task else None)
    arrays = {name: archive.load(key) for name, key in keys.items() if key}
    if instances.ndim == 3:
        others = {name: name for name in archive.members if name not in archive.used}
        data = cube_bags(instances, key, options, archive, others)
        cuts = key
    else:
        allowed = ("features_key", "group_column", "drop_columns", *INSTANCE_OPTIONS)
        options.allow_only("a 2-D array of instances", *allowed)
        cuts = archive.require("offsets", "lengths")
        offsets = archive.load(cuts)
        if cuts == "lengths":
            offsets = offsets_of(whole_numbers(offsets, "lengths", "one for each bag"))
            if instances.shape[:1] != (offsets[-1],):
                raise InputError(f"lengths add up to {offsets[-1]}, but {key} has shape {instances.shape}")
        data = Dataset(Bags.from_offsets(instances, offsets))
        refuse_masked_rows(len(instances), archive.members, archive.peek, options)
    labels = _checked_labels(arrays.pop("labels", None), len(data.bags))
    words = {"bag": cuts, "label": keys["labels"], "split": keys["split"]}
    roles = {word: f"array {quoted(key)}" for word, key in words.items() if key}
    fields = checked_fields(arrays, len(data.bags), "labelled" in archive.members)
    return replace(data, roles=roles | data.roles, **fields), labels, archive


def _checked_labels(labels: Array | None, n_bags: int) -> Array | None:
    if labels is None or (labels.ndim == 2 and labels.shape[1] > 1 and len(labels) == n_bags):
        return labels
    return checked_fields({"labels": labels}, n_bags)["labels"]


def _names_in(part: str, keys: Collection[str]) -> dict[str, str]:
    """The keys of a part's arrays by their plain names, as `mask` is of `mask_test` and of `test_mask`."""
    names: dict[str, str] = {}
    for key in keys:
        if found := re.fullmatch(f"(.+)_(?:{_PARTS[part]})|(?:{_PARTS[part]})_(.+)", key, re.IGNORECASE):
            name = found[1] or found[2]
            name = {"x": "X", "Y": "y"}.get(name, name)
            if names.setdefault(name, key) != key:
                raise InputError(f"it has both {names[name]!r} and {key!r}: keep one")
    return names


def _parts(archive: Archive, options: Options) -> tuple[Dataset, Array | None, Archive]:
    """As `_whole`, for `X_train` and `y_train`, and likewise any `val` and `test` parts."""
    names = archive.parts()
    of_parts = {key for keys in names.values() for key in keys.values()}
    common = {key: key for key in archive.members if key not in of_parts}
    parts = {}
    labels = []
    for part, keys in names.items():
        features_key = keys.pop("X")
        labels_key = keys.pop("y", None)
        cube = archive.load(features_key)
        fitting = {key: key for key in common if archive.peek(key).shape[:1] == cube.shape[:1]}
        parts[part] = cube_bags(cube, features_key, options, archive, fitting | keys)
        bags = parts[part].bags
        require_count(
            bags.n_features, "feature", features_key, parts["train"].bags.n_features, "the training part"
        )
        labels.append(_checked_labels(archive.load(labels_key) if labels_key else None, len(bags)))
    data = joined_parts(parts)
    roles = {role: note for part in parts.values() for role, note in part.roles.items()}
    data = replace(data, roles={"split": f"the arrays' names: {', '.join(parts)}"} | roles)
    counts = {part: len(parts[part].bags) for part in parts}
    spare = Archive(_joined_members(archive, names, common, counts), archive.path)
    given = [values for values in labels if values is not None]
    if not given:
        return data, None, spare
    known = np.repeat([values is not None for values in labels], list(counts.values()))
    return data, with_gaps(np.concatenate(given), known, None), spare


def _joined_members(
    archive: Archive, names: dict[str, dict[str, str]], common: Collection[str], counts: dict[str, int]
) -> Members:
    """The parts' arrays with an entry a bag, each as one array, and the arrays that belong to no part."""

    def joined(name: str) -> Array:
        keys = {part: names[part][name] for part in names if name in names[part]}
        if not keys and archive.peek(name).size != counts["train"]:
            return archive.load(name)
        keys = keys or {"train": name}
        cells: list[Any] = []
        for part, count in counts.items():
            if part in keys:
                values = archive.load(keys[part]).ravel()
                require_count(len(values), "value", keys[part], count, f"the {part} part")
                cells += values.tolist()
            else:
                # Nothing ties these bags to any other.
                cells += [f"{part} bag {number}" for number in range(count)]
        return plain_array(cells)

    return {name: partial(joined, name) for name in chain(*names.values(), common)}


def _side_arrays_in(archive: Archive, spare: Archive, options: Options, bags: Bags) -> dict[str, Array]:
    """What `side_arrays` wrote, and what `options` names."""
    keys = {key: key for key in archive.members if key.startswith(CARRY_MARK)}
    if "labelled" in archive.members and "known_labels" in archive.members:
        keys |= {key: key for key in ("labelled", "known_labels")}
    # An array of such a name but of another length is the user's own.
    if archive.peek("instance_labels").shape == (bags.n_instances,):
        keys["instance_labels"] = "instance_labels"
    if archive.peek("coords").shape[:1] == (bags.n_instances,):
        keys[CARRY_MARK + "coords"] = "coords"
    if options.instance_label_column is not None:
        keys["instance_labels"] = archive.require(str(options.instance_label_column))
    arrays = {name: archive.load(key) for name, key in keys.items()}
    for key in [str(name) for name in options.carry_columns if f"{CARRY_MARK}{name}" not in arrays]:
        values = spare.load(spare.require(key))
        is_by_bag = values.shape[:1] == (len(bags),)
        arrays[CARRY_MARK + key] = np.repeat(values, bags.sizes, axis=0) if is_by_bag else values
    return arrays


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
