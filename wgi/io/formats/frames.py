"""Tables with typed columns: a pandas DataFrame, and Parquet."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from wgi.core.errors import InputError
from wgi.datasets.dataset import Dataset
from wgi.io.faults import decoding, import_extra, require_count
from wgi.io.options import Options
from wgi.io.stream import as_type, pieces_of
from wgi.io.tables.columns import Columns, Heading, candidates
from wgi.io.tables.table import Table, written_columns, written_rows

BATCH_VALUES = 1 << 20
ROW_NAME = "row {} (from 0)"


def open_frame(frame: pd.DataFrame) -> Table:
    """The named levels of the index follow the columns, and may take a role."""
    if frame.columns.nlevels > 1:
        raise InputError("its columns have several levels: flatten them first")
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    names = [str(name) for name in [*frame.columns, *levels]]
    chunk = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
    for level in levels:
        chunk[chunk.shape[1]] = frame.index.get_level_values(level)
    heading = Heading(len(names), names, extras=range(frame.shape[1], len(names)))
    notes = {"format": "DataFrame"}
    return Table("DataFrame", heading, lambda _: iter([chunk]), len(frame), notes, ROW_NAME, from_text=False)


def open_parquet(path: Path, options: Options) -> Table:
    parquet = import_extra("pyarrow.parquet", "parquet")
    with decoding("a Parquet file"), parquet.ParquetFile(path) as file:
        names = file.schema_arrow.names
        n_rows = file.metadata.num_rows
        has_matrices = any(column.max_repetition_level == 2 for column in file.schema)
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    # pandas stores a RangeIndex as its ends, not as a column.
    ranges = [level for level in index if isinstance(level, dict) and level["name"] not in (None, *names)]
    # Rows that each hold a whole bag need no id, and `datasets` gives them none.
    has_ids = options.bag_column is not None or candidates(Heading(len(names), names), "bag", set(), options)
    if has_matrices and not has_ids and not ranges:
        ranges = [{"name": "bag", "start": 0, "stop": n_rows, "step": 1}]
    counters = {len(names): pd.RangeIndex(level["start"], level["stop"], level["step"]) for level in ranges}
    names += [str(level["name"]) for level in ranges]
    extras = [i for i, name in enumerate(names) if name in index or i in counters]
    heading = Heading(len(names), names, extras=extras)

    # A cell may hold a list, which only the size of the file tells of.
    width = max(len(names), path.stat().st_size // (4 * n_rows + 1))

    def column(batch: Any, position: int, first_row: int) -> Any:
        if position not in counters:
            return batch.column(position).to_pandas()
        require_count(len(counters[position]), "row", f"its index {names[position]!r}", n_rows, "the table")
        return counters[position][first_row : first_row + len(batch)].to_numpy()

    def chunks(columns: Columns) -> Iterator[pd.DataFrame]:
        wanted = columns.wanted
        start = 0
        # Without pre-buffering, memory does not grow with the size of the file or of its row groups.
        with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            batches = file.iter_batches(max(1, BATCH_VALUES // width))
            while True:
                with decoding("a Parquet file"):
                    if (batch := next(batches, None)) is None:
                        return
                    chunk = pd.DataFrame({i: column(batch, i, start) for i in wanted})
                yield chunk.set_axis(pd.RangeIndex(start, start + len(chunk)))
                start += len(chunk)

    return Table(str(path), heading, chunks, n_rows, {"format": "Parquet"}, ROW_NAME, from_text=False)


def write_parquet(data: Dataset, path: Path, dtype: str) -> None:
    arrow = import_extra("pyarrow", "parquet")
    parquet = import_extra("pyarrow.parquet", "parquet")
    keys, aside, header = written_columns(data)
    types = [values.dtype for values in (*keys.values(), *aside.values())] + [dtype] * data.bags.n_features
    schema = arrow.schema(zip(header, map(arrow.from_numpy_dtype, types), strict=True))
    with parquet.ParquetWriter(path, schema, use_dictionary=list(keys)) as writer:
        for columns in written_rows(as_type(pieces_of(data.bags), dtype), keys.values(), aside.values()):
            writer.write_table(arrow.table(columns, schema=schema))
