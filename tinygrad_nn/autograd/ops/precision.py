"""What keeps a formula right in a narrow float, and at the ends of a float's range."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..op import Array
from .arithmetic import astype

SHORT = 256  # so many terms may be added in any order, even in float32
_HALF, _SINGLE, _DOUBLE = map(np.dtype, "efd")
_Result = TypeVar("_Result")


def for_totals(dtype: np.dtype[Any], terms: int) -> np.dtype[Any]:
    """The dtype in which to add terms one by one. In float16, a total of ones stalls at 2048."""
    is_narrow = dtype.char == "e" or (dtype.char in "fF" and terms > SHORT)
    return np.promote_types(dtype, _DOUBLE) if is_narrow else dtype


def in_pairs(terms: Sequence[Array]) -> Array:
    """The sum of each half, added. Its error grows only as the logarithm of the length."""
    half = len(terms) // 2
    return in_pairs(terms[:half]) + in_pairs(terms[half:]) if half else terms[0]


def _is_half(a: Any) -> bool:
    return hasattr(a, "dtype") and a.dtype.char == "e"


def widened(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """`function`, working in float32 if it is given float16, which cannot even hold 256²."""

    @functools.wraps(function)
    def call(*args: Any) -> Array:
        if getattr(args[0], "dtype", _DOUBLE).char != "e":
            return function(*args)
        return astype(function(*(astype(a, _SINGLE) if _is_half(a) else a for a in args)), _HALF)

    return call


def within(a: Array, bound: Array) -> Array:
    """The nearest values from -bound to bound."""
    return np.minimum(np.maximum(a, -bound), bound)


def finite(a: Array) -> Array:
    """The largest float in place of an infinity, so that a ratio has its limit and is not NaN."""
    return within(a, np.finfo(a.dtype).max)
