"""A folder with a file for each bag, and a subfolder for each class if there are labels."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wgi.core.bags import Bags
from wgi.core.types import Floats
from wgi.datasets.dataset import Dataset
from wgi.io.faults import counted, flag, listed, naming
from wgi.io.formats.arrays import check_bag, load_npy
from wgi.io.formats.delimited import open_delimited
from wgi.io.formats.hdf5 import H5_SUFFIXES, read_h5_files
from wgi.io.options import TEXT_OPTIONS, Options
from wgi.io.stream import Piece, Stream
from wgi.io.tables.columns import Heading, feature_names, find_roles
from wgi.io.tables.keys import checked_fields

_BAG_SUFFIXES = (".npy", ".csv", ".tsv", *H5_SUFFIXES)
_SYSTEM_FILES = ("__macosx", "__pycache__", "thumbs.db", "desktop.ini")


def open_folder(folder: Path, options: Options) -> Stream | Dataset:
    files, strays = _bag_files(folder, options)
    if files[0].lower().endswith(H5_SUFFIXES):
        options.allow_only("a folder of .h5 files", "features_key")
        fields, roles = _ids_and_labels(files)
        data = read_h5_files([folder / file for file in files], options)
        return replace(data, roles=roles | data.roles, **fields)
    if all(file.lower().endswith(".npy") for file in files):
        options.allow_only("a folder of .npy files", "features_first")
    options.allow_only("a folder of bags", "features_first", "drop_columns", *TEXT_OPTIONS)

    fields, roles = _ids_and_labels(files)
    if options.features_first:
        roles["format"] += ", features by time"
    if strays:
        roles["skipped"] = f"{counted(len(strays), 'other file')}: {listed(strays)}"
    with naming(folder / files[0]):
        first, names = _read_bag(folder / files[0], options)

    def pieces() -> Iterator[Piece]:
        for number, file in enumerate(files):
            with naming(folder / file):
                values, own_names = _read_bag(folder / file, options) if number else (first, names)
                if values.shape[1] != first.shape[1]:
                    advice = "leave out" if options.features_first else "use"
                    raise ValueError(
                        f"it has {counted(values.shape[1], 'feature')}, but {files[0]} has {first.shape[1]}"
                        + f"; if the arrays are transposed, {advice} {flag('features_first')}"
                        * (len(values) == len(first))
                    )
                if own_names != names:
                    if not names or not own_names or set(names) != set(own_names):
                        raise ValueError(
                            f"its header ({listed(own_names or []) or 'none'}) differs from that of "
                            f"{files[0]} ({listed(names or []) or 'none'})"
                        )
                    values = values[:, [own_names.index(name) for name in names]]
            yield np.full(len(values), number), values

    def describe(bags: Bags) -> Dataset:
        return Dataset(bags, feature_names=names, roles=roles, **fields)

    sampled = files[:: max(1, len(files) // 1000)]
    mean_bytes = np.mean([(folder / file).stat().st_size for file in sampled])
    n_values = len(files) * mean_bytes * first.size / (folder / files[0]).stat().st_size
    return Stream(str(folder), pieces(), describe, float(n_values))


def _visible(folder: Path) -> list[Path]:
    entries = sorted(folder.iterdir(), key=lambda entry: entry.name)
    return [e for e in entries if not e.name.startswith(".") and e.name.lower() not in _SYSTEM_FILES]


def _bag_files(folder: Path, options: Options) -> tuple[list[str], list[str]]:
    """The paths, within `folder`, of the bags and of the other visible files."""
    labels = options.labels
    label_file = None if labels is None or isinstance(labels, pd.DataFrame) else Path(labels)
    files: list[str] = []
    strays: list[str] = []

    def add(entry: Path, prefix: str = "") -> None:
        if label_file and entry.name == label_file.name and entry.samefile(label_file):
            return
        (files if entry.suffix.lower() in _BAG_SUFFIXES else strays).append(prefix + entry.name)

    classes = []
    for entry in _visible(folder):
        if entry.is_dir():
            classes.append(entry)
        else:
            add(entry)
    if classes and files:
        raise ValueError(f"{files[0]} lies beside the class folders: move it into one, or out of the folder")
    for subfolder in classes:
        n_before = len(files)
        for entry in _visible(subfolder):
            if entry.is_dir():
                raise ValueError(
                    f"{subfolder.name}/{entry.name} is a folder, but a class folder holds a file for each bag"
                )
            add(entry, f"{subfolder.name}/")
        if len(files) == n_before:
            raise ValueError(f"the class folder {subfolder.name} has no .npy, .csv or .tsv file")
    if not files:
        raise ValueError("the folder has no .npy, .csv or .tsv file, and no class folders")
    return files, strays


def _ids_and_labels(files: list[str]) -> tuple[dict, dict[str, str]]:
    paths = [file.rpartition(".")[0] for file in files]
    stems = [path.rpartition("/")[2] for path in paths]
    unique = len(set(stems)) == len(stems)
    fields = {"ids": stems if unique else paths}
    roles = {"format": "a folder of bags", "bag": "each file's name" if unique else "each file's path"}
    if "/" in files[0]:
        fields["labels"] = [file.partition("/")[0] for file in files]
        roles["label"] = "each subfolder's name"
    return checked_fields(fields, len(files)), roles


def _read_bag(path: Path, options: Options) -> tuple[Floats, list[str] | None]:
    values, names = _read_array(path) if path.suffix.lower() == ".npy" else _read_text(path, options)
    return (values.T, None) if options.features_first else (values, names)


def _read_array(path: Path) -> tuple[Floats, None]:
    return check_bag(load_npy(path)), None


def _read_text(path: Path, options: Options) -> tuple[Floats, list[str] | None]:
    table = open_delimited(path, options)
    heading: Heading = table.heading
    columns = find_roles(replace(heading, fixed={}), options)
    # A label that stayed among the features would give the answer away.
    for role, position in find_roles(heading, options).roles.items():
        if heading.names and heading.names[position].lower() != "y":
            raise ValueError(
                f"{heading.title(position)} looks like a {role} column, but a bag's file holds features "
                f"alone: leave it out with {flag('drop_columns')}"
            )
    names = feature_names(heading, columns)
    return np.concatenate([table.numbers(chunk, columns) for chunk in table.rows(columns)]), names
