"""Which column of a table has which role."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from wgi.core.errors import InputError
from wgi.io.faults import DROP_HINT, flag, listed, quoted
from wgi.io.options import ROLES, Column, Options
from wgi.io.tables.tasks import require_one_class

# Names are compared in lower case, without spaces and punctuation.
SYNONYMS = {
    "bag": {"bag", "bags", "bagid", "bagids", "bagname", "bagindex", "id", "file", "filename"}
    | {thing + end for thing in ("molecule", "clip", "recording", "utterance") for end in ("", "id", "name")}
    | {"sequenceid", "seriesid"},
    "label": {"label", "labels", "baglabel", "class", "classlabel", "classname", "target", "category"},
    "split": {"split"},
    "group": {"group", "groups"},
}
# Names that count only where none of those above is present, the first of them that is.
_FILES = ("slideid", "slide", "slidename", "fcsfilename", "fcsfile", "sampleid", "samplename", "sample")
PATIENTS = ("patientid", "patient", "caseid")
# A class may have one of these names too.
UNITS = (*_FILES, *PATIENTS)
_FALLBACKS = {"bag": UNITS, "group": PATIENTS}
# Names of a column that lists files. Those such as `id` may as well number the rows.
SURELY_FILES = ("file", "filename", *_FILES)
MAYBE_FILES = (*SYNONYMS["bag"], *_FILES)
PEOPLE = "(patient|subject|donor|participant|speaker|individual|person|animal|mouse)"
_PERSON = re.compile(rf"({PEOPLE}|.*({PEOPLE}|case)(id|no|number|code|barcode|name))s?")
_ID = re.compile(r"(\b|_)(?i:id)$|[a-z]I[dD]$")
_INSTANCE_LABELS = ("instancelabel", "instancelabels", "instanceclass")
CARRY_MARK = "carry:"
# A column headed `label:owl` or `target:mass` says its task, and then its name.
MARKS = {"multilabel": "label:", "regression": "target:"}
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?")


@dataclass(frozen=True)
class Heading:
    """A table's columns. `names` is None without a header.

    A format that fixes the roles gives them as `fixed`, and then no role is found by name.
    `extras`, such as a frame's index, may take a role but are never features.
    `carried` are those that the format itself knows for a place or a time.
    """

    width: int
    names: list[str] | None = None
    fixed: Mapping[str, int | list[int]] | None = None
    extras: Collection[int] = ()
    carried: Collection[int] = ()

    def name(self, position: int) -> str:
        return self.names[position] if self.names else ""

    def is_called(self, position: int, names: Collection[str]) -> bool:
        """Whether the column has one of the `plain` names."""
        return plain(self.name(position)) in names

    def title(self, position: int) -> str:
        return f"column {quoted(name)}" if (name := self.name(position)) else f"column {position} (from 0)"

    def marked_task(self, position: int) -> str | None:
        name = self.name(position).lower()
        return next((task for task, mark in MARKS.items() if name.startswith(mark) and name != mark), None)

    def label_name(self, position: int) -> str:
        name = self.name(position)
        return (name.partition(":")[2] if self.marked_task(position) else name) or str(position)

    def carried_name(self, position: int) -> str:
        return self.name(position).removeprefix("# ").removeprefix(CARRY_MARK) or f"column_{position}"

    def is_person(self, position: int) -> bool:
        return names_a_person(self.label_name(position))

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


@dataclass(frozen=True)
class Columns:
    """Positions in a table. `roles` has the first label column, and `labels` all of them.

    `spare` columns have no role, but are wanted as they are.
    """

    heading: Heading
    roles: dict[str, int]
    features: list[int]
    dropped: list[int] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    task: str | None = None
    instance_labels: list[int] = field(default_factory=list)
    carried: list[int] = field(default_factory=list)
    spare: list[int] = field(default_factory=list)

    @property
    def wanted(self) -> list[int]:
        """All that are read."""
        return sorted({*self.keys, *self.features, *self.carried, *self.spare, *self.instance_labels})

    @property
    def keys(self) -> list[int]:
        """All that have a role."""
        return sorted({*self.roles.values(), *self.labels})

    @property
    def numeric_labels(self) -> list[int]:
        """The label columns that surely hold numbers. A lone one of the multilabel task may hold tags."""
        return self.labels if self.task == "regression" or len(self.labels) > 1 else []

    @property
    def spare_ids(self) -> list[int]:
        """Those that are named as ids but have no role, whether they are features or left out."""
        return [
            i for i, name in enumerate(self.heading.names or ()) if names_an_id(name) and i not in self.keys
        ]

    def notes(self) -> dict[str, str]:
        found = {role: [self.roles[role]] for role in SYNONYMS if role in self.roles} | {"label": self.labels}
        found |= {"instance label": self.instance_labels, "carried": self.carried, "dropped": self.dropped}
        return {role: ", ".join(map(self.heading.title, own)) for role, own in found.items() if own}

    def require_bag(self) -> None:
        if "bag" in self.roles:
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
            f"with {flag('bag_column')}" + series * (not self.heading.extras)
        )

    def feature_names(self) -> list[str] | None:
        """None if the features have no names, or are only numbered as pandas numbers them."""
        if not self.features:
            raise InputError("no column is left to be a feature")
        if self.heading.names is None:
            return None
        seen: dict[str, int] = {}
        for position in self.features:
            if not (name := self.heading.name(position)):
                raise InputError(f"{self.heading.title(position)} has no name: name it, or {DROP_HINT}")
            if seen.setdefault(name, position) != position:
                raise InputError(
                    f"columns {seen[name]} and {position} (from 0) are both called {quoted(name)}"
                )
        numberings = ([str(i) for i in range(len(seen))], [str(i) for i in self.features])
        return None if list(seen) in numberings else list(seen)

    def spellings(self) -> list[str]:
        """What the user would call each feature in an option."""
        return [self.heading.name(i) if self.heading.names else str(i) for i in self.features]


def _without_mark(name: str) -> str:
    """`numpy.savetxt` puts `# ` before a header's first name."""
    return name.casefold().removeprefix("# ")


def is_position(column: Column | None) -> bool:
    return re.fullmatch(r"-?[0-9]+", str(column).strip()) is not None


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def names_a_role(cells: Iterable[str], options: Options) -> bool:
    """Whether a cell is a usual name for bags or labels, or a name that the options give."""
    given = {str(column).strip().casefold() for column in options.columns() if not is_position(column)}
    return any(
        plain(cell) in SYNONYMS["bag"] or plain(cell) in SYNONYMS["label"] or cell.casefold() in given
        for cell in cells
    )


def names_a_person(name: str) -> bool:
    return _PERSON.fullmatch(plain(name)) is not None


def names_an_id(name: str) -> bool:
    """`class_id` numbers the labels, which are meant to repeat."""
    return names_a_person(name) or bool(_ID.search(name) and plain(name)[:-2] not in SYNONYMS["label"])


def find_roles(heading: Heading, options: Options) -> Columns:
    """Give roles by the options, then by the format or the usual names; the rest are features."""
    if options.optional:
        options = options.only(heading.matches)
    dropped = {heading.locate(column, "drop_columns") for column in options.drop_columns}
    given: dict[str, list[int]] = {role: [] for role in ROLES}
    for role, option in ROLES.items():
        for column in options.columns(option):
            if (position := heading.locate(column, option)) in dropped:
                raise InputError(f"{heading.title(position)} cannot be both the {role} column and dropped")
            # Grouping by bag is harmless, but any other shared column is a slip.
            if (other := next((r for r in given if position in given[r]), None)) and role != "group":
                fault = "is named twice" if other == role else f"cannot be both the {other} and {role} column"
                raise InputError(f"{heading.title(position)} {fault}")
            given[role].append(position)
    given["carried"] += candidates(heading, "carried", dropped.union(*given.values()), options)
    for role in [role for role in ROLES if not given[role]]:
        found = given[role] = candidates(heading, role, dropped.union(*given.values()), options)
        if len(found) > 1 and not (role in (heading.fixed or ()) or all(map(heading.marked_task, found))):
            raise InputError(
                f"{' and '.join(map(heading.title, found))} could each be the {role} column: choose with "
                f"{flag(ROLES[role])}, and leave out what is no feature with {flag('drop_columns')}"
            )
    labels = given["label"]
    keys = set().union(*given.values())
    marked = set(filter(heading.marked_task, range(heading.width)))
    # Where some marked columns are chosen, the others would give them away.
    dropped |= {*heading.extras, *index_columns(heading), *(marked if marked & set(labels) else ())} - keys
    features = [i for i in range(heading.width) if i not in dropped and i not in keys]
    roles = {role: given[role][0] for role in SYNONYMS if given[role]}
    task = _task(heading, labels, options)
    aside = given["instance_label"], given["carried"]
    return Columns(heading, roles, features, sorted(dropped), labels, task, *aside)


def _task(heading: Heading, labels: list[int], options: Options) -> str | None:
    """The user's, else the one that the header marks; several label columns are otherwise multilabel."""
    marked = set(map(heading.marked_task, labels)) - {None}
    if options.task is None and len(marked) > 1:
        raise InputError(f"it has both labels and targets: choose the columns with {flag('label_column')}")
    require_one_class(len(labels), options.task)
    return options.task or next(iter(marked), "multilabel" if len(labels) > 1 else None)


def candidates(heading: Heading, role: str, taken: set[int], options: Options) -> list[int]:
    names = {i: name for i, name in enumerate(heading.names or []) if i not in taken}
    spare = {i: name for i, name in names.items() if name not in (options.model_features or ())}
    if role == "carried":
        return [i for i, name in spare.items() if i in heading.carried or name.startswith(CARRY_MARK)]
    free = {i: plain(name) for i, name in names.items()}
    if role == "instance_label":
        return [i for i in spare if free[i] in _INSTANCE_LABELS]
    if heading.fixed is not None:
        fixed = heading.fixed.get(role, [])
        return [i for i in (fixed if isinstance(fixed, list) else [fixed]) if i not in taken]
    found = [i for i, name in free.items() if name in SYNONYMS[role] and not heading.marked_task(i)]
    for fallback in _FALLBACKS.get(role, ()):
        found = found or [i for i in spare if free[i] == fallback]
    if role == "label" and not found:
        found = [i for i in free if heading.marked_task(i)]
    # Beside `x`, or when the labels are elsewhere, `y` is a coordinate.
    if role == "label" and not found and options.labels is None and "x" not in free.values():
        return [i for i, name in free.items() if name == "y"]
    return found


def index_columns(heading: Heading) -> list[int]:
    """The unnamed columns in which pandas and R write their row index."""
    names = heading.names or []
    n_leading = next((i for i, name in enumerate(names) if not _UNNAMED.fullmatch(name)), 0)
    return [i for i, name in enumerate(names) if i < n_leading or name == "Unnamed: 0"]
