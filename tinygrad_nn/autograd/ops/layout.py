"""Ops that move elements without changing them. Each rule moves the gradient back."""

import functools
import math
from typing import Any

import numpy as np
from numpy import ndarray

from .arithmetic import astype
from .op import Array, Op, Shape, declare
from .shortcuts import SMALL, ones_to_add, total

# NumPy adds up rows one by one, so a long sum in a narrow float stalls: at 2048 for float16 ones.
_MOST_TERMS: dict[type, int] = {np.float16: 1, np.float32: 2**16}


@functools.lru_cache(256)
def _inverse(axes: Shape) -> Shape:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


reshape = declare(
    "reshape",
    lambda a, shape: a.reshape(shape),
    lambda g, out, a, shape: g.reshape(a.shape),
    moves=True,
)
transpose: Op = declare(
    "transpose",
    lambda a, axes: a.transpose(axes),
    lambda g, out, a, axes: transpose(g, _inverse(axes)),
    moves=True,
)


def sum_of_rows(g: Array) -> Array:
    """The rows of a matrix added up, as for a bias."""
    if type(g) is ndarray and (ones := ones_to_add(len(g), g.dtype)) is not None:
        return ones.dot(g)
    return _summed_to(g, g.shape[1:], g.dtype)


def unbroadcast(g: Array, like: Array) -> Array:
    """Give a gradient the shape and dtype of its input.

    Broadcasting copies an input along some axes. The gradients of the copies add up.
    """
    shape, dtype = like.shape, like.dtype
    if g.shape == shape:
        return g if g.dtype == dtype else astype(g, dtype)
    is_bias = g.ndim == 2 and g.shape[1:] == shape and g.dtype == dtype
    return sum_of_rows(g) if is_bias else _summed_to(g, shape, dtype)


def _summed_to(g: Array, shape: Shape, dtype: np.dtype[Any]) -> Array:
    if g.size > _MOST_TERMS.get(g.dtype.type, math.inf) * math.prod(shape):
        g = astype(g, np.dtype(np.float64))
    added = g.ndim - len(shape)
    copied = (*range(added), *[added + axis for axis, size in enumerate(shape) if size == 1])
    if type(g) is ndarray:
        g = total(g, copied).reshape(shape)[()]
    else:
        g = g.sum(copied, keepdims=not added)
        g = g if g.shape == shape else g.reshape(shape)
    return g if g.dtype == dtype else astype(g, dtype)


def _broadcast_to(a: Array, shape: Shape) -> Array:
    # Filling a small array is quicker than building a strided view.
    if math.prod(shape) > SMALL or a.ndim > len(shape):
        return np.broadcast_to(a, shape)
    out = np.empty(shape, a.dtype)
    out[...] = a
    return out


broadcast_to = declare(
    "broadcast_to", _broadcast_to, lambda g, out, a, shape: unbroadcast(g, a), moves=True
)


def _concatenate_rule(g: Array, position: int, inputs: tuple[Any, ...]) -> Array:
    axis, starts = inputs[:2]
    return g[(slice(None),) * axis + (slice(starts[position - 2], starts[position - 1]),)]


concatenate = declare(
    "concatenate",
    lambda axis, starts, *parts: np.concatenate(parts, axis),
    _concatenate_rule,
    variadic=True,
    moves=True,
)


def _roll(a: Array, shift: int, axis: int) -> Array:
    before, cut = (slice(None),) * axis, -shift % (a.shape[axis] or 1)
    return np.concatenate([a[*before, cut:], a[*before, :cut]], axis)


roll: Op = declare(
    "roll", _roll, lambda g, out, a, shift, axis: roll(g, -shift, axis), moves=True, composite=True
)
stack = declare(
    "stack",
    lambda *parts: np.array(parts),
    lambda g, position, parts: g[position],
    variadic=True,
    moves=True,
)
