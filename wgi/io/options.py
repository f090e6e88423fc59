"""The options of `read`, and the check that a format uses each one given."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from os import PathLike
from typing import Any

import pandas as pd

from wgi.core.errors import InputError
from wgi.core.labels import check_task
from wgi.io.faults import flag, title_of
from wgi.io.files import AnyPath

Column = str | int

INSTANCE_OPTIONS = ("instance_label_column", "carry_columns")
KEY_OPTIONS = ("bag_column", "label_column", "split_column", "group_column")
COLUMN_OPTIONS = (*KEY_OPTIONS, "drop_columns", "feature_columns", *INSTANCE_OPTIONS)
# Each role of a column, and the option that gives it.
ROLES = {option.removesuffix("_column"): option for option in (*KEY_OPTIONS, "instance_label_column")}
ROLES["carried"] = "carry_columns"
_REPEATABLE = ("bag_column", "label_column", "drop_columns", "carry_columns", "feature_columns")
_ANY_FORMAT = ("feature_columns", "missing_labels", "padding", "encoder")
_INTERNAL = ("model_features", "optional", "drop_if_present", "is_ungrouped", "fold_column", "chunk_bytes")
NO_GROUPS = "none"
BAG_AXES = ("first", "middle", "last")
TEXT_OPTIONS = ("header", "separator", "decimal", "encoding")
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
TWO_TABLES_HINT = (
    "If there are two tables, one of patients' labels and one of their slides, merge them into one with a "
    "row a file, as pandas.merge(slides, clinic) does."
)


@dataclass(kw_only=True)
class Options:
    bag_column: Column | Sequence[Column] | None = None
    label_column: Column | Sequence[Column] | None = None
    split_column: Column | None = None
    group_column: Column | None = None
    drop_columns: Sequence[Column] = ()
    labels: AnyPath | pd.DataFrame | None = None
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | int | None = None
    features_first: bool = False
    bag_axis: str | None = None
    task: str | None = None
    instance_label_column: Column | None = None
    carry_columns: Sequence[Column] = ()
    features_key: str | None = None
    feature_columns: Sequence[Column] = ()
    missing_labels: Sequence[str] = ()
    padding: float | str | None = None
    encoder: str | None = None
    # Given where the data are to be scored by a model. Its features stay features, whatever their names.
    model_features: frozenset[str] | None = None
    # The options describe another source, so one that this source has no use for is passed over.
    optional: bool = False
    # Those of the user's `drop_columns` that the file of labels has, so that the data need not.
    drop_if_present: Sequence[str] = ()
    # The user gave `NO_GROUPS` as the group column.
    is_ungrouped: bool = False
    # A column to carry, from the file of labels if that has it, and otherwise from the data.
    fold_column: str | None = None
    # About how much of a table is parsed at a time.
    chunk_bytes: int = 1 << 23

    def __post_init__(self) -> None:
        self.drop_columns = _several(self.drop_columns)
        self.carry_columns = _several(self.carry_columns)
        self.feature_columns = _several(self.feature_columns)
        self.missing_labels = tuple(map(str, _several(self.missing_labels)))
        self.bag_column = _several(self.bag_column) or None
        self.label_column = _several(self.label_column) or None
        if self.group_column == NO_GROUPS:
            self.group_column = None
            self.is_ungrouped = True
        check_task(None, self.task)
        self.labels = one_table(self.labels)
        if self.separator is not None:
            self.separator = SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(self.separator.encode()) != 1 or self.separator in '"\r\n':
                raise InputError(
                    f"{flag('separator')} must be one character, 'tab' or 'space', not {self.separator!r}"
                )
        if self.bag_axis not in (None, *BAG_AXES):
            raise InputError(f"{flag('bag_axis')} must be 'first', 'middle' or 'last', not {self.bag_axis!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{flag('decimal')} must be '.' or ',', not {self.decimal!r}")
        if self.header not in (None, True, False) or type(self.header) is int:
            raise InputError(f"header must be True or False, not {self.header!r}")

    @property
    def is_for_training(self) -> bool:
        """What could only mislead a fit or its folds does not stop data that are merely scored."""
        return self.model_features is None

    def columns(self, *options: str) -> list[Column]:
        """The columns that `options` name; by default, that any option does."""
        found: list[Column] = []
        for option in options or COLUMN_OPTIONS:
            if (given := getattr(self, option)) is not None:
                found += given if option in _REPEATABLE else [given]
        return found

    def shared(self) -> list[str]:
        """The options that hold for the file of labels too, and so pass whatever the format."""
        if self.labels is None:
            return ["task"]
        if self.task == "regression":
            return ["task", "labels", "encoding", "decimal"]
        return ["task", "labels", "encoding"]

    def allow_only(self, kind: str, *accepted: str) -> None:
        """Raise if an option other than `accepted` is set, or unset it if it is `optional`."""
        allowed = {*accepted, *self.shared(), *_ANY_FORMAT, *_INTERNAL}
        for option in fields(self):
            if option.name in allowed or getattr(self, option.name) == option.default:
                continue
            if not self.optional:
                raise InputError(f"{flag(option.name)} does not apply to {kind}")
            setattr(self, option.name, option.default)

    def only(self, is_present: Callable[[Column], object], *options: str) -> "Options":
        """These options, where `options`, or all that name columns, name just those that are present."""
        changes: dict[str, Any] = {}
        for option in options or COLUMN_OPTIONS:
            present = list(filter(is_present, self.columns(option)))
            changes[option] = present if option in _REPEATABLE else next(iter(present), None)
        return replace(self, **changes)


def one_table(labels: Any) -> AnyPath | pd.DataFrame | None:
    """What `labels` names. The command line gives a list, since its option may have been repeated."""
    tables = labels if isinstance(labels, list | tuple) and labels else [labels]
    for table in tables:
        if not (isinstance(table, str | PathLike | pd.DataFrame | None) or is_arrow_frame(table)):
            raise InputError(
                f"{flag('labels')} takes a path or a DataFrame, not {type(table).__name__} values"
            )
    if len(tables) > 1:
        given = " and ".join(map(title_of, tables[:2]))
        raise InputError(f"{flag('labels')} takes one table, not both {given}. {TWO_TABLES_HINT}")
    return tables[0]


def is_arrow_frame(source: object) -> bool:
    """Whether `source` is a table of polars or Arrow."""
    return hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema")


def _several(given: Column | Sequence[Column] | None) -> tuple[Column, ...]:
    if given is None:
        return ()
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
