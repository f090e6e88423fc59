"""Options that several commands share."""

import re
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from wgi.core.errors import InputError
from wgi.methods.brackets import listed_values, value_of
from wgi.methods.catalogue import METHODS

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A file, a folder, the built-in digits or synthetic, or a public set such as musk1, "
        "which is fetched once.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON alone.")]
Ordered = Annotated[bool, Option("--ordered", help="A bag's instances are a sequence: add their position.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Seeds all that is random.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A method's parameter, such as C=10.")
]
Classifier = Annotated[
    str | None, Option(help="least-squares, fisher, perceptron, svm or logistic (the default).")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's cluster.")]
Force = Annotated[bool, Option("--force", help="Replace a file that is not this command's own output.")]
SharedGroups = Annotated[
    bool, Option("--shared-groups", help="Go on where a given split has a group on both sides.")
]
IgnoreProvenance = Annotated[
    bool, Option("--ignore-provenance", help="Go on where the data name another encoder or other markers.")
]
Tune = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUES", help="Choose among values, such as C=0.1,1,10, inside the training data."),
]
InnerFolds = Annotated[int, Option(min=2, help="The folds on which --tune chooses.")]
MetricName = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="What --tune and a comparison go by: accuracy, balanced_accuracy or auc; for several labels "
        "auc, average_precision or hamming_loss; for numbers rmse, mae or r2. By default the first, "
        "but balanced_accuracy if a class is rare.",
    ),
]
ReadOptions = dict[str, Any]

METHOD_HELP = f"One of {', '.join(METHODS)}; or file.py:function, which returns an estimator."

_READ_OPTIONS: dict[str, tuple[Any, str]] = {
    "bag_column": (
        list[str],
        "The column of bag ids: a name, or a position from 0. Repeat it where ids start again for each "
        "subject. One of --labels may join files.",
    ),
    "label_column": (list[str], "The column of labels; repeat it for several labels or targets."),
    "task": (str, "classification, multilabel or regression, where the data do not say."),
    "split_column": (str, "The column that says train, val or test."),
    "group_column": (str, "The column of groups, which folds keep together; or none."),
    "drop_columns": (list[str], "A column to leave out; may be repeated."),
    "instance_label_column": (str, "The column of each instance's own label, which is no feature."),
    "carry_columns": (list[str], "A column, such as a time, to keep beside the features; may be repeated."),
    "feature_columns": (list[str], "A column that is a feature, whatever it looks like; may be repeated."),
    "missing_labels": (list[str], "A label, such as NA, that stands for no label; may be repeated."),
    "labels": (list[str], "A second table, with a label for each bag."),
    "header": (bool, "Whether the table has a header, if that is not clear."),
    "separator": (str, "The character between cells."),
    "decimal": (str, "The decimal mark."),
    "encoding": (str, "The text encoding, if not UTF-8."),
    "sheet": (str, "The sheet of a workbook."),
    "padding": (
        str,
        "What marks padding: its rows' value, such as 0; the name of a mask or of lengths; or none.",
    ),
    "encoder": (str, "The model that made the features. It prevails over what the files state."),
    "features_first": (bool, "A folder's arrays are features by time, as librosa's are."),
    "bag_axis": (str, "first, middle or last: the axis of a .mat file's array that has the bags (trials)."),
    "features_key": (
        str,
        "The array of features in .h5, .npz, .mat or tensor files; an .h5ad's obsm key or layer.",
    ),
}
# Typer makes the others' flags from their names.
_FLAGS = {
    "drop_columns": ["--drop-column"],
    "carry_columns": ["--carry-column"],
    "feature_columns": ["--feature-column"],
    "missing_labels": ["--missing-label"],
    "features_first": ["--features-first"],
}
_FOR_ANY_FORMAT = ("labels", "task", "missing_labels", "padding", "encoder")


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` the options of `wgi.read`. It receives those that were set as `reading`."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        from wgi.io.options import one_table

        given = {name: arguments.pop(name) for name in _READ_OPTIONS}
        given["labels"] = one_table(given["labels"] or None)
        reading = {name: value for name, value in given.items() if value not in (None, [])}
        command(reading=reading, **arguments)

    items = [item for item in signature(command).parameters.values() if item.name != "reading"]
    for name, (kind, text) in _READ_OPTIONS.items():
        option = Option(None, *_FLAGS.get(name, ()), help=text, show_default=False)
        items.append(Parameter(name, Parameter.KEYWORD_ONLY, default=option, annotation=kind | None))
    with_options.__dict__["__signature__"] = Signature(items)
    with_options.__annotations__ = {item.name: item.annotation for item in items}
    return with_options


def method_params(settings: list[str] | None, classifier: str | None) -> dict[str, Any]:
    params: dict[str, Any] = {} if classifier is None else {"classifier": classifier}
    for setting in settings or []:
        key, equals, text = setting.partition("=")
        if not (key.strip() and equals):
            raise InputError(f"--set takes KEY=VALUE, not {setting!r}")
        params[key.strip()] = value_of(text.strip())
    return params


def tuning_grid(given: list[str] | None) -> dict[str, list[Any]]:
    grid = {}
    for text in given or []:
        key, _, values = map(str.strip, text.partition("="))
        if not (key and values) or re.search(r",\s*\w+\s*=", values):
            raise InputError(f"--tune takes one KEY=VALUE,VALUE and may be repeated, not {text!r}")
        if key in grid:
            raise InputError(f"--tune names {key} twice: give all of its values at once")
        grid[key] = listed_values(key, values)
    return grid


def for_second_source(
    reading: ReadOptions, first: str, second: str, labels: str | None = None
) -> ReadOptions:
    """The options that describe `first`, for `second`, whose file of `labels` is its own.

    A source of another format gets what holds for any format, and the names of those columns that it has.
    """
    from wgi.io.formats.text_file import format_suffix
    from wgi.io.options import COLUMN_OPTIONS
    from wgi.io.tables.columns import is_position

    carried_over = reading | {"labels": labels}
    if format_suffix(first) == format_suffix(second) and Path(first).is_dir() == Path(second).is_dir():
        return carried_over
    options = {name: value for name, value in carried_over.items() if name in _FOR_ANY_FORMAT}
    for name in set(COLUMN_OPTIONS) & set(reading):
        columns = reading[name] if isinstance(reading[name], list) else [reading[name]]
        if not any(map(is_position, columns)):
            options[name] = reading[name]
    return options | {"optional": True}


def input_files(reading: ReadOptions, *inputs: str | Path | None) -> list[str | Path | None]:
    return [*inputs, reading.get("labels")]
