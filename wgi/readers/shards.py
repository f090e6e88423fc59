"""A folder of .npy shards, read as bags that stay on disk."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from wgi.core._engine.lazy import ShardedArray, fingerprint_of, stamp_of
from wgi.core.bags import StoredBags, checked_offsets
from wgi.core.types import Array, Ints
from wgi.datasets.dataset import Dataset
from wgi.readers.arrays import BAG_FIELDS, load_npy
from wgi.readers.cells import why_not_a_number
from wgi.readers.faults import counted, decoding, naming, quoted
from wgi.readers.keys import checked_fields

MANIFEST = "manifest.json"
FORMAT = "wgi-shards"
VERSION = 1
DTYPES = ("float32", "float64")

_OWN_FILE = re.compile(rf"manifest\.json|(instances-\d+|offsets|{'|'.join(BAG_FIELDS)})\.npy")
_CHECKED_VALUES = 1 << 18


def shard_name(number: int) -> str:
    return f"instances-{number:05d}.npy"


def is_shard_folder(folder: Path) -> bool:
    """True also where files have gone missing, so that what is left is not taken for bags."""
    return (folder / shard_name(0)).exists() or all((folder / n).exists() for n in (MANIFEST, "offsets.npy"))


def is_own_file(name: str) -> bool:
    return _OWN_FILE.fullmatch(name) is not None


def read_shards(folder: Path) -> Dataset:
    with naming(folder / MANIFEST):
        opened = stamp_of(folder / MANIFEST)
        manifest = _read_manifest(folder / MANIFEST)
    shard_rows, n_features = manifest["shard_rows"], manifest["n_features"]
    with naming(folder / "offsets.npy"):
        offsets = checked_offsets(load_npy(folder / "offsets.npy"), sum(shard_rows))
    fields: dict[str, Any] = {}
    for name in manifest["fields"]:
        with naming(folder / f"{name}.npy"):
            fields |= checked_fields({name: load_npy(folder / f"{name}.npy")}, len(offsets) - 1)

    paths = [folder / shard_name(number) for number in range(len(shard_rows))]
    first_row, fingerprints = 0, []
    for path, n_rows in zip(paths, shard_rows, strict=True):
        with naming(path):
            fingerprints.append(fingerprint_of(path))
            shard = load_npy(path, mapped=True)
            if shard.shape != (n_rows, n_features) or shard.dtype.name != manifest["dtype"]:
                raise ValueError(
                    f"it holds {shard.dtype} of shape {shard.shape}, but the manifest says "
                    f"{manifest['dtype']} of shape {(n_rows, n_features)}"
                )
            _check_finite(shard, first_row, offsets, fields.get("ids"))
        first_row += n_rows
    bags = StoredBags(ShardedArray(paths, fingerprints), offsets[:-1], np.diff(offsets))
    if stamp_of(folder / MANIFEST) != opened:
        raise ValueError("it was written again while it was being opened: read it again")
    roles = {"format": f"{counted(len(paths), 'shard')} of {manifest['dtype']}, read block by block"}
    return Dataset(bags, feature_names=manifest.get("feature_names"), roles=roles, **fields)


def _read_manifest(path: Path) -> dict[str, Any]:
    content = path.read_bytes()
    with decoding("JSON"):
        manifest = json.loads(content)
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise ValueError("it is not the manifest of a shard folder")
    version, rows, fields, names = map(manifest.get, ("version", "shard_rows", "fields", "feature_names"))
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"a newer wgi wrote it (version {version}; this one reads {VERSION}): upgrade wgi")
    valid = {
        "version": version == VERSION,
        "dtype": manifest.get("dtype") in DTYPES,
        "n_features": _is_count(manifest.get("n_features")),
        "shard_rows": isinstance(rows, list) and len(rows) > 0 and all(map(_is_count, rows)),
        "fields": isinstance(fields, list) and all(name in BAG_FIELDS for name in fields),
        "feature_names": names is None or (isinstance(names, list) and all(type(n) is str for n in names)),
    }
    for key, is_valid in valid.items():
        if not is_valid:
            raise ValueError(f"its entry {key!r} is missing or damaged")
    return manifest


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def _check_finite(shard: Array, first_row: int, offsets: Ints, ids: Array | None) -> None:
    step = max(1, _CHECKED_VALUES // shard.shape[1])
    for start in range(0, len(shard), step):
        block = np.asarray(shard[start : start + step])
        if not np.isfinite(block).all():
            row, feature = np.argwhere(~np.isfinite(block))[0]
            bag = np.searchsorted(offsets, first_row + start + row, side="right") - 1
            raise ValueError(
                f"row {start + row}, feature {feature} (from 0), in bag "
                f"{bag if ids is None else quoted(ids[bag])}: {why_not_a_number(block[row, feature])}"
            )
