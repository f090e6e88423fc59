"""A shard folder, written from a stream in memory that does not grow with the instances.

Rows go to disk in runs, each sorted by bag. If the bags came in order, the runs are the shards.
Otherwise each shard takes its bags' rows from every run, as in an external merge sort.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from wgi.core._engine.lazy import ShardedArray
from wgi.core.bags import StoredBags, offsets_of
from wgi.core.types import Array, Ints
from wgi.datasets.dataset import Dataset
from wgi.readers.arrays import BAG_FIELDS
from wgi.readers.faults import flag
from wgi.readers.shards import DTYPES, FORMAT, MANIFEST, VERSION, is_own_file, is_shard_folder, shard_name
from wgi.readers.stream import Piece, Stream, is_sorted
from wgi.writers.blocks import pieces_of

SHARD_VALUES = 1 << 23

# The files of a run's bag numbers and of its rows.
Run = tuple[Path, Path]


def checked_dtype(dtype: DTypeLike | None) -> str:
    for name in DTYPES[::-1]:
        if dtype is None or (dtype == name if isinstance(dtype, str) else np.dtype(name) == dtype):
            return name
    raise ValueError(f"{flag('dtype')} must be {' or '.join(DTYPES)}, not {dtype!r}")


def refuse_other_folder(target: Path) -> None:
    """Only an empty folder, or a shard folder with nothing else in it, may be replaced."""
    if target.is_file():
        raise ValueError("it is a file, and shards need a folder")
    names = sorted(entry.name for entry in target.iterdir()) if target.is_dir() else []
    if names and not is_shard_folder(target):
        raise ValueError("it is a folder with other files in it: choose a new or an empty one")
    if others := [name for name in names if not is_own_file(name) and name != ".DS_Store"]:
        raise ValueError(f"replacing this shard folder would delete {others[0]}: move that out first")


def stream_dataset(data: Dataset) -> Stream:
    n_values = data.bags.n_instances * data.bags.n_features
    return Stream(data.name, pieces_of(data.bags), lambda bags: replace(data, bags=bags), n_values)


def write_shards(stream: Stream, folder: Path, dtype: str) -> None:
    folder.mkdir()
    runs, sizes, in_order = _spill(stream.pieces, folder, dtype)
    offsets = offsets_of(sizes)
    if in_order:
        paths = [rows.rename(folder / shard_name(number)) for number, (_, rows) in enumerate(runs)]
    else:
        paths = _merge(runs, offsets, folder)
    for run in runs:
        for file in run:
            file.unlink(missing_ok=True)

    storage = ShardedArray(paths, fingerprints=())
    data = stream.describe(StoredBags(storage, offsets[:-1], sizes))
    fields = [name for name in BAG_FIELDS if getattr(data, name) is not None]
    np.save(folder / "offsets.npy", offsets)
    for name in fields:
        np.save(folder / f"{name}.npy", getattr(data, name), allow_pickle=False)
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "dtype": dtype,
        "n_features": storage.shape[1],
        "shard_rows": np.diff(storage.boundaries).tolist(),
        "fields": fields,
        "feature_names": data.feature_names,
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def _spill(pieces: Iterator[Piece], folder: Path, dtype: str) -> tuple[list[Run], Ints, bool]:
    """The runs, the size of each bag, and whether the runs follow one another in order of bag."""
    runs: list[Run] = []
    sizes = np.zeros(0, dtype=np.int64)
    in_order = True
    for batch in _batches(pieces, dtype):
        owners, rows = _sorted_by_bag(batch)
        in_order = in_order and owners[0] >= len(sizes) - 1
        counts = np.bincount(owners, minlength=len(sizes))
        counts[: len(sizes)] += sizes
        sizes = counts
        runs.append((folder / f"run-{len(runs)}-bags.npy", folder / f"run-{len(runs)}-rows.npy"))
        np.save(runs[-1][0], owners)
        np.save(runs[-1][1], rows)
    return runs, sizes, in_order


def _batches(pieces: Iterator[Piece], dtype: str) -> Iterator[list[tuple[Ints, Array]]]:
    batch, n_values = [], 0
    for owners, values in pieces:
        with np.errstate(over="ignore"):
            rows = values.astype(dtype, copy=False)
        if rows is not values and not np.isfinite(rows).all():
            row, feature = np.argwhere(~np.isfinite(rows))[0]
            raise ValueError(
                f"bag {owners[row]}, feature {feature} (from 0): "
                f"{values[row, feature]} is too large for {dtype}"
            )
        batch.append((owners, rows))
        n_values += rows.size
        if n_values >= SHARD_VALUES:
            yield batch
            batch, n_values = [], 0
    if batch:
        yield batch


def _sorted_by_bag(parts: list[tuple[Ints, Array]]) -> tuple[Ints, Array]:
    """Join `parts`, and empty the list to free their memory."""
    owners = np.concatenate([owners for owners, _ in parts])
    # Pieces may be in column order, but a bag is read as a range of rows.
    rows = np.empty((len(owners), parts[0][1].shape[1]), dtype=parts[0][1].dtype)
    np.concatenate([rows for _, rows in parts], out=rows)
    parts.clear()
    if is_sorted(owners):
        return owners, rows
    order = np.argsort(owners, kind="stable")
    return owners[order], rows[order]


def _merge(runs: list[Run], offsets: Ints, folder: Path) -> list[Path]:
    shares = np.linspace(0, offsets[-1], len(runs) + 1)
    first_bags = np.unique(np.searchsorted(offsets, shares))
    cuts = [np.searchsorted(np.load(owners, mmap_mode="r"), first_bags) for owners, _ in runs]
    paths = []
    for number in range(len(first_bags) - 1):
        parts = []
        for (owners, rows), cut in zip(runs, cuts, strict=True):
            if (span := slice(cut[number], cut[number + 1])).stop > span.start:
                parts.append((_rows_of(owners, span), _rows_of(rows, span)))
        paths.append(folder / shard_name(number))
        np.save(paths[-1], _sorted_by_bag(parts)[1])
    return paths


def _rows_of(path: Path, span: slice) -> Array:
    # A copy lets the file close, however many runs there are.
    return np.array(np.load(path, mmap_mode="r")[span])
