"""The padding of a source: which of its arrays marks it and in what sense, or which value fills it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wgi.core.bags import trimmed
from wgi.core.errors import InputError
from wgi.core.filler import NO_PADDING, refuse_filler, runs_of
from wgi.core.padding import (
    are_filler,
    checked_lengths,
    checked_mask,
    differs_from,
    instance_mask,
    mask_rows,
)
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset
from wgi.io.faults import flag
from wgi.io.options import Options
from wgi.io.roles import kind_of

# These have 1 for an instance wherever they are used. Libraries differ on the sense of any other mask.
_ATTENTION_MASKS = ("attention_mask", "attention_masks", "input_mask")
_PADDING_MASKS = ("padding_mask", "pad_mask", "key_padding_mask", "src_key_padding_mask", "is_pad")
_PLAIN_MASKS = ("mask", "masks")
_MASKS = (*_ATTENTION_MASKS, *_PLAIN_MASKS, *_PADDING_MASKS)
_LENGTHS = ("lengths", "wav_lens", "lens", "seq_lens")
# An array of such a name is not used unasked, but is an error if its values could mark padding.
_WHOSE = "((seq|sequence|input|bag|true|real|valid|orig|original|feats?|features?|x|src|tokens?|frames?)_?)?"
MAY_MARK = re.compile(
    rf"mask|pad|valid|^({_WHOSE}len(gth)?s?|sizes|bag_sizes?|(n|num)(_?(tokens|frames|instances|patches|steps))?)$",
    re.IGNORECASE,
)
# Below this length, folds or classes numbered from 1 may reach it by chance.
_TELLING_LENGTH = 12
_OPTION = "--padding {0} (padding={1})"


class Marked(NamedTuple):
    """Which rows of a padded batch are instances, and the arrays that say so, the deciding one first."""

    kept: Array
    keys: list[str]


def padding_value(options: Options) -> float | None:
    """The number that `options` gives, as the command line does in text."""
    try:
        return None if options.padding is None else float(options.padding)
    except ValueError:
        return None


def marked_rows(cube: Array, keys: Iterable[str], load: Callable[[str], Array], options: Options) -> Marked:
    """The instances of `cube`, by the mask or lengths among the arrays `keys`, or else by its NaNs."""
    keys = list(keys)
    key, _, padded = str(options.padding).partition("=")
    if key == NO_PADDING:
        # Another file's option does not overrule the marks of this one that can be nothing else.
        keys = [key for key in keys if options.optional and key not in _PLAIN_MASKS]
    if key not in keys or padded not in ("", "0", "1"):
        marked = _by_usual_names(cube, keys, load)
        if not marked.keys and options.padding is None:
            _refuse_unused(cube, keys, load)
        return marked
    marks = load(key)
    if padded:
        return Marked(instance_mask(cube, checked_mask(marks, cube.shape) != int(padded)), [key])
    if marks.dtype.kind == "f" and marks.size and marks.max() == 0 > marks.min():
        # An additive mask has 0 for an instance, and a large negative number for padding.
        return Marked(instance_mask(cube, marks == 0), [key])
    if marks.size == len(cube) < np.prod(cube.shape[:2]):
        return Marked(instance_mask(cube, lengths=marks), [key])
    return Marked(instance_mask(cube, _in_its_sense(cube, key, marks, None)), [key])


def _by_usual_names(cube: Array, keys: list[str], load: Callable[[str], Array]) -> Marked:
    masks = {key: load(key) for key in _MASKS if key in keys}
    masks = {key: marks for key, marks in masks.items() if not _marks_something_else(cube.shape, key, marks)}
    lengths = {key: load(key) for key in _LENGTHS if key in keys}
    if not masks and not lengths:
        return Marked(instance_mask(cube), [])
    used = [*masks, *lengths]
    first_lengths = next(iter(lengths.values()), None)
    if masks:
        kept = instance_mask(cube, _in_its_sense(cube, used[0], masks[used[0]], first_lengths))
    else:
        kept = instance_mask(cube, lengths=first_lengths)
    for key in used[1:]:
        if key in lengths:
            differs = differs_from(lengths[key], kept)
        else:
            ones = checked_mask(masks[key], cube.shape)
            differs = min((ones != kept).any(axis=1), (ones == kept).any(axis=1), key=np.sum)
        if differs.any():
            raise InputError(
                f"{used[0]!r} and {key!r} disagree on the padding of bag {np.argmax(differs)}: "
                f"name the one that is right with {flag('padding')}"
            )
    return Marked(kept, used)


def _marks_something_else(shape: tuple[int, ...], key: str, marks: Array) -> bool:
    """A plain `mask` may choose bags, mark missing values, or be a picture of a slide's tissue."""
    is_batch_mask = marks.ndim == 2 and shape[0] > 1
    return key in _PLAIN_MASKS and mask_rows(marks, shape) is None and not is_batch_mask


def _in_its_sense(cube: Array, key: str, marks: Array, lengths: Array | None) -> Array:
    """The mask with True for an instance. Its name suggests a sense, but the data may show the other."""
    ones = checked_mask(marks, cube.shape)
    if key in _ATTENTION_MASKS:
        return ones
    named = ~ones if "pad" in key.lower() else ones
    opposite = ~named
    if not opposite.any(axis=1).all():
        return named
    if are_filler(cube, named) != are_filler(cube, opposite):
        return opposite if are_filler(cube, named) else named
    if lengths is not None:
        fitting = [kept for kept in (named, opposite) if not differs_from(lengths, kept).any()]
        if len(fitting) == 1:
            return fitting[0]
    if not _comes_first(opposite):
        return named
    if not named.any(axis=1).all():
        return opposite
    raise InputError(
        f"{key!r} could mark padding on the left or, in the opposite sense, on the right: say which of its "
        f"values is the padding with {flag('padding')}, as {key}=0 or {key}=1"
    )


def _comes_first(kept: Array) -> bool:
    """Whether no bag has an instance after its padding."""
    return bool((kept[:, :-1] >= kept[:, 1:]).all())


def _refuse_unused(cube: Array, keys: list[str], load: Callable[[str], Array]) -> None:
    for key in keys:
        if kind_of(key) is None and _could_mark(cube.shape, key, load(key)):
            raise InputError(
                f"the array {key!r} may mark padding. If it does, name it with {flag('padding')}; "
                f"if every row is an instance, give {NO_PADDING!r} there"
            )


def _could_mark(shape: tuple[int, ...], key: str, values: Array) -> bool:
    if values.dtype.kind not in "biuf":
        return False
    is_named_so = MAY_MARK.search(key) is not None
    if values.size == shape[0] and values.dtype.kind != "b":
        try:
            counts = checked_lengths(values, shape)
        except InputError:
            return False
        is_fraction = values.dtype.kind == "f" and np.allclose(values.ravel() * shape[1], counts, atol=0.01)
        is_telling = counts.max() == shape[1] and (is_fraction or shape[1] >= _TELLING_LENGTH)
        return bool(counts.min() < shape[1] and (is_named_so or is_telling))
    marks = mask_rows(values, shape)
    if marks is None or len(np.unique(marks)) != 2:
        return False
    is_zero = marks == 0
    is_one_run = _comes_first(is_zero) or _comes_first(~is_zero)
    return is_one_run and (is_named_so or len(marks) > 1)


def refuse_masked_rows(
    n_rows: int, keys: Iterable[str], load: Callable[[str], Array], options: Options
) -> None:
    """For a 2-D array of all instances. A mask with an entry for each of its rows means that it is padded."""
    for key in {*_ATTENTION_MASKS, *_PADDING_MASKS}.intersection(keys):
        marks = load(key)
        if options.padding is None and marks.size == n_rows and len(np.unique(marks)) > 1:
            raise InputError(
                f"{key!r} marks padding, which is cut only from the shape (bags, length, features): save it "
                f"so or, if every row is an instance, give {NO_PADDING!r} as {flag('padding')}"
            )


def unpadded(data: Dataset, options: Options, is_marked: bool) -> Dataset:
    """`data` without the rows whose value `options` names; or an error if unmarked bags look padded.

    A source `is_marked` if it says where each bag ends, or if its reader has seen to its padding.
    """
    value = padding_value(options)
    if value is not None:
        return _without_rows_of(value, data)
    if "padding" in data.roles or options.padding == NO_PADDING:
        return data
    if options.padding is not None and not options.optional:
        raise InputError(
            f"{flag('padding')} takes a number, {NO_PADDING!r}, or one of the file's arrays as NAME, "
            f"NAME=0 or NAME=1, not {options.padding!r}"
        )
    if not is_marked:
        refuse_filler(data.bags, _OPTION)
    return data


def _without_rows_of(value: float, data: Dataset) -> Dataset:
    runs = runs_of(data.bags, value)
    if not (runs.start.any() or runs.end.any()):
        return data
    bags = trimmed(data.bags, runs.start, runs.end)
    starts = data.bags.offsets[:-1] + runs.start
    roles = data.roles | {"padding": f"rows of {value:g}"}
    return replace(data, bags=bags, roles=roles, **data._by_instance(starts, bags.sizes))
