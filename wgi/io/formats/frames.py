"""Tables with typed columns: a DataFrame of pandas or polars, an Arrow table, and Parquet."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgi.core.errors import InputError
from wgi.datasets.dataset import Dataset
from wgi.io.faults import decoding, import_extra, require_count
from wgi.io.options import Options
from wgi.io.stream import as_type, pieces_of
from wgi.io.tables.cells import is_list
from wgi.io.tables.columns import Columns, Heading, find_roles
from wgi.io.tables.table import Table, written_columns, written_rows

ROW_NAME = "row {} (from 0)"
_PROVENANCE = b"wgi.provenance"


def frame_table(frame: pd.DataFrame) -> Table:
    """The named levels of the index follow the columns, and may take a role."""
    if frame.columns.nlevels > 1:
        raise InputError("its columns have several levels: flatten them first")
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    names = [str(name) for name in [*frame.columns, *levels]]
    chunk = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
    for position, dtype in chunk.dtypes.items():
        if _is_tensor(getattr(dtype, "pyarrow_dtype", None)):
            chunk[position] = _from_arrow(chunk[position].array.__arrow_array__().combine_chunks())
    for level in levels:
        chunk[chunk.shape[1]] = frame.index.get_level_values(level)
    heading = Heading(len(names), names, extras=range(frame.shape[1], len(names)))
    notes = {"format": "DataFrame"}
    return Table("DataFrame", heading, lambda _: iter([chunk]), len(frame), notes, ROW_NAME, from_text=False)


def open_frame(frame: pd.DataFrame, options: Options) -> Table:
    return _with_row_numbers(frame_table(frame), options)


def open_arrow(frame: Any, options: Options) -> Table:
    """`frame` is any table that gives an Arrow stream, as polars' does."""
    whole = import_extra("pyarrow", "parquet", "a DataFrame that is not pandas'").table(frame)
    return _arrow_table("DataFrame", "DataFrame", whole.schema, len(whole), whole.to_batches, options)


def open_parquet(path: Path, options: Options) -> Table:
    parquet = import_extra("pyarrow.parquet", "parquet")
    with decoding("a Parquet file"), parquet.ParquetFile(path) as file:
        schema = file.schema_arrow
        n_rows = file.metadata.num_rows
        provenance = json.loads((schema.metadata or {}).get(_PROVENANCE, "null"))
    # A cell may hold a list, which only the size of the file tells of.
    row_bytes = max(8 * len(schema), 2 * path.stat().st_size // (n_rows + 1))

    def batches() -> Iterator[Any]:
        # Without pre-buffering, memory does not grow with the size of the file or of its row groups.
        with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            yield from file.iter_batches(max(1, options.chunk_bytes // row_bytes))

    table = _arrow_table(str(path), "Parquet", schema, n_rows, batches, options)
    return replace(table, provenance=provenance)


def _arrow_table(
    source: str, kind: str, schema: Any, n_rows: int, batches: Callable[[], Any], options: Options
) -> Table:
    with decoding(f"a {kind} file"):
        names = list(schema.names)
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        # pandas stores a RangeIndex as its ends, not as a column.
        ranges = [level for level in index if isinstance(level, dict) and level["name"] not in (None, *names)]
        counters = {len(names): np.arange(level["start"], level["stop"], level["step"]) for level in ranges}
    names += [str(level["name"]) for level in ranges]
    extras = [i for i, name in enumerate(names) if name in index or i in counters]

    def column(batch: Any, position: int, first_row: int) -> Any:
        if position not in counters:
            return _from_arrow(batch.column(position))
        require_count(len(counters[position]), "row", f"its index {names[position]!r}", n_rows, "the table")
        return counters[position][first_row : first_row + len(batch)]

    def chunks(columns: Columns) -> Iterator[pd.DataFrame]:
        wanted = [i for i in columns.wanted if i < len(names)]
        start = 0
        remaining = iter(batches())
        while True:
            with decoding(f"a {kind} file"):
                if (batch := next(remaining, None)) is None:
                    return
                chunk = pd.DataFrame({i: column(batch, i, start) for i in wanted})
            yield chunk.set_axis(pd.RangeIndex(start, start + len(chunk)))
            start += len(chunk)

    heading = Heading(len(names), names, extras=extras)
    table = Table(source, heading, chunks, n_rows, {"format": kind}, ROW_NAME, from_text=False)
    return _with_row_numbers(table, options)


def _is_tensor(arrow_type: Any) -> bool:
    return getattr(arrow_type, "extension_name", None) == "arrow.fixed_shape_tensor"


def _from_arrow(column: Any) -> pd.Series:
    """pandas would flatten each tensor, and so make one instance of a bag."""
    if not _is_tensor(column.type) or column.null_count:
        return column.to_pandas()
    return pd.Series(list(column.to_numpy_ndarray()), dtype=object)


def _with_row_numbers(table: Table, options: Options) -> Table:
    """Rows that each hold a whole bag need no id, and `datasets` gives them none."""
    heading = table.heading
    if options.bag_column is not None:
        return table
    columns = find_roles(heading, options.only(heading.matches))
    if columns.bag:
        return table
    first = next(table.rows(columns)).iloc[0][columns.features]
    if not any(is_list(cell) and len(cell) and is_list(cell[0]) for cell in first):
        return table

    def chunks(columns: Columns) -> Iterator[pd.DataFrame]:
        for chunk in table.chunks(columns):
            yield chunk.join(chunk.index.to_series(name=heading.width))

    names = [*(heading.names or ()), "bag"]
    numbered = replace(heading, width=len(names), names=names, extras=[*heading.extras, heading.width])
    return replace(table, heading=numbered, chunks=chunks)


def write_parquet(data: Dataset, path: Path, dtype: str) -> None:
    arrow = import_extra("pyarrow", "parquet")
    parquet = import_extra("pyarrow.parquet", "parquet")
    keys, aside, header = written_columns(data)
    types = [values.dtype for values in (*keys.values(), *aside.values())] + [dtype] * data.bags.n_features
    schema = arrow.schema(zip(header, map(arrow.from_numpy_dtype, types), strict=True))
    if data.provenance:
        schema = schema.with_metadata({_PROVENANCE: json.dumps(data.provenance)})
    with parquet.ParquetWriter(path, schema, use_dictionary=list(keys)) as writer:
        for columns in written_rows(as_type(pieces_of(data.bags), dtype), keys.values(), aside.values()):
            writer.write_table(arrow.table(columns, schema=schema))
