"""The options of `read`, and the check that a format uses each one given."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import pandas as pd

from wgi.files import AnyPath
from wgi.io.faults import flag

Column = str | int

COLUMN_OPTIONS = ("bag_column", "label_column", "split_column", "group_column", "drop_columns")
TEXT_OPTIONS = ("header", "separator", "decimal", "encoding")
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(kw_only=True)
class Options:
    bag_column: Column | None = None
    label_column: Column | None = None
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

    def __post_init__(self) -> None:
        dropped = self.drop_columns
        self.drop_columns = (dropped,) if isinstance(dropped, str | int) else tuple(dropped)
        if self.separator is not None:
            self.separator = SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(self.separator.encode()) != 1 or self.separator in '"\r\n':
                raise ValueError(
                    f"{flag('separator')} must be one character, 'tab' or 'space', not {self.separator!r}"
                )
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"{flag('decimal')} must be '.' or ',', not {self.decimal!r}")
        if self.header not in (None, True, False) or type(self.header) is int:
            raise ValueError(f"header must be True or False, not {self.header!r}")

    def column(self, role: str) -> Column | None:
        return getattr(self, f"{role}_column")

    def named_columns(self) -> list[Column]:
        columns = [self.bag_column, self.label_column, self.split_column, self.group_column]
        return [column for column in [*columns, *self.drop_columns] if column is not None]

    def allow_only(self, kind: str, *accepted: str) -> None:
        """Raise if an option other than `accepted` is set."""
        # The encoding is also that of the file of labels, which any format may have.
        always = ("labels", "encoding") if self.labels is not None else ()
        for option in fields(self):
            if option.name not in (*accepted, *always) and getattr(self, option.name) != option.default:
                raise ValueError(f"{flag(option.name)} does not apply to {kind}")
