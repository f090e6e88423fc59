"""Which files of a folder are bags, and what their names and their subfolders say of them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from wgi.core.errors import InputError
from wgi.datasets.dataset import Dataset
from wgi.io.faults import flag, listed
from wgi.io.formats.hdf5 import H5_SUFFIXES
from wgi.io.formats.tensors import TENSOR_SUFFIXES
from wgi.io.formats.text_file import format_suffix, plain_path
from wgi.io.options import Options
from wgi.io.rules.fields import checked_fields, part_of

# The bags are the files of the kind with the most votes. A .txt file is often a note beside a bag.
_KINDS = {
    (".npy", ".csv", ".tsv"): 1.0,
    H5_SUFFIXES: 1.0,
    (".fcs",): 1.0,
    TENSOR_SUFFIXES: 0.99,
    (".txt",): 0.49,
}
_ANY_KIND = ".npy, .csv, .tsv, .txt, .h5, .pt or .fcs"
_SYSTEM_FILES = ("__macosx", "__pycache__", "thumbs.db", "desktop.ini")
# Two encoders' folders repeat half of the names, or fewer where one has failed on some files.
_REPEATED_SHARE = 0.4
# Such names start again in each class.
_COUNTER = re.compile(
    r"(bag|clip|example|file|image|img|item|rec|recording|sample|seq|take|trial)?[\W_]*\d+", re.I
)
_ENCODER = re.compile(
    r"(.*[\W_])?(uni|conch|virchow|gigapath|phikon|ctranspath|optimus|hibou|resnet|vit|dino|dinov|esm|bert|"
    r"wav2vec|hubert|wavlm|whisper|features?|feats|embeddings?)\d*([\W_].*)?",
    re.IGNORECASE,
)


def _visible(folder: Path) -> list[Path]:
    entries = sorted(folder.iterdir(), key=lambda entry: entry.name)
    return [e for e in entries if not e.name.startswith(".") and e.name.lower() not in _SYSTEM_FILES]


def bag_files(folder: Path, options: Options) -> tuple[list[str], list[str]]:
    """The paths, within `folder`, of the bags and of the other visible files."""
    labels = options.labels
    label_file = None if labels is None or isinstance(labels, pd.DataFrame) else Path(labels)
    found: list[str] = []
    classes = []
    for entry in _visible(folder):
        if entry.is_dir():
            classes.append(entry.name)
        for inner in _visible(entry) if entry.is_dir() else [entry]:
            name = inner.relative_to(folder).as_posix()
            if inner.is_dir():
                raise InputError(f"{name} is a folder, but a class folder holds a file for each bag")
            if not (label_file and inner.name == label_file.name and inner.samefile(label_file)):
                found.append(name)
    suffixes = list(map(format_suffix, found))
    kind = max(_KINDS, key=lambda kind: _KINDS[kind] * sum(suffix in kind for suffix in suffixes))
    files = [name for name, suffix in zip(found, suffixes, strict=True) if suffix in kind]
    if classes and (loose := [name for name in files if "/" not in name]):
        raise InputError(f"{loose[0]} lies beside the class folders: move it into one, or out of the folder")
    wanted = " or ".join(kind) if files else _ANY_KIND
    if empty := sorted(set(classes) - {name.partition("/")[0] for name in files}):
        raise InputError(f"the class folder {empty[0]} has no {wanted} file")
    if not files:
        raise InputError(f"the folder has no {_ANY_KIND} file, and no class folders")
    return files, [name for name, suffix in zip(found, suffixes, strict=True) if suffix not in kind]


def _without_suffix(file: str) -> str:
    return plain_path(file).as_posix().rpartition(".")[0]


def ids_and_labels(files: list[str]) -> tuple[dict, dict[str, str]]:
    """`Dataset`'s fields, and the roles that say where they come from. `train` and `test` are no classes."""
    paths = list(map(_without_suffix, files))
    stems = [path.rpartition("/")[2] for path in paths]
    is_unique = len(set(stems)) == len(stems)
    fields = {"ids": stems if is_unique else paths}
    roles = {"format": "a folder of bags", "bag": "each file's name" if is_unique else "each file's path"}
    if "/" in files[0]:
        subfolders = [file.partition("/")[0] for file in files]
        parts = set(map(part_of, subfolders))
        is_split = "train" in parts and len(parts) > 1 and parts <= {"train", "val", "test"}
        fields["split" if is_split else "labels"] = subfolders
        roles["split" if is_split else "label"] = "each subfolder's name"
    return checked_fields(fields, len(files)), roles


def refuse_copies(files: list[str], data: Dataset, options: Options) -> None:
    """Raise if the class folders seem to hold the same bags, each as another encoder saw them."""
    if "/" not in files[0] or options.task or options.labels is not None or not options.is_for_training:
        return
    table = pd.DataFrame([_without_suffix(file).split("/") for file in files], columns=["folder", "name"])
    folders = table["folder"].unique().tolist()
    names = table["name"]
    are_repeated = names.nunique() > 1 and names.duplicated().mean() > _REPEATED_SHARE
    if not are_repeated or "train" in map(part_of, folders):
        return
    sizes = pd.Series(data.bags.sizes)
    if not any(map(_ENCODER.fullmatch, folders)):
        if (sizes.groupby(names).nunique() > 1).mean() > 0.5:
            return
        if not np.ptp(sizes) and all(map(_COUNTER.fullmatch, names)):
            return
    raise InputError(
        f"the subfolders {listed(folders)} have the same file names. If they hold the same bags, as from two "
        f"encoders, read one alone; if they are classes, give classification as {flag('task')}"
    )
