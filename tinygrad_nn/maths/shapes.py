"""Functions that give the same elements another shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Never

from ..autograd import ops
from ..autograd.safety.hints import refuse
from ..autograd.tensor import Tensor, TensorLike, apply, as_tensor
from ..autograd.writes.views import has_gaps, view
from .arguments import Axes, as_shape, one_axis, some_axes


def reshape(x: TensorLike, shape: int | Sequence[int]) -> Tensor:
    """The same elements in a new shape, of which one length may be -1."""
    return view(ops.reshape, as_tensor(x), as_shape(shape))


def ravel(x: TensorLike) -> Tensor:
    """The elements as a vector."""
    x = as_tensor(x)  # unlike reshape, NumPy's ravel copies whatever has gaps
    return apply(ops.reshape, x.copy(), (-1,)) if has_gaps(x) else view(ops.reshape, x, (-1,))


def transpose(x: TensorLike, axes: Sequence[int] | None = None) -> Tensor:
    """Put the axes in a new order; by default, reverse them."""
    x = as_tensor(x)
    if axes is None:
        return view(ops.transpose, x, tuple(range(x._value.ndim - 1, -1, -1)))
    order = some_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(
            f"transpose takes a new order for all {x.ndim} axes, but got {axes}. To exchange two, "
            "use swapaxes"
        )
    return view(ops.transpose, x, order)


def swapaxes(x: TensorLike, axis1: int, axis2: int) -> Tensor:
    """Exchange two axes."""
    x = as_tensor(x)
    ndim = x._value.ndim
    order, first, second = list(range(ndim)), one_axis(axis1, ndim), one_axis(axis2, ndim)
    order[first], order[second] = second, first
    return view(ops.transpose, x, tuple(order))


def matrix_transpose(x: TensorLike) -> Tensor:
    """Exchange the last two axes."""
    return swapaxes(x, -1, -2)


def moveaxis(
    x: TensorLike, source: int | Sequence[int], destination: int | Sequence[int]
) -> Tensor:
    """Move some axes to new places, keeping the others in order."""
    x = as_tensor(x)
    moved, places = some_axes(source, x.ndim), some_axes(destination, x.ndim)
    if len(moved) != len(places):
        raise ValueError(f"moveaxis got {len(moved)} sources and {len(places)} destinations")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return transpose(x, order)


def squeeze(x: TensorLike, axis: Axes = None, **unknown: Never) -> Tensor:
    """Drop axes of length 1."""
    if unknown:
        refuse("squeeze", unknown)
    x = as_tensor(x)
    axes = some_axes(axis, x.ndim)
    if axis is not None and any(x.shape[k] != 1 for k in axes):
        raise ValueError(f"cannot squeeze axis {axis} of {x.shape}: its length is not equal to one")
    return view(ops.reshape, x, tuple(n for k, n in enumerate(x.shape) if n != 1 or k not in axes))


def expand_dims(x: TensorLike, axis: int | Sequence[int]) -> Tensor:
    """Insert axes of length 1."""
    x = as_tensor(x)
    shape = list(x.shape)
    for place in sorted(some_axes(axis, x.ndim + len(as_shape(axis)))):
        shape.insert(place, 1)
    return view(ops.reshape, x, tuple(shape))


def broadcast_to(x: TensorLike, shape: int | Sequence[int]) -> Tensor:
    """Repeat along new axes and axes of length 1."""
    return view(ops.broadcast_to, as_tensor(x), as_shape(shape))


def atleast_1d(x: TensorLike) -> Tensor:
    """A scalar as a vector; anything else as it is."""
    x = as_tensor(x)
    return x if x.ndim else ravel(x)


def atleast_2d(x: TensorLike) -> Tensor:
    """A scalar or a vector as one row; anything else as it is."""
    x = as_tensor(x)
    return x if x.ndim >= 2 else reshape(x, (1, x._value.size))


def flip(x: TensorLike, axis: Axes = None) -> Tensor:
    """Reverse the order of the elements along some axes, or all."""
    x = as_tensor(x)
    axes = some_axes(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if k in axes else 1) for k in range(x.ndim))]
