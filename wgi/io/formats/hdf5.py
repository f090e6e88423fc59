"""HDF5: a bag a file, as CLAM and TRIDENT write a slide's patches, which stay on disk; or many in one."""

import math
from collections import ChainMap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wgi.core._engine.lazy import Fingerprint, ShardedArray, fingerprint_of
from wgi.core.bags import StoredBags, offsets_of
from wgi.core.errors import InputError, warn
from wgi.core.padding import PADDING_NAME, warn_of_unused
from wgi.core.types import Array
from wgi.datasets.carried import Carried, all_rows
from wgi.datasets.dataset import Dataset
from wgi.io.faults import counted, decoding, flag, import_extra, listed, naming, quoted, require_count
from wgi.io.fields import plain_array
from wgi.io.formats.archive import FEATURE_KEYS, read_archive
from wgi.io.options import Options
from wgi.io.stream import Piece, Stream, require_room
from wgi.io.tables.cells import check_bag

H5_SUFFIXES = (".h5", ".hdf5")
THIN_CHUNKS = "in chunks of one row"
# The attributes in which TRIDENT and STAMP name the model that made the features.
_ENCODER_KEYS = ("encoder", "extractor")


class Place(NamedTuple):
    """An array in a file. `offset` is its first byte, or None if its bytes cannot be mapped."""

    key: str
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int | None
    has_thin_chunks: bool = False

    def load(self, path: Path) -> Array:
        if self.offset is not None:
            # A map needs no copy, nor h5py's lock, which would make threads take turns.
            with decoding("an HDF5 file"):
                return np.asarray(np.memmap(path, self.dtype, "r", self.offset, self.shape))
        with _opened(path) as file:
            return file[self.key][()].reshape(self.shape)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    h5py = import_extra("h5py", "hdf5")
    with decoding("an HDF5 file"), h5py.File(path, "r") as file:
        yield file


def arrays_in(file: Any, *keys: str) -> dict[str, Any]:
    """Every array of an open file, also behind a link, by its key. `keys` may lead through linked groups."""
    names = [key.strip("/") or "/" for key in keys]
    file.visit_links(names.append)
    return {name: item for name in names if getattr(item := file.get(name), "shape", None) is not None}


def _contents(path: Path, key: str, others: Iterable[str]) -> tuple[dict[str, Place], dict[str, str]]:
    """The file's arrays, and what it states of the model that made the features under `key`."""
    types = import_extra("h5py", "hdf5").h5t
    places = {}
    with _opened(path) as file:
        for name, item in arrays_in(file, key, *others).items():
            # Some extractors keep the axis of their batch of one.
            shape = item.shape[1:] if item.ndim == 3 and len(item) == 1 else item.shape
            # h5py converts a type that NumPy lacks, such as bfloat16, and a link may lead to another file.
            is_plain = item.size and item.file == file and item.id.get_type() == types.py_create(item.dtype)
            is_thin = len(shape) == 2 and item.chunks is not None and item.chunks[-2] == 1 < shape[0]
            places[name] = Place(name, shape, item.dtype, item.id.get_offset() if is_plain else None, is_thin)
        stated = ChainMap(file.get(key, file).attrs, file.attrs)
        return places, {name: str(plain_array([stated[name]])[0]) for name in _ENCODER_KEYS if name in stated}


def require_key(places: dict[str, Place], key: str, option: str) -> Place:
    if (place := places.get(key.strip("/"))) is None:
        raise InputError(
            f"it has no array {key!r}, but {listed(list(places)) or 'nothing'}: name one with {flag(option)}"
        )
    if place.dtype.kind not in "biuf":
        raise InputError(f"its array {key!r} holds {place.dtype}, not real numbers")
    return place


def open_h5_of_bags(path: Path, options: Options) -> Stream | Dataset | None:
    """A file with a padded batch, or with an array a bag as protein embedders write. None for one slide."""
    with _opened(path) as file:
        items = arrays_in(file)
        shapes = {name: item.shape for name, item in items.items()}
        keys = [options.features_key] if options.features_key else FEATURE_KEYS
        is_batch = any(len(shape := shapes.get(key, ())) == 3 and shape[0] > 1 for key in keys)
        require_room(is_batch * sum(map(math.prod, shapes.values())), path)
        members = {name: np.asarray(items[name][()]).view for name in items if is_batch}
    if is_batch:
        return read_archive(members, path, options, "HDF5")
    if options.features_key or len(shapes) < 2 or {*FEATURE_KEYS, "feats", "coords"} & shapes.keys():
        return None
    options.allow_only("a file with an array a bag")
    first = next(iter(shapes))
    if odd := [name for name, shape in shapes.items() if len(shape) != 2 or shape[1:] != shapes[first][1:]]:
        raise InputError(
            f"it has no array 'features', nor is each array a bag of one width: {odd[0]!r} has shape "
            f"{shapes[odd[0]]}. Name the features with {flag('features_key')}"
        )

    def pieces() -> Iterator[Piece]:
        with naming(path), import_extra("h5py", "hdf5").File(path, "r") as file:
            for number, name in enumerate(shapes):
                with naming(f"{path}, array {name!r}"), decoding("an HDF5 file"):
                    bag = check_bag(file[name][()])
                yield np.full(len(bag), number), bag

    roles = {"format": "HDF5, an array a bag", "bag": "each array's name"}
    describe = partial(Dataset, ids=np.array(list(shapes)), roles=roles)
    return Stream(str(path), pieces(), describe, sum(map(math.prod, shapes.values())))


def read_h5_files(paths: list[Path], options: Options) -> tuple[Dataset, Array]:
    """A bag a file, and which files have one. Each is read now, so that a fault shows before any work."""
    key = options.features_key or "features"
    label_key = str(options.instance_label_column or "instance_labels")
    named = dict.fromkeys(map(str, options.carry_columns), "carry_columns")
    named |= {label_key: "instance_label_column"} if options.instance_label_column else {}
    features: dict[Path, Place] = {}
    fingerprints = []
    unused = set[str]()
    # A file for each attribute and value, such as ("encoder", "uni").
    stated: dict[tuple[str, str], str] = {}
    aside: dict[str, list[Place]] = {name: [] for name in ("coords", *named, label_key) if name != key}
    for path in paths:
        with naming(path):
            fingerprint = fingerprint_of(path)
            places, provenance = _contents(path, key, named)
            place = require_key(places, key, "features_key")
            # If every file is empty, the last is refused.
            if place.shape[:1] == (0,) and (features or path != paths[-1]):
                continue
            fingerprints.append(fingerprint)
            features[path] = place
            stated |= dict.fromkeys(provenance.items(), path.name)
            unused |= places.keys() - aside.keys() - {place.key}
            check_bag(place.load(path))
            first = next(iter(features))
            require_count(place.shape[1], "feature", "it", features[first].shape[1], first.name)
            for name, found in aside.items():
                if name in named or name in places:
                    found.append(require_key(places, name, named.get(name, "carry_columns")))
                    if found[-1].shape != (wanted := (place.shape[0], *found[0].shape[1:])):
                        raise InputError(f"its array {name!r} has shape {found[-1].shape}, not {wanted}")
    if empty := [path.name for path in paths if path not in features]:
        warn(f"{counted(len(empty), 'file')} with no patches, left out: {listed(empty)}.")
    warn_of_unused("An .h5 file", sorted(filter(PADDING_NAME.search, unused)))
    if len(dict(stated.keys())) < len(stated):
        models = ", ".join(f"{name} {quoted(value)} in {file}" for (name, value), file in stated.items())
        warn(f"The files come from different models, so their features cannot be compared: {models}.")
    columns = {}
    for name, found in aside.items():
        if len(found) == len(features):
            columns[name] = H5Rows(features, found, fingerprints)
        elif found:
            warn(f"Only {len(found)} of {len(features)} files have {name!r}: left out.")
    rows = H5Rows(features, features.values(), fingerprints)
    labels = columns.pop(label_key, None)
    stored = f"{rows.dtype}" + f" {THIN_CHUNKS}" * any(place.has_thin_chunks for place in rows.places)
    roles = {"format": f"{counted(len(features), 'HDF5 file')} with {key!r} of {stored}, read block by block"}
    bags = StoredBags(rows, rows.boundaries[:-1], np.diff(rows.boundaries))
    return Dataset(
        bags,
        roles=roles | ({"carried": f"array {listed(list(columns))}"} if columns else {}),
        instance_labels=None if labels is None else all_rows(labels).ravel(),
        carried=Carried(columns),
        provenance=dict(stated.keys()) or None,
    ), np.array([path in features for path in paths])


class H5Rows(ShardedArray):
    """An array from each file, as one read-only array of their own type. One file is open at a time."""

    def __init__(self, paths: Iterable[Path], places: Iterable[Place], known: Iterable[Fingerprint]) -> None:
        self.paths = [path.resolve() for path in paths]
        self.places = list(places)
        self._fingerprints = dict(enumerate(known))
        self._latest = None
        self.boundaries = offsets_of(np.array([place.shape[0] for place in self.places]))
        self.shape: Any = (int(self.boundaries[-1]), *self.places[0].shape[1:])
        self.dtype = np.result_type(*{place.dtype for place in self.places})

    def _load(self, index: int) -> Array:
        return self.places[index].load(self.paths[index]).astype(self.dtype, copy=False)
