"""Functions that pick elements: indexing, sorting, diagonals and triangles."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from ..autograd import ops
from ..autograd.tensor import Tensor, TensorLike, apply, as_tensor
from ..autograd.writes.views import view
from .arguments import along, index_parts, one_axis
from .elementwise import where
from .shapes import moveaxis


def take(x: TensorLike, indices: TensorLike, axis: int | None = None) -> Tensor:
    """Pick by index along an axis, or from the flattened tensor."""
    x = as_tensor(x).ravel() if axis is None else as_tensor(x)
    indices = as_tensor(indices)
    indices = indices.astype(np.intp) if indices.dtype == bool else indices
    parts, _ = index_parts(along(one_axis(axis or 0, x.ndim), indices))
    return apply(ops.getitem, x, *parts).copy()  # laid out as NumPy's, so that ravel() is a view


def take_along_axis(x: TensorLike, indices: TensorLike, axis: int | None = -1) -> Tensor:
    """Pick from each row along an axis, with that row's own indices."""
    x = as_tensor(x).ravel() if axis is None else as_tensor(x)
    indices = as_tensor(indices)
    if indices.ndim != x.ndim or indices.dtype == bool:
        raise ValueError(f"indices must be integers with {x.ndim} axes, but are {indices.shape}")
    grid: list[Any] = list(np.indices(x.shape, sparse=True))
    grid[one_axis(axis or 0, x.ndim)] = indices
    return x[tuple(grid)]


def argsort(x: TensorLike, axis: int | None = -1) -> Tensor:
    """The indices that sort along an axis. Equal elements keep their order."""
    return apply(ops.argsort, as_tensor(x), axis)


def sort(x: TensorLike, axis: int | None = -1) -> Tensor:
    """A sorted copy."""
    x = as_tensor(x)
    return take_along_axis(x, argsort(x, axis), axis)


class TopkResult(NamedTuple):
    """Some elements, and where they were."""

    values: Tensor
    indices: Tensor


def topk(
    x: TensorLike, k: int, axis: int = -1, largest: bool = True, sorted: bool = True
) -> TopkResult:
    """The `k` largest or smallest elements along an axis, in order, and their indices.

    Of equal elements the earlier comes first, and NaN counts as the largest. It always sorts.
    """
    x, k = as_tensor(x), operator.index(k)
    axis = one_axis(axis, x.ndim)
    length = x.shape[axis]
    if not 0 <= k <= length:
        raise ValueError(f"cannot take the top {k} of the {length} elements along axis {axis}")
    indices = apply(ops.arg_top, x, k, axis, bool(largest))
    return TopkResult(take_along_axis(x, indices, axis), indices)


def diagonal(x: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The elements [i, i + offset] of two axes, as a new last axis."""
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    row, column = max(-offset, 0), max(offset, 0)
    steps = np.arange(min(x.shape[-2] - row, x.shape[-1] - column))
    return view(ops.getitem, x, ..., as_tensor(row + steps), as_tensor(column + steps))


def trace(x: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The sum of a diagonal."""
    return diagonal(x, offset, axis1, axis2).sum(-1)


def diag(x: TensorLike, k: int = 0) -> Tensor:
    """A matrix's diagonal, or the matrix that has a vector as its diagonal."""
    x = as_tensor(x)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ValueError(f"diag takes a vector or a matrix, not shape {x.shape}")
    steps = np.arange(len(x))
    out = Tensor(np.zeros((len(x) + abs(k),) * 2, x.dtype))
    out[max(-k, 0) + steps, max(k, 0) + steps] = x
    return out


def _lower(x: Tensor, k: int) -> Any:
    if x.ndim == 0:
        raise ValueError("a scalar has no triangle")
    return np.tri(x.shape[-min(x.ndim, 2)], x.shape[-1], k, dtype=bool)


def tril(x: TensorLike, k: int = 0) -> Tensor:
    """Zero the elements above diagonal `k`."""
    x = as_tensor(x)
    return where(_lower(x, k), x, x.dtype.type(0))


def triu(x: TensorLike, k: int = 0) -> Tensor:
    """Zero the elements below diagonal `k`."""
    x = as_tensor(x)
    return where(_lower(x, k - 1), x.dtype.type(0), x)
