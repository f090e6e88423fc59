"""Labels, and perhaps splits and groups, from a second table with a row a bag or a row a part of one."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from wgi.core.errors import InputError, warn
from wgi.core.types import Array, Ints
from wgi.datasets.dataset import Dataset, ids_of, joined_bags, with_gaps
from wgi.io.faults import counted, flag, listed, naming
from wgi.io.notes import loosely, warn_of_spare_ids, warn_of_spellings
from wgi.io.options import TWO_TABLES_HINT, Options
from wgi.io.tables.cells import looks_numeric, names_nobody
from wgi.io.tables.columns import MAYBE_FILES, PATIENTS, SURELY_FILES, SYNONYMS, Columns, Heading, find_roles
from wgi.io.tables.keys import FIELDS, BagKeys, id_cells, taken
from wgi.io.tables.table import Table


class LabelFile:
    """Read at once, so that a fault in it shows before a long pass over the data."""

    def __init__(self, table: Table, options: Options, shares_bag_column: bool) -> None:
        self.source = table.source
        self._columns = columns = _find_columns(table.heading, options)
        # Only a bag column that the user chose, and the data lack, can be wider than the data's own.
        self._may_join = options.bag_column is not None and not shares_bag_column
        self._spare = [
            i for i in columns.features if self._may_join or table.heading.is_called(i, MAYBE_FILES)
        ]
        chunks = table.rows(replace(columns, features=[], spare=[*self._spare, *columns.spare_ids]))
        # As objects, the cells of one chunk are not cast to the type of another's.
        self._cells = pd.concat(chunk.astype(object) for chunk in chunks)
        self._table = replace(table, has_gaps=True)
        bag = columns.roles["bag"]
        group = columns.roles.get("group")
        is_guess = group is not None and options.group_column is None
        self._groups_are_patients = is_guess and table.heading.is_called(columns.roles["group"], PATIENTS)
        # Patients who are all called `NA` are not one patient.
        is_person = self._may_join or table.heading.is_person(bag)
        for position in [bag] * is_person + [group] * self._groups_are_patients:
            self._cells.loc[self._cells[position].map(names_nobody), position] = None
        keys = self._keys(replace(columns, spare=columns.spare_ids))
        self._fields = keys.fields(self._groups_are_patients)
        self._spare_ids = keys.spare_ids()
        notes = replace(columns, dropped=[]).notes()
        self._notes = {role: f"{title} of {table.source}" for role, title in notes.items()}

    def _keys(self, columns: Columns, group_noun: str = "") -> BagKeys:
        """Those of the rows that have an id. A patient without a slide has none."""
        keys = BagKeys(self._table, columns, group_noun)
        ids = self._cells[columns.roles["bag"]]
        is_blank = ids.isna() | (ids.astype(str).str.strip() == "")
        if is_blank.any():
            place = self._table.place(ids.index[is_blank.argmax()], ids.name)
            if is_blank.all():
                raise InputError(f"{place}: the bag id is missing")
            text = f"has {counted(int(is_blank.sum()), 'row')} with no id, left out; the first is {place}."
            warn(f"{self.source} {text}")
        keys.add(self._cells[~is_blank])
        return keys

    def attach(self, data: Dataset) -> Dataset:
        """Match by id, or by position from 0 where the data have no ids."""
        notes = {role: note for role, note in self._notes.items() if FIELDS.get(role) in self._fields}
        with naming(self.source):
            if data.groups is not None and self._groups_are_patients:
                del notes["group"]
            for role in notes:
                if getattr(data, FIELDS[role]) is not None:
                    raise InputError(
                        f"it gives each bag's {role}, but so do the data "
                        f"({data.roles.get(role, data.name)}): use one, as by reading a subfolder alone, "
                        f"or by leaving out a column with {flag('drop_columns')}"
                    )
            if (position := self._column_of_ids(data)) == self._columns.roles["bag"]:
                rows = self._rows(self._fields["ids"], data, position)
            else:
                data, rows = self._joined(data, position)
        if "label" not in notes and data.labels is None:
            note = f"{self.source} gives no labels: their column is blank or absent."
            warn(note + f" {TWO_TABLES_HINT}" * ("group" in notes))
        found = rows >= 0
        fields: dict = {name: self._fields[name] for name in ("task", "label_names") if name in self._fields}
        for role in notes:
            values = self._fields[FIELDS[role]]
            if role == "label":
                fields["labels"] = with_gaps(values[rows[found]], found, fields["task"])
            else:
                fields[FIELDS[role]] = taken(values, rows)
        data = replace(data, roles=data.roles | notes, **fields)
        warn_of_spare_ids(data, self._spare_ids.reindex(rows))
        return data

    def _rows(self, own_ids: Array, data: Dataset, position: int) -> Ints:
        """The place of each bag among `own_ids`, or −1."""
        ids = ids_of(data)
        title = self._table.heading.title(position)
        rows, respelled = match_ids(own_ids, ids)
        lacking = ids[rows < 0].tolist()
        unused = np.delete(own_ids, rows[rows >= 0]).tolist()
        if len(lacking) == len(ids):
            hint = f". {TWO_TABLES_HINT}" * self._table.heading.is_person(position)
            raise InputError(
                f"no id in {title} ({listed(unused, 3)}) is that of a bag ({listed(lacking, 3)}): "
                f"choose the column with {flag('bag_column')}{hint}"
            )
        if data.ids is None and (lacking or unused):
            # A table that counts from 1 would give each bag the label of its neighbour.
            fault = f"has no label for bag {listed(lacking, 3)}"
            fault = fault if lacking else f"labels a bag that the data lack: {listed(unused, 3)}"
            raise InputError(f"it {fault}; bags without ids are numbered from 0, and each needs a row")
        for found, message in (
            (unused, "has {} with no bag in the data, left out: {}."),
            (lacking, "lacks {} that the data have: {}."),
            (respelled, "has {} matched to a bag despite another case or leading zeros: {}."),
        ):
            if found:
                text = message.format(counted(len(found), "id"), listed(found))
                warn(f"{self.source} {text}")
        return rows

    def _column_of_ids(self, data: Dataset) -> int:
        """The column that lists the data's own ids: the bag column, or one of the files that it joins."""
        heading = self._table.heading
        bag = self._columns.roles["bag"]
        if data.ids is None or not self._spare:
            return bag
        cells = {}
        rows = {}
        counts = {}
        for i in (bag, *self._spare):
            cells[i], first_rows = id_cells(self._table, self._cells[i])
            rows[i] = np.append(first_rows, -1)[match_ids(cells[i], data.ids)[0]]
            counts[i] = int((rows[i] >= 0).sum())

        def lists_files(i: int) -> bool:
            if heading.is_called(i, SURELY_FILES) and heading.is_called(bag, PATIENTS):
                # Patients and slides may both be numbered from 1.
                return counts[i] >= counts[bag]
            # An age or a count can match numbered files by chance.
            is_text = not counts[bag] and not all(looks_numeric(str(cell)) for cell in cells[i])
            return counts[i] > counts[bag] and (heading.is_called(i, MAYBE_FILES) or is_text)

        others = [i for i in self._spare if counts[i] and not np.array_equal(rows[i], rows[bag])]
        used = max(filter(lists_files, others if self._may_join else ()), key=counts.__getitem__, default=bag)
        for i in (bag, *others):
            is_rival = i == bag or heading.is_called(i, SURELY_FILES) or counts[i] > counts[used]
            if is_rival and counts[i] >= counts[used] > 0 and not np.array_equal(rows[i], rows[used]):
                warn(
                    f"In {self.source}, both {heading.title(used)} and {heading.title(i)} could list the "
                    "bags' ids, and they disagree. The first is used: if that is wrong, remove that column."
                )
        return used

    def _joined(self, data: Dataset, position: int) -> tuple[Dataset, Ints]:
        """`data` with a bag for each id of the bag column, and that id's place."""
        heading = self._table.heading
        own_ids = self._fields["ids"]
        warn_of_spellings(own_ids, f"ids of {self.source}")
        bag = self._columns.roles["bag"]
        files = self._keys(Columns(heading, {"bag": position, "group": bag}, []), heading.name(bag))
        parts = files.fields(self._groups_are_patients)
        listed_as = self._rows(parts["ids"], data, position)
        rows = np.where(listed_as < 0, -1, pd.Index(own_ids).get_indexer(parts["groups"])[listed_as])
        # A file that the table lacks stays a bag of its own.
        owners, keys = pd.factorize(np.where(rows < 0, -1 - np.arange(len(rows)), rows))
        ids = own_ids[keys.clip(0)]
        if (keys < 0).any():
            ids = np.where(keys < 0, ids_of(data)[(-1 - keys).clip(0)].astype(str), ids.astype(str))
        joined = joined_bags(data, owners, ids, heading.carried_name(position))
        note = f"{self._notes['bag']}, joining {counted(len(data.bags), 'part')} by {heading.title(position)}"
        return replace(joined, roles=data.roles | {"bag": note}), keys.clip(-1)


def _find_columns(heading: Heading, options: Options) -> Columns:
    """`features` are the columns that have no role."""
    found = find_roles(heading, options)
    roles = dict(found.roles)
    spare = list(found.features)
    if heading.names is None and heading.width == 2 and not roles:
        roles["bag"] = spare.pop(0)
    is_pair = heading.width == 2 and heading.is_called(0, SYNONYMS["bag"]) and not options.columns()
    if is_pair and heading.is_called(1, ["patient"]):
        # Beside `bag`, this says who is ill rather than who it is.
        spare.append(roles.pop("group"))
    if "bag" in roles and "label" not in roles:
        labels = [position for position in spare if not heading.is_called(position, MAYBE_FILES)]
        if len(labels) == 1 or (labels and options.task == "multilabel"):
            # Telling speakers apart is a task too, so this is no error.
            if labels[0] in found.spare_ids and (name := heading.name(labels[0])).lower().endswith("id"):
                advice = f"if they are groups, give {flag('group_column')}"
                warn(f"For want of a label column, {name!r} gives the labels: {advice}.")
            spare = [position for position in spare if position not in labels]
            return Columns(heading, roles | {"label": labels[0]}, spare, labels=labels, task=found.task)
        if not labels and (len(roles) > 1 or (spare and options.bag_column is not None)):
            # Without labels, a table still gives groups or a split, or joins files.
            return Columns(heading, roles, spare)
    elif "label" in roles and "bag" not in roles and (len(spare) == 1 or (not heading.names and 0 in spare)):
        roles["bag"] = spare.pop(0)
    if lacking := [role for role in ("bag", "label") if role not in roles]:
        among = f" among {listed(heading.names, 12)}" if heading.names else ""
        raise InputError(
            f"its {lacking[0]} column is not clear{among}: head the columns 'bag' and 'label', "
            f"or name them with {flag('bag_column')} and {flag('label_column')}"
        )
    return Columns(heading, roles, spare, labels=found.labels, task=found.task)


def _without_suffix(name: str) -> str:
    return re.sub(r"\.[A-Za-z]\w{1,3}$", "", name)


def _file_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


# How the table's ids and the bags' are spelled for each try. A corpus lists `dog.wav` for the bag `dog`.
_SPELLINGS: list[tuple[Callable[[str], str], Callable[[str], str]]] = [
    (str, str),
    (_without_suffix, str),
    (lambda name: _without_suffix(_file_name(name)), str),
    (lambda name: _without_suffix(_without_suffix(_file_name(name))), str),
    (str, _without_suffix),
    (loosely, loosely),
    (lambda name: loosely(_without_suffix(_file_name(name))), loosely),
]


def match_ids(own_ids: Array, ids: Array) -> tuple[Ints, list[str]]:
    """Each bag's place among `own_ids`, or −1; and those of them that matched only loosely."""
    if own_ids.dtype.kind != "U" and ids.dtype.kind != "U":
        return pd.Index(own_ids).get_indexer(ids), []
    own_ids = own_ids.astype(str)
    ids = ids.astype(str)
    rows = np.full(len(ids), -1)
    respelled = []
    for spell_own, spell in _SPELLINGS:
        free = np.delete(np.arange(len(own_ids)), rows[rows >= 0])
        left = _alone(own_ids, free, spell_own)
        right = _alone(ids, np.flatnonzero(rows < 0), spell)
        for name in filter(right.__contains__, left):
            rows[right[name]] = left[name]
            respelled += [own_ids[left[name]]] * (spell is loosely)
    return rows, respelled


def _alone(ids: Array, positions: Ints, spell: Callable[[str], str]) -> dict[str, int]:
    """The positions by spelling, without those that share one."""
    names = pd.Index(list(map(spell, ids[positions].tolist())), dtype=object)
    return pd.Series(positions, names)[~names.duplicated(keep=False)].to_dict()
