"""MATLAB files in the layouts of Andrews et al. and of MIProblems (PRTools)."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import io, sparse

from wgi.core.errors import InputError
from wgi.core.types import Array
from wgi.io.faults import decoding, listed
from wgi.io.stream import require_room
from wgi.io.tables.columns import Heading
from wgi.io.tables.table import Table

_NEGATIVE_AND_POSITIVE: list[set[Any]] = [{-1, 1}, {0, 1}, {"negative", "positive"}]


def open_matlab(path: Path) -> Table:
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
            "it holds an opaque MATLAB object, which SciPy cannot read: "
            "in MATLAB, save the arrays features, bag_ids and labels instead"
        )
    else:
        raise InputError(
            "it has neither Andrews' features and bag_ids nor a MIProblems data set, "
            f"but {listed(list(variables)) or 'nothing'}"
        )
    return _table(path, features, ids, labels, {"format": f"MATLAB, {layout} layout"} | notes)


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
        vector = np.array([cell.item() for cell in vector])
    if vector.dtype.kind == "U":
        return np.strings.strip(vector)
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
