"""Labels, and perhaps splits and groups, from a second table with a row a bag or a row a part of one."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from wgi.core.errors import InputError, warn
from wgi.core.types import Array, Ints
from wgi.datasets.carried import Carried, Runs, storages_of
from wgi.datasets.dataset import Dataset, ids_of, joined_bags, with_gaps
from wgi.io.faults import counted, flag, listed, naming
from wgi.io.options import TWO_TABLES_HINT, Column, Options
from wgi.io.roles import Kind, is_one_word, plain
from wgi.io.rules.fields import plain_array
from wgi.io.rules.groups import offer_ids
from wgi.io.tables.cells import is_list, looks_numeric, names_nobody
from wgi.io.tables.columns import Columns, Heading, find_roles, is_position
from wgi.io.tables.keys import FIELDS, BagKeys, Key, taken
from wgi.io.tables.matching import count_differently, match_ids
from wgi.io.tables.table import Table


class LabelFile:
    """Read at once, so that a fault in it shows before a long pass over the data."""

    def __init__(
        self, table: Table, options: Options, shares_bag_column: bool, ignored: Sequence[Column]
    ) -> None:
        """`shares_bag_column` says that the data have `bag_column` too. `ignored` are the dropped columns."""
        self.source = table.source
        heading = table.heading
        if shares_bag_column and not all(map(heading.matches, options.columns("bag_column"))):
            options = replace(options, bag_column=None)
        columns = _find_columns(heading, options, ignored)
        self._is_chosen = options.bag_column is not None
        # Only a bag column that the user chose, and the data lack, can be wider than the data's own.
        self._may_join = self._is_chosen and not shares_bag_column and len(columns.bag) == 1
        self._columns = columns
        # As objects, the cells of one chunk are not cast to the type of another's.
        self._cells = pd.concat(chunk.astype(object) for chunk in table.rows(columns))
        self._table = replace(table, has_gaps=True)
        # Patients who are all called `NA` are not one patient.
        for position in columns.bag:
            if self._may_join or heading.kind(position) is Kind.PERSON:
                self._cells.loc[self._cells[position].map(names_nobody), position] = None
        keys = BagKeys(self._table, columns)
        rows = self._rows_with_ids(columns.bag)
        self._ids = self._ids_by_bag(rows, keys.add(rows))
        self._fields = keys.fields()
        self._carried = {}
        for name in options.carry_columns:
            own = BagKeys(self._table, Columns(heading=heading, bag=columns.bag, group=heading.matches(name)))
            own.keys[0].noun = "fold"
            own.add(rows)
            self._carried[str(name)] = own.fields()["groups"]
        # Reports show the roles, so they name no folder.
        self._name = os.path.basename(table.source)
        self._notes = {role: f"{title} of {self._name}" for role, title in columns.notes().items()}

    def _rows_with_ids(self, positions: list[int]) -> pd.DataFrame:
        """A patient without a slide has no id."""
        ids = self._cells[positions]
        is_blank = (ids.isna() | ids.map(lambda cell: not str(cell).strip())).any(axis=1)
        if is_blank.any():
            place = self._table.place(ids.index[is_blank.argmax()], positions[0])
            if is_blank.all():
                raise InputError(f"{place}: the bag id is missing")
            text = f"has {counted(int(is_blank.sum()), 'row')} with no id, left out; the first is {place}."
            warn(f"{self.source} {text}")
        return self._cells[~is_blank]

    def _ids_by_bag(self, rows: pd.DataFrame, owners: Ints) -> dict[str, Array]:
        """The other columns that may be ids and have one value a bag, by name."""
        heading = self._table.heading
        bags_are_people = [heading.kind(i) for i in self._columns.bag] == [Kind.PERSON]
        found = {}
        unknown = [i for i in self._columns.carried if heading.kind(i) is None and heading.name(i)]
        for position in [*self._columns.ids, *unknown]:
            is_person = heading.kind(position) is Kind.PERSON
            distinct, codes = self._numbered(rows[position])
            stated = pd.DataFrame({"bag": owners, "id": codes}, rows.index).drop_duplicates()
            stated = stated[stated["id"] >= 0]
            is_second = stated["bag"].duplicated()
            is_dropped = position in self._columns.dropped
            if is_person and is_second.any() and not (bags_are_people or is_dropped):
                raise InputError(
                    f"{self._table.place(stated.index[is_second][0], position)}: its bag is listed for two "
                    f"people. If the ids start again for each, give both columns as {flag('bag_column')}; "
                    f"if a bag does mix them, leave this one out with {flag('drop_columns')}"
                )
            if not is_second.any() and (is_person or not bags_are_people):
                by_bag = stated.set_index("bag")["id"].reindex(range(owners.max() + 1), fill_value=-1)
                found[heading.name(position)] = taken(distinct, by_bag.to_numpy())
        return found

    def _numbered(self, column: pd.Series) -> tuple[Array, Ints]:
        """A column's distinct cells, as a bag column would give them, and each row's place among those."""
        key = Key(self._table, self._columns, "bag", column.name)
        codes = key.encode(column.mask(column.map(is_list)))
        return plain_array(key.distinct), codes

    def attach(self, data: Dataset) -> Dataset:
        """Match by id, or by position from 0 where the data have no ids."""
        notes = {role: note for role, note in self._notes.items() if FIELDS.get(role) in self._fields}
        with naming(self.source):
            for role in notes:
                if getattr(data, FIELDS[role]) is not None:
                    raise InputError(
                        f"it gives each bag's {role} ({notes[role]}), but so do the data "
                        f"({data.roles.get(role, data.name)}): use one, as by reading a subfolder alone, "
                        f"or by leaving out a column with {flag('drop_columns')}"
                    )
            if (position := self._column_of_ids(data)) == self._columns.bag[0]:
                rows = self._rows(self._fields["ids"], data, position)
            else:
                data, rows = self._joined(data, position)
        if "label" not in notes and data.labels is None:
            hint = f" {TWO_TABLES_HINT}" if "group" in notes or self._ids else ""
            warn(f"{self.source} gives no labels: their column is blank or absent.{hint}")
        found = rows >= 0
        fields: dict = {name: self._fields[name] for name in ("task", "label_names") if name in self._fields}
        for role in notes:
            values = self._fields[FIELDS[role]]
            if role == "label":
                fields["labels"] = with_gaps(values[rows[found]], found, fields["task"])
            else:
                fields[FIELDS[role]] = taken(values, rows)
        carried = storages_of(data.carried)
        for name, values in self._carried.items():
            carried[name] = Runs.repeating(taken(values, rows), data.bags.sizes)
        data = replace(data, roles=data.roles | notes, carried=Carried(carried), **fields)
        ids = {name: taken(values, rows) for name, values in self._ids.items()}
        return offer_ids(data, ids, "column {} of " + self._name, any_name=True)

    def _rows(self, own_ids: Array, data: Dataset, position: int) -> Ints:
        """The place of each bag among `own_ids`, or −1."""
        ids = ids_of(data)
        title = self._table.heading.title(position)
        rows, respelled = match_ids(own_ids, ids)
        lacking = ids[rows < 0].tolist()
        unused = np.delete(own_ids, rows[rows >= 0]).tolist()
        if len(lacking) == len(ids):
            hint = f". {TWO_TABLES_HINT}" if self._table.heading.kind(position) is Kind.PERSON else ""
            raise InputError(
                f"no id in {title} ({listed(unused, 3)}) is that of a bag ({listed(lacking, 3)}): "
                f"choose the column with {flag('bag_column')}{hint}"
            )
        if data.ids is None and (lacking or unused):
            fault = f"has no label for bag {listed(lacking, 3)}"
            fault = fault if lacking else f"labels a bag that the data lack: {listed(unused, 3)}"
            raise InputError(f"it {fault}; bags without ids are numbered from 0, and each needs a row")
        if lacking and unused and count_differently(own_ids, ids):
            raise InputError(
                f"{title} lacks {listed(lacking, 3)} and has {listed(unused, 3)}: of it and the bags, one "
                "counts from 0 and the other from 1, so each bag would get its neighbour's label. "
                f"Renumber it, or choose another column with {flag('bag_column')}; if the ids are right, "
                "list the bags that it lacks with blank labels"
            )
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
        bag = self._columns.bag[0]
        spare = [i for i in self._columns.carried if self._may_join or _may_list_files(heading, i)]
        if data.ids is None or not spare or (self._is_chosen and not self._may_join):
            return bag
        is_text = {}
        rows = {}
        for i in (bag, *spare):
            cells, codes = self._numbered(self._cells[i])
            is_text[i] = not all(map(looks_numeric, map(str, cells.tolist())))
            first_rows = np.flatnonzero(~pd.Series(codes).duplicated() & (codes >= 0))
            rows[i] = np.append(first_rows, -1)[match_ids(cells, data.ids)[0]]
        counts = {i: int((found >= 0).sum()) for i, found in rows.items()}
        others = [i for i in spare if counts[i] and not np.array_equal(rows[i], rows[bag])]

        def lists_files(i: int) -> bool:
            # An age or a count can match numbered files by chance.
            is_likely = _may_list_files(heading, i) or (is_text[i] and not counts[bag])
            return self._may_join and is_likely and counts[i] > counts[bag]

        used = max(filter(lists_files, others), key=counts.__getitem__, default=bag)
        # Patients and slides may both be numbered from 1, so to name the patients' column settles nothing.
        if used == bag and self._is_chosen and heading.kind(bag) is not Kind.PERSON:
            return bag
        for i in others:
            # A column `id` may as well number the rows, so a tie does not make it a rival.
            least = counts[used] + 1 if plain(heading.name(i)) == "id" else counts[used]
            is_rival = _may_list_files(heading, i) and counts[i] >= least
            if is_rival and counts[used] and not np.array_equal(rows[i], rows[used]):
                raise InputError(
                    f"both {heading.title(used)} and {heading.title(i)} could list the bags' ids, and they "
                    f"disagree: choose one with {flag('bag_column')}, or leave the second out with "
                    + flag("drop_columns")
                )
        return used

    def _joined(self, data: Dataset, position: int) -> tuple[Dataset, Ints]:
        """`data` with a bag for each id of the bag column, and that id's place."""
        heading = self._table.heading
        own_ids = self._fields["ids"]
        files = BagKeys(self._table, Columns(heading=heading, bag=[position], group=self._columns.bag))
        # Files that are joined into a bag are checked as its group, which the user knows by another name.
        files.keys[0].noun = heading.name(self._columns.bag[0]) or "bag"
        files.add(self._rows_with_ids([position]))
        parts = files.fields()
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


def _may_list_files(heading: Heading, position: int) -> bool:
    return heading.kind(position) in (Kind.BAG, Kind.FILE)


def _find_columns(heading: Heading, options: Options, ignored: Sequence[Column]) -> Columns:
    """`carried` are all the columns that have no role."""
    found = find_roles(heading, options)
    spare = sorted([*found.features, *(i for i in found.by_name if i in found.carried)])
    bag = found.bag
    label = found.label
    if not bag and spare and (len(spare) == 1 if label else heading.names is None and heading.width == 2):
        bag = spare[:1]
    elif not bag and label and heading.names is None and 0 in spare:
        bag = [0]
    left_out = {i for column in ignored if not is_position(column) for i in heading.matches(column)}
    spare = [i for i in spare if i not in bag]
    if bag and not label:
        label = _unnamed_labels(heading, spare, options)
    # Without labels, a table still gives groups or a split, or joins files.
    is_useful = found.split or found.group or spare
    is_unclear = len(label) > 1 and not found.label and options.task != "multilabel"
    if not bag or is_unclear or not (label or is_useful):
        among = f" among {listed(heading.names, 12)}" if heading.names else ""
        raise InputError(
            f"its {'label' if bag else 'bag'} column is not clear{among}: head the columns 'bag' and "
            f"'label', or name them with {flag('bag_column')} and {flag('label_column')}"
        )
    used = {*label, *left_out, *(bag if len(bag) == 1 else ())}
    return replace(
        found,
        bag=bag,
        label=label,
        features=[],
        instance_label=[],
        dropped=sorted(left_out.intersection(spare) - set(label)),
        carried=[i for i in spare if i not in used],
        by_name=[i for i in found.by_name if i in found.ids and i not in used],
    )


def _unnamed_labels(heading: Heading, spare: list[int], options: Options) -> list[int]:
    """The columns that could be the labels, where none has a label's usual name."""
    labels = [i for i in spare if heading.kind(i) in (None, Kind.OTHER_LABEL, Kind.CLOCK, Kind.ID)]
    # One word may be what there is to tell: the `speaker`, or whether there is a `person` in the picture.
    words = [i for i in spare if heading.kind(i) is Kind.PERSON and is_one_word(heading.name(i))]
    if options.task == "multilabel":
        tags = [i for i in words if plain(heading.name(i)) != "patient"]
        return sorted([*tags, *(i for i in labels if heading.kind(i) is not Kind.ID)])
    is_pair = heading.width == 2 and heading.kind(0) is Kind.BAG and not options.columns()
    return words if is_pair and words else labels
