"""NumPy's conventions for axis and shape arguments."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..autograd.ops import Shape

Axes: TypeAlias = int | Sequence[int] | None

one_axis = normalize_axis_index


def some_axes(axis: Axes, ndim: int) -> Shape:
    """Non-negative axes; None means all of them."""
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),)
    if type(axis) is tuple:  # the usual case, without NumPy's overhead
        axes = tuple([normalize_axis_index(each, ndim) for each in axis])
        if len(set(axes)) == len(axes):
            return axes
    return normalize_axis_tuple(axis, ndim)


def as_shape(shape: Any) -> Shape:
    """A length, or several, as a tuple."""
    is_several = type(shape) is tuple or (
        type(shape) is not int and isinstance(shape, Iterable) and getattr(shape, "ndim", None) != 0
    )
    return tuple(map(operator.index, shape)) if is_several else (operator.index(shape),)


def along(axis: int, part: Any) -> tuple[Any, ...]:
    """The index that applies `part` to one non-negative axis."""
    return (slice(None),) * axis + (part,)
