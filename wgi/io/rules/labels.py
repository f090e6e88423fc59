"""The cells of label columns as what a task learns: classes, several labels a bag, or numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wgi.core.errors import InputError, warn
from wgi.core.labels import class_key, folded, lookalikes, refuse_doubtful_classes, with_one_spelling
from wgi.core.types import Array, Floats
from wgi.datasets.dataset import Dataset, ids_of, with_gaps
from wgi.io.faults import counted, flag, listed, quoted
from wgi.io.options import Options
from wgi.io.tables.cells import as_number, why_not_a_number

_BETWEEN_TAGS = re.compile(r"[;,|]")
_TRUTHS = {"true": 1.0, "false": 0.0}


def label_fields(
    columns: Sequence[Array],
    names: list[str] | None,
    task: str | None,
    place: Callable[[int, int], str],
    decimal: str = ".",
) -> dict[str, Any]:
    """`Dataset`'s labels, task and label names, from columns with a cell a bag.

    Without a `task`, several columns are several labels. `place(column, bag)` names a cell.
    """
    if len(columns) == 1 and task in (None, "classification"):
        return {"labels": columns[0], "task": task, "label_names": None}
    require_one_class(len(columns), task)
    task = task or "multilabel"
    cells = [column.tolist() for column in columns]
    if task == "multilabel" and len(cells) == 1 and _are_tags(cells[0], decimal):
        return _tag_fields(cells[0])
    values = np.column_stack(
        [checked_numbers(column, task, partial(place, i), decimal) for i, column in enumerate(cells)]
    )
    is_one_target = task == "regression" and len(cells) == 1
    return {"labels": values[:, 0] if is_one_target else values, "task": task, "label_names": names}


def require_one_class(n_columns: int, task: str | None) -> None:
    if task == "classification" and n_columns > 1:
        raise InputError(
            f"classification takes one class a bag, not {counted(n_columns, 'label column')}: "
            f"choose one, or another {flag('task')}"
        )


def label_numbers(cells: list[Any], task: str, decimal: str) -> Floats:
    """NaN for a cell that is no number. A label may also be true or false."""
    truths = _TRUTHS if task == "multilabel" else {}
    return np.array([truths.get(str(cell).lower(), as_number(cell, decimal)) for cell in cells])


def checked_numbers(cells: list[Any], task: str, place: Callable[[int], str], decimal: str) -> Floats:
    """Finite targets, or labels of 0 and 1; `place(i)` says where cell i stands."""
    values = label_numbers(cells, task, decimal)
    bad = ~np.isfinite(values) if task == "regression" else (values != 0) & (values != 1)
    if not bad.any():
        return values
    first = int(np.argmax(bad))
    reason = f"a label is 0 or 1, not {quoted(cells[first])}"
    if task == "regression":
        reason = f"a target is a finite number, but {why_not_a_number(cells[first], decimal)}"
    elif np.isfinite(values).all():
        reason += f"; for numeric targets, give regression as {flag('task')}"
    raise InputError(f"{place(first)}: {reason}")


def _are_tags(cells: list[Any], decimal: str) -> bool:
    """A column that is mostly numbers is one 0/1 label, and a stray cell in it a slip."""
    numbers = label_numbers(cells, "multilabel", decimal)
    texts = [str(cell) for cell, is_text in zip(cells, np.isnan(numbers), strict=True) if is_text]
    return 2 * len(texts) > len(cells) or any(map(_BETWEEN_TAGS.search, texts))


def tags_of(cell: object) -> set[str]:
    text = unicodedata.normalize("NFC", str(cell))
    padding = None
    if text.startswith("[") and text.endswith("]"):
        # As pandas writes a column of lists.
        text = text[1:-1]
        padding = " '\""
    return {tag.strip(padding) for tag in _BETWEEN_TAGS.split(text)} - {""}


def _tag_fields(cells: list[Any]) -> dict[str, Any]:
    by_bag = list(map(tags_of, cells))
    if not (names := sorted(set().union(*by_bag))):
        raise InputError("no bag has a tag")
    if alike := lookalikes(names, folded):
        raise InputError(f"the tags {listed(alike[0])} differ only in case or punctuation: spell them alike")
    labels = np.array([[name in tags for name in names] for tags in by_bag])
    return {"labels": labels, "task": "multilabel", "label_names": names}


def with_task(data: Dataset, labels: Array | None, task: str | None) -> Dataset:
    """`data` with `labels`, an array with a cell or a row for each bag, read for `task`."""
    if labels is None:
        return replace(data, task=task)
    known = Dataset(data.bags, labels).labelled if data.labels is None else data.labelled
    filled = np.array(labels[known].tolist()) if labels.dtype == object else labels[known]
    if not known.any():
        raise InputError("every label is missing")
    columns = list(filled.reshape(len(filled), -1).T)

    def place(column: int, bag: int) -> str:
        bag = int(np.flatnonzero(known)[bag])
        which = f"bag {bag} (from 0)" if data.ids is None else f"bag {quoted(data.ids[bag])}"
        return f"{which}, label column {column} (from 0)" if len(columns) > 1 else which

    fields = label_fields(columns, data.label_names, task, place)
    fields["labels"] = with_gaps(fields["labels"], known, fields["task"])
    return replace(data, **fields)


def with_settled_labels(data: Dataset, options: Options) -> Dataset:
    """`data` for the task of `options`, without `missing_labels`, and with one spelling for each class."""
    if data.labels is None:
        return replace(data, task=options.task or data.task)
    if options.missing_labels and data.labels.ndim == 1:
        marks = set(map(class_key, options.missing_labels))
        known = data.labelled & np.array([class_key(label) not in marks for label in data.labels.tolist()])
        data = replace(data, labels=with_gaps(data.labels[known], known, data.task) if known.any() else None)
    if options.task not in (None, data.task):
        data = with_task(data, data.labels, options.task)
    if data.labels is None:
        return data
    if unlabelled := ids_of(data)[~data.labelled].tolist():
        warn(
            f"There is no label for {counted(len(unlabelled), 'bag')}, left out of training and testing "
            f"but still predicted: {listed(unlabelled)}."
        )
    labels = with_one_spelling(data.labels)
    return data if labels is data.labels else replace(data, labels=labels)


def refuse_doubtful_labels(data: Dataset) -> None:
    """Without a task, labels are classes: but not if they look like blanks, slips or lists of tags."""
    if data.task is not None or data.labels is None or data.labels.dtype.kind not in "UO":
        return
    refuse_doubtful_classes(data.labels)
    tags = {label: tags_of(label) for label in set(map(str, data.labels[data.labelled].tolist()))}
    uses = Counter(tag for own in tags.values() for tag in own)
    # Classes such as `Carcinoma, NOS` may share a part, but not every part.
    lists = [label for label, own in tags.items() if len(own) > 1 and all(uses[tag] > 1 for tag in own)]
    if lists:
        raise InputError(
            f"the label {quoted(min(lists))} may be one class or a list of tags: "
            f"give classification or multilabel as {flag('task')}"
        )
