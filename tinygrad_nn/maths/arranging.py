"""Further ways to join, split and turn tensors, made of the basic ones."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..autograd.tensor import Tensor, TensorLike, as_tensor, operand
from .arguments import as_shape, one_axis, some_axes
from .elementwise import where
from .joining import concatenate, split
from .picking import sort
from .shapes import atleast_2d, flip, moveaxis, swapaxes


def _with_axes(x: TensorLike, least: int, function: str) -> Tensor:
    x = as_tensor(x)
    if x.ndim < least:
        raise ValueError(f"{function} needs {least} or more axes, but the shape is {x.shape}")
    return x


def append(arr: TensorLike, values: TensorLike, axis: int | None = None) -> Tensor:
    """Join `values` to the end of an axis, or of the flattened tensor."""
    return concatenate([arr, values], axis)


def array_split(
    x: TensorLike, indices_or_sections: int | Sequence[int], axis: int = 0
) -> list[Tensor]:
    """As `split`, but the parts may differ in length by one."""
    x = as_tensor(x)
    if np.ndim(indices_or_sections):
        return split(x, indices_or_sections, axis)
    (count,) = as_shape(indices_or_sections)
    if count < 1:
        raise ValueError(f"array_split makes at least one part, not {count}")
    each, longer = divmod(x.shape[one_axis(axis, x.ndim)], count)
    return split(x, [k * each + min(k, longer) for k in range(1, count)], axis)


def hsplit(x: TensorLike, indices_or_sections: int | Sequence[int]) -> list[Tensor]:
    """Cut between columns."""
    x = _with_axes(x, 1, "hsplit")
    return split(x, indices_or_sections, min(x.ndim - 1, 1))


def vsplit(x: TensorLike, indices_or_sections: int | Sequence[int]) -> list[Tensor]:
    """Cut between rows."""
    return split(_with_axes(x, 2, "vsplit"), indices_or_sections, 0)


def dsplit(x: TensorLike, indices_or_sections: int | Sequence[int]) -> list[Tensor]:
    """Cut along the third axis."""
    return split(_with_axes(x, 3, "dsplit"), indices_or_sections, 2)


def block(arrays: Any) -> Tensor:
    """Join nested lists of blocks: the innermost along the last axis, and so outwards."""

    def joined(part: Any) -> tuple[Tensor, int]:
        if isinstance(part, tuple):
            raise TypeError("block takes nested lists, not tuples")
        if not isinstance(part, list):
            return as_tensor(part), 0
        inner = [joined(each) for each in part]
        if len({depth for _, depth in inner}) != 1:
            raise ValueError("block's lists must be nested to the same depth, and none be empty")
        depth = inner[0][1] + 1
        ndim = max(depth, *(x.ndim for x, _ in inner))
        parts = [x.reshape((1,) * (ndim - x.ndim) + x.shape) for x, _ in inner]
        return concatenate(parts, -depth), depth

    return joined(arrays)[0].copy()


def atleast_3d(x: TensorLike) -> Tensor:
    """A matrix or a row with a last axis of length 1; anything with more axes as it is."""
    x = atleast_2d(x)
    return x if x.ndim > 2 else x[..., None]


def flipud(x: TensorLike) -> Tensor:
    """Reverse the order of the rows."""
    return flip(_with_axes(x, 1, "flipud"), 0)


def fliplr(x: TensorLike) -> Tensor:
    """Reverse the order of the columns."""
    return flip(_with_axes(x, 2, "fliplr"), 1)


def rot90(x: TensorLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    """Turn by `k` right angles, from the first of two axes towards the second."""
    x = _with_axes(x, 2, "rot90")
    if len(axes) != 2:
        raise ValueError(f"rot90 turns in the plane of two axes, not {axes}")
    first, second = some_axes(axes, x.ndim)
    flipped = flip(x, [(), second, (first, second), first][k % 4])  # type: ignore[arg-type]
    return swapaxes(flipped, first, second) if k % 2 else flipped


def rollaxis(x: TensorLike, axis: int, start: int = 0) -> Tensor:
    """Move an axis to just before axis `start`."""
    x = as_tensor(x)
    axis = one_axis(axis, x.ndim)
    start = start if start == x.ndim else one_axis(start, x.ndim)
    return moveaxis(x, axis, start - (axis < start))


def meshgrid(
    *xi: TensorLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Tensor, ...]:
    """The coordinates of each point of a grid, given those along each axis."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing is 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids = [
        as_tensor(x).reshape([-1 if k == axis else 1 for k in range(len(xi))])
        for x, axis in zip(xi, axes, strict=True)
    ]
    if not sparse:
        shape = np.broadcast_shapes(*(grid.shape for grid in grids))
        grids = [grid.broadcast_to(shape) for grid in grids]
    return tuple(grid.copy() if copy else grid for grid in grids)


def select(
    condlist: Sequence[TensorLike], choicelist: Sequence[TensorLike], default: TensorLike = 0
) -> Tensor:
    """At each element, the choice of the first condition that holds, or else `default`."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            f"select needs a choice for each of one or more conditions, but got {len(condlist)} "
            f"conditions and {len(choicelist)} choices"
        )
    choices = [operand(x) for x in itertools.chain(choicelist, [default])]
    dtype = np.result_type(*(getattr(x, "dtype", x) for x in choices))
    out = as_tensor(choices.pop(), dtype)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        out = where(condition, choice, out)
    return out


def partition(x: TensorLike, kth: int | Sequence[int], axis: int | None = -1) -> Tensor:
    """A copy with element `kth` where sorting puts it, and none larger before it. This sorts."""
    out = sort(x, axis)
    length = out.shape[axis or 0]
    if out.size and not all(-length <= k < length for k in as_shape(kth)):
        raise ValueError(f"kth {kth} is out of bounds for an axis of length {length}")
    return out
