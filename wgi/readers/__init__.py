"""Files to `Dataset`."""

from collections.abc import Sequence

from wgi.datasets.dataset import Dataset
from wgi.readers.options import Column, Options
from wgi.readers.source import Source, open_source, source_files

__all__ = ["read", "source_files"]


def read(
    source: Source,
    *,
    bag_column: Column | None = None,
    label_column: Column | None = None,
    split_column: Column | None = None,
    group_column: Column | None = None,
    drop_columns: Sequence[Column] = (),
    labels: Source | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | int | None = None,
    features_first: bool = False,
) -> Dataset:
    """Read bags from a file, a folder, a DataFrame or a built-in data set; docs/formats.md has the formats.

    A column is a name or a position from 0. Columns with the usual names, such as `bag` and `label`,
    need no option, and every column without a role is a feature unless it is in `drop_columns`.
    `labels` is a second table with a row a bag, and `label_column` then names a column of that.
    `header`, `separator` and `decimal` override what is found in a text table.
    `features_first` is for a folder of (features, time) arrays, as librosa gives them.

    A fault in the source, or an option that does not apply to it, raises a ValueError that names the place.
    """
    options = Options(
        bag_column=bag_column,
        label_column=label_column,
        split_column=split_column,
        group_column=group_column,
        drop_columns=drop_columns,
        labels=labels,
        header=header,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        features_first=features_first,
    )
    opened = open_source(source, options)
    return opened if isinstance(opened, Dataset) else opened.gather()
