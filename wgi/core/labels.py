"""Checks on labels and on per-bag weights."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wgi.core.checks import as_array
from wgi.core.errors import InputError
from wgi.core.types import Array, Floats, Ints

TASKS = ("classification", "multilabel", "regression")
# So few bags may well have a class each. Fractions are seldom the names of classes.
_FEW_WHOLE_LABELS = 20
_FEW_FRACTIONAL_LABELS = 10
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
# What programs write for a blank, and then TCGA's and the GDC's clinical tables. `none` may well be a class.
_UNKNOWN = re.compile(
    r"|[?.]|#?n/a|nan?|nat|null|<na>|\[?not (available|applicable|evaluated|reported)]?|\[unknown]|'?--"
)


def encode_labels(y: ArrayLike | None, n_bags: int) -> tuple[Array, Ints]:
    """The sorted classes, and each bag's position among them."""
    if y is None:
        raise InputError("labels are needed: y should be a 1d array with a label for each bag")
    if isinstance(y, list | tuple):
        y = [as_array(label) for label in y]
    labels = np.asarray(as_array(y))
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(f"y must hold one label a bag, but has shape {labels.shape}")
    if len(labels) != n_bags:
        place = f": bag {len(labels)} has none" if len(labels) < n_bags else ""
        raise InputError(f"there are {n_bags} bags but {len(labels)} labels{place}")
    # NumPy turns a NaN in a list of strings into the string "nan".
    as_given = np.array(y, dtype=object).ravel() if isinstance(y, list | tuple) else labels
    if (missing := is_missing(as_given)).any():
        raise InputError(f"the label of bag {np.argmax(missing)} is missing, NaN or infinite")
    try:
        classes, codes = np.unique(with_one_spelling(labels), return_inverse=True)
    except TypeError:
        raise InputError("the labels mix types that cannot be sorted, such as text and numbers") from None
    if len(classes) < 2:
        raise InputError(
            f"every bag has the label {classes.tolist()[0]!r}: that is one class, "
            "and at least two classes are needed"
        )
    return classes, codes


def check_task(y: ArrayLike | None, task: str | None) -> None:
    """Refuse labels that may not be the classes that they seem, unless `task` says what they are."""
    if task is not None and task not in TASKS:
        raise InputError(f"unknown task {task!r}: choose from {', '.join(TASKS)}")
    if task is None and (count := distinct_measurements(y)):
        size = np.size(as_array(y))
        raise InputError(
            f"the {size} labels are {count} different numbers, so they look like measurements, "
            'not classes. To predict continuous values give task="regression", or if each is a class, '
            'task="classification" (--task)'
        )
    if task is None:
        refuse_doubtful_classes(y)


def refuse_doubtful_classes(y: ArrayLike | None) -> None:
    """A class may be a mark for a blank, or another class in a second spelling."""
    names = _texts(with_one_spelling(np.asarray(as_array(y))))
    if marks := list(filter(means_unknown, names)):
        raise InputError(
            f"the label {marks[0]!r} may stand for no label. If so, leave those bags out, as reading with "
            '--missing-label (missing_labels=) does; if it is a class, give task="classification" (--task)'
        )
    for spell, difference in ((folded, "case or punctuation"), (class_key, "their last zeros")):
        if alike := lookalikes(names, spell):
            raise InputError(
                f"the labels {' and '.join(map(repr, alike[0]))} differ only in {difference}. If they are "
                'one class, spell them alike; if not, give task="classification" (--task)'
            )


def means_unknown(label: object) -> bool:
    return _UNKNOWN.fullmatch(str(label).strip().lower()) is not None


def _texts(labels: Array) -> list[str]:
    """The distinct labels that are text, sorted."""
    if labels.dtype.kind not in "OUT":
        return []
    return sorted({label for label in labels.ravel().tolist() if isinstance(label, str)})


def with_one_spelling(labels: Array) -> Array:
    """`labels`, with the shortest of its spellings for each class."""
    for spellings in lookalikes(_texts(labels), strict_class_key):
        labels = labels.copy()
        labels[np.isin(labels, spellings)] = min(spellings, key=len)
    return labels


def distinct_measurements(y: ArrayLike | None) -> int:
    """How many different numbers the labels are, if so many that they look like measurements; else 0."""
    labels = np.asarray(as_array(y)).ravel()
    try:
        numbers = np.unique(labels).astype(np.float64)
    except (TypeError, ValueError):
        return 0
    if not np.isfinite(numbers).all():
        return 0
    few = _FEW_FRACTIONAL_LABELS if (numbers % 1).any() else _FEW_WHOLE_LABELS
    return len(numbers) if few < len(labels) < 2 * len(numbers) else 0


def class_key(label: object) -> Hashable:
    """What the spellings of one class share: `0` and `0.0` are one number, and Unicode forms one text."""
    text = unicodedata.normalize("NFC", str(label))
    return Decimal(text) if _NUMBER.fullmatch(text) else text


def strict_class_key(label: object) -> Hashable:
    """As `class_key`, but `1.10` is not `1.1`: in one list of classes, it may be the code after `1.9`."""
    key = class_key(label)
    if isinstance(key, Decimal) and key != key.to_integral_value():
        return key.as_tuple()
    return key


def folded(name: str) -> str:
    """`name` without what a typist may change: its case, the marks between its words, and a last stop."""
    text = unicodedata.normalize("NFKC", name).casefold().strip().removesuffix(".")
    return re.sub(r"(?<=\w)[-_\s]+(?=\w)", " ", text)


def lookalikes(names: Iterable[str], spell: Callable[[str], Hashable]) -> list[list[str]]:
    """The groups of `names` that `spell` makes equal."""
    groups: dict[Hashable, list[str]] = {}
    for name in names:
        groups.setdefault(spell(name), []).append(name)
    return [group for group in groups.values() if len(group) > 1]


def is_missing(labels: Array) -> Array:
    if labels.dtype.kind == "f":
        return ~np.isfinite(labels)
    if labels.dtype.kind == "O":
        # pandas' NA answers a comparison with NA, and NaN differs from itself.
        return np.array([label is None or str(label == label) != "True" for label in labels])
    return np.zeros(len(labels), dtype=bool)


def checked_weights(sample_weight: ArrayLike | None, n_bags: int) -> Floats:
    """One finite, non-negative weight a bag. A weight of k counts the bag k times, so 0 leaves it out."""
    if sample_weight is None:
        return np.ones(n_bags)
    weights = np.asarray(as_array(sample_weight), dtype=np.float64)
    if weights.shape != (n_bags,):
        raise InputError(f"sample_weight has shape {weights.shape}, but there are {n_bags} bags")
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        bag = np.argmax(bad)
        raise InputError(f"sample_weight must be finite and not negative, but bag {bag} has {weights[bag]}")
    if not weights.any():
        raise InputError("every bag has zero weight")
    return weights


def without_weightless(weights: Floats, *by_bag: Any) -> tuple[Any, ...]:
    """`weights` and each of `by_bag` (bags, an array or None), less the bags of weight 0."""
    if weights.all():
        return weights, *by_bag
    return tuple(None if values is None else values[weights > 0] for values in (weights, *by_bag))
