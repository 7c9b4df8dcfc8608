"""Quicker ways to the same numbers, for plain arrays. On tensors each takes the usual way.

None of this is needed to follow the mathematics. On small arrays, a NumPy call is mostly overhead.
"""

import contextvars
import functools
import math
from typing import Any

import numpy as np
from numpy import ndarray

from .op import Array, Shape

SMALL = 4096  # elements
_ON_ONE_CORE = 2**18  # past this BLAS takes threads, and moving data between cores loses the gain
_MODERATE = 1e18  # float32 can hold the square of this, and of its reciprocal

# Entering np.errstate costs as much as two small ops. NumPy keeps the setting in a context
# variable, so it is made once: `QUIET.copy().run(np.exp, x)` gives no warning.
QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")
ERROR_SETTINGS, IGNORE_ALL = next(iter(QUIET.items()))


@functools.lru_cache(256)
def filled(number: float, shape: int | Shape, dtype: np.dtype[Any]) -> Array:
    """A small constant array. NumPy takes longer to convert a Python number than to add it."""
    array = np.full(shape, number, dtype)
    array.setflags(write=False)
    return array


@functools.lru_cache(256)
def ones_to_add(count: int, dtype: np.dtype[Any]) -> Array:
    """A vector of ones, if a product with it is as accurate as a sum. It is far quicker."""
    return filled(1, count, dtype) if 0 < count <= SMALL and dtype.char in "fd" else None


@functools.lru_cache(256)
def _summing_plan(shape: Shape, axes: Shape, dtype: np.dtype[Any]) -> Any:
    """The ones for the axes before and after those that are kept, if all these are neighbours."""
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    first, end = (kept[0], kept[-1] + 1) if kept else (0, 0)
    ones = [ones_to_add(math.prod(part), dtype) for part in (shape[:first], shape[end:])]
    if end - first != len(kept) or not all(shape) or any(each is None for each in ones):
        return None
    return *ones, tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def total(a: Array, axes: Shape) -> Array:
    """a.sum(axes, keepdims=True), up to rounding."""
    is_plain = type(a) is ndarray and a.ndim and a.flags.c_contiguous
    if not (is_plain and (plan := _summing_plan(a.shape, axes, a.dtype))):
        return a.sum(axes, keepdims=True)
    before, after, shape = plan
    if len(after) > 1:
        a = a.reshape(-1, len(after))
        a = a.dot(after) if a.size <= _ON_ONE_CORE else np.vecdot(a, after)
    if len(before) > 1:
        a = a.reshape(len(before), -1)
        a = before.dot(a) if a.size <= _ON_ONE_CORE else a.sum(0)
    return a.reshape(shape)


def is_plainly_finite(a: Array) -> bool:
    """True only for a plain array with no NaN or infinity. A huge element also gives False."""
    return type(a) is ndarray and math.isfinite(np.vdot(a, a))


def is_plainly_within(a: Array, least: float, most: float) -> bool:
    """True only for a plain array with every element in a range, and so with no NaN."""
    if type(a) is not ndarray or not a.size:
        return False
    return bool(least <= a.item(a.argmin()) and a.item(a.argmax()) <= most)  # min() is slower


def is_plainly_moderate(a: Array) -> bool:
    """True only for a plain array whose elements are far from both 0 and overflow."""
    is_wide = type(a) is ndarray and a.itemsize >= 4
    return is_wide and is_plainly_within(abs(a), 1 / _MODERATE, _MODERATE)
