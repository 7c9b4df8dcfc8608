"""What several quick forms need: small constants, and quick tests of a whole array."""

import contextvars
import functools
import math
from typing import Any

import numpy as np
from numpy import ndarray

from ..op import Array, Shape

SMALL, LARGE = 2**12, 2**13  # elements
ON_ONE_CORE = 2**18  # past this BLAS takes threads, and so do our plain sums and arithmetic
_MODERATE = 1e18  # float32 can hold the square of this, and of its reciprocal

# Entering np.errstate costs as much as a small op. NumPy's setting belongs to a context, so it is
# made once: `QUIET.copy().run(np.exp, x)` gives no warning.
QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")
STRICT = contextvars.Context()  # in which an overflow or a new NaN raises
STRICT.run(np.seterr, all="raise", under="ignore")


@functools.lru_cache(256)
def filled(number: float, shape: int | Shape, dtype: np.dtype[Any]) -> Array:
    """A small constant array. NumPy takes longer to convert a Python number than to add it."""
    array = np.full(shape, number, dtype)
    array.setflags(write=False)
    return array


class Constants(dict[np.dtype[Any], Array]):
    """One number as such an array, by dtype. For the commonest, this is quicker still."""

    def __init__(self, number: float) -> None:
        self.number = number

    def __missing__(self, dtype: np.dtype[Any]) -> Array:
        return self.setdefault(dtype, filled(self.number, (), dtype))


ZERO, ONE = Constants(0), Constants(1)


def sum_of_squares(a: Array) -> Any:
    """`np.vdot(a, a)`, in parts if BLAS would wake its threads, which then spin on our cores."""
    if a.size <= LARGE or a.itemsize <= 4:
        return np.vdot(a, a)
    flat, rest = a.ravel("K"), a.size % LARGE
    rows = flat[rest:].reshape(-1, LARGE)
    return QUIET.copy().run(lambda: np.vecdot(rows, rows).sum() + sum_of_squares(flat[:rest]))


def is_plainly_finite(a: Array) -> bool:
    """True only for a plain array with no NaN or infinity. A huge element also gives False."""
    return type(a) is ndarray and math.isfinite(sum_of_squares(a).real)


def is_plainly_within(a: Array, least: float, most: float) -> bool:
    """True only for a plain array with every element in a range, and so with no NaN."""
    if type(a) is not ndarray or not a.size:
        return False
    return bool(least <= a.item(a.argmin()) and a.item(a.argmax()) <= most)  # min() is slower


def is_plainly_moderate(a: Array) -> bool:
    """True only for a plain array whose elements are far from both 0 and overflow."""
    is_wide = type(a) is ndarray and a.itemsize >= 4
    return is_wide and is_plainly_within(abs(a), 1 / _MODERATE, _MODERATE)
