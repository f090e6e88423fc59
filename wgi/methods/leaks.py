"""What a training part shares with a test part that the user chose: groups, and copies of bags."""

import re
from collections.abc import Hashable, Sequence
from decimal import Decimal
from itertools import chain

import numpy as np

from wgi.core.errors import InputError
from wgi.core.labels import folded
from wgi.core.types import Array, Ints
from wgi.datasets.dataset import Dataset
from wgi.estimators.copies import bag_hashes, first_copies
from wgi.io.faults import counted, flag, listed
from wgi.io.roles import Kind, kind_of
from wgi.io.rules.groups import lone_person

_SHARED_GROUPS = "--shared-groups (shared_groups=True)"


def check_groups(
    train: Dataset, test: Dataset, splits: list[tuple[Ints, Ints]], *, shared_groups: bool
) -> str:
    """Raise unless, in each of the `splits`, the bags of `train` and those of `test` are of different groups.

    With `shared_groups`, return instead a sentence for the report. It is empty if no group is shared.
    """
    ours = _owners(train, test)
    theirs = _owners(test, train)
    if ours is None or theirs is None:
        if train.groups is None and test.groups is None:
            return ""
        grouped, other = (test, train) if train.groups is None else (train, test)
        cause = f"{grouped.name} has groups but {other.name} has none, so the two may share some"
        if shared_groups:
            return f"The data set {cause}."
        raise InputError(
            f"{cause}. Give both their groups, as with {flag('group_column')}, "
            f"or go on unchecked with {_SHARED_GROUPS}"
        )
    shared = []
    n_tested = []
    for trained, tested in splits:
        seen = {_identity(name) for name in set(ours[trained].tolist())}
        names = list(dict.fromkeys(theirs[tested].tolist()))
        shared.append([name for name in names if _identity(name) in seen])
        n_tested.append(len(names))
    if not any(shared):
        return ""
    subject = "the split" if len(splits) == 1 else "each split"
    count = f"{span(list(map(len, shared)), 'group')} in both train and test, of {span(n_tested)} tested"
    if shared_groups:
        return f"{subject.capitalize()} has {count}, so its scores may not hold for new groups."
    examples = listed(list(dict.fromkeys(chain(*shared))))
    raise InputError(
        f"{subject} has {count}: {examples}. A model can score well just by recognising them. "
        f"Split by group or, for a within-subject design or a published split, give {_SHARED_GROUPS}"
    )


def _owners(data: Dataset, other: Dataset) -> Array | None:
    """The groups, or whose bags they are. Ids that are not people's often start again in each file."""
    if data.groups is not None:
        return data.groups
    if _bags_are_people(data) or (other.groups is None and _bags_are_people(other)):
        return data.ids
    return lone_person(data)


def _bags_are_people(data: Dataset) -> bool:
    columns = re.findall(r"'([^']+)'", data.roles.get("bag", ""))
    return any(kind_of(column) is Kind.PERSON for column in columns)


def _identity(name: object) -> Hashable:
    """What is left of an id whatever its case, leading zeros and punctuation: `P-01` is `p1`, `7.0` is 7."""
    text = folded(str(name)).strip()
    if re.fullmatch(r"[+-]?\d+(\.\d*)?", text):
        return Decimal(text)
    parts = re.findall(r"\d+|[^\W\d_]+", text)
    return tuple(int(part) if part.isdecimal() else part for part in parts) or text


def without_copies(train: Dataset, trained: Ints, test: Dataset, tested: Ints) -> Ints:
    """Those of the `trained` bags of `train` that are no copy of one of the `tested` bags of `test`."""
    if test is train:
        originals = first_copies(train.bags)
        is_copy = np.isin(originals[trained], originals[tested])
    else:
        is_copy = np.isin(bag_hashes(train.bags)[trained], bag_hashes(test.bags)[tested])
    if is_copy.all():
        raise InputError(
            f"every training bag of {train.name} is a copy of a test bag, so none is left to train on: "
            "test on other bags, or on folds"
        )
    return trained[~is_copy]


def copies_note(*n_copies: int) -> str:
    """There is a count for each split."""
    where = "" if len(n_copies) == 1 else " in each split"
    return f"Left out of training{where}: {span(n_copies, 'bag')} identical to a held-out bag."


def span(counts: Sequence[int], noun: str = "") -> str:
    """Such as `4 to 12 groups`, or `1 group` where the counts agree."""
    most = counted(max(counts), noun) if noun else f"{max(counts):,}"
    return most if min(counts) == max(counts) else f"{min(counts):,} to {most}"
