"""Single cells: a cytometer's .fcs file, which is one bag, and AnnData's .h5ad, which holds many."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from wgi.core.errors import InputError
from wgi.datasets.carried import flat_columns
from wgi.io.faults import decoding, flag, import_extra, listed
from wgi.io.formats.frames import ROW_NAME, frame_table
from wgi.io.options import Options
from wgi.io.tables.columns import KEY_ROLES, Columns, Heading, find_roles
from wgi.io.tables.table import Table


def open_fcs(path: Path) -> tuple[Table, dict[str, str]]:
    """The events by channel, on the linear scale that the file states; and each channel's marker."""
    flowio = import_extra("flowio", "fcs")
    with decoding("an FCS file"):
        _require_readable(flowio.FlowData(str(path), only_text=True, nextdata_offset=0).text)
        # Many instruments state the end of the data one byte too far.
        file = flowio.FlowData(str(path), ignore_offset_error=True)
        # Floats are linear by the standard, whatever $PnE an instrument has left beside them.
        for channel in file.channels.values() if file.data_type.upper() != "I" else ():
            channel["pne"] = (0.0, 0.0)
        events = file.as_array()
    if len(events) != file.event_count:
        raise InputError(f"it states {file.event_count:,} events, but holds {len(events):,}")
    if file.data_type.upper() == "F" and np.array_equal(events, narrow := events.astype(np.float32)):
        events = narrow
    table = frame_table(pd.DataFrame(events, columns=file.pnn_labels))
    heading = replace(table.heading, carried=[] if file.time_index is None else [file.time_index])
    markers = {channel: name for channel, name in zip(file.pnn_labels, file.pns_labels, strict=True) if name}
    return replace(table, heading=heading, row_name="event {} (from 0)"), markers


def _require_readable(keywords: dict[str, str]) -> None:
    """flowio reads other values of these keywords as wrong numbers, or fails as if the file were damaged."""
    if int(keywords.get("nextdata", 0)):
        raise InputError("it holds several data sets ($NEXTDATA): export each as a file of its own")
    kind = keywords["datatype"].upper()
    readable = {
        # flowio takes an order that it does not know for the machine's own.
        "byteord": r"4,3,2,1|2,1|\s*1(, ?2(, ?3, ?4(,5,6,7,8)?)?)?\s*",
        "mode": r"L\s*",
        "datatype": "[IFD]",
        r"p\d+datatype": kind,
        r"p\d+b": r"\s*0*(8|16|32)\s*" if kind == "I" else ".*",
    }
    for (keyword, value), (name, pattern) in product(keywords.items(), readable.items()):
        if re.fullmatch(name, keyword) and not re.fullmatch(pattern, value.upper()):
            raise InputError(f"flowio cannot read its ${keyword.upper()}, {value!r}: export it as floats")


def open_h5ad(path: Path, options: Options) -> Table:
    """The columns of `obs`, which may take a role but are no features; then `spatial`, and the features."""
    read_elem = import_extra("anndata.io", "anndata").read_elem
    key = options.features_key or "X"
    with _opened(path) as file, decoding("an AnnData file"):
        own_obs = read_elem(file["obs"])
        names = _features(file, key)[1]
        has_places = "obsm/spatial" in file and key != "spatial"
        places = {"spatial": np.asarray(read_elem(file["obsm/spatial"]))} if has_places else {}
    obs = own_obs.reset_index(drop=own_obs.index.name in own_obs)
    n_features = len(names)
    # The cells' own names come last, so that a position is one among the columns of `obs`.
    obs = obs[[*own_obs.columns, *obs.columns.difference(own_obs.columns)]]
    annotations = Heading(obs.shape[1], [str(name) for name in obs.columns])
    # An option may also name a feature, or a column of the file of labels.
    own = options.only(annotations.matches, "drop_columns", "carry_columns", "feature_columns")
    if options.labels is not None:
        own = own.only(annotations.matches, "bag_column")
    found = find_roles(annotations, own)
    found.require_bag()
    obs = pd.concat([obs, pd.DataFrame(flat_columns(places), index=obs.index)], axis=1)
    heading = Heading(
        obs.shape[1] + n_features,
        [*map(str, obs.columns), *names],
        fixed={role: getattr(found, role) for role in KEY_ROLES},
        extras=range(obs.shape[1]),
        carried=range(annotations.width, obs.shape[1]),
        measured=range(obs.shape[1], obs.shape[1] + n_features),
    )

    def chunks(_: Columns) -> Iterator[pd.DataFrame]:
        step = max(1, options.chunk_bytes // (8 * n_features))
        with _opened(path) as file:
            matrix = _features(file, key)[0]
            # Rows of a matrix that is stored by column would each cost a reading of the whole.
            with decoding("an AnnData file"):
                matrix = matrix[:].tocsr() if getattr(matrix, "format", None) == "csc" else matrix
            for start in range(0, len(obs), step):
                with decoding("an AnnData file"):
                    rows = matrix[start : start + step]
                    part = obs.iloc[start : start + step]
                    values = pd.DataFrame(rows.toarray() if sparse.issparse(rows) else rows, part.index)
                yield pd.concat([part, values], axis=1).set_axis(range(heading.width), axis=1)

    notes = {"format": f"AnnData, features from {key!r}"}
    return Table(str(path), heading, chunks, len(obs), notes, ROW_NAME, from_text=False, has_gaps=True)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """As plain HDF5, since even anndata's backed mode loads every layer."""
    anndata = import_extra("anndata", "anndata")
    h5py = import_extra("h5py", "anndata")
    with decoding("an AnnData file"):
        file = h5py.File(path, "r")
        if "encoding-type" not in file["obs"].attrs:
            # Only `read_h5ad` knows the layout from before anndata 0.7.
            file = h5py.File(io.BytesIO(), "w")
            anndata.io.write_elem(file, "/", anndata.read_h5ad(path))
    with file:
        yield file


def _features(file: Any, key: str) -> tuple[Any, list[str]]:
    """The matrix, still on disk, and the names of its columns."""
    elements = import_extra("anndata.io", "anndata")
    places = {name: f"{group}/{name}" for group in ("layers", "obsm") for name in file.get(group, ())}
    place = "X" if key == "X" and "X" in file else places.get(key)
    if place is None or getattr(file[place], "shape", ())[1:] == (0,):
        raise InputError(
            f"it has no features under {key!r}; {flag('features_key')} takes X, or a key of obsm or layers: "
            + (listed(list(places)) or "it has none")
        )
    if (matrix := file[place]).attrs.get("encoding-type") == "dataframe":
        frame = elements.read_elem(matrix)
        return frame.to_numpy(), [str(name) for name in frame.columns]
    matrix = matrix if hasattr(matrix, "shape") else elements.sparse_dataset(matrix)
    if place.startswith("obsm/"):
        return matrix, [f"{key}_{number}" for number in range(matrix.shape[1])]
    return matrix, [str(name) for name in elements.read_elem(file["var"]).index]
