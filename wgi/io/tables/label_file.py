"""Labels, and perhaps splits and groups, from a second table with a row a bag."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from wgi.datasets.dataset import Dataset, ids_of
from wgi.io.faults import counted, flag, naming, quoted
from wgi.io.options import Options
from wgi.io.tables.columns import Columns, Heading, find_roles
from wgi.io.tables.keys import FIELDS, BagKeys
from wgi.io.tables.table import Table


class LabelFile:
    """Read at once, so that a fault in it shows before a long pass over the data."""

    def __init__(self, table: Table, options: Options) -> None:
        self.source = table.source
        columns = _find_columns(table.heading, options)
        keys = BagKeys(table, columns)
        for chunk in table.rows(columns):
            keys.add(chunk)
        self._fields = keys.fields()
        notes = columns.notes(table.heading)
        self._notes = {role: f"{title} of {table.source}" for role, title in notes.items() if role != "bag"}

    def attach(self, data: Dataset) -> Dataset:
        """Match by id, or by position from 0 where the data have no ids."""
        ids = ids_of(data)
        own_ids = self._fields["ids"]
        if ids.dtype.kind == "U" or own_ids.dtype.kind == "U":
            ids, own_ids = ids.astype(str), own_ids.astype(str)
            if not np.isin(own_ids, ids).any():
                own_ids = _without_file_suffixes(own_ids)
        rows = pd.Index(own_ids).get_indexer(ids)
        with naming(self.source):
            for role in self._notes:
                if getattr(data, FIELDS[role]) is not None:
                    raise ValueError(
                        f"it gives each bag's {role}, but so do the data "
                        f"({data.roles.get(role, data.name)}): "
                        f"use one, as by leaving out a column with {flag('drop_columns')}"
                    )
            if (missing := rows < 0).any():
                raise ValueError(f"it has no label for bag {_first_of(ids[missing])}")
            if len(own_ids) > len(ids):
                raise ValueError(f"it labels a bag that the data lack: {_first_of(np.delete(own_ids, rows))}")
        fields = {FIELDS[role]: self._fields[FIELDS[role]][rows] for role in self._notes}
        fields |= {name: self._fields[name] for name in ("task", "label_names")}
        return replace(data, roles=data.roles | self._notes, **fields)


def _without_file_suffixes(ids: np.ndarray) -> np.ndarray:
    """A corpus lists `dog.wav`, while the bag made of it is `dog`."""
    stems = [re.sub(r"\.[A-Za-z]\w{1,3}$", "", name) for name in ids.tolist()]
    return np.array(stems) if len(set(stems)) == len(stems) else ids


def _first_of(ids: np.ndarray) -> str:
    return quoted(ids[0]) + f" (and {counted(len(ids) - 1, 'other')})" * (len(ids) > 1)


def _find_columns(heading: Heading, options: Options) -> Columns:
    if options.bag_column is not None and not heading.matches(options.bag_column):
        options = replace(options, bag_column=None)
    found = find_roles(heading, options)
    roles, spare = dict(found.roles), list(found.features)
    if heading.names is None and heading.width == 2 and not roles:
        roles["bag"] = spare.pop(0)
    if options.task == "multilabel" and "bag" in roles and "label" not in roles and spare:
        return Columns(roles | {"label": spare[0]}, [], labels=spare, task=options.task)
    lacking = [role for role in ("bag", "label") if role not in roles]
    if len(lacking) == 1 and (
        len(spare) == 1 or (lacking == ["bag"] and heading.names is None and 0 in spare)
    ):
        roles[lacking.pop()] = spare[0]
    if lacking:
        raise ValueError(
            f"its {lacking[0]} column is not clear: head the columns 'bag' and 'label', "
            f"or name them with {flag('bag_column')} and {flag('label_column')}"
        )
    return Columns(roles, [], labels=found.labels or [roles["label"]], task=found.task)
