"""A folder with a file for each bag, and a subfolder for each class if there are labels."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wgi.core.bags import Bags
from wgi.core.errors import InputError, warn
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset
from wgi.io.faults import DROP_HINT, counted, flag, format_suffix, listed, naming, plain_path, quoted
from wgi.io.fields import checked_fields
from wgi.io.formats.archive import TRAINING_KEYS, read_archive
from wgi.io.formats.arrays import load_npy
from wgi.io.formats.delimited import open_delimited
from wgi.io.formats.hdf5 import H5_SUFFIXES, open_h5_of_bags, read_h5_files
from wgi.io.formats.single_cells import open_fcs
from wgi.io.formats.tensors import TENSOR_SUFFIXES, features_key, load_bag, load_tensors
from wgi.io.options import INSTANCE_OPTIONS, TEXT_OPTIONS, Options
from wgi.io.roles import plain
from wgi.io.stream import Piece, Stream
from wgi.io.tables.cells import check_bag, frame_numbers
from wgi.io.tables.columns import find_roles
from wgi.io.tables.instance_columns import InstanceColumns
from wgi.io.tables.table import Table

# The bags are the files of the kind with the most votes. A .txt file is often a note beside a bag.
_KINDS = {
    (".npy", ".csv", ".tsv"): 1.0,
    H5_SUFFIXES: 1.0,
    (".fcs",): 1.0,
    TENSOR_SUFFIXES: 0.99,
    (".txt",): 0.49,
}
_ANY_KIND = ".npy, .csv, .tsv, .txt, .h5, .pt or .fcs"
_SYSTEM_FILES = ("__macosx", "__pycache__", "thumbs.db", "desktop.ini")


def open_tensors(path: Path, options: Options) -> Stream | Dataset:
    """A padded batch, or instances with their lengths, as in an .npz file; or else one bag."""
    arrays = load_tensors(path)
    key = None if arrays.keys() & TRAINING_KEYS else features_key(arrays, options)
    if key and arrays[key].ndim == 2 and not {"lengths", "offsets"} & arrays.keys():
        return open_folder(path, options)
    members = {name: array.view for name, array in arrays.items()}
    return read_archive(members, path, replace(options, features_key=key), "tensors")


def open_h5(path: Path, options: Options) -> Stream | Dataset:
    return open_h5_of_bags(path, options) or open_folder(path, options)


def open_folder(path: Path, options: Options) -> Stream | Dataset:
    """`path` may be one bag's file instead, as for a prediction."""
    folder = path if path.is_dir() else path.parent
    files, strays = _bag_files(folder, options) if path.is_dir() else ([path.name], [])
    fields, roles = _ids_and_labels(files)
    if strays:
        roles["skipped"] = f"{counted(len(strays), 'other file')}: {listed(strays)}"
    suffixes = {format_suffix(file) for file in files}
    if suffixes <= set(H5_SUFFIXES):
        options.allow_only(".h5 files", "features_key", *INSTANCE_OPTIONS)
        data, kept = read_h5_files([folder / file for file in files], options)
        return replace(data, roles=roles | data.roles, **{name: fields[name][kept] for name in fields})
    if suffixes == {".fcs"}:
        options.allow_only(".fcs files", "drop_columns", *INSTANCE_OPTIONS)
        roles["format"] = counted(len(files), "FCS file")
    elif suffixes <= set(TENSOR_SUFFIXES):
        options.allow_only("a folder of tensors", "features_first", "features_key")
    elif suffixes == {".npy"}:
        options.allow_only("a folder of .npy files", "features_first")
    elif options.features_first or ".npy" in suffixes:
        kind = "files of features by time" if options.features_first else "a folder with .npy files"
        options.allow_only(kind, "features_first", "drop_columns", *TEXT_OPTIONS)
    else:
        options.allow_only("a folder of bags", "drop_columns", *TEXT_OPTIONS, *INSTANCE_OPTIONS)
    roles["format"] += ", features by time" * options.features_first
    reader = _BagReader(folder, files, options)

    def describe(bags: Bags) -> Dataset:
        markers = {f"marker of {channel}": marker for channel, (marker, _) in reader.markers.items()}
        known: dict = fields | {"provenance": markers or None}
        data = Dataset(bags, feature_names=reader.names or None, roles=roles | reader.roles, **known)
        return reader.aside.attach(data)

    sampled = files[:: max(1, len(files) // 1000)]
    mean_bytes = np.mean([(folder / file).stat().st_size for file in sampled])
    n_values = len(files) * mean_bytes * reader.first.size / (folder / files[0]).stat().st_size
    columns = None if ".npy" in suffixes or options.features_first else reader.columns or None
    return Stream(str(folder), reader.pieces(), describe, float(n_values), columns)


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
            raise InputError(
                f"it has {counted(values.shape[1], 'feature')}, but {model} has {first.shape[1]}"
                + f"; if the arrays are transposed, {advice} {flag('features_first')}"
                * (len(values) == len(first))
            )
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
            values = load_bag(path, self._options)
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


def _visible(folder: Path) -> list[Path]:
    entries = sorted(folder.iterdir(), key=lambda entry: entry.name)
    return [e for e in entries if not e.name.startswith(".") and e.name.lower() not in _SYSTEM_FILES]


def _bag_files(folder: Path, options: Options) -> tuple[list[str], list[str]]:
    """The paths, within `folder`, of the bags and of the other visible files."""
    labels = options.labels
    label_file = None if labels is None or isinstance(labels, pd.DataFrame) else Path(labels)
    found: list[str] = []
    classes = []
    for entry in _visible(folder):
        classes += [entry.name] * entry.is_dir()
        for inner in _visible(entry) if entry.is_dir() else [entry]:
            name = inner.relative_to(folder).as_posix()
            if inner.is_dir():
                raise InputError(f"{name} is a folder, but a class folder holds a file for each bag")
            if not (label_file and inner.name == label_file.name and inner.samefile(label_file)):
                found.append(name)
    suffixes = list(map(format_suffix, found))
    kind = max(_KINDS, key=lambda kind: _KINDS[kind] * sum(suffix in kind for suffix in suffixes))
    files = [name for name, suffix in zip(found, suffixes, strict=True) if suffix in kind]
    if classes and (loose := [name for name in files if "/" not in name]):
        raise InputError(f"{loose[0]} lies beside the class folders: move it into one, or out of the folder")
    wanted = " or ".join(kind) if files else _ANY_KIND
    if empty := sorted(set(classes) - {name.partition("/")[0] for name in files}):
        raise InputError(f"the class folder {empty[0]} has no {wanted} file")
    if not files:
        raise InputError(f"the folder has no {_ANY_KIND} file, and no class folders")
    return files, [name for name, suffix in zip(found, suffixes, strict=True) if suffix not in kind]


def _ids_and_labels(files: list[str]) -> tuple[dict, dict[str, str]]:
    paths = [plain_path(file).as_posix().rpartition(".")[0] for file in files]
    stems = [path.rpartition("/")[2] for path in paths]
    unique = len(set(stems)) == len(stems)
    fields = {"ids": stems if unique else paths}
    roles = {"format": "a folder of bags", "bag": "each file's name" if unique else "each file's path"}
    if "/" in files[0]:
        fields["labels"] = [file.partition("/")[0] for file in files]
        roles["label"] = "each subfolder's name"
        # One encoder may have failed on a few slides.
        if 1 < len(set(stems)) < 0.6 * len(stems):
            warn(
                f"The subfolders {listed(sorted(set(fields['labels'])))} are read as classes, but have the "
                "same file names. If they hold the same bags, as from two encoders, read one alone."
            )
    return checked_fields(fields, len(files)), roles
