"""NumPy's files, never unpickled: .npz with `offsets`, `lengths` or 3-D arrays, and single .npy arrays."""

import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from wgi.core.bags import apart_from
from wgi.core.errors import InputError
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset
from wgi.io.faults import decoding, quoted
from wgi.io.formats.archive import Archive, bag_arrays, cube_bags, read_archive, side_arrays
from wgi.io.options import Options
from wgi.io.stream import as_type, pieces_of, require_room, require_room_for


def load_npy(path: Path, mapped: bool = False) -> Array:
    # `numpy.load` would take a file of any other content for a pickle or an archive.
    with path.open("rb") as file, decoding("an .npy file"):
        return _plain("it", partial(npy.open_memmap, path, "r") if mapped else partial(npy.read_array, file))


def _plain(name: str, read: Callable[[], Array]) -> Array:
    """`read()`, with a message for what NumPy can save but cannot safely or rightly load."""
    try:
        array = read()
    except ValueError as error:
        if "object" not in str(error).lower():
            raise
        raise InputError(
            f"{name} holds pickled Python objects, which could run code when loaded: "
            "save plain numbers or text, as with .astype(float) or .astype(str)"
        ) from None
    if array.dtype == np.dtype("V2"):
        raise InputError(f"{name} seems to be bfloat16, which NumPy saves as bare bytes: save it as float32")
    return array


def read_npy(path: Path, options: Options) -> Dataset:
    require_room_for(path)
    return read_cube(load_npy(path, mapped=True), options)


def read_cube(cube: Array, options: Options) -> Dataset:
    data = cube_bags(cube, "the array", options, Archive({}, Path()), {})
    layout = "a 3-D array, features by time" if options.features_first else "a 3-D array"
    return replace(data, bags=apart_from(cube, data.bags), roles={"format": layout} | data.roles)


def read_npz(path: Path, options: Options) -> Dataset:
    with decoding("an .npz file"):
        file = zipfile.ZipFile(path)
    with file:
        members = {name.removesuffix(".npy"): partial(_load_member, file, name) for name in file.namelist()}
        if {"format", "shape", "data"} <= members.keys() and not {"instances", "X"} & members.keys():
            raise InputError(
                "it is a SciPy sparse matrix, which does not say where each bag starts: "
                "use Bags.from_offsets(scipy.sparse.load_npz(path), offsets)"
            )
        return read_archive(members, path, options, "NumPy .npz")


def _load_member(archive: zipfile.ZipFile, name: str) -> Array:
    require_room(archive.getinfo(name).file_size / 8, archive.filename)
    with decoding("an .npz file"), archive.open(name) as file:
        return _plain(f"the array {quoted(name.removesuffix('.npy'))}", partial(npy.read_array, file))


def write_npz(data: Dataset, path: Path, dtype: str) -> None:
    """As `numpy.savez`, but the instances go in block by block."""
    bags = data.bags
    arrays = {"offsets": bags.offsets} | bag_arrays(data) | side_arrays(data)
    arrays |= {name: getattr(data, name) for name in ("feature_names", "task", "label_names")}
    if data.provenance:
        arrays["provenance"] = np.array(list(data.provenance.items()), dtype=str)
    if data.label_names and "labels" in arrays:
        # A wgi that knows only classes would take `labels` for those.
        arrays["targets"] = arrays.pop("labels")
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open("instances.npy", "w", force_zip64=True) as file:
            shape = (bags.n_instances, int(bags.n_features))
            header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
            npy.write_array_header_1_0(file, header)
            for _, values in as_type(pieces_of(bags), dtype):
                file.write(values.tobytes())
        for name, array in arrays.items():
            if array is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    npy.write_array(file, np.asarray(array), allow_pickle=False)
