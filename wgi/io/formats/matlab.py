"""MATLAB files of plain arrays, and in the layouts of Andrews et al. and of MIProblems (PRTools)."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import io, sparse

from wgi.core.errors import InputError
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset
from wgi.io.faults import decoding, flag, listed
from wgi.io.formats.archive import Archive, read_archive
from wgi.io.options import BAG_AXES, Options
from wgi.io.stream import require_room
from wgi.io.tables.columns import Heading
from wgi.io.tables.table import Table

_NEGATIVE_AND_POSITIVE: list[set[Any]] = [{-1, 1}, {0, 1}, {"negative", "positive"}]
_ALIASES = {"x": "X", "Y": "y"}
# The first of these that a file has shows the number of bags.
_BY_BAG = ("labels", "y", "targets", "ids", "split", "groups")


def open_matlab(path: Path, options: Options) -> Table | Dataset:
    with decoding("a MATLAB file"), path.open("rb") as file:
        if io.matlab.matfile_version(file)[0] == 2:
            raise InputError("SciPy cannot read MATLAB 7.3 files: save it again with save(..., '-v7')")
        variables = {name: value for name, value in io.loadmat(file).items() if not name.startswith("__")}

    if {"features", "bag_ids"} <= set(variables):
        layout = "Andrews"
        features = variables["features"]
        with decoding("in Andrews' layout"):
            ids = _vector(variables["bag_ids"])
            labels = _vector(variables["labels"]) if "labels" in variables else None
        notes = {"bag": "bag_ids", "label": "labels"}
    elif found := [value for value in variables.values() if _has_fields(value, "data", "nlab", "ident")]:
        if len(found) > 1:
            raise InputError(f"it holds several data sets, among {listed(list(variables))}: save each alone")
        with decoding("in MIProblems' layout"):
            layout = "MIProblems"
            record = found[0][0, 0]
            features = record["data"]
            ids = _vector(record["ident"][0, 0]["milbag"])
            labels = _labels(record)
        notes = {"bag": "ident.milbag", "label": "nlab and lablist"}
    elif any(isinstance(value, io.matlab.MatlabOpaque) for value in variables.values()):
        raise InputError(
            "it holds an opaque MATLAB object, such as a table, a categorical or a string array, which SciPy "
            "cannot read: in MATLAB, save plain arrays instead, with cellstr for text"
        )
    else:
        return _plain_arrays(variables, path, options)
    options.allow_only(f"a MATLAB file in the {layout} layout")
    return _table(path, features, ids, labels, {"format": f"MATLAB, {layout} layout"} | notes)


def _plain_arrays(variables: dict[str, Any], path: Path, options: Options) -> Dataset:
    """Read as an .npz file is, once the arrays have NumPy's shapes and the bags are on the first axis."""
    for alias, name in _ALIASES.items():
        if alias in variables and name not in variables and alias != options.features_key:
            variables[name] = variables.pop(alias)
    members = {name: partial(_as_numpy, name, value) for name, value in variables.items()}
    archive = Archive(members, path)
    if key := archive.whole_key(options):
        parts = [{name: name for name in members} | {"X": key}]
    else:
        parts = list(archive.parts().values())
    for keys in parts:
        members[keys["X"]] = partial(_numbers, keys["X"], variables[keys["X"]])
    cubes = {keys["X"]: archive.load(keys["X"]) for keys in parts}
    if options.bag_axis == "last":
        # MATLAB drops a last axis of length 1.
        cubes = {key: np.atleast_3d(cube) for key, cube in cubes.items()}
    if any(cube.ndim != 3 for cube in cubes.values()):
        return read_archive(members, path, options, "MATLAB, plain arrays")

    by_bag = {keys["X"]: next((keys[name] for name in _BY_BAG if name in keys), "") for keys in parts}
    by_bag = {key: name for key, name in by_bag.items() if name}
    axis = _bag_axis({key: cube.shape for key, cube in cubes.items()}, by_bag, archive, options)
    for key, cube in cubes.items():
        members[key] = partial(np.moveaxis, cube, axis, 0)
        if key in by_bag and len(labels := archive.load(by_bag[key])) != cube.shape[axis]:
            members[by_bag[key]] = partial(np.transpose, labels)
    data = read_archive(members, path, options, "MATLAB, plain arrays")
    return replace(data, roles=data.roles | {"axes": f"the bags are on the {BAG_AXES[axis]} axis"})


def _bag_axis(
    shapes: dict[str, tuple[int, ...]], by_bag: dict[str, str], archive: Archive, options: Options
) -> int:
    """`by_bag` has, for the key of a 3-D array, that of an array with an entry a bag, such as its labels."""
    if options.bag_axis is not None:
        return BAG_AXES.index(options.bag_axis)
    counts = {key: archive.load(name).shape for key, name in by_bag.items()}
    axes = [axis for axis in range(3) if all(shapes[key][axis] in counts[key] for key in counts)]
    if len(axes) == 1:
        return axes[0]
    sizes = {key: " x ".join(map(str, shape)) for key, shape in shapes.items()}
    remedy = f"give one of {listed([BAG_AXES[axis] for axis in axes])} as {flag('bag_axis')}"
    if not counts:
        key = next(iter(shapes))
        raise InputError(
            f"{key} is {sizes[key]}, and no variable y or labels shows the axis of the bags: {remedy}"
        )
    found = "; ".join(f"{key} is {sizes[key]} and {by_bag[key]} has shape {counts[key]}" for key in counts)
    if not axes:
        raise InputError(f"no axis has an entry for each bag (trial): {found}")
    raise InputError(f"{found}, so several axes could have the bags (trials): {remedy}")


def _numbers(name: str, value: Any) -> Array:
    with decoding("a MATLAB file"):
        array = _dense(value)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} is no array of real numbers, but a cell array, a struct, text or complex")
    return array


def _as_numpy(name: str, value: Any) -> Array:
    """MATLAB has no vectors or scalars, but matrices with one row or column."""
    with decoding("a MATLAB file"):
        array = _dense(value)
    cells = list(array.flat) if array.dtype == object else []
    if (
        any(np.size(cell) > 1 or np.asarray(cell).dtype.kind not in "biufU" for cell in cells)
        or array.dtype.names
    ):
        raise InputError(f"{name} must be numbers, text, or a cell array with one of those in each cell")
    if name == "task":
        return _vector(array).squeeze()
    is_vector = array.ndim == 1 or (array.ndim == 2 and 1 in array.shape)
    if is_vector:
        return _vector(array)
    return _vector(array).reshape(array.shape) if cells else array


def _table(path: Path, features: Any, ids: Array, labels: Array | None, notes: dict[str, str]) -> Table:
    if features.ndim != 2 or features.dtype.kind not in "biuf":
        raise InputError("its features are not a matrix of real numbers")
    n_rows, width = features.shape
    for name, values in (("bag ids", ids), ("labels", labels)):
        if values is not None and len(values) != n_rows:
            raise InputError(f"it has {n_rows} instances but {len(values)} {name}")
    require_room(2 * n_rows * width, path)
    with decoding("a MATLAB file"):
        chunk = pd.DataFrame(_dense(features).astype(np.float64), index=pd.RangeIndex(1, n_rows + 1))
    chunk[width] = ids
    fixed = {"bag": width}
    if labels is None:
        del notes["label"]
    else:
        fixed["label"] = width + 1
        chunk[width + 1] = labels
        if set(labels.tolist()) in _NEGATIVE_AND_POSITIVE:
            # These files label instances, by the rule that one positive instance makes a positive bag.
            by_bag = chunk.groupby(width, dropna=False)[width + 1].transform("max")
            if (by_bag != labels).any():
                notes["label"] += ": a bag is positive if one of its instances is"
            chunk[width + 1] = by_bag
    heading = Heading(chunk.shape[1], fixed=fixed)
    return Table(str(path), heading, lambda _: iter([chunk]), n_rows, notes, "instance {}", from_text=False)


def _has_fields(value: Any, *names: str) -> bool:
    return isinstance(value, np.ndarray) and set(names) <= set(value.dtype.names or ())


def _dense(values: Any) -> Array:
    if not sparse.issparse(values):
        return np.asarray(values)
    # Damaged indices would otherwise be followed out of the array.
    values.check_format(full_check=True)
    return values.toarray()


def _vector(values: Any) -> Array:
    """A row, a column or a cell array. MATLAB pads text, and stores whole numbers as floats."""
    vector = _dense(values).ravel()
    if vector.dtype == object:
        vector = np.array([cell.item() if cell.size else "" for cell in vector])
    if vector.dtype.kind == "U":
        return np.strings.strip(vector)
    if vector.dtype.kind == "c" or not np.all(np.abs(vector) < 2.0**63):
        return vector
    return vector.astype(np.int64) if np.all(vector % 1 == 0) else vector


def _labels(record: Any) -> Array | None:
    lists = record["lablist"]
    numbers = record["nlab"]
    current = 0
    if lists.dtype == object and lists.ndim == 2 and lists.shape[1] == 4:
        # PRTools keeps a row for each labelling, and in the last row which of them is in use.
        current = int(lists[-1, 1].item()) - 1
        lists = lists[current, 0]
    classes = _vector(lists)
    numbers = _vector(numbers[:, current])
    if not numbers.any():
        return None
    if (bad := (numbers < 1) | (numbers > len(classes))).any():
        raise InputError(f"instance {np.argmax(bad) + 1} has no label")
    return classes[numbers - 1]
