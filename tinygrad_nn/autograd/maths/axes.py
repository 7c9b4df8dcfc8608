"""NumPy's conventions for axis and shape arguments."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..ops import Shape

Axes: TypeAlias = int | Sequence[int] | None

one_axis = normalize_axis_index


def some_axes(axis: Axes, ndim: int) -> Shape:
    """Non-negative axes; None means all of them."""
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),)
    return normalize_axis_tuple(axis, ndim)


def as_shape(shape: Any) -> Shape:
    """A length, or several, as a tuple."""
    is_several = isinstance(shape, Iterable) and getattr(shape, "ndim", None) != 0
    return tuple(map(operator.index, shape)) if is_several else (operator.index(shape),)


def along(axis: int, part: Any) -> tuple[Any, ...]:
    """The index that applies `part` to one non-negative axis."""
    return (slice(None),) * axis + (part,)
