"""The loops that numba compiles. Each fills arrays that its caller owns, and checks nothing.

numba's cache notices changes to a kernel's own file only, so a kernel calls none from another file.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which vectorises them. NaN and infinity keep their meaning.
_compile = partial(numba.njit, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, and keep the code beside this file or in the user's cache."""
    try:
        return cast(Function, _compile(function, cache=True))
    except RuntimeError:
        # Neither place can be written, so each process compiles for itself.
        return cast(Function, _compile(function))


def helper(function: Function) -> Function:
    """A part of a kernel, which Python never calls."""
    return cast(Function, _compile(function, no_cpython_wrapper=True, no_cfunc_wrapper=True))
