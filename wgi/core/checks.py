"""Checks on the numbers and arrays that users give, with messages that name them."""

import math
import sys
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from wgi.core._engine.limits import require_memory
from wgi.core.errors import InputError
from wgi.core.types import Array, Ints


def check_number(
    name: str,
    value: Any,
    *,
    allow_zero: bool = False,
    allow_infinite: bool = False,
    at_most: float = math.inf,
) -> float:
    """`value` as a positive float."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (number >= 0 if allow_zero else number > 0) or number > at_most:
        kind = "a number of at least 0" if allow_zero else "a positive number"
        limit = "" if at_most == math.inf else f" and at most {at_most:g}"
        raise InputError(f"{name} must be {kind}{limit}, not {value!r}")
    if number == math.inf and not allow_infinite:
        raise InputError(f"{name} must be finite")
    return number


def check_count(name: str, value: Any, *, at_least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < at_least:
        raise InputError(f"{name} must be a whole number of at least {at_least}, not {value!r}")
    return int(value)


def whole_numbers(values: ArrayLike, name: str, count: str, least: int = 0) -> Ints:
    """A list of at least `least` integers. `count` says in words how many are due."""
    given = np.asarray(values)
    if given.ndim != 1 or len(given) < least or given.dtype.kind not in "iuf" or np.any(given % 1 != 0):
        raise InputError(f"{name} must be a list of whole numbers, {count}")
    return given.astype(np.int64)


def checked_offsets(offsets: ArrayLike, n_instances: int) -> Ints:
    """`offsets` as integers that rise strictly from 0 to `n_instances`."""
    cuts = whole_numbers(offsets, "offsets", "one more than there are bags", least=2)
    if cuts[0] != 0 or cuts[-1] != n_instances:
        raise InputError(
            f"offsets must run from 0 to the number of instances, {n_instances}, "
            f"not from {cuts[0]} to {cuts[-1]}"
        )
    sizes = np.diff(cuts)
    if sizes.min() <= 0:
        bag = int(np.argmax(sizes <= 0))
        raise InputError(f"bag {bag} is empty" if sizes[bag] == 0 else f"offsets fall at bag {bag}")
    return cuts


TRANSPOSED_HINT = "; is it transposed? A bag is (instances, features), or use Bags(..., features_first=True)"
_REDUCE_SPARSE = "Reduce the features first, as with TruncatedSVD."


def _require_dense_room(arrays: list[Any]) -> None:
    # The dense arrays and the one that joins them exist together for a moment.
    n_values = 2 * sum(math.prod(values.shape) for values in arrays if _is_sparse(values))
    require_memory(n_values, "Making sparse bags dense", _REDUCE_SPARSE)


def is_tensor(values: Any) -> bool:
    """Whoever has a tensor has imported PyTorch, so wgi never needs to."""
    return isinstance(values, getattr(sys.modules.get("torch"), "Tensor", ()))


def _is_sparse(values: Any) -> bool:
    return "sparse" in str(values.layout) if is_tensor(values) else sparse.issparse(values)


def as_array(values: Any) -> Any:
    """A PyTorch tensor as a NumPy array, or a nested one as a list of them. Anything else stays as it is."""
    if not is_tensor(values):
        return values
    if values.is_nested:
        return list(map(as_array, values.unbind()))
    if _is_sparse(values):
        require_memory(values.numel(), "Making a sparse tensor dense", _REDUCE_SPARSE)
    # NumPy has no bfloat16, and float32 holds every narrower float exactly.
    is_narrow = values.is_floating_point() and values.element_size() < 4
    return (values.detach().float() if is_narrow else values).to_dense().numpy(force=True)


def as_numbers(values: Any, name: str) -> Array:
    values = as_array(values)
    if sparse.issparse(values):
        _require_dense_room([values])
        values = values.toarray()
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked (missing) values")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def as_matrices(arrays: Any, features_first: bool) -> tuple[list[Array], list[Any] | None]:
    if isinstance(arrays, str | bytes | dict) or not isinstance(arrays, Iterable):
        raise InputError(f"bags must be a sequence of 2-D arrays, not a {type(arrays).__name__}")
    arrays = list(arrays)
    _require_dense_room(arrays)
    matrices: list[Array] = []
    first_columns = None
    for index, values in enumerate(arrays):
        if hasattr(values, "columns") and not features_first:
            first_columns = first_columns or list(values.columns)
            if list(values.columns) != first_columns:
                raise InputError(
                    f"bag {index} has other columns than the bags before it, or in another order"
                )
        matrix = as_numbers(values, f"bag {index}")
        if matrix.size == 0:
            raise InputError(f"bag {index} is empty")
        if matrix.ndim != 2:
            raise InputError(
                f"bag {index} has shape {matrix.shape}, but a bag is 2-D: (instances, features). "
                "For one array of all instances use Bags.from_offsets"
            )
        matrix = matrix.T if features_first else matrix
        if matrices and matrix.shape[1] != matrices[0].shape[1]:
            raise InputError(
                f"bag {index} has {matrix.shape[1]} features, but bag 0 has {matrices[0].shape[1]}"
                + TRANSPOSED_HINT
            )
        matrices.append(matrix)
    if not matrices:
        raise InputError("there are no bags")
    return matrices, first_columns
