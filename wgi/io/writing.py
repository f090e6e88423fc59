"""`Dataset` to files, whole or not at all."""

import filecmp
import os
import shutil
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wgi.core.errors import InputError
from wgi.datasets.dataset import Dataset
from wgi.io.faults import flag, naming
from wgi.io.files import AnyPath, atomic_path, require_place, require_writable
from wgi.io.formats.archive import bag_arrays
from wgi.io.formats.arrays import write_npz
from wgi.io.formats.delimited import write_delimited
from wgi.io.formats.frames import write_parquet
from wgi.io.formats.shards import DTYPES, is_shard_folder, other_entries, stream_shards, write_shards
from wgi.io.options import Options
from wgi.io.outputs import FORCE_HINT, OutputKind, head_of, protect_inputs, require_replaceable
from wgi.io.reading import Source, open_source
from wgi.io.rules.fields import checked_fields
from wgi.io.rules.provenance import for_text
from wgi.io.stream import own_type

Writer = Callable[[Dataset, Path, str], None]

_FILE_WRITERS: dict[str, Writer] = {
    ".npz": write_npz,
    ".csv": lambda data, path, _: write_delimited(for_text(data), path, ","),
    ".tsv": lambda data, path, _: write_delimited(for_text(data), path, "\t"),
    ".parquet": write_parquet,
}
# The comment of the zip archive, by which `convert` knows an .npz file as its own.
_NPZ_MARK = b"wgi convert"


def write(data: Dataset, path: AnyPath, *, dtype: DTypeLike | None = None) -> None:
    """Write a data set, whole or not at all, so that its features read back bit for bit.

    Parameters
    ----------
    data : Dataset
        The bags and all that is known of them.
    path : path
        A name that ends in .npz, .csv, .tsv or .parquet. One that ends in `/`, .shards or no suffix is a
        shard folder, which may replace only an empty folder or another shard folder.
    dtype : {"float64", "float32"}, optional
        The type of the features, for all but text. By default nothing is rounded: float32 stays float32, and
        bags in memory are written as float32 if that changes no value.

    Notes
    -----
    **Tables** have the columns `bag`, `label`, `split`, `group`, any `carry:NAME` and `instance_label`, and
    then the features, of which one with a name such as `time` is headed `feature:time`. Several labels or
    numbers get a column each, `label:NAME` or `target:NAME`. Bags without ids are numbered, and the task of
    classes reads back as None. In text, ids and classes read back as text, and a cell that a spreadsheet
    would run, such as `=1+1`, gets a leading `'` that `read` removes. A table is refused if a feature's name
    is blank or repeated, if only some bags have a label, or, in text, if an id, label or name has spaces
    round it. The other formats keep all of these.

    **An .npz file** has `instances`, `offsets`, and the other arrays that `read` takes, with `targets` for
    several labels or numbers. If some bags have no label, `labelled` marks the others and `known_labels`
    holds theirs.

    **A shard folder** holds these files:

    - `instances-00000.npy` and so on: the instances in order of bag, about 8 million values a file. A bag may
      continue in the next file.
    - `offsets.npy`: the row at which each bag starts, and then the number of rows.
    - `labels.npy`, `ids.npy`, `split.npy` and `groups.npy`, where the data have them.
    - `side-0.npy` and so on: instance labels, carried columns, and labels that some bags lack.
    - `manifest.json`: `format` (`wgi-shards`), `version` (1, or 2 for several labels or numbers; a newer one
      is refused), `dtype`, `n_features`, `shard_rows` (each shard's rows), `fields` (which of the four files
      above exist), `side_arrays` (the name of each), `feature_names`, `task`, `label_names` and `provenance`.
    """
    writer, type_name = _plan(path, dtype)
    with atomic_path(path) as scratch, naming(_cannot_write(path)):
        _write_checked(data, scratch, writer, type_name)


def _write_checked(data: Dataset, path: Path, writer: Writer, type_name: str | None) -> None:
    fields: dict[str, Any] = dict(bag_arrays(data))
    if data.label_names:
        # Several labels or numbers were checked when `data` was made.
        fields["labels"] = None
    has_gaps = data.labels is not None and not data.labelled.all()
    data = replace(data, **checked_fields(fields, len(data.bags), has_gaps))
    writer(data, path, type_name or own_type(data.bags))


def convert(source: Source, target: AnyPath, *, dtype: DTypeLike | None = None, **read_options: Any) -> None:
    """Read a source and write it in another format, never over the source itself.

    A text table, a Parquet or AnnData file, or a folder of bags is streamed into a shard folder. That holds
    about two shards, the bags' ids and any carried columns in memory. If a bag's rows are not adjacent,
    they are regrouped on disk, which takes twice the output's space for a while.

    Parameters
    ----------
    source : path, DataFrame or str
        Anything that `read` takes.
    target : path
        A file or a shard folder, as in `write`.
    dtype : {"float64", "float32"}, optional
        The type of the features, for all but text. By default nothing is rounded: float32 stays float32, and
        bags in memory are written as float32 if that changes no value.
    **read_options
        The options of `read`.
    """
    convert_with(source, target, Options(**read_options), dtype)


def convert_with(
    source: Source,
    target: AnyPath,
    options: Options,
    dtype: DTypeLike | None,
    *,
    only_own_file: bool = False,
    amid_other_files: bool = False,
) -> None:
    """`convert`, with the choices of the command line, where a slip of the hand must cost no file.

    `only_own_file` replaces no .npz file but one that this wrote. Nothing tells its tables from a user's own,
    so a table is then replaced only by the same content. `amid_other_files` replaces the shards in a folder
    that holds other files too, and keeps those.
    """
    writer, type_name = _plan(target, dtype, amid_other_files=amid_other_files)
    protect_inputs(target, [source, options.labels])
    path = Path(target)
    if only_own_file:
        require_replaceable(path, OutputKind("the output of wgi convert", _may_be_converted))
    require_writable(target, path.resolve().parent)
    opened = open_source(source, options)
    if writer is not write_shards and not isinstance(opened, Dataset):
        opened = opened.gather()
    with atomic_path(target) as scratch, naming(_cannot_write(target)):
        if isinstance(opened, Dataset):
            _write_checked(opened, scratch, writer, type_name)
        else:
            stream_shards(opened, scratch, type_name)
        if writer is write_npz:
            with zipfile.ZipFile(scratch, "a") as archive:
                archive.comment = _NPZ_MARK
        elif path.is_dir():
            _copy_into(scratch, other_entries(path))
        elif only_own_file and _differs(path, scratch):
            raise InputError(f"it holds another table: {FORCE_HINT}")


def _may_be_converted(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return archive.comment == _NPZ_MARK
        return False
    return head_of(path).startswith(b"PAR1" if suffix == ".parquet" else (b"bag", b'"bag'))


def _differs(old: Path, new: Path) -> bool:
    return old.is_file() and old.stat().st_size > 0 and not filecmp.cmp(old, new, shallow=False)


def _copy_into(folder: Path, entries: list[Path]) -> None:
    for entry in entries:
        if entry.is_dir() and not entry.is_symlink():
            shutil.copytree(entry, folder / entry.name, symlinks=True)
        else:
            shutil.copy2(entry, folder, follow_symlinks=False)


def _plan(
    path: AnyPath, dtype: DTypeLike | None, *, amid_other_files: bool = False
) -> tuple[Writer, str | None]:
    """The writer for `path`, and the name of `dtype`. What would fail at the end fails here."""
    suffix = Path(path).suffix.lower()
    is_folder = suffix in ("", ".shards") or os.fspath(path).endswith(("/", os.sep))
    require_place(path, is_folder)
    with naming(_cannot_write(path)):
        # NumPy would also take text such as `float`, and None for float64.
        names = [one for one in DTYPES if dtype == (one if isinstance(dtype, str | None) else np.dtype(one))]
        if dtype is not None and not names:
            raise InputError(f"{flag('dtype')} must be {' or '.join(DTYPES)}, not {dtype!r}")
        if is_folder:
            _check_folder(Path(path), amid_other_files)
        elif suffix not in _FILE_WRITERS:
            raise InputError(f"its suffix must be {', '.join(_FILE_WRITERS)}, or .shards for a shard folder")
        elif names and suffix in (".csv", ".tsv"):
            raise InputError(f"{flag('dtype')} does not apply to text")
    return write_shards if is_folder else _FILE_WRITERS[suffix], next(iter(names), None)


def _check_folder(folder: Path, amid_other_files: bool) -> None:
    """Only an empty folder or a shard folder may be replaced."""
    if not folder.is_dir() or not any(folder.iterdir()):
        return
    if not is_shard_folder(folder):
        raise InputError("it is a folder with other files in it: choose a new or an empty one")
    if not amid_other_files and (others := other_entries(folder)):
        raise InputError(
            f"replacing this shard folder would delete {others[0].name}: move that out first, "
            "or replace only the shards with wgi convert --force"
        )


def _cannot_write(path: AnyPath) -> str:
    return f"cannot write {os.fspath(path)}"
