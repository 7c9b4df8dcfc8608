"""Small constant arrays, made once. NumPy takes longer to convert a Python number than to add."""

import functools
from typing import Any

import numpy as np

from .op import Array, Shape

SMALL = 4096  # elements; up to here, the cost of a NumPy call is mostly overhead


@functools.lru_cache(128)
def filled(number: float, shape: int | Shape, dtype: np.dtype[Any]) -> Array:
    """A read-only array of at most `SMALL` elements that all equal `number`."""
    array = np.full(shape, number, dtype)
    array.setflags(write=False)
    return array
