"""Which rows of an (n_bags, length, n_features) array are instances, however that array arrived."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from wgi.core.checks import as_numbers
from wgi.core.errors import InputError, warn
from wgi.core.types import Array, Ints

# The names under which transformers, SpeechBrain and their users keep what marks the padding.
MASK_KEYS = ("attention_mask", "mask", "masks")
LENGTH_KEYS = ("lengths", "wav_lens", "lens", "seq_lens")
PADDING_NAME = re.compile(r"mask|padding|offsets|(^|_)(seq)?len(gth)?s?($|_)", re.IGNORECASE)


def without_padding(cube: Array, mask: Any = None, lengths: Any = None) -> tuple[Array, Ints]:
    """The instances of `cube`, in its own type, and the size of each bag. See `Bags.from_padded`."""
    kept = np.ones(cube.shape[:2], bool) if lengths is None else _within(cube, lengths)
    if mask is None:
        kept &= ~_last_run(~kept | _rows_where(np.isnan, cube))
    else:
        counted = kept.sum(axis=1)
        kept = _checked_mask(mask, cube.shape[:2])
        if lengths is not None and (differs := counted != kept.sum(axis=1)).any():
            warn(f"The mask is used, but lengths differ at bag {np.argmax(differs)}.")
    sizes = kept.sum(axis=1)
    if not sizes.all():
        cause = "contains NaN alone" if mask is None else "has no 1 in its mask, where 1 marks an instance"
        raise InputError(f"bag {np.argmin(sizes)} {cause}, so it is empty")
    instances = cube.reshape(-1, cube.shape[2]) if kept.all() else cube[kept]
    if mask is None and lengths is None:
        warn_of_zero_padding(instances, sizes)
    elif not instances[0].any() and not instances.any() and cube.any():
        warn("Only rows of zeros are left. In a mask, 1 marks an instance, not padding.")
    return instances, sizes


def warn_of_zero_padding(instances: Array, sizes: Ints) -> None:
    """For bags of one size. Zeros may be measurements, so only a mask or lengths can remove them."""
    if np.ptp(sizes):
        return
    is_zero = _rows_where(np.logical_not, instances.reshape(len(sizes), sizes[0], -1))
    is_zero &= ~is_zero.all(axis=1, keepdims=True)
    for verb, run in (("end in", _last_run(is_zero)), ("begin with", _last_run(is_zero[:, ::-1]))):
        # Sparse counts have rows of zeros anywhere, and padding only at one end.
        if 2 * run.sum() > is_zero.sum() > (len(sizes) == 1):
            warn(
                f"{run[:, -1].sum():,} of {len(sizes):,} bags {verb} rows of zeros, read as instances. "
                "If they are padding, give a mask or lengths to Bags.from_padded, or save `attention_mask` "
                "or `lengths` beside `X` in an .npz file."
            )


def warn_of_unused(source: object, keys: list[str]) -> None:
    """`keys` name arrays that look like a mask or lengths, but were not taken for one."""
    if keys:
        warn(
            f"{source} has {', '.join(map(repr, keys))}, which may mark padding or bags but is not used. "
            "If it does, save it in an .npz file as `attention_mask`, with 1 for an instance, or as "
            "`lengths`; for `X_train`, add `_train`."
        )


def _checked_mask(mask: Any, shape: tuple[int, ...]) -> Array:
    marks = as_numbers(mask, "the mask")
    if marks.shape not in (shape, (*shape, 1)):
        raise InputError(f"the mask has shape {marks.shape}, but (bags, length) is {shape}")
    if (bad := (marks != 0) & (marks != 1)).any():
        raise InputError(f"a mask holds 1 for an instance and 0 for padding, not {marks[bad][0]:g}")
    return marks.reshape(shape) == 1


def _within(cube: Array, lengths: Any) -> Array:
    """The mask that `lengths` stand for."""
    counts = as_numbers(lengths, "lengths")
    longest = cube.shape[1]
    if counts.dtype.kind == "f" and (counts <= 1).all():
        counts = np.round(counts.astype(np.float64) * longest)
    if counts.shape != cube.shape[:1]:
        raise InputError(f"there are {len(cube)} bags, but lengths has shape {counts.shape}")
    if (bad := ~np.isin(counts, np.arange(1, longest + 1))).any():
        raise InputError(
            f"lengths must be whole numbers from 1 to {longest}, or fractions of {longest} up to 1.0, "
            f"but bag {np.argmax(bad)} has {counts[bad][0]:g}"
        )
    first = np.arange(longest) < counts[:, None]
    is_blank = _rows_where(np.logical_not, cube) | _rows_where(np.isnan, cube)
    is_left_padded = (is_blank | first[:, ::-1]).all() and not (is_blank | first).all()
    return first[:, ::-1] if is_left_padded else first


def _rows_where(test: Callable[[Array], Array], cube: Array) -> Array:
    """The rows whose every value passes `test`. Their first value rules out most, without a pass over all."""
    found = test(cube[:, :, 0])
    found[found.copy()] = test(cube[found]).all(axis=1)
    return found


def _last_run(flags: Array) -> Array:
    """Of each row of `flags`, the run of true values at its end."""
    return np.logical_and.accumulate(flags[:, ::-1], axis=1)[:, ::-1]
