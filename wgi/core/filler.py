"""Padding that no mask marks: runs of one filler row at the ends of bags.

Such rows may be measurements too, as silence or a count of nothing is. So they are cut only when the user
names their value, and are an error where chance does not explain why they lie at the ends.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import gammaln

from wgi.core.errors import InputError
from wgi.core.types import Array, Ints

NO_PADDING = "none"
_SAMPLED_BAGS = 512
# Bags of several sizes may have been padded batch by batch, if each size has this many on average.
_SMALLEST_BATCH = 4
# Data are sparse if they are whole numbers, or if this share of the other rows' values is the filler's.
_SPARSE_SHARE = 0.05
# Runs are padding if they are less likely than this in a random order of the rows.
_DENSE_CHANCE = 0.1
_SPARSE_CHANCE = 1e-5
# Sparse data may be empty at both ends, as images are. Their padding is this many times longer at one.
_ONE_SIDED = 3
# Where a few bags may well end in a plateau, at least this share must do so.
_PADDED_SHARE = 0.25


class _Bags(Protocol):
    """What is needed of `Bags`, whose constructor calls this module."""

    offsets: Ints
    n_features: int

    @property
    def sizes(self) -> Ints: ...
    @property
    def in_memory(self) -> bool: ...
    def __len__(self) -> int: ...
    def _take(self, indices: Ints) -> _Bags: ...
    def _rows(self) -> Array: ...
    def _blocks(self) -> Iterator[tuple[int, _Bags]]: ...


class FillerRows(NamedTuple):
    """How many each bag has at its `start`, at its `end` and `inside`. A bag of nothing else counts none."""

    start: Ints
    end: Ints
    inside: Ints

    @staticmethod
    def of(is_filler: Array, offsets: Ints) -> FillerRows:
        firsts = offsets[:-1]
        rows = np.arange(len(is_filler))
        counts = np.add.reduceat(is_filler, firsts, dtype=np.int64)
        start = np.minimum.reduceat(np.where(is_filler, len(rows), rows), firsts) - firsts
        end = offsets[1:] - 1 - np.maximum.reduceat(np.where(is_filler, -1, rows), firsts)
        has_instances = counts < np.diff(offsets)
        return FillerRows(*np.where(has_instances, [start, end, counts - start - end], 0))


def runs_of(bags: _Bags, value: float) -> FillerRows:
    """The rows that hold only `value`, to the six digits in which a message gives it."""
    by_block = [
        np.isclose(block._rows(), value, rtol=1e-5, atol=0).all(axis=1) for _, block in bags._blocks()
    ]
    is_filler = np.concatenate(by_block)
    if (is_empty := np.logical_and.reduceat(is_filler, bags.offsets[:-1])).any():
        raise InputError(f"bag {np.argmax(is_empty)} holds only the padding {value:g}, so it is empty")
    return FillerRows.of(is_filler, bags.offsets)


def refuse_filler(bags: _Bags, option: str) -> None:
    """Raise if they look padded. `option` spells the remedy: `{0}` is the padding, and `{1}` its literal."""
    sizes = bags.sizes
    if sizes.max() < 2 or len(np.unique(sizes)) > max(1, len(bags) / _SMALLEST_BATCH):
        return
    for filler in _candidates(bags):
        padded = _padded_side(bags, filler)
        if padded is None:
            continue
        side, runs = padded
        found = f"{np.count_nonzero(runs):,} of {len(bags):,} bags {side}"
        keep = f"If they are instances, use {option.format(NO_PADDING, repr(NO_PADDING))}"
        if (filler != filler[0]).any():
            raise InputError(
                f"{found} copies of one row. If that is padding, remove it, or give a mask or lengths. {keep}"
            )
        value = f"{filler[0]:g}"
        raise InputError(
            f"{found} rows of {value}. If they are padding, give a mask or lengths, "
            f"or cut them with {option.format(value, value)}. {keep}"
        )


def _candidates(bags: _Bags) -> list[Array]:
    """For each end, the commonest row there that has one value throughout, or that its neighbour repeats."""
    chosen = np.flatnonzero(bags.sizes > 1)
    chosen = chosen[:: 1 + len(chosen) // _SAMPLED_BAGS]
    if bags.in_memory:
        ends = _end_rows(bags, chosen)
    else:
        blocks = bags._take(chosen)._blocks()
        ends = np.concatenate([_end_rows(block, np.arange(len(block))) for _, block in blocks], axis=2)
    found: dict[bytes, int] = {}
    for outer, inner in ends:
        is_suspect = (outer == inner).all(axis=1)
        if bags.n_features > 1:
            is_suspect |= (outer == outer[:, :1]).all(axis=1)
        # Adding 0 makes −0 into 0.
        counts = Counter(row.tobytes() for row in outer[is_suspect].astype(np.float64) + 0.0)
        found |= dict(counts.most_common(1))
    return [np.frombuffer(row) for row in found]


def _end_rows(bags: _Bags, chosen: Ints) -> Array:
    """(2, 2, n_chosen, m): of the end and of the start, the outer row and its neighbour."""
    first = bags.offsets[chosen]
    last = bags.offsets[chosen + 1] - 1
    return bags._rows()[np.array([[last, last - 1], [first, first + 1]])]


def _padded_side(bags: _Bags, filler: Array) -> tuple[str, Ints] | None:
    """In words, the end at which `filler` is padding, and each bag's rows of it there; None if it is not."""
    matches = []
    are_whole = True
    for _, block in bags._blocks():
        rows = block._rows()
        matches.append(np.count_nonzero(rows == filler, axis=1))
        are_whole = are_whole and not (rows % 1).any()
    shares = np.concatenate(matches) / bags.n_features
    has_one_size = not np.ptp(bags.sizes)
    # A plateau of one series, or a row of several values, is filler only where other bags have it too.
    is_plain = (filler == filler[0]).all() and (bags.n_features > 1 or filler[0] == 0)
    is_a_token = are_whole and (filler != filler[0]).any()
    if (shares == 1).all() or is_a_token or not (is_plain or has_one_size):
        return None
    are_counts = are_whole or bags.n_features == 1
    is_sparse = are_counts or shares[shares < 1].mean() > _SPARSE_SHARE
    least_chance = _DENSE_CHANCE if has_one_size and is_plain and not is_sparse else _SPARSE_CHANCE
    fewest_bags = _PADDED_SHARE * len(bags) if are_counts or not is_plain else 1
    runs = FillerRows.of(shares == 1, bags.offsets)
    sides = [("end in", runs.end, runs.start)]
    # A series of counts often begins with zeros.
    if not are_counts:
        sides.append(("begin with", runs.start, runs.end))
    for side, own, opposite in sides:
        n_bags = np.count_nonzero(own)
        # A bag's first such row may be its origin, or the token that ends a sentence.
        may_be_a_mark = not (has_one_size and is_plain) or n_bags == len(bags) > 1
        n_rows = int(own.sum() - n_bags if may_be_a_mark else own.sum())
        n_inside = int(runs.inside.sum())
        is_common = n_bags >= fewest_bags and (is_plain or n_bags > 1) and n_rows > max(1, n_inside)
        is_one_sided = not is_sparse or n_rows > _ONE_SIDED * opposite.sum()
        log_chance = _log_chance(own, own + runs.inside + opposite, bags.sizes)
        if is_common and is_one_sided and log_chance < np.log(least_chance):
            return side, own
    return None


def _log_chance(runs: Ints, counts: Ints, sizes: Ints) -> float:
    """That bags with `counts` filler rows in random places end in `runs` of them or more."""
    log_ways = gammaln(counts + 1) - gammaln(counts - runs + 1)
    log_all_ways = gammaln(sizes + 1) - gammaln(sizes - runs + 1)
    # Each bag with filler elsewhere had a chance to end in it, which is worth a factor of e on average.
    return float((log_ways - log_all_ways).sum() + np.count_nonzero(counts > runs))
