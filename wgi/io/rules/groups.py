"""Which id keeps bags together in folds. It is decided once, when the labels and every id are known."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from wgi.core.errors import InputError
from wgi.core.labels import folded, lookalikes
from wgi.core.types import Array
from wgi.datasets.carried import Carried, Runs, storages_of
from wgi.datasets.dataset import Dataset, ids_of
from wgi.io.faults import counted, flag, listed, quoted
from wgi.io.options import NO_GROUPS, Options
from wgi.io.roles import ID_KINDS, Kind, is_among, kind_of, plain
from wgi.io.rules.fields import plain_array
from wgi.io.rules.leaks import CHANCE, label_codes
from wgi.io.tables.cells import names_nobody

# Until `with_groups` takes them out, the ids travel among the carried columns, and so follow their bags.
_OFFERED = "\0"
# With fewer values, a column of any name may well be a finer class, or a stage.
_FEWEST_IDS = 10


def loosely(name: str) -> str:
    """`name` folded, and without what a spreadsheet may change: leading zeros, and a last `.0`."""
    return re.sub(r"^0*([0-9]+)(\.0+)?$", r"\1", folded(name))


def offer_ids(
    data: Dataset, columns: Mapping[str, Any], title: str = "column {}", any_name: bool = False
) -> Dataset:
    """`data`, with those of `columns` that are named as ids, or have `any_name`, kept for `with_groups`.

    Each has an entry a bag or an entry an instance. `title` words its name for a message.
    """
    storages = storages_of(data.carried)
    for name, values in columns.items():
        if not any_name and kind_of(name) not in (*ID_KINDS, Kind.GROUP):
            continue
        key = _OFFERED + name + _OFFERED + title.replace("{}", quoted(name), 1)
        if values.shape == (data.bags.n_instances,):
            storages[key] = values
        elif values.shape == (len(data.bags),):
            storages[key] = Runs.repeating(values, data.bags.sizes)
    return replace(data, carried=Carried(storages))


@dataclass(frozen=True)
class _Id:
    """`pairs` has a row for each `value` that occurs in a `bag`. Blanks are left out.

    An id `is_set_aside` if the user dropped or carried it. It gives the groups only for want of any other.
    """

    name: str
    title: str
    pairs: pd.DataFrame
    is_set_aside: bool

    @property
    def is_person(self) -> bool:
        return kind_of(self.name) in (Kind.PERSON, Kind.GROUP)

    @property
    def n_values(self) -> int:
        return int(self.pairs["value"].nunique())

    @property
    def varies_in_a_bag(self) -> bool:
        return bool(self.pairs["bag"].duplicated().any())

    def spread_over(self, parts: Array) -> list[Any]:
        """The values that occur in several parts, where `parts` has each bag's."""
        by_value = pd.Series(parts[self.pairs["bag"]]).groupby(self.pairs["value"].to_numpy(), sort=False)
        counts = by_value.nunique()
        return counts.index[counts > 1].tolist()


def with_groups(data: Dataset, options: Options) -> Dataset:
    """`data` with a person's id as its groups, or an error where an id leaves the groups in doubt."""
    data, ids = _take_ids(data, options)
    for column in ids:
        if not column.is_set_aside:
            _refuse_merged_bags(data, column, options)
    if options.is_ungrouped:
        roles = {role: note for role, note in data.roles.items() if role != "group"}
        return replace(data, groups=None, roles=roles)
    ids = [column for column in ids if len(column.pairs) and not column.varies_in_a_bag]
    people = [column for column in ids if column.is_person and not column.is_set_aside]
    if data.groups is None and not people:
        people = [column for column in ids if column.is_person]
    if data.groups is None and options.group_column is not None:
        people = [column for column in ids if is_among(column.name, [options.group_column])]
        if not (people or options.optional):
            raise InputError(
                f"{flag('group_column')} names no column with one value a bag: {options.group_column!r}"
            )
    if data.groups is None and people:
        data = _grouped_by_person(data, people, options)
    if options.group_column is not None:
        return _with_one_spelling(data)
    if not options.is_for_training:
        return data
    if data.groups is not None:
        _refuse_two_spellings(data.groups, data.roles.get("group", "the groups"))
        _refuse_divided_people(data, people)
    elif bags_are_people(data):
        _refuse_two_spellings(ids_of(data), data.roles["bag"])
    else:
        _refuse_repeating_ids(data, ids)
    return data


def _take_ids(data: Dataset, options: Options) -> tuple[Dataset, list[_Id]]:
    """`data` without the offered ids, and those of them that no option has settled."""
    storages = storages_of(data.carried)
    ids = []
    for key in [key for key in storages if key.startswith(_OFFERED)]:
        storage = storages.pop(key)
        name, title = key.split(_OFFERED)[1:3]
        is_set_aside = is_among(name, options.columns("drop_columns", "carry_columns"))
        if is_among(name, options.feature_columns) or (is_set_aside and kind_of(name) is not Kind.PERSON):
            continue
        ids.append(_Id(name, title, _pairs(storage, data.bags.offsets), is_set_aside))
    return replace(data, carried=Carried(storages)), ids


def _pairs(storage: Any, offsets: Array) -> pd.DataFrame:
    # Where the values come in runs, the first row of each run or bag speaks for the others.
    has_runs = isinstance(storage, Runs) and not storage.step
    rows = np.union1d(offsets[:-1], storage.offsets[:-1]) if has_runs else np.arange(offsets[-1])
    bags = np.searchsorted(offsets, rows, side="right") - 1
    pairs = pd.DataFrame({"bag": bags, "value": plain_array(storage[rows])}).drop_duplicates().dropna()
    if pairs["value"].dtype.kind in "biuf":
        return pairs
    blanks = list(filter(names_nobody, pairs["value"].unique()))
    return pairs[~pairs["value"].isin(blanks)]


def _bag_name(data: Dataset) -> str:
    """What the source calls its bag column, if it has one."""
    found = re.match(r"\w+ '(.*?)'", data.roles.get("bag", ""))
    return found[1] if found else ""


def bags_are_people(data: Dataset) -> bool:
    return kind_of(_bag_name(data)) is Kind.PERSON


def lone_person(data: Dataset) -> Array | None:
    """For each bag, the id of the one person whose data these are. It is carried, since it makes no folds."""
    for name, storage in storages_of(data.carried).items():
        if kind_of(name) is Kind.PERSON and len(storage.shape) == 1:
            people = _pairs(storage, data.bags.offsets)["value"].unique()
            if len(people) == 1:
                return np.repeat(plain_array(people.tolist()), len(data.bags))
    return None


def _refuse_merged_bags(data: Dataset, column: _Id, options: Options) -> None:
    """The bag column may number the rows, or start again for each person or file."""
    may_number_rows = plain(_bag_name(data)) == "id" and options.bag_column is None
    is_unit = kind_of(column.name) in (Kind.PERSON, Kind.FILE)
    if not (column.is_person or (is_unit and may_number_rows)):
        return
    if not column.pairs["value"].duplicated().any():
        return
    bag = data.roles.get("bag", "the bag's id")
    if column.varies_in_a_bag:
        mixed = column.pairs["bag"][column.pairs["bag"].duplicated()].iloc[0]
        values = column.pairs["value"][column.pairs["bag"] == mixed].tolist()
        raise InputError(
            f"bag {quoted(ids_of(data)[mixed])} has {listed(values, 3)} in {column.title}. If {bag} starts "
            f"again for each of those, give both columns as {flag('bag_column')}; if a bag does mix them, "
            f"name {quoted(column.name)} with {flag('carry_columns')} or {flag('feature_columns')}"
        )
    if may_number_rows and data.bags.n_instances == len(data.bags):
        raise InputError(
            f"{bag} differs in every row, while {column.title} repeats: "
            f"say which of them names the bags with {flag('bag_column')}"
        )


def _grouped_by_person(data: Dataset, people: list[_Id], options: Options) -> Dataset:
    # Of a patient and the patient's cases, the one with fewer values keeps both whole.
    column = min(people, key=lambda person: (person.n_values == 1, -len(person.pairs), person.n_values))
    lacking = data.labelled.copy()
    lacking[column.pairs["bag"]] = False
    if lacking.any() and options.is_for_training:
        raise InputError(
            f"{column.title} is blank for {counted(int(lacking.sum()), 'bag')}, "
            f"{listed(ids_of(data)[lacking].tolist(), 3)}, so one person could lie on both sides of a fold: "
            f"fill it in, or do without groups by giving {NO_GROUPS!r} as {flag('group_column')}"
        )
    storages = storages_of(data.carried)
    # The bags of a single person can only be compared among themselves.
    if column.n_values == 1 and options.is_for_training and not data.has_split:
        person = plain_array(column.pairs["value"].iloc[:1].tolist())
        storages.setdefault(column.name, Runs.repeating(person, data.bags.offsets[-1:]))
        return replace(data, carried=Carried(storages))
    if not column.is_set_aside:
        storages.pop(column.name, None)
    by_bag = column.pairs.set_index("bag")["value"].astype(object)
    groups = plain_array(by_bag.reindex(range(len(data.bags)), fill_value="").tolist())
    return replace(data, groups=groups, carried=Carried(storages), roles=data.roles | {"group": column.title})


def _spellings(groups: Array) -> list[list[str]]:
    return lookalikes(pd.unique(groups).tolist(), loosely) if groups.dtype.kind == "U" else []


def _refuse_two_spellings(groups: Array, title: str) -> None:
    if alike := _spellings(groups):
        raise InputError(
            f"{title} has {listed(alike[0])}, which may be one group in two spellings: "
            f"correct them, or name it with {flag('group_column')} to keep such bags in one fold"
        )


def _with_one_spelling(data: Dataset) -> Dataset:
    """To join two groups flatters no score, whereas to divide one does."""
    if data.groups is None or not (alike := _spellings(data.groups)):
        return data
    first = {name: names[0] for names in alike for name in names}
    return replace(data, groups=np.array([first.get(name, name) for name in data.groups.tolist()]))


def _refuse_divided_people(data: Dataset, people: list[_Id]) -> None:
    for column in people:
        if column.n_values > 1 and (divided := column.spread_over(np.asarray(data.groups))):
            raise InputError(
                f"the groups come from {data.roles.get('group', data.name)}, but {column.title} has "
                f"{listed(divided, 3)} in several of them: say which of the two the folds must keep whole "
                f"with {flag('group_column')}"
            )


def _refuse_repeating_ids(data: Dataset, ids: list[_Id]) -> None:
    if repeating := [column.title for column in ids if _may_be_groups(column, data)]:
        raise InputError(
            f"the id in {' and in '.join(repeating)} repeats across bags. If bags that share an id belong in "
            f"one fold, name it with {flag('group_column')}; if not, leave it out with {flag('drop_columns')}"
        )


def _may_be_groups(column: _Id, data: Dataset) -> bool:
    if not 1 < column.n_values < len(column.pairs):
        return False
    is_named = kind_of(column.name) is not None
    if data.labels is None:
        return is_named
    labels = label_codes(data.labels)
    known = replace(column, pairs=column.pairs[data.labelled[column.pairs["bag"]]])
    shares = pd.Series(labels[known.pairs["bag"]]).value_counts(normalize=True)
    has_one_label_each = not known.spread_over(labels)
    if is_named:
        # An id may only number the classes, as `species_id` does beside the species.
        return not (has_one_label_each and known.n_values == len(shares))
    # Under any other name, an id shows in many codes, each of which keeps to one label beyond chance.
    are_codes = known.pairs["value"].astype(str).str.contains(r"\d").all()
    chance = (shares**2).sum() ** (len(known.pairs) - known.n_values)
    is_finer = known.n_values >= max(_FEWEST_IDS, 2 * len(shares))
    return bool(are_codes and is_finer and has_one_label_each and chance < CHANCE)
