"""Which column of a table has which role."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from wgi.io.faults import flag, listed, quoted
from wgi.io.options import Column, Options

# Names are compared in lower case, without spaces and punctuation.
SYNONYMS = {
    "bag": {"bag", "bags", "bagid", "bagids", "bagname", "bagindex", "id", "file", "filename"}
    | {thing + end for thing in ("molecule", "clip", "recording", "utterance") for end in ("", "id", "name")}
    | {"sequenceid", "seriesid"},
    "label": {"label", "labels", "baglabel", "class", "classlabel", "classname", "target", "category"},
    "split": {"split"},
    "group": {"group", "groups"},
}
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?")


@dataclass(frozen=True)
class Heading:
    """A table's columns. `names` is None without a header.

    A format that fixes the roles gives them as `fixed`, and then no role is found by name.
    `extras`, such as a frame's index, may take a role but are never features.
    """

    width: int
    names: list[str] | None = None
    fixed: Mapping[str, int] | None = None
    extras: Collection[int] = ()

    def title(self, position: int) -> str:
        name = self.names[position] if self.names else ""
        return f"column {quoted(name)}" if name else f"column {position} (from 0)"

    def matches(self, column: Column) -> list[int]:
        """The positions that a user's name or position could mean."""
        if isinstance(column, str):
            names = self.names or []
            for spell in (str, str.casefold):
                if found := [i for i, name in enumerate(names) if spell(name) == spell(column.strip())]:
                    return found
        if not is_position(column):
            return []
        return [int(column) % self.width] if -self.width <= int(column) < self.width else []

    def locate(self, column: Column, option: str) -> int:
        found = self.matches(column)
        if len(found) == 1:
            return found[0]
        if found:
            raise ValueError(
                f"{len(found)} columns are called {column!r}: give {flag(option)} a position, one of {found}"
            )
        known = f"the columns are {listed(self.names, 12)}" if self.names else "there is no header"
        raise ValueError(
            f"{flag(option)} names no column: {column!r}; {known}, "
            f"and positions run from 0 to {self.width - 1}"
        )


@dataclass(frozen=True)
class Columns:
    """Positions in a table."""

    roles: dict[str, int]
    features: list[int]
    dropped: list[int] = field(default_factory=list)

    def notes(self, heading: Heading) -> dict[str, str]:
        notes = {role: heading.title(self.roles[role]) for role in SYNONYMS if role in self.roles}
        if self.dropped:
            notes["dropped"] = ", ".join(map(heading.title, self.dropped))
        return notes


def is_position(column: Column) -> bool:
    return re.fullmatch(r"-?[0-9]+", str(column).strip()) is not None


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def names_a_role(cells: Iterable[str], options: Options) -> bool:
    """Whether a cell is a usual name for bags or labels, or a name that the options give."""
    given = {str(column).strip().casefold() for column in options.named_columns() if not is_position(column)}
    return any(
        plain(cell) in SYNONYMS["bag"] or plain(cell) in SYNONYMS["label"] or cell.casefold() in given
        for cell in cells
    )


def find_roles(heading: Heading, options: Options) -> Columns:
    """Give roles by the options, then by the format or the usual names; the rest are features."""
    dropped = {heading.locate(column, "drop_columns") for column in options.drop_columns}
    roles: dict[str, int] = {}
    for role in SYNONYMS:
        if (column := options.column(role)) is not None:
            position = heading.locate(column, f"{role}_column")
            if position in dropped:
                raise ValueError(f"{heading.title(position)} cannot be both the {role} column and dropped")
            # Grouping by bag is harmless, but any other shared column is a slip.
            if (other := next((r for r in roles if roles[r] == position), None)) and role != "group":
                raise ValueError(f"{heading.title(position)} cannot be both the {other} and {role} column")
            roles[role] = position
    for role in SYNONYMS:
        if role not in roles:
            found = candidates(heading, role, {*dropped, *roles.values()}, options)
            if len(found) > 1:
                raise ValueError(
                    f"{' and '.join(map(heading.title, found))} could each be the {role} column: choose with "
                    f"{flag(role + '_column')}, and leave out what is no feature with {flag('drop_columns')}"
                )
            roles.update(dict.fromkeys([role], found[0]) if found else {})
    dropped |= {*heading.extras, *index_columns(heading)} - set(roles.values())
    taken = {*dropped, *roles.values()}
    return Columns(roles, [i for i in range(heading.width) if i not in taken], sorted(dropped))


def candidates(heading: Heading, role: str, taken: set[int], options: Options) -> list[int]:
    if heading.fixed is not None:
        return [heading.fixed[role]] if role in heading.fixed and heading.fixed[role] not in taken else []
    free = {i: plain(name) for i, name in enumerate(heading.names or []) if i not in taken}
    found = [i for i, name in free.items() if name in SYNONYMS[role]]
    # Beside `x`, or when the labels are elsewhere, `y` is a coordinate.
    if role == "label" and not found and options.labels is None and "x" not in free.values():
        return [i for i, name in free.items() if name == "y"]
    return found


def index_columns(heading: Heading) -> list[int]:
    """The unnamed columns in which pandas and R write their row index."""
    names = heading.names or []
    n_leading = next((i for i, name in enumerate(names) if not _UNNAMED.fullmatch(name)), 0)
    return [i for i, name in enumerate(names) if i < n_leading or name == "Unnamed: 0"]


def require_bag_column(heading: Heading, columns: Columns) -> None:
    if "bag" in columns.roles:
        return
    if heading.names is None:
        raise ValueError(
            "the table has no header, so give the positions (from 0) of its bag and label columns with "
            f"{flag('bag_column')} and {flag('label_column')}"
        )
    raise ValueError(
        f"no column says which bag a row belongs to: name one of {listed(heading.names, 12)} "
        f"with {flag('bag_column')}"
    )


def feature_names(heading: Heading, columns: Columns) -> list[str] | None:
    """The features' names; None if they have none, or are only numbered as pandas numbers them."""
    if not columns.features:
        raise ValueError("no column is left to be a feature")
    if heading.names is None:
        return None
    seen: dict[str, int] = {}
    for position in columns.features:
        name = heading.names[position]
        if not name:
            raise ValueError(
                f"{heading.title(position)} has no name: name it, or leave it out with {flag('drop_columns')}"
            )
        if seen.setdefault(name, position) != position:
            raise ValueError(f"columns {seen[name]} and {position} (from 0) are both called {quoted(name)}")
    numberings = ([str(i) for i in range(len(seen))], [str(i) for i in columns.features])
    return None if list(seen) in numberings else list(seen)
