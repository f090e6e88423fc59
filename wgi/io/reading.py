"""`read`: from a path, a DataFrame or a built-in name to the format that understands it."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from wgi.core.bags import StoredBags
from wgi.core.checks import as_array
from wgi.core.errors import InputError, warn
from wgi.datasets.builtin import BUILT_IN
from wgi.datasets.dataset import Dataset
from wgi.datasets.public import PUBLIC, load
from wgi.io.faults import format_suffix, naming, plain_path
from wgi.io.files import AnyPath
from wgi.io.formats.arff import open_arff
from wgi.io.formats.arrays import read_cube, read_npy, read_npz
from wgi.io.formats.c45 import open_c45
from wgi.io.formats.delimited import open_delimited
from wgi.io.formats.excel import open_excel
from wgi.io.formats.folder import open_folder, open_h5, open_tensors
from wgi.io.formats.frames import open_frame, open_parquet
from wgi.io.formats.hdf5 import H5_SUFFIXES, THIN_CHUNKS
from wgi.io.formats.matlab import open_matlab
from wgi.io.formats.series import read_series
from wgi.io.formats.shards import is_shard_folder, read_shards
from wgi.io.formats.single_cells import open_h5ad
from wgi.io.formats.tensors import TENSOR_SUFFIXES
from wgi.io.groups import with_groups
from wgi.io.notes import warn_of_mistakes, warn_of_spare_ids
from wgi.io.options import COLUMN_OPTIONS, INSTANCE_OPTIONS, KEY_OPTIONS, TEXT_OPTIONS, Column, Options
from wgi.io.stream import Stream, warn_of_zeros_on_disk
from wgi.io.tables.columns import Heading, is_position
from wgi.io.tables.keys import stream_table
from wgi.io.tables.label_file import LabelFile
from wgi.io.tables.table import Table
from wgi.io.tables.tasks import with_task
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
_SHARDS = _Format("a shard folder", (), lambda path, _: read_shards(path))
_FILES = {
    (".csv", ".tsv", ".tab", ".txt", ".dat"): _Format("a text table", _TABLE_OPTIONS, open_delimited),
    (".data", ".names"): _Format("a text table", _TABLE_OPTIONS, open_c45),
    (".parquet", ".pq"): _Format("a Parquet file", COLUMN_OPTIONS, open_parquet),
    (".xlsx", ".xlsm"): _Format("an Excel workbook", (*COLUMN_OPTIONS, "header", "sheet"), open_excel),
    (".arff",): _Format("an ARFF file", (*COLUMN_OPTIONS, "encoding"), open_arff),
    (".ts",): _Format("a .ts file", ("encoding",), read_series),
    (".mat",): _Format("a MATLAB file", (), lambda path, _: open_matlab(path)),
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
    bag_column: Column | None = None,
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
) -> Dataset:
    """Read bags from a file, a folder, a DataFrame, a 3-D array or a data set's name.

    The manual's page on data files introduces each format, and the notes here give the details. A column
    is a name, or a position from 0, where −1 is the last; given as text, a name such as `"0"` prevails over
    the position. What is probably a mistake, such as a clock among the features, gets a warning.

    Parameters
    ----------
    source : path, DataFrame, str, or array of shape (n_bags, length, n_features)
        A file's suffix, in any case, picks its format. The names `digits`, `synthetic`, `musk1`, `elephant`,
        `birds`, `japanese_vowels` and `cardano` are data sets, unless such a path exists.
    bag_column : str or int, optional
        The column of bag ids. If it is a column of `labels` alone, such as `case_id`, and another column
        there lists the files, each case's files are joined into one bag.
    label_column : str, int or list of them, optional
        The column of labels, or several for `multilabel` and `regression`. With `labels`, it is in that
        table.
    split_column : str or int, optional
        The column that says `train`, `val` or `test`, in any case. `training`, `valid`, `validation`, `dev`
        and `testing` serve too.
    group_column : str or int, optional
        The column of groups, such as patients, which folds keep whole.
    drop_columns : list of str or int, optional
        Columns to leave out. Every other column without a role is a feature.
    labels : path or DataFrame, optional
        A second table with a row a bag, which gives labels, and perhaps a split and groups.
    header : bool, optional
        Whether a text table or a sheet has a header, where that cannot be told from its first rows.
    separator : str, optional
        One character, `tab` or `space`. By default it is found among commas, semicolons, tabs, bars and
        spaces.
    decimal : {".", ","}, optional
        The decimal mark of a text table, or of a second table of targets. By default it is found.
    encoding : str, default="utf-8"
        The encoding of text files.
    sheet : str or int, optional
        A sheet of the workbook that is `source` or `labels`. It is needed if several sheets have cells.
    features_first : bool, default=False
        Each bag of a folder or of a 3-D array has the shape (n_features, bag_size), as librosa's arrays do.
    task : {"classification", "multilabel", "regression"}, optional
        How to read the labels. It prevails over what the source says.
    instance_label_column : str or int, optional
        The column or array of each instance's own label.
    carry_columns : list of str or int, optional
        Columns or arrays, such as times, to keep beside the features.
    features_key : str, optional
        The array of features in .h5, .npz and tensor files, or the `obsm` key or layer of an .h5ad file.
    feature_columns : list of str or int, optional
        Columns that are real features, although their names or values suggest otherwise.
    missing_labels : list of str, optional
        Labels such as `NA` that stand for no label.

    Returns
    -------
    Dataset
        The bags, in order of first appearance. Its `roles` say how the source was understood.

    Raises
    ------
    ValueError
        For a fault in the source, or an option that does not apply to it. The message names the place.
    TooLargeError
        If the source would not fit in memory. `convert` streams it into a shard folder.

    Notes
    -----
    **Usual names.** These columns need no option, whatever their case, spaces and punctuation. Two
    candidates for one role are an error.

    - Bag: `bag`, `bags`, `bag_id`, `bag_ids`, `bag_name`, `bag_index`, `id`, `file`, `filename`,
      `sequence_id` and `series_id`; and `molecule`, `clip`, `recording` and `utterance`, alone or with `_id`
      or `_name`. Failing those, the first of `slide_id`, `slide`, `slide_name`, `fcs_filename`, `fcs_file`,
      `sample_id`, `sample_name`, `sample`, `patient_id`, `patient` and `case_id`.
    - Label: `label`, `labels`, `bag_label`, `class`, `class_label`, `class_name`, `target` and `category`.
      Failing those, all that start with `label:` or `target:`; failing those `y`, unless there is an `x`.
    - Split: `split`.
    - Group: `group` and `groups`. Failing those, the first of `patient_id`, `patient` and `case_id`.
    - Instance label: `instance_label`, `instance_labels` and `instance_class`.
    - Carried: all that start with `carry:`.

    For `wgi predict` and `wgi explain`, a patient, sample, instance label or carried column that the model
    has as a feature stays one.

    **Tables.** Lines that start with `%` or `#` are comments, except a header as `numpy.savetxt` writes one,
    and a line with the cells of a row. Title lines and pandas' unnamed index are left out, and listed in
    `roles`. A named index may take a role, but is never a feature. A Boolean column is a feature of 0 and 1.
    Features named 0, 1, 2 and so on have no `feature_names`. Ids and labels in text stay as they are spelled,
    so `NA` is a label, though as a patient's id it is a blank. In Parquet, Excel and DataFrames they keep
    their types and every digit. A carried column becomes numbers if all its cells are numbers or blank.

    These are errors: a missing or infinite value, text, a date or a thousands separator among the features;
    a short or long row; a bag with two labels, splits or groups; an Excel error, or a formula with no
    stored value, in a column that is used; only numbers such as `1.234` between semicolons; and a first row
    that could be names or data. A table with a whole series in each row, as in the UCR archive, is not bags.

    **A second table.** `dog.wav`, `audio/dog.wav` and `dog.ome.tif` match the bag `dog`. `DOG` for `dog`, or
    `7` for `007`, match with a warning if nothing else could be meant. Bags without ids are matched by
    position from 0, and the table must list exactly those. A row with no bag or no id is left out with a
    warning, and two columns that both match the bags but disagree get one too. Among numbers, `NA`, `n/a` and
    `NaN` are blank labels. A bag whose patient is blank, `NA` or `[Not Available]` is a group of its own,
    unless files are joined by patient, when that is an error. So is a labelled bag with a blank split or
    `group`. A table with no label column still gives groups or a split, or joins files. Joined files must
    agree on the label, where a blank agrees with any, and their own ids are carried. If those are numbers,
    their column needs a usual name such as `slide_id`.

    **Several labels and numbers.** Labels are 0 and 1, or true and false. In a second table,
    `task="multilabel"` alone takes every column without a role. Tags are separated by `;`, `,` or `|`, and
    named in sorted order. `none` is a tag like any other, and a bag without tags has `;` or `[]`. Where
    `label_column` picks some of the `label:` or `target:` columns, the rest are dropped. A last row called
    `Total` or `Sum` among targets is an error.

    **Folders.** The bags are the files of the commonest kind: .npy, .csv and .tsv together; .h5; .fcs; .pt,
    .pth and .safetensors together; or .txt, which must outnumber the others two to one. They are read in
    order of name, and named columns are matched by name. Hidden files are ignored, and other files are listed
    in `roles`. If two classes have a file of one name, the ids are `class/name`.

    **HDF5.** `coords` and `instance_labels` are read if every file has them. Opening a folder reads it
    through once. Links are followed, but a later change in another file that a link leads to is not noticed.

    **FCS.** The features are the channels (`$PnN`), and floats are linear whatever `$PnE` says. A data offset
    that is off by one byte is accepted. Files that differ in their channels, or in a channel's marker
    (`$PnS`), are refused unless that channel is dropped. So is what flowio cannot read: a mixed byte order,
    channels of different types, 24-bit integers, or several data sets in one file.

    **Named arrays**, in .npz, .h5, .pt and .safetensors files. The features are `instances`, `X`,
    `last_hidden_state`, `hidden_states`, `embeddings`, `embedding` or `features`. A mask is `attention_mask`,
    `mask` or `masks`, and lengths are `lengths`, `wav_lens`, `lens` or `seq_lens`, as in `Bags.from_padded`.
    `X_train`, `X_val` and `X_test` make a split, beside `y_train`, `attention_mask_train` and so on. `labels`
    or `y`, `ids`, `split` and `groups` have an entry a bag, and `instance_labels`, `coords` and `carry:NAME`
    a row an instance. `feature_names`, `task` and `label_names` are read too, and with a task, `targets`
    may stand for `labels`. Pickled objects are refused, and .pt files are loaded with `weights_only=True`.

    **ARFF.** Weka's multi-instance layout has an id, a relational attribute and the class. A file that starts
    with the relational attribute is UEA's, where each inner row is a feature over time, and final steps that
    are `?` in every feature are padding. Any other file is a table, whose last attribute is the label if it
    is nominal or a string and no other has a label's name; with `task`, final `{0,1}` attributes are several
    labels. Several 0/1 attributes after a bag are several labels, unless `label_column` chooses one. A
    numeric class is a class unless `task` is `regression`, and if every class is `?` there are no labels.
    Declared types hold, so `1` and `1.0` are one numeric class. Row weights are left out with a warning, and
    sparse ARFF is not read.

    **aeon and sktime.** A line of a .ts file is a bag, with `:` between features and `,` between time steps.
    The last value is a class (`@classLabel`) or a number (`@targetLabel`). Lengths may differ, but time
    stamps and missing values are refused.

    **C4.5.** A row of the .data file has the bag's name, the instance's name, the features, and the label
    with a full stop. The .names file beside it gives the classes and the features' names. Columns declared
    `ignore` are dropped, and `|` starts a comment.

    **MATLAB.** Andrews' layout has `features`, `bag_ids` and `labels`, each with an entry an instance. A
    MIProblems file holds one PRTools data set with `ident.milbag`. With labels −1 and 1, 0 and 1, or
    `negative` and `positive`, one positive instance makes a positive bag. SciPy reads neither version 7.3 nor
    the opaque objects of newer MIProblems files: save those in Andrews' layout with `-v7`.

    **Shard folders** are read through once, to find a missing or truncated shard or a value that is not
    finite. The bags remember each shard's checksum, also in a pickle, a child process or a cluster, and
    using them after a shard or an .h5 file has changed is an error. `write` describes the files.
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
    own, for_labels = _share_options(form := _format_of(source), options)
    with naming(source):
        opened = form.open(source, own)
        if isinstance(opened, Table):
            if options.labels is not None:
                _share_columns(opened.heading, own, for_labels)
            opened = stream_table(opened, own)
    label_file = None if options.labels is None else _read_labels(options.labels, own, for_labels)
    path = Path(source) if isinstance(source, str | os.PathLike) else None

    def finish(data: Dataset) -> Dataset:
        if isinstance(data.bags, StoredBags) and form is not _SHARDS:
            warn_of_zeros_on_disk(data.bags)
        if path and path.exists():
            data = replace(data, name=plain_path(os.path.abspath(path)).stem)
        with naming(source):
            data = label_file.attach(data) if label_file else data
            if options.task not in (None, data.task):
                data = with_task(data, data.labels, options.task)
            data = with_groups(data, options)
        # Bags that the file of labels has joined no longer match the table's.
        if isinstance(opened, Stream) and len(ids := opened.spare_ids()) == len(data.bags):
            warn_of_spare_ids(data, ids)
        if path is None or path.exists():
            warn_of_mistakes(data, opened.columns if isinstance(opened, Stream) else None)
        return data

    if isinstance(opened, Dataset):
        return finish(opened)
    return replace(opened, describe=lambda bags: finish(opened.describe(bags)))


def _share_options(form: _Format, options: Options) -> tuple[Options, Options]:
    """The options for a source of this format, and those for its file of labels."""
    if options.labels is None:
        return options, Options()
    own = replace(options, label_column=None, split_column=None, group_column=None)
    for_labels = Options(**{name: getattr(options, name) for name in (*KEY_OPTIONS, *options.shared())})
    if "bag_column" not in form.options:
        own.bag_column = None
    elif is_position(options.bag_column):
        for_labels.bag_column = None
    if "sheet" in _format_of(options.labels).options and "sheet" not in form.options:
        own.sheet = None
        for_labels.sheet = options.sheet
    return own, for_labels


def _share_columns(heading: Heading, own: Options, for_labels: Options) -> None:
    """A bag, split or group column is in the file of labels alone, unless the table has it."""
    if for_labels.bag_column is not None and not heading.matches(own.bag_column):
        own.bag_column = None
    for option in ("split_column", "group_column"):
        if heading.matches(column := getattr(for_labels, option)):
            setattr(own, option, column)
            setattr(for_labels, option, None)


def _read_labels(source: Source, own: Options, options: Options) -> LabelFile:
    """`own` are the options that the data have taken."""
    with naming(source):
        if not isinstance(table := _format_of(source).open(source, options), Table):
            raise InputError("a file of labels must be a table with a bag column and a label column")
        if own.bag_column is not None and not table.heading.matches(options.bag_column):
            options = replace(options, bag_column=None)
        return LabelFile(table, options, shares_bag_column=own.bag_column is not None)


def _format_of(source: object) -> _Format:
    if isinstance(source, np.ndarray):
        return _Format("an array", ("features_first",), read_cube)
    if isinstance(source, pd.DataFrame):
        return _Format("a DataFrame", COLUMN_OPTIONS, lambda frame, _: open_frame(frame))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"expected a path or a DataFrame, not a {type(source).__name__}")
    path = Path(source)
    name = os.fspath(source)
    if not os.path.exists(name):
        if name in (names := [*BUILT_IN, *PUBLIC]):
            return _Format("a named data set", (), lambda *_: _read_named(name))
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
