"""From a table to a stream of bags."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from wgi.core.bags import Bags
from wgi.core.errors import InputError
from wgi.core.types import Ints
from wgi.datasets.dataset import Dataset
from wgi.io.faults import flag, naming, quoted
from wgi.io.options import Options
from wgi.io.roles import ID_KINDS, SHORT_CLOCKS, Kind, is_one_word, kind_of, plain
from wgi.io.stream import Piece, Stream
from wgi.io.tables.cells import as_number, is_list
from wgi.io.tables.columns import Columns, find_roles
from wgi.io.tables.instance_columns import InstanceColumns
from wgi.io.tables.keys import BagKeys
from wgi.io.tables.layout import is_marked
from wgi.io.tables.table import Table

_JUDGED_ROWS = 10_000
_NUMBERING_KINDS = (*ID_KINDS, Kind.COUNTER, Kind.FOLD)


def stream_table(table: Table, options: Options) -> Stream:
    columns = find_roles(table.heading, options)
    columns.require_bag()
    chunks = table.rows(columns)
    if words := _ambiguous_words(columns, options):
        first = next(chunks)
        named = columns
        columns = _settled_by_values(columns, words, first.head(_JUDGED_ROWS), table.decimal)
        chunks = chain([first], chunks) if columns == named else table.rows(columns)
    names = columns.feature_names()
    table.has_gaps |= bool(options.missing_labels)
    keys = BagKeys(table, columns)
    aside = InstanceColumns()

    def pieces() -> Iterator[Piece]:
        with naming(table.source):
            for chunk in chunks:
                values, rows = table.instances(chunk, columns)
                owners = keys.add(rows)
                aside.add(table, rows, columns, owners)
                yield owners, values

    def describe(bags: Bags) -> Dataset:
        with naming(table.source):
            data = Dataset(
                bags,
                feature_names=None if table.vector_length else names,
                roles={"format": table.notes["format"]} | columns.notes() | table.notes,
                provenance=table.provenance,
                **keys.fields(),
            )
            if table.notes["format"].startswith("CSV"):
                _refuse_commented_rows(data, columns, options)
            return aside.attach(data)

    n_values = table.n_rows * len(columns.features)
    return Stream(table.source, pieces(), describe, n_values, columns.spellings())


def _refuse_commented_rows(data: Dataset, columns: Columns, options: Options) -> None:
    """A line such as `#a,1,2` has the cells of a row, so it is one, unless a bag or class is `a`."""
    for role, values in (("bag", data.ids), ("label", data.labels)):
        if getattr(columns, role) != [0] or options.columns(f"{role}_column") or values is None:
            continue
        names = set(map(str, values.ravel().tolist()))
        if marked := sorted(name for name in names if is_marked(name) and name.lstrip("#% ") in names):
            raise InputError(
                f"the {role} {quoted(marked[0])} may be a row that was made a comment: remove such rows or, "
                f"if they are data, name the column with {flag(f'{role}_column')}"
            )


def _ambiguous_words(columns: Columns, options: Options) -> list[int]:
    """A single word may name a measurement as well as a role: `donor` in a molecule, `t`, or `y`."""
    heading = columns.heading
    words = [i for i in columns.by_name if i in columns.carried and _is_ambiguous(heading.name(i))]
    has_labels = columns.label or options.labels is not None
    if not has_labels or len(columns.features) < 2 or "x" in map(plain, heading.names or ()):
        return words
    asked = {i for column in options.feature_columns for i in heading.matches(column)}
    for position in set(columns.features) - asked:
        name = heading.name(position)
        is_known = position in heading.measured or name in (options.model_features or ())
        if plain(name) == "y" and not is_known:
            words.append(position)
    return words


def _is_ambiguous(name: str) -> bool:
    return is_one_word(name) and (kind_of(name) in _NUMBERING_KINDS or plain(name) in SHORT_CLOCKS)


def _settled_by_values(columns: Columns, words: list[int], rows: pd.DataFrame, decimal: str) -> Columns:
    """`columns`, where the first `rows` decide which of the `words` are features."""
    if any(is_list(rows[i].iloc[0]) for i in (*words, *columns.bag)):
        return columns
    bags = rows.groupby(columns.bag, observed=True, sort=False).ngroup().to_numpy()
    measured = {i for i in words if _is_measurement(columns.heading.name(i), rows[i], bags, decimal)}
    aside = set(words) - measured
    return replace(
        columns,
        features=sorted({*columns.features, *measured} - aside),
        carried=[i for i in dict.fromkeys([*columns.carried, *sorted(aside)]) if i not in measured],
        by_name=sorted({*columns.by_name, *aside} - measured),
    )


def _is_measurement(name: str, cells: pd.Series, bags: Ints, decimal: str) -> bool:
    numbers = [float(cell) if isinstance(cell, bool) else as_number(cell, decimal) for cell in cells.tolist()]
    values = pd.Series(numbers)
    if not np.isfinite(values).all():
        return False
    steps = values.groupby(bags).diff().dropna()
    kind = kind_of(name)
    if kind is None:
        # A `y` with one value a bag is a label.
        return steps.empty or bool(steps.any())
    if kind is Kind.CLOCK:
        return bool((steps < 0).any() or not steps.any())
    is_flag = kind is Kind.PERSON and values.isin([0, 1]).all() and steps.any()
    return bool(is_flag or (values % 1).any())
