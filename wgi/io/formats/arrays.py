"""NumPy's files, never unpickled: .npz with `offsets` or hmmlearn's `lengths`, and single .npy arrays."""

import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from wgi.core.bags import Bags, offsets_of
from wgi.core.labels import TASKS
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset
from wgi.io.faults import decoding, listed, quoted
from wgi.io.options import Options
from wgi.io.stream import as_type, pieces_of, require_room
from wgi.io.tables.cells import why_not_a_number
from wgi.io.tables.keys import checked_fields, plain_array
from wgi.io.tables.tasks import with_task

BAG_FIELDS = ("labels", "ids", "split", "groups")
_SPELLINGS = {"instances": ("instances", "X"), "cuts": ("offsets", "lengths"), "labels": ("labels", "y")}


def load_npy(path: Path, mapped: bool = False) -> Array:
    with path.open("rb") as file:
        _refuse_pickle(file, "it")
    with decoding("an .npy file"):
        return np.load(path, mmap_mode="r" if mapped else None, allow_pickle=False)


def check_bag(array: Array) -> Array:
    if array.ndim == 2 and not array.size:
        raise ValueError(f"the bag is empty: its shape is {array.shape}")
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise ValueError(f"a bag is a 2-D array of real numbers, not {array.dtype} of shape {array.shape}")
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0]
        raise ValueError(f"row {row}, column {column} (from 0): {why_not_a_number(array[row, column])}")
    return array


def _refuse_pickle(file: IO[bytes], name: str) -> None:
    with decoding("an .npy file"):
        first_version = npy.read_magic(file) == (1, 0)
        *_, dtype = (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise ValueError(
            f"{name} holds pickled Python objects, which could run code when loaded: "
            "save plain numbers or text, as with .astype(float) or .astype(str)"
        )


def read_npz(path: Path, options: Options) -> Dataset:
    with decoding("an .npz file"):
        archive = zipfile.ZipFile(path)
    with archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        stated = _stated_task(archive, members)
        task = options.task or stated
        keys = _keys(list(members), task) | ({"task": "task"} if stated else {})
        require_room(members[keys["instances"]].file_size / 8, path)
        arrays = {role: _load_member(archive, members[key]) for role, key in keys.items()}
        labels = arrays.get("labels")
        is_matrix = labels is not None and labels.ndim == 2 and labels.shape[1] > 1
        # Beside classes, `label_names` is the user's own.
        if "label_names" in members and (is_matrix or task not in (None, "classification")):
            keys["label_names"] = "label_names"
            arrays["label_names"] = _load_member(archive, members["label_names"])
    require_room(arrays["instances"].size, path)

    cuts = arrays["cuts"]
    if keys["cuts"] == "lengths":
        if cuts.ndim != 1 or cuts.dtype.kind not in "iuf" or not np.isfinite(cuts).all() or np.any(cuts % 1):
            raise ValueError("lengths must be a list of whole numbers, one for each bag")
        cuts = offsets_of(cuts.astype(np.int64))
        if arrays["instances"].shape[:1] != (cuts[-1],):
            raise ValueError(
                f"lengths add up to {cuts[-1]}, but {keys['instances']} has shape {arrays['instances'].shape}"
            )
    bags = Bags.from_offsets(arrays["instances"], cuts)
    has_rows = is_matrix and len(arrays["labels"]) == len(bags)
    fields = checked_fields(
        {f: arrays.get(f) for f in BAG_FIELDS if f != "labels" or not has_rows}, len(bags)
    )
    labels = fields.pop("labels", labels)
    names = None
    if "feature_names" in arrays:
        names = [str(name) for name in plain_array(arrays["feature_names"].ravel())]

    words = {"cuts": "bag", "labels": "label", "split": "split", "groups": "group"}
    roles = {"format": "NumPy .npz"} | {words[r]: f"array {quoted(keys[r])}" for r in words if r in keys}
    if unused := [key for key in members if key not in keys.values()]:
        roles["dropped"] = f"arrays {listed(unused)}"
    data = with_task(Dataset(bags, feature_names=names, roles=roles, **fields), labels, task)
    if "label_names" not in arrays:
        return data
    return replace(data, label_names=[str(name) for name in plain_array(arrays["label_names"].ravel())])


def _stated_task(archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo]) -> str | None:
    """An array called `task` that names none is the user's own, and is left alone."""
    with suppress(KeyError, ValueError):
        if (task := str(_load_member(archive, members["task"]))) in TASKS:
            return task
    return None


def _keys(present: list[str], task: str | None) -> dict[str, str]:
    """The name under which the archive holds each array that is read."""
    keys = {name: name for name in (*BAG_FIELDS, "feature_names") if name in present}
    for role, spellings in _SPELLINGS.items():
        found = [key for key in spellings if key in present]
        if len(found) > 1:
            raise ValueError(f"it has both {found[0]!r} and {found[1]!r}: keep one")
        if found:
            keys[role] = found[0]
        elif role != "labels":
            raise ValueError(
                f"it needs an array {spellings[0]!r} or {spellings[1]!r}, but has {listed(present) or 'none'}"
            )
    if task and "targets" in present:
        keys.setdefault("labels", "targets")
    return keys


def _load_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with decoding("an .npz file"):
        file = archive.open(member)
    with file:
        _refuse_pickle(file, f"the array {quoted(member.filename.removesuffix('.npy'))}")
        with decoding("an .npz file"):
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)


def write_npz(data: Dataset, path: Path, dtype: str) -> None:
    """As `numpy.savez`, but the instances go in block by block."""
    bags = data.bags
    arrays = {"offsets": bags.offsets} | {
        f: getattr(data, f) for f in (*BAG_FIELDS, "feature_names", "task", "label_names")
    }
    if data.label_names:
        # A wgi that knows only classes would take `labels` for those.
        arrays["targets"] = arrays.pop("labels")
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open("instances.npy", "w", force_zip64=True) as file:
            shape = (bags.n_instances, int(bags.n_features))
            npy.write_array_header_1_0(
                file, {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
            )
            for _, values in as_type(pieces_of(bags), dtype):
                file.write(values.tobytes())
        for name, array in arrays.items():
            if array is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    npy.write_array(file, np.asarray(array), allow_pickle=False)
