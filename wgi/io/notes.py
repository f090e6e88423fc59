"""Warnings on data that read without fault, but are probably not what was meant."""

import math
import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from wgi.core.bags import Bags, StoredBags
from wgi.core.errors import warn
from wgi.core.labels import folded, lookalikes
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset, ids_of
from wgi.io.faults import DROP_HINT, counted, flag, listed, quoted
from wgi.io.tables.cells import NOT_RECORDED, means_unknown, names_nobody
from wgi.io.tables.columns import names_a_person
from wgi.io.tables.tasks import tags_of

# The features are judged on a sample of about this many values, so that the cost does not grow with the data.
_SAMPLE_VALUES = 1 << 19
_LEAST_ROWS = 16
_BAGS_FROM_DISK = 32
_MOST_SPELLINGS = 100_000
_GROUP_BY_IT = f"name it with {flag('group_column')}"
_TIME = re.compile(r"time|frame|clock|^t$|^sec", re.IGNORECASE)


def warn_of_mistakes(data: Dataset, columns: list[str] | None) -> None:
    """`columns` is what the options call each feature, if the source takes options for columns."""
    _label_notes(data)
    _bag_notes(data)
    _feature_notes(data, columns)


def warn_of_spare_ids(data: Dataset, ids: pd.DataFrame, remedy: str = _GROUP_BY_IT) -> None:
    """`ids` has a row a bag, and the columns that look like ids but were given no role."""
    for name, column in ids.items():
        groups = pd.Series(np.arange(len(ids)) if data.groups is None else data.groups)
        spread = groups.groupby(column.mask(column.map(names_nobody).astype(bool)).to_numpy()).nunique()
        # Once there are groups, a site or a batch may well span several of them.
        if len(spread) < 2 or spread.max() < 2 or not (data.groups is None or names_a_person(str(name))):
            continue
        source = data.roles.get("group", data.name)
        cause = "The bags have no groups" if data.groups is None else f"The groups come from {source}"
        warn(
            f"{cause}, and {quoted(name)} repeats across them: {(spread > 1).sum():,} of its {len(spread):,} "
            "ids will cross the folds. If they are patients or subjects, the scores will be too high: "
            f"{remedy}."
        )


def loosely(name: str) -> str:
    """`name` without what a spreadsheet or a typist may change: case, leading zeros, a last `.0` or stop."""
    text = folded(name).removesuffix(".")
    return re.sub(r"^0*([0-9]+)(\.0+)?$", r"\1", text)


def warn_of_spellings(values: Array, kind: str) -> None:
    names = pd.unique(values)[:_MOST_SPELLINGS] if values.dtype.kind == "U" else ()
    if alike := [name for group in lookalikes(names, loosely) for name in group]:
        warn(f"These {kind} are spelled almost alike, yet stay separate: {listed(alike)}.")


def _label_notes(data: Dataset) -> None:
    if data.labels is None:
        return
    if unlabelled := ids_of(data)[~data.labelled].tolist():
        warn(
            f"There is no label for {counted(len(unlabelled), 'bag')}, left out of training and testing "
            f"but still predicted: {listed(unlabelled)}."
        )
    labels = data.labels[data.labelled]
    if data.label_names or labels.dtype.kind not in "UO":
        return
    classes = {label: tags_of(label) for label in np.unique(labels.astype(str)).tolist()}
    if marks := [label for label in classes if means_unknown(label) or NOT_RECORDED.fullmatch(label)]:
        warn(f"The label {listed(marks)} is read as a class. If it means unknown, leave those cells blank.")
    # Case and Unicode form get their own warning when a model is fitted.
    warn_of_spellings(np.array(list(map(folded, classes)), str), "labels")
    uses = Counter(tag for tags in classes.values() for tag in tags)
    joined = [label for label, tags in classes.items() if len(tags) > 1 and any(uses[t] > 1 for t in tags)]
    if joined and data.task is None:
        warn(
            f"Labels such as {quoted(joined[0])} are each read as one class. If they are lists of tags, "
            f"give multilabel as {flag('task')}; if not, classification."
        )


def _bag_notes(data: Dataset) -> None:
    if data.bags.n_instances == len(data.bags) > 1:
        warn(
            "Every bag has one instance, so there is nothing to pool or weigh. Is the bag column one that "
            "numbers the rows, or is each row a whole series? wgi needs a row for each instance or time step."
        )
    if data.ids is not None and data.ids.dtype.kind == "U":
        is_marked = np.strings.startswith(data.ids, "#") | np.strings.startswith(data.ids, "%")
        if 0 < is_marked.sum() < len(is_marked):
            warn(f"{listed(data.ids[is_marked].tolist())}: read as bags. If they are comments, remove them.")
    if data.groups is not None:
        warn_of_spellings(data.groups, "groups")
    if data.has_split and data.groups is not None:
        trained, tested = (data.groups[(data.split == part) & data.labelled] for part in ("train", "test"))
        warn_of_shared_groups(trained, tested)


def warn_of_shared_groups(trained: Array, tested: Array, spell: Callable[[str], str] = str) -> None:
    """Of the groups on both sides of a split, where `spell` says which names are one."""
    seen = set(map(spell, np.unique(trained).astype(str)))
    if both := [group for group in np.unique(tested).tolist() if spell(str(group)) in seen]:
        warn(f"The split has {counted(len(both), 'group')} in both train and test: {listed(both)}.")


def _feature_notes(data: Dataset, columns: list[str] | None) -> None:
    sample = _sample(data.bags)
    # One column of lists holds many features.
    columns = columns if len(columns or ()) == sample.n_features else None
    names = columns or data.feature_names or [str(i) for i in range(sample.n_features)]
    rows = sample.instances
    with np.errstate(over="ignore"):
        steps = np.delete(np.diff(rows, axis=0), sample.offsets[1:-1] - 1, axis=0)
    if not len(steps):
        return
    where = "every bag" if len(rows) == data.bags.n_instances else "every bag of a sample"
    # A count of ones also leaves out the features that never vary.
    ones = (rows == 1).sum(axis=0)
    zeros = (rows == 0).sum(axis=0)
    is_label = ~steps.any(axis=0) & (ones > 0) & (zeros > 0) & (ones + zeros == len(rows))
    if found := [names[i] for i in np.flatnonzero(is_label)]:
        advice = f"name each with {flag('label_column')}, or {DROP_HINT}" if columns else "remove them"
        warn(
            f"These features are 0/1 and constant in {where}, as labels are: {listed(found)}. "
            f"If they are labels, {advice}."
        )
    rising = np.flatnonzero((steps >= 0).all(axis=0) & steps.any(axis=0))
    if found := [names[i] for i in rising if _is_clock(steps[:, i], names[i], sample)]:
        advice = f"keep each aside with {flag('carry_columns')}, or {DROP_HINT}" if columns else "remove them"
        warn(
            f"These features rise through {where}, as a clock or a row counter does: {listed(found)}. "
            f"If they are no measurements, {advice}."
        )


def _is_clock(steps: Array, name: str, sample: Bags) -> bool:
    """Of a feature that never falls: whether its name, its even steps or its many rises rule out chance."""
    if _TIME.search(name):
        return len(steps) >= 3
    if (steps > 0).mean() < 0.9:
        return False
    if np.allclose(steps, steps[0], rtol=1e-3, atol=0):
        return len(steps) >= 6
    log_orders = sum(math.lgamma(size + 1) for size in sample.sizes[:1000].tolist())
    return log_orders > math.log(1e4 * sample.n_features)


def _sample(bags: Bags) -> Bags:
    """All the bags if they are small; else the first rows of bags from all over the data."""
    n_rows = max(_LEAST_ROWS, _SAMPLE_VALUES // bags.n_features)
    if bags.n_instances <= n_rows:
        return bags.load()
    n_bags = min(len(bags), n_rows // _LEAST_ROWS, len(bags) if bags.in_memory else _BAGS_FROM_DISK)
    # Even steps would meet one class only, where the classes take turns.
    chosen = np.sort(np.random.default_rng(0).choice(len(bags), n_bags, replace=False))
    sizes = np.minimum(bags.sizes[chosen], n_rows // n_bags)
    if isinstance(bags, StoredBags):
        return StoredBags(bags.storage, bags.starts[chosen], sizes).load()
    return StoredBags(bags.instances, bags.offsets[chosen], sizes).load()
