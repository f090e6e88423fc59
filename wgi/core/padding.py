"""Which rows of an (n_bags, length, n_features) array are instances, by its mask, its lengths or its NaNs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wgi.core.checks import as_numbers
from wgi.core.errors import InputError
from wgi.core.types import Array

# The usual names of a mask that has 1 for an instance.
MASK_KEYS = ("attention_mask", "mask", "masks")


def instance_mask(cube: Array, mask: Any = None, lengths: Any = None) -> Array:
    """True for each instance of `cube`, of shape (n_bags, length). See `Bags.from_padded`."""
    if mask is None:
        kept = np.ones(cube.shape[:2], bool) if lengths is None else _within(cube, lengths)
        kept &= ~_last_run(~kept | _rows_where(np.isnan, cube))
        if not kept.any(axis=1).all():
            raise InputError(f"bag {np.argmin(kept.any(axis=1))} contains NaN alone, so it is empty")
        return kept
    kept = checked_mask(mask, cube.shape)
    sizes = kept.sum(axis=1)
    if not sizes.all():
        raise InputError(
            f"bag {np.argmin(sizes)} has no 1 in its mask, where 1 marks an instance, so it is empty"
        )
    if (~kept).sum() > 1 and are_filler(cube, kept) and not are_filler(cube, ~kept):
        raise InputError("the mask keeps only rows that are all alike: 1 must mark an instance, not padding")
    if lengths is not None and (differs := differs_from(lengths, kept)).any():
        bag = np.argmax(differs)
        raise InputError(
            f"the mask gives bag {bag} {sizes[bag]} instances, but lengths gives "
            f"{as_numbers(lengths, 'lengths').ravel()[bag]:g}: use only the one that is right"
        )
    return kept


def mask_rows(marks: Array, shape: tuple[int, ...]) -> Array | None:
    """`marks` as (n_bags, length), or None unless they have an entry for each row of an array of `shape`.

    They may keep the axes along which they are broadcast.
    """
    if [size for size in marks.shape if size > 1] == [size for size in shape[:2] if size > 1]:
        return marks.reshape(shape[:2])
    if marks.shape == shape and (marks == marks[:, :, :1]).all():
        return marks[:, :, 0]
    return None


def checked_mask(mask: Any, shape: tuple[int, ...]) -> Array:
    given = as_numbers(mask, "the mask")
    marks = mask_rows(given, shape)
    if marks is None:
        raise InputError(f"the mask has shape {given.shape}, but (bags, length) is {shape[:2]}")
    if (bad := (marks != 0) & (marks != 1)).any():
        raise InputError(f"a mask holds 1 for an instance and 0 for padding, not {marks[bad][0]:g}")
    return np.asarray(marks == 1)


def checked_lengths(lengths: Any, shape: tuple[int, ...]) -> Array:
    """Each bag's number of instances."""
    n_bags, longest = shape[:2]
    counts = as_numbers(lengths, "lengths")
    if counts.size != n_bags or counts.squeeze().ndim > 1:
        raise InputError(f"there are {n_bags} bags, but lengths has shape {counts.shape}")
    counts = counts.ravel()
    if _are_fractions(counts):
        counts = np.round(counts.astype(np.float64) * longest)
    if (bad := ~np.isin(counts, np.arange(1, longest + 1))).any():
        raise InputError(
            f"lengths must be whole numbers from 1 to {longest}, or fractions of {longest} up to 1.0, "
            f"but bag {np.argmax(bad)} has {counts[bad][0]:g}"
        )
    return counts


def differs_from(lengths: Any, kept: Array) -> Array:
    """For each bag, whether `lengths` contradict the mask. A fraction may have been rounded the other way."""
    tolerance = 1 if _are_fractions(as_numbers(lengths, "lengths")) else 0
    return np.asarray(np.abs(checked_lengths(lengths, kept.shape) - kept.sum(axis=1)) > tolerance)


def are_filler(cube: Array, chosen: Array) -> bool:
    """Whether the `chosen` rows, two at least, are one and the same."""
    firsts = cube[:, :, 0][chosen]
    if len(firsts) < 2 or not _are_alike(firsts):
        return False
    return _are_alike(cube[chosen])


def _are_alike(rows: Array) -> bool:
    return bool((rows == rows[0]).all() or np.isnan(rows).all())


def _are_fractions(lengths: Array) -> bool:
    return lengths.dtype.kind == "f" and bool((lengths <= 1).all())


def _within(cube: Array, lengths: Any) -> Array:
    """The mask that `lengths` stand for. They count from the end only if the padding shows at the start."""
    first = np.arange(cube.shape[1]) < checked_lengths(lengths, cube.shape)[:, None]
    last = first[:, ::-1]
    is_blank = _rows_where(np.logical_not, cube) | _rows_where(np.isnan, cube)
    if (is_blank | first).all() or are_filler(cube, ~first):
        return first
    return last.copy() if (is_blank | last).all() or are_filler(cube, ~last) else first


def _rows_where(test: Callable[[Array], Array], cube: Array) -> Array:
    """The rows whose every value passes `test`. Their first value rules out most, without a pass over all."""
    found = test(cube[:, :, 0])
    found[found.copy()] = test(cube[found]).all(axis=1)
    return found


def _last_run(flags: Array) -> Array:
    """Of each row of `flags`, the run of true values at its end."""
    return np.logical_and.accumulate(flags[:, ::-1], axis=1)[:, ::-1]
