"""CSV, TSV and Parquet: a row an instance, with its bag's id, label, split and group first."""

import csv
from pathlib import Path

import numpy as np

from wgi.core.types import Array
from wgi.datasets.dataset import Dataset
from wgi.readers.columns import SYNONYMS, Columns, Heading, candidates, feature_names, index_columns
from wgi.readers.faults import import_extra, quoted
from wgi.readers.options import Options
from wgi.text import for_spreadsheet
from wgi.writers.blocks import pieces_of

_KEPT_ELSEWHERE = "an .npz file or a shard folder keeps it"


def write_delimited(data: Dataset, path: Path, separator: str) -> None:
    keys, header = _columns(data)
    cells = [np.array([_cell(value) for value in values.tolist()], dtype=object) for values in keys.values()]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        writer.writerow(map(_cell, header))
        for owners, values in pieces_of(data.bags):
            # Python writes the shortest digits that read back as the same float.
            writer.writerows(zip(*(column[owners] for column in cells), *values.T.tolist(), strict=True))


def write_parquet(data: Dataset, path: Path) -> None:
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    keys, header = _columns(data)
    types = [arrow.from_numpy_dtype(values.dtype) for values in keys.values()]
    schema = arrow.schema(zip(header, types + [arrow.float64()] * data.bags.n_features, strict=True))
    with parquet.ParquetWriter(path, schema, use_dictionary=list(keys)) as writer:
        for owners, values in pieces_of(data.bags):
            columns = [*(column[owners] for column in keys.values()), *np.ascontiguousarray(values.T)]
            writer.write_table(arrow.table(columns, schema=schema))


def _columns(data: Dataset) -> tuple[dict[str, Array], list[str]]:
    """The role columns by bag, and a header that reads back with the same roles."""
    ids = np.arange(len(data.bags)) if data.ids is None else data.ids
    present = {"bag": ids, "label": data.labels, "split": data.split, "group": data.groups}
    keys = {role: values for role, values in present.items() if values is not None}
    for role, values in keys.items():
        if values.dtype.kind == "U" and (empty := values == "").any():
            raise ValueError(f"bag {np.argmax(empty)} has an empty {role} cell; {_KEPT_ELSEWHERE}")
    names = data.feature_names or [str(number) for number in range(data.bags.n_features)]
    header = [*keys, *names]

    heading = Heading(len(header), header)
    found = [i for role in SYNONYMS for i in candidates(heading, role, set(), Options())]
    if lost := [i for i in (*found, *index_columns(heading)) if i >= len(keys)]:
        raise ValueError(
            f"the feature {quoted(header[lost[0]])} would read back as another kind of column: "
            f"rename it; {_KEPT_ELSEWHERE}"
        )
    feature_names(heading, Columns({}, list(range(len(keys), len(header)))))
    return keys, header


def _cell(value: object) -> str:
    text = str(value)
    if text != text.strip() or "\r" in text or "\0" in text:
        raise ValueError(
            f"{quoted(text)} has spaces round it or a control character, and would not read back; "
            + _KEPT_ELSEWHERE
        )
    return for_spreadsheet(text)
