"""A folder with a file for each bag, and a subfolder for each class if there are labels."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from wgi.core.bags import Bags
from wgi.core.errors import InputError
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset
from wgi.io.faults import DROP_HINT, counted, flag, listed, naming, quoted
from wgi.io.formats.archive import TRAINING_KEYS, read_archive
from wgi.io.formats.arrays import load_npy
from wgi.io.formats.bag_file import FileFacts, holds_several_bags, one_bag, refuse_labelled_rows
from wgi.io.formats.delimited import open_delimited
from wgi.io.formats.folder_layout import bag_files, ids_and_labels, refuse_copies
from wgi.io.formats.hdf5 import H5_SUFFIXES, open_h5_of_bags, read_h5_files
from wgi.io.formats.single_cells import open_fcs
from wgi.io.formats.tensors import TENSOR_SUFFIXES, Tensors
from wgi.io.formats.text_file import format_suffix
from wgi.io.options import INSTANCE_OPTIONS, TEXT_OPTIONS, Options
from wgi.io.roles import plain
from wgi.io.stream import Piece, Stream
from wgi.io.tables.cells import check_bag, frame_numbers
from wgi.io.tables.columns import find_roles
from wgi.io.tables.instance_columns import InstanceColumns
from wgi.io.tables.table import Table


def open_tensors(path: Path, options: Options) -> Stream | Dataset:
    """A padded batch, or instances with their lengths, as in an .npz file; or else one bag."""
    tensors = Tensors(path)
    key = None if tensors.members.keys() & TRAINING_KEYS else tensors.features_key(options)
    if key and tensors.n_axes(key) == 2:
        shape = tensors.load(key).shape
        if not holds_several_bags(tensors, shape):
            refuse_labelled_rows(tensors, key, shape[0], options)
            return open_folder(path, options)
    return read_archive(tensors.members, path, replace(options, features_key=key), "tensors")


def open_h5(path: Path, options: Options) -> Stream | Dataset:
    return open_h5_of_bags(path, options) or open_folder(path, options)


def open_folder(path: Path, options: Options) -> Stream | Dataset:
    """`path` may be one bag's file instead, as for a prediction."""
    folder = path if path.is_dir() else path.parent
    files, strays = bag_files(folder, options) if path.is_dir() else ([path.name], [])
    fields, roles = ids_and_labels(files)
    if strays:
        roles["skipped"] = f"{counted(len(strays), 'other file')}: {listed(strays)}"
    suffixes = {format_suffix(file) for file in files}
    _check_options(suffixes, options)
    if suffixes <= set(H5_SUFFIXES):
        data, kept = read_h5_files([folder / file for file in files], options)
        refuse_copies(list(compress(files, kept)), data, options)
        return replace(data, roles=roles | data.roles, **{name: fields[name][kept] for name in fields})
    if suffixes == {".fcs"}:
        roles["format"] = counted(len(files), "FCS file")
    if options.features_first:
        roles["format"] += ", features by time"
    reader = _BagReader(folder, files, options)

    def describe(bags: Bags) -> Dataset:
        markers = {f"marker of {channel}": marker for channel, (marker, _) in reader.markers.items()}
        data = Dataset(
            bags,
            feature_names=reader.names or None,
            roles=roles | reader.roles,
            provenance=markers or None,
            **fields,
        )
        with naming(folder):
            refuse_copies(files, data, options)
            aside = reader.facts if suffixes <= set(TENSOR_SUFFIXES) else reader.aside
            return aside.attach(data)

    sampled = files[:: max(1, len(files) // 1000)]
    mean_bytes = np.mean([(folder / file).stat().st_size for file in sampled])
    n_values = len(files) * mean_bytes * reader.first.size / (folder / files[0]).stat().st_size
    columns = None if ".npy" in suffixes or options.features_first else reader.columns or None
    return Stream(str(folder), reader.pieces(), describe, float(n_values), columns)


def _check_options(suffixes: set[str], options: Options) -> None:
    if suffixes <= set(H5_SUFFIXES):
        kind = ".h5 files"
        accepted = ["features_key", "drop_columns", *INSTANCE_OPTIONS]
    elif suffixes == {".fcs"}:
        kind = ".fcs files"
        accepted = ["drop_columns", *INSTANCE_OPTIONS]
    elif suffixes <= set(TENSOR_SUFFIXES):
        kind = "a folder of tensors"
        accepted = ["features_first", "features_key", "drop_columns"]
    elif suffixes == {".npy"}:
        kind = "a folder of .npy files"
        accepted = ["features_first"]
    elif options.features_first or ".npy" in suffixes:
        kind = "files of features by time" if options.features_first else "a folder with .npy files"
        accepted = ["features_first", "drop_columns", *TEXT_OPTIONS]
    else:
        kind = "a folder of bags"
        accepted = ["drop_columns", *TEXT_OPTIONS, *INSTANCE_OPTIONS]
    options.allow_only(kind, "group_column", *accepted)


class _BagReader:
    """Reads the first file at once, and holds the others to its columns."""

    def __init__(self, folder: Path, files: list[str], options: Options) -> None:
        self._folder = folder
        self._files = files
        self._options = options
        self.markers: dict[str, tuple[str, str]] = {}
        self.roles: dict[str, str] = {}
        self.columns: list[str] = []
        self.aside = InstanceColumns()
        self.facts = FileFacts(options)
        with naming(folder / files[0]):
            self.first, self.names = self._read(0)

    def pieces(self) -> Iterator[Piece]:
        for number, file in enumerate(self._files):
            with naming(self._folder / file):
                values = self._like_first(*self._read(number)) if number else self.first
            yield np.full(len(values), number), values

    def _like_first(self, values: Array, own: list[str]) -> Array:
        first = self.first
        names = self.names
        model = self._files[0]
        if not (own and names) and values.shape[1] != first.shape[1]:
            advice = "leave out" if self._options.features_first else "use"
            fault = f"it has {counted(values.shape[1], 'feature')}, but {model} has {first.shape[1]}"
            if len(values) == len(first):
                fault += f"; if the arrays are transposed, {advice} {flag('features_first')}"
            raise InputError(fault)
        if set(own) != set(names):
            sides = {"has": [n for n in own if n not in names], "lacks": [n for n in names if n not in own]}
            found = " and ".join(f"{verb} {listed(odd)}" for verb, odd in sides.items() if odd)
            raise InputError(f"its header differs from that of {model}: it {found}")
        return values if own == names else values[:, [own.index(name) for name in names]]

    def _read(self, number: int) -> tuple[Array, list[str]]:
        file = self._files[number]
        path = self._folder / file
        suffix = format_suffix(file)
        names: list[str] = []
        if suffix == ".npy":
            values = check_bag(load_npy(path))
        elif suffix in TENSOR_SUFFIXES:
            values = self._from_tensors(path)
        elif suffix == ".fcs":
            table, markers = open_fcs(path)
            values, names = self._from_table(table, number)
            # The same detector may have measured another marker.
            for channel in filter(markers.__contains__, names):
                marker, source = self.markers.setdefault(channel, (markers[channel], file))
                if plain(marker) != plain(markers[channel]):
                    raise InputError(
                        f"its channel {quoted(channel)} holds {quoted(markers[channel])}, but that of "
                        f"{source} holds {quoted(marker)}: {DROP_HINT}"
                    )
        else:
            values, names = self._from_table(open_delimited(path, self._options), number)
        return (values.T, []) if self._options.features_first else (values, names)

    def _from_tensors(self, path: Path) -> Array:
        tensors = Tensors(path)
        values = tensors.load(tensors.features_key(self._options))
        if values.ndim == 3 and len(values) == 1:
            values = values[0]
        marked = one_bag(values, tensors, self._options)
        self.facts.add(tensors, f"{path.parent.name}/{path.name}", marked)
        return values.compress(marked.kept, axis=1 if self._options.features_first else 0)

    def _from_table(self, table: Table, number: int) -> tuple[Array, list[str]]:
        columns = find_roles(replace(table.heading, fixed={}), self._options)
        names = columns.feature_names()
        parts = []
        if number == 0:
            self.roles = columns.notes()
            self.columns = columns.spellings()
        for chunk in table.rows(columns):
            parts.append(frame_numbers(chunk[columns.features], table.decimal, table.place))
            self.aside.add(table, chunk, columns, np.full(len(chunk), number))
        return np.concatenate(parts), names or []
