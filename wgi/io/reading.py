"""`read`: from a path, a DataFrame or a built-in name to the format that understands it."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from wgi.core.checks import as_array
from wgi.core.errors import InputError, warn
from wgi.datasets.builtin import BUILT_IN
from wgi.datasets.dataset import Dataset
from wgi.datasets.public import PUBLIC, load
from wgi.io.faults import naming
from wgi.io.files import AnyPath
from wgi.io.formats.arff import open_arff
from wgi.io.formats.arrays import read_cube, read_npy, read_npz
from wgi.io.formats.c45 import open_c45
from wgi.io.formats.delimited import open_delimited
from wgi.io.formats.excel import open_excel
from wgi.io.formats.folder import open_folder, open_h5, open_tensors
from wgi.io.formats.frames import open_arrow, open_frame, open_parquet
from wgi.io.formats.hdf5 import H5_SUFFIXES, THIN_CHUNKS
from wgi.io.formats.matlab import open_matlab
from wgi.io.formats.series import read_series
from wgi.io.formats.shards import is_shard_folder, read_shards
from wgi.io.formats.single_cells import open_h5ad
from wgi.io.formats.tensors import TENSOR_SUFFIXES
from wgi.io.formats.text_file import format_suffix, plain_path
from wgi.io.options import (
    COLUMN_OPTIONS,
    INSTANCE_OPTIONS,
    KEY_OPTIONS,
    TEXT_OPTIONS,
    Column,
    Options,
    is_arrow_frame,
)
from wgi.io.roles import is_among, kind_of
from wgi.io.rules.groups import with_groups
from wgi.io.rules.labels import refuse_doubtful_labels, with_settled_labels
from wgi.io.rules.leaks import refuse_leaks
from wgi.io.rules.padding import unpadded
from wgi.io.rules.provenance import with_encoder
from wgi.io.stream import Stream
from wgi.io.tables.columns import KEY_ROLES, Heading, is_position
from wgi.io.tables.label_file import LabelFile
from wgi.io.tables.table import Table
from wgi.io.tables.to_bags import stream_table
from wgi.io.text import for_terminal

Source: TypeAlias = AnyPath | pd.DataFrame
Opened = Table | Stream | Dataset


class _Format(NamedTuple):
    """What a source is called in messages, the options that apply to it, and how to open it."""

    kind: str
    options: tuple[str, ...]
    opener: Callable[[Any, Options], Opened]

    def open(self, source: Source | np.ndarray, options: Options) -> Opened:
        options.allow_only(self.kind, *self.options)
        return self.opener(Path(source) if isinstance(source, str | os.PathLike) else source, options)


_ARCHIVE_OPTIONS = ("features_first", "features_key", "group_column", "drop_columns", *INSTANCE_OPTIONS)
_TABLE_OPTIONS = (*COLUMN_OPTIONS, *TEXT_OPTIONS)
_FOLDER = _Format("a folder of bags", ("drop_columns", *TEXT_OPTIONS, *_ARCHIVE_OPTIONS), open_folder)
_NAMED = "a named data set"
_SHARDS = _Format("a shard folder", (), lambda path, _: read_shards(path))
_FILES = {
    (".csv", ".tsv", ".tab", ".txt", ".dat"): _Format("a text table", _TABLE_OPTIONS, open_delimited),
    (".data", ".names"): _Format("a text table", _TABLE_OPTIONS, open_c45),
    (".parquet", ".pq"): _Format("a Parquet file", COLUMN_OPTIONS, open_parquet),
    (".xlsx", ".xlsm"): _Format("an Excel workbook", (*COLUMN_OPTIONS, "header", "sheet"), open_excel),
    (".arff",): _Format("an ARFF file", (*COLUMN_OPTIONS, "encoding"), open_arff),
    (".ts",): _Format("a .ts file", ("encoding",), read_series),
    (".mat",): _Format("a MATLAB file", (*_ARCHIVE_OPTIONS, "bag_axis"), open_matlab),
    (".npz",): _Format("an .npz file", _ARCHIVE_OPTIONS, read_npz),
    TENSOR_SUFFIXES: _Format("a file of tensors", _ARCHIVE_OPTIONS, open_tensors),
    (".npy",): _Format("an .npy file", ("features_first",), read_npy),
    (".h5ad",): _Format("an AnnData file", (*COLUMN_OPTIONS, "features_key"), open_h5ad),
    H5_SUFFIXES: _Format("an .h5 file", _ARCHIVE_OPTIONS[1:], open_h5),
    (".fcs",): _Format("an .fcs file", ("drop_columns", *INSTANCE_OPTIONS), open_folder),
}


def read(
    source: Source | np.ndarray,
    *,
    bag_column: Column | Sequence[Column] | None = None,
    label_column: Column | Sequence[Column] | None = None,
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
    task: str | None = None,
    instance_label_column: Column | None = None,
    carry_columns: Sequence[Column] = (),
    features_key: str | None = None,
    feature_columns: Sequence[Column] = (),
    missing_labels: Sequence[str] = (),
    padding: float | str | None = None,
    encoder: str | None = None,
    bag_axis: str | None = None,
) -> Dataset:
    """Read bags from a file, a folder, a DataFrame, a 3-D array or a data set's name.

    The manual's page on data files describes each format. A column is a name, or a position from 0, where −1
    is the last; given as text, a name such as `"0"` prevails over the position.

    Parameters
    ----------
    source : path, DataFrame, str, or array of shape (n_bags, length, n_features)
        A file's suffix, in any case, picks its format. A DataFrame may be of pandas or polars. A name such as
        `digits` or `musk1` is a data set, unless such a path exists.
    bag_column : str, int or list of them, optional
        The column of bag ids, or several where ids start again for each subject. If it is a column of
        `labels` alone, and another there lists the files, each case's files are joined into one bag.
    label_column : str, int or list of them, optional
        The column of labels, or several for `multilabel` and `regression`. With `labels`, it is in that
        table.
    split_column : str or int, optional
        The column that says `train`, `val` or `test`.
    group_column : str or int, optional
        The column or array of groups, which folds keep whole. By default it is `group`, or a person's id.
        With `"none"` there are no groups.
    drop_columns : list of str or int, optional
        Columns or arrays to leave out. A table's column of people still gives the groups.
    labels : path or DataFrame, optional
        A second table with a row a bag, which gives labels, and perhaps a split and groups.
    header : bool, optional
        Whether a text table or a sheet has a header, where that cannot be told from its first rows.
    separator : str, optional
        One character, `tab` or `space`. By default it is found.
    decimal : {".", ","}, optional
        The decimal mark of a text table, or of a second table of targets. By default it is found.
    encoding : str, default="utf-8"
        The encoding of text files.
    sheet : str or int, optional
        A sheet of the workbook that is `source` or `labels`. It is needed if several sheets have cells.
    features_first : bool, default=False
        Each bag of a folder or of a 3-D array has the shape (n_features, bag_size), as librosa's arrays do.
    task : {"classification", "multilabel", "regression"}, optional
        How to read the labels. It prevails over what the source says, and with `classification`, labels such
        as `NA`, or `a` beside `A`, are classes.
    instance_label_column : str or int, optional
        The column or array of each instance's own label.
    carry_columns : list of str or int, optional
        Columns or arrays to keep beside the features. Those named as ids, counters or clocks need no option.
    features_key : str, optional
        The array of features in .h5, .npz, .mat and tensor files, or an .h5ad file's `obsm` key or layer.
    feature_columns : list of str or int, optional
        Columns that are real features, although their names or values suggest otherwise.
    missing_labels : list of str, optional
        Labels such as `NA` that stand for no label.
    padding : float or str, optional
        What marks the padding: the value of its rows, such as 0 or -1, which are cut from both ends of each
        bag; the name of a mask or of lengths in a file of arrays; or `none`, if every row is an instance.
    encoder : str, optional
        The model that made the features. It prevails over what the files state.
    bag_axis : {"first", "middle", "last"}, optional
        The axis of a .mat file's 3-D array that has the bags, where the number of labels does not show it.

    Returns
    -------
    Dataset
        The bags, in order of first appearance. Its `roles` say how the source was understood.

    Raises
    ------
    ValueError
        For a fault in the source, or an option that does not apply to it. The message names the place. Also
        where the source is ambiguous, and then the message names the option that settles it.
    TooLargeError
        If the source would not fit in memory. `convert` streams it into a shard folder.
    """
    given = {name: value for name, value in locals().items() if name != "source"}
    return read_with(as_array(source), Options(**given))


def read_with(source: Source | np.ndarray, options: Options) -> Dataset:
    opened = open_source(source, options)
    data = opened if isinstance(opened, Dataset) else opened.gather()
    # Here, and not in the reader, since `convert` is the remedy.
    if THIN_CHUNKS in data.roles.get("format", ""):
        remedy = "first run `wgi convert DATA OUT.shards`"
        warn(f"Features stored {THIN_CHUNKS} make every pass much slower: {remedy}.")
    return data


def open_source(source: Source | np.ndarray, options: Options) -> Stream | Dataset:
    """The source as a stream where its format allows, with the file of labels joined to it."""
    form = _format_of(source)
    own, for_labels = _share_options(form, options)
    label_table = None if options.labels is None else _open_labels(options.labels, for_labels)
    if label_table:
        _share_with_table(form, label_table.heading, own, for_labels)
    if (fold := options.fold_column) is not None and not is_among(fold, options.columns("group_column")):
        if label_table and label_table.heading.matches(fold) and not is_position(fold):
            for_labels.carry_columns = (fold,)
            own.drop_if_present = (*own.drop_if_present, fold)
        elif "carry_columns" in form.options and not is_among(fold, own.carry_columns):
            own.carry_columns = (*own.carry_columns, fold)
    with naming(source):
        opened = form.open(source, own)
        if isinstance(opened, Table):
            if label_table:
                _share_columns(opened.heading, own, for_labels)
            heading = opened.heading
            features = [heading.spelling(i) for name in own.feature_columns for i in heading.matches(name)]
            options = replace(options, feature_columns=features)
            opened = stream_table(opened, own)
    label_file = None
    if label_table:
        with naming(label_table.source):
            label_file = LabelFile(label_table, for_labels, own.bag_column is not None, options.drop_columns)

    def finish(data: Dataset) -> Dataset:
        if isinstance(source, str | os.PathLike) and os.path.exists(source):
            data = replace(data, name=plain_path(os.path.abspath(source)).stem)
        with naming(source):
            data = unpadded(data, options, is_marked=not isinstance(opened, Stream))
            data = with_encoder(data, options)
            data = label_file.attach(data) if label_file else data
            data = with_settled_labels(data, options)
            # Shards were judged when they were written, and what a user has stored must open.
            is_settled = form.kind in (_SHARDS.kind, _NAMED) and label_file is None
            if not is_settled or options.is_ungrouped:
                data = with_groups(data, options)
            if not is_settled and options.is_for_training:
                refuse_doubtful_labels(data)
                refuse_leaks(data, options, opened.columns if isinstance(opened, Stream) else None)
        return data

    if isinstance(opened, Dataset):
        return finish(opened)
    return replace(opened, describe=lambda bags: finish(opened.describe(bags)))


def _share_options(form: _Format, options: Options) -> tuple[Options, Options]:
    """The options for a source of this format, and those for its file of labels."""
    if options.labels is None:
        return replace(options), Options()
    own = replace(options, label_column=None, split_column=None, group_column=None)
    for_labels = Options(**{name: getattr(options, name) for name in (*KEY_OPTIONS, *options.shared())})
    for_labels.optional = options.optional
    if "bag_column" not in form.options:
        own.bag_column = None
    elif any(map(is_position, options.columns("bag_column"))):
        for_labels.bag_column = None
    if "sheet" in _format_of(options.labels).options and "sheet" not in form.options:
        own.sheet = None
        for_labels.sheet = options.sheet
    return own, for_labels


def _share_with_table(form: _Format, heading: Heading, own: Options, for_labels: Options) -> None:
    """`heading` is that of the file of labels, which may alone have a dropped column, or lack the groups."""
    names = [str(column) for column in own.drop_columns if not is_position(column)]
    spare = [name for name in names if heading.matches(name) and kind_of(name) not in KEY_ROLES[1:]]
    own.drop_columns = tuple(column for column in own.drop_columns if column not in spare)
    own.drop_if_present = spare
    if "group_column" in form.options and not heading.matches(for_labels.group_column):
        own.group_column = for_labels.group_column
        for_labels.group_column = None


def _share_columns(heading: Heading, own: Options, for_labels: Options) -> None:
    """A bag, split or group column is in the file of labels alone, unless the table has it."""
    if for_labels.bag_column is not None and not all(map(heading.matches, own.columns("bag_column"))):
        own.bag_column = None
    for option in ("split_column", "group_column"):
        if heading.matches(column := getattr(for_labels, option)):
            setattr(own, option, column)
            setattr(for_labels, option, None)


def _open_labels(source: Source, options: Options) -> Table:
    with naming(source):
        if not isinstance(table := _format_of(source).open(source, options), Table):
            raise InputError("a file of labels must be a table with a bag column and a label column")
    return table


def _format_of(source: object) -> _Format:
    if isinstance(source, np.ndarray):
        return _Format("an array", ("features_first",), read_cube)
    if isinstance(source, pd.DataFrame):
        return _Format("a DataFrame", COLUMN_OPTIONS, open_frame)
    if is_arrow_frame(source):
        return _Format("a DataFrame", COLUMN_OPTIONS, open_arrow)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"expected a path, or a DataFrame of pandas or polars, not a {type(source).__name__}"
        )
    path = Path(source)
    name = os.fspath(source)
    if not os.path.exists(name):
        if name in (names := [*BUILT_IN, *PUBLIC]):
            return _Format(_NAMED, (), lambda *_: _read_named(name))
        hint = "" if path.suffix else f" (the data sets with names are {', '.join(names)})"
        raise FileNotFoundError(for_terminal(f"{name}: there is no such file or folder{hint}"))
    with naming(name):
        if path.is_dir():
            return _SHARDS if is_shard_folder(path) else _FOLDER
        form = next((form for suffixes, form in _FILES.items() if format_suffix(path) in suffixes), None)
        if plain_path(path) != path and not (form and "encoding" in form.options):
            raise InputError(
                f"only text with a name such as bags.csv{path.suffix} is read compressed: unpack it"
            )
        if form is None:
            known = ", ".join(suffix for suffixes in _FILES for suffix in suffixes)
            raise InputError(
                f"its suffix names no format that is read; those are {known}, and folders of bags"
            )
    return form


def _read_named(name: str) -> Dataset:
    if name in BUILT_IN:
        return replace(BUILT_IN[name](), roles={"format": "built in"})
    return load(name, read)
