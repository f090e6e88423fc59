"""Which column of a table has which role."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from wgi.core.errors import InputError
from wgi.io.faults import DROP_HINT, flag, listed, quoted
from wgi.io.options import ROLES, Column, Options
from wgi.io.roles import BAG_FALLBACKS, CARRY_MARK, FEATURE_MARK, ID_KINDS, Kind, kind_of, marked_task, plain
from wgi.io.rules.labels import require_one_class

# A bag has one value for each of these roles.
KEY_ROLES = ("bag", "label", "split", "group")
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?")


@dataclass(frozen=True)
class Heading:
    """A table's columns. `names` is None without a header.

    A format that fixes the `KEY_ROLES` gives them as `fixed`, and then none of those is found by name.
    `extras`, such as a frame's index, may take a role but are never features.
    `carried` are those that the format itself knows for a place or a time, and `measured` for features.
    """

    width: int
    names: list[str] | None = None
    fixed: Mapping[str, int | list[int]] | None = None
    extras: Collection[int] = ()
    carried: Collection[int] = ()
    measured: Collection[int] = ()

    def name(self, position: int) -> str:
        return self.names[position] if self.names else ""

    def kind(self, position: int) -> Kind | None:
        if position in self.carried:
            return Kind.CARRIED
        return None if position in self.measured else kind_of(self.name(position))

    def title(self, position: int) -> str:
        return f"column {quoted(name)}" if (name := self.name(position)) else f"column {position} (from 0)"

    def marked_task(self, position: int) -> str | None:
        return marked_task(self.name(position))

    def label_name(self, position: int) -> str:
        name = self.name(position)
        return (name.partition(":")[2] if self.marked_task(position) else name) or str(position)

    def carried_name(self, position: int) -> str:
        return self.name(position).removeprefix("# ").removeprefix(CARRY_MARK) or f"column_{position}"

    def feature_name(self, position: int) -> str:
        return self.name(position).removeprefix(FEATURE_MARK)

    def spelling(self, position: int) -> str:
        """What the user would call the column in an option."""
        return self.name(position) if self.names else str(position)

    def matches(self, column: Column | None) -> list[int]:
        """The positions that a user's name or position could mean. None means no column."""
        if isinstance(column, str):
            names = self.names or []
            for spell in (str, str.casefold, _without_mark):
                if found := [i for i, name in enumerate(names) if spell(name) == spell(column.strip())]:
                    return found
        if column is None or not is_position(column):
            return []
        return [int(column) % self.width] if -self.width <= int(column) < self.width else []

    def locate(self, column: Column, option: str) -> int:
        found = self.matches(column)
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(
                f"{len(found)} columns are called {column!r}: give {flag(option)} a position, one of {found}"
            )
        known = f"the columns are {listed(self.names, 12)}" if self.names else "there is no header"
        raise InputError(
            f"{flag(option)} names no column: {column!r}; {known}, "
            f"and positions run from 0 to {self.width - 1}"
        )


@dataclass(frozen=True, kw_only=True)
class Columns:
    """The positions in a table of each role's columns.

    Several `bag` columns make one id together. `by_name` are those that only their names keep from the
    features: all are `carried` too, but for the heading's extras.
    """

    heading: Heading
    bag: list[int] = field(default_factory=list)
    label: list[int] = field(default_factory=list)
    split: list[int] = field(default_factory=list)
    group: list[int] = field(default_factory=list)
    instance_label: list[int] = field(default_factory=list)
    carried: list[int] = field(default_factory=list)
    features: list[int] = field(default_factory=list)
    dropped: list[int] = field(default_factory=list)
    by_name: list[int] = field(default_factory=list)
    task: str | None = None

    @property
    def keys(self) -> list[int]:
        return sorted({*self.bag, *self.label, *self.split, *self.group})

    @property
    def ids(self) -> list[int]:
        """Those that may turn out to be the groups."""
        ids = [i for i in self.by_name if self.heading.kind(i) in ID_KINDS]
        # To keep a person's id from the features is not to say that folds may divide people.
        aside = [*self.dropped, *self.carried, *(self.bag if len(self.bag) > 1 else ())]
        ids += [i for i in aside if self.heading.kind(i) is Kind.PERSON and i not in ids]
        if not self.bag:
            # The table is one bag's file.
            ids += [*self.group, *(i for i in self.by_name if self.heading.kind(i) is Kind.GROUP)]
        return ids

    @property
    def wanted(self) -> list[int]:
        """All that are read."""
        return sorted({*self.keys, *self.features, *self.carried, *self.ids, *self.instance_label})

    @property
    def numeric(self) -> set[int]:
        """Those whose numbers need not be kept as they are spelled."""
        return {*self.features, *self.by_name} - set(self.ids)

    @property
    def numeric_labels(self) -> list[int]:
        """The label columns that surely hold numbers. A lone one of the multilabel task may hold tags."""
        return self.label if self.task == "regression" or len(self.label) > 1 else []

    def notes(self) -> dict[str, str]:
        found = {role.replace("_", " "): getattr(self, role) for role in (*ROLES, "dropped")}
        # An id may yet become the group.
        found["carried"] = [i for i in self.carried if i not in self.ids]
        return {role: ", ".join(map(self.heading.title, own)) for role, own in found.items() if own}

    def require_bag(self) -> None:
        if self.bag:
            return
        series = (
            ". A table with a whole series in each row is not bags: a row must be one instance or time step"
        )
        if (names := self.heading.names) is None:
            raise InputError(
                "the table has no header, so give the positions (from 0) of its bag and label columns with "
                f"{flag('bag_column')} and {flag('label_column')}{series}"
            )
        raise InputError(
            f"no column says which bag a row belongs to: name one of {listed(names, 12)} "
            f"with {flag('bag_column')}{'' if self.heading.extras else series}"
        )

    def feature_names(self) -> list[str] | None:
        """None if the features have no names, or are only numbered as pandas numbers them."""
        if not self.features:
            aside = listed([self.heading.name(i) for i in self.by_name if i in self.carried])
            hint = f" (to make one of {aside}, name it with {flag('feature_columns')})" if aside else ""
            raise InputError(f"no column is left to be a feature{hint}")
        if self.heading.names is None:
            return None
        seen: dict[str, int] = {}
        for position in self.features:
            if not (name := self.heading.feature_name(position)):
                raise InputError(f"{self.heading.title(position)} has no name: name it, or {DROP_HINT}")
            if seen.setdefault(name, position) != position:
                raise InputError(
                    f"columns {seen[name]} and {position} (from 0) are both called {quoted(name)}"
                )
        numberings = ([str(i) for i in range(len(seen))], [str(i) for i in self.features])
        return None if list(seen) in numberings else list(seen)

    def spellings(self) -> list[str]:
        return list(map(self.heading.spelling, self.features))


def _without_mark(name: str) -> str:
    """`numpy.savetxt` puts `# ` before a header's first name."""
    return name.casefold().removeprefix("# ").removeprefix(FEATURE_MARK).removeprefix(CARRY_MARK)


def is_position(column: Column | None) -> bool:
    return re.fullmatch(r"-?[0-9]+", str(column).strip()) is not None


def names_a_role(cells: Iterable[str], options: Options) -> bool:
    """Whether a cell is a usual name for bags or labels, or a name that the options give."""
    given = {str(column).strip().casefold() for column in options.columns() if not is_position(column)}
    return any(kind_of(cell) in (Kind.BAG, Kind.LABEL) or cell.casefold() in given for cell in cells)


def find_roles(heading: Heading, options: Options) -> Columns:
    """Give roles by the options, then by the format or the usual names; the rest are features."""
    dropping = [*options.drop_columns, *filter(heading.matches, options.drop_if_present)]
    options = replace(options, drop_columns=dropping)
    given = _given_roles(heading, options.only(heading.matches) if options.optional else options)
    taken = set().union(*given.values())
    known = options.model_features or ()
    free = [i for i in range(heading.width) if i not in taken and heading.name(i) not in known]
    for role in ROLES:
        if role == "carried" or not given[role]:
            found = _candidates(heading, role, free, options)
            given[role] += found
            free = [i for i in free if i not in found]
            taken.update(found)

    # Where some marked columns are chosen, the others would give them away.
    unused = {*index_columns(heading), *filter(heading.marked_task, free)} - taken
    by_name = [i for i in free if i not in unused and heading.kind(i)]
    dropped = {*given.pop("dropped"), *unused, *(set(heading.extras) - taken)}
    given["carried"] += [i for i in by_name if i not in dropped]
    others = dropped.union(*(given[role] for role in ROLES))
    given["features"] = [i for i in range(heading.width) if i not in others]
    task = _task(heading, given["label"], options)
    return Columns(heading=heading, **given, dropped=sorted(dropped), by_name=by_name, task=task)


def _given_roles(heading: Heading, options: Options) -> dict[str, list[int]]:
    given: dict[str, list[int]] = {}
    for role, option in ({"dropped": "drop_columns"} | ROLES | {"features": "feature_columns"}).items():
        given[role] = []
        for column in options.columns(option):
            position = heading.locate(column, option)
            other = next((name for name, positions in given.items() if position in positions), None)
            # Grouping by bag is harmless, but any other shared column is a slip.
            if other == "dropped" and role != other:
                raise InputError(f"{heading.title(position)} cannot be both the {role} column and dropped")
            if other and role not in ("group", "dropped"):
                fault = "is named twice" if other == role else f"cannot be both the {other} and {role} column"
                raise InputError(f"{heading.title(position)} {fault}")
            given[role].append(position)
    return given


def _task(heading: Heading, labels: list[int], options: Options) -> str | None:
    """The user's, else the one that the header marks; several label columns are otherwise multilabel."""
    marked = set(map(heading.marked_task, labels)) - {None}
    if options.task is None and len(marked) > 1:
        raise InputError(f"it has both labels and targets: choose the columns with {flag('label_column')}")
    require_one_class(len(labels), options.task)
    return options.task or next(iter(marked), "multilabel" if len(labels) > 1 else None)


def _candidates(heading: Heading, role: str, free: list[int], options: Options) -> list[int]:
    """Those of the `free` columns to which the format or their names give the `role`."""
    if heading.fixed is not None and role in KEY_ROLES:
        fixed = heading.fixed.get(role, [])
        return [i for i in (fixed if isinstance(fixed, list) else [fixed]) if i in free]
    found = [i for i in free if heading.kind(i) == role]
    if len(found) > 1 and role != "carried":
        raise InputError(
            f"{' and '.join(map(heading.title, found))} could each be the {role} column: "
            f"choose with {flag(ROLES[role])}"
        )
    if found or role not in ("bag", "label"):
        return found
    by_name = {plain(heading.name(i)): i for i in reversed(free)}
    if role == "bag":
        return [by_name[name] for name in BAG_FALLBACKS if name in by_name][:1]
    # Beside `x`, or when the labels are elsewhere, `y` is a coordinate.
    has_x = "x" in map(plain, heading.names or ())
    is_y = "y" in by_name and not has_x and options.labels is None
    return list(filter(heading.marked_task, free)) or ([by_name["y"]] if is_y else [])


def index_columns(heading: Heading) -> list[int]:
    """The unnamed columns in which pandas and R write their row index."""
    names = heading.names or []
    n_leading = next((i for i, name in enumerate(names) if not _UNNAMED.fullmatch(name)), 0)
    return [i for i, name in enumerate(names) if i < n_leading or name == "Unnamed: 0"]
