"""A file of named arrays that is one bag, as a slide's .h5 file or a sequence's .pt file is."""

from dataclasses import replace
from typing import Any

import numpy as np

from wgi.core.errors import InputError
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset
from wgi.io.faults import flag, quoted
from wgi.io.formats.archive import Archive
from wgi.io.options import INSTANCE_OPTIONS, Options
from wgi.io.roles import Kind, is_among, kind_of
from wgi.io.rules.fields import plain_array
from wgi.io.rules.groups import offer_ids
from wgi.io.rules.padding import MAY_MARK, Marked, marked_rows
from wgi.io.rules.provenance import Encoders
from wgi.io.tables.cells import check_bag


def holds_several_bags(archive: Archive, shape: tuple[int, ...]) -> bool:
    """Whether features of this shape are a batch, or instances that other arrays divide into bags."""
    if len(shape) == 3:
        return shape[0] > 1
    return archive.peek("offsets").size > 1 or archive.peek("lengths").size > 1


def one_bag(features: Array, archive: Archive, options: Options) -> Marked:
    """Which rows are instances, where a file's `features` are one bag, perhaps with its mask or length."""
    if holds_several_bags(archive, features.shape):
        raise InputError("it holds several bags, but each file of a folder must be one")
    if features.ndim != 2 or not features.size or features.dtype.kind not in "biuf":
        check_bag(features)
    named = str(options.padding).partition("=")[0]
    keys = [key for key in archive.members if MAY_MARK.search(key) or key == named]
    keys = [key for key in keys if not is_among(key, options.columns("drop_columns", *INSTANCE_OPTIONS))]
    cube = (features.T if options.features_first else features)[None]
    marked = marked_rows(cube, keys, archive.peek, options)
    # NaN is padding in a batch alone.
    kept = marked.kept[0] if marked.keys else np.ones(cube.shape[1], bool)
    check_bag(cube[0, kept] if marked.keys else features)
    return Marked(kept, marked.keys)


def refuse_labelled_rows(archive: Archive, key: str, n_rows: int, options: Options) -> None:
    """For a file that would be read as one bag. A slide, which has `coords`, may label its patches."""
    if n_rows < 2 or "coords" in archive.members or options.instance_label_column is not None:
        return
    for name in archive.members:
        is_label = name == "y" or kind_of(name) is Kind.LABEL
        is_settled = is_among(name, options.columns("drop_columns", "carry_columns"))
        if is_label and not is_settled and archive.peek(name).shape[:1] == (n_rows,):
            raise InputError(
                f"{name!r} has a label for each row of {key!r}, but a row of numbers is not a bag: it needs "
                "an array 'offsets' or 'lengths', or the shape (bags, instances, features). "
                f"If it is one bag, leave the labels out with {flag('drop_columns')}"
            )


class FileFacts:
    """Collects what files state of their bags: the encoder, a person or a group, and the padding."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._encoders = Encoders(options)
        self._roles: dict[str, str] = {}
        self._ids: list[dict[str, Any]] = []

    def add(self, archive: Archive, place: str, marked: Marked | None = None) -> None:
        self._encoders.add(archive.provenance(), place)
        if marked is not None and marked.keys:
            self._roles["padding"] = f"array {quoted(marked.keys[0])}"
        values = {key: archive.peek(key) for key in archive.members if self._may_group(key)}
        self._ids.append({key: value.item() for key, value in values.items() if value.size == 1})

    def _may_group(self, key: str) -> bool:
        is_group = kind_of(key) in (Kind.PERSON, Kind.GROUP) or key == self._options.group_column
        return is_group and not is_among(key, self._options.drop_columns)

    def attach(self, data: Dataset) -> Dataset:
        """`data`, which has a bag for each file that was added, with what they state."""
        provenance = (data.provenance or {}) | self._encoders.provenance
        data = replace(data, roles=data.roles | self._roles, provenance=provenance or None)
        keys = dict.fromkeys(key for ids in self._ids for key in ids)
        columns = {key: plain_array([ids.get(key, "") for ids in self._ids]) for key in keys}
        return offer_ids(data, columns, "each file's {}", any_name=True)
