"""A folder of .npy shards: read as bags that stay on disk, and written from a stream.

Rows go to disk in runs, each sorted by bag. If the bags came in order, the runs are the shards.
Otherwise each shard takes its bags' rows from every run, as in an external merge sort.
"""

import json
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wgi.core._engine.sharded import ShardedArray, fingerprint_of, releasing_maps, stamp_of
from wgi.core.bags import BLOCK_VALUES, StoredBags, checked_offsets, offsets_of
from wgi.core.errors import InputError
from wgi.core.labels import TASKS
from wgi.core.targets import Targets
from wgi.core.types import Ints
from wgi.datasets.dataset import Dataset
from wgi.io.faults import counted, decoding, naming
from wgi.io.formats.archive import BAG_FIELDS, bag_arrays, side_arrays, with_side_arrays
from wgi.io.formats.arrays import load_npy
from wgi.io.rules.fields import checked_fields
from wgi.io.stream import Piece, Stream, as_type, pieces_of, sorted_by_bag
from wgi.io.tables.cells import check_bag

MANIFEST = "manifest.json"
# What the manifest keeps of a `Dataset`.
_STATED = ("feature_names", "task", "label_names", "provenance")
FORMAT = "wgi-shards"
# Version 2 has labels that are not classes.
VERSION = 2
DTYPES = ("float32", "float64")

_OWN_FILE = re.compile(rf"manifest\.json|((instances|side)-\d+|offsets|{'|'.join(BAG_FIELDS)})\.npy")
_SHARD_VALUES = 1 << 23


class _Run(NamedTuple):
    """The files of some rows' bag numbers, which never fall, and of those rows."""

    owners: Path
    rows: Path


def shard_name(number: int) -> str:
    return f"instances-{number:05d}.npy"


def is_shard_folder(folder: Path) -> bool:
    """True also where files have gone missing, so that what is left is not taken for bags."""
    return (folder / shard_name(0)).exists() or all((folder / n).exists() for n in (MANIFEST, "offsets.npy"))


def read_shards(folder: Path) -> Dataset:
    with naming(folder / MANIFEST):
        opened = stamp_of(folder / MANIFEST)
        manifest = _read_manifest(folder / MANIFEST)
    shard_rows = manifest["shard_rows"]
    n_features = manifest["n_features"]
    with naming(folder / "offsets.npy"):
        offsets = checked_offsets(load_npy(folder / "offsets.npy"), sum(shard_rows))
    fields: dict[str, Any] = {name: manifest.get(name) for name in _STATED}
    side = {}
    n_bags = len(offsets) - 1
    for number, name in enumerate(manifest.get("side_arrays", [])):
        path = folder / f"side-{number}.npy"
        with naming(path):
            side[name] = load_npy(path)
    for name in manifest["fields"]:
        with naming(folder / f"{name}.npy"):
            values = load_npy(folder / f"{name}.npy")
            if name == "labels" and manifest["version"] == 2:
                fields[name] = Targets.of(values, n_bags, fields["task"], fields["label_names"]).values
            else:
                fields |= checked_fields({name: values}, n_bags, "labelled" in side)

    paths = [folder / shard_name(number) for number in range(len(shard_rows))]
    fingerprints = []
    for path, n_rows in zip(paths, shard_rows, strict=True):
        with naming(path):
            fingerprints.append(fingerprint_of(path))
            shard = load_npy(path, mapped=True)
            if shard.shape != (n_rows, n_features) or shard.dtype.name != manifest["dtype"]:
                raise InputError(
                    f"it holds {shard.dtype} of shape {shard.shape}, but the manifest says "
                    f"{manifest['dtype']} of shape {(n_rows, n_features)}"
                )
            check_bag(shard)
    bags = StoredBags(ShardedArray(paths, fingerprints), offsets[:-1], np.diff(offsets))
    if stamp_of(folder / MANIFEST) != opened:
        raise InputError("it was written again while it was being opened: read it again")
    roles = {"format": f"{counted(len(paths), 'shard')} of {manifest['dtype']}, read block by block"}
    return with_side_arrays(Dataset(bags, roles=roles), side, **fields)


def _read_manifest(path: Path) -> dict[str, Any]:
    content = path.read_bytes()
    with decoding("JSON"):
        manifest = json.loads(content)
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise InputError("it is not the manifest of a shard folder")
    version, rows, fields, names = map(manifest.get, ("version", "shard_rows", "fields", "feature_names"))
    if isinstance(version, int) and version > VERSION:
        raise InputError(f"a newer wgi wrote it (version {version}; this one reads {VERSION}): upgrade wgi")
    stated = manifest.get("provenance") or {}
    valid = {
        "version": version in (1, VERSION),
        "task": manifest.get("task") in (("multilabel", "regression") if version == 2 else (None, *TASKS)),
        "label_names": version != 2 or _are_names(manifest.get("label_names")),
        "dtype": manifest.get("dtype") in DTYPES,
        "n_features": _is_count(manifest.get("n_features")),
        "shard_rows": isinstance(rows, list) and len(rows) > 0 and all(map(_is_count, rows)),
        "fields": isinstance(fields, list) and all(name in BAG_FIELDS for name in fields),
        "feature_names": names is None or _are_names(names),
        "side_arrays": _are_names(manifest.get("side_arrays", [])),
        "provenance": isinstance(stated, dict) and _are_names(list(stated.values())),
    }
    if damaged := [key for key, is_valid in valid.items() if not is_valid]:
        raise InputError(f"its entry {damaged[0]!r} is missing or damaged")
    return manifest


def _are_names(value: object) -> bool:
    return isinstance(value, list) and all(type(name) is str for name in value)


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def other_entries(folder: Path) -> list[Path]:
    """What a folder holds beside the files of a shard folder."""
    entries = sorted(folder.iterdir())
    return [entry for entry in entries if not _OWN_FILE.fullmatch(entry.name) and entry.name != ".DS_Store"]


def write_shards(data: Dataset, folder: Path, dtype: str, shard_values: int = _SHARD_VALUES) -> None:
    pieces = pieces_of(data.bags, min(shard_values, BLOCK_VALUES))
    stream_shards(
        Stream(data.name, pieces, lambda bags: replace(data, bags=bags)), folder, dtype, shard_values
    )


@releasing_maps()
def stream_shards(stream: Stream, folder: Path, dtype: str | None, shard_values: int = _SHARD_VALUES) -> None:
    """Without a `dtype`, the shards are float32 if every piece is. No shard stays mapped, of any folder."""
    folder.mkdir()
    runs, sizes, in_order = _spill(_batches(as_type(stream.pieces, dtype), shard_values), folder)
    offsets = offsets_of(sizes)
    if in_order:
        paths = [run.rows.rename(folder / shard_name(number)) for number, run in enumerate(runs)]
    else:
        paths = _merge(runs, offsets, folder)
    for file in list(folder.glob("run-*")):
        file.unlink()

    storage = ShardedArray(paths, fingerprints=())
    data = stream.describe(StoredBags(storage, offsets[:-1], sizes))
    types = {np.load(path, mmap_mode="r").dtype.name for path in paths}
    dtype = np.result_type(*types).name
    is_as_written = getattr(data.bags, "storage", None) is storage and data.bags.n_instances == offsets[-1]
    if not is_as_written or len(types) > 1:
        # Bags were joined or cut, or the pieces differ in type, so the rows are written again.
        joined = folder.with_name(folder.name + ".joined")
        write_shards(data, joined, dtype, shard_values)
        shutil.rmtree(folder)
        joined.rename(folder)
        return
    fields = bag_arrays(data)
    side = side_arrays(data)
    numbered = {f"side-{number}": values for number, values in enumerate(side.values())}
    for name, values in ({"offsets": offsets} | fields | numbered).items():
        np.save(folder / f"{name}.npy", values, allow_pickle=False)
    manifest = {
        "format": FORMAT,
        "version": VERSION if data.label_names else 1,
        "dtype": dtype,
        "n_features": storage.shape[1],
        "shard_rows": np.diff(storage.boundaries).tolist(),
        "fields": list(fields),
        "side_arrays": list(side),
    } | {name: getattr(data, name) for name in _STATED}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def _spill(batches: Iterator[list[Piece]], folder: Path) -> tuple[list[_Run], Ints, bool]:
    """The runs, the size of each bag, and whether the runs follow one another in order of bag."""
    runs: list[_Run] = []
    sizes = np.zeros(0, dtype=np.int64)
    in_order = True
    for batch in batches:
        owners, rows = sorted_by_bag(batch)
        in_order = in_order and owners[0] >= len(sizes) - 1
        counts = np.bincount(owners, minlength=len(sizes))
        counts[: len(sizes)] += sizes
        sizes = counts
        run = _Run(folder / f"run-{len(runs)}-bags.npy", folder / f"run-{len(runs)}-rows.npy")
        np.save(run.owners, owners)
        np.save(run.rows, rows)
        runs.append(run)
    return runs, sizes, in_order


def _batches(pieces: Iterator[Piece], shard_values: int) -> Iterator[list[Piece]]:
    batch = []
    n_values = 0
    for owners, rows in pieces:
        batch.append((owners, rows))
        n_values += rows.size
        if n_values >= shard_values:
            yield batch
            batch = []
            n_values = 0
    if batch:
        yield batch


def _merge(runs: list[_Run], offsets: Ints, folder: Path) -> list[Path]:
    shares = np.linspace(0, offsets[-1], len(runs) + 1)
    first_bags = np.unique(np.searchsorted(offsets, shares))
    cuts = [np.searchsorted(np.load(run.owners, mmap_mode="r"), first_bags) for run in runs]
    paths = []
    for number in range(len(first_bags) - 1):
        spans = [(run, slice(*cut[number : number + 2])) for run, cut in zip(runs, cuts, strict=True)]
        parts = [_part_of(run, span) for run, span in spans if span.stop > span.start]
        paths.append(folder / shard_name(number))
        np.save(paths[-1], sorted_by_bag(parts)[1])
    return paths


def _part_of(run: _Run, span: slice) -> Piece:
    # A copy lets the file close, however many runs there are.
    owners, rows = (np.array(np.load(path, mmap_mode="r")[span]) for path in run)
    return owners, rows
