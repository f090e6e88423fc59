"""HDF5: a bag a file, as CLAM and TRIDENT write a slide's patches, which stay on disk; or many in one."""

import math
import zlib
from collections import ChainMap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wgi.core._engine.sharded import Fingerprint, ShardedArray, changed, fingerprint_of
from wgi.core.bags import Bags, StoredBags, offsets_of
from wgi.core.errors import InputError, warn
from wgi.core.filler import NO_PADDING
from wgi.core.types import Array
from wgi.datasets.carried import Carried, all_rows
from wgi.datasets.dataset import Dataset
from wgi.io.faults import counted, decoding, flag, import_extra, listed, naming, quoted, require_count
from wgi.io.formats.archive import FEATURE_KEYS, TRAINING_KEYS, Archive, read_archive
from wgi.io.formats.bag_file import FileFacts, holds_several_bags, one_bag, refuse_labelled_rows
from wgi.io.options import Options
from wgi.io.roles import Kind, is_among, kind_of
from wgi.io.rules.fields import plain_array
from wgi.io.rules.padding import Marked, unpadded
from wgi.io.rules.provenance import ENCODER_KEYS
from wgi.io.stream import Piece, Stream, require_room
from wgi.io.tables.cells import check_bag

H5_SUFFIXES = (".h5", ".hdf5")
THIN_CHUNKS = "in chunks of one row"


class Place(NamedTuple):
    """An array in a file. `offset` is its first byte, or None if its bytes cannot be mapped.

    One whose values lie in another file, as behind a link, has their `checksum`, since the fingerprint of
    this file does not cover them. If it is padded, `rows` has the positions of its instances.
    """

    key: str
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int | None
    has_thin_chunks: bool = False
    checksum: int | None = None
    rows: Array | None = None

    @property
    def n_rows(self) -> int:
        return self.shape[0] if self.rows is None else len(self.rows)

    def load(self, path: Path) -> Array:
        if self.offset is not None:
            # A map needs no copy, nor h5py's lock, which would make threads take turns.
            with decoding("an HDF5 file"):
                values = np.asarray(np.memmap(path, self.dtype, "r", self.offset, self.shape))
        else:
            with _opened(path) as file:
                values = file[self.key][()]
                if self.checksum is not None and self.checksum != _checksum(values):
                    raise changed(f"the file to which {path} links {self.key!r}")
                values = values.reshape(self.shape)
        return values if self.rows is None else values[self.rows]


def _checksum(values: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(values).data, zlib.crc32(repr(values.shape).encode()))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    h5py = import_extra("h5py", "hdf5")
    with decoding("an HDF5 file"), h5py.File(path, "r") as file:
        yield file


def arrays_in(file: Any, *keys: str) -> dict[str, Any]:
    """Every array of an open file, also behind a link, by its key. `keys` may lead through linked groups."""
    names = [key.strip("/") or "/" for key in keys]
    file.visit_links(names.append)
    items = {name: file.get(name) for name in names}
    return {name: item for name, item in items.items() if getattr(item, "shape", None) is not None}


def _archive_of(file: Any, items: dict[str, Any], key: str, path: Path, options: Options) -> Archive:
    """The `items` of an open file, and the attributes that it and its features under `key` have."""
    attributes = ChainMap(file.get(key, file).attrs, file.attrs)
    members = {
        name: partial(_attribute, attributes, name) for name in attributes if _is_a_fact(name, options)
    }
    return Archive(members | {name: partial(_values, item, path) for name, item in items.items()}, path)


def _is_a_fact(name: str, options: Options) -> bool:
    return name in (*ENCODER_KEYS, options.group_column) or kind_of(name) in (Kind.PERSON, Kind.GROUP)


def _attribute(attributes: Any, name: str) -> Array:
    return plain_array(np.ravel(attributes[name]))


def _values(item: Any, path: Path) -> Array:
    require_room(item.size, path)
    values = np.asarray(item[()])
    return plain_array(values.ravel()).reshape(values.shape) if values.dtype.kind in "OS" else values


def _place_of(items: dict[str, Any], key: str, option: str, file: Any) -> Place:
    name = key.strip("/")
    if name not in items:
        raise InputError(
            f"it has no array {key!r}, but {listed(list(items)) or 'nothing'}: name one with {flag(option)}"
        )
    item = items[name]
    if item.dtype.kind not in "biuf":
        raise InputError(f"its array {key!r} holds {item.dtype}, not real numbers")
    # Some extractors keep the axis of their batch of one.
    shape = item.shape[1:] if item.ndim == 3 and len(item) == 1 else item.shape
    has_thin_chunks = len(shape) == 2 and item.chunks is not None and item.chunks[-2] == 1 < shape[0]
    if item.file != file or item.is_virtual or item.external:
        return Place(name, shape, item.dtype, None, has_thin_chunks, _checksum(item[()]))
    # h5py converts a type that NumPy lacks, such as bfloat16.
    is_plain = item.size and item.id.get_type() == import_extra("h5py", "hdf5").h5t.py_create(item.dtype)
    return Place(name, shape, item.dtype, item.id.get_offset() if is_plain else None, has_thin_chunks)


def open_h5_of_bags(path: Path, options: Options) -> Stream | Dataset | None:
    """A file laid out as .npz is, or with an array a bag as protein embedders write. None for one bag."""
    with _opened(path) as file:
        items = arrays_in(file)
        shapes = {name: item.shape for name, item in items.items()}
        keys = [options.features_key] if options.features_key else [*FEATURE_KEYS, *TRAINING_KEYS]
        for key in filter(shapes.__contains__, keys):
            archive = _archive_of(file, items, key, path, options)
            shape = shapes[key]
            if holds_several_bags(archive, shape) or key in TRAINING_KEYS:
                return read_archive(archive.members, path, options, "HDF5")
            if len(shape) == 2:
                refuse_labelled_rows(archive, key, shape[0], options)
    if options.features_key or len(shapes) < 2 or {*FEATURE_KEYS, "feats", "coords"} & shapes.keys():
        return None
    return _array_a_bag(path, shapes, options)


def _array_a_bag(path: Path, shapes: dict[str, tuple[int, ...]], options: Options) -> Stream:
    options.allow_only("a file with an array a bag", "group_column", "drop_columns")
    first = next(iter(shapes))
    if odd := [name for name, shape in shapes.items() if len(shape) != 2 or shape[1:] != shapes[first][1:]]:
        raise InputError(
            f"it has no array 'features', nor is each array a bag of one width: {odd[0]!r} has shape "
            f"{shapes[odd[0]]}. Name the features with {flag('features_key')}"
        )
    facts = FileFacts(options)

    def pieces() -> Iterator[Piece]:
        with naming(path), import_extra("h5py", "hdf5").File(path, "r") as file:
            for number, name in enumerate(shapes):
                with naming(f"{path}, array {name!r}"), decoding("an HDF5 file"):
                    bag = check_bag(file[name][()])
                    facts.add(_archive_of(file, {}, name, path, options), quoted(name))
                yield np.full(len(bag), number), bag

    def describe(bags: Bags) -> Dataset:
        roles = {"format": "HDF5, an array a bag", "bag": "each array's name"}
        return facts.attach(Dataset(bags, ids=np.array(list(shapes)), roles=roles))

    return Stream(str(path), pieces(), describe, sum(map(math.prod, shapes.values())))


def read_h5_files(paths: list[Path], options: Options) -> tuple[Dataset, Array]:
    """A bag a file, and which files have one. Each is read now, so that a fault shows before any work."""
    slides = _Slides(options)
    for path in paths:
        with naming(path):
            # If every file is empty, the last is refused.
            slides.add(path, may_be_empty=bool(slides.features) or path != paths[-1])
    if empty := [path.name for path in paths if path not in slides.features]:
        warn(f"{counted(len(empty), 'file')} with no patches, left out: {listed(empty)}.")
    return slides.dataset(), np.array([path in slides.features for path in paths])


class _Slides:
    """Where the features of each file lie, and the arrays with a row an instance beside them."""

    def __init__(self, options: Options) -> None:
        self.features: dict[Path, Place] = {}
        self._options = options
        self._key = options.features_key or "features"
        self._label_key = str(options.instance_label_column or "instance_labels")
        # The option that names each array which every file must have.
        self._named = dict.fromkeys(map(str, options.carry_columns), "carry_columns")
        if options.instance_label_column is not None:
            self._named[self._label_key] = "instance_label_column"
        usual = [name for name in ("coords", self._label_key) if not is_among(name, options.drop_columns)]
        self._aside: dict[str, list[Place]] = {
            name: [] for name in (*usual, *self._named) if name != self._key
        }
        self._fingerprints: list[Fingerprint] = []
        self._facts = FileFacts(options)

    def add(self, path: Path, may_be_empty: bool) -> None:
        fingerprint = fingerprint_of(path)
        with _opened(path) as file:
            items = arrays_in(file, self._key, *self._named)
            place = _place_of(items, self._key, "features_key", file)
            if place.shape[:1] == (0,) and may_be_empty:
                return
            others = {name: item for name, item in items.items() if name != place.key}
            archive = _archive_of(file, others, self._key, path, self._options)
            marked = one_bag(place.load(path), archive, self._options)
            self._refuse_annotation(marked)
            self._facts.add(archive, f"{path.parent.name}/{path.name}", marked)
            rows = None if marked.kept.all() else np.flatnonzero(marked.kept)
            for name, found in self._aside.items():
                if (name in self._named and not self._options.optional) or name in items:
                    beside = _place_of(items, name, self._named.get(name, "carry_columns"), file)
                    found.append(_beside(beside, place, rows, found))
        self._fingerprints.append(fingerprint)
        self.features[path] = place._replace(rows=rows)
        first = next(iter(self.features))
        require_count(place.shape[1], "feature", "it", self.features[first].shape[1], first.name)

    def _refuse_annotation(self, marked: Marked) -> None:
        """A slide's `mask` may mark its tumour. To keep only those patches would give its label away."""
        has_holes = np.count_nonzero(np.diff(marked.kept)) > 1
        named = str(self._options.padding).partition("=")[0]
        if has_holes and marked.keys[0] not in ("attention_mask", named):
            raise InputError(
                f"its array {marked.keys[0]!r} marks scattered rows. If the others are no instances, name it "
                f"with {flag('padding')}; if every row is one, give {NO_PADDING!r} there"
            )

    def dataset(self) -> Dataset:
        columns = {}
        for name, found in self._aside.items():
            if len(found) == len(self.features):
                columns[name] = H5Rows(self.features, found, self._fingerprints)
            elif found:
                warn(f"Only {len(found)} of {len(self.features)} files have {name!r}: left out.")
        rows = H5Rows(self.features, self.features.values(), self._fingerprints)
        labels = columns.pop(self._label_key, None)
        stored = str(rows.dtype)
        if any(place.has_thin_chunks for place in rows.places):
            stored += f" {THIN_CHUNKS}"
        files = counted(len(self.features), "HDF5 file")
        roles = {"format": f"{files} with {self._key!r} of {stored}, read block by block"}
        if columns:
            roles["carried"] = f"array {listed(list(columns))}"
        data = Dataset(
            StoredBags(rows, rows.boundaries[:-1], np.diff(rows.boundaries)),
            roles=roles,
            instance_labels=None if labels is None else all_rows(labels).ravel(),
            carried=Carried(columns),
        )
        return unpadded(self._facts.attach(data), self._options, is_marked=False)


def _beside(place: Place, features: Place, rows: Array | None, earlier: list[Place]) -> Place:
    """`place` with a row for each instance, if `rows` are the instances among the `features`."""
    is_padded = rows is not None and place.shape[:1] != (len(rows),)
    n_rows = features.shape[0] if rows is None or is_padded else len(rows)
    wanted = (n_rows, *(earlier[0] if earlier else place).shape[1:])
    if place.shape != wanted:
        raise InputError(f"its array {place.key!r} has shape {place.shape}, not {wanted}")
    return place._replace(rows=rows) if is_padded else place


class H5Rows(ShardedArray):
    """An array from each file, as one read-only array of their own type. One file is open at a time."""

    def __init__(self, paths: Iterable[Path], places: Iterable[Place], known: Iterable[Fingerprint]) -> None:
        self.paths = [path.resolve() for path in paths]
        self.places = list(places)
        self._fingerprints = dict(enumerate(known))
        self._latest = None
        self.boundaries = offsets_of(np.array([place.n_rows for place in self.places]))
        self.shape: Any = (int(self.boundaries[-1]), *self.places[0].shape[1:])
        self.dtype = np.result_type(*{place.dtype for place in self.places})

    def _load(self, index: int) -> Array:
        return self.places[index].load(self.paths[index]).astype(self.dtype, copy=False)
