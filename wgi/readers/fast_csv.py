"""pandas' parser on a block of regular CSV rows. Anything else gives None, and no explanation."""

import io
from collections.abc import Collection

import numpy as np
import pandas as pd

# Before 3.1, pandas' default parser can be wrong in a float's last bit.
_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOATS = {} if _PANDAS >= (3, 1) else {"float_precision": "round_trip"}


def parse_regular(
    block: bytes, lines: pd.Index, separator: str, decimal: str, width: int, features: Collection[int]
) -> pd.DataFrame | None:
    """The rows by line number, if each line is empty or one full row with numbers as its `features`."""
    chunk = None if separator == decimal else _with_pandas(block, separator, decimal, width, features)
    if chunk is None:
        return None
    if len(chunk) != len(lines):
        # pandas has skipped the empty lines.
        lines = lines[np.fromiter(map(bool, block.split(b"\n")), dtype=bool, count=len(lines))]
    return chunk.set_axis(lines) if len(chunk) == len(lines) else None


def _with_pandas(
    block: bytes, separator: str, decimal: str, width: int, features: Collection[int]
) -> pd.DataFrame | None:
    try:
        # The features' type is left open: told to expect floats, pandas reads True as 1.
        chunk = pd.read_csv(
            io.BytesIO(block),
            sep=separator,
            decimal=decimal,
            header=None,
            dtype={i: object for i in range(width) if i not in features},
            na_filter=False,
            skipinitialspace=b" " in block,
            low_memory=False,
            **_EXACT_FLOATS,
        )
    except (ValueError, OverflowError):
        return None
    kinds = [dtype.kind for dtype in chunk.dtypes]
    if len(kinds) < width or any(kinds[i] not in "iuf" for i in features):
        return None
    # pandas pads a short row with empty cells, and a separator at the end of each line adds a column.
    if width - 1 not in features and (chunk[width - 1] == "").any():
        return None
    return None if any((chunk[i] != "").any() for i in range(width, len(kinds))) else chunk
